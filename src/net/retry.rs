//! The one retry policy.

use std::time::Duration;
use std::{fmt, io, thread};

use anyhow::{Error, Result, anyhow};

use super::Net;

const FIRST_WAIT: Duration = Duration::from_millis(200);
/// A server that rations requests, as Debian's snapshot service does, needs longer than a dropped connection.
const THROTTLED_FACTOR: u32 = 5;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A failure that may pass. [`Net::retry`] looks for it anywhere in an error's chain.
#[derive(Debug)]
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
        error.chain().find_map(|cause| {
            cause.downcast_ref().or_else(|| cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref())
        })
    }
}

impl fmt::Display for Transient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Transient {}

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
            Some(Transient { throttled: true, .. }) => {
                anyhow!("{error:#}; the server is busy or limits requests, so try again later, or use --mirror")
            }
            Some(_) => anyhow!("{error:#}; check the network and the proxy variables, or use --mirror"),
            None => error,
        })
    }
}

/// Sorts a failure to get any reply into lasting and passing.
pub(super) fn classify(error: reqwest::Error) -> Error {
    let lasting = error.is_redirect() || error.is_builder();
    let cause = Error::new(error.without_url()).root_cause().to_string();
    if cause.contains("certificate") {
        anyhow!("{cause}; if the server has a private CA, name it with --ca-file")
    } else if lasting {
        anyhow!(cause)
    } else {
        Transient::new(cause).into()
    }
}
