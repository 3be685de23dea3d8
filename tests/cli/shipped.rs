//! The built-in recipes, and the URLs that they ask for. The URLs here are upstream's, written out in full.

use std::fmt::Write;
use std::process::Command;

use crate::support::project::{Project, Running, TEST_DEBIAN};
use crate::support::reader::Image;
use crate::support::upstream::{self, CONTROL_PLANE};
use crate::support::{ARCHITECTURES, assert_contains, elf, sha256, sha512};

const CONTAINERD_2_2: &str =
    "https://github.com/containerd/containerd/releases/download/v2.2.7/containerd-2.2.7-linux-amd64.tar.gz";
const RUNC_1_3: &str = "https://github.com/opencontainers/runc/releases/download/v1.3.6/runc.amd64";
const CONTAINERD_2_3: &str =
    "https://github.com/containerd/containerd/releases/download/v2.3.7/containerd-2.3.7-linux-amd64.tar.gz";
const RUNC_1_4: &str = "https://github.com/opencontainers/runc/releases/download/v1.4.3/runc.amd64";
const CNI: &str =
    "https://github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz";
const CRICTL_1_35: &str =
    "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.35.0/crictl-v1.35.0-linux-amd64.tar.gz";
const FUSE: &str = "https://github.com/containerd/fuse-overlayfs-snapshotter/releases/download/v2.1.7/containerd-fuse-overlayfs-2.1.7-linux-amd64.tar.gz";

const KINDNETD: &str = "docker.io/kindest/kindnetd:v20260820-69b56db7";
const HELPER: &str = "docker.io/kindest/local-path-helper:v20260131-7181c60a";
const PROVISIONER: &str = "docker.io/kindest/local-path-provisioner:v20260820-69b56db7";

pub fn serve_addons(project: &Project) {
    for name in [KINDNETD, HELPER, PROVISIONER] {
        upstream::addons::serve(&project.server, name);
    }
}

/// Builds a built-in recipe with the stand-in's checksums in place of the real ones, which it must have, and checks
/// that exactly these files, given for amd64, were asked for.
#[track_caller]
fn build_shipped(project: &Project, name: &str, files: &[(&str, &str)]) -> Vec<Image> {
    let mut recipe = format!("extends = '{name}'\n");
    let mut urls = Vec::new();
    for (component, url) in files {
        let version = url.split('/').find_map(|part| part.strip_prefix('v')).unwrap();
        upstream::serve(&project.server, component, version);
        for arch in ARCHITECTURES {
            let url = url.replace("amd64", arch);
            writeln!(recipe, "{component}.checksum.{arch} = '{}'", sha256(&project.server.get(&url))).unwrap();
            urls.push(url.replace("https:/", ""));
        }
    }
    serve_addons(project);
    project.write("published.toml", format!("extends = '{name}'\n{TEST_DEBIAN}"));
    project.run("build published.toml").fails(1, &["wrong checksum"]);
    assert!(project.server.requests(".sha").is_empty() && project.server.requests("SHA256SUMS").is_empty());

    project.server.clear_log();
    project.write("nodesmith.toml", recipe + TEST_DEBIAN);
    let index = project.build("");
    let mut asked = project.server.paths();
    asked.retain(|path| !["/apt.test/", "/cdn/", "/v2/"].iter().any(|other| path.starts_with(other)));
    // A release that is newer than the table of kubeadm's tags is looked up in its source.
    asked.retain(|path| !path.ends_with(upstream::KUBEADM_CONSTANTS));
    asked.sort();
    urls.sort();
    assert_eq!(asked, urls);
    assert_contains(&project.run("verify oci:out").ok().stdout, &["errors: 0, warnings: 0"]);
    assert_eq!(index.architectures(), ARCHITECTURES);
    index.images
}

#[track_caller]
fn check_minor(name: &str, [kubernetes, containerd, runc, crictl]: [&str; 4], [etcd, coredns, pause]: [&str; 3]) {
    let project = Project::new();
    upstream::kubeadm_images(&project.server, etcd, coredns, pause);
    let components = ["kubernetes", "containerd", "runc", "crictl", "cni", "fuse-snapshotter"];
    let files: Vec<_> = components.into_iter().zip([kubernetes, containerd, runc, crictl, CNI, FUSE]).collect();
    let version = kubernetes.split('/').nth(3).unwrap();
    upstream::kubeadm_source(&project.server, version, [etcd, coredns, pause]);
    let mut expected: Vec<String> = [KINDNETD, HELPER, PROVISIONER].map(String::from).into();
    expected.extend(CONTROL_PLANE.map(|name| format!("registry.k8s.io/{name}:{version}")));
    let tagged = [("coredns/coredns", coredns), ("etcd", etcd), ("pause", pause)];
    expected.extend(tagged.map(|(name, tag)| format!("registry.k8s.io/{name}:{tag}")));
    expected.sort();

    for image in build_shipped(&project, name, &files) {
        assert_eq!(image.preload_tags(), expected);
        assert_contains(&image.text("/kind/manifests/default-cni.yaml"), &[KINDNETD]);
        assert_contains(&image.text("/kind/manifests/default-storage.yaml"), &[HELPER, PROVISIONER]);
        assert_contains(&image.text("/etc/containerd/config.toml"), &[&format!("registry.k8s.io/pause:{pause}\"")]);
        assert!(image.has("/usr/local/bin/crictl") && image.has("/usr/local/bin/containerd-fuse-overlayfs-grpc"));
    }
}

