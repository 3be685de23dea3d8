//! Where the consumers, the runtimes and the kubelet look in a node. The builder writes there and the checks read there.

pub const KUBERNETES_VERSION: &str = "/kind/version";
pub const NETWORK_MANIFEST: &str = "/kind/manifests/default-cni.yaml";
pub const STORAGE_MANIFEST: &str = "/kind/manifests/default-storage.yaml";
pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
pub const KUBELET_DEFAULTS: &str = "/etc/default/kubelet";
/// Only a node that boots with our own entry point has this.
pub const BOOT_STEPS: &str = "/usr/lib/nodesmith/boot.d";
/// Holds the recipe's `iptables.backend`.
pub const IPTABLES_BACKEND: &str = "/etc/nodesmith/iptables-backend";
/// Comes before kubeadm on the `PATH`, and hands over to it.
pub const KUBEADM_SHIM: &str = "/usr/lib/nodesmith/kubeadm";
/// The `PATH` of a container whose image sets none, and of ours.
pub const SEARCH_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Holds the recipe's `[[manifests]]`, which the first control plane applies in the order of their names.
pub const MANIFESTS: &str = "/usr/share/nodesmith/manifests";
pub const CRI_O_CONFIGS: &str = "/etc/crio/crio.conf.d";
pub const K3S_CONFIG: &str = "/etc/rancher/k3s/config.yaml";
pub const K3S_REGISTRIES: &str = "/etc/rancher/k3s/registries.yaml";
