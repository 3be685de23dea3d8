//! Reads the Kubernetes manifests that a node ships, for both choosing its preloads and checking them.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use crate::image::Reference;
use crate::yaml;

/// With this in it, kind treats a manifest as a Go template.
const TEMPLATE_MARKER: &str = "would you kindly template this file";

pub fn objects(text: &str) -> Result<Vec<Value>> {
    if !text.contains(TEMPLATE_MARKER) {
        return yaml::documents(text);
    }
    // A field becomes a word, and an action such as `if` or `end` nothing.
    let mut parts = text.split("{{");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (action, rest) = part.split_once("}}").unwrap_or(("", part));
        filled.extend([if action.trim_start_matches(['-', ' ']).starts_with('.') { "Field" } else { "" }, rest]);
    }
    yaml::documents(&filled)
}

/// The images of its containers, sorted. A manifest that does not parse has none; a rule reports that.
pub fn images(text: &str) -> Vec<Reference> {
    let mut images = BTreeSet::new();
    let mut pending = objects(text).unwrap_or_default();
    while let Some(value) = pending.pop() {
        let table = match value {
            Value::Object(table) => table,
            Value::Array(list) => {
                pending.extend(list);
                continue;
            }
            _ => continue,
        };
        for (key, value) in table {
            match value {
                Value::Array(containers) if key == "containers" || key == "initContainers" => {
                    images.extend(
                        containers.iter().filter_map(|one| one.get("image")?.as_str()?.parse::<Reference>().ok()),
                    );
                }
                // The storage provisioner keeps its helper pod in a ConfigMap.
                Value::String(nested) if key.ends_with(".yaml") => pending.extend(objects(&nested).unwrap_or_default()),
                other => pending.push(other),
            }
        }
    }
    images.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_images_of_containers_and_no_others() {
        let manifest = r#"
# would you kindly template this file
spec:
  containers:
  - image: a.example/a:1 # image: a.example/comment:1
    args: [{{ .PodSubnet }}]
  description: {image: a.example/prose:1}
---
---
data:
  pod.yaml: |
    {"spec": {"initContainers": [{"image": "a.example/b:2"}]}}
"#;
        assert_eq!(crate::text::list(images(manifest)), "a.example/a:1, a.example/b:2");
    }
}
