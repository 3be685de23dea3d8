//! Takes packages out of a base image. Their removal scripts are not run: users and generated files stay.

use std::collections::BTreeSet;

use anyhow::Result;

use super::control::Paragraph;
use super::{configure, database, relation, waiting};
use crate::support::error::fail;
use crate::support::text;
use crate::tree::{Entry, Tree};

pub fn remove(tree: &mut Tree, packages: &[String]) -> Result<()> {
    if packages.is_empty() {
        return Ok(());
    }
    let is_removed = |package: &Paragraph| packages.iter().any(|name| name == package.name());
    let status = database::status(tree)?;
    let mut present: Vec<Paragraph> = status.iter().filter(|it| database::is_present(it)).cloned().collect();
    present.extend(waiting::debs(tree)?.into_iter().map(|deb| deb.control));
    let (removed, staying): (Vec<_>, Vec<_>) = present.into_iter().partition(is_removed);
    check(packages, &removed, &staying)?;

    let (mut paths, mut shared) = (BTreeSet::new(), BTreeSet::new());
    for (name, key) in database::unpacked(tree) {
        let list = database::files(tree, &key)?;
        let is_removed = packages.contains(&name);
        (if is_removed { &mut paths } else { &mut shared }).extend(list.iter().filter_map(|path| tree.locate(path)));
        if is_removed {
            database::remove_info(tree, &key);
        }
    }
    // In reverse, so that a directory comes after what was in it.
    let paths: Vec<&String> = paths.difference(&shared).collect();
    let before = tree.clone();
    for path in paths.into_iter().rev() {
        if !tree.entry(path).is_some_and(Entry::is_directory) || tree.below(path).next().is_none() {
            tree.remove(path);
        }
    }
    for name in packages {
        waiting::remove(tree, name);
    }
    configure::forget(tree, &before, &removed)?;
    database::write_status(tree, status.into_iter().filter(|package| !is_removed(package)).collect())
}

fn check(packages: &[String], removed: &[Paragraph], staying: &[Paragraph]) -> Result<()> {
    if let Some(name) = packages.iter().find(|name| removed.iter().all(|package| package.name() != *name)) {
        let advice = text::did_you_mean(name, staying.iter().map(Paragraph::name), "take it out of `remove.packages`");
        fail!("the base image has no package `{name}` to remove", hint = "{advice}");
    }
    if let Some(package) = removed.iter().find(|package| package.get("Essential") == "yes") {
        fail!("`{}` is essential to Debian", package.name(), hint = "take it out of `remove.packages`");
    }
    for package in staying {
        for group in relation::needs(package) {
            let meets = |other: &&Paragraph| relation::meets(other, &group);
            if let Some(needed) = removed.iter().find(meets).filter(|_| !staying.iter().any(|other| meets(&other))) {
                let (needer, needed) = (package.name(), needed.name());
                fail!("`{needer}` needs `{needed}`, which is in `remove.packages`", hint = "remove both or neither");
            }
        }
    }
    Ok(())
}
