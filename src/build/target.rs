//! Finds recipes and their locks, and resolves the one against the other.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::check;
use crate::kubernetes::{Release, Version};
use crate::lock::Lock;
use crate::plan::Description;
use crate::recipe::{self, DEFAULT_FILE, Loaded, Origin, Recipe};
use crate::resolve::{Resolver, Stale};
use crate::support::error::{self, Annotate, bad_input, failure};
use crate::support::platform::Platform;
use crate::support::revision::{BUILDER_REVISION, name_revision};

/// One recipe at one Kubernetes version.
#[derive(Clone)]
pub struct Target {
    origin: Origin,
    kubernetes: Option<Release>,
    pub lock_path: PathBuf,
    /// Other locks to reuse pins from while this one does not exist, so that the versions of a recipe share layers.
    relatives: Vec<PathBuf>,
    platforms: Vec<Platform>,
}

/// Which pins to choose afresh.
#[derive(Clone, Copy)]
pub enum Update<'a> {
    Nothing,
    Everything,
    Named(&'a [String]),
}

pub struct Prepared {
    pub recipe: Recipe,
    pub descriptions: Vec<Description>,
    pub old: Option<Lock>,
    pub lock: Lock,
    lock_path: PathBuf,
}

impl Target {
    /// One for each of the `releases`, or else one. No `platforms` means the recipe's own.
    pub fn select(recipe: Option<&str>, releases: &[Release], platforms: &[Platform]) -> Result<Vec<Self>> {
        let mut platforms = platforms.to_vec();
        platforms.sort();
        platforms.dedup();
        let target = |origin: &Origin, kubernetes: Option<&Release>, relatives: Vec<PathBuf>| Target {
            lock_path: lock_path(origin, kubernetes),
            origin: origin.clone(),
            kubernetes: kubernetes.cloned(),
            relatives,
            platforms: platforms.clone(),
        };
        if recipe.is_none() && !Path::new(DEFAULT_FILE).exists() {
            if releases.is_empty() {
                return Err(bad_input!(
                    "there is no {DEFAULT_FILE} here",
                    hint = "write one with `nodesmith init`, or name a recipe or a version such as v1.35.4"
                ));
            }
            return Ok(releases
                .iter()
                .map(|release| target(&Origin::Release(release.clone()), None, Vec::new()))
                .collect());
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
        let origin =
            origin.former_meaning().filter(|former| is_locked(former) && !is_locked(&origin)).unwrap_or(origin);
        if releases.is_empty() {
            return Ok(vec![target(&origin, None, Vec::new())]);
        }
        Ok(releases.iter().map(|release| target(&origin, Some(release), lock_paths(&origin, releases))).collect())
    }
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

impl Target {
    pub fn name(&self) -> String {
        self.kubernetes
            .as_ref()
            .map_or(self.origin.name(), |release| format!("{} --kubernetes {release}", self.origin.name()))
    }

    fn load(&self, lock: Option<&Lock>) -> Result<Loaded> {
        let frozen = lock.and_then(|lock| lock.inherited.clone()).map(recipe::Inherited::from);
        recipe::load(
            &self.origin,
            &recipe::Options {
                kubernetes: self.kubernetes.as_ref(),
                frozen: frozen.as_ref(),
                rule_ids: &check::rule_ids(),
            },
        )
    }

    /// The recipe as its lock has it, with its Kubernetes version if that is known yet. Makes no network request.
    pub fn peek(&self) -> Result<(Loaded, Option<Version>)> {
        let lock = Lock::read(&self.lock_path)?;
        let loaded = self.load(lock.as_ref())?;
        let version = loaded.recipe.kubernetes.as_ref().and_then(|wanted| match &wanted.version {
            Some(Release::Exact(version)) => Some(version.clone()),
            requested => lock?.kubernetes.filter(|pin| pin.requested == *requested).map(|pin| pin.version),
        });
        Ok((loaded, version))
    }

    /// Resolves the recipe. Nothing is written until [`Prepared::save_lock`].
    pub fn prepare(&self, resolver: &Resolver, update: Update) -> Result<Prepared> {
        let old = match (Lock::read(&self.lock_path), update) {
            (Err(_), Update::Everything) => None,
            (read, _) => read?,
        };
        let relative = || self.relatives.iter().find_map(|path| Lock::read(path).ok()?);
        let kept = match (update, old.clone().or_else(relative)) {
            (Update::Everything, _) | (_, None) => Lock::empty(),
            (Update::Nothing, Some(lock)) => lock,
            (Update::Named(names), Some(lock)) => {
                let current = self.load(None)?.inherited.map(Into::into);
                names.iter().try_fold(lock, |lock, name| lock.without(name.trim(), current.as_ref()))?
            }
        };
        let loaded = self.load(Some(&kept))?;
        let (lock_name, command) = (self.lock_path.display(), format!("nodesmith lock {}", self.name()));
        if resolver.locked && old.is_none() {
            return Err(failure!("the lock {lock_name} is missing", hint = "run `{command}` and commit it"));
        }

        let wanted = if self.platforms.is_empty() { &loaded.recipe.platforms } else { &self.platforms };
        let resolved = resolver.resolve(&loaded, wanted, &kept).map_err(|error| match error::find(&error) {
            Some(Stale(reason)) => {
                failure!("the lock {lock_name} is stale:\n  {reason}", hint = "run `{command}` and commit it")
            }
            None => error,
        })?;
        if let Some(revision) =
            old.as_ref().map(|old| old.builder_revision).filter(|revision| *revision != BUILDER_REVISION)
        {
            resolver.fetcher.progress.warn(&format!(
                "{lock_name} was written by {}, and this is {}, so the digest may differ; gate it with --expect, and accept it with `{command}`",
                name_revision(revision),
                name_revision(BUILDER_REVISION),
            ));
        } else if old.as_ref().is_some_and(|old| old.iptables_wrapper != Lock::empty().iptables_wrapper) {
            resolver.fetcher.progress.warn(&format!(
                "{lock_name} pins another default iptables wrapper than this nodesmith has; accept it with `{command}`"
            ));
        }
        Ok(Prepared {
            recipe: loaded.recipe,
            descriptions: resolved.descriptions,
            old,
            lock: resolved.lock,
            lock_path: self.lock_path.clone(),
        })
    }
}

impl Prepared {
    /// Writes the lock if it changed, and says whether it did.
    pub fn save_lock(&self, resolver: &Resolver) -> Result<bool> {
        let changed = self.old.as_ref() != Some(&self.lock);
        if changed {
            self.lock.write(&self.lock_path)?;
            resolver.fetcher.progress.note(&format!("Wrote {}", self.lock_path.display()));
        }
        Ok(changed)
    }
}
