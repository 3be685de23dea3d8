//! Brings pinned inputs into the store: from the cache, a vendor directory or the network, in that order.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Error, Result, anyhow};
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, HeaderMap, RANGE};
use reqwest::{Method, StatusCode};

use super::partial::Partial;
use super::vendor::Vendor;
use super::{Memo, Store};
use crate::net::{Net, NotFound, Response, Transient, redact};
use crate::support::digest::{Blob, Checksum};
use crate::support::error::{self, Annotate, fail};
use crate::support::files;
use crate::support::progress::{Progress, Tracked};

/// The largest single input. A server tarball is under 1 GiB.
const DOWNLOAD_LIMIT: u64 = 16 << 30;
/// A download that has advanced this far gets another round of retries.
const PROGRESS_FOR_MORE_RETRIES: u64 = 1 << 20;

/// A body may be this much longer than declared and still be read, so that the error can say what was sent instead.
const EXCESS_READ: u64 = 64 << 10;

/// What a download must be. Only an index or a manifest declares a size.
#[derive(Clone, Copy)]
pub struct Expected {
    pub checksum: Checksum,
    pub size: Option<u64>,
}

impl From<&Checksum> for Expected {
    fn from(checksum: &Checksum) -> Self {
        Self { checksum: *checksum, size: None }
    }
}

impl From<Blob> for Expected {
    fn from(blob: Blob) -> Self {
        Self { checksum: blob.digest.into(), size: Some(blob.size) }
    }
}

pub struct Fetcher {
    pub store: Store,
    pub net: Net,
    pub progress: Arc<dyn Progress>,
    vendor: Option<Vendor>,
    obtained: Mutex<BTreeMap<Checksum, Blob>>,
}

impl Fetcher {
    pub fn new(store: Store, net: Net, progress: Arc<dyn Progress>, vendor: Option<Vendor>) -> Self {
        Self { store, net, progress, vendor, obtained: Mutex::default() }
    }

