//! A project on a machine whose engine and kind are scripts.

use std::fs;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::project::Project;
use crate::support::{digest, files_below};

pub const HEADER: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";
/// As containerd's `internal/cri/instrument` logs it.
pub const SANDBOX_LINE: &str = "level=info msg=\"RunPodSandbox for &PodSandboxMetadata{Name:etcd,}\"\n";

pub struct Machine(pub Project);

impl Deref for Machine {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Machine {
    /// Docker on amd64 and cgroup v2, on which a cluster comes up.
    pub fn new(mut project: Project) -> Self {
        let state = project.path("../state");
        fs::create_dir_all(state.join("clusters")).unwrap();
        project.set_env("STATE", state.to_str().unwrap());
        project.write_executable("../bin/kind", include_str!("kind.sh"));
        let machine = Self(project);
        machine.install("docker", "Docker version 29.1.3, build f52814d");
        machine.docker_info(json!({}));
        machine.node_is_ready("True");
        for (name, content) in [
            ("kind-version", "v0.33.0"),
            ("load-output", "Loaded image: localhost/nodesmith/node:v1.35.4\n"),
            ("inspect.json", &json!([{ "Id": digest(b"the engine's own") }]).to_string()),
            ("journal", SANDBOX_LINE),
            ("node/kind/manifests/default-cni.yaml", "kind: DaemonSet"),
        ] {
            machine.set(name, content);
        }
        for name in ["calls", "before-create", "during-create", "imported", "kubeadm-images"] {
            machine.set(name, "");
        }
        machine
    }

    pub fn node(more: &str) -> Self {
        Self::new(Project::node(more))
    }

    pub fn set(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(&format!("../state/{name}"), content);
    }

    pub fn install(&self, engine: &str, version: &str) {
        self.write_executable(&format!("../bin/{engine}"), include_str!("docker.sh"));
        self.set(&format!("{engine}-version"), format!("{version}\n"));
    }

    pub fn uninstall(&self, program: &str) {
        fs::remove_file(self.path(&format!("../bin/{program}"))).unwrap();
    }

    /// The fields are those of moby's `system.Info`.
    pub fn docker_info(&self, changes: Value) {
        let mut info = json!({
            "OSType": "linux", "Architecture": "x86_64", "MemTotal": 8_u64 << 30,
            "CgroupDriver": "systemd", "CgroupVersion": "2", "MemoryLimit": true, "PidsLimit": true, "CPUShares": true,
            "SecurityOptions": ["name=seccomp,profile=builtin", "name=cgroupns"],
        });
        info.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.set("info.json", info.to_string());
    }

    pub fn node_is_ready(&self, status: &str) {
        let status = json!({
            "conditions": [{ "type": "Ready", "status": status, "message": "cni plugin not initialized" }],
            "nodeInfo": { "containerRuntimeVersion": "containerd://2.2.7" },
        });
        self.set("nodes.json", json!({ "items": [{ "metadata": { "name": "node" }, "status": status }] }).to_string());
    }

    /// The calls to the engine and to kind that start like this.
    pub fn calls(&self, start: &str) -> Vec<String> {
        self.read("../state/calls").lines().filter(|call| call.starts_with(start)).map(str::to_owned).collect()
    }

    pub fn clusters(&self) -> Vec<String> {
        files_below(&self.path("../state/clusters")).into_keys().collect()
    }

    #[track_caller]
    pub fn assert_nothing_was_loaded(&self) {
        assert_eq!([self.calls("docker load"), self.calls("kind create cluster --retain")].concat(), [""; 0]);
        assert_eq!(self.calls("kind delete"), [""; 0]);
    }

    /// `up` with these arguments fails before any download.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, status: i32, parts: &[&str]) {
        self.server.clear_log();
        self.run(&format!("up {arguments}")).fails(status, parts);
        assert_eq!(self.server.paths(), [""; 0]);
        assert!(!self.path("nodesmith.lock").exists());
        self.assert_nothing_was_loaded();
    }
}
