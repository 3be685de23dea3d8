//! The node's own files. Each folder of `base/` is a part: a `part.toml` beside a `rootfs/`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use include_dir::{Dir, DirEntry, include_dir};
use serde::Deserialize;

use crate::support::embedded;

static BASE: Dir = include_dir!("$CARGO_MANIFEST_DIR/base");
static PARTS: LazyLock<Vec<Part>> = LazyLock::new(|| BASE.dirs().filter_map(Part::read).collect());

pub const IPTABLES_WRAPPER: &str = include_str!("../base/common/iptables-wrapper");
pub const CONTAINERD_CONFIG: &str = include_str!("../base/containerd/config.toml");
/// Ours, and that of every upstream component.
pub const APACHE_LICENSE: &str = include_str!("../LICENSE");

const CONSUMER: &str = "kind";
const RUNTIME: &str = "containerd";

/// docs/node.md describes the keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Part {
    #[serde(skip)]
    pub name: String,
    includes: Vec<String>,
    pub packages: Vec<String>,
    /// What its scripts run, by the Debian package that provides it.
    pub programs: BTreeMap<String, Vec<String>>,
    /// The same, for programs that only some nodes run, or that a node can boot without.
    pub occasional_programs: BTreeMap<String, Vec<String>>,
    pub enable: Vec<String>,
    pub disable: Vec<String>,
    pub mask: Vec<String>,
    pub drop_setuid: Vec<String>,
    pub directories: Vec<String>,
    pub links: BTreeMap<String, String>,
    pub image: ImageSettings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ImageSettings {
    pub entrypoint: Option<Vec<String>>,
    pub env: Vec<String>,
    pub stop_signal: Option<String>,
}

impl Part {
    fn read(folder: &Dir) -> Option<Self> {
        let (name, path) = (folder.path().to_str()?.to_owned(), folder.path().join("part.toml"));
        Some(Self { name, ..embedded::parse(&format!("base/{}", path.display()), BASE.get_file(&path)?.contents()) })
    }

    pub fn named(name: &str) -> &'static Self {
        let found = all().iter().find(|part| part.name == name);
        found.unwrap_or_else(|| embedded::faulty(&format!("base/{name}/part.toml"), &"it is missing"))
    }

    /// Every file of its `rootfs/`, by its path in the image.
    pub fn files(&self) -> Vec<(String, &'static [u8])> {
        let mut files = Vec::new();
        let rootfs = BASE.get_dir(format!("{}/rootfs", self.name));
        let mut pending: Vec<&DirEntry> = rootfs.into_iter().flat_map(Dir::entries).collect();
        while let Some(entry) = pending.pop() {
            pending.extend(entry.children());
            // A file manager or editor may leave hidden files in a checkout, and they must not change the digest.
            let path: String = entry.path().iter().skip(2).map(|part| format!("/{}", part.to_string_lossy())).collect();
            files.extend(entry.as_file().filter(|_| !path.contains("/.")).map(|file| (path, file.contents())));
        }
        files.sort();
        files
    }
}

pub fn all() -> &'static [Part] {
    &PARTS
}

/// The parts of an image that starts from Debian: the consumer and the runtime, each after those that it includes.
pub fn of_new_base() -> Vec<&'static Part> {
    let mut seen = BTreeSet::new();
    let names =
        [CONSUMER, RUNTIME].map(Part::named).into_iter().flat_map(|part| part.includes.iter().chain([&part.name]));
    names.filter(|name| seen.insert(*name)).map(|name| Part::named(name)).collect()
}

/// One of the consumer's add-ons.
pub fn manifest(name: &str) -> Option<&'static str> {
    BASE.get_file(format!("{CONSUMER}/manifests/{name}.yaml"))?.contents_utf8()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_folder_is_a_part_with_files() {
        for folder in BASE.dirs() {
            let part = Part::named(folder.path().to_str().unwrap());
            assert!(!part.files().is_empty(), "{}", part.name);
        }
    }
}
