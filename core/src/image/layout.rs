//! OCI image layouts, on the host or inside a tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};

use super::spec::{Descriptor, Index, MediaTypes};
use super::{Image, Reference, Source};
use crate::store::{Store, hash_file};
use crate::support::digest::{Blob, Digest};
use crate::support::error::{bad_input, fail};
use crate::support::{files, parallel};
use crate::tree::{Entry, File, Tree, path};

const MARKER: &str = "oci-layout";
const MARKER_CONTENT: &str = r#"{"imageLayoutVersion":"1.0.0"}"#;
pub const INDEX: &str = "index.json";
const BLOBS: &str = "blobs/sha256";
/// containerd and Docker take an image's name from the first; podman and skopeo from the second.
const CONTAINERD_NAME: &str = "io.containerd.image.name";
const OCI_NAME: &str = oci_spec::image::ANNOTATION_REF_NAME;
/// Marks an entry that containerd exported beside an image because it refers to it, such as a signature.
const REFERRER: &str = "io.containerd.manifest.subject";

pub fn blob_name(digest: &Digest) -> String {
    format!("{BLOBS}/{}", digest.hex())
}

/// An entry of `index.json` that gives an image a name.
pub fn named(image: &Descriptor, name: &Reference) -> Descriptor {
    let annotations = [CONTAINERD_NAME, OCI_NAME].map(|key| (key.to_owned(), name.to_string())).into();
    Descriptor { annotations, ..Descriptor::new(&image.media_type, image.blob()) }
}

/// Writes a layout into a directory of a tree.
pub fn write_to_tree(tree: &mut Tree, directory: &str, entries: Vec<Descriptor>, blobs: &[Blob]) -> Result<()> {
    tree.write(&path::join(directory, MARKER), MARKER_CONTENT, 0o644)?;
    tree.write(&path::join(directory, INDEX), serde_json::to_vec(&Index::new(MediaTypes::Oci, entries))?, 0o644)?;
    for blob in blobs {
        // Images share base layers, which are then stored once.
        let file = File { hard_linked: true, ..File::data(*blob) };
        tree.insert(&path::join(directory, &blob_name(&blob.digest)), Entry::file(file, 0o644))?;
    }
    Ok(())
}

/// The images of a layout in a directory of a tree.
pub fn read_from_tree(tree: &Tree, directory: &str) -> Result<Vec<Image>> {
    let index = path::join(directory, INDEX);
    let bytes = tree.read(&index)?.ok_or_else(|| anyhow!("{index} is missing"))?;
    let blobs = tree
        .children(&path::join(directory, BLOBS))
        .filter_map(|(path, _)| Some((path::name(path).to_owned(), tree.file(path)?.blob)));
    images(tree.store(), &bytes, Arc::new(Listed(blobs.collect()))).with_context(|| format!("cannot read {index}"))
}

/// The one image of a layout on the host.
pub fn read(store: &Store, directory: &Path) -> Result<Image> {
    if !directory.join(MARKER).is_file() {
        return Err(bad_input!(
            "{} is not an OCI layout",
            directory.display(),
            hint = "`nodesmith build --out DIR` writes one"
        ));
    }
    let index = files::read_text(&directory.join(INDEX))?;
    let source = Arc::new(Directory { store: store.clone(), root: directory.to_owned() });
    images(store, index.as_bytes(), source)
        .and_then(only)
        .with_context(|| format!("cannot read the layout {}", directory.display()))
}

pub fn only(mut images: Vec<Image>) -> Result<Image> {
    match (images.pop(), images.len()) {
        (Some(image), 0) => Ok(image),
        (None, _) => bail!("it holds no image"),
        (_, others) => fail!("it holds {} images", others + 1, hint = "save the one that you mean by itself"),
    }
}

