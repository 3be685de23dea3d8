//! Upstream's releases: a version in, an image out.

use std::fmt::Write;

use crate::support::archive::Tar;
use crate::support::debian::Repository;
use crate::support::pod_image::{self, SaveFormat};
use crate::support::project::{APT, Project, Running, TEST_DEBIAN};
use crate::support::reader::{Image, Index};
use crate::support::upstream::{self, CONTROL_PLANE, NODE_PROGRAMS};
use crate::support::{ARCHITECTURES, assert_contains, elf, sha256, sha512};

const CONTAINERD_2_2: &str =
    "https://github.com/containerd/containerd/releases/download/v2.2.7/containerd-2.2.7-linux-amd64.tar.gz";
const RUNC_1_3: &str = "https://github.com/opencontainers/runc/releases/download/v1.3.6/runc.amd64";
const CNI: &str =
    "https://github.com/containernetworking/plugins/releases/download/v1.9.1/cni-plugins-linux-amd64-v1.9.1.tgz";
const CRICTL_1_35: &str =
    "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.35.0/crictl-v1.35.0-linux-amd64.tar.gz";
const FUSE: &str = "https://github.com/containerd/fuse-overlayfs-snapshotter/releases/download/v2.1.7/containerd-fuse-overlayfs-2.1.7-linux-amd64.tar.gz";

const KINDNETD: &str = "docker.io/kindest/kindnetd:v20260528-9350166c";
const HELPER: &str = "docker.io/kindest/local-path-helper:v20260131-7181c60a";
const PROVISIONER: &str = "docker.io/kindest/local-path-provisioner:v20260521-9fb22683";

fn serve_addons(project: &Project) {
    for name in [KINDNETD, HELPER, PROVISIONER] {
        pod_image::publish_program(&project.server, name, "/program");
    }
}

fn preload_tags(image: &Image) -> Vec<String> {
    image.preloads().into_keys().filter(|name| !name.contains('@')).collect()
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
    asked.sort();
    urls.sort();
    assert_eq!(asked, urls);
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
    let mut expected: Vec<String> = [KINDNETD, HELPER, PROVISIONER].map(String::from).into();
    expected.extend(CONTROL_PLANE.map(|name| format!("registry.k8s.io/{name}:{version}")));
    let tagged = [("coredns/coredns", coredns), ("etcd", etcd), ("pause", pause)];
    expected.extend(tagged.map(|(name, tag)| format!("registry.k8s.io/{name}:{tag}")));
    expected.sort();

    for image in build_shipped(&project, name, &files) {
        assert_eq!(preload_tags(&image), expected);
        assert_contains(&image.text("/kind/manifests/default-cni.yaml"), &[KINDNETD]);
        assert_contains(&image.text("/kind/manifests/default-storage.yaml"), &[HELPER, PROVISIONER]);
        assert_contains(&image.text("/etc/containerd/config.toml"), &[&format!("registry.k8s.io/pause:{pause}\"")]);
        assert!(image.has("/usr/local/bin/crictl") && image.has("/usr/local/bin/containerd-fuse-overlayfs-grpc"));
    }
}

