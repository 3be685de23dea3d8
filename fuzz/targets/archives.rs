//! Tar archives, as layers and as saved images.

use std::io::Write;
use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;
use serde_json::json;

use super::parser::{Parser, Scratch};
use crate::image::spec::Descriptor;
use crate::image::{self, Image};
use crate::store::Store;
use crate::support::digest::Digest;
use crate::tree::decompress::decompress;
use crate::tree::{self, Entry, File, Kind, Tree, tar_writer};

pub fn tar(scratch: &Scratch) -> Vec<Parser> {
    let store = scratch.store();
    let lower = tree_of_every_kind(&store);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&gnu_layer()).unwrap();
    vec![Parser::of_bytes(&[pack(&lower).unwrap(), gnu_layer(), gzip.finish().unwrap()], move |bytes| {
        let bytes = with_checksums(bytes);
        let apply = || {
            let mut upper = lower.clone();
            upper.apply(&tree::archive::read(&store, decompress(&bytes[..], bytes.len() as u64)?, |_| true)?)?;
            pack(&upper)
        };
        apply().is_ok()
    })]
}

fn tree_of_every_kind(store: &Store) -> Tree {
    let mut tree = Tree::new(store);
    let file = File { hard_linked: true, ..File::data(store.put(b"content").unwrap()) };
    let entry = Entry { xattrs: [("user.a".to_owned(), b"b\n".to_vec())].into(), ..Entry::file(file, 0o644) };
    for path in ["/a/b", "/c", &format!("/{}", "n".repeat(101))] {
        tree.insert(path, entry.clone()).unwrap();
    }
    tree.symlink("/l", "../a").unwrap();
    tree.insert("/d", Entry { kind: Kind::Character { major: 1, minor: 3 }, ..Entry::directory(0o666) }).unwrap();
    tree
}

/// Long names in GNU's form, and whiteouts.
fn gnu_layer() -> Vec<u8> {
    let mut layer = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_mode(0o777);
    header.set_size(0);
    layer.append_link(&mut header, "n".repeat(101), "t".repeat(101)).unwrap();
    for whiteout in ["a/.wh.b", "l/.wh..wh..opq"] {
        layer.append_link(&mut header, whiteout, "t").unwrap();
    }
    layer.into_inner().unwrap()
}

pub fn image(scratch: &Scratch) -> Vec<Parser> {
    let (store, other) = (scratch.store(), scratch.store());
    let (saved, mut layout) = (saved_by_old_docker(&store), Vec::new());
    let image = read(&store, &saved).unwrap().remove(0);
    image::archive::write(&image, &"a:1".parse().unwrap(), "amd64".parse().unwrap(), &mut layout).unwrap();
    let mut listed = json!(image.root);
    listed["platform"] = json!({ "os": "linux", "architecture": "amd64", "variant": "v1" });
    let index = json!({ "schemaVersion": 2, "manifests": [listed] }).to_string().into_bytes();
    vec![
        Parser::of_bytes(&[saved, layout], move |bytes| {
            read(&store, bytes).is_ok_and(|images| images.iter().all(|image| open(image).is_ok()))
        }),
        Parser::of_bytes(&[other.read(&image.root.blob()).unwrap(), index], move |bytes| {
            let blob = other.put(bytes).unwrap();
            let kinds = [image.root.media_type.as_str(), "application/vnd.oci.image.index.v1+json"];
            kinds.into_iter().any(|kind| open(&Image::stored(&other, Descriptor::new(kind, blob))).is_ok())
        }),
    ]
}

/// In this form the config is not behind a digest, so damage reaches it.
fn saved_by_old_docker(store: &Store) -> Vec<u8> {
    let layer = tar_of(store, &[("a", "b")]);
    let rootfs = json!({ "type": "layers", "diff_ids": [Digest::of(&layer)] });
    let config = json!({ "os": "linux", "architecture": "amd64", "config": { "Env": null }, "rootfs": rootfs });
    let manifest = br#"[{"Config":"c","RepoTags":["a:1"],"Layers":["l"]}]"#;
    tar_of(store, &[("manifest.json", &manifest[..]), ("c", config.to_string().as_bytes()), ("l", &layer)])
}

fn read(store: &Store, archive: &[u8]) -> Result<Vec<Image>> {
    image::archive::read(store, &store.put(&with_checksums(archive))?)
}

fn open(image: &Image) -> Result<()> {
    image.contents()?;
    image.variants()?.iter().try_for_each(|variant| image.tree(variant).map(drop))
}

pub fn tar_of(store: &Store, files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut tree = Tree::new(store);
    files.iter().for_each(|(path, content)| tree.write(path, content, 0o755).unwrap());
    pack(&tree).unwrap()
}

fn pack(tree: &Tree) -> Result<Vec<u8>> {
    let mut tar = Vec::new();
    tar_writer::write(tree.store(), &tree.changes_since(&Tree::new(tree.store()))?, &mut tar).map(|()| tar)
}

/// Repairs every tar header's checksum, or no damage to a header would get past it.
pub fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    // A loop over each byte would be instrumented, and cost more than the parser.
    static MAGIC: LazyLock<Regex> = LazyLock::new(|| Regex::new("ustar").unwrap());
    const MAGIC_OFFSET: usize = 257;
    let mut repaired = bytes.to_vec();
    for start in MAGIC.find_iter(bytes).filter_map(|magic| magic.start().checked_sub(MAGIC_OFFSET)) {
        if let Some(block) = repaired.get_mut(start..start + 512) {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
    }
    repaired
}
