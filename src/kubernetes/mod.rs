//! What is known about Kubernetes: its versions, its releases, kubeadm's images and manifests.

pub mod manifest;
pub mod other_images;
pub mod upstream;
pub mod version;

use anyhow::Result;

pub use self::version::{Release, Version};
use crate::support::places::KUBERNETES_VERSION;
use crate::tree::Tree;

/// The version in a node's `/kind/version`.
pub fn version_in(tree: &Tree) -> Result<Option<Version>> {
    Ok(tree.read_text(KUBERNETES_VERSION)?.and_then(|text| text.parse().ok()))
}
