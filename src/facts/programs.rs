//! Finds a program, and reads the version that is compiled into it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Elf, Release};
use crate::support::places::{KUBEADM_SHIM, SEARCH_PATH};
use crate::tree::{Tree, path};

/// A program, and the versions that are compiled into it. Nearly always that is one, or none.
pub struct Stamped {
    pub path: String,
    pub releases: BTreeSet<Release>,
}

impl Stamped {
    pub fn find(tree: &Tree, program: &str) -> Result<Option<Self>> {
        let path = find_in(tree, SEARCH_PATH.split(':'), program);
        let Some((file, path)) = path.and_then(|path| Some((tree.file(&path)?, path))) else { return Ok(None) };
        let elf = file.elf_machine.map(|_| Elf::of(tree.store(), &file.blob)).transpose()?;
        Ok(Some(Self { path, releases: elf.map(|elf| elf.releases()).unwrap_or_default() }))
    }

    pub fn only_release(&self) -> Option<Release> {
        self.releases.first().copied().filter(|_| self.releases.len() == 1)
    }
}

pub fn find_in<'a>(tree: &Tree, directories: impl Iterator<Item = &'a str>, name: &str) -> Option<String> {
    // The shim only hands over to the real program, which is the one to check.
    let is_program =
        |candidate: &String| tree.file(candidate).is_some() && tree.resolve(candidate).as_deref() != Some(KUBEADM_SHIM);
    let files = directories.map(|directory| path::join(directory, name)).filter(is_program);
    // A search passes over a file that is not executable, which is worth naming only if there is no other.
    files.min_by_key(|file| tree.follow(file).is_none_or(|entry| entry.mode & 0o111 == 0))
}