/// One image for each digest in `index.json`, with all its names.
fn images(store: &Store, index: &[u8], source: Arc<dyn Source>) -> Result<Vec<Image>> {
    let mut images: Vec<Image> = Vec::new();
    for entry in serde_json::from_slice::<Index>(index)?.manifests {
        if entry.annotations.contains_key(REFERRER) && !entry.annotations.contains_key(CONTAINERD_NAME) {
            continue;
        }
        // The OCI key often holds a bare tag, which names no repository.
        let full_name = entry.annotations.get(OCI_NAME).filter(|name| name.contains('/'));
        let name = entry.annotations.get(CONTAINERD_NAME).or(full_name).and_then(|name| name.parse().ok());
        match images.iter_mut().find(|image| image.root.digest == entry.digest) {
            Some(image) => image.names.extend(name),
            None => {
                let root = Descriptor::new(&entry.media_type, entry.blob());
                images
                    .push(Image { names: name.into_iter().collect(), ..Image::new(store, root, Arc::clone(&source)) });
            }
        }
    }
    Ok(images)
}

/// Refuses a directory that holds anything but a layout, since writing one removes the old image's blobs.
pub fn check_destination(directory: &Path) -> Result<()> {
    if directory.is_file() || !(files::is_vacant(directory)? || directory.join(MARKER).is_file()) {
        return Err(bad_input!(
            "{} exists and is not an OCI layout",
            directory.display(),
            hint = "name a new or empty directory"
        ));
    }
    Ok(())
}

/// Makes `image` the one image of a layout. The old image stays whole until `index.json` is replaced.
pub fn write(image: &Image, directory: &Path) -> Result<()> {
    check_destination(directory)?;
    fs_err::create_dir_all(directory)?;
    // Two builds into one directory would remove each other's blobs.
    let lock = fs_err::File::open(directory)?;
    lock.file().lock()?;
    if !directory.join(MARKER).is_file() {
        files::replace(&directory.join(MARKER), MARKER_CONTENT.as_bytes())?;
    }

    let descriptors = [image.contents()?, image.manifests()?].concat();
    let kept = parallel::map(&descriptors, |descriptor| {
        let path = directory.join(blob_name(&descriptor.digest));
        if !hash_file(&path).is_ok_and(|found| found == descriptor.blob()) {
            let blob = image.blob(descriptor)?;
            files::replace_with(&path, |file| Ok(files::copy(image.store.reader(&blob)?, file).map(drop)?))?;
        }
        Ok(path)
    })?;
    files::replace(
        &directory.join(INDEX),
        &serde_json::to_vec(&Index::new(MediaTypes::Oci, vec![image.root.clone()]))?,
    )?;

    files::remove_abandoned(&directory.join(BLOBS));
    let kept: BTreeSet<PathBuf> = kept.into_iter().collect();
    for entry in fs_err::read_dir(directory.join(BLOBS))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_blob = name.parse::<Digest>().is_ok_and(|digest| directory.join(blob_name(&digest)) == entry.path());
        if is_blob && !kept.contains(&entry.path()) {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Stored blobs by the name that they have in a layout.
struct Listed(std::collections::BTreeMap<String, Blob>);

impl Source for Listed {
    fn fetch(&self, descriptor: &Descriptor) -> Result<Blob> {
        let blob =
            self.0.get(&descriptor.digest.hex()).ok_or_else(|| anyhow!("the blob {} is missing", descriptor.digest))?;
        checked(descriptor, *blob)
    }

    fn holds(&self, descriptor: &Descriptor) -> bool {
        self.0.contains_key(&descriptor.digest.hex())
    }
}

struct Directory {
    store: Store,
    root: PathBuf,
}

impl Source for Directory {
    fn fetch(&self, descriptor: &Descriptor) -> Result<Blob> {
        checked(descriptor, self.store.put_file(&self.root.join(blob_name(&descriptor.digest)))?)
    }
}

fn checked(descriptor: &Descriptor, found: Blob) -> Result<Blob> {
    if found.digest != descriptor.digest {
        bail!("the blob {} is damaged: its content has the digest {}", descriptor.digest, found.digest);
    }
    Ok(found)
}
