//! `verify --kind-config` applies a cluster's configuration to an image on paper.

use crate::support::project::Project;
use crate::support::upstream;
use crate::verify::{assert_finds, findings};

const HEADER: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";
const ARGUMENTS: &str = "oci:out --kind-config kind.yaml";
const MIRRORS: &str = r#"
containerdConfigPatches:
- |-
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."localhost:5000"]
    endpoint = ["http://kind-registry:5000"]
"#;

pub const COVERED: &[&str] = &[SOCKET.0, DEV.0, OTHER_VERSION.0, OTHER_API.0, NOT_TOML.0];

/// A rule's id, part of what it says, and a configuration.
type Case = (&'static str, &'static str, &'static str);

const SOCKET: Case = (
    "host-containerd-socket",
    "nodes[1].extraMounts in kind.yaml",
    "nodes: [{role: control-plane}, {extraMounts: [{hostPath: /h, containerPath: /var/run/containerd/}]}]",
);
const DEV: Case = ("host-dev", "console", "nodes: [{extraMounts: [{hostPath: /dev, containerPath: /dev}]}]");
const OTHER_VERSION: Case = ("ignored-containerd-patch", "version 3", "containerdConfigPatches: ['version = 3']");
const OTHER_API: Case = (
    "ignored-kubeadm-patch",
    "kind writes kubeadm.k8s.io/v1beta3",
    "kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiVersion: kubeadm.k8s.io/v1beta4}']",
);
const NOT_TOML: Case = ("bad-patch", "not TOML", "containerdConfigPatches: ['[plugins']");
/// With these, the cluster may well work.
const DOUBTS: [Case; 7] = [
    DEV,
    OTHER_VERSION,
    OTHER_API,
    (
        "ignored-kubeadm-patch",
        "`KubeletConfiguration`?",
        "nodes: [{kubeadmConfigPatches: ['kind: KubletConfiguration']}]",
    ),
    (
        "ignored-kubeadm-patch",
        "kubeadmConfigPatchesJSON6902[0]",
        "kubeadmConfigPatchesJSON6902: [{group: kubeadm.k8s.io, version: v1beta2, kind: InitConfiguration, patch: '[]'}]",
    ),
    ("containerd-config", "short plugin name `cri`", "containerdConfigPatches: ['[plugins.cri.registry]']"),
    ("host-containerd-socket", "/run", "nodes: [{extraMounts: [{hostPath: /h, containerPath: /run}]}]"),
];
const FAILURES: [Case; 6] = [
    SOCKET,
    NOT_TOML,
    (
        "bad-patch",
        "as a list",
        "kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiServer: {extraArgs: [{name: v}]}}']",
    ),
    (
        "bad-patch",
        "cannot apply the step for /gone",
        r#"containerdConfigPatchesJSON6902: ['[{"op": "remove", "path": "/gone"}]']"#,
    ),
    (
        "cri-disabled",
        "containerdConfigPatches in kind.yaml",
        r#"containerdConfigPatchesJSON6902: ['[{"op": "add", "path": "/disabled_plugins", "value": ["cri"]}]']"#,
    ),
    (
        "missing-runtime",
        "`nvidia`",
        r#"containerdConfigPatches: ['plugins."io.containerd.grpc.v1.cri".containerd.default_runtime_name = "nvidia"']"#,
    ),
];

fn built(recipe: &str) -> Project {
    let project = Project::node(recipe);
    project.build("");
    project
}

#[test]
fn each_fault_in_a_configuration_has_its_id() {
    let project = built("");
    for (severity, cases) in [("error", &FAILURES[..]), ("warning", &DOUBTS)] {
        for (id, detail, config) in cases {
            project.write("kind.yaml", format!("{HEADER}{config}"));
            assert_finds(&project, ARGUMENTS, severity, id, detail);
        }
    }
}

#[test]
fn a_cluster_with_its_own_pod_network_can_do_without_the_images() {
    let project = built("check.allow = ['bad-manifest']\nremove.paths = ['/kind/manifests/default-cni.yaml']");
    for (severity, is_disabled) in [("error", false), ("warning", true)] {
        project.write("kind.yaml", format!("{HEADER}networking: {{disableDefaultCNI: {is_disabled}}}"));
        assert_finds(&project, &format!("{ARGUMENTS} --strict"), severity, "bad-manifest", "default-cni.yaml");
    }
}

#[test]
fn common_configurations_pass() {
    let project = built("");
    let rest = r#"
- |-
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.youki]
    runtime_type = "io.containerd.runc.v2"
    options = { BinaryName = "/opt/youki/youki", SystemdCgroup = true }
nodes:
- role: control-plane
  extraMounts:
  - {hostPath: /opt/youki, containerPath: /opt/youki}
  - {hostPath: /dev/kvm, containerPath: /dev/kvm}
  - {hostPath: /run/containerd, containerPath: /host/run/containerd}
- role: worker
  extraMounts:
networking:
kubeadmConfigPatches:
- "{kind: InitConfiguration, nodeRegistration: {kubeletExtraArgs: {v: '4'}}}"
- "{kind: ClusterConfiguration, apiVersion: kubeadm.k8s.io/v1beta3}"
- "{kind: ClusterConfiguration, apiVersion: kubeadm.k8s.io/v1beta4, apiServer: {extraArgs: []}}"
"#;
    project.write("kind.yaml", format!("{HEADER}{}{rest}", MIRRORS.trim_end()));
    assert!(findings(&project.run(&format!("--json verify {ARGUMENTS}")).ok().json(), "warning").is_empty());
}

#[test]
fn a_mirrors_patch_fails_on_the_containerd_that_has_a_default_path_however_the_file_was_saved() {
    let project = Project::node("containerd.version = \"2.2.0\"");
    upstream::containerd(&project.server, "2.2.0");
    project.build("");
    assert_finds(&project, "oci:out", "warning", "known-bad-version", "containerd/issues/12612");
    let config = format!("{HEADER}{MIRRORS}");
    for saved in [config.clone(), format!("\u{feff}{}", config.replace('\n', "\r\n"))] {
        project.write("kind.yaml", saved);
        assert_finds(&project, ARGUMENTS, "error", "mirrors-with-config-path", "containerd 2.2.0");
    }
}

#[test]
fn a_file_that_is_no_configuration_is_bad_usage() {
    let project = Project::new();
    project.run(&format!("verify {ARGUMENTS}")).fails(2, &["kind.yaml"]);
    for (text, problem) in
        [("kind: Pod", "kind: Cluster"), ("", "kind: Cluster"), ("nodes: [", "not a kind configuration")]
    {
        project.write("kind.yaml", text);
        project.run(&format!("verify {ARGUMENTS}")).fails(2, &["kind.yaml", problem]);
    }
}
