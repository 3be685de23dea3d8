use anyhow::Result;
use serde_json::json;

use super::spec::Descriptor;
use super::{Image, Reference, Repository, archive};
use crate::fuzz;
use crate::store::Store;
use crate::support::digest::Digest;
use crate::tree::fuzz::{tar_of, with_checksums};

/// An image as old versions of Docker save it. Its config is not behind a digest, so damage reaches it.
fn saved(store: &Store) -> Vec<u8> {
    let layer = tar_of(store, &[("a", b"b")]);
    let rootfs = json!({ "type": "layers", "diff_ids": [Digest::of(&layer)] });
    let config = json!({ "os": "linux", "architecture": "amd64", "config": { "Env": null }, "rootfs": rootfs });
    let manifest = br#"[{"Config":"c","RepoTags":["a:1"],"Layers":["l"]}]"#;
    tar_of(store, &[("manifest.json", manifest), ("c", config.to_string().as_bytes()), ("l", &layer)])
}

fn open(image: &Image) -> Result<()> {
    image.contents()?;
    image.variants()?.iter().try_for_each(|variant| image.tree(variant).map(drop))
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_references() {
    let pinned = format!("docker://a.test:5000/b/c:d@{}", Digest::of(b""));
    fuzz::text(&["nginx", "index.docker.io/a:1", "[::1]:80/a_b", "localhost/a", &pinned], |text| {
        fuzz::round_trip::<Repository>(text) | fuzz::round_trip::<Reference>(text)
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_archives_and_layouts() {
    let (_directory, store) = Store::temporary();
    let read = |bytes: &[u8]| archive::read(&store, &store.put(&with_checksums(bytes))?);
    let (old, mut layout) = (saved(&store), Vec::new());
    archive::write(&read(&old).unwrap()[0], &"a:1".parse().unwrap(), "amd64".parse().unwrap(), &mut layout).unwrap();
    fuzz::bytes(&[old, layout], |bytes| read(bytes).is_ok_and(|images| images.iter().all(|image| open(image).is_ok())));
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_indexes_and_manifests() {
    let (_directory, store) = Store::temporary();
    let root = archive::read(&store, &store.put(&saved(&store)).unwrap()).unwrap().remove(0).root;
    let mut listed = json!(root);
    listed["platform"] = json!({ "os": "linux", "architecture": "amd64", "variant": "v1" });
    let index = json!({ "schemaVersion": 2, "manifests": [listed] }).to_string().into_bytes();
    fuzz::bytes(&[store.read(&root.blob()).unwrap(), index], |bytes| {
        let blob = store.put(bytes).unwrap();
        let kinds = [root.media_type.as_str(), "application/vnd.oci.image.index.v1+json"];
        kinds.into_iter().any(|kind| open(&Image::stored(&store, Descriptor::new(kind, blob))).is_ok())
    });
}
