//! Makes the files that dpkg and the maintainer scripts would make after unpacking.

mod alternatives;
mod apply;
pub mod pam;
pub(super) mod scripts;
mod sources;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

pub use self::alternatives::select_alternative;
use super::archive::Repository;
use super::control::Paragraph;
use super::data::data;
use super::deb::Deb;
use super::effect::Effect;
use super::{database, relation, unpack, waiting};
use crate::system::accounts::Accounts;
use crate::system::certificates;
use crate::tree::{Kind, Tree};

const TRIGGERS: &str = "/var/lib/dpkg/triggers";

/// Call it once, with the packages of every call of `unpack` in their order. Databases in a base image are added to.
pub fn configure(tree: &mut Tree, debs: &[Deb], repositories: &[Repository]) -> Result<()> {
    configure_with(tree, debs, repositories, &BTreeSet::new(), &mut |_, _| Ok(()))
}

/// Calls `follow` in place of the effects of each package in `followed`.
pub(super) fn configure_with(
    tree: &mut Tree,
    debs: &[Deb],
    repositories: &[Repository],
    followed: &BTreeSet<&str>,
    follow: &mut dyn FnMut(&mut Tree, &Deb) -> Result<()>,
) -> Result<()> {
    if debs.is_empty() {
        return Ok(());
    }
    let mut status = database::status(tree)?;
    let is_new_system = status.is_empty();
    let in_base: BTreeSet<String> =
        status.iter().filter(|it| database::is_present(it)).map(|it| it.name().to_owned()).collect();
    let unpacked = database::unpacked(tree);
    let mut accounts = Accounts::read(tree)?;
    let ordered = in_dependency_order(debs);
    for deb in &ordered {
        let (is_waiting, is_upgrade) = (waiting::contains(tree, deb.name()), in_base.contains(deb.name()));
        if is_waiting && (is_upgrade || !unpacked.contains_key(deb.name())) {
            continue;
        }
        status.retain(|package| package.name() != deb.name());
        status.push(database::status_entry(deb, if is_waiting { "unpacked" } else { "installed" }));
        register_triggers(tree, deb)?;
        if followed.contains(deb.name()) {
            apply::with_account_files(tree, &mut accounts, |tree| follow(tree, deb))?;
        }
        // An upgrade does not switch on what the base image has switched off.
        let is_switch = |effect: &Effect| {
            matches!(
                effect,
                Effect::Unit { .. } | Effect::UserUnit { .. } | Effect::Systemctl(_) | Effect::InitScript { .. }
            )
        };
        for effect in deb.scripts.effects().iter().filter(|effect| !(is_upgrade && is_switch(effect))) {
            apply::apply(tree, &mut accounts, deb, effect)
                .with_context(|| format!("cannot configure {}", deb.name()))?;
        }
    }
    accounts.write(tree)?;
    certificates::enable_shipped(tree, &payloads(&ordered))?;
    list_shells(tree)?;
    sources::write(tree, debs, repositories, is_new_system)?;
    set_up_dpkg(tree, debs)?;
    database::write_status(tree, status)
}

/// Installs packages for a pod's image, which has no dpkg to finish the job and needs little of it.
pub fn unpack_bare(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    unpack::lay_out(tree, debs)?;
    let ordered = in_dependency_order(debs);
    for effect in ordered.iter().flat_map(|deb| deb.scripts.effects()) {
        if let Effect::Alternative(alternative) = effect {
            alternatives::install(tree, alternative)?;
        }
    }
    certificates::enable_shipped(tree, &payloads(&ordered))?;
    Accounts::read(tree)?.write(tree)?;
    if debs.is_empty() {
        return Ok(());
    }
    database::write_status(tree, ordered.iter().map(|deb| database::status_entry(deb, "installed")).collect())
}

