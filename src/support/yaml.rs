//! YAML as kind and kubectl read it.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_saphyr::options::DuplicateKeyPolicy;

/// Every document that is not empty.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    // A rendered operator, with its definitions, has a few thousand documents and about a million nodes.
    // Only aliases give a text more nodes than bytes, so a short text must not reach that.
    let nodes = text.len().saturating_add(100_000).min(4_000_000);
    let budget = serde_saphyr::budget! { max_documents: 20_000, max_nodes: nodes, max_events: 2 * nodes };
    let options =
        serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false, budget: budget };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| anyhow!("{error}"))
}

/// The text of each document as it is written, with the marker that starts it.
pub fn split(text: &str) -> Vec<String> {
    let mut documents = vec![String::new()];
    for line in text.split_inclusive('\n') {
        if line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace)) {
            documents.push(String::new());
        }
        documents.last_mut().into_iter().for_each(|document| *document += line);
    }
    documents
}
