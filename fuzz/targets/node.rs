//! The files of a finished node that the checks read.

use super::documents::description;
use super::parser::{Parser, Scratch};
use crate::check::{self, Finding, Subject};
use crate::image::spec::Config;
use crate::plan::description;
use crate::store::Store;
use crate::support::places::{CONTAINERD_CONFIG, KUBELET_DEFAULTS, KUBERNETES_VERSION, NETWORK_MANIFEST};
use crate::tree::Tree;

const CONTAINERD: &str = include_str!("../../base/containerd/config.toml");
const UNIT: &str = "/etc/systemd/system/kubelet.service";

pub fn target(scratch: &Scratch) -> Vec<Parser> {
    let node = small_node(&scratch.store());
    let file = |path: &'static str, seeds: &[&str]| {
        let node = node.clone();
        Parser::of_bytes(seeds, move |bytes| {
            let mut tree = node.clone();
            tree.write(path, bytes, 0o755).unwrap();
            is_readable(&tree, check::run)
        })
    };
    let unit = "[Service]\nConditionPathExists=|/a\nExecStartPre=-/a\nExecStart=@\"/b c\" \\\n d\nEnvironmentFile=/e\n";
    let newer = "version = 3\nimports = ['*.toml']\ndisabled_plugins = ['cri']\n\
        [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.a]\nruntime_type = 'io.containerd.a.v1'\n";
    vec![
        file(UNIT, &[unit]),
        file(CONTAINERD_CONFIG, &[CONTAINERD, newer]),
        file(NETWORK_MANIFEST, &[include_str!("../seeds/pod.yaml")]),
        file(KUBELET_DEFAULTS, &[include_str!("../../base/kind/rootfs/etc/default/kubelet")]),
        file(KUBERNETES_VERSION, &["v1.36.0-rc.1\n"]),
        file("/usr/bin/kubeadm", &["#!/usr/bin/env -S sh -e\n"]),
        file(description::PATH, &[&description()]),
    ]
}

pub fn small_node(store: &Store) -> Tree {
    let mut tree = Tree::new(store);
    tree.write(KUBERNETES_VERSION, "v1.35.4", 0o644).unwrap();
    tree.write(CONTAINERD_CONFIG, CONTAINERD, 0o644).unwrap();
    tree.symlink("/etc/systemd/system/multi-user.target.wants/kubelet.service", UNIT).unwrap();
    tree
}

pub fn is_readable(tree: &Tree, check: impl Fn(&Subject) -> anyhow::Result<Vec<Finding>>) -> bool {
    let subject = Subject { platform: "amd64".parse().unwrap(), tree, config: &Config::default(), tags: &[] };
    check(&subject).is_ok_and(|found| !found.iter().any(|it| it.cause.starts_with("it is not TOML")))
}
