//! Images for minikube and k3s, and with CRI-O. Real clusters and a real containerd are in `tests/e2e/full`.

use serde_json::{Value, json};

use crate::support::archive::{Tar, gzip, zstd};
use crate::support::debian::{Package, Repository};
use crate::support::pod_image::{self, Family, PodImage, SaveFormat};
use crate::support::project::{APT, Project};
use crate::support::reader::members;
use crate::support::registry::Registry;
use crate::support::{ACME_ROOT, ARCHITECTURES, assert_contains, elf, sha256};
use crate::up::machine::Machine;
use crate::verify::{assert_finds, findings};

pub const COVERED: &[&str] = &["cri-o-config", "dash-shell", "ignored-archive", "k3s-config", "minikube-setup"];
pub const MINIKUBE: &str = "consumer = 'minikube'";
pub const CRI_O: &str =
    "runtime = 'cri-o'\ncri-o = { version = '1.35.1', source.url = 'https://files.test/cri-o.tar.gz' }";

const K3S: &str = "docker.io/rancher/k3s:v1.36.4-k3s1";
const ARCHIVES: &str = "/var/lib/rancher/k3s/agent/images";

/// A node's project, whose servers also have what minikube and CRI-O need.
pub fn node(more: &str) -> Project {
    let project = Project::node(more);
    let ssh = Package::new("openssh-server", "1.0-1").programs("usr/sbin/sshd usr/bin/ssh-keygen usr/bin/scp");
    let tools = "awk diff find hostname skopeo sysctl unshare which".split(' ').map(|name| format!("usr/bin/{name} "));
    let tools = Package::new("tools", "1.0-1").programs(&tools.collect::<String>()).field("Essential", "yes");
    let tools = tools
        .file("var/lib/dpkg/alternatives/iptables", "auto\n/usr/sbin/iptables\n\n/usr/sbin/iptables-nft\n20\n\n")
        .file("etc/containers/policy.json", "{}");
    Repository::standard().with(ssh).with(tools).with(Package::new("skopeo", "1.0-1")).publish(&project.server, APT);
    let add = |tar: Tar, name| tar.executable(&format!("cri-o/bin/{name}"), elf::program("amd64", name));
    let bundle = ["conmon", "crictl", "crio", "crun", "pinns", "runc"].into_iter().fold(Tar::new(), add);
    project.server.put("https://files.test/cri-o.tar.gz", bundle.gzip());
    project
}

/// Source of the shapes: k3s-io/k3s, package/Dockerfile and scripts/package-airgap.
fn k3s(more: &str) -> Project {
    let project = Project::new();
    let image = |arch: &str| {
        let programs = Tar::new().executable("bin/k3s", elf::program(arch, "k3s"));
        let programs = programs.executable("bin/busybox", elf::program(arch, "busybox"));
        let applets = ["date", "grep", "iptables-restore", "iptables-save", "mount", "sed", "sh", "xargs"];
        let root = applets.iter().fold(programs, |tar, name| tar.symlink(&format!("bin/{name}"), "busybox"));
        let root = (root.symlink("bin/ctr", "k3s").symlink("bin/kubectl", "k3s"))
            .file("etc/os-release", "PRETTY_NAME=\"K3s v1.36.4+k3s1\"\n")
            .file("etc/passwd", "root:x:0:0:root:/:/bin/sh\n")
            .file("etc/group", "root:x:0:\n")
            .file("etc/ssl/certs/ca-certificates.crt", include_str!("data/public-root.pem"));
        let config = json!({ "Entrypoint": ["/bin/k3s"], "Cmd": ["agent"], "Env": ["PATH=/usr/bin:/bin:/bin/aux"] });
        PodImage { arch: arch.into(), config, layers: vec![root.bytes()] }
    };
    pod_image::publish(&project.server, K3S, &ARCHITECTURES.map(image), Family::Oci, gzip);
    for arch in ARCHITECTURES {
        let release = "https://github.com/k3s-io/k3s/releases/download/v1.36.4+k3s1";
        let pause = PodImage::of_program(arch, "/pause", "").saved("rancher/mirrored-pause:3.6", SaveFormat::New);
        let (name, packed) = (format!("k3s-airgap-images-{arch}.tar"), zstd(&pause));
        let sums = format!("{}  {name}\n{}  {name}.zst\n", sha256(&pause), sha256(&packed));
        project.server.put(&format!("{release}/sha256sum-{arch}.txt"), sums);
        project.server.put(&format!("{release}/{name}.zst"), packed);
    }
    k3s_recipe(&project, more);
    project
}