    /// Every input asked for so far.
    pub fn obtained(&self) -> BTreeMap<Checksum, Blob> {
        self.obtained.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn is_vendored(&self, checksum: &Checksum) -> bool {
        self.vendor.as_ref().is_some_and(|vendor| vendor.path(checksum).is_file())
    }

    /// An input that is in the cache or the vendor directory.
    pub fn local(&self, checksum: &Checksum) -> Result<Option<Blob>> {
        let cached = match checksum {
            Checksum::Sha256(digest) => self.store.find(digest),
            Checksum::Sha512(_) => match self.store.recall(Memo::BlobOfSha512, checksum) {
                Some(blob) if self.store.has(&blob) && self.store.sha512(&blob)? == *checksum => Some(blob),
                _ => None,
            },
        };
        let vendored = self.vendor.as_ref().map(|vendor| vendor.path(checksum));
        let blob = match (cached, vendored) {
            (Some(blob), _) => blob,
            (None, Some(path)) if path.is_file() => {
                let mut partial = Partial::resume(&self.store, checksum)?;
                partial.restart()?;
                files::copy(fs_err::File::open(&path)?, &mut partial)?;
                if partial.checksum() != *checksum {
                    fail!(
                        "{} is damaged: it has {}",
                        path.display(),
                        partial.checksum(),
                        hint = "run `nodesmith vendor` again"
                    );
                }
                partial.finish()?
            }
            (None, _) => return Ok(None),
        };
        Ok(Some(self.note_obtained(checksum, blob)))
    }

    /// Downloads `name` from the first of `urls` that serves it. The URLs are used as they are: apply mirrors first.
    /// The error is [`NotFound`] if every server said so.
    pub fn download(&self, name: &str, expected: impl Into<Expected>, urls: &[String]) -> Result<Blob> {
        let (expected, mut failures) = (expected.into(), Vec::new());
        for url in urls {
            match self.obtain(name, expected, url, |range| self.get(url, range)) {
                Ok(blob) => return Ok(blob),
                Err(error) if error::is::<WrongChecksum>(&error) || urls.len() == 1 || self.net.settings.offline => {
                    return Err(error.context(format!("cannot download {name}")));
                }
                Err(error) => failures.push(error),
            }
        }
        let is_absent = failures.iter().all(error::is::<NotFound>);
        let error =
            error::combined(&failures, |causes| if is_absent { NotFound(causes).into() } else { anyhow!(causes) });
        Err(error.context(format!("cannot download {name}")))
    }

    /// Downloads `name` through `get`, which must send the headers that it is given. `source` is for messages.
    pub fn download_with(
        &self,
        name: &str,
        expected: impl Into<Expected>,
        source: &str,
        get: impl Fn(HeaderMap) -> Result<Response>,
    ) -> Result<Blob> {
        self.obtain(name, expected.into(), source, get).with_context(|| format!("cannot download {name}"))
    }

    fn obtain(
        &self,
        name: &str,
        expected: Expected,
        source: &str,
        get: impl Fn(HeaderMap) -> Result<Response>,
    ) -> Result<Blob> {
        let checksum = &expected.checksum;
        if let Some(blob) = self.local(checksum)? {
            return Ok(blob);
        }
        if self.net.settings.offline {
            fail!(
                "{checksum} is not in the cache, and --offline forbids fetching it",
                hint = "run once without --offline, or pass --vendor"
            );
        }
        let _guard = self.store.exclusively(&format!("download-{}", checksum.hex()))?;
        if let Some(blob) = self.local(checksum)? {
            return Ok(blob);
        }
        let mut partial = Partial::resume(&self.store, checksum)?;
        let attempt = |partial: &mut Partial| {
            let transfer = self.transfer(name, expected.size, partial, &get)?;
            let found = partial.checksum();
            if found == *checksum {
                return Ok(());
            }
            partial.restart()?;
            if transfer.doubtful {
                return Err(
                    Transient::new(format!("{} sent bytes with {found}, not {checksum}", redact(source))).into()
                );
            }
            Err(Error::new(WrongChecksum { expected: *checksum, found, from: redact(source) }).hint(match transfer.web_page {
    true => "the server sent a web page, perhaps a login form, so check the mirror and the proxy",
    false => "check the mirror, or if the file was changed on purpose, correct the recipe or run `nodesmith lock --update`",
}))
        };
        let mut reached = partial.size();
        while let Err(error) = self.net.retry(|| attempt(&mut partial)) {
            // A large file over a poor line is cut more often than there are retries, but gets further each time.
            if partial.size() < reached + PROGRESS_FOR_MORE_RETRIES || error::is::<TooLong>(&error) {
                return Err(error);
            }
            reached = partial.size();
        }
        Ok(self.note_obtained(checksum, partial.finish()?))
    }

    /// Downloads something that has no checksum yet, in order to pin it.
    pub fn download_unpinned(&self, name: &str, url: &str) -> Result<Blob> {
        let download = self.net.retry(|| {
            let mut response = self.get(url, HeaderMap::new())?.whole()?;
            Room::after(0, None).admit(response.content_length())?;
            let task = self.progress.task(&format!("Downloading {name}"), response.content_length());
            let labelled_page = is_web_page(&response);
            let mut head = Vec::new();
            response.by_ref().take(256).read_to_end(&mut head)?;
            if labelled_page && head.trim_ascii_start().starts_with(b"<") && !url.ends_with(".html") {
                fail!("{} sent a web page, perhaps a login form", redact(url), hint = "check the URL and the proxy");
            }
            let mut writer = self.store.writer()?;
            Room::after(0, None).copy(head.chain(response), &mut Tracked(&mut writer, task.as_ref()))?;
            writer.finish()
        });
        download.with_context(|| format!("cannot download {name}"))
    }

    fn get(&self, url: &str, headers: HeaderMap) -> Result<Response> {
        self.net.send(self.net.request(Method::GET, url)?.headers(headers))
    }

    fn note_obtained(&self, checksum: &Checksum, blob: Blob) -> Blob {
        self.obtained.lock().unwrap_or_else(PoisonError::into_inner).insert(*checksum, blob);
        blob
    }

    /// Asks for what `partial` lacks, and appends it.
    fn transfer(
        &self,
        name: &str,
        size: Option<u64>,
        partial: &mut Partial,
        get: impl Fn(HeaderMap) -> Result<Response>,
    ) -> Result<Transfer> {
        let offset = partial.size();
        let range = (offset > 0).then(|| format!("bytes={offset}-").try_into()).transpose()?;
        let response = get(range.into_iter().map(|range| (RANGE, range)).collect())?;
        if offset > 0 && response.status() == StatusCode::RANGE_NOT_SATISFIABLE {
            return Ok(Transfer { doubtful: true, web_page: false });
        }
        let resumed = response.status() == StatusCode::PARTIAL_CONTENT;
        let response = if resumed { response } else { response.whole()? };
        if !(resumed
            && response.header(CONTENT_RANGE).is_some_and(|range| range.starts_with(&format!("bytes {offset}-"))))
        {
            partial.restart()?;
        }
        let transfer = Transfer { doubtful: resumed, web_page: is_web_page(&response) };
        let room = Room::after(partial.size(), size);
        room.admit(response.content_length())?;
        let task = self.progress.task(&format!("Downloading {name}"), response.content_length());
        room.copy(response, &mut Tracked(partial, task.as_ref()))?;
        Ok(transfer)
    }
}

struct Transfer {
    /// The download was resumed, so a wrong checksum may come from joining two different responses.
    doubtful: bool,
    web_page: bool,
}

fn is_web_page(response: &Response) -> bool {
    response.header(CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/html"))
}

/// How many more bytes a download may have.
struct Room {
    bytes: u64,
    declared: Option<u64>,
}

impl Room {
    fn after(received: u64, declared: Option<u64>) -> Self {
        let declared = declared.filter(|size| *size < DOWNLOAD_LIMIT - EXCESS_READ);
        Self { bytes: declared.map_or(DOWNLOAD_LIMIT, |size| size + EXCESS_READ).saturating_sub(received), declared }
    }

    fn admit(&self, length: Option<u64>) -> Result<()> {
        if length.is_none_or(|length| length <= self.bytes) {
            return Ok(());
        }
        let error = TooLong(match self.declared {
            Some(size) => format!("it goes on past its declared size of {size} bytes"),
            None => format!("it is larger than {} GiB, the limit for one input", DOWNLOAD_LIMIT >> 30),
        });
        Err(Error::new(error).hint("check the URL, the mirror and the proxy"))
    }

    fn copy(&self, body: impl Read, writer: &mut impl Write) -> Result<()> {
        self.admit(Some(files::copy(body.take(self.bytes + 1), writer)?))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TooLong(String);

#[derive(Debug, thiserror::Error)]
#[error("wrong checksum\n  expected {expected}\n  found    {found}\n  from     {from}")]
pub struct WrongChecksum {
    pub expected: Checksum,
    pub found: Checksum,
    pub from: String,
}
