//! `inspect`, its SBOM, and `diff`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::project::Project;
use crate::support::{assert_contains, pod_image, sha256, upstream};

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

#[test]
fn shows_components_preloads_and_layers() {
    let project = Project::node("platforms = [\"amd64\", \"arm64\"]");
    let built = project.build("");
    let shown = project.run("--json inspect oci:out --platform aarch64").ok().json();
    assert_eq!((&shown["digest"], shown["platforms"].as_array().unwrap().len()), (&json!(built.digest), 1));
    let (shown, image) = (&shown["platforms"][0], built.image("arm64"));
    assert_eq!(named(&shown["components"], "containerd")["version"], "2.2.7");
    named(&shown["preloads"], "registry.k8s.io/etcd:3.6.6-0");
    let sizes: Vec<&Value> = shown["layers"].as_array().unwrap().iter().map(|layer| &layer["size"]).collect();
    assert_eq!(json!(sizes), json!(image.layers.iter().map(|layer| layer.size).collect::<Vec<_>>()));

    let parts = [
        "linux/amd64",
        "linux/arm64",
        "v1.35.4",
        "2.2.7",
        "registry.k8s.io/pause:3.10.1",
        &image.layers[0].digest[7..19],
    ];
    assert_contains(&project.run("inspect oci:out").ok().stdout, &parts);
    project.run("inspect oci:out --platform s390x").fails(1, &["only for linux/amd64, linux/arm64"]);
}

#[test]
fn shows_an_image_that_another_tool_built() {
    let project = Project::new();
    let digest = pod_image::publish_program(&project.server, "images.test/app:1", "/app");
    let shown = project.run("--json inspect images.test/app:1").ok().json();
    assert_eq!((&shown["digest"], &shown["platforms"][0]["components"]), (&json!(digest), &json!([])));
    assert_eq!(shown["platforms"][1]["layers"].as_array().unwrap().len(), 1);
}

#[test]
fn the_sbom_lists_every_package_and_component_with_a_purl() {
    let project = Project::node("");
    let built = project.build("");
    let run = project.run("inspect oci:out --sbom");
    let sbom = run.ok().json();
    assert_eq!(sbom["spdxVersion"], "SPDX-2.3");
    let purl = |name: &str| named(&sbom["packages"], name)["externalRefs"][0]["referenceLocator"].as_str().unwrap();

    let status = built.amd64().text("/var/lib/dpkg/status");
    let installed: Vec<&str> = status.lines().filter_map(|line| line.strip_prefix("Package: ")).collect();
    assert!(installed.len() > 5);
    for name in installed {
        assert!(purl(name).starts_with("pkg:deb/debian/") && purl(name).contains("arch="), "{}", purl(name));
    }
    assert_eq!(purl("runc"), "pkg:golang/github.com/opencontainers/runc@v1.3.6");
    assert_eq!(purl("kubernetes"), "pkg:golang/k8s.io/kubernetes@v1.35.4");
    assert!(purl("registry.k8s.io/etcd").starts_with("pkg:oci/etcd@sha256:"));
    let checksum = &named(&sbom["packages"], "runc")["checksums"][0]["checksumValue"];
    assert_eq!(*checksum, sha256(&upstream::runc_program("amd64", "1.3.6")));

    let ids = |list: &str, key: &str| {
        sbom[list].as_array().unwrap().iter().map(|item| item[key].to_string()).collect::<BTreeSet<_>>()
    };
    assert_eq!(ids("packages", "SPDXID"), ids("relationships", "relatedSpdxElement"));
    assert_eq!(ids("packages", "SPDXID").len(), sbom["packages"].as_array().unwrap().len());
    project.empty_cache();
    assert_eq!(project.run("inspect oci:out --sbom").ok().stdout, run.stdout);
}

#[test]
fn diff_compares_images_and_locks() {
    let project = Project::node(r#"files = [{ path = "/etc/gone", content = "x" }]"#);
    let old = project.build("");
    std::fs::rename(project.path("out"), project.path("old")).unwrap();
    project.write("old.lock", project.lock());
    upstream::runc(&project.server, "1.3.7");
    project.node_recipe(
        "runc.version = \"1.3.7\"\nbase.packages = [\"ipvsadm\"]\nfiles = [{ path = \"/etc/new\", content = \"x\" }]",
    );
    let new = project.build("");

    for sides in ["oci:old oci:out", "old.lock nodesmith.lock"] {
        let changes = &project.run(&format!("--json diff {sides}")).ok().json()["changes"];
        assert_eq!(
            *named(changes, "runc"),
            json!({"name": "runc", "old": "1.3.6", "new": "1.3.7", "platforms": ["linux/amd64"]})
        );
        assert!(
            named(changes, "package ipvsadm")["old"].is_null() && !changes.to_string().contains("containerd"),
            "{changes:#}"
        );
        assert_contains(&project.run(&format!("diff {sides}")).ok().stdout, &["| runc | `1.3.6` | `1.3.7` |"]);
    }

    let compared = &project.run("--json diff oci:old oci:out").ok().json()["platforms"][0];
    for (path, change) in [("/etc/gone", "removed"), ("/etc/new", "added"), ("/usr/local/sbin/runc", "changed")] {
        assert_eq!(compared["files"][path], change);
    }
    assert!(compared["files"]["/usr/bin/kubelet"].is_null());
    let fresh = new.amd64().layers.iter().skip(1);
    assert!(
        old.amd64().layers[0].digest == new.amd64().layers[0].digest
            && old.amd64().layers[1].digest != new.amd64().layers[1].digest
    );
    assert_eq!(
        compared["pull-bytes"],
        fresh.map(|layer| layer.size).sum::<u64>() + new.amd64().manifest["config"]["size"].as_u64().unwrap()
    );
    assert_eq!(project.run("diff oci:out oci:out").ok().stdout, "No changes.\n");
    project.run("diff old.lock oci:out").fails(2, &["two locks or two images"]);
}
