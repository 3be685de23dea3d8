//! Packs assembled nodes into an image.

use anyhow::{Context, Result};
use serde::Serialize;

use super::Node;
use crate::image::spec::{Annotations, Descriptor, History, Index, Manifest, MediaTypes};
use crate::image::{Image, layer};
use crate::store::Store;
use crate::support::digest::{Blob, Digest};
use crate::support::parallel;
use crate::support::platform::Platform;
use crate::support::progress::Progress;

/// The time of files that have none, as a config spells it.
pub const CREATED: &str = "2000-01-01T00:00:00Z";

#[derive(Clone, Debug, Serialize)]
pub struct PackedLayer {
    pub platform: Platform,
    pub name: String,
    pub digest: Digest,
    pub size: u64,
    pub cached: bool,
}

/// Packs one platform, and returns its manifest. Calls `on_packed` with each new layer as soon as it is written.
pub fn pack(
    node: &Node,
    progress: &dyn Progress,
    on_packed: &(dyn Fn(&Blob) + Sync),
) -> Result<(Descriptor, Vec<PackedLayer>)> {
    let (store, platform, settings) = (node.tree.store(), node.description.platform, &node.description.image);
    let family = settings.media_types;
    let packed = parallel::map(&node.layers, |(name, listing)| {
        let (layer, cached) =
            layer::pack(store, progress, &format!("{name} for {platform}"), listing, settings.compression)?;
        if !cached {
            on_packed(&layer.blob);
        }
        Ok((*name, layer, cached))
    })?;

    let mut config = node.config.clone();
    let mut layers = Vec::new();
    if let Some((image, variant)) = &node.base {
        for descriptor in &variant.manifest.layers {
            let described = layer::describe(store, image.blob(descriptor)?, family)
                .context("cannot reuse a layer of the base image")?;
            layers.push(("base", described, true));
        }
        // Tools pair the history with the layers, and a base may have none.
        if config.history.iter().filter(|step| !step.empty_layer).count() != layers.len() {
            config.history = vec![History::default(); layers.len()];
        }
    }
    for (name, layer, cached) in packed {
        config.rootfs.diff_ids.push(layer.plain.digest);
        let created_by = Some(format!("nodesmith: {name}"));
        config.history.push(History { created: config.created.clone(), created_by, ..History::default() });
        layers.push((name, layer.describe(family), cached));
    }

    let summary = |(name, descriptor, cached): &(&str, Descriptor, bool)| PackedLayer {
        platform,
        name: (*name).to_owned(),
        digest: descriptor.digest,
        size: descriptor.size,
        cached: *cached,
    };
    let summaries = layers.iter().map(summary).collect();
    let layers = layers.into_iter().map(|(_, descriptor, _)| descriptor).collect();
    let manifest = Manifest::new(family, Descriptor::of_document(store, family.config(), &config)?, layers);
    let descriptor = Descriptor::of_document(store, family.manifest(), &manifest)?;
    Ok((Descriptor { platform: Some(config.platform), ..descriptor }, summaries))
}

pub fn index(store: &Store, family: MediaTypes, manifests: Vec<Descriptor>, annotations: Annotations) -> Result<Image> {
    // Docker's manifest list has no annotations.
    let annotations = if family == MediaTypes::Oci { annotations } else { Annotations::new() };
    let index = Index { annotations, ..Index::new(family, manifests) };
    Ok(Image::stored(store, Descriptor::of_document(store, family.index(), &index)?))
}