#[test]
fn shipped_base() {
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
fn shipped_v1_33() {
    let kubernetes = "https://dl.k8s.io/v1.33.12/kubernetes-server-linux-amd64.tar.gz";
    let containerd =
        "https://github.com/containerd/containerd/releases/download/v2.1.9/containerd-2.1.9-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.33.0/crictl-v1.33.0-linux-amd64.tar.gz";
    check_minor("v1.33", [kubernetes, containerd, RUNC_1_3, crictl], ["3.5.24-0", "v1.12.0", "3.10"]);
}

#[test]
fn shipped_v1_34() {
    let kubernetes = "https://dl.k8s.io/v1.34.8/kubernetes-server-linux-amd64.tar.gz";
    let containerd =
        "https://github.com/containerd/containerd/releases/download/v2.1.9/containerd-2.1.9-linux-amd64.tar.gz";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.34.0/crictl-v1.34.0-linux-amd64.tar.gz";
    check_minor("v1.34", [kubernetes, containerd, RUNC_1_3, crictl], ["3.6.5-0", "v1.12.1", "3.10.1"]);
}

#[test]
fn shipped_v1_35() {
    let kubernetes = "https://dl.k8s.io/v1.35.5/kubernetes-server-linux-amd64.tar.gz";
    check_minor("v1.35", [kubernetes, CONTAINERD_2_2, RUNC_1_3, CRICTL_1_35], ["3.6.6-0", "v1.13.1", "3.10.1"]);
}

#[test]
fn shipped_v1_36() {
    let kubernetes = "https://dl.k8s.io/v1.36.2/kubernetes-server-linux-amd64.tar.gz";
    let containerd =
        "https://github.com/containerd/containerd/releases/download/v2.3.4/containerd-2.3.4-linux-amd64.tar.gz";
    let runc = "https://github.com/opencontainers/runc/releases/download/v1.4.3/runc.amd64";
    let crictl =
        "https://github.com/kubernetes-sigs/cri-tools/releases/download/v1.36.0/crictl-v1.36.0-linux-amd64.tar.gz";
    check_minor("v1.36", [kubernetes, containerd, runc, crictl], ["3.6.8-0", "v1.14.2", "3.10.2"]);
}

#[test]
fn shipped_distro_base_needs_only_debian() {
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
fn one_recipe_runs_for_several_versions() {
    let project = Project::node("");
    upstream::kubernetes(&project.server, "v1.35.5");
    let both = "build --kubernetes v1.35.4 --kubernetes 1.35.5";
    project.run(&format!("{both} --archive node.tar")).fails(2, &["{kubernetes}"]);
    let printed = project.run(&format!("{both} --out all")).ok().stdout.clone();
    let singly = ["v1.35.4", "v1.35.5"].map(|version| {
        let index = project.build(&format!("--locked --kubernetes {version}"));
        assert_eq!(index.amd64().text("/kind/version").trim(), version);
        assert_eq!(Index::from_layout(&project.path(&format!("all/{version}"))).digest, index.digest);
        index.digest
    });
    assert_eq!(printed.lines().collect::<Vec<_>>(), singly);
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

#[test]
fn a_marker_is_resolved_once_and_moves_only_on_update() {
    let project = Project::node("kubernetes.version = 'stable-1.35'");
    let marker = "https://dl.k8s.io/release/stable-1.35.txt";
    let built = || project.build("").amd64().text("/kind/version").trim().to_owned();
    project.server.put_behind_redirect(marker, "v1.35.4");
    assert_eq!(built(), "v1.35.4");
    upstream::kubernetes(&project.server, "v1.35.5");
    project.server.put_behind_redirect(marker, "v1.35.5");
    assert_eq!(built(), "v1.35.4");
    project.run("lock --update kubernetes").ok();
    assert_eq!(built(), "v1.35.5");
}

/// The lines of kubeadm's constants that matter, among others that look like them.
const CONSTANTS: &str = r#"package constants

const (
	// MinExternalEtcdVersion is not DefaultEtcdVersion = "0.0.1"
	MinExternalEtcdVersion = "3.5.24-0"
	DefaultEtcdVersion = "3.9.1-0"
	CoreDNSVersion = "v1.19.2"
	PauseVersion = "3.13"
)
"#;
const CONSTANTS_PATH: &str = "cmd/kubeadm/app/constants/constants.go";

#[test]
fn pre_releases_ci_builds_and_newer_minors_take_kubeadms_tags_from_their_own_source() {
    for (asked, marker, version, revision) in [
        ("latest", "release/latest", "v1.41.0-beta.1", "v1.41.0-beta.1"),
        ("ci/latest-1.41", "ci/latest-1.41", "v1.41.0-alpha.1.139+150247a304f2cb", "150247a304f2cb"),
        ("v1.35.40", "unused", "v1.35.40", "v1.35.40"),
    ] {
        let project = Project::node(&format!("kubernetes.version = '{asked}'"));
        project.server.put(&format!("https://dl.k8s.io/{marker}.txt"), version);
        upstream::kubernetes(&project.server, version);
        upstream::kubeadm_images(&project.server, "3.9.1-0", "v1.19.2", "3.13");
        let source = format!("https://raw.githubusercontent.com/kubernetes/kubernetes/{revision}/{CONSTANTS_PATH}");
        project.server.put(&source, CONSTANTS);

        let index = project.build("");
        assert_eq!(index.amd64().text("/kind/version").trim(), version);
        let apiserver = format!("registry.k8s.io/kube-apiserver:{}", version.replace('+', "_"));
        assert_contains(
            &preload_tags(index.amd64()).join(" "),
            &[&apiserver, "etcd:3.9.1-0", "coredns:v1.19.2", "pause:3.13"],
        );
    }
}

#[test]
fn without_github_the_tags_come_from_the_source_in_the_tarball() {
    let project =
        Project::node("kubernetes = { version = 'v1.41.0', source.url = 'https://files.test/server.tar.gz' }");
    let source = Tar::new().file(&format!("./{CONSTANTS_PATH}"), CONSTANTS).gzip();
    let members = upstream::server_members("amd64", "v1.41.0", SaveFormat::New);
    project
        .server
        .put("https://files.test/server.tar.gz", members.file("kubernetes/kubernetes-src.tar.gz", source).gzip());
    upstream::kubeadm_images(&project.server, "3.9.1-0", "v1.19.2", "3.13");
    project.run("lock").ok();
    assert_contains(&project.lock(), &["etcd:3.9.1-0", "coredns:v1.19.2", "pause:3.13"]);
}

#[test]
fn kubeadms_tags_are_never_guessed_but_may_be_stated() {
    let project = Project::node("kubernetes.version = 'v1.35.40'");
    upstream::kubernetes(&project.server, "v1.35.40");
    project.run("lock").fails(1, &["v1.35.40", "kubernetes.images"]);
    upstream::kubeadm_images(&project.server, "a", "b", "c");
    project.node_recipe("kubernetes = { version = 'v1.35.40', images = { etcd = 'a', coredns = 'b', pause = 'c' } }");
    assert_contains(&preload_tags(project.build("").amd64()).join(" "), &["etcd:a", "coredns:b", "pause:c"]);
}

#[test]
fn a_server_tarball_may_have_either_layout_and_no_version_file() {
    let project = Project::node("kubernetes.source.path = 'server.tar.gz'");
    for (version, format, has_file) in
        [("v1.35.1", SaveFormat::Old, true), ("v1.35.2", SaveFormat::Old, false), ("v1.35.3", SaveFormat::New, false)]
    {
        let members = upstream::server_members("amd64", version, format);
        let tarball = if has_file { members.file("kubernetes/version", format!("{version}\n")) } else { members };
        project.write("server.tar.gz", tarball.gzip());
        let index = project.build("");
        assert_eq!(index.amd64().text("/kind/version").trim(), version);
        let preloads = index.amd64().preloads();
        let (_, proxy) = &preloads[&format!("registry.k8s.io/kube-proxy:{version}")];
        assert!(proxy.text("/usr/local/bin/kube-proxy").ends_with(version));
        assert!(!preloads.keys().any(|name| name.contains("-amd64") || name.contains("kubectl")));
    }
}

#[test]
fn a_tarball_of_another_version_or_without_a_program_is_refused() {
    let project = Project::node("kubernetes = { version = 'v1.35.4', source.path = 'server.tar.gz' }");
    project.write("server.tar.gz", upstream::server_tarball("amd64", "v1.35.3"));
    project.run("build").fails(2, &["v1.35.3", "v1.35.4"]);
    project.write("server.tar.gz", Tar::new().file("kubernetes/version", "v1.35.4\n").gzip());
    project.run("build").fails(1, &["server.tar.gz", "kube"]);
}

#[test]
fn a_directory_of_bare_programs_becomes_a_node() {
    let project = Project::node("kubernetes = { version = 'v1.35.4', source.path = 'bin' }");
    for name in NODE_PROGRAMS.into_iter().chain(CONTROL_PLANE) {
        project.write(&format!("bin/{name}"), elf::program("amd64", name));
    }
    let index = project.build("");
    assert_eq!(index.amd64().entry("/usr/bin/kubelet").mode, 0o755, "whatever its mode on the host");
    let preloads = index.amd64().preloads();
    for name in CONTROL_PLANE {
        let (_, image) = &preloads[&format!("registry.k8s.io/{name}:v1.35.4")];
        assert_eq!(image.entry(&format!("/usr/local/bin/{name}")).content, elf::program("amd64", name));
        assert_eq!(image.has("/usr/sbin/iptables-restore"), name == "kube-proxy");
    }
}

#[test]
fn a_developers_output_directory_gives_each_architecture_its_own_files() {
    let project = Project::node("platforms = ['amd64', 'arm64']\nkubernetes.source.path = '_output'");
    let version = "v1.35.4-dirty";
    upstream::kubeadm_images(&project.server, "a", "b", "c");
    project.write(
        "nodesmith.toml",
        project.read("nodesmith.toml") + "kubernetes.images = { etcd = 'a', coredns = 'b', pause = 'c' }",
    );
    for arch in ARCHITECTURES {
        for name in NODE_PROGRAMS {
            project.write(&format!("_output/dockerized/bin/linux/{arch}/{name}"), elf::program(arch, name));
        }
        for name in CONTROL_PLANE {
            let saved = upstream::control_plane_image(arch, name, version, SaveFormat::New);
            project.write(&format!("_output/release-images/{arch}/{name}.tar"), saved);
        }
    }
    for image in project.build("").images {
        assert_eq!(image.entry("/usr/bin/kubelet").content, elf::program(&image.arch, "kubelet"));
        assert!(preload_tags(&image).contains(&format!("registry.k8s.io/kube-scheduler:{version}")));
    }
}

#[test]
fn a_component_that_lacks_an_architecture_is_named() {
    let project = Project::node("platforms = ['amd64', 'arm64']");
    project.server.remove("crictl-v1.35.0-linux-arm64");
    project.run("lock").fails(1, &["crictl", "arm64"]);
    project.node_recipe("platforms = ['amd64', 'arm64']\ncrictl = false\nrunc.source.amd64.deb = 'runc'");
    let run = project.run("lock");
    assert_ne!(run.says(&["runc", "arm64"]).status, Some(0));
}

#[test]
fn any_architecture_in_the_table_builds() {
    let project = Project::new();
    let repository = Repository::standard();
    Repository { architectures: vec!["riscv64"], ..repository }.publish(&project.server, APT);
    project.write("nodesmith.toml", format!("extends = 'distro-base'\nplatforms = ['riscv64']\n{TEST_DEBIAN}"));
    assert_eq!(project.build("").architectures(), ["riscv64"]);
}

#[test]
fn the_add_ons_can_be_replaced_or_turned_off() {
    let project = Project::node("network.manifest = 'none'");
    let index = project.build("");
    assert!(!preload_tags(index.amd64()).iter().any(|name| name.contains("kindest")));
    assert_contains(&index.amd64().text("/kind/manifests/default-cni.yaml"), &["kind:"]);

    let manifest = "apiVersion: v1\nkind: Pod\nmetadata: {name: net}\nspec:\n  initContainers:\n  - {name: a, image: \
                    'images.test/install:1'}\n  containers:\n  - name: b\n    image: images.test/agent:1 # the agent\n";
    project.write("net.yaml", manifest);
    project.node_recipe("network.manifest = 'net.yaml'");
    for name in ["images.test/install:1", "images.test/agent:1"] {
        pod_image::publish_program(&project.server, name, "/program");
    }
    let index = project.build("");
    assert_eq!(index.amd64().text("/kind/manifests/default-cni.yaml"), manifest);
    assert_contains(&preload_tags(index.amd64()).join(" "), &["images.test/install:1", "images.test/agent:1"]);
}

#[test]
fn a_manifest_that_is_not_one_is_refused() {
    let project = Project::node("network.manifest = 'net.yaml'");
    for text in ["", "# only a comment\n", "kind: [Pod\n"] {
        project.write("net.yaml", text);
        let run = project.run("build");
        assert!(matches!(run.status, Some(1 | 2)), "{text:?} was accepted");
    }
}
