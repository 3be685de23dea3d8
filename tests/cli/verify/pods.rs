//! A preload is held to the command that the node's pods really run, and to no other.

use serde_json::{Value, json};

use super::{LOADER, assert_clean, assert_finds, file, network, preload};
use crate::support::archive::{Tar, gzip};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::Project;
use crate::support::{ARCHITECTURES, elf};
use crate::verify_elf::Elf;

/// An image with two sound programs, two that cannot start, and no shell.
fn app(config: Value) -> PodImage {
    let layer = (Tar::new().executable("usr/bin/app", elf::program("amd64", "app")))
        .executable("opt/bin/tool", elf::program("amd64", "tool"))
        .executable("usr/bin/foreign", elf::program("arm64", "foreign"))
        .executable("usr/bin/dynamic", Elf { interpreter: Some(LOADER), ..Elf::default() }.amd64());
    PodImage { arch: "amd64".into(), config, layers: vec![layer.bytes()] }
}

fn shell_form() -> Value {
    json!({ "Entrypoint": ["/bin/sh", "-c", "/usr/bin/app"] })
}

fn pod(mut container: Value, mut spec: Value) -> Value {
    container["image"] = json!("images.test/app:1");
    spec["containers"] = json!([container]);
    json!({ "apiVersion": "v1", "kind": "Pod", "spec": spec })
}

/// The exit status of a build with this network manifest, and its findings about the image, less the foreign file's.
fn verdict(project: &Project, config: Value, manifest: &Value) -> (i32, String) {
    preload(project, app(config));
    project.node_recipe(&network(project, &manifest.to_string()));
    let _ = std::fs::remove_file(project.path("nodesmith.lock"));
    let run = project.run("build");
    let lines = run.stderr.lines().filter(|line| line.contains(" in images.test/app:1"));
    let heads = lines.filter_map(|line| line.split(" in images.test").next());
    let heads: Vec<_> = heads.filter(|head| *head != "warning: wrong-architecture: /usr/bin/foreign").collect();
    (run.status.unwrap(), heads.join("; "))
}

#[track_caller]
fn assert_verdicts(cases: Vec<(Value, Value, &str)>) {
    // One cache for all, so that a result which is remembered for another pod shows.
    let project = Project::new();
    for (config, manifest, expected) in cases {
        let status = i32::from(expected.starts_with("error"));
        assert_eq!(verdict(&project, config, &manifest), (status, expected.to_owned()), "{manifest}");
    }
}

#[test]
fn a_pods_command_replaces_the_entry_point_and_its_arguments_the_cmd() {
    let plain = |container| pod(container, json!({}));
    assert_verdicts(vec![
        (shell_form(), plain(json!({ "command": ["app"] })), ""),
        (shell_form(), plain(json!({})), "error: missing-program: /bin/sh"),
        (shell_form(), plain(json!({ "args": ["app"] })), "error: missing-program: /bin/sh"),
        (shell_form(), plain(json!({ "command": ["tool"] })), "error: missing-program: tool"),
        (shell_form(), plain(json!({ "command": ["foreign"] })), "error: wrong-architecture: /usr/bin/foreign"),
        (shell_form(), plain(json!({ "command": ["dynamic"] })), "error: missing-interpreter: /usr/bin/dynamic"),
        (json!({ "Cmd": ["bash"] }), plain(json!({ "args": ["app"] })), ""),
        (json!({ "Cmd": ["bash"] }), plain(json!({})), "error: missing-program: bash"),
        (json!({}), plain(json!({})), "error: missing-program: Entrypoint"),
    ]);
}

#[test]
fn a_pod_may_say_where_its_program_is() {
    let plain = |container| pod(container, json!({}));
    let mount = |path: &str| json!([{ "mountPath": path }]);
    let cases = [
        (json!({ "command": ["tool"], "env": [{ "name": "PATH", "value": "/opt/bin" }] }), ""),
        (json!({ "command": ["./tool"], "workingDir": "/opt/bin" }), ""),
        (
            json!({ "command": ["/scripts/run"], "volumeMounts": mount("/scripts") }),
            "unchecked: missing-program: /scripts/run",
        ),
        (json!({ "command": ["run"], "volumeMounts": mount("/usr/local/bin/") }), "warning: missing-program: run"),
        (json!({ "command": ["run"], "volumeMounts": mount("/lib/modules") }), "error: missing-program: run"),
        (json!({ "command": ["run"], "envFrom": [{ "configMapRef": {} }] }), "warning: missing-program: run"),
        (json!({ "command": ["$(PROGRAM)"] }), "warning: missing-program: /bin/sh"),
    ];
    assert_verdicts(cases.map(|(container, expected)| (shell_form(), plain(container), expected)).into());
}

