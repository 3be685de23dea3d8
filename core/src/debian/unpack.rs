//! Lays packages' files into a tree, and decides which packages must wait for a real dpkg.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::database::{self, Diversion};
use super::deb::{self, Deb};
use super::relation::{self, Relation};
use super::script::Analysis;
use super::waiting;
use crate::support::error::fail;
use crate::tree::{Entry, File, Kind, Tree};

/// Adds payloads and their part of `/var/lib/dpkg/info`. Returns the names of the packages left to the first boot.
pub fn unpack(tree: &mut Tree, debs: &[Deb]) -> Result<Vec<String>> {
    let mut unpacked = database::unpacked(tree);
    // The first packages are what dpkg and systemd run on, so their files cannot wait. Only unknown scripts do.
    let is_foundation = unpacked.is_empty();
    let deferred = if is_foundation {
        names_where(debs, |scripts| matches!(scripts, Analysis::Unknown(_)))
    } else {
        deferred(tree, debs, &unpacked)?
    };
    merge_usr(tree, debs)?;
    let mut diversions = database::diversions(tree)?;
    for deb in debs.iter().filter(|deb| !deferred.contains(deb.name()) && !unpacked.contains_key(deb.name())) {
        for (path, to) in &deb.moved_aside {
            if let Some(entry) = tree.entry(path).filter(|entry| !entry.is_directory()).cloned() {
                tree.remove(path);
                tree.insert(to, entry)?;
            }
            diversions.insert(path.clone(), Diversion { to: to.clone(), package: deb.name().to_owned() });
        }
    }
    for deb in in_order(debs) {
        waiting::remove(tree, deb.name());
        if deferred.contains(deb.name()) {
            waiting::add(tree, deb)?;
        }
        if is_foundation || !deferred.contains(deb.name()) {
            let mut unpacker = Unpacker { tree, deb, debs, diversions: &diversions, unpacked: &unpacked };
            unpacker.run().with_context(|| format!("cannot unpack {}", deb.name()))?;
            unpacked.insert(deb.name().to_owned(), database::key(&deb.control));
        }
    }
    Ok(deferred.into_iter().map(str::to_owned).collect())
}

/// The tree with the files that it will have after its first boot.
pub fn with_deferred(tree: &Tree) -> Result<Tree> {
    let (mut whole, excluded) = (tree.clone(), waiting::exclusions(tree)?);
    let is_added = |path: &str| tree.entry(path).is_none() && !excluded.contains(&waiting::exclusion(path));
    for deb in waiting::debs(tree)? {
        for (path, entry) in deb.files.iter().filter(|(path, _)| is_added(path)) {
            whole.insert(path, entry.clone())?;
        }
    }
    Ok(whole)
}

/// Adds payloads alone.
pub fn lay_out(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    merge_usr(tree, debs)?;
    in_order(debs).into_iter().flat_map(|deb| deb.files.iter()).try_for_each(|(path, entry)| place(tree, path, entry))
}

/// The first package to ship a directory sets its mode, so base-files comes first.
fn in_order(debs: &[Deb]) -> Vec<&Deb> {
    let mut sorted: Vec<&Deb> = debs.iter().collect();
    sorted.sort_by_key(|deb| (deb.name() != "base-files", deb.name()));
    sorted
}

fn merge_usr(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    for name in ["bin", "sbin", "lib", "lib64"] {
        let (alias, real) = (format!("/{name}"), format!("/usr/{name}"));
        let is_used = debs.iter().any(|deb| deb.files.exists(&alias) || deb.files.exists(&real));
        if is_used && tree.entry(&alias).is_none() {
            tree.make_directory(&real)?;
            tree.symlink(&alias, &format!("usr/{name}"))?;
        }
    }
    Ok(())
}

/// As with dpkg, a link never replaces a directory.
fn place(tree: &mut Tree, path: &str, entry: &Entry) -> Result<()> {
    if matches!(entry.kind, Kind::Symlink(_)) && tree.entry(path).is_some_and(Entry::is_directory) {
        return Ok(());
    }
    tree.insert(path, entry.clone())
}

fn names_where(debs: &[Deb], test: fn(&Analysis) -> bool) -> BTreeSet<&str> {
    debs.iter().filter(|deb| test(&deb.scripts)).map(Deb::name).collect()
}

