//! Any release of Kubernetes: a version in, an image out.

use crate::support::archive::Tar;
use crate::support::debian::Repository;
use crate::support::pod_image::{self, SaveFormat};
use crate::support::project::{APT, Project, TEST_DEBIAN};
use crate::support::reader::Index;
use crate::support::upstream::{self, CONTROL_PLANE, NODE_PROGRAMS};
use crate::support::{ARCHITECTURES, assert_contains, elf};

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
            &index.amd64().preload_tags().join(" "),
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
    assert_contains(&project.build("").amd64().preload_tags().join(" "), &["etcd:a", "coredns:b", "pause:c"]);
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
        assert!(image.preload_tags().contains(&format!("registry.k8s.io/kube-scheduler:{version}")));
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
    assert!(!index.amd64().preload_tags().iter().any(|name| name.contains("kindest")));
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
    assert_contains(&index.amd64().preload_tags().join(" "), &["images.test/install:1", "images.test/agent:1"]);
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