fn k3s_recipe(project: &Project, more: &str) {
    project.write("nodesmith.toml", format!("extends = 'k3s/v1.36'\n{more}"));
}

#[test]
fn a_k3s_image_gets_each_addition_where_k3s_reads_it() {
    let project = k3s(r#"
        base.certificates = ["acme.pem"]
        containerd.mirrors."docker.io" = ["https://mirror.test"]
        kubernetes.kubelet-flags = ["--max-pods=77"]
        preload = [{ image = "images.test/app:1" }]
        manifests = [{ content = "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}" }]
        users = [{ name = "ops" }]
        k3s.source.path = "k3s-{arch}""#);
    project.write("acme.pem", ACME_ROOT);
    ARCHITECTURES.iter().for_each(|arch| project.write_executable(&format!("k3s-{arch}"), elf::program(arch, "own")));
    pod_image::publish_program(&project.server, "images.test/app:1", "/app");
    let index = project.build("");
    assert_eq!(index.architectures(), ARCHITECTURES);
    assert_contains(&project.lock(), &[K3S]);

    let image = index.image("arm64");
    assert_eq!(image.config["config"]["Entrypoint"], json!(["/bin/k3s"]));
    assert_eq!(image.entry("/bin/k3s").content, elf::program("arm64", "own"));
    assert!(!image.has("/usr/lib/nodesmith") && !image.has("/etc/systemd"));
    let saved = |name: &&str| members(&image.entry(&format!("{ARCHIVES}/{name}")).content)["index.json"].clone();
    let names = String::from_utf8(image.names_in(ARCHIVES).iter().flat_map(saved).collect()).unwrap();
    assert_contains(&names, &["images.test/app:1", "docker.io/rancher/mirrored-pause:3.6"]);
    let registries: Value = serde_json::from_str(&image.text("/etc/rancher/k3s/registries.yaml")).unwrap();
    assert_eq!(registries["mirrors"]["docker.io"]["endpoint"], json!(["https://mirror.test/v2"]));
    assert_contains(&image.text("/etc/rancher/k3s/config.yaml.d/50-recipe.yaml"), &["\"max-pods=77\""]);
    let manifests = "/var/lib/rancher/k3s/server/manifests";
    assert_contains(&image.text(&format!("{manifests}/{}", image.names_in(manifests)[0])), &["name: mine"]);
    assert_contains(&image.text("/etc/ssl/certs/ca-certificates.crt"), &[ACME_ROOT.lines().nth(1).unwrap()]);
    assert_contains(&image.text("/etc/passwd"), &["ops:"]);

    let report = project.run("--json verify oci:out").ok().json();
    assert!(findings(&report, "warning").is_empty(), "{report:#}");
    assert_contains(
        &project.run("inspect oci:out --sbom --platform amd64").ok().stdout,
        &["images.test/app", "mirrored-pause"],
    );
    project.run("verify oci:out --rebuild").ok();
}

#[test]
fn a_key_that_cannot_work_is_refused_with_the_reason() {
    let project = Project::new();
    for (more, reason) in [
        ("base.packages = ['jq']", "has no dpkg"),
        ("systemd.mask = ['a.service']", "has no systemd"),
        ("sysctl = { 'a.b' = '1' }", "--sysctl"),
        ("network.manifest = 'routes'", "flannel"),
        ("runc.version = '1.3.6'", "k3s brings runc"),
        ("runtime = 'cri-o'", "is built into it"),
        ("kubernetes.version = 'v1.36.4'", "one of its own releases"),
    ] {
        k3s_recipe(&project, more);
        project.run("lock").fails(2, &[reason]);
    }
    for (more, reason) in [
        ("consumer = 'minicube'", "did you mean `minikube`"),
        ("kubernetes.version = 'v1.36.4+k3s1'", "extend k3s/v1.36"),
        ("cri-o.version = '1.35.1'", "runtime = \"cri-o\""),
        ("runtime = 'cri-o'\ncontainerd.version = '2.2.7'", "has no containerd"),
        ("runtime = 'cri-o'\nfuse-snapshotter.version = '2.1.7'", "has no fuse-snapshotter"),
        ("runtime = 'cri-o'\ncontainerd.config.debug.level = 'debug'", "crio.conf.d"),
    ] {
        project.node_recipe(more);
        project.run("lock").fails(2, &[reason]);
    }
}

#[test]
fn verify_knows_k3s_own_image_and_what_breaks_it() {
    let project = k3s("");
    let report = project.run(&format!("--json verify {K3S}")).ok().json();
    assert_eq!(report["findings"], json!([]));
    let file = |path: &str, content: &str| format!("files = [{{ path = '{path}', content = '{content}' }}]");
    let dash =
        "files = [{ path = '/bin/dash', source.path = 'dash', mode = '0755' }, { path = '/bin/sh', link = 'dash' }]";
    project.write("dash", elf::program("amd64", "dash"));
    for (severity, id, detail, more) in [
        ("error", "k3s-config", "table of settings", file("/etc/rancher/k3s/config.yaml", "- a")),
        ("warning", "ignored-archive", "app.zip", file(&format!("{ARCHIVES}/app.zip"), "a")),
        ("error", "leftover-cni-config", "10-a.conflist", file("/etc/cni/net.d/10-a.conflist", "{}")),
        ("warning", "dash-shell", "k3d", dash.to_owned()),
    ] {
        k3s_recipe(&project, &format!("platforms = ['amd64']\ncheck.allow = ['{id}']\n{more}"));
        project.build("");
        assert_finds(&project, "oci:out --strict", severity, id, detail);
    }
}

#[test]
fn a_minikube_image_holds_what_minikube_would_download() {
    let project = node(MINIKUBE);
    let index = project.build("");
    let image = index.amd64();
    assert_eq!(image.config["config"]["Labels"]["nodesmith.consumer"], "minikube");
    assert_eq!(image.names_in("/var/lib/minikube/binaries/v1.35.4"), ["kubeadm", "kubectl", "kubelet"]);
    assert_contains(&image.text("/kind/manifests/default-cni.yaml"), &["10.244.0.0/16"]);
    assert_contains(&image.text("/etc/passwd"), &["docker:"]);
    project.write("kind.yaml", "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4");
    project.run("verify oci:out --kind-config kind.yaml").fails(2, &["the image is for minikube"]);

    for (id, detail, more) in [
        ("minikube-setup", "copies its key", "remove.paths = ['/home/docker/.ssh']"),
        ("missing-program", "scp", "remove.paths = ['/usr/bin/scp']"),
        ("leftover-cni-config", "10-crio", "files = [{ path = '/etc/cni/net.d/10-crio.conflist', content = '{}' }]"),
    ] {
        project.node_recipe(&format!("{MINIKUBE}\ncheck.allow = ['{id}']\n{more}"));
        project.build("");
        assert_finds(&project, "oci:out --strict", "error", id, detail);
    }
}

/// kicbase has minikube's marker file, none of ours, and CNI configurations that minikube disables by their names.
#[test]
fn verify_knows_kicbase() {
    let project = node("");
    project.base_recipe(MINIKUBE);
    let ours = project.build("");
    let changes = (Tar::new().file("kic.txt", "1").file("etc/cni/net.d/87-podman-bridge.conflist", "{}"))
        .file("usr/share/.wh.nodesmith", "")
        .file("usr/lib/.wh.nodesmith", "");
    let publish = |changes: Tar| {
        let layers = ours.amd64().layers.iter().map(|layer| layer.tar.clone()).chain([changes.bytes()]).collect();
        let config = json!({ "Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"], "Env": ours.amd64().config["config"]["Env"] });
        let image = PodImage { arch: "amd64".into(), config, layers };
        pod_image::publish(&project.server, "images.test/kicbase:1", &[image], Family::Docker, gzip);
    };
    publish(changes.file("home/docker/.wh..ssh", ""));
    let report = project.run("--json verify images.test/kicbase:1").json();
    let ids = Vec::from_iter(findings(&report, "error").iter().map(|finding| finding["id"].as_str().unwrap()));
    assert!(ids.contains(&"minikube-setup") && !ids.contains(&"leftover-cni-config"), "{report:#}");
}

