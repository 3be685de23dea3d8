//! A reply whose body is read as a blocking stream.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use bytes::{Buf, Bytes};
use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{StatusCode, Url};
use tokio::runtime::Runtime;

use super::retry::root_cause;
use super::{Transient, silence};
use crate::support::error::{fail, failure};

/// In bytes a second, over each span of the timeout. At this rate a node's inputs would take days.
const LEAST_RATE: u64 = 1 << 10;

/// The server answered, and has no such file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(pub String);

pub struct Response {
    inner: reqwest::Response,
    /// The method and redacted URL, for messages.
    action: String,
    runtime: Arc<Runtime>,
    timeout: Duration,
    unread: Bytes,
    /// Since the rate was last checked. Only the time spent waiting for the server counts, not our own work.
    waited: Duration,
    received: u64,
}

impl Response {
    pub(super) fn new(inner: reqwest::Response, action: String, runtime: Arc<Runtime>, timeout: Duration) -> Self {
        Self { inner, action, runtime, timeout, unread: Bytes::new(), waited: Duration::ZERO, received: 0 }
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// The URL that answered, after redirects.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    pub fn content_length(&self) -> Option<u64> {
        self.inner.content_length()
    }

    pub fn successful(self) -> Result<Self> {
        if self.status().is_success() { Ok(self) } else { Err(self.failure("")) }
    }

    /// A reply whose body is the file that was asked for, which that of a 202, a 204 or a 206 is not.
    pub fn whole(self) -> Result<Self> {
        let response = self.successful()?;
        if !matches!(response.status().as_u16(), 200 | 203) {
            let (action, status) = (&response.action, response.status());
            fail!("{action} answered {status}, and did not send the file", hint = "check the URL and the proxy");
        }
        Ok(response)
    }

    /// A drip is not retried: each try would take the whole timeout again.
    fn require_least_rate(&mut self, waited: Duration, received: usize) -> io::Result<()> {
        self.waited += waited;
        self.received += received as u64;
        if self.waited < self.timeout {
            return Ok(());
        }
        let (seconds, bytes) = (std::mem::take(&mut self.waited).as_secs(), std::mem::take(&mut self.received));
        if bytes >= seconds * LEAST_RATE {
            return Ok(());
        }
        Err(io::Error::other(failure!(
            "the server sent {bytes} bytes in {seconds} s, and the least rate is {} KiB a second",
            LEAST_RATE >> 10,
            hint = "check the network and the proxy, or use --mirror"
        )))
    }

    /// The error for an unwanted status, which is [`Transient`] if waiting may help. `detail` is appended as it is.
    pub fn failure(&self, detail: &str) -> Error {
        let message = format!("{} answered {}{detail}", self.action, self.status());
        match self.status().as_u16() {
            404 | 410 => NotFound(message).into(),
            status @ (408 | 429 | 500 | 502..) => {
                // 509 is "Bandwidth Limit Exceeded", which is in no standard.
                Transient { message, wait: self.retry_after(), throttled: matches!(status, 429 | 503 | 509) }.into()
            }
            _ => anyhow!(message),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let value = self.header(RETRY_AFTER)?.trim();
        value.parse().map(Duration::from_secs).ok().or_else(|| {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            date.duration_since(jiff::Timestamp::now()).try_into().ok()
        })
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let start = Instant::now();
            match self.runtime.block_on(async { tokio::time::timeout(self.timeout, self.inner.chunk()).await }) {
                Ok(Ok(Some(chunk))) => {
                    self.require_least_rate(start.elapsed(), chunk.len())?;
                    self.unread = chunk;
                }
                Ok(Ok(None)) => return Ok(0),
                Ok(Err(error)) => {
                    let message = format!("the server cut the body short: {}", root_cause(error));
                    return Err(io::Error::other(Transient::new(message)));
                }
                Err(_) => return Err(io::Error::other(silence(self.timeout))),
            }
        }
        let length = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
