//! Lays a directory of `base/` over the node, with what `base/layout.toml` says about it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::tree::Tree;
use crate::{debian, embedded};

const SETUID: u32 = 0o4000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Layout {
    enable: Vec<String>,
    disable: Vec<String>,
    mask: Vec<String>,
    drop_setuid: Vec<String>,
    directories: Vec<String>,
    remove: Vec<String>,
    links: BTreeMap<String, String>,
}

pub fn apply(tree: &mut Tree, name: &str) -> Result<()> {
    let layout = toml::from_str::<BTreeMap<String, Layout>>(embedded::LAYOUT)?.remove(name).unwrap_or_default();
    for path in &layout.remove {
        tree.remove(path);
    }
    for (path, content) in embedded::overlay(name) {
        // The checkout's own modes would differ from host to host.
        tree.write(&path, content, if content.starts_with(b"#!") { 0o755 } else { 0o644 })?;
    }
    for path in &layout.drop_setuid {
        if let Some(entry) = tree.resolve(path).and_then(|path| tree.entry_mut(&path)) {
            entry.mode &= !SETUID;
        }
    }
    layout.disable.iter().try_for_each(|unit| debian::disable_unit(tree, unit))?;
    layout.directories.iter().try_for_each(|path| tree.make_directory(path))?;
    layout.links.iter().try_for_each(|(path, target)| tree.symlink(path, target))?;
    layout.enable.iter().try_for_each(|unit| debian::enable_unit(tree, unit))?;
    layout.mask.iter().try_for_each(|unit| debian::mask_unit(tree, unit))
}
