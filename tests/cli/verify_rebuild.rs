//! `verify --rebuild` builds an image again from what it says of itself.

use serde_json::{Value, json};

use crate::support::archive::{Tar, gzip};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::Project;
use crate::support::reader::Image;
use crate::support::{assert_contains, elf};

const DESCRIPTION: &str = "/usr/share/nodesmith/description.json";

/// Serves a copy of an image with one more layer.
fn serve_with(project: &Project, image: &Image, layer: Tar) {
    let layers = image.layers.iter().map(|layer| layer.tar.clone()).chain([layer.bytes()]).collect();
    let copy = PodImage { arch: image.arch.clone(), config: image.config["config"].clone(), layers };
    pod_image::publish(&project.server, "images.test/node:copy", &[copy], Family::Oci, gzip);
}

#[test]
fn matches_from_an_empty_cache() {
    let project = Project::new();
    let digest = project.build("node.toml").digest;
    project.empty_cache();
    let report = project.run("--json verify oci:out --rebuild --input archive.asc").ok().json();
    assert_eq!((&report["rebuild"]["matches"], &report["rebuild"]["rebuilt"]), (&json!(true), &json!(digest)));
    assert_contains(&project.run("verify oci:out --rebuild --platform arm64").ok().stdout, &["the same digest"]);
}

#[test]
fn asks_for_every_local_input_by_name() {
    let project = Project::base(
        r#"files = [
          { path = "/opt/a", source = { path = "a.tar", member = "a" } },
          { path = "/opt/b", source = { path = "tools/b.tar", member = "b" } },
        ]"#,
    );
    project.write("a.tar", Tar::new().executable("a", elf::program("amd64", "a")).bytes());
    project.write("tools/b.tar", Tar::new().file("b", "b").bytes());
    project.build("");
    project.empty_cache();
    project.run("verify oci:out --rebuild").fails(1, &["a.tar, b.tar", "--input"]);
    project.run("verify oci:out --rebuild --input gone").fails(2, &["gone"]);
    project.run("verify oci:out --rebuild --input a.tar --input tools").ok();
}

#[test]
fn names_the_layer_and_file_that_were_slipped_in() {
    let project = Project::base("");
    let index = project.build("");
    serve_with(&project, index.amd64(), Tar::new().directory("opt/").file("opt/stowaway", "x"));
    let run = project.run("verify images.test/node:copy --rebuild");
    let layer = index.amd64().layers.len() + 1;
    assert_contains(
        &run.fails(1, &[]).stdout,
        &[&format!("linux/amd64: layer {layer}: /opt/stowaway: only the image has it")],
    );
    assert!(!run.stdout.contains("revision"), "{run:#?}");
}

#[test]
fn names_another_builder_revision() {
    let project = Project::base("");
    let index = project.build("");
    let mut description: Value = serde_json::from_str(&index.amd64().text(DESCRIPTION)).unwrap();
    description["builder-revision"] = json!(9999);
    serve_with(&project, index.amd64(), Tar::new().file(&DESCRIPTION[1..], description.to_string()));
    let run = project.run("verify images.test/node:copy --rebuild");
    assert_contains(&run.fails(1, &[]).stdout, &[DESCRIPTION, "builder revision 9999"]);
}

#[test]
fn needs_a_description() {
    let project = Project::new();
    project.run("verify registry.k8s.io/pause:3.10.1 --rebuild").fails(1, &["only an image that nodesmith built"]);
}
