//! `base.image`: starting from an image that exists.

use serde_json::json;

use crate::support::archive::{Tar, gzip, zstd};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::Project;
use crate::support::reader::Image;
use crate::support::{ACME_ROOT, assert_contains, digest, elf, upstream};

const NAME: &str = "images.test/foreign:1";
const OWN_ENTRYPOINT: &str = "#!/bin/sh\nexec \"$@\"\n";

/// Bits 1 and 3 make a line feed, at which a careless reader would split the record.
const CAPABILITY: &[u8] = b"\x01\0\0\x02\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

/// One of our images, with layers on top that strip our marks from it and do all that a layer can do.
fn foreign(ours: &Image) -> PodImage {
    let added = Tar::new()
        .executable("usr/local/bin/entrypoint", OWN_ENTRYPOINT)
        .pax("SCHILY.xattr.security.capability", CAPABILITY)
        .executable("opt/ping", elf::program("amd64", "ping"))
        .hard_link("opt/ping6", "opt/ping")
        .symlink("opt/shortcut", "/opt/ping6")
        .file("opt/opaque/old", "old")
        .file("opt/deleted", "deleted");
    let removed = Tar::new()
        .file("usr/share/.wh.nodesmith", "")
        .file("usr/lib/.wh.nodesmith", "")
        .file("opt/.wh.deleted", "")
        .file("opt/opaque/new", "new")
        .file("opt/opaque/.wh..wh..opq", "")
        .file("etc/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet\n");
    let layers = ours.layers.iter().map(|layer| layer.tar.clone()).chain([added.bytes(), removed.bytes()]).collect();
    let env = ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "container=docker", "THEIRS=1"];
    let config = json!({ "Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"], "Env": env, "StopSignal": "SIGRTMIN+3", "Labels": { "theirs": "1" } });
    PodImage { arch: "amd64".into(), config, layers }
}

pub fn on_a_foreign_base(more: &str) -> (Project, PodImage) {
    let project = Project::base("");
    let base = foreign(project.build("").amd64());
    pod_image::publish(&project.server, NAME, std::slice::from_ref(&base), Family::Docker, gzip);
    write_recipe(&project, more);
    (project, base)
}

fn publish_as_it_is(project: &Project, image: &Image) {
    let layers = image.layers.iter().map(|layer| layer.tar.clone()).collect();
    let published = PodImage { arch: "amd64".into(), config: image.config["config"].clone(), layers };
    pod_image::publish(&project.server, NAME, &[published], Family::Oci, gzip);
}

fn write_recipe(project: &Project, more: &str) {
    let repositories = "[{ url = 'https://apt.test/debian', suite = 'trixie', key = 'archive.asc' }]";
    let base = format!("base.image = '{NAME}'\nbase.debian = false\nbase.repositories = {repositories}");
    project.write("nodesmith.toml", format!("platforms = ['amd64']\n{base}\n{more}"));
}

#[test]
fn a_backend_that_its_entry_point_would_ignore_is_reported() {
    let (project, _) = on_a_foreign_base("iptables.backend = 'legacy'");
    project.run("build").ok().says(&["`iptables.backend` does not reach the node"]);
    project.base_recipe("iptables.backend = 'legacy'");
    assert!(!project.run("build").ok().stderr.contains("iptables.backend"));
}

#[test]
fn its_own_kubeadm_on_the_path_stays() {
    let project =
        Project::node("files = [{ path = '/usr/local/bin/kubeadm', content = \"#!/bin/sh\\n\", mode = '0755' }]");
    publish_as_it_is(&project, project.build("").amd64());
    write_recipe(&project, "");
    assert_eq!(project.build("").amd64().text("/usr/local/bin/kubeadm"), "#!/bin/sh\n");
}

#[test]
fn its_layers_are_reused_in_any_compression_and_family() {
    let (project, base) = on_a_foreign_base("files = [{ path = '/etc/motd', content = 'hello' }]");
    for (family, compress) in
        [(Family::Docker, gzip as fn(&[u8]) -> _), (Family::Oci, zstd), (Family::Oci, <[u8]>::to_vec)]
    {
        pod_image::publish(&project.server, NAME, std::slice::from_ref(&base), family, compress);
        project.run("lock --update").ok();
        let index = project.build("");
        let image = index.amd64();
        for (ours, theirs) in image.layers.iter().zip(&base.layers) {
            assert_eq!(ours.digest, digest(&compress(theirs)));
        }
        assert!(image.layers.iter().all(|layer| layer.media_type.contains("oci")), "registries refuse a mix");
        assert_eq!([image.text("/etc/motd"), image.text("/usr/local/bin/entrypoint")], ["hello", OWN_ENTRYPOINT]);
        assert!(image.has("/usr/lib/nodesmith/import-images") && !image.has("/usr/lib/nodesmith/boot.d"));
        assert_contains(&image.config["config"].to_string(), &["THEIRS=1", "\"theirs\":\"1\""]);
    }
}

