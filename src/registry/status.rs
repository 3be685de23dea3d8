//! Turns a registry's answer into an error, with the registry's own explanation.

use std::io::Read;

use anyhow::{Error, Result};
use oci_client::errors::{OciEnvelope, OciError};
use reqwest::StatusCode;

use crate::net::Response;

/// How much of a registry's own words an error repeats.
const LONGEST_EXPLANATION: usize = 300;

/// The error for an unwanted status, with the registry's explanation if it gave one.
pub fn error_of(mut response: Response) -> Error {
    let errors = errors(&mut response);
    explained(&response, &errors)
}

/// The errors in a reply's body, if it has the specification's form.
pub fn errors(response: &mut Response) -> Vec<OciError> {
    serde_json::from_reader::<_, OciEnvelope>(response.take(1 << 16)).map(|reply| reply.errors).unwrap_or_default()
}

pub fn explained(response: &Response, errors: &[OciError]) -> Error {
    let messages = crate::support::text::list(errors.iter().map(|error| &error.message));
    let explanation: String =
        messages.chars().filter(|letter| !letter.is_control()).take(LONGEST_EXPLANATION).collect();
    response.failure(&if explanation.is_empty() { explanation } else { format!(" ({explanation})") })
}

pub fn successful(response: Response) -> Result<Response> {
    if response.status().is_success() { Ok(response) } else { Err(error_of(response)) }
}

/// `None` for 404.
pub fn found(response: Response) -> Result<Option<Response>> {
    (response.status() != StatusCode::NOT_FOUND).then(|| successful(response)).transpose()
}
