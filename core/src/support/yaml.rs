//! YAML as kind and kubectl read it.

use anyhow::{Error, Result, anyhow};
use serde::de::DeserializeOwned;
use serde_saphyr::options::DuplicateKeyPolicy;

// A rendered operator, with its definitions, has a few thousand documents and about a million nodes.
const MOST_DOCUMENTS: usize = 20_000;
const MOST_NODES: usize = 4_000_000;
const MOST_ALIASED_NODES: usize = 100_000;
const DEEPEST: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error(
    "it is past the limit for YAML of {MOST_DOCUMENTS} documents, {DEEPEST} levels, {MOST_NODES} nodes, \
     or {MOST_ALIASED_NODES} more nodes than bytes"
)]
struct TooLarge;

/// Every document that is not empty. Of two equal keys, the later counts.
pub fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    read(text, DuplicateKeyPolicy::LastWins)
}

/// The same, for a reader that refuses two equal keys.
pub fn strict_documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    read(text, DuplicateKeyPolicy::Error)
}

fn read<T: DeserializeOwned>(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<Vec<T>> {
    // Only aliases give a text more nodes than bytes, so a short text must not reach that.
    let nodes = text.len().saturating_add(MOST_ALIASED_NODES).min(MOST_NODES);
    let events = 2 * (nodes + MOST_DOCUMENTS + 1);
    // The crate's other limits are far below these.
    let budget = serde_saphyr::budget! {
        max_documents: MOST_DOCUMENTS, max_nodes: nodes, max_events: events, max_depth: DEEPEST,
        max_aliases: nodes, max_anchors: nodes, max_merge_keys: nodes, enforce_alias_anchor_ratio: false
    };
    let options = serde_saphyr::options! { duplicate_keys: duplicate_keys, with_snippet: false, budget: budget };
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| if error.budget_breach().is_some() { TooLarge.into() } else { anyhow!("{error}") })
}

/// Why a text could not be read, as a sentence about it.
pub fn fault(error: &Error) -> String {
    if super::error::is::<TooLarge>(error) { error.to_string() } else { format!("it is not YAML: {error}") }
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

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;
    use serde_json::Value;

    use super::*;

    #[test]
    fn reads_up_to_each_limit_and_then_names_it() {
        let nested = |depth: usize| format!("{}1{}", "[".repeat(depth), "]".repeat(depth));
        let repeated = |count: usize| "---\na: 1\n".repeat(count);
        assert_eq!(documents::<IgnoredAny>(&repeated(MOST_DOCUMENTS)).unwrap().len(), MOST_DOCUMENTS);
        documents::<Value>(&nested(DEEPEST)).unwrap();
        for text in [repeated(MOST_DOCUMENTS + 1), nested(DEEPEST + 1)] {
            assert!(fault(&documents::<Value>(&text).unwrap_err()).starts_with("it is past the limit"));
        }
    }

    #[test]
    fn reads_many_nodes_and_many_uses_of_one_anchor() {
        documents::<IgnoredAny>(&"- a\n".repeat(260_000)).unwrap();
        documents::<Value>(&format!("- &a {{b: c}}\n{}", "- <<: *a\n".repeat(11_000))).unwrap();
    }
}