/// Drops what was registered for packages whose files have left the tree since `before`.
pub fn forget(tree: &mut Tree, before: &Tree, packages: &[Paragraph]) -> Result<()> {
    alternatives::prune(tree)?;
    let is_broken = |path: &str| before.exists(path) && !tree.exists(path);
    let links = tree.below("/etc").filter(|(path, entry)| matches!(entry.kind, Kind::Symlink(_)) && is_broken(path));
    for link in links.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        tree.remove(&link);
    }
    let keys: Vec<String> = packages.iter().map(database::key).collect();
    for path in tree.children(TRIGGERS).map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        let (gone, kept): (Vec<_>, Vec<_>) = tree.read_lines(&path)?.into_iter().partition(|line| {
            line.rsplit(' ')
                .next()
                .is_some_and(|owner| keys.iter().any(|key| key == owner.trim_end_matches("/noawait")))
        });
        if !gone.is_empty() {
            tree.write_lines(&path, &kept)?;
        }
    }
    let is_gone = |name: &str| packages.iter().any(|package| package.name() == name);
    database::edit_diversions(tree, |all| all.retain(|_, diversion| !is_gone(&diversion.package)))
}

/// Each package after those that it needs, and otherwise in the given order. Of two versions the later one counts.
fn in_dependency_order(debs: &[Deb]) -> Vec<&Deb> {
    let by_name: BTreeMap<&str, &Deb> = debs.iter().map(|deb| (deb.name(), deb)).collect();
    let mut pending: Vec<(&Deb, bool)> =
        debs.iter().rev().filter_map(|deb| Some((*by_name.get(deb.name())?, false))).collect();
    let (mut seen, mut ordered) = (BTreeSet::new(), Vec::new());
    while let Some((deb, is_ready)) = pending.pop() {
        if is_ready {
            ordered.push(deb);
        } else if seen.insert(deb.name()) {
            pending.push((deb, true));
            let needed = relation::needs(&deb.control).flatten().filter_map(|it| by_name.get(it.name.as_str()));
            pending.extend(needed.map(|deb| (*deb, false)));
        }
    }
    ordered
}

/// Records which packages are interested in which triggers, for a later run of dpkg.
fn register_triggers(tree: &mut Tree, deb: &Deb) -> Result<()> {
    let key = database::key(&deb.control);
    for line in tree.read_lines(&database::info_path(&key, "triggers"))? {
        let (owner, trigger) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["interest" | "interest-await", trigger] => (key.clone(), trigger),
            ["interest-noawait", trigger] => (format!("{key}/noawait"), trigger),
            _ => continue,
        };
        let (file, entry) =
            if trigger.contains('/') { ("File", format!("{trigger} {owner}")) } else { (trigger, owner) };
        database::add_lines(tree, &format!("{TRIGGERS}/{file}"), [entry])?;
    }
    Ok(())
}

/// Does the work of update-shells(8).
fn list_shells(tree: &mut Tree) -> Result<()> {
    const SHARED: &str = "/usr/share/debianutils";
    let mut lines = tree.read_lines(&format!("{SHARED}/shells"))?;
    for (path, _) in tree.children(&format!("{SHARED}/shells.d")) {
        lines.extend(tree.read_lines(path)?);
    }
    let both_names = |line: &String| [Some(line.clone()), tree.locate(line).filter(|_| line.starts_with('/'))];
    let lines: Vec<String> = lines.iter().flat_map(both_names).flatten().collect();
    database::add_lines(tree, "/etc/shells", lines.clone())?;
    database::add_lines(tree, "/var/lib/shells.state", lines.into_iter().filter(|line| line.starts_with('/')))
}

fn set_up_dpkg(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    let mut filters = vec!["# This image leaves documentation and translations out.".to_owned()];
    filters.extend(data().left_out.iter().map(|directory| format!("path-exclude={directory}/*")));
    filters.push("path-include=/usr/share/doc/*/copyright".to_owned());
    tree.write_lines("/etc/dpkg/dpkg.cfg.d/nodesmith", &filters)?;
    tree.make_directory("/var/lib/dpkg/updates")?;
    apply::create(tree, &format!("{}/format", database::INFO), "1\n")?;
    apply::create(tree, &format!("{TRIGGERS}/Unincorp"), "")?;
    match debs.iter().find(|deb| deb.name() == "dpkg") {
        Some(dpkg) => {
            apply::create(tree, "/var/lib/dpkg/arch-native", &format!("{}\n", dpkg.control.get("Architecture")))
        }
        None => Ok(()),
    }
}

fn payloads<'a>(debs: &[&'a Deb]) -> Vec<(&'a str, &'a Tree)> {
    debs.iter().map(|deb| (deb.name(), &deb.files)).collect()
}