#[test]
fn only_a_pod_that_is_sure_to_start_makes_an_error() {
    let (sure, unsure) = ("error: missing-program: /bin/sh", "warning: missing-program: /bin/sh");
    let placed = |spec| pod(json!({}), spec);
    let any = placed(json!({}));
    let owner = |kind: &str, replicas: u8| json!({ "apiVersion": "v1", "kind": kind, "spec": { "replicas": replicas, "template": { "spec": any["spec"] } } });
    let affinity = |key: &str, value: &str| {
        let terms = json!([{ "matchExpressions": [{ "key": key, "operator": "In", "values": [value] }] }]);
        let required = json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } });
        placed(json!({ "affinity": { "nodeAffinity": required } }))
    };
    let cases = [
        (owner("Deployment", 1), sure),
        (owner("Deployment", 0), unsure),
        (owner("PodTemplate", 1), unsure),
        (json!({ "apiVersion": "v1", "kind": "List", "items": [any] }), sure),
        (json!({ "apiVersion": "v1", "kind": "ConfigMap", "data": { "helperPod.yaml": any.to_string() } }), unsure),
        (placed(json!({ "nodeSelector": { "kubernetes.io/os": "linux" } })), sure),
        (placed(json!({ "nodeSelector": { "kubernetes.io/os": "windows" } })), unsure),
        (placed(json!({ "runtimeClassName": "wasm" })), unsure),
        (affinity("kubernetes.io/os", "linux"), sure),
        (affinity("kubernetes.io/arch", "arm64"), unsure),
    ];
    assert_verdicts(cases.map(|(manifest, expected)| (shell_form(), manifest, expected)).into());
}

#[test]
fn a_static_pod_counts_unless_it_is_hidden() {
    let project = Project::new();
    let preload = preload(&project, app(shell_form()));
    for (name, status) in [("app.yaml", 1), (".app.yaml", 0)] {
        let manifest = pod(json!({}), json!({})).to_string();
        let placed = file(&project, &format!("/etc/kubernetes/manifests/{name}"), manifest);
        project.node_recipe(&format!("{preload}\n{placed}"));
        project.run("build").fails(status, &["missing-program: /bin/sh"]);
    }
}

#[test]
fn kubeadms_pods_and_the_sandbox_are_sure_to_start() {
    for (name, program) in
        [("etcd:3.6.6-0", "etcd"), ("coredns/coredns:v1.13.1", "/bin/sh"), ("pause:3.10.1", "/bin/sh")]
    {
        let project = Project::node("");
        let name = format!("registry.k8s.io/{name}");
        pod_image::publish(&project.server, &name, &[app(shell_form())], Family::Docker, gzip);
        let run = project.run("build");
        run.fails(1, &[&format!("error: missing-program: {program} in {name}")]);
        assert_eq!(run.stderr.matches("missing-program").count(), 1, "{}", run.stderr);
    }
}

#[test]
fn an_etcd_that_kubeadm_does_not_run_is_like_any_preload() {
    let project = Project::new();
    pod_image::publish_program(&project.server, "registry.k8s.io/etcd:old", "/elsewhere/etcd");
    assert_clean(&project, "preload = [{ image = 'registry.k8s.io/etcd:old' }]");
}

/// As Docker Hub's official images are: a script as the entry point, more platforms than a node has, attestations.
#[test]
fn a_typical_public_image_passes() {
    let variant = |arch: &str| {
        let machine = if ARCHITECTURES.contains(&arch) { arch } else { "riscv64" };
        let base = Tar::new().executable("bin/busybox", elf::program(machine, arch)).symlink("bin/sh", "/bin/busybox");
        let layers = vec![base.bytes(), Tar::new().executable("docker-entrypoint.sh", "#!/bin/sh\n").bytes()];
        let config = json!({ "Entrypoint": ["/docker-entrypoint.sh"], "Cmd": ["server"] });
        [PodImage { arch: arch.into(), config, layers }, PodImage::attestation(arch)]
    };
    let project = Project::new();
    let variants = ["386", "amd64", "arm", "arm64", "mips64le"].map(variant).concat();
    pod_image::publish(&project.server, "docker.io/library/server:1", &variants, Family::Oci, gzip);
    assert_clean(&project, "platforms = ['amd64', 'arm64']\npreload = [{ image = 'server:1' }]");
}

#[test]
fn a_layer_that_only_containerd_can_unpack_is_a_doubt_and_a_wrong_one_an_error() {
    let project = Project::new();
    let mut image = PodImage::of_program("amd64", "/app", "app");
    image.layers.push(Tar::new().hard_link("again", "app").bytes());
    project.node_recipe(&preload(&project, image.clone()));
    project.build("");
    assert_finds(&project, "oci:out", "warning", "damaged-preload", "could not be checked");

    pod_image::publish(&project.server, "images.test/app:1", &[image], Family::Oci, |_| Tar::new().gzip());
    project.run("lock --update").ok();
    project.run("build").fails(1, &["error: damaged-preload", "diff IDs"]);
}