#[test]
fn an_image_source_sees_whiteouts_links_and_attributes_as_a_runtime_does() {
    let (project, _) = on_a_foreign_base("");
    let copy = |member: &str| {
        project.base_recipe(&format!(
            "files = [{{ path = '/copy', source = {{ image = '{NAME}', member = '{member}' }} }}]"
        ));
    };
    copy("opt");
    let index = project.build("");
    let image = index.amd64();
    assert_eq!(image.names_in("/copy"), ["cni", "opaque", "ping", "ping6", "shortcut"]);
    assert_eq!(image.names_in("/copy/opaque"), ["new"]);
    assert_eq!(image.entry("/copy/ping6").content, elf::program("amd64", "ping"));
    assert!(image.layer_of("/copy/ping").tar.windows(CAPABILITY.len()).any(|bytes| bytes == CAPABILITY));

    copy("opt/shortcut");
    assert_eq!(project.build("").amd64().entry("/copy").content, elf::program("amd64", "ping"));
    copy("opt/deleted");
    project.run("build").fails(1, &["opt/deleted"]);
}

#[test]
fn packages_certificates_and_one_component_can_be_added_or_removed() {
    let (project, base) = on_a_foreign_base(
        r#"base.packages = ["ipvsadm", "jq"]
        base.certificates = ["acme.pem"]
        runc.version = "1.4.3"
        containerd.config.debug.level = "info"
        remove = { packages = ["open-iscsi"], paths = ["/opt/opaque"] }"#,
    );
    project.write("acme.pem", ACME_ROOT);
    upstream::runc(&project.server, "1.4.3");
    let index = project.build("");
    let image = index.amd64();
    assert!(image.has("/usr/sbin/ipvsadm") && !image.has("/usr/sbin/iscsiadm") && !image.has("/opt/opaque/new"));
    let status = image.text("/var/lib/dpkg/status");
    assert_contains(&status, &["Package: ipvsadm\n", "Package: libnl-3-200\n", "Package: systemd\n"]);
    assert!(!status.contains("open-iscsi"));
    assert_contains(
        &image.text("/etc/ssl/certs/ca-certificates.crt"),
        &[ACME_ROOT, include_str!("data/public-root.pem")],
    );
    assert_contains(&image.text("/etc/containerd/config.toml"), &["level = \"info\"", "SystemdCgroup = true"]);
    assert_eq!(image.entry("/usr/local/sbin/runc").content, upstream::runc_program("amd64", "1.4.3"));
    for untouched in ["/usr/bin/jq", "/usr/local/bin/containerd"] {
        assert!(base.layers.contains(&image.layer_of(untouched).tar), "{untouched} was written again");
    }
}

#[test]
fn kubernetes_on_a_base_image_makes_a_node() {
    let (project, _) =
        on_a_foreign_base("kubernetes.version = 'v1.35.4'\nnetwork.manifest = 'none'\nstorage.manifest = 'none'");
    let index = project.build("");
    assert_eq!(index.amd64().text("/kind/version").trim(), "v1.35.4");
    assert!(index.amd64().preloads().contains_key("registry.k8s.io/kube-apiserver:v1.35.4"));
}

#[test]
fn a_node_image_keeps_its_preloads_and_gains_more() {
    let project = Project::node("");
    let node = project.build("").images.remove(0);
    publish_as_it_is(&project, &node);
    let app = pod_image::publish_program(&project.server, "images.test/app:1", "/app");
    write_recipe(&project, "preload = [{ image = 'images.test/app:1' }]");

    let index = project.build("");
    let mut expected: Vec<String> = node.preloads().into_keys().collect();
    expected.splice(..0, ["images.test/app:1".into(), format!("images.test/app@{app}")]);
    assert_eq!(index.amd64().preloads().into_keys().collect::<Vec<_>>(), expected);
    for kept in ["/kind/version", "/kind/manifests/default-cni.yaml", "/etc/containerd/config.toml"] {
        assert_eq!(index.amd64().text(kept), node.text(kept));
    }
}

#[test]
fn another_kubernetes_on_a_node_image_replaces_the_old_control_plane() {
    let project = Project::node("");
    publish_as_it_is(&project, project.build("").amd64());
    upstream::kubernetes(&project.server, "v1.35.5");
    write_recipe(&project, "kubernetes.version = 'v1.35.5'");
    let index = project.build("");
    assert_eq!(index.amd64().entry("/usr/bin/kubelet").content, elf::program("amd64", "kubelet v1.35.5"));
    let names = index.amd64().preloads().into_keys().collect::<Vec<_>>().join(" ");
    assert!(names.contains("kube-proxy:v1.35.5") && names.contains("etcd:") && !names.contains("v1.35.4"), "{names}");
}

#[test]
fn a_parents_runtime_replaces_that_of_the_base_image() {
    let (project, _) = on_a_foreign_base("");
    upstream::containerd(&project.server, "2.3.4");
    project.base_recipe(&format!("base.image = '{NAME}'\ncontainerd.version = '2.3.4'"));
    let index = project.build("");
    for program in ["containerd", "containerd-shim-runc-v2"] {
        assert!(index.amd64().text(&format!("/usr/local/bin/{program}")).ends_with("2.3.4"));
    }
    assert_eq!(index.amd64().text("/usr/local/bin/entrypoint"), OWN_ENTRYPOINT);
}

#[test]
fn an_image_that_is_no_node_is_refused() {
    let project = Project::new();
    pod_image::publish_program(&project.server, NAME, "/app");
    write_recipe(&project, "");
    project.run("build").fails(1, &["containerd"]);
}
