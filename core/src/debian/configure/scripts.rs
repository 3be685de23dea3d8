//! Follows one package's maintainer scripts against the tree that it is unpacked in, in dpkg's order.

use anyhow::{Result, bail, ensure};

use super::apply::apply;
use crate::debian::deb::Deb;
use crate::debian::effect::Effect;
use crate::debian::script::{self, Machine, Scope};
use crate::system::accounts::Accounts;
use crate::system::tmpfiles;
use crate::tree::{Listing, Tree};

/// Changes `tree` as the scripts would, and returns the changes. `lower` is the system before any package was added.
pub fn follow(tree: &mut Tree, lower: &Tree, deb: &Deb) -> Result<Listing> {
    let apply = |tree: &mut Tree, effect: &Effect| {
        if let Effect::MoveAside { path, to } = effect {
            ensure!(deb.moved_aside.contains(&(path.clone(), to.clone())), "the diversion depends on the system");
        }
        let mut accounts = Accounts::read(tree)?;
        apply(tree, &mut accounts, deb, effect)?;
        accounts.write(tree)
    };
    let mut after = tree.clone();

    let preinst = deb.member("preinst")?;
    let own_files = if preinst.is_empty() { Listing::new() } else { take_out(&mut after, lower, deb) };
    let mut machine = Machine::new(&deb.control, Scope::System { tree: &mut after, apply: &apply });
    machine.answers = Some(script::default_answers(&deb.member("templates")?)?);
    script::run(&mut machine, "preinst", &preinst, &["install"])?;
    put_back(machine.system()?, own_files)?;

    // The script `config` only chooses debconf's answers, which the others may never ask for.
    let before_config = machine.system()?.clone();
    if script::run(&mut machine, "config", &deb.member("config")?, &["configure", ""]).is_err() {
        let mut fresh = Machine::new(&deb.control, machine.scope);
        *fresh.system()? = before_config;
        machine = fresh;
    }
    let postinst = deb.member("postinst")?;
    script::run(&mut machine, "postinst", &postinst, &["configure", ""])?;
    let triggers = activated(machine.system()?, &deb.member("triggers")?);
    if !triggers.is_empty() {
        script::run(&mut machine, "postinst", &postinst, &["triggered", &triggers.join(" ")])?;
    }

    let mut changes = after.changes_since(tree)?;
    changes.retain(|(path, _)| !tmpfiles::is_volatile(path));
    tree.apply(&changes)?;
    Ok(changes)
}

/// A preinst runs before its package is unpacked. Returns what was removed, each directory before its contents.
fn take_out(tree: &mut Tree, lower: &Tree, deb: &Deb) -> Listing {
    let mut taken = Listing::new();
    for (path, _) in Vec::from_iter(deb.files.iter()).into_iter().rev() {
        let Some(entry) = tree.entry(path).cloned() else { continue };
        let is_shared = entry.is_directory() && tree.below(path).next().is_some();
        if !is_shared && lower.entry(path).is_none() && tree.remove(path) {
            taken.push((path.to_owned(), entry));
        }
    }
    taken.reverse();
    taken
}

fn put_back(tree: &mut Tree, files: Listing) -> Result<()> {
    for (path, entry) in files {
        if tree.entry(&path).is_some_and(|made| !(made.is_directory() && entry.is_directory())) {
            bail!("its preinst makes {path}, which it also ships");
        }
        tree.insert(&path, entry)?;
    }
    Ok(())
}

/// The package's file triggers that have files, and its named ones, which any package may activate.
fn activated(tree: &Tree, triggers: &str) -> Vec<String> {
    let interests = triggers.lines().filter_map(|line| line.trim().strip_prefix("interest")?.split_whitespace().last());
    interests.filter(|name| !name.starts_with('/') || tree.below(name).next().is_some()).map(str::to_owned).collect()
}
