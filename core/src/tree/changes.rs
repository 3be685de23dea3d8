//! The difference between two trees, in the form that an image layer stores it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{Entry, File, Listing, Tree, path};
use crate::support::error::fail;

/// A name with this prefix removes the rest of the name from the layers below.
pub const WHITEOUT: &str = ".wh.";
/// Hides all that the layers below put in its directory.
const OPAQUE: &str = ".wh..wh..opq";

impl Tree {
    /// What turns `lower` into this tree, sorted by path. Every parent is listed, since some runtimes demand it.
    pub fn changes_since(&self, lower: &Tree) -> Result<Listing> {
        let (mut changes, removed) = self.compare_with(lower);
        if let Some(path) = changes.keys().find(|path| path::name(path).starts_with(WHITEOUT)) {
            fail!(
                "cannot store {path}: in an image, a name that starts with `{WHITEOUT}` deletes a file",
                hint = "rename it"
            );
        }
        for gone in removed {
            let parent = path::parent(gone);
            if parent == "/" || self.entries.get(parent).is_some_and(|entry| entry.is_directory()) {
                let whiteout = path::join(parent, &format!("{WHITEOUT}{}", path::name(gone)));
                changes.insert(whiteout, Entry::file(File::data(self.store.put(b"")?), 0));
            }
        }
        let directories: BTreeSet<&str> = changes.keys().map(|path| path::parent(path)).collect();
        let parents: Listing = (directories.into_iter())
            .flat_map(|directory| path::ancestors(directory).chain([directory]))
            .filter(|parent| !changes.contains_key(*parent))
            .filter_map(|parent| Some((parent.to_owned(), Entry::clone(self.entries.get(parent)?))))
            .collect();
        changes.extend(parents);
        Ok(changes.into_iter().collect())
    }

    /// The entries that `lower` lacks or has otherwise, and the paths that only `lower` has. Both trees are sorted, so
    /// one walk through them finds these.
    fn compare_with<'a>(&self, lower: &'a Tree) -> (BTreeMap<String, Entry>, Vec<&'a str>) {
        let (mut changed, mut removed) = (BTreeMap::new(), Vec::new());
        let mut rest = lower.iter().peekable();
        for (path, entry) in self.iter() {
            while let Some((gone, _)) = rest.next_if(|(old, _)| *old < path) {
                removed.push(gone);
            }
            if rest.next_if(|(old, _)| *old == path).is_none_or(|(_, old)| old != entry) {
                changed.insert(path.to_owned(), entry.clone());
            }
        }
        removed.extend(rest.map(|(gone, _)| gone));
        (changed, removed)
    }

    /// Lays a layer over this tree.
    pub fn apply(&mut self, layer: &Listing) -> Result<()> {
        // Whiteouts hide only lower layers, wherever they stand in their own.
        for (path, _) in layer {
            let parent = path::parent(path);
            let Some(hidden) = path::name(path).strip_prefix(WHITEOUT) else { continue };
            if path::name(path) == OPAQUE {
                self.clear_real(parent);
            } else if !matches!(hidden, "" | "." | "..") {
                self.remove(&path::join(parent, hidden));
            }
        }
        for (path, entry) in layer.iter().filter(|(path, _)| !path::name(path).starts_with(WHITEOUT)) {
            self.replace(path, entry.clone())?;
        }
        Ok(())
    }
}
