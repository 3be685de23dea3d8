//! The .deb files that wait in an image for dpkg to install them on the node's first boot.

use anyhow::{Context, Result};

use super::deb::Deb;
use crate::tree::{Entry, File, Tree};

pub const DIRECTORY: &str = "/usr/share/nodesmith/packages";

/// Without a version, so that a newer package replaces an older one.
fn path(name: &str) -> String {
    format!("{DIRECTORY}/{name}.deb")
}

pub fn add(tree: &mut Tree, deb: &Deb) -> Result<()> {
    tree.insert(&path(deb.name()), Entry::file(File::data(deb.blob), 0o644))
}

pub fn contains(tree: &Tree, name: &str) -> bool {
    tree.exists(&path(name))
}

pub fn remove(tree: &mut Tree, name: &str) -> bool {
    tree.remove(&path(name))
}

pub fn debs(tree: &Tree) -> Result<Vec<Deb>> {
    let files = tree.children(DIRECTORY).filter_map(|(path, entry)| Some((path, entry.as_file()?)));
    files
        .map(|(path, file)| Deb::read(tree.store(), &file.blob).with_context(|| format!("cannot read {path}")))
        .collect()
}
