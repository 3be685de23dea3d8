//! The manifests that kind applies are usable, and so is the pod network that they set up.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::node::Node;
use super::{Finding, yaml};
use crate::tree::{Tree, path};

const NETWORK: &str = "/kind/manifests/default-cni.yaml";
const STORAGE: &str = "/kind/manifests/default-storage.yaml";
const STATIC_PODS: &str = "/etc/kubernetes/manifests";
/// With this in it, kind treats the network's manifest as a Go template.
const TEMPLATE_MARKER: &str = "would you kindly template this file";
const CNI_PLUGINS: &str = "/opt/cni/bin";
const ROUTES_PROGRAM: &str = "/usr/lib/nodesmith/routes";

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let mut findings = cni_plugins(node)?;
    if node.is_base {
        return Ok(findings);
    }
    if !node.tree.exists(NETWORK) {
        findings.push(Finding::new("bad-manifest", NETWORK, "it is missing, and kind stops without it"));
    }
    for file in [NETWORK, STORAGE] {
        let Some(text) = node.tree.read_text(file)? else { continue };
        let cause = match objects(&text) {
            Err(error) => format!("it is not YAML: {error}"),
            Ok(objects) if objects.is_empty() => "it holds no object, which kubectl takes for an error".to_owned(),
            Ok(objects)
                if objects.iter().any(|object| object.get("kind").is_none() || object.get("apiVersion").is_none()) =>
            {
                "one of its documents lacks `kind` or `apiVersion`".to_owned()
            }
            Ok(_) => continue,
        };
        findings.push(Finding::new("bad-manifest", file, cause));
    }
    Ok(findings)
}

/// Each image that a shipped manifest runs, with the file that names it.
pub fn images(tree: &Tree) -> Result<BTreeSet<(&str, String)>> {
    let mut images = BTreeSet::new();
    for file in [NETWORK, STORAGE].into_iter().chain(tree.children(STATIC_PODS).map(|(path, _)| path)) {
        let mut pending = objects(&tree.read_text(file)?.unwrap_or_default()).unwrap_or_default();
        while let Some(value) = pending.pop() {
            let Value::Object(table) = value else {
                pending.extend(value.as_array().into_iter().flatten().cloned());
                continue;
            };
            for (key, value) in table {
                match value {
                    Value::Array(containers) if key == "containers" || key == "initContainers" => {
                        let names = containers.iter().filter_map(|container| container.get("image")?.as_str());
                        images.extend(names.map(|name| (file, name.to_owned())));
                    }
                    // The storage provisioner keeps its helper pod in a ConfigMap.
                    Value::String(nested) if key.ends_with(".yaml") => {
                        pending.extend(objects(&nested).unwrap_or_default())
                    }
                    other => pending.push(other),
                }
            }
        }
    }
    Ok(images)
}

fn objects(text: &str) -> Result<Vec<Value>> {
    if !text.contains(TEMPLATE_MARKER) {
        return yaml::documents(text);
    }
    // A field becomes a word, and an action such as `if` or `end` nothing.
    let mut parts = text.split("{{");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (action, rest) = part.split_once("}}").unwrap_or(("", part));
        filled.extend([if action.trim_start_matches(['-', ' ']).starts_with('.') { "value" } else { "" }, rest]);
    }
    yaml::documents(&filled)
}

fn cni_plugins(node: &Node) -> Result<Vec<Finding>> {
    let is_ours =
        node.tree.exists(ROUTES_PROGRAM) || node.tree.read_text(NETWORK)?.is_some_and(|text| text.contains("kindnetd"));
    let mut findings = Vec::new();
    let mut require = |plugin, needed_by| {
        node.loader
            .require(&path::join(CNI_PLUGINS, plugin), "missing-cni-plugin", needed_by)
            .map(|found| findings.extend(found))
    };
    // Other pod networks bring their own plugins, often this one too.
    if is_ours {
        require("loopback", "containerd runs it for every pod")?;
        ["host-local", "portmap", "ptp"]
            .into_iter()
            .try_for_each(|plugin| require(plugin, "the pod network uses it"))?;
    }
    Ok(findings)
}
