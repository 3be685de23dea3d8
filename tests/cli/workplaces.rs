//! One recipe in the hands of several people, on their own machines.

use serde_json::json;

use crate::support::archive::Tar;
use crate::support::project::Project;
use crate::support::server::{ALWAYS, Fault};
use crate::support::{ACME_ROOT, digest, files_below, noise, sha256};

#[test]
fn neither_the_checkouts_name_nor_the_finder_reaches_the_digest() {
    let project = Project::base("");
    let recipe = "extends = '../nodesmith.toml'\nfiles = [{ path = '/opt/checkout', source.path = '.' }]";
    project.write("one/x.toml", recipe);
    project.write("other/x.toml", recipe);
    project.write("other/.DS_Store", "a window's place");
    let first = project.run("build one/x.toml").digest();
    project.write("other/x.lock", project.read("one/x.lock"));
    assert_eq!(project.run("build other/x.toml --locked").digest(), first);
}

#[test]
fn only_attributes_that_every_engine_can_set_are_copied() {
    let project = Project::base("files = [{ path = '/opt/a', source = { path = 'a.tar', member = 'a' } }]");
    // Large, so that it has a layer to itself.
    let layer = |archive: Tar| {
        project.write("a.tar", archive.file("a", noise(3, 300_000)).bytes());
        project.build("").amd64().layer_of("/opt/a").digest.clone()
    };
    let plain = layer(Tar::new());
    assert_eq!(layer(Tar::new().pax("SCHILY.xattr.com.apple.provenance", b"1")), plain);
    assert_ne!(layer(Tar::new().pax("SCHILY.xattr.security.capability", b"1")), plain);
}

#[test]
fn a_key_beside_a_certificate_is_stored_nowhere() {
    let project = Project::base("base.certificates = ['ca.pem']");
    project.write("ca.pem", format!("-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n{ACME_ROOT}"));
    project.run("vendor --out vendor").ok();
    for (name, bytes) in files_below(&project.path("vendor")).into_iter().chain(files_below(&project.cache())) {
        assert!(!String::from_utf8_lossy(&bytes).contains("c2VjcmV0"), "{name}");
    }
}

#[test]
fn a_recipe_for_the_host_keeps_the_pins_of_other_hosts() {
    let project = Project::base("platforms = ['host']");
    project.run("lock --platform amd64 --platform arm64").ok();
    let lock = project.lock();
    project.run("build --locked").ok();
    project.run("lock").ok();
    assert_eq!(project.lock(), lock);
}

#[test]
fn lock_accepts_another_builder_revision_without_moving_a_pin() {
    let project = Project::base("");
    project.run("lock").ok();
    let lock = project.lock();
    project.write("nodesmith.lock", lock.replacen("builder-revision = ", "builder-revision = 47", 1));
    project.run("lock").ok();
    assert_eq!(project.lock(), lock);
}

#[test]
fn a_file_named_like_a_version_is_a_file() {
    let project = Project::base("");
    for name in ["v1.35.4-acme.toml", "v1.35.toml"] {
        project.write(name, "extends = 'nodesmith.toml'");
        project.run(&format!("lock {name}")).ok();
    }
    project.run("lock v1.35").fails(2, &["share its lock with v1.35.toml"]);
}

#[test]
fn a_large_file_may_lie_behind_a_link_of_the_recipe() {
    let project =
        Project::base("files = [{ path = '/opt/now', link = '/srv/app' }, { path = '/opt/now/f', source.path = 'f' }]");
    project.write("f", noise(1, 300_000));
    assert_eq!(project.build("").amd64().entry("/srv/app/f").content, noise(1, 300_000));
}

#[test]
fn a_download_outlasts_its_retries_while_it_gets_further() {
    let content = noise(2, 5 << 20);
    let file = format!("{{ path = '/f', source.url = 'https://files.test/f', checksum = '{}' }}", sha256(&content));
    let project = Project::base(&format!("files = [{file}]"));
    project.server.put("/files.test/f", &content);
    project.server.fault("files.test/f", Fault::Cut, ALWAYS);
    project.run("build --retries 0").fails(1, &["cut the body short"]);
    project.server.clear_faults();
    project.server.fault("files.test/f", Fault::Cut, 2);
    project.run("build --retries 0").ok();
}

#[test]
fn an_archive_with_only_some_platforms_of_its_index_is_read() {
    let project = Project::base("");
    project.build("");
    let layout = files_below(&project.path("out"));
    let blob = |digest: &serde_json::Value| &layout[&format!("blobs/{}", digest.as_str().unwrap().replace(':', "/"))];
    let mut top: serde_json::Value = serde_json::from_slice(&layout["index.json"]).unwrap();
    let mut index: serde_json::Value = serde_json::from_slice(blob(&top["manifests"][0]["digest"])).unwrap();
    let mut absent = index["manifests"][0].clone();
    (absent["digest"], absent["platform"]["architecture"]) = (json!(digest(b"not pulled")), json!("arm64"));
    index["manifests"].as_array_mut().unwrap().push(absent);
    let index = index.to_string();
    (top["manifests"][0]["digest"], top["manifests"][0]["size"]) =
        (json!(digest(index.as_bytes())), json!(index.len()));

    let archive = layout
        .iter()
        .filter(|(name, _)| *name != "index.json")
        .fold(Tar::new(), |tar, (name, bytes)| tar.file(name, bytes));
    let archive =
        archive.file("index.json", top.to_string()).file(&format!("blobs/sha256/{}", sha256(index.as_bytes())), &index);
    project.write("saved.tar", archive.bytes());
    project.run("verify archive:saved.tar").ok().says(&["only some platforms"]);
}
