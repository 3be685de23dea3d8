//! Blocking HTTP that never hangs: every wait for a server has a limit.

mod mirrors;
mod response;
mod retry;

use std::io::Read;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, Method, RequestBuilder, Url};
use tokio::runtime::Runtime;

pub use self::mirrors::Mirrors;
pub use self::response::{NotFound, Response};
pub use self::retry::Transient;
use crate::support::error::{Annotate, fail};
use crate::support::progress::Progress;
use crate::support::{files, pem};

const MOST_REDIRECTS: usize = 10;

pub struct Settings {
    pub offline: bool,
    pub mirrors: Mirrors,
    /// Trusted beside the system's.
    pub certificates: Vec<Certificate>,
    /// How long a server may stay silent.
    pub timeout: Duration,
    pub retries: u32,
}

pub struct Net {
    pub settings: Settings,
    progress: Arc<dyn Progress>,
    runtime: Arc<Runtime>,
    // Built on first use, since loading the system's CAs is slow and a cached build needs none.
    proxied: OnceLock<Client>,
    direct: OnceLock<Client>,
}

impl Net {
    pub fn new(settings: Settings, progress: Arc<dyn Progress>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        Ok(Self { settings, progress, runtime: Arc::new(runtime), proxied: OnceLock::new(), direct: OnceLock::new() })
    }

    /// Starts a request to exactly this URL. The caller applies mirrors.
    pub fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        if self.settings.offline {
            fail!("{} is needed, but --offline forbids the network", redact(url), hint = "run once without it");
        }
        let parsed = Url::parse(url).with_context(|| format!("`{}` is not a URL", redact(url)))?;
        let direct = parsed.host_str().is_some_and(is_loopback);
        let cell = if direct { &self.direct } else { &self.proxied };
        let client = match cell.get() {
            Some(client) => client,
            None => {
                let client = self.client(direct)?;
                cell.get_or_init(|| client)
            }
        };
        Ok(client.request(method, parsed))
    }

    fn client(&self, direct: bool) -> Result<Client> {
        // An error only means that another thread has installed it.
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but aws-lc takes over a minute to compile"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = || {
            let builder =
                Client::builder().user_agent(concat!("nodesmith/", env!("CARGO_PKG_VERSION"))).redirect(Policy::none());
            if direct { builder.no_proxy() } else { builder }
        };
        let extra = &self.settings.certificates;
        // A host without any CA can still use plain HTTP and the user's own CAs.
        (builder().tls_certs_merge(extra.clone()).build())
            .or_else(|_| builder().tls_certs_only(extra.clone()).build())
            .context("cannot set up HTTP")
            .hint("check the proxy variables and --ca-file")
    }

    /// Sends a request and follows redirects, which drop credentials when they leave the origin and never leave
    /// HTTPS. Any status is `Ok`.
    pub fn send(&self, mut request: RequestBuilder) -> Result<Response> {
        // Not left to reqwest, which sends the credentials after all if the other origin redirects within itself.
        for _ in 0..=MOST_REDIRECTS {
            let copy = request.try_clone().and_then(|copy| copy.build().ok());
            let response = self.send_while_moving(request, &AtomicU64::new(0))?;
            let target = response.header(LOCATION).and_then(|location| response.url().join(location).ok());
            let (Some(mut copy), Some(target)) = (copy, target) else { return Ok(response) };
            match response.status().as_u16() {
                307 | 308 => {}
                301..=303 if copy.method().is_safe() => {}
                _ => return Ok(response),
            }
            refuse_downgrade(copy.url(), &target)?;
            if target.origin() != copy.url().origin() {
                copy.headers_mut().remove(AUTHORIZATION);
            }
            request = self.request(copy.method().clone(), target.as_str())?.headers(copy.headers().clone());
            if let Some(body) = copy.body_mut().take() {
                request = request.body(body);
            }
        }
        fail!("the server sent more than {MOST_REDIRECTS} redirects", hint = "check the URL and the proxy")
    }

    /// Like [`Self::send`], streaming a body for as long as the server keeps taking it. Follows no redirect.
    pub fn upload(&self, request: RequestBuilder, mut body: impl Read + Send + 'static, size: u64) -> Result<Response> {
        let moved = Arc::new(AtomicU64::new(0));
        let counter = Arc::clone(&moved);
        let chunks = std::iter::from_fn(move || {
            let mut chunk = Vec::with_capacity(1 << 18);
            let read = body.by_ref().take(1 << 18).read_to_end(&mut chunk);
            counter.fetch_add(1, Ordering::Relaxed);
            read.map(|length| (length > 0).then_some(chunk)).transpose()
        });
        let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
        self.send_while_moving(request.header(reqwest::header::CONTENT_LENGTH, size).body(body), &moved)
    }

    fn send_while_moving(&self, request: RequestBuilder, moved: &AtomicU64) -> Result<Response> {
        let (client, request) = request.build_split();
        let request = request.map_err(reqwest::Error::without_url)?;
        let action = format!("{} {}", request.method(), redact(request.url().as_str()));
        self.progress.detail(&action);
        let timeout = self.settings.timeout;
        let reply = self.runtime.block_on(async {
            let mut reply = std::pin::pin!(client.execute(request));
            loop {
                let before = moved.load(Ordering::Relaxed);
                match tokio::time::timeout(timeout, &mut reply).await {
                    Ok(reply) => return reply.map_err(retry::classify),
                    Err(_) if moved.load(Ordering::Relaxed) == before => return Err(silence(timeout).into()),
                    Err(_) => {}
                }
            }
        });
        let reply = reply.with_context(|| action.clone())?;
        Ok(Response::new(reply, action, Arc::clone(&self.runtime), timeout))
    }

    /// Fetches a small document from exactly this URL, with retries. `None` if the server has no such thing.
    pub fn document(&self, url: &str) -> Result<Option<Vec<u8>>> {
        self.retry(|| {
            let response = self.send(self.request(Method::GET, url)?)?;
            if matches!(response.status().as_u16(), 404 | 410) {
                return Ok(None);
            }
            Ok(Some(files::read_document(response.whole()?).with_context(|| redact(url))?))
        })
    }
}