/// The packages whose scripts are unknown or have changed, and those that need one of them or one that already waits.
fn deferred<'a>(tree: &Tree, debs: &'a [Deb], unpacked: &BTreeMap<String, String>) -> Result<BTreeSet<&'a str>> {
    let mut waiting = waiting::debs(tree)?;
    waiting.retain(|deb| !unpacked.contains_key(deb.name()));
    let mut deferred = names_where(debs, |scripts| !matches!(scripts, Analysis::Known(_)));
    loop {
        let (late, early): (Vec<&Deb>, Vec<&Deb>) = debs.iter().partition(|deb| deferred.contains(deb.name()));
        let stays = |it: &Relation| unpacked.contains_key(&it.name) && !deferred.contains(it.name.as_str());
        let must_wait = |group: Vec<Relation>| {
            let meets = |deb: &Deb| relation::meets(&deb.control, &group);
            late.iter().copied().chain(&waiting).any(meets)
                && !early.iter().copied().any(meets)
                && !group.iter().any(stays)
        };
        let more: Vec<&str> =
            early.iter().filter(|deb| relation::needs(&deb.control).any(must_wait)).map(|deb| deb.name()).collect();
        if more.is_empty() {
            return Ok(deferred);
        }
        deferred.extend(more);
    }
}

struct Unpacker<'a> {
    tree: &'a mut Tree,
    deb: &'a Deb,
    debs: &'a [Deb],
    diversions: &'a BTreeMap<String, Diversion>,
    unpacked: &'a BTreeMap<String, String>,
}

impl<'a> Unpacker<'a> {
    fn run(&mut self) -> Result<()> {
        let deb = self.deb;
        if let Some(key) = self.unpacked.get(deb.name()) {
            self.remove_old_version(key)?;
        }
        for (path, entry) in deb.files.iter() {
            let path = self.destination(path);
            let is_taken = |old: &Entry| !entry.is_directory() && !old.is_directory() && old.kind != entry.kind;
            if !self.tree.entry(path).is_some_and(is_taken) || self.take_over(path)? {
                place(self.tree, path, entry)?;
            }
        }
        let key = database::key(&deb.control);
        let list = ("list".to_owned(), Entry::file(File::data(deb.list), 0o644));
        for (kind, entry) in deb.info.iter().chain([&list]) {
            self.tree.insert(&database::info_path(&key, kind), entry.clone())?;
        }
        Ok(())
    }

    fn destination<'p>(&self, path: &'p str) -> &'p str
    where
        'a: 'p,
    {
        self.diversions.get(path).filter(|it| it.package != self.deb.name()).map_or(path, |it| &it.to)
    }

    /// Configuration files that the base image has edited stay.
    fn remove_old_version(&mut self, key: &str) -> Result<()> {
        let status = database::status(self.tree)?;
        let old = status.iter().filter(|package| package.name() == self.deb.name());
        let conffiles = old.flat_map(|package| package.get("Conffiles").lines());
        let shipped: BTreeMap<&str, &str> = conffiles.filter_map(|line| line.trim().split_once(' ')).collect();
        for path in database::files(self.tree, key)? {
            let destination = self.destination(&path);
            let is_edited = match (shipped.get(path.as_str()), self.tree.file(destination)) {
                (Some(hash), Some(file)) => !hash.starts_with(&deb::md5(self.tree.store(), &file.blob)?),
                _ => false,
            };
            if !is_edited && !self.tree.follow(destination).is_some_and(Entry::is_directory) {
                self.tree.remove(destination);
            }
        }
        database::remove_info(self.tree, key);
        Ok(())
    }

    /// Decides which package owns a path that already holds another file, and says whether this package does.
    fn take_over(&mut self, path: &str) -> Result<bool> {
        let real = self.tree.locate(path);
        let name = crate::tree::path::name(path);
        for (owner, key) in self.unpacked {
            let list_path = database::info_path(key, "list");
            let mut list = self.tree.read_lines(&list_path)?;
            let Some(at) = list.iter().position(|line| line.ends_with(name) && self.tree.locate(line) == real) else {
                continue;
            };
            let replaces = |deb: &Deb, other: &str| relation::list(&deb.control, "Replaces").any(|it| it.name == other);
            if replaces(self.deb, owner) {
                list.remove(at);
                return self.tree.write_lines(&list_path, &list).map(|()| true);
            }
            if self.debs.iter().any(|deb| deb.name() == owner && replaces(deb, self.deb.name())) {
                return Ok(false);
            }
            fail!("{path} is also in the package {owner}", hint = "leave one of the two out");
        }
        Ok(!self.deb.is_conffile(path))
    }
}
