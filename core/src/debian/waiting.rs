//! The .deb files that wait in an image for dpkg to install them on the node's first boot.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::deb::Deb;
use crate::tree::{Entry, File, Tree};

pub const DIRECTORY: &str = "/usr/share/nodesmith/packages";
/// dpkg reads its settings in the order of their names, and the last that matches a path decides.
const EXCLUSIONS: &str = "/etc/dpkg/dpkg.cfg.d/nodesmith-removed";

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

/// Has dpkg leave out the waiting packages' files that `is_removed` names.
pub fn exclude(tree: &mut Tree, is_removed: impl Fn(&str) -> bool) -> Result<()> {
    let mut settings = exclusions(tree)?;
    for deb in debs(tree)? {
        settings.extend(deb.files.iter().filter(|(path, _)| is_removed(path)).map(|(path, _)| exclusion(path)));
    }
    if settings.is_empty() { Ok(()) } else { tree.write_lines(EXCLUSIONS, &Vec::from_iter(settings)) }
}

pub fn exclusions(tree: &Tree) -> Result<BTreeSet<String>> {
    Ok(tree.read_lines(EXCLUSIONS)?.into_iter().collect())
}

/// dpkg takes a pattern, on one line.
pub fn exclusion(path: &str) -> String {
    let escaped =
        ["\\", "*", "?", "["].iter().fold(path.to_owned(), |text, sign| text.replace(sign, &format!("\\{sign}")));
    format!("path-exclude={}", escaped.replace('\n', "?"))
}
