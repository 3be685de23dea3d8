//! Gets one blob into a repository: by a mount, in one request, or in chunks.

use std::io::{self, Read};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::header::{CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, LOCATION, RANGE};
use reqwest::{Method, RequestBuilder, StatusCode, Url};

use super::client::Client;
use super::status::{found, successful};
use crate::net::{Response, Transient, refuse_downgrade};
use crate::store::Memo;
use crate::support::digest::{Blob, Digest};
use crate::support::error::{Annotate, fail};
use crate::support::progress::Task;

/// The largest chunk that GHCR takes.
const CHUNK: u64 = 4 << 20;
const MOST_REDIRECTS: usize = 5;
const OCTETS: &str = "application/octet-stream";

/// Every registry takes a whole blob, while several refuse or lose chunks. So chunks are the last resort, for a path
/// on which a long request does not survive.
#[derive(Clone, Copy, PartialEq)]
enum Chunks {
    Untried,
    Next,
    Broken,
}

impl Client {
    /// A blob of another size is one that the registry stored badly.
    pub(super) fn has_blob(&self, blob: &Blob) -> Result<bool> {
        let head = || found(self.send(Method::HEAD, &self.url(&format!("blobs/{}", blob.digest))?, |head| head)?);
        Ok(self.fetcher.net.retry(head)?.is_some_and(|response| {
            // Some proxies give every reply to HEAD the length 0.
            let length = response.header(CONTENT_LENGTH).and_then(|length| length.parse::<u64>().ok());
            length.is_none_or(|length| length == blob.size || length == 0)
        }))
    }

    pub(super) fn remember_repository(&self, digest: &Digest) {
        // Only a hint, whose loss costs an upload.
        let _ = self.fetcher.store.remember(
            Memo::BlobRepository,
            &(&self.repository.registry, digest),
            &self.repository.path,
        );
    }

    pub(super) fn known_repository(&self, digest: &Digest) -> Option<String> {
        self.fetcher.store.recall(Memo::BlobRepository, &(&self.repository.registry, digest))
    }

    /// Whether the registry took the blob from another of its repositories. Registries decline with 202, 401, 403 and
    /// more, so no failure is an error.
    pub(super) fn mount(&self, blob: &Blob, from: &str) -> Result<bool> {
        let mut url = self.url("blobs/uploads/")?;
        url.query_pairs_mut().append_pair("mount", &blob.digest.to_string()).append_pair("from", from);
        let post = |request| self.fetcher.net.send(empty(request));
        match self.exchange(Method::POST, &url, Some(from), post) {
            Ok(response) if response.status() == StatusCode::CREATED => self.has_blob(blob),
            _ => Ok(false),
        }
    }

    /// Opens an upload and cancels it.
    pub(super) fn try_upload(&self) -> Result<()> {
        let location = self.fetcher.net.retry(|| self.open_upload())?;
        // Not every registry can cancel one; those let it expire.
        let _ = self.send(Method::DELETE, &location, |delete| delete);
        Ok(())
    }

    fn open_upload(&self) -> Result<Url> {
        location(&successful(self.send(Method::POST, &self.url("blobs/uploads/")?, empty)?)?)
    }

    /// Uploads a blob from the store, and makes sure that the registry kept all of it.
    pub(super) fn upload(&self, blob: &Blob, title: &str) -> Result<()> {
        let mut chunks = Chunks::Untried;
        self.fetcher.net.retry(|| {
            let location = self.open_upload()?;
            let task: Arc<dyn Task> = self.fetcher.progress.task(title, Some(blob.size)).into();
            let stored = || match self.has_blob(blob)? {
                true => Ok(()),
                false => Err(anyhow!(Transient::new("the registry accepted the blob, but did not keep all of it"))),
            };
            let result = if chunks == Chunks::Next {
                chunks = Chunks::Broken;
                let sent = self.put_chunks(location, blob, task.as_ref()).and_then(|()| stored());
                sent.map_err(|error| Transient::new(format!("{error:#}")).into())
            } else {
                let reply = self.put_whole(location, blob, &task);
                let too_long = reply.as_ref().map_or(true, |reply| matches!(reply.status().as_u16(), 408 | 413 | 504));
                if too_long && blob.size > CHUNK && chunks == Chunks::Untried {
                    chunks = Chunks::Next;
                    reply.and_then(successful).map(drop).map_err(|error| Transient::new(format!("{error:#}")).into())
                } else {
                    reply.and_then(successful).and_then(|_| stored())
                }
            };
            // A damaged cache entry breaks the request as a bad network does, but a retry cannot help.
            result.or_else(|error| self.fetcher.store.read_with(blob, |_| Err(error)))
        })
    }