/// Fails if a server that was reached by HTTPS sends us on without it. A checksum file has no other protection.
pub fn refuse_downgrade(from: &Url, to: &Url) -> Result<()> {
    if from.scheme() == "https" && to.scheme() != "https" {
        fail!(
            "{} redirects to {}, which is not HTTPS",
            redact(from.as_str()),
            redact(to.as_str()),
            hint = "have the server keep to HTTPS, or use --mirror"
        );
    }
    Ok(())
}

fn silence(timeout: Duration) -> Transient {
    Transient::new(format!("the server was silent for {} s", timeout.as_secs()))
}

/// Whether a host name, without a port, means this machine.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// A URL fit for a message: without credentials, and without the query, which may hold a signature.
pub fn redact(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or(authority);
    format!("{scheme}{host}{}", path.split(['?', '#']).next().unwrap_or(path))
}

/// Reads the certificates of a PEM file.
pub fn certificates(path: &std::path::Path) -> Result<Vec<Certificate>> {
    let found = pem::decode(&files::read_text(path)?).with_context(|| format!("cannot use {}", path.display()))?;
    if found.is_empty() {
        fail!("{} holds no PEM certificate", path.display(), hint = "name a file with `BEGIN CERTIFICATE` in it");
    }
    Ok(found.iter().map(|der| Certificate::from_der(der)).collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redacts_credentials_and_queries() {
        assert_eq!(redact("https://me:p@ss@host:1/a@b?signature=x"), "https://host:1/a@b");
        assert_eq!(redact("me:pass@host/repo"), "host/repo");
    }
}
