//! The node's own files. Each folder of `base/` is a part: a `part.toml` beside a `rootfs/`.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use include_dir::{Dir, DirEntry, include_dir};
use serde::Deserialize;

static BASE: Dir = include_dir!("$CARGO_MANIFEST_DIR/base");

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
    name: String,
    includes: Vec<String>,
    pub packages: Vec<String>,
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
    pub fn named(name: &str) -> Result<Self> {
        let path = format!("{name}/part.toml");
        let file = BASE.get_file(&path).with_context(|| format!("this nodesmith was built without base/{path}"))?;
        let part =
            toml::from_slice(file.contents()).with_context(|| format!("this nodesmith's base/{path} is faulty"))?;
        Ok(Self { name: name.to_owned(), ..part })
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

/// The parts of an image that starts from Debian: the consumer and the runtime, each after those that it includes.
pub fn of_new_base() -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for name in [CONSUMER, RUNTIME] {
        let part = Part::named(name)?;
        for included in &part.includes {
            if parts.iter().all(|known| known.name != *included) {
                parts.push(Part::named(included)?);
            }
        }
        parts.push(part);
    }
    Ok(parts)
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
            let part = Part::named(folder.path().to_str().unwrap()).unwrap();
            assert!(!part.files().is_empty(), "{}", part.name);
        }
    }
}
