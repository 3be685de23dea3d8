//! What is known about upstream releases, from `recipes/`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Severity;
use crate::components;
use crate::facts::{Range, Release, Releases};

pub static KIND: LazyLock<Kind> =
    LazyLock::new(|| toml::from_str(include_str!("../../recipes/data/kind.toml")).unwrap_or_default());
pub static CONTAINERD: LazyLock<Containerd> =
    LazyLock::new(|| toml::from_str(include_str!("../../recipes/data/containerd.toml")).unwrap_or_default());

/// Every component's releases, and pairs of releases, that are known to misbehave in a node.
pub fn known_bad() -> Result<Vec<Bad>> {
    let entries =
        components::all().iter().flat_map(|component| component.known_bad.iter().map(|bad| (component.name, bad)));
    entries
        .map(|(name, bad)| bad.clone().try_into().with_context(|| format!("recipes/components/{name}.toml is faulty")))
        .collect()
}

/// A range for each of some components.
#[derive(Debug, Default, Deserialize)]
pub struct Condition(pub BTreeMap<String, Range>);

impl Condition {
    pub fn holds(&self, releases: &Releases) -> bool {
        self.0.iter().all(|(name, range)| releases.get(name.as_str()).is_some_and(|release| range.contains(*release)))
    }

    /// Like [`Self::holds`], but a component whose release is unknown may be in its range.
    pub fn may_hold(&self, releases: &Releases) -> bool {
        self.0.iter().all(|(name, range)| releases.get(name.as_str()).is_none_or(|release| range.contains(*release)))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Kind {
    pub base_programs: Vec<String>,
    pub kubernetes_programs: Vec<String>,
    pub occasional_programs: Vec<String>,
    pub systemd_cgroups: Range,
    pub pod_commands: BTreeMap<String, String>,
    pub kubeadm_api: BTreeMap<String, Range>,
    pub oldest: Vec<OldestKind>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct OldestKind {
    pub kind: String,
    #[serde(default, skip_serializing)]
    pub(super) when: Condition,
    /// Whether it concerns only nodes that boot through our entry point.
    #[serde(default, rename = "our-base", skip_serializing)]
    pub(super) our_base: bool,
    pub reason: String,
    pub source: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Bad {
    pub when: Condition,
    #[serde(default)]
    pub kubelet_flags: Vec<String>,
    pub severity: Severity,
    pub cause: String,
    pub fix: String,
    pub source: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Containerd {
    surveyed: Range,
    pub config_versions: BTreeMap<String, Range>,
    pub split_cri_plugin: Range,
    pub no_short_plugin_names: Range,
    pub migrates_each_file: Range,
    pub no_newer_imports: Range,
    pub tells_cgroup_driver: Condition,
    pub default_config_path: Range,
    pub literal_sandbox_name: Range,
    pub snapshotters: Vec<String>,
}

impl Containerd {
    pub fn is_surveyed(&self, release: Option<Release>) -> bool {
        release.is_some_and(|release| self.surveyed.contains(release))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_parses_and_names_only_components_whose_version_is_read() {
        let kind: Kind = toml::from_str(include_str!("../../recipes/data/kind.toml")).unwrap();
        toml::from_str::<Containerd>(include_str!("../../recipes/data/containerd.toml")).unwrap();
        components::validate().unwrap();
        let known = known_bad().unwrap();
        let conditions = kind.oldest.iter().map(|entry| &entry.when).chain(known.iter().map(|entry| &entry.when));
        for name in conditions.flat_map(|condition| condition.0.keys()) {
            assert!(!components::get(name).unwrap().stamped.is_empty(), "{name}");
        }
    }
}
