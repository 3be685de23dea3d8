//! What an image takes from a source: which variant, which members, and which licence.

use serde_json::{Value, json};

use crate::support::archive::{Tar, gzip};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::Project;
use crate::support::{digest, elf, upstream};

#[test]
fn the_baseline_is_chosen_over_a_variant_for_newer_processors_in_either_order() {
    let project = Project::base(
        "files = [{ path = '/app', source = { image = 'images.test/app:1', member = 'app' } }]
        preload = [{ image = 'images.test/app:1' }]",
    );
    for variants in [["", "v3"], ["v3", ""], ["v3", "v1"]] {
        let images = variants.map(|variant| PodImage::of_program("amd64", "/app", variant));
        pod_image::publish(&project.server, "images.test/app:1", &images, Family::Oci, gzip);
        let manifests = "/v2/images.test/app/manifests";
        let mut index: Value = serde_json::from_slice(&project.server.get(&format!("{manifests}/1"))).unwrap();
        for (position, variant) in variants.iter().enumerate().filter(|(_, variant)| !variant.is_empty()) {
            index["manifests"][position]["platform"]["variant"] = json!(variant);
        }
        let (headers, bytes) = ([("Content-Type", index["mediaType"].as_str().unwrap())], index.to_string());
        for name in ["1", &digest(bytes.as_bytes())] {
            project.server.put_reply(&format!("{manifests}/{name}"), 200, &headers, bytes.as_bytes());
        }

        project.run("lock --update").ok();
        let built = project.build("");
        let baseline = elf::program("amd64", variants.iter().find(|variant| **variant != "v3").unwrap());
        assert_eq!(built.amd64().entry("/app").content, baseline, "{variants:?}");
        assert_eq!(built.amd64().preloads()["images.test/app:1"].1.entry("/app").content, baseline, "{variants:?}");
    }
}

#[test]
fn a_child_removes_paths_inside_a_directory_that_its_parent_placed() {
    let project = Project::new();
    for name in ["kept", "gone", "gone-not", "below/gone"] {
        project.write(&format!("tools/{name}"), name);
    }
    project.write("tools/large", vec![0; 300_000]);
    project.write("parent.toml", "extends = 'base.toml'\nfiles = [{ path = '/opt/tools', source.path = 'tools' }]");
    let removed = "remove.paths = ['/opt/tools/gone', '/opt/tools/below', '/opt/tools/large']";
    project.write("nodesmith.toml", format!("extends = 'parent.toml'\nplatforms = ['amd64']\n{removed}"));
    let index = project.build("");
    assert_eq!(index.amd64().names_in("/opt/tools"), ["gone-not", "kept"]);
    let mut in_any_layer = index.amd64().layers.iter().flat_map(|layer| &layer.entries);
    assert!(!in_any_layer.any(|(path, _)| path == "/opt/tools/large"), "it still takes up room");
    assert!(!project.run("build").ok().stderr.contains("warning"));
}

#[test]
fn a_missing_member_is_named_whatever_its_first_letter() {
    let project = Project::new();
    project.write("tool.tar", Tar::new().file("bin/tool", "").symlink("übrig", "nowhere").bytes());
    for (member, cause) in [
        ("été", "has no member `été`"),
        ("bin/tol", "has no member `bin/tol`"),
        ("übrig", "the member `übrig` of tool.tar is a link that leads nowhere"),
    ] {
        project.base_recipe(&format!(
            "files = [{{ path = '/x', source = {{ path = 'tool.tar', member = '{member}' }} }}]"
        ));
        project.run("build").fails(1, &[cause]);
    }
}

#[test]
fn only_upstreams_own_release_is_given_the_apache_licence() {
    let project = Project::base("");
    let index = project.build("");
    assert_eq!(index.amd64().text("/LICENSES/runc/LICENSE"), include_str!("../../LICENSE"));
    assert_eq!(index.amd64().text("/LICENSES/cni/LICENSE"), "The licence of CNI.\n");

    let program = upstream::runc_program("amd64", "1.3.6");
    let of_a_fork = "https://github.com/fork/runc/releases/download/v1.3.6/runc.amd64";
    project.write("runc", &program);
    project.server.put(of_a_fork, &program);
    pod_image::publish_program(&project.server, "images.test/runc:1", "/runc");
    for source in ["path = 'runc'", &format!("url = '{of_a_fork}'"), "deb = 'runc'", "image = 'images.test/runc:1'"] {
        project.base_recipe(&format!("runc = {{ version = '1.3.6', source = {{ {source} }} }}"));
        let index = project.build("");
        assert!(index.amd64().has("/usr/local/sbin/runc") && !index.amd64().has("/LICENSES/runc/LICENSE"), "{source}");
    }
}
