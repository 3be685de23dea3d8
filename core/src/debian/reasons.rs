//! Which package put a file in a tree, and why a package is there.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;

use super::control::Paragraph;
use super::{database, relation, waiting};
use crate::tree::{Entry, Tree};

/// The package of each file that is no directory, by its real path.
pub fn owners(tree: &Tree) -> Result<BTreeMap<String, String>> {
    let mut owners = BTreeMap::new();
    for (name, key) in database::unpacked(tree) {
        let files =
            database::files(tree, &key)?.into_iter().filter(|path| !tree.follow(path).is_none_or(Entry::is_directory));
        owners.extend(files.filter_map(|path| Some((tree.locate(&path)?, name.clone()))));
    }
    for deb in waiting::debs(tree)? {
        owners.insert(format!("{}/{}.deb", waiting::DIRECTORY, deb.name()), deb.name().to_owned());
    }
    Ok(owners)
}

/// The packages of a tree, including those that wait for its first boot.
pub struct Packages(Vec<Paragraph>);

impl Packages {
    pub fn read(tree: &Tree) -> Result<Self> {
        let installed = database::status(tree)?.into_iter().filter(database::is_present);
        Ok(Self(installed.chain(waiting::debs(tree)?.into_iter().map(|deb| deb.control)).collect()))
    }

    pub fn get(&self, name: &str) -> Option<&Paragraph> {
        self.0.iter().find(|package| package.name() == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Paragraph::name)
    }

    /// Those that depend on a package.
    pub fn needing<'a>(&'a self, needed: &'a Paragraph) -> impl Iterator<Item = &'a Paragraph> {
        let needs = move |other: &&Paragraph| relation::needs(other).any(|group| relation::meets(needed, &group));
        self.0.iter().filter(move |other| other.name() != needed.name()).filter(needs)
    }

    /// The shortest chain of dependencies from a package that `is_wanted` for its own sake down to `package`.
    pub fn chain<'a>(
        &'a self,
        package: &'a Paragraph,
        is_wanted: impl Fn(&Paragraph) -> bool,
    ) -> Option<Vec<&'a Paragraph>> {
        let (mut pending, mut seen) = (VecDeque::from([vec![package]]), vec![package.name()]);
        while let Some(chain) = pending.pop_front() {
            let first = *chain.first()?;
            if is_wanted(first) {
                return Some(chain);
            }
            for other in self.needing(first) {
                if !seen.contains(&other.name()) {
                    seen.push(other.name());
                    pending.push_back([&[other], &chain[..]].concat());
                }
            }
        }
        None
    }
}
