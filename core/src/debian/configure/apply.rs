//! Carries out one effect of a maintainer script. None replaces a file that is already there.

use anyhow::Result;

use super::{alternatives, pam};
use crate::debian::database::{self, Diversion};
use crate::debian::deb::{self, Deb};
use crate::debian::effect::Effect;
use crate::system::accounts::Accounts;
use crate::system::{tmpfiles, units};
use crate::tree::Tree;

pub fn apply(tree: &mut Tree, accounts: &mut Accounts, deb: &Deb, effect: &Effect) -> Result<()> {
    match effect {
        Effect::Alternative(alternative) => alternatives::install(tree, alternative),
        Effect::Divert { path, to } | Effect::MoveAside { path, to } => database::edit_diversions(tree, |all| {
            all.insert(path.clone(), Diversion { to: to.clone(), package: deb.name().to_owned() });
        }),
        Effect::Undivert(path) => database::edit_diversions(tree, |all| drop(all.remove(path))),
        Effect::Unit { name, enable } => units::register(tree, &units::SYSTEM, name, *enable),
        Effect::UserUnit { name, enable } => units::register(tree, &units::USERS, name, *enable),
        Effect::Systemctl(name) => units::enable_if_present(tree, name),
        Effect::InitScript { name, enable } => units::link_init_script(tree, name, *enable),
        Effect::Sysusers(name) => accounts.add_sysusers(&tmpfiles::table(tree, "sysusers.d", name)?),
        Effect::Tmpfiles(name) => tmpfiles::create(tree, accounts, name),
        Effect::User { name, home } => accounts.add_system_user(name, home),
        Effect::Group(name) => accounts.add_system_group(name),
        Effect::Copy { from, to } => copy(tree, from, to),
        Effect::Ucf { from, to } => ucf(tree, from, to),
        Effect::File { path, content } => create(tree, path, content),
        Effect::Directory(path) if tree.entry(path).is_none() => tree.make_directory(path),
        Effect::Link { path, to } if is_vacant(tree, path) => tree.symlink(path, to),
        Effect::Directory(_) | Effect::Link { .. } => Ok(()),
        Effect::Access { path, mode, user, group } => {
            accounts.set_access(tree, path, *mode, user.as_deref(), group.as_deref());
            Ok(())
        }
        Effect::Pam {} => pam::write_common_stacks(tree),
        Effect::Changes(layer) => with_account_files(tree, accounts, |tree| tree.apply(layer)),
    }
}

/// For work that reads or changes the accounts through their files.
pub fn with_account_files<T>(
    tree: &mut Tree,
    accounts: &mut Accounts,
    work: impl FnOnce(&mut Tree) -> Result<T>,
) -> Result<T> {
    accounts.write(tree)?;
    let result = work(tree)?;
    *accounts = Accounts::read(tree)?;
    Ok(result)
}

pub fn create(tree: &mut Tree, path: &str, content: &str) -> Result<()> {
    if tree.entry(path).is_some() { Ok(()) } else { tree.write_text(path, content) }
}

/// base-files ships /var/run as an empty directory, and turns it into a link.
fn is_vacant(tree: &Tree, path: &str) -> bool {
    tree.entry(path).is_none_or(|entry| entry.is_directory() && tree.below(path).next().is_none())
}

fn copy(tree: &mut Tree, from: &str, to: &str) -> Result<()> {
    match tree.follow(from).cloned() {
        Some(entry) if tree.entry(to).is_none() => tree.insert(to, entry),
        _ => Ok(()),
    }
}

/// Installs a configuration file as ucf(1) does, which remembers the original in order to merge later versions.
fn ucf(tree: &mut Tree, from: &str, to: &str) -> Result<()> {
    let cached = format!("/var/lib/ucf/cache/{}", to.replace('/', ":"));
    let Some(file) = tree.file(from).filter(|_| !tree.exists(&cached)) else { return Ok(()) };
    let line = format!("{}  {to}", deb::md5(tree.store(), &file.blob)?);
    database::add_lines(tree, "/var/lib/ucf/hashfile", [line])?;
    copy(tree, from, &cached)?;
    copy(tree, from, to)
}
