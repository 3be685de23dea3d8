//! Finds the images that a manifest names outside its containers, for an operator to start later.

use std::collections::BTreeSet;

use serde_json::Value;

use super::manifest;
use crate::image::Reference;

/// Values with a repository and a tag or digest, under a key, variable or flag whose name has the word "image".
pub fn find(text: &str) -> Vec<Reference> {
    let objects = manifest::objects(text).unwrap_or_default();
    let is_schema = |object: &&Value| object["kind"] == "CustomResourceDefinition";
    let mut pending = Vec::from_iter(objects.iter().filter(|object| !is_schema(object)).map(|object| ("", object)));
    let mut found = BTreeSet::new();
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items.iter().map(|item| (key, item))),
            Value::Object(table) => {
                let variable = value["name"].as_str().unwrap_or_default();
                pending.extend(table.iter().map(|(inner, value)| match inner.as_str() {
                    "value" => (variable, value),
                    // An image volume.
                    "reference" => (key, value),
                    inner => (inner, value),
                }));
            }
            Value::String(text) => {
                let (key, name) = text.strip_prefix("--").and_then(|flag| flag.split_once('=')).unwrap_or((key, text));
                let is_named =
                    key.to_ascii_lowercase().contains("image") && name.contains([':', '@']) && !name.contains("://");
                found.extend(is_named.then(|| name.parse::<Reference>().ok()).flatten());
            }
            _ => {}
        }
    }
    let of_containers = manifest::images(text);
    found.into_iter().filter(|image| !of_containers.contains(image)).collect()
}
