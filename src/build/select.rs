//! Finds the images that a command's arguments stand for, and their locks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::lock_file::LockFile;
use super::target::Target;
use crate::kubernetes::Release;
use crate::recipe::{self, DEFAULT_FILE, Member, Origin};
use crate::support::error::{Annotate, bad_input};
use crate::support::platform::Platform;
use crate::support::text;

#[derive(Clone, Copy, Default)]
pub struct Choice<'a> {
    /// In place of the recipe's Kubernetes version.
    pub releases: &'a [Release],
    /// None means the recipe's own.
    pub platforms: &'a [Platform],
    /// Values of a matrix's variables. Of several for one variable any will do.
    pub only: &'a [(String, String)],
}

/// One target for each chosen release and member of the matrix.
pub fn select(recipe: Option<&str>, Choice { releases, platforms, only }: Choice) -> Result<Vec<Target>> {
    let mut platforms = platforms.to_vec();
    platforms.sort();
    platforms.dedup();
    let targets = |origin: &Origin, kubernetes: Option<&Release>, relatives: Vec<PathBuf>| {
        let members = recipe::members(origin)?;
        let lock = Arc::new(LockFile::new(
            lock_path(origin, kubernetes),
            members.iter().map(Member::name).collect(),
            relatives,
        ));
        let target = |member| Target {
            origin: origin.clone(),
            kubernetes: kubernetes.cloned(),
            member,
            lock: Arc::clone(&lock),
            platforms: platforms.clone(),
        };
        Ok(Vec::from_iter(chosen(origin, members, only)?.into_iter().map(target)))
    };
    let all = |lists: &mut dyn Iterator<Item = Result<Vec<Target>>>| Ok(lists.collect::<Result<Vec<_>>>()?.concat());
    if recipe.is_none() && !Path::new(DEFAULT_FILE).exists() {
        if releases.is_empty() {
            return Err(bad_input!(
                "there is no {DEFAULT_FILE} here",
                hint = "write one with `nodesmith init`, or name a recipe or a version such as v1.35.4"
            ));
        }
        return all(&mut releases.iter().map(|release| targets(&Origin::Release(release.clone()), None, Vec::new())));
    }
    let origin = Origin::find(recipe.unwrap_or(DEFAULT_FILE), Path::new("")).bad_input()?;
    let namesake = format!("{}.toml", origin.name());
    if !matches!(origin, Origin::File(_)) && Path::new(&namesake).exists() {
        return Err(bad_input!(
            "`{}` is built in, and would share its lock with {namesake}",
            origin.name(),
            hint = "name that file, or run this elsewhere"
        ));
    }
    let is_locked = |origin: &Origin| lock_paths(origin, releases).iter().any(|path| path.exists());
    let origin = origin.former_meaning().filter(|former| is_locked(former) && !is_locked(&origin)).unwrap_or(origin);
    if releases.is_empty() {
        return targets(&origin, None, Vec::new());
    }
    all(&mut releases.iter().map(|release| targets(&origin, Some(release), lock_paths(&origin, releases))))
}

fn chosen(origin: &Origin, mut members: Vec<Member>, only: &[(String, String)]) -> Result<Vec<Member>> {
    let pairs = std::collections::BTreeSet::from_iter(members.iter().flat_map(|member| member.values.clone()));
    if let Some((name, value)) = only.iter().find(|pair| !pairs.contains(pair)) {
        let known = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}={value}")));
        let advice =
            if known.is_empty() { "drop --only".into() } else { text::choose_from(&format!("{name}={value}"), &known) };
        let lack = if known.is_empty() { "matrix".into() } else { format!("{name}={value} in its matrix") };
        return Err(bad_input!("{} has no {lack}", origin.name(), hint = "{advice}"));
    }
    let has_one_for =
        |member: &Member, name: &String| member.values.iter().any(|pair| pair.0 == *name && only.contains(pair));
    members.retain(|member| only.iter().all(|(name, _)| has_one_for(member, name)));
    if members.is_empty() {
        return Err(bad_input!(
            "no image of {} has all these values",
            origin.name(),
            hint = "see `nodesmith show --matrix`"
        ));
    }
    Ok(members)
}

/// The recipe's own lock, and those of the selected versions.
fn lock_paths(origin: &Origin, releases: &[Release]) -> Vec<PathBuf> {
    [None].into_iter().chain(releases.iter().map(Some)).map(|release| lock_path(origin, release)).collect()
}

/// `x.lock` for `x.toml`, and `x.v1.35.4.lock` with `--kubernetes`, so that separate jobs never write one file.
fn lock_path(origin: &Origin, kubernetes: Option<&Release>) -> PathBuf {
    let ending = kubernetes.map_or("lock".to_owned(), |release| format!("{release}.lock")).replace('/', "-");
    match origin {
        Origin::File(path) if path.extension().is_some_and(|extension| extension == "toml") => {
            path.with_extension(ending)
        }
        Origin::File(path) => path.with_added_extension(ending),
        _ => PathBuf::from(format!("{}.{ending}", origin.name().replace('/', "-"))),
    }
}
