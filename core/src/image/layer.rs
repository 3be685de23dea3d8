//! Packs a listing into a layer, once, and reads a layer back into a listing.

use std::io::{self, Read, Write};

use anyhow::{Result, bail};
use oci_client::manifest::{IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE, IMAGE_DOCKER_LAYER_TAR_MEDIA_TYPE};
use oci_spec::image::MediaType;
use serde::{Deserialize, Serialize};

use super::compress::{Codec, Compression};
use super::spec::{Descriptor, MediaTypes};
use crate::store::{Memo, Store};
use crate::support::digest::{Blob, Digest, Hashing};
use crate::support::files;
use crate::support::progress::{Progress, Tracked};
use crate::tree::decompress::{Format, decompress};
use crate::tree::{Listing, archive, tar_writer};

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
            (Compression::Zstd, _) => MediaType::ImageLayerZstd.as_ref(),
            (Compression::Gzip, MediaTypes::Oci) => MediaType::ImageLayerGzip.as_ref(),
            (Compression::Gzip, MediaTypes::Docker) => IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE,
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
    codec: Codec,
) -> Result<(Layer, bool)> {
    let mut cached = true;
    let build = || {
        cached = false;
        let size = listing.iter().filter_map(|(_, entry)| entry.as_file()).map(|file| file.blob.size).sum();
        let task = progress.task(&format!("Packing {title}"), Some(size));
        let fill = |out: &mut dyn Write| write_plain(store, listing, Tracked(out, task.as_ref()));
        let (plain, writer) = codec.compress(store.writer()?, fill)?;
        Ok(Layer { plain, blob: writer.finish()?, compression: codec.0 })
    };
    let layer = store.memo(Memo::PackedLayer, &(codec, listing), |layer: &Layer| store.has(&layer.blob), build)?;
    Ok((layer, cached))
}

/// The diff ID and the size that a layer would have. Nothing is compressed or stored.
pub fn measure(store: &Store, listing: &Listing) -> Result<Blob> {
    store.memo(Memo::DiffId, listing, |_| true, || write_plain(store, listing, io::sink()))
}

/// Stores a listing as a plain tar archive.
pub fn store_plain(store: &Store, listing: &Listing) -> Result<Blob> {
    let build = || {
        let mut writer = store.writer()?;
        tar_writer::write(store, listing, &mut writer)?;
        writer.finish()
    };
    store.memo(Memo::Archive, listing, |blob| store.has(blob), build)
}

pub fn write_plain(store: &Store, listing: &Listing, out: impl Write) -> Result<Blob> {
    let mut plain = Hashing::new(out);
    tar_writer::write(store, listing, &mut plain)?;
    Ok(plain.blob())
}

/// Remembers the listing of a layer that was just packed, so that [`unpack`] need not read the layer.
pub fn remember_contents(store: &Store, layer: &Layer, listing: Listing) -> Result<()> {
    store.remember(Memo::LayerContents, &layer.blob, &Contents { diff_id: layer.plain.digest, listing })
}

/// Compresses a layer that arrived as a plain tar archive.
pub fn compress(store: &Store, plain: &Blob, codec: Codec) -> Result<Layer> {
    let build = || {
        let blob = codec.compress(store.writer()?, |out| Ok(files::copy(store.reader(plain)?, out)?))?.1.finish()?;
        store.remember(Memo::PlainLayer, &blob, plain)?;
        Ok(Layer { blob, plain: *plain, compression: codec.0 })
    };
    store.memo(Memo::CompressedLayer, &(codec, plain), |layer: &Layer| store.has(&layer.blob), build)
}

/// Lists a stored layer of any compression, reading it only the first time.
pub fn unpack(store: &Store, layer: &Blob) -> Result<Contents> {
    // The plain form needs no decompressing, and its files stay where they are.
    let plain = store.recall(Memo::PlainLayer, layer).filter(|plain| store.has(plain)).unwrap_or(*layer);
    if Format::of(&store.head(&plain)?) == Format::Plain {
        return Ok(Contents { diff_id: plain.digest, listing: archive::list(store, &plain, &[])? });
    }
    let read = |stream: &mut (dyn Read + Send)| {
        let mut plain = Tee(decompress(stream, layer.size)?, Hashing::new(io::sink()));
        let listing = archive::read(store, &mut plain, |_| true)?;
        Ok(Contents { diff_id: plain.1.blob().digest, listing })
    };
    let usable = |contents: &Contents| archive::is_stored(store, &contents.listing);
    store.memo(Memo::LayerContents, layer, usable, || store.read_with(layer, read))
}

/// Describes a stored layer by what it really is compressed with.
pub fn describe(store: &Store, layer: Blob, family: MediaTypes) -> Result<Descriptor> {
    let media_type = match (family, Format::of(&store.head(&layer)?)) {
        (MediaTypes::Oci, Format::Plain) => MediaType::ImageLayer.as_ref(),
        (MediaTypes::Oci, Format::Gzip) => MediaType::ImageLayerGzip.as_ref(),
        (MediaTypes::Oci, Format::Zstd) => MediaType::ImageLayerZstd.as_ref(),
        (MediaTypes::Docker, Format::Plain) => IMAGE_DOCKER_LAYER_TAR_MEDIA_TYPE,
        (MediaTypes::Docker, Format::Gzip) => IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE,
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
