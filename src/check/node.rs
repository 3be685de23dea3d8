//! What several rules need to know about the image that they check.

use std::collections::BTreeMap;

use anyhow::Result;

use super::knowledge::Releases;
use super::loader::Loader;
use super::{Release, versions};
use crate::image::Reference;
use crate::image::spec::Container;
use crate::lock::description::Description;
use crate::lock::upstream;
use crate::places::{BOOT_STEPS, KUBERNETES_VERSION};
use crate::platform::Platform;
use crate::tree::Tree;

pub struct Node<'a> {
    pub tree: &'a Tree,
    pub platform: Platform,
    pub container: &'a Container,
    pub loader: Loader<'a>,
    pub declared: Declared,
    pub releases: Releases,
    /// A base image has no Kubernetes, and is held only to the rules that do not concern it.
    pub is_base: bool,
}

/// What the recipe said. All is empty for an image that another tool built.
#[derive(Default)]
pub struct Declared {
    pub allow: Vec<String>,
    /// By component.
    pub versions: BTreeMap<String, String>,
    kubeadm_images: Option<BTreeMap<String, Reference>>,
}

impl<'a> Node<'a> {
    pub fn read(tree: &'a Tree, platform: Platform, container: &'a Container) -> Result<Self> {
        let loader = Loader::new(tree, platform, &container.env)?;
        let declared = Declared::read(tree)?;
        let releases = versions::releases(tree, &declared)?;
        let has_kubernetes = declared.versions.contains_key("kubernetes")
            || tree.exists(KUBERNETES_VERSION)
            || loader.find("kubeadm").is_some();
        Ok(Self { tree, platform, container, loader, declared, releases, is_base: !has_kubernetes })
    }

    /// Whether it boots through nodesmith's own entrypoint.
    pub fn has_our_base(&self) -> bool {
        self.tree.exists(BOOT_STEPS)
    }

    pub fn release(&self, component: &str) -> Option<Release> {
        self.releases.get(component).copied()
    }

    /// The images that `kubeadm init` runs, by short name, but for the pause image. `None` for a release that we have
    /// no table for.
    pub fn kubeadm_images(&self) -> Result<Option<BTreeMap<String, Reference>>> {
        let from_table = kind_version(self.tree)?.and_then(|version| upstream::kubeadm_images(&version.parse().ok()?));
        let mut images = self.declared.kubeadm_images.clone().or(from_table);
        // containerd, not kubeadm, chooses it.
        images.iter_mut().for_each(|images| drop(images.remove("pause")));
        Ok(images)
    }
}

impl Declared {
    pub fn read(tree: &Tree) -> Result<Self> {
        let Some(description) = Description::read(tree)? else { return Ok(Self::default()) };
        let components = description.all_components().into_iter();
        let versions = components.filter_map(|(name, component)| Some((name.to_owned(), component.version.clone()?)));
        let kubernetes = description.kubernetes();
        let of_kubernetes = kubernetes.map(|kubernetes| ("kubernetes".to_owned(), kubernetes.version.to_string()));
        Ok(Self {
            allow: description.allow.clone(),
            versions: versions.chain(of_kubernetes).collect(),
            kubeadm_images: kubernetes.map(|kubernetes| kubernetes.images.clone()),
        })
    }
}

/// The Kubernetes version that kind takes an image to have.
pub fn kind_version(tree: &Tree) -> Result<Option<String>> {
    Ok(tree.read_text(KUBERNETES_VERSION)?.map(|version| version.trim().to_owned()))
}
