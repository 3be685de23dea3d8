//! Pod images that a node has from the start.

use serde_json::{Value, json};

use crate::support::archive::{gzip, zstd};
use crate::support::pod_image::{self, Family, PodImage, SaveFormat};
use crate::support::project::Project;
use crate::support::{assert_contains, digest, elf};

#[test]
fn a_pulled_image_is_found_by_tag_and_by_the_digest_of_its_index() {
    let project = Project::node("preload = [{ image = 'nginx:1.29' }]");
    let digest = pod_image::publish_program(&project.server, "docker.io/library/nginx:1.29", "/nginx");
    let preloads = project.build("").amd64().preloads();
    assert_contains(&project.lock(), &[&digest]);
    for name in ["docker.io/library/nginx:1.29", &format!("docker.io/library/nginx@{digest}")] {
        assert_eq!(preloads[name].1.entry("/nginx").content, elf::program("amd64", "docker.io/library/nginx:1.29"));
    }
    assert_eq!(project.server.requests("/nginx/blobs/").len(), 2, "a layer and a config, for amd64 alone");

    let directory = |name: &str| &preloads[name].0;
    let in_import_order =
        ["registry.k8s.io/pause:3.10.1", "registry.k8s.io/etcd:3.6.6-0", "docker.io/library/nginx:1.29"];
    assert!(in_import_order.map(directory).is_sorted());
}

#[test]
fn a_digest_in_the_recipe_outranks_a_tag_that_has_moved() {
    let project = Project::new();
    let digest = pod_image::publish_program(&project.server, "images.test/app:1", "/old");
    pod_image::publish_program(&project.server, "images.test/app:1", "/new");
    project.node_recipe(&format!("preload = [{{ image = 'images.test/app:1@{digest}' }}]"));
    assert!(project.build("").amd64().preloads()["images.test/app:1"].1.has("/old"));
}

#[test]
fn an_image_without_the_platform_is_named() {
    let project = Project::node("platforms = ['amd64', 'arm64']\npreload = [{ image = 'images.test/app:1' }]");
    pod_image::publish(
        &project.server,
        "images.test/app:1",
        &[PodImage::of_program("amd64", "/a", "")],
        Family::Oci,
        zstd,
    );
    project.run("build").fails(1, &["images.test/app", "arm64"]);
    assert!(!project.path("nodesmith.lock").exists());
}

/// Serves an index that lists an image of its own under each platform, and returns the digests of their manifests.
fn publish_under(project: &Project, platforms: &[Value]) -> Vec<String> {
    let images: Vec<_> = (0..platforms.len()).map(|at| PodImage::of_program("amd64", &format!("/{at}"), "")).collect();
    pod_image::publish(&project.server, "images.test/app:1", &images, Family::Oci, gzip);
    let tag = "/v2/images.test/app/manifests/1";
    let mut index: Value = serde_json::from_slice(&project.server.get(tag)).unwrap();
    let entries = index["manifests"].as_array_mut().unwrap();
    entries.iter_mut().zip(platforms).for_each(|(entry, platform)| entry["platform"] = platform.clone());
    let digests = entries.iter().map(|entry| entry["digest"].as_str().unwrap().to_owned()).collect();
    let (bytes, headers) = (index.to_string(), [("Content-Type", index["mediaType"].as_str().unwrap())]);
    for path in [tag.to_owned(), format!("/v2/images.test/app/manifests/{}", digest(bytes.as_bytes()))] {
        project.server.put_reply(&path, 200, &headers, bytes.as_bytes());
    }
    digests
}

/// containerd's client/import.go walks each entry that has no platform or the strictly equal one.
#[test]
fn a_layout_holds_each_manifest_that_containerd_reads_and_no_other() {
    let project = Project::node("preload = [{ image = 'images.test/app:1' }]");
    let linux = |architecture: &str| json!({ "os": "linux", "architecture": architecture });
    let amd64 = |variant: &str| json!({ "os": "linux", "architecture": "amd64", "variant": variant });
    let windows = json!({ "os": "windows", "architecture": "amd64" });
    let manifests =
        publish_under(&project, &[amd64("v3"), linux("amd64"), amd64("v1"), Value::Null, linux("386"), windows]);
    let index = project.build("");
    let files = &index.amd64().files;
    let held: Vec<bool> =
        manifests.iter().map(|digest| files.keys().any(|path| path.ends_with(&digest[7..]))).collect();
    assert_eq!(held, [false, true, true, true, false, false]);

    publish_under(&project, &[amd64("v3")]);
    project.run("lock --update").ok();
    project.run("build").fails(1, &["images.test/app:1", "linux/amd64/v3", "plain linux/amd64"]);
}

#[test]
fn archives_keep_their_own_name_or_take_the_recipes() {
    let project = Project::node(
        "preload = [{ archive = 'old.tar.gz' }, { archive = 'new-{arch}.tar', image = 'images.test/renamed:2' }]",
    );
    let saved = |arch: &str, name: &str, format| PodImage::of_program(arch, "/app", name).saved(name, format);
    project.write("old.tar.gz", gzip(&saved("amd64", "old:1", SaveFormat::Old)));
    project.write("new-amd64.tar", saved("amd64", "images.test/new:1", SaveFormat::New));
    let preloads = project.build("").amd64().preloads();
    assert!(preloads["docker.io/library/old:1"].1.text("/app").ends_with("old:1"));
    assert!(preloads["images.test/renamed:2"].1.text("/app").ends_with("new:1"));

    project.write("new-amd64.tar", saved("arm64", "images.test/new:1", SaveFormat::New));
    project.run("build").fails(1, &["amd64", "arm64"]);
}

#[test]
fn an_assembled_image_takes_the_place_of_kubeadms() {
    let project = Project::node(
        r#"[[preload]]
        image = "registry.k8s.io/etcd:3.6.6-0"
        packages = ["dash"]
        files = [{ path = "/usr/local/bin/etcd", source = { deb = "etcd-server", member = "usr/bin/etcd" } }]
        entrypoint = ["/bin/sh", "-c"]
        cmd = ["etcd"]
        env = { ETCD_NAME = "one" }
        user = "65534:65534"
        workdir = "/usr""#,
    );
    let preloads = project.build("").amd64().preloads();
    let (_, etcd) = &preloads["registry.k8s.io/etcd:3.6.6-0"];
    assert_eq!(etcd.entry("/usr/local/bin/etcd").content, elf::program("amd64", "etcd 1.0-1"));
    let config = &etcd.config["config"];
    assert_eq!(
        json!([config["Entrypoint"], config["Cmd"], config["User"], config["WorkingDir"]]),
        json!([["/bin/sh", "-c"], ["etcd"], "65534:65534", "/usr"])
    );
    assert_contains(&config["Env"].to_string(), &["\"ETCD_NAME=one\"", "\"PATH="]);
    assert!(etcd.has("/bin/sh") && !etcd.has("/usr/bin/apt-get"));
    assert!(project.server.requests("/etcd/").is_empty());
}

#[test]
fn a_parents_preload_can_be_removed_and_one_that_kubeadm_needs_with_a_warning() {
    let project = Project::node("preload = [{ image = 'images.test/unwanted:1' }]");
    project.write("child.toml", "extends = 'nodesmith.toml'\nremove.preload = ['images.test/unwanted']");
    assert!(!project.build("child.toml").amd64().preloads().keys().any(|name| name.contains("unwanted")));
    project.node_recipe("remove.preload = ['registry.k8s.io/etcd']");
    project.run("build").ok().says(&["warning: missing-image", "registry.k8s.io/etcd:3.6.6-0"]);
}
