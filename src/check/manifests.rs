//! The manifests that kind applies are usable, and so is the pod network that they set up.

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::image::Reference;
use crate::manifest;
use crate::places::{NETWORK_MANIFEST, STORAGE_MANIFEST};
use crate::tree::{Tree, path};

const STATIC_PODS: &str = "/etc/kubernetes/manifests";
const CNI_PLUGINS: &str = "/opt/cni/bin";
const ROUTES_PROGRAM: &str = "/usr/lib/nodesmith/routes";

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let mut findings = cni_plugins(node)?;
    if node.is_base {
        return Ok(findings);
    }
    if !node.tree.exists(NETWORK_MANIFEST) {
        findings.push(Finding::new("bad-manifest", NETWORK_MANIFEST, "it is missing, and kind stops without it"));
    }
    for file in [NETWORK_MANIFEST, STORAGE_MANIFEST] {
        let Some(text) = node.tree.read_text(file)? else { continue };
        let cause = match manifest::objects(&text) {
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
pub fn images(tree: &Tree) -> Result<Vec<(&str, Reference)>> {
    let mut images = Vec::new();
    for file in [NETWORK_MANIFEST, STORAGE_MANIFEST].into_iter().chain(tree.children(STATIC_PODS).map(|(path, _)| path))
    {
        images
            .extend(manifest::images(&tree.read_text(file)?.unwrap_or_default()).into_iter().map(|name| (file, name)));
    }
    Ok(images)
}

fn cni_plugins(node: &Node) -> Result<Vec<Finding>> {
    let is_ours = node.tree.exists(ROUTES_PROGRAM)
        || node.tree.read_text(NETWORK_MANIFEST)?.is_some_and(|text| text.contains("kindnetd"));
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
