//! Image archives: what `docker save` writes, old or new, and what `docker load` and `podman load` read.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::spec::{Descriptor, Manifest, MediaTypes};
use super::{Image, Reference, layer, layout};
use crate::store::Store;
use crate::support::digest::Blob;
use crate::support::error::Annotate;
use crate::support::platform::Platform;
use crate::tree::{self, Listing, Tree, tar_writer};

const DOCKER_MANIFEST: &str = "/manifest.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    #[serde(default)]
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

/// An image of which some layers are not stored, but written as plain tar archives when they are needed.
pub struct Streamed<'a> {
    pub image: Image,
    pub unstored: Vec<(Blob, &'a Listing)>,
}

impl From<Image> for Streamed<'_> {
    fn from(image: Image) -> Self {
        Self { image, unstored: Vec::new() }
    }
}

/// The images in a stored archive.
pub fn read(store: &Store, archive: &Blob) -> Result<Vec<Image>> {
    let tree = Tree::from_listing(store, &tree::archive::list(store, archive, &[])?)?;
    if tree.exists(layout::INDEX) {
        let images = layout::read_from_tree(&tree, "/")?;
        // An index without entries leaves Docker's own manifest to go by.
        if !images.is_empty() {
            return Ok(images);
        }
    }
    let manifest = tree
        .read(DOCKER_MANIFEST)?
        .context("it has no index.json or manifest.json")
        .hint("make it with `docker save`")?;
    let saved: Vec<Saved> = serde_json::from_slice(&manifest).context("its manifest.json is malformed")?;
    saved.iter().map(|saved| from_old_layout(&tree, saved)).collect()
}

/// The old layout has no manifest of the registry's kind, so one is made.
fn from_old_layout(tree: &Tree, saved: &Saved) -> Result<Image> {
    let store = tree.store();
    let member =
        |name: &str| tree.file(name).map(|file| file.blob).ok_or_else(|| anyhow!("its member {name} is missing"));
    let family = MediaTypes::Oci;
    let layers =
        saved.layers.iter().map(|name| layer::describe(store, member(name)?, family)).collect::<Result<_>>()?;
    let manifest = Manifest::new(family, Descriptor::new(family.config(), member(&saved.config)?), layers);
    let names = saved.repo_tags.iter().flatten().filter_map(|name| name.parse().ok()).collect();
    Ok(Image { names, ..Image::stored(store, Descriptor::of_document(store, family.manifest(), &manifest)?) })
}

/// Writes an OCI layout with every platform. Docker's classic store holds one platform under a name, and reads only
/// `manifest.json`, which lists `for_docker`.
pub fn write(image: &Image, name: &Reference, for_docker: Platform, out: impl Write) -> Result<()> {
    write_above(&image.clone().into(), 0, name, for_docker, out)
}

/// The same without the lowest `held` layers, which Docker's classic store never opens if it has them.
pub fn write_above(
    streamed: &Streamed,
    held: usize,
    name: &Reference,
    for_docker: Platform,
    mut out: impl Write,
) -> Result<()> {
    let (image, manifest) = (&streamed.image, streamed.image.variant(for_docker)?.manifest);
    let (lower, upper) = manifest.layers.split_at_checked(held).context("the image has too few layers")?;
    let mut blobs = Vec::new();
    for descriptor in [image.contents()?, image.manifests()?].concat() {
        let is_among = |layers: &[Descriptor]| layers.iter().any(|layer| layer.digest == descriptor.digest);
        if is_among(lower) && !is_among(upper) {
            continue;
        }
        match streamed.unstored.iter().find(|(plain, _)| *plain == descriptor.blob()) {
            Some((plain, listing)) => write_layer(image.store(), plain, listing, &mut out)?,
            None => blobs.push(image.blob(&descriptor)?),
        }
    }
    let mut tree = Tree::new(image.store());
    layout::write_to_tree(&mut tree, "/", vec![layout::named(&image.root, name)], &blobs)?;
    let saved = Saved {
        config: layout::blob_name(&manifest.config.digest),
        repo_tags: Some(vec![name.to_string()]),
        layers: manifest.layers.iter().map(|layer| layout::blob_name(&layer.digest)).collect(),
    };
    tree.write(DOCKER_MANIFEST, serde_json::to_vec(&[saved])?, 0o644)?;
    tar_writer::write(image.store(), &tree.changes_since(&Tree::new(image.store()))?, out)
}

/// The `tar` crate can only read a member, or seek back to its size.
fn write_layer(store: &Store, plain: &Blob, listing: &Listing, mut out: impl Write) -> Result<()> {
    tar_writer::begin_file(&layout::blob_name(&plain.digest), *plain, &mut out)?;
    // A tar archive ends on a whole block, and so needs no padding.
    let written = layer::write_plain(store, listing, out)?;
    ensure!(
        written == *plain,
        "the layer {} came out as {}; run `nodesmith cache prune --max-size 0`",
        plain.digest,
        written.digest
    );
    Ok(())
}
