//! Files that belong to one running node, and not in an image that many nodes start from.

use anyhow::Result;

use super::node::Node;
use super::{Finding, manifests};

const CNI_CONFIGS: [&str; 3] = ["/etc/cni/net.d/*.conf", "/etc/cni/net.d/*.conflist", "/etc/cni/net.d/*.json"];
const IDENTITIES: [(&str, &str); 7] = [
    ("/etc/machine-id", "machine id"),
    ("/var/lib/dbus/machine-id", "machine id"),
    ("/var/lib/nodesmith/identity/machine-id", "machine id"),
    ("/var/lib/systemd/random-seed", "random seed"),
    ("/etc/ssh/ssh_host_*_key", "SSH host key"),
    ("/etc/kubernetes/kubelet.conf", "kubelet credentials"),
    ("/var/lib/kubelet/pki/*", "kubelet key"),
];

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let tree = node.tree;
    let cause = "containerd uses it until the pod network writes its own, so pods on a new node get the wrong network";
    let configs = CNI_CONFIGS.iter().flat_map(|pattern| tree.glob(pattern));
    // Beside another pod network, or none, it may be the very configuration that is meant.
    let may_be_meant = !manifests::has_known_network(tree)?;
    let mut findings: Vec<Finding> =
        configs.map(|path| Finding::new("leftover-cni-config", path, cause).warning_if(may_be_meant)).collect();

    let script =
        node.container.entrypoint.first().filter(|path| tree.file(path).is_some_and(|file| file.elf_machine.is_none()));
    let entrypoint = script.map(|path| tree.read_text(path)).transpose()?.flatten().unwrap_or_default();
    for (pattern, what) in IDENTITIES {
        // kind's own images hold a machine id, which their entrypoint replaces.
        let baked = tree.glob(pattern).into_iter().filter(|path| !entrypoint.contains(path));
        for path in baked.filter(|path| tree.entry(path).is_some_and(|entry| entry.as_file().is_some())) {
            if !matches!(tree.read_text(path)?.unwrap_or_default().trim(), "" | "uninitialized") {
                findings.push(Finding::new(
                    "baked-identity",
                    path,
                    format!("every node would start with the same {what}"),
                ));
            }
        }
    }
    Ok(findings)
}
