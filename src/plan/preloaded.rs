//! Where a node keeps its preloaded images: one OCI layout each, which its first boot imports.

use anyhow::Result;

use crate::image::Reference;
use crate::tree::{Tree, path};

pub const DIRECTORY: &str = "/usr/share/nodesmith/preload";
/// Beside each layout's `index.json`, for scripts: one name a line.
pub const NAMES: &str = "names";

/// Each layout's directory, with the names of its image.
pub fn directories(tree: &Tree) -> Result<Vec<(String, Vec<Reference>)>> {
    let read = |directory: &str| {
        let names = tree.read_text(&path::join(directory, NAMES))?.unwrap_or_default();
        Ok((directory.to_owned(), names.lines().filter_map(|name| name.parse().ok()).collect()))
    };
    tree.children(DIRECTORY).filter(|(_, entry)| entry.is_directory()).map(|(directory, _)| read(directory)).collect()
}

pub fn names(tree: &Tree) -> Result<Vec<Reference>> {
    Ok(directories(tree)?.into_iter().flat_map(|(_, names)| names).collect())
}
