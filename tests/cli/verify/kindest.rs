//! An image in the shape of `kindest/node` has no error. The shape is that of `images/base/` and `pkg/build/nodeimage/`
//! in kubernetes-sigs/kind; the files hold only what a rule could read.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::findings;
use crate::support::archive::{Tar, gzip};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::Project;
use crate::verify_elf::{Elf, stamped};

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

fn dynamic(stamp: Option<&str>) -> Vec<u8> {
    Elf { interpreter: Some(LOADER), needs: &[("libc.so.6", "GLIBC_2.34")], stamp, ..Elf::default() }.amd64()
}

/// Debian with a merged `/usr`, as apt leaves it: alternatives chosen, and a machine id and an iSCSI name made.
fn debian() -> Tar {
    let merged = |tar: Tar, name: &str| tar.directory(&format!("usr/{name}/")).symlink(name, &format!("usr/{name}"));
    let mut tar = (["bin", "lib", "lib64", "sbin"].into_iter().fold(Tar::new(), merged))
        .executable("usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", Elf::default().amd64())
        .symlink("usr/lib64/ld-linux-x86-64.so.2", "../lib/x86_64-linux-gnu/ld-linux-x86-64.so.2")
        .executable("usr/lib/x86_64-linux-gnu/libc.so.6", Elf { defines: Some("GLIBC_2.34"), ..Elf::default() }.amd64())
        .executable("usr/lib/systemd/systemd", dynamic(None))
        .symlink("usr/sbin/init", "/usr/lib/systemd/systemd")
        .symlink("usr/bin/sh", "dash")
        .file("etc/machine-id", "0123456789abcdef0123456789abcdef\n")
        .symlink("var/lib/dbus/machine-id", "/etc/machine-id")
        .file("etc/iscsi/initiatorname.iscsi", "InitiatorName=iqn.1993-08.org.debian:01:0123456789ab\n");
    for name in ["bash", "cat", "cp", "dash", "journalctl", "mkdir", "pgrep", "systemctl", "tar"] {
        tar = tar.executable(&format!("usr/bin/{name}"), dynamic(None));
    }
    for backend in ["legacy", "nft"] {
        tar = tar.executable(&format!("usr/sbin/xtables-{backend}-multi"), dynamic(None));
    }
    for (family, action) in ["iptables", "ip6tables"].map(|it| ["", "-save", "-restore"].map(|to| (it, to))).concat() {
        tar = (tar.symlink(&format!("usr/sbin/{family}-nft{action}"), "xtables-nft-multi"))
            .symlink(&format!("usr/sbin/{family}-legacy{action}"), "xtables-legacy-multi")
            .symlink(&format!("etc/alternatives/{family}{action}"), &format!("/usr/sbin/{family}-nft{action}"))
            .symlink(&format!("usr/sbin/{family}{action}"), &format!("/etc/alternatives/{family}{action}"));
    }
    tar
}

/// `images/base/files/etc/systemd/system/`, with what the Dockerfile enables and masks.
fn with_units(mut tar: Tar) -> Tar {
    for (unit, is_enabled, text) in [
        ("containerd", true, "[Service]\nExecStartPre=-/sbin/modprobe overlay\nExecStart=/usr/local/bin/containerd"),
        ("containerd-fuse-overlayfs", false, "[Service]\nExecStart=/usr/local/bin/containerd-fuse-overlayfs-grpc a b"),
        (
            "kubelet",
            true,
            "[Unit]\nConditionPathExists=/var/lib/kubelet/config.yaml\n[Service]\nExecStart=/usr/bin/kubelet",
        ),
        ("undo-mount-hacks", true, "[Service]\nExecStart=/kind/bin/undo-mount-hacks.sh"),
    ] {
        let file = format!("/etc/systemd/system/{unit}.service");
        tar = tar.file(&file[1..], text);
        if is_enabled {
            tar = tar.symlink(&format!("etc/systemd/system/multi-user.target.wants/{unit}.service"), &file);
        }
    }
    let flags =
        "[Service]\nEnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env\nExecStart=\nExecStart=/usr/bin/kubelet $A";
    tar.file("etc/systemd/system/kubelet.service.d/10-kubeadm.conf", flags)
        .file(
            "etc/systemd/system/kubelet.service.d/11-kind.conf",
            "[Service]\nExecStartPre=/bin/sh -euc \"true; true\"",
        )
        .symlink("etc/systemd/system/systemd-binfmt.service", "/dev/null")
}

/// The settings of `images/base/files/etc/containerd/config.toml`.
fn containerd_config() -> String {
    let handler = json!({
        "runtime_type": "io.containerd.runc.v2",
        "base_runtime_spec": "/etc/containerd/cri-base.json",
        "options": { "SystemdCgroup": true },
    });
    let runtimes = json!({ "runc": handler, "test-handler": handler });
    let cri = json!({
        "sandbox_image": "registry.k8s.io/pause:3.10",
        "containerd": { "snapshotter": "overlayfs", "default_runtime_name": "runc", "runtimes": runtimes },
    });
    let proxies = json!({ "fuse-overlayfs": { "type": "snapshot" } });
    toml::to_string(&json!({ "version": 2, "proxy_plugins": proxies, "plugins": { "io.containerd.grpc.v1.cri": cri } }))
        .unwrap()
}

