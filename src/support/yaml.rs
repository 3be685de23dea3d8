//! YAML as kind and kubectl read it.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_saphyr::options::DuplicateKeyPolicy;

/// Every document that is not empty.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| anyhow!("{error}"))
}