#[test]
fn builds_base() {
    let files = [
        ("containerd", CONTAINERD_2_2),
        ("runc", RUNC_1_3),
        ("cni", CNI),
        ("crictl", CRICTL_1_35),
        ("fuse-snapshotter", FUSE),
    ];
    assert!(build_shipped(&Project::new(), "base", &files).iter().all(|image| image.preloads().is_empty()));
}

#[test]
fn builds_v1_33() {
    let kubernetes = "https://dl.k8s.io/v1.33.13/kubernetes-server-linux-amd64.tar.gz";
    let containerd =
        "https://github.com/containerd/containerd/releases/download/v2.1.9/containerd-2.1.9-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.33.0/crictl-v1.33.0-linux-amd64.tar.gz";
    check_minor("v1.33", [kubernetes, containerd, RUNC_1_3, crictl], ["3.5.24-0", "v1.12.0", "3.10"]);
}

#[test]
fn builds_v1_34() {
    let kubernetes = "https://dl.k8s.io/v1.34.12/kubernetes-server-linux-amd64.tar.gz";
    let containerd =
        "https://github.com/containerd/containerd/releases/download/v2.1.9/containerd-2.1.9-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-amd64.tar.gz";
    check_minor("v1.34", [kubernetes, containerd, RUNC_1_3, crictl], ["3.6.5-0", "v1.12.1", "3.10.1"]);
}

#[test]
fn builds_v1_35() {
    let kubernetes = "https://dl.k8s.io/v1.35.8/kubernetes-server-linux-amd64.tar.gz";
    check_minor("v1.35", [kubernetes, CONTAINERD_2_2, RUNC_1_3, CRICTL_1_35], ["3.6.6-0", "v1.13.1", "3.10.1"]);
}

#[test]
fn builds_v1_36() {
    let kubernetes = "https://dl.k8s.io/v1.36.3/kubernetes-server-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.36.0/crictl-v1.36.0-linux-amd64.tar.gz";
    check_minor("v1.36", [kubernetes, CONTAINERD_2_3, RUNC_1_4, crictl], ["3.6.8-0", "v1.14.2", "3.10.2"]);
}

#[test]
fn builds_v1_37() {
    let kubernetes = "https://dl.k8s.io/v1.37.3/kubernetes-server-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.37.0/crictl-v1.37.0-linux-amd64.tar.gz";
    check_minor("v1.37", [kubernetes, CONTAINERD_2_3, RUNC_1_4, crictl], ["3.7.0-0", "v1.14.6", "3.10.2"]);
}

#[test]
fn init_and_make_image_default_to_the_newest_recipe() {
    let script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/newest-recipe")).output().unwrap();
    assert_eq!(String::from_utf8(script.stdout).unwrap(), "v1.37\n");
    let project = Project::new();
    project.run("init").ok();
    assert_contains(&project.read("nodesmith.toml"), &["extends = \"v1.37\"\n"]);
}

#[test]
fn builds_distro_base_from_debian_alone() {
    let project = Project::new();
    project.write("nodesmith.toml", format!("extends = 'distro-base'\n{TEST_DEBIAN}"));
    for image in project.build("").images {
        assert_eq!(image.entry("/usr/local/sbin/runc").content, elf::program(&image.arch, "runc 1.3.6+ds1-1"));
        assert_eq!(image.names_in("/opt/cni/bin"), ["host-local", "loopback", "portmap", "ptp"]);
    }
    assert_eq!(project.server.requests("/apt.test/").len(), project.server.paths().len());
}

/// The command cannot get past Debian's signature here, which shows that it uses Debian's keys and the mirror.
#[test]
fn a_version_alone_is_a_recipe_that_trusts_only_debian() {
    let mut project = Project::new();
    serve_addons(&project);
    for archive in ["debian", "debian-security"] {
        project.mirror(archive, &project.server.url("/apt.test/debian"));
    }
    let run = Running::start(&mut project.command("build 1.35.4")).finish();
    run.fails(1, &["debian trixie", "no signature by a trusted key"]);
}

#[test]
fn finds_a_checksum_in_each_of_upstreams_formats_without_a_download() {
    let project = Project::node("fuse-snapshotter.version = '2.1.7'");
    upstream::serve(&project.server, "fuse-snapshotter", "2.1.7");
    let tarball = "https://dl.k8s.io/v1.35.4/kubernetes-server-linux-amd64.tar.gz";
    project.run("lock").ok();
    for url in [tarball, CONTAINERD_2_2, RUNC_1_3, CNI, CRICTL_1_35, FUSE] {
        let hash = sha256(&project.server.get(url));
        assert_contains(&project.lock(), &[&hash]);
        assert!(project.server.requests(&hash).is_empty(), "{url} was downloaded");
    }

    let bytes = project.server.get(tarball);
    project.server.remove("amd64.tar.gz.sha256");
    upstream::containerd(&project.server, "2.2.7");
    project.run("lock --update").ok();
    assert_contains(&project.lock(), &[&sha512(&bytes)]);

    project.server.remove("kubernetes-server-linux-amd64.tar.gz.sha512");
    let other = sha256(b"other");
    let sums = format!(
        "{other}  bin/linux/amd64/kubelet\n{}  /build/stage/kubernetes-server-linux-amd64.tar.gz",
        sha256(&bytes)
    );
    project.server.put("https://dl.k8s.io/release/v1.35.4/SHA256SUMS", sums);
    project.run("lock --update").ok();
    assert_contains(&project.lock(), &[&sha256(&bytes)]);
}
