//! Simulates what a cluster's configuration would do to an image.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::containerd::{self, CRI_IMAGES, CRI_RUNTIME, Settings, WHOLE_CRI};
use super::containerd_files::{self, version_of};
use super::knowledge::KIND;
use super::node::Node;
use super::patch;
use super::pods::Need;
use super::{Finding, preloads};
use crate::support::error::Annotate;
use crate::support::places::CONTAINERD_CONFIG;
use crate::support::{files, text, yaml};
use crate::tree::path;

const SOCKET: &str = "/run/containerd/containerd.sock";
const KUBEADM_GROUP: &str = "kubeadm.k8s.io";
const KUBEADM_KINDS: [&str; 3] = ["ClusterConfiguration", "InitConfiguration", "JoinConfiguration"];
/// The other documents that kind writes.
const COMPONENT_KINDS: [(&str, &str); 2] = [
    ("KubeletConfiguration", "kubelet.config.k8s.io/v1beta1"),
    ("KubeProxyConfiguration", "kubeproxy.config.k8s.io/v1alpha1"),
];

pub struct KindConfig {
    file: String,
    cluster: Cluster,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cluster {
    nodes: Vec<ClusterNode>,
    networking: Networking,
    containerd_config_patches: Vec<String>,
    #[serde(rename = "containerdConfigPatchesJSON6902")]
    containerd_json_patches: Vec<String>,
    kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    kubeadm_json_patches: Vec<JsonPatch>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterNode {
    extra_mounts: Vec<Mount>,
    kubeadm_config_patches: Vec<String>,
    #[serde(rename = "kubeadmConfigPatchesJSON6902")]
    kubeadm_json_patches: Vec<JsonPatch>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Networking {
    #[serde(rename = "disableDefaultCNI")]
    disable_default_cni: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    host_path: String,
    container_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JsonPatch {
    group: String,
    version: String,
    kind: String,
}

/// The document that a kubeadm patch is meant for.
struct Target {
    key: String,
    kind: String,
    /// Empty if the patch is for any version.
    api_version: String,
    lists_arguments: bool,
}

impl Cluster {
    fn parse(text: &str) -> Result<Self> {
        let mut document = yaml::documents(text)?.into_iter().next().unwrap_or(Value::Null);
        ensure!(document.get("kind").is_some_and(|kind| kind == "Cluster"), "it lacks `kind: Cluster`");
        drop_nulls(&mut document);
        Ok(serde_json::from_value(document)?)
    }
}

/// To kind, a key without a value is as good as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(table) => {
            table.retain(|_, value| !value.is_null());
            table.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl KindConfig {
    pub fn read(file: &Path) -> Result<Self> {
        Self::parse(&file.display().to_string(), &files::read_text(file).bad_input()?)
    }

    /// `name` is what findings call the file.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let cluster =
            Cluster::parse(text).with_context(|| format!("{name} is not a kind configuration")).bad_input()?;
        Ok(Self { file: name.to_owned(), cluster })
    }

    pub fn has_pod_network(&self) -> bool {
        !self.cluster.networking.disable_default_cni
    }

    pub(super) fn check(&self, node: &Node) -> Result<Vec<Finding>> {
        let mut findings = self.containerd_patches(node)?;
        findings.extend(self.mounts(node));
        findings.extend(self.kubeadm_patches(node));
        Ok(findings)
    }

    fn at(&self, key: &str) -> String {
        format!("{key} in {}", self.file)
    }

    fn mounts(&self, image: &Node) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, node) in self.cluster.nodes.iter().enumerate() {
            for Mount { host_path, container_path } in &node.extra_mounts {
                let target = path::normalize(container_path).unwrap_or_default().replace("/var/run", "/run");
                let (id, effect) = match target.as_str() {
                    "/dev" => ("host-dev", "the node's systemd takes over the host's console and terminals"),
                    "" | "/" => continue,
                    target if path::is_at_or_below(SOCKET, target) => {
                        ("host-containerd-socket", "the kubelet cannot reach the node's own containerd")
                    }
                    _ => continue,
                };
                let cause = format!("the host's {host_path} is mounted on {container_path}, so {effect}");
                // In a mounted directory containerd may still make its socket, but our entrypoint refuses to try.
                let stops = target == SOCKET || (image.facts.has_our_base && target == path::parent(SOCKET));
                findings
                    .push(Finding::new(id, self.at(&format!("nodes[{index}].extraMounts")), cause).warning_if(!stops));
            }
        }
        findings
    }

    fn containerd_patches(&self, node: &Node) -> Result<Vec<Finding>> {
        let mounted: Vec<&str> = self
            .cluster
            .nodes
            .iter()
            .flat_map(|node| &node.extra_mounts)
            .map(|mount| mount.container_path.as_str())
            .collect();
        if mounted.iter().any(|mount| path::is_at_or_below(CONTAINERD_CONFIG, mount)) {
            let finding = Finding::new(
                "containerd-config",
                self.at("extraMounts"),
                format!("a file of the host replaces {CONTAINERD_CONFIG}"),
            );
            return Ok(vec![finding.unchecked("boot the cluster with `nodesmith test --kind-config`")]);
        }
        let Ok(original) = containerd_files::read(node.tree, CONTAINERD_CONFIG)? else { return Ok(Vec::new()) };
        let (patched, mut findings) = self.patch_containerd(node, original.clone());

        let before = containerd::check_document(node, original.clone(), &mounted)?;
        let mut after = containerd::check_document(node, patched.clone(), &mounted)?;
        let pause = |document| {
            let settings = Settings::load(node.tree, document, node.release("containerd"), &mounted)?;
            anyhow::Ok(settings.ok().and_then(|settings| settings.pause_image()))
        };
        if let Some(name) = pause(patched)?.filter(|name| pause(original).is_ok_and(|old| old.as_ref() != Some(name))) {
            after.extend(preloads::missing(node, vec![Need::pause(name)]));
        }
        for finding in after.into_iter().filter(|finding| !before.contains(finding)) {
            let cause = if finding.path == CONTAINERD_CONFIG {
                finding.cause
            } else {
                format!("{}: {}", finding.path, finding.cause)
            };
            findings.push(Finding { path: self.at("containerdConfigPatches"), cause, ..finding });
        }
        Ok(findings)
    }

    fn patch_containerd(&self, node: &Node, mut document: Value) -> (Value, Vec<Finding>) {
        let version = version_of(&document).unwrap_or(1);
        let release = node.release("containerd");
        let patches = self.cluster.containerd_config_patches.iter().map(|text| toml::from_str::<Value>(text));
        let patches: Vec<_> = patches.collect();
        // Giving a patch once for each version is the way to serve several images.
        let has_own_version = patches.iter().flatten().any(|patch| version_of(patch) == Some(version));
        let mut findings = Vec::new();
        for (index, patch) in patches.into_iter().enumerate() {
            let mut report = |id, cause| {
                findings.push(Finding::new(id, self.at(&format!("containerdConfigPatches[{index}]")), cause))
            };
            match patch {
                Err(error) => report("bad-patch", format!("it is not TOML: {}", error.message())),
                Ok(patch) => match version_of(&patch).filter(|own| *own != version) {
                    Some(_) if has_own_version => {}
                    Some(own) => report(
                        "ignored-containerd-patch",
                        format!(
                            "it has version {own} and the image {version}: kind skips it from v0.32.0, and before that relabels the file"
                        ),
                    ),
                    None => {
                        let plugins = [CRI_IMAGES, CRI_RUNTIME, WHOLE_CRI].into_iter();
                        let mut set = plugins
                            .filter(|plugin| patch.get("plugins").is_some_and(|plugins| plugins.get(plugin).is_some()));
                        if let Some(plugin) = set.find(|plugin| !containerd::reads_plugin(plugin, version, release)) {
                            report(
                                "ignored-containerd-patch",
                                format!(
                                    "this containerd does not take CRI's settings from {plugin} in a file of version {version}"
                                ),
                            );
                        }
                        json_patch::merge(&mut document, &patch);
                    }
                },
            }
        }
        for (index, text) in self.cluster.containerd_json_patches.iter().enumerate() {
            if let Err(error) = patch::apply(&mut document, text) {
                findings.push(Finding::new(
                    "bad-patch",
                    self.at(&format!("containerdConfigPatchesJSON6902[{index}]")),
                    format!("{error:#}"),
                ));
            }
        }
        (document, findings)
    }

    fn kubeadm_patches(&self, node: &Node) -> Vec<Finding> {
        let cluster = &self.cluster;
        let of_nodes = cluster.nodes.iter().enumerate();
        let lists = of_nodes.map(|(index, node)| {
            (format!("nodes[{index}]."), &node.kubeadm_config_patches, &node.kubeadm_json_patches)
        });
        let mut findings = Vec::new();
        for (prefix, merges, json) in
            lists.chain([(String::new(), &cluster.kubeadm_config_patches, &cluster.kubeadm_json_patches)])
        {
            let mut targets = Vec::new();
            for (index, text) in merges.iter().enumerate() {
                let key = self.at(&format!("{prefix}kubeadmConfigPatches[{index}]"));
                match yaml::documents::<Value>(text) {
                    Ok(documents) => targets.extend(documents.iter().map(|document| Target::of_merge(&key, document))),
                    Err(error) => findings.push(Finding::new("bad-patch", key, format!("it is not YAML: {error}"))),
                }
            }
            targets.extend(json.iter().enumerate().map(|(index, patch)| Target {
                key: self.at(&format!("{prefix}kubeadmConfigPatchesJSON6902[{index}]")),
                kind: patch.kind.clone(),
                api_version: format!("{}/{}", patch.group, patch.version).trim_matches('/').to_owned(),
                lists_arguments: false,
            }));
            findings.extend(targets.iter().filter_map(|target| target.check(node, &targets)));
        }
        findings
    }
}

impl Target {
    fn of_merge(key: &str, document: &Value) -> Self {
        let field = |name| document.get(name).and_then(Value::as_str).unwrap_or_default().to_owned();
        let arguments = [
            "/apiServer/extraArgs",
            "/controllerManager/extraArgs",
            "/scheduler/extraArgs",
            "/etcd/local/extraArgs",
            "/nodeRegistration/kubeletExtraArgs",
        ];
        let lists_arguments = arguments.iter().any(|pointer| document.pointer(pointer).is_some_and(Value::is_array));
        Self { key: key.to_owned(), kind: field("kind"), api_version: field("apiVersion"), lists_arguments }
    }

