//! dpkg's database in a tree: the status file, each package's file list, and the diversions.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Serialize;

use super::control::{self, Paragraph};
use super::deb::Deb;
use crate::tree::{Tree, path};

pub const STATUS: &str = "/var/lib/dpkg/status";
pub const INFO: &str = "/var/lib/dpkg/info";
const DIVERSIONS: &str = "/var/lib/dpkg/diversions";

/// The order in which dpkg writes the fields that it knows. Others follow.
const FIELD_ORDER: &str = "Package Essential Protected Status Priority Section Installed-Size Origin Maintainer Bugs \
    Architecture Multi-Arch Source Version Config-Version Replaces Provides Depends Pre-Depends Recommends Suggests \
    Breaks Conflicts Enhances Conffiles Description";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Installed {
    pub name: String,
    pub version: String,
    pub architecture: String,
    pub source: Option<String>,
}

pub fn installed(tree: &Tree) -> Result<Vec<Installed>> {
    let describe = |package: Paragraph| Installed {
        name: package.name().to_owned(),
        version: package.version().to_owned(),
        architecture: package.get("Architecture").to_owned(),
        source: package.source(),
    };
    Ok(status(tree)?.into_iter().filter(is_present).map(describe).collect())
}

/// The codename of the Debian release in a tree, or `None` if it is not Debian.
pub fn suite_of(tree: &Tree) -> Result<Option<String>> {
    let is_debian = os_release(tree, "ID")?.as_deref() == Some("debian");
    Ok(os_release(tree, "VERSION_CODENAME")?.filter(|_| is_debian))
}

/// One value of the tree's `os-release` file.
pub fn os_release(tree: &Tree, key: &str) -> Result<Option<String>> {
    let release = tree.read_text("/etc/os-release")?.or(tree.read_text("/usr/lib/os-release")?).unwrap_or_default();
    let value = release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    Ok(value.map(|value| value.trim_matches(['"', '\'']).to_owned()))
}

pub fn status(tree: &Tree) -> Result<Vec<Paragraph>> {
    let text = tree.read(STATUS)?.unwrap_or_default();
    control::paragraphs(&text[..]).collect::<Result<_>>().with_context(|| format!("the image's {STATUS} is malformed"))
}

/// Whether a package's files are installed, as opposed to a record that is left after its removal.
pub fn is_present(package: &Paragraph) -> bool {
    !matches!(package.get("Status").rsplit(' ').next(), Some("config-files" | "not-installed"))
}

pub fn write_status(tree: &mut Tree, mut packages: Vec<Paragraph>) -> Result<()> {
    packages.sort_by(|left, right| left.name().cmp(right.name()));
    tree.write_text(STATUS, &packages.iter().map(|package| format!("{package}\n")).collect::<String>())
}

pub fn status_entry(deb: &Deb, state: &str) -> Paragraph {
    let mut entry = deb.control.clone();
    entry.set("Status", &format!("install ok {state}"));
    entry.set("Conffiles", &deb.conffiles.iter().map(|line| format!("\n {line}")).collect::<String>());
    let place = |name: &str| FIELD_ORDER.split(' ').position(|known| known.eq_ignore_ascii_case(name));
    entry.0.sort_by_cached_key(|(name, _)| place(name).unwrap_or(usize::MAX));
    entry
}

/// The name under which dpkg files a package: with its architecture if several may be installed at once.
pub fn key(package: &Paragraph) -> String {
    match package.get("Multi-Arch") {
        "same" => format!("{}:{}", package.name(), package.get("Architecture")),
        _ => package.name().to_owned(),
    }
}

pub fn info_path(key: &str, kind: &str) -> String {
    format!("{INFO}/{key}.{kind}")
}

/// The keys of the packages whose files are in the tree, by name. Unlike the status file, `unpack` keeps these current.
pub fn unpacked(tree: &Tree) -> BTreeMap<String, String> {
    let keys = tree.children(INFO).filter_map(|(path, _)| path::name(path).strip_suffix(".list"));
    keys.map(|key| (key.split(':').next().unwrap_or(key).to_owned(), key.to_owned())).collect()
}

/// The paths that a package has in the tree, without the root directory, which every list names.
pub fn files(tree: &Tree, key: &str) -> Result<Vec<String>> {
    let mut paths = tree.read_lines(&info_path(key, "list"))?;
    paths.retain(|path| tree.resolve(path).as_deref() != Some("/"));
    Ok(paths)
}

/// Appends the lines that a file lacks, and makes the file if need be.
pub fn add_lines(tree: &mut Tree, path: &str, wanted: impl IntoIterator<Item = String>) -> Result<()> {
    let mut all = tree.read_lines(path)?;
    let before = all.len();
    for line in wanted {
        if !all.contains(&line) {
            all.push(line);
        }
    }
    if all.len() > before { tree.write_lines(path, &all) } else { Ok(()) }
}

pub fn remove_info(tree: &mut Tree, key: &str) {
    let is_its = |path: &&str| path::name(path).rsplit_once('.').is_some_and(|(owner, _)| owner == key);
    for path in tree.children(INFO).map(|(path, _)| path).filter(is_its).map(str::to_owned).collect::<Vec<_>>() {
        tree.remove(&path);
    }
}

/// A dpkg diversion: it moves a path's file elsewhere for every package but the one that owns the diversion.
pub struct Diversion {
    pub to: String,
    pub package: String,
}

pub fn diversions(tree: &Tree) -> Result<BTreeMap<String, Diversion>> {
    let lines = tree.read_lines(DIVERSIONS)?;
    Ok(lines.as_chunks().0.iter().cloned().map(|[path, to, package]| (path, Diversion { to, package })).collect())
}

pub fn edit_diversions(tree: &mut Tree, edit: impl FnOnce(&mut BTreeMap<String, Diversion>)) -> Result<()> {
    let mut all = diversions(tree)?;
    edit(&mut all);
    let lines: Vec<String> = all.into_iter().flat_map(|(path, it)| [path, it.to, it.package]).collect();
    tree.write_lines(DIVERSIONS, &lines)
}
