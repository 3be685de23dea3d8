//! What a part says of itself if it is a consumer or a runtime.

use serde::Deserialize;

/// A tool that boots the image.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Consumer {
    /// An image with any of these files is for this consumer.
    pub recognised_by: Vec<String>,
    /// The consumer's own image, which has Kubernetes. Without it, a node starts from Debian.
    pub base_image: Option<String>,
    /// What follows the `+` in the versions of its own releases.
    pub release_mark: Option<String>,
    /// The command that a user runs with an image, where `{image}`, `{kubernetes}` and `{runtime}` are filled in.
    pub command: String,
    /// The same for an image without Kubernetes.
    pub base_command: Option<String>,
    pub version_file: String,
    /// Captures the version, if the file holds more.
    pub version_pattern: Option<String>,
    pub kubeadm: bool,
    /// Whether it configures and starts the runtime and the kubelet itself.
    pub starts_units: bool,
    /// Whether it applies the image's network and storage manifests. Otherwise it has defaults of its own.
    pub applies_add_ons: bool,
    /// Written into the network manifest, for a consumer that would not fill it in.
    pub pod_subnet: Option<String>,
    /// Parts that are added on any base.
    pub adds: Vec<String>,
    pub adds_with_kubernetes: Vec<String>,
    /// The directory from which it imports image archives. Without it, our first boot imports layouts.
    pub archives: Option<String>,
    /// The directory of the recipe's manifests.
    pub manifests: String,
    pub cni_configs: Vec<String>,
    /// It renames each CNI configuration that has one of these words in its name.
    pub disables_cni_configs: Vec<String>,
    /// The programs that it runs in a node.
    pub needs: Vec<String>,
    pub needs_with_kubernetes: Vec<String>,
    pub may_need: Vec<String>,
    pub checks: Vec<Check>,
}

/// A container runtime.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Runtime {
    pub recognised_by: Vec<String>,
    /// For a runtime that is built into a consumer: the value of a recipe's `runtime` that means it.
    pub stands_for: Option<String>,
    pub config: ConfigFormat,
    pub unit: Option<String>,
    /// The components that only a node with this runtime gets.
    pub components: Vec<String>,
    pub adds: Vec<String>,
    pub needs: Vec<String>,
    pub imports_with: Vec<String>,
    pub checks: Vec<Check>,
    pub probes: Probes,
}

/// The files to which a recipe's mirrors and handlers are written.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfigFormat {
    #[default]
    Containerd,
    CriO,
    K3s,
}

/// The groups of rules that apply only to some nodes.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    AddOns,
    Containerd,
    Crictl,
    CriO,
    Iptables,
    K3s,
    Units,
}

/// How to question the runtime of a running node.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Probes {
    /// Prints the name of each image.
    pub images: Vec<String>,
    /// Prints a table whose second column is the sandbox image.
    pub sandboxes: Vec<String>,
    /// A script that prints the process of the container `$1`.
    pub process: String,
    /// Captures the image's name in the log line of a pull.
    pub pull: String,
    /// Logged for every pod, at the level at which pulls are.
    pub sandbox_started: String,
}
