//! Images: their documents and layers, and the layouts and archives that carry them.

pub mod archive;
mod compress;
pub mod engine;
pub mod layer;
pub mod layout;
mod reference;
pub mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;

pub use self::compress::{Codec, Compression, Level};
pub use self::reference::{Reference, Repository, check_tag};
use self::spec::{Config, Descriptor, Index, Manifest};
use crate::store::Store;
use crate::support::digest::{Blob, Digest};
use crate::support::platform::Platform;
use crate::support::{parallel, text};
use crate::tree::Tree;

/// The most manifests and indexes that one image may hold, at any depth.
const MOST_MANIFESTS: usize = 1000;

/// Where an image's blobs come from.
pub trait Source: Send + Sync {
    /// Brings a blob into the store, checked against its digest, and returns it with its real size.
    fn fetch(&self, descriptor: &Descriptor) -> Result<Blob>;

    /// False only if the blob is known to be absent.
    fn holds(&self, _: &Descriptor) -> bool {
        true
    }
}

/// Another image's blobs under a stored root of our own.
struct WithRoot {
    root: Blob,
    rest: Arc<dyn Source>,
}

impl Source for WithRoot {
    fn fetch(&self, descriptor: &Descriptor) -> Result<Blob> {
        if descriptor.blob() == self.root { Ok(self.root) } else { self.rest.fetch(descriptor) }
    }
}

/// For an image that was built into the store.
impl Source for Store {
    fn fetch(&self, descriptor: &Descriptor) -> Result<Blob> {
        Ok(descriptor.blob())
    }
}

/// An index or a single manifest, whose blobs are fetched as they are needed.
#[derive(Clone)]
pub struct Image {
    pub root: Descriptor,
    /// The names that its layout, archive or registry knows it by.
    pub names: Vec<Reference>,
    store: Store,
    source: Arc<dyn Source>,
    /// The files of each manifest that was just built, so that its layers need not be read back.
    built_from: Arc<BTreeMap<Digest, Tree>>,
}

/// The image for one platform.
#[derive(Clone, Debug)]
pub struct Variant {
    pub descriptor: Descriptor,
    pub manifest: Manifest,
    pub config: Config,
}

impl Variant {
    /// The platform that the index lists it under, or else the one in its config.
    pub fn platform(&self) -> Option<Platform> {
        self.descriptor.platform.as_ref().unwrap_or(&self.config.platform).known()
    }

    /// The bytes that a pull transfers.
    pub fn size(&self) -> u64 {
        self.manifest.layers.iter().fold(self.manifest.config.size, |sum, layer| sum.saturating_add(layer.size))
    }
}

impl Image {
    pub fn new(store: &Store, root: Descriptor, source: Arc<dyn Source>) -> Self {
        Self { root, names: Vec::new(), store: store.clone(), source, built_from: Arc::default() }
    }

    pub fn built_from(self, trees: BTreeMap<Digest, Tree>) -> Self {
        Self { built_from: Arc::new(trees), ..self }
    }

    pub fn stored(store: &Store, root: Descriptor) -> Self {
        Self::new(store, root, Arc::new(store.clone()))
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn blob(&self, descriptor: &Descriptor) -> Result<Blob> {
        let blob = self.source.fetch(descriptor)?;
        if blob != descriptor.blob() {
            // If it is the cached copy that has the wrong size, reading it reports the damage.
            self.store.read_with(&blob, |_| Ok(()))?;
            bail!("the blob {} has {} bytes, but the image says {}", descriptor.digest, blob.size, descriptor.size);
        }
        Ok(blob)
    }

    pub fn document<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        let bytes = self.store.read(&self.blob(descriptor)?)?;
        serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is not a valid {}", descriptor.digest, descriptor.media_type))
    }

    /// Every manifest and index, each index after all that it lists, and so the root last. Fetches only indexes.
    pub fn manifests(&self) -> Result<Vec<Descriptor>> {
        let mut found = Vec::new();
        let mut pending = vec![self.root.clone()];
        while let Some(descriptor) = pending.pop() {
            if descriptor.is_index() {
                pending.extend(self.document::<Index>(&descriptor)?.manifests);
            }
            found.push(descriptor);
            if found.len() + pending.len() > MOST_MANIFESTS {
                bail!("the image {} is past the limit of {MOST_MANIFESTS} manifests", self.root.digest);
            }
        }
        found.reverse();
        Ok(found)
    }