    fn applies_to(&self, api_version: &str) -> bool {
        self.api_version.is_empty() || path::is_at_or_below(api_version, &self.api_version)
    }

    fn check(&self, node: &Node, siblings: &[Target]) -> Option<Finding> {
        let finding = |cause| Finding::new("ignored-kubeadm-patch", &self.key, cause);
        let written: BTreeSet<String> = if KUBEADM_KINDS.contains(&self.kind.as_str()) {
            let Some(release) = node.release("kubernetes") else {
                return Some(
                    finding("the image has no Kubernetes version".to_owned()).unchecked("verify a node image"),
                );
            };
            let versions = KIND.kubeadm_api.iter().filter(|(_, range)| range.contains(release));
            versions.map(|(version, _)| format!("{KUBEADM_GROUP}/{version}")).collect()
        } else if let Some((_, version)) = COMPONENT_KINDS.iter().find(|(kind, _)| *kind == self.kind) {
            [(*version).to_owned()].into()
        } else {
            let kinds: Vec<&str> = KUBEADM_KINDS.into_iter().chain(COMPONENT_KINDS.map(|(kind, _)| kind)).collect();
            let cause =
                format!("kind writes no document of the kind `{}`, and skips the patch without a word", self.kind);
            return Some(finding(cause).with_fix(text::choose_from(&self.kind, &kinds)));
        };

        let too_old = |version: &&String| {
            self.lists_arguments && self.applies_to(version) && version.as_str() < "kubeadm.k8s.io/v1beta4"
        };
        if let Some(version) = written.iter().find(too_old) {
            let cause =
                format!("it gives arguments as a list, which kubeadm rejects in the {version} that kind may write");
            let finding = Finding::new("bad-patch", &self.key, cause).warning_if(written.len() > 1);
            return Some(finding.with_fix("write them as a map, which kind converts where it needs a list"));
        }
        // Giving a patch once for each version is the way to serve several images.
        let twins = || siblings.iter().filter(|other| other.kind == self.kind && !other.api_version.is_empty());
        let is_served = |version: &&String| self.applies_to(version) || twins().any(|twin| twin.applies_to(version));
        let unserved: Vec<&String> = written.iter().filter(|version| !is_served(version)).collect();
        let depends_on_kind = unserved.len() < written.len();
        let writer = if depends_on_kind { "some releases of kind write" } else { "kind writes" };
        let cause = format!(
            "it is for {}, but {writer} {} for this image, and it is skipped without a word",
            self.api_version,
            text::list(&unserved)
        );
        (!unserved.is_empty()).then(|| finding(cause))
    }
}
