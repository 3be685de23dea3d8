//! Finding the engine, and moving images in and out of it.

use serde_json::{Value, json};

use super::machine::Machine;
use crate::support::archive::Tar;
use crate::support::project::Project;
use crate::support::reader::members;
use crate::support::{digest, sha256};

/// The two lines are those of moby's `daemon/containerd/image_exporter.go`.
#[test]
fn an_image_that_docker_cannot_unpack_is_an_error() {
    let machine = Machine::node("");
    machine.set("load-output", "Loaded image: node:1\nError unpacking image node:1: no space left on device\n");
    machine.run("up").fails(1, &["Error unpacking image node:1: no space left on device"]);
    assert!(machine.calls("kind create").is_empty());
    machine.run("build --load").fails(1, &["Error unpacking image node:1"]);
}

#[test]
fn the_image_id_is_the_engines() {
    let machine = Machine::new(Project::base(""));
    let id = digest(b"the engine's own");
    let result = machine.run("build --load --json").ok().says(&[&format!("Image ID: {id}")]).json();
    assert_eq!(result["images"][0]["platforms"][0]["id"], id);
    // podman leaves out the algorithm.
    machine.set("inspect.json", json!([{ "Id": sha256(b"podman's") }]).to_string());
    machine.run("build --load").ok().says(&[&format!("Image ID: {}", digest(b"podman's"))]);
    machine.set("inspect.json", "");
    assert!(!machine.run("build --load").ok().stderr.contains("Image ID"));
}

/// The entry is as containerd's `core/images/archive/exporter.go` writes a referrer.
#[test]
fn a_signature_that_is_saved_beside_an_image_is_not_a_second_image() {
    let machine = Machine::new(Project::base(""));
    let image = machine.run("build --archive node.tar").digest();
    let files = members(&std::fs::read(machine.path("node.tar")).unwrap());
    let media_type = "application/vnd.oci.image.manifest.v1+json";
    let empty = json!({ "mediaType": "application/vnd.oci.empty.v1+json", "digest": digest(b"{}"), "size": 2 });
    let signature = json!({
        "schemaVersion": 2, "mediaType": media_type, "artifactType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "config": empty, "layers": [empty],
    });
    let signature = signature.to_string().into_bytes();
    let save_with = |annotations: Value| {
        let mut index: Value = serde_json::from_slice(&files["index.json"]).unwrap();
        let entry = json!({ "mediaType": media_type, "digest": digest(&signature), "size": signature.len(), "annotations": annotations });
        index["manifests"].as_array_mut().unwrap().push(entry);
        let blobs = [&signature[..], b"{}"].into_iter();
        let tar = blobs.fold(Tar::new(), |tar, blob| tar.file(&format!("blobs/sha256/{}", sha256(blob)), blob));
        let kept = files.iter().filter(|(name, content)| *name != "index.json" && !content.is_empty());
        let tar = kept.fold(tar, |tar, (name, content)| tar.file(name, content));
        machine.set("saved.tar", tar.file("index.json", index.to_string()).bytes());
    };
    save_with(json!({ "io.containerd.manifest.subject": image }));
    assert_eq!(machine.run("verify docker:signed --json").ok().json()["digest"], image);
    save_with(json!({}));
    machine.run("verify docker:two").fails(1, &["2 images"]);
}

/// The order and the answers are those of `DetectNodeProvider` in kind's `pkg/cluster/provider.go`.
#[test]
fn engines_are_found_in_kinds_order() {
    let machine = Machine::new(Project::base(""));
    let loads_into = |engine: &str| {
        machine.run("build --load").ok();
        assert_eq!(machine.calls("").iter().rfind(|call| call.ends_with(" load")), Some(&format!("{engine} load")));
    };
    machine.install("podman", "podman version 5.4.2");
    machine.install("finch", "finch version v1.10.0");
    machine.install("nerdctl", "nerdctl version 2.1.3");
    for engine in ["docker", "nerdctl", "finch"] {
        loads_into(engine);
        machine.uninstall(engine);
    }
    loads_into("podman");
    machine.install("docker", "podman version 5.4.2");
    loads_into("podman");
}
