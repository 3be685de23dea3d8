//! Writes the objects that the first control plane applies once the cluster is up.

use anyhow::Result;
use serde_json::{Value, json};

use super::part;
use crate::plan::Description;
use crate::support::places::MANIFESTS;
use crate::support::yaml;
use crate::tree::Tree;

/// Other objects cannot be created before these, so they are applied first, whichever manifest has them.
const DEFINITIONS: [&str; 4] = ["CustomResourceDefinition", "Namespace", "PriorityClass", "RuntimeClass"];

/// Documents are moved as text, because kubectl and our parser need not agree on what `no` or `0644` is.
pub fn install(tree: &mut Tree, description: &Description) -> Result<()> {
    let class = |(handler, name)| json!({ "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": { "name": name }, "handler": handler });
    let handlers = description.containerd.runtimes.iter().filter_map(|(name, it)| Some((name, it.class.as_ref()?)));
    let mut definitions = Vec::from_iter(handlers.map(|handler| class(handler).to_string()));
    let mut files = Vec::new();
    for manifest in &description.manifests {
        let mut resources = Vec::new();
        for document in yaml::split(&manifest.text) {
            match yaml::documents::<Value>(&document)?.first().and_then(|object| object["kind"].as_str()) {
                Some(kind) if DEFINITIONS.contains(&kind) => definitions.push(document),
                Some(_) => resources.push(document),
                None => {}
            }
        }
        files.push((manifest.name.trim_end_matches(".yaml"), resources));
    }
    files.insert(0, ("definitions", definitions));
    // Those of a base image come first.
    let numbers = tree.children(MANIFESTS).count() + 1..;
    for (number, (name, documents)) in numbers.zip(files.iter().filter(|(_, documents)| !documents.is_empty())) {
        tree.write(&format!("{MANIFESTS}/{number:04}-{name}.yaml"), joined(documents), 0o644)?;
    }
    if tree.exists(MANIFESTS) { part::add(tree, "manifests") } else { Ok(()) }
}

/// A first document that is JSON also gets a marker, or kubectl would take the whole file for JSON.
fn joined(documents: &[String]) -> String {
    let whole = |text: &String| {
        let (start, end) =
            (if text.starts_with("---") { "" } else { "---\n" }, if text.ends_with('\n') { "" } else { "\n" });
        [start, text, end].concat()
    };
    documents.iter().map(whole).collect()
}