#[test]
fn cri_o_gets_the_pause_image_the_mirrors_and_the_handlers() {
    let more = "base.packages = ['crun']\ncontainerd.runtimes.crun.binary = '/usr/bin/crun'\n\
        containerd.mirrors.'docker.io' = ['http://mirror.test/v2/hub']";
    let project = node(&format!("{CRI_O}\n{more}"));
    let index = project.build("");
    let image = index.amd64();
    assert!(image.has("/usr/local/bin/crio") && !image.has("/usr/local/bin/containerd"));
    let pause = &image.toml("/etc/crio/crio.conf.d/02-crio.conf")["crio"]["image"]["pause_image"];
    assert_eq!(pause.as_str(), Some("registry.k8s.io/pause:3.10.1"));
    let own = image.toml("/etc/crio/crio.conf.d/50-recipe.conf");
    assert_eq!(own["crio"]["runtime"]["runtimes"]["crun"]["runtime_path"].as_str(), Some("/usr/bin/crun"));
    assert!(own["crio"]["image"]["pinned_images"].as_array().unwrap().contains(pause));
    let mirror = &image.toml("/etc/containers/registries.conf.d/50-recipe.conf")["registry"][0]["mirror"][0];
    assert_eq!((mirror["location"].as_str(), mirror["insecure"].as_bool()), (Some("mirror.test/hub"), Some(true)));

    let broken = "files = [{ path = '/etc/crio/crio.conf.d/99-a.conf', content = '[a' }]";
    project.node_recipe(&format!("{CRI_O}\ncheck.allow = ['cri-o-config']\n{broken}"));
    project.build("");
    assert_finds(&project, "oci:out --strict", "error", "cri-o-config", "99-a.conf");
}

