//! Packs a listing into a layer, once, and reads a layer back into a listing.

use std::io::{self, Read, Write};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::compress::{Compression, Compressor};
use super::spec::{Descriptor, MediaTypes};
use crate::store::Store;
use crate::support::digest::{Blob, Digest, Hashing};
use crate::support::progress::{Progress, Tracked};
use crate::tree::decompress::{Format, decompress};
use crate::tree::{Listing, archive, tar_writer};

/// The first release of each builder revision. A release adds itself if the same recipe and lock give other bytes
/// than in the one before, which the golden digest test forces.
const FIRST_RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
pub const BUILDER_REVISION: u32 = FIRST_RELEASES.len() as u32;
const CONTENTS: &str = "contents1";
/// The memo that maps a layer which was compressed here to its plain form.
const PLAIN: &str = "plain1";

/// Such as `builder revision 1 (nodesmith 0.1.0)`, so that the user knows which release gives the old digest.
pub fn name_revision(revision: u32) -> String {
    let release = (1..).zip(FIRST_RELEASES).find(|(known, _)| *known == revision);
    let release = release.map_or("a later nodesmith".to_owned(), |(_, release)| format!("nodesmith {release}"));
    format!("builder revision {revision} ({release})")
}
const OCI_GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
const OCI_ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";
const DOCKER_GZIP: &str = "application/vnd.docker.image.rootfs.diff.tar.gzip";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub blob: Blob,
    /// The plain tar stream, which is not stored. Its digest is the layer's diff ID.
    pub plain: Blob,
    pub compression: Compression,
}

impl Layer {
    pub fn describe(&self, family: MediaTypes) -> Descriptor {
        let media_type = match (self.compression, family) {
            (Compression::Zstd, _) => OCI_ZSTD,
            (Compression::Gzip, MediaTypes::Oci) => OCI_GZIP,
            (Compression::Gzip, MediaTypes::Docker) => DOCKER_GZIP,
        };
        Descriptor::new(media_type, self.blob)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    pub diff_id: Digest,
    pub listing: Listing,
}

/// Packs a layer, or finds it in the cache; the flag says whether it was there.
pub fn pack(
    store: &Store,
    progress: &dyn Progress,
    title: &str,
    listing: &Listing,
    compression: Compression,
) -> Result<(Layer, bool)> {
    let mut cached = true;
    let build = || {
        cached = false;
        let size = listing.iter().filter_map(|(_, entry)| entry.as_file()).map(|file| file.blob.size).sum();
        let task = progress.task(&format!("Packing {title}"), Some(size));
        let mut plain = Hashing::new(Compressor::new(store.writer()?, compression)?);
        tar_writer::write(store, listing, Tracked(&mut plain, task.as_ref()))?;
        Ok(Layer { plain: plain.blob(), blob: plain.into_inner().finish()?.finish()?, compression })
    };
    let layer = store.memo(
        "layer",
        &(BUILDER_REVISION, compression, listing),
        |layer: &Layer| store.has(&layer.blob),
        build,
    )?;
    Ok((layer, cached))
}

/// Spares [`unpack`] the reading of a layer that was just packed from `listing`.
pub fn remember_contents(store: &Store, layer: &Layer, listing: Listing) -> Result<()> {
    store.remember(CONTENTS, &layer.blob, &Contents { diff_id: layer.plain.digest, listing })
}

/// Compresses a layer that arrived as a plain tar archive.
pub fn compress(store: &Store, plain: &Blob, compression: Compression) -> Result<Layer> {
    let build = || {
        let mut compressor = Compressor::new(store.writer()?, compression)?;
        crate::support::files::copy(store.reader(plain)?, &mut compressor)?;
        let blob = compressor.finish()?.finish()?;
        store.remember(PLAIN, &blob, plain)?;
        Ok(Layer { blob, plain: *plain, compression })
    };
    store.memo("compressed", &(BUILDER_REVISION, compression, plain), |layer: &Layer| store.has(&layer.blob), build)
}

/// Lists a stored layer of any compression, reading it only the first time.
pub fn unpack(store: &Store, layer: &Blob) -> Result<Contents> {
    // The plain form needs no decompressing, and its files stay where they are.
    let plain = store.recall(PLAIN, layer).filter(|plain| store.has(plain)).unwrap_or(*layer);
    if Format::of(&store.head(&plain)?) == Format::Plain {
        return Ok(Contents { diff_id: plain.digest, listing: archive::list(store, &plain, &[])? });
    }
    let read = |stream: &mut (dyn Read + Send)| {
        let mut plain = Tee(decompress(stream, layer.size)?, Hashing::new(io::sink()));
        let listing = archive::read(store, &mut plain, |_| true)?;
        Ok(Contents { diff_id: plain.1.blob().digest, listing })
    };
    let usable = |contents: &Contents| archive::is_stored(store, &contents.listing);
    store.memo(CONTENTS, layer, usable, || store.read_with(layer, read))
}

/// Describes a stored layer by what it really is compressed with.
pub fn describe(store: &Store, layer: Blob, family: MediaTypes) -> Result<Descriptor> {
    let media_type = match (family, Format::of(&store.head(&layer)?)) {
        (MediaTypes::Oci, Format::Plain) => "application/vnd.oci.image.layer.v1.tar",
        (MediaTypes::Oci, Format::Gzip) => OCI_GZIP,
        (MediaTypes::Oci, Format::Zstd) => OCI_ZSTD,
        (MediaTypes::Docker, Format::Plain) => "application/vnd.docker.image.rootfs.diff.tar",
        (MediaTypes::Docker, Format::Gzip) => DOCKER_GZIP,
        (_, format) => {
            bail!("the layer {} is {format:?}, for which {family:?} images have no media type", layer.digest)
        }
    };
    Ok(Descriptor::new(media_type, layer))
}

struct Tee<R, W>(R, W);

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.write_all(&buffer[..length])?;
        Ok(length)
    }
}