/// `images/base/Dockerfile`, which ends by flattening all into one layer. It builds CNI's plugins without a version.
fn base(containerd: &str) -> Tar {
    let mut tar = (with_units(debian()).file("LICENSES/*", "About these.\n"))
        .executable("usr/local/bin/entrypoint", "#!/bin/bash\nrm /etc/machine-id\n")
        .executable("usr/local/bin/clean-install", "#!/bin/sh\n")
        .executable("kind/bin/undo-mount-hacks.sh", "#!/bin/bash\n")
        .executable("usr/local/bin/containerd", dynamic(Some(containerd)))
        .executable("usr/local/bin/ctr", dynamic(Some(containerd)))
        .executable("usr/local/bin/containerd-shim-runc-v2", stamped(containerd))
        .executable("usr/local/bin/containerd-fuse-overlayfs-grpc", dynamic(None))
        .executable("usr/local/bin/crictl", stamped("v1.36.0"))
        .executable("usr/local/sbin/runc", dynamic(Some("1.4.3")))
        .file("etc/containerd/config.toml", containerd_config())
        .file("etc/containerd/cri-base.json", "{}")
        .file("etc/default/kubelet", "KUBELET_EXTRA_ARGS=--runtime-cgroups=/system.slice/containerd.service")
        .directory("etc/kubernetes/manifests/");
    for plugin in ["host-local", "loopback", "portmap", "ptp"] {
        tar = tar.executable(&format!("opt/cni/bin/{plugin}"), Elf::default().amd64());
    }
    tar
}

/// As `const_cni.go` has it: a template with an unquoted field, whose first document is only comments.
const NETWORK: &str = "
# would you kindly template this file
# would you kindly patch this file
---
apiVersion: apps/v1
kind: DaemonSet
spec:
  template:
    spec:
      containers:
      - image: docker.io/kindest/kindnetd:v20260820-69b56db7
        env:
        - name: POD_SUBNET
          value: {{ .PodSubnet }}
---
";

/// What `buildcontext.go` commits on top. containerd has unpacked the images, and keeps their names in its database.
fn kubernetes(version: &str) -> Tar {
    let container =
        json!({ "image": "docker.io/kindest/local-path-provisioner:1", "command": ["local-path-provisioner"] });
    let storage = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "spec": { "template": { "spec": { "containers": [container] } } } });
    let snapshot = "var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/1/fs";
    (Tar::new().file("kind/version", version))
        .executable("usr/bin/kubeadm", stamped(version))
        .executable("usr/bin/kubectl", stamped(version))
        .executable("usr/bin/kubelet", dynamic(Some(version)))
        .file("kind/manifests/default-cni.yaml", NETWORK)
        .file("kind/manifests/default-storage.yaml", storage.to_string())
        .file("var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db", "bolt")
        .executable(&format!("{snapshot}/pause"), Elf::default().amd64())
}

fn ids(report: &Value, severity: &str) -> String {
    let ids: BTreeSet<_> = findings(report, severity).iter().map(|finding| finding["id"].as_str().unwrap()).collect();
    Vec::from_iter(ids).join(" ")
}

#[test]
fn kinds_own_node_and_base_images_have_no_error() {
    let project = Project::new();
    let config = json!({
        "Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"],
        "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "container=docker", "HTTP_PROXY="],
        "StopSignal": "SIGRTMIN+3",
    });
    let images_unchecked = "missing-image missing-pause";
    for (name, layers, warned, unchecked) in [
        ("base:v20260820-69b56db7", vec![base("v2.3.4")], "baked-identity", ""),
        ("node:v1.37.0", vec![base("v2.3.4"), kubernetes("v1.37.0")], "baked-identity", images_unchecked),
        (
            "node:v1.35.0",
            vec![base("v2.2.0"), kubernetes("v1.35.0")],
            "baked-identity known-bad-version",
            images_unchecked,
        ),
        // The containerd of kind v0.17.0.
        (
            "node:v1.26.0",
            vec![base("v1.6.9"), kubernetes("v1.26.0")],
            "baked-identity known-bad-version",
            images_unchecked,
        ),
    ] {
        let (name, layers) = (format!("docker.io/kindest/{name}"), layers.into_iter().map(Tar::bytes).collect());
        let image = PodImage { arch: "amd64".into(), config: config.clone(), layers };
        pod_image::publish(&project.server, &name, &[image, PodImage::attestation("amd64")], Family::Oci, gzip);
        let report = project.run(&format!("--json verify {name}")).ok().json();
        assert_eq!(["error", "warning", "unchecked"].map(|it| ids(&report, it)), ["", warned, unchecked], "{report:#}");
    }
}