#[test]
fn the_next_command_is_that_of_the_consumer() {
    let minikube = ["minikube start --base-image=", "--kubernetes-version=v1.35.4 --container-runtime=cri-o "];
    for (project, command) in
        [(node(&format!("{MINIKUBE}\n{CRI_O}")), &minikube[..]), (k3s(""), &["k3d cluster create --image "])]
    {
        let registry = Registry::start();
        project.run("build --archive node.tar").ok().says(command);
        project.run(&format!("publish --to {} --release release.json", registry.name("a"))).ok().says(command);
        assert_contains(&project.run("release notes release.json").ok().stdout, command);
    }
}

#[test]
fn why_knows_the_packages_of_a_consumer_and_a_runtime() {
    let project = node(&format!("{MINIKUBE}\n{CRI_O}"));
    for package in ["openssh-server", "skopeo"] {
        let reason = format!("{package} is a package that every node for minikube with cri-o has");
        assert_contains(&project.run(&format!("why {package}")).ok().stdout, &[&reason]);
    }
}

#[test]
fn up_and_test_choose_the_tool_before_any_download() {
    let machine = Machine::new(k3s(""));
    machine.refuses("", 2, &["the image is for k3s", "k3d cluster create"]);
    machine.run("test nodesmith.toml").fails(2, &["the image is for k3s"]);
    machine.run(&format!("up {K3S}")).fails(2, &["the image is for k3s"]);

    let machine = Machine::node(MINIKUBE);
    machine.refuses("", 1, &["needs minikube on the PATH"]);
    machine.refuses("-- --name dev", 2, &["--profile"]);
    machine.run("test nodesmith.toml --kind-config kind.yaml").fails(2, &["drop --kind-config"]);
}