    /// An index of only the platforms that are there, if some are wholly absent. Docker's containerd store saves an
    /// image's whole index, but only the platforms that it pulled.
    pub fn saved_part(&self) -> Result<Option<Self>> {
        if !self.root.is_index() {
            return Ok(None);
        }
        let mut index: Index = self.document(&self.root)?;
        let listed = index.manifests.len();
        index.manifests.retain(|manifest| self.source.holds(manifest));
        if index.manifests.is_empty() || index.manifests.len() == listed {
            return Ok(None);
        }
        let root = Descriptor::of_document(&self.store, &self.root.media_type, &index)?;
        let source = Arc::new(WithRoot { root: root.blob(), rest: Arc::clone(&self.source) });
        Ok(Some(Self { root, source, ..self.clone() }))
    }

    /// Every config and layer, once.
    pub fn contents(&self) -> Result<Vec<Descriptor>> {
        let mut seen = BTreeSet::new();
        let mut contents = Vec::new();
        for descriptor in self.manifests()?.iter().filter(|descriptor| descriptor.is_manifest()) {
            let Manifest { config, layers, .. } = self.document(descriptor)?;
            contents.extend(layers.into_iter().chain([config]).filter(|blob| seen.insert(blob.digest)));
        }
        Ok(contents)
    }

    /// The images for Linux platforms, without attestations and the like.
    pub fn variants(&self) -> Result<Vec<Variant>> {
        self.manifests_for(|_| true)?.into_iter().map(|descriptor| self.read_variant(descriptor)).collect()
    }

    /// The image for one platform, and of several the one that any of its processors runs. No other image's blobs need
    /// to exist.
    pub fn variant(&self, platform: Platform) -> Result<Variant> {
        let mut candidates = self.manifests_for(|listed| listed == platform)?;
        candidates.sort_by_key(|descriptor| match &descriptor.platform {
            Some(listed) if listed.is_exactly(platform) => 0,
            None => 1,
            Some(_) => 2,
        });
        let mut others: Vec<_> = self.manifests()?.into_iter().filter_map(|descriptor| descriptor.platform).collect();
        for descriptor in candidates {
            let variant = self.read_variant(descriptor)?;
            if variant.platform() == Some(platform) {
                return Ok(variant);
            }
            others.push(variant.config.platform);
        }
        let others: BTreeSet<String> =
            others.iter().map(|other| format!("{}/{}", other.os, other.architecture)).collect();
        bail!("it has no image for {platform}, only for {}", text::list(others))
    }

    /// The manifests that are listed under a wanted platform, or under none.
    fn manifests_for(&self, wanted: impl Fn(Platform) -> bool) -> Result<Vec<Descriptor>> {
        let mut manifests = self.manifests()?;
        manifests.retain(|descriptor| {
            descriptor.is_manifest()
                && descriptor.platform.as_ref().is_none_or(|listed| listed.known().is_some_and(&wanted))
        });
        Ok(manifests)
    }

    fn read_variant(&self, descriptor: Descriptor) -> Result<Variant> {
        let manifest: Manifest = self.document(&descriptor)?;
        Ok(Variant { config: self.document(&manifest.config)?, manifest, descriptor })
    }

    /// What each layer holds, checked against the diff IDs in the config.
    pub fn layers(&self, variant: &Variant) -> Result<Vec<layer::Contents>> {
        let unpack = |descriptor: &Descriptor| {
            layer::unpack(&self.store, &self.blob(descriptor)?)
                .with_context(|| format!("cannot read the layer {}", descriptor.digest))
        };
        let layers = parallel::map(&variant.manifest.layers, unpack)?;
        if !layers.iter().map(|layer| &layer.diff_id).eq(&variant.config.rootfs.diff_ids) {
            bail!("the layers of {} do not have the diff IDs that its config lists", variant.descriptor.digest);
        }
        Ok(layers)
    }

    /// The files that a container of the image sees.
    pub fn tree(&self, variant: &Variant) -> Result<Tree> {
        if let Some(tree) = self.built_from.get(&variant.descriptor.digest) {
            return Ok(tree.clone());
        }
        let mut tree = Tree::new(&self.store);
        self.layers(variant)?.iter().try_for_each(|layer| tree.apply(&layer.listing))?;
        Ok(tree)
    }
}