    fn put_whole(&self, location: Url, blob: &Blob, task: &Arc<dyn Task>) -> Result<Response> {
        let mut url = closing(location, blob);
        for _ in 0..MOST_REDIRECTS {
            let response = self.exchange(Method::PUT, &url, None, |request| {
                let body = Tracked(self.fetcher.store.reader(blob)?, Arc::clone(task));
                self.fetcher.net.upload(request.header(CONTENT_TYPE, OCTETS), body, blob.size)
            })?;
            if !matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT) {
                return Ok(response);
            }
            url = self::location(&response)?;
        }
        fail!("the upload was redirected {MOST_REDIRECTS} times", hint = "check the registry's address")
    }

    fn put_chunks(&self, mut url: Url, blob: &Blob, task: &dyn Task) -> Result<()> {
        let mut reader = self.fetcher.store.reader(blob)?;
        for start in (0..blob.size).step_by(CHUNK as usize) {
            let mut chunk = Vec::new();
            reader.by_ref().take(CHUNK).read_to_end(&mut chunk)?;
            task.advance(chunk.len() as u64);
            url = self.patch(url, start, &chunk.into())?;
        }
        let url = closing(url, blob);
        self.fetcher.net.retry(|| successful(self.send(Method::PUT, &url, empty)?).map(drop))
    }

    /// Appends a chunk, going on from where the registry says that a broken request ended. Returns the next location.
    fn patch(&self, mut url: Url, start: u64, chunk: &bytes::Bytes) -> Result<Url> {
        let end = start + chunk.len() as u64;
        let mut interrupted = false;
        self.fetcher.net.retry(|| {
            let mut offset = start;
            if std::mem::replace(&mut interrupted, true) {
                let status = successful(self.send(Method::GET, &url, |get| get)?)?;
                url = location(&status).unwrap_or_else(|_| url.clone());
                offset = (received(&status).filter(|offset| (start..=end).contains(offset)))
                    .context("the registry cannot resume the upload")?;
            }
            if offset == end {
                return Ok(url.clone());
            }
            let rest = chunk.slice((offset - start) as usize..);
            let response = successful(self.exchange(Method::PATCH, &url, None, |request| {
                let request =
                    request.header(CONTENT_TYPE, OCTETS).header(CONTENT_RANGE, format!("{offset}-{}", end - 1));
                self.fetcher.net.upload(request, io::Cursor::new(rest.clone()), end - offset)
            })?)?;
            if received(&response).is_some_and(|received| received != end) {
                bail!("the registry lost a chunk");
            }
            location(&response)
        })
    }
}

/// Some proxies refuse a POST or PUT that does not state its length.
fn empty(request: RequestBuilder) -> RequestBuilder {
    request.header(CONTENT_LENGTH, 0)
}

/// Where an upload goes on. The header may be relative, and its query must be kept as it is.
fn location(response: &Response) -> Result<Url> {
    let from = response.url();
    let location = response.header(LOCATION).and_then(|location| from.join(location).ok());
    let mut location = location
        .ok_or_else(|| response.failure(" without saying where to upload").hint("check that this is a registry"))?;
    // A registry behind a proxy that ends TLS may name itself with `http`.
    if from.scheme() == "https" && (location.host(), location.port()) == (from.host(), from.port()) {
        let _ = location.set_scheme("https");
    }
    refuse_downgrade(from, &location).map(|()| location)
}

fn closing(mut location: Url, blob: &Blob) -> Url {
    location.query_pairs_mut().append_pair("digest", &blob.digest.to_string());
    location
}

/// How many bytes of an upload the registry has. Its range is inclusive, yet `0-0` stands for none.
fn received(response: &Response) -> Option<u64> {
    match response.header(RANGE)?.rsplit_once('-')?.1.parse::<u64>().ok()? {
        0 => Some(0),
        last => last.checked_add(1),
    }
}

struct Tracked<R>(R, Arc<dyn Task>);

impl<R: Read> Read for Tracked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|length| self.1.advance(*length as u64))
    }
}
