//! The one retry policy.

use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};

use super::Net;
use crate::support::error::{self, Annotate, failure};

const FIRST_WAIT: Duration = Duration::from_millis(200);
/// A server that limits the rate of requests, as Debian's snapshot service does, needs longer waits than a dropped
/// connection.
const THROTTLED_FACTOR: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A failure that may pass. [`Net::retry`] looks for it anywhere in an error's chain.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Transient {
    pub message: String,
    /// How long the server asked us to wait. It never shortens the back-off.
    pub wait: Option<Duration>,
    pub throttled: bool,
}

impl Transient {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), wait: None, throttled: false }
    }

    fn within(error: &Error) -> Option<&Self> {
        error::find(error).filter(|_| !error::is::<Exhausted>(error))
    }
}

/// A transient failure that has used up its retries, so that an enclosing retry does not multiply them.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Exhausted(Error);

impl Net {
    /// Repeats `attempt` with exponential back-off for as long as it fails with a [`Transient`].
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = FIRST_WAIT;
        for _ in 0..self.settings.retries {
            let error = match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let Some(transient) = Transient::within(&error) else { return Err(error) };
            let factor = if transient.throttled { THROTTLED_FACTOR } else { 1 };
            let wait = transient.wait.unwrap_or_default().max(backoff * factor).min(LONGEST_WAIT);
            self.progress.note(&format!("Retrying in {:.1} s: {error:#}", wait.as_secs_f64()));
            thread::sleep(wait);
            backoff = (backoff * 2).min(LONGEST_WAIT);
        }
        attempt().map_err(|error| match Transient::within(&error) {
            Some(Transient { throttled: true, .. }) => Error::new(Exhausted(error))
                .hint("the server is busy or limits requests, so try again later, or use --mirror"),
            Some(_) => Error::new(Exhausted(error)).hint("check the network and the proxy variables, or use --mirror"),
            None => error,
        })
    }
}

/// Decides whether a failure to get any reply is worth a retry.
pub(super) fn classify(error: reqwest::Error) -> Error {
    let is_permanent = error.is_redirect() || error.is_builder();
    let error = Error::new(error.without_url());
    let cause = error.root_cause().to_string();
    match error::find(&error) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            failure!("{cause}", hint = "if the server has a private CA, name it with --ca-file")
        }
        _ if is_permanent => anyhow!(cause),
        _ => Transient::new(cause).into(),
    }
}

/// The layers above it only name the libraries that the error passed through.
pub(super) fn root_cause(error: reqwest::Error) -> String {
    Error::new(error.without_url()).root_cause().to_string()
}
