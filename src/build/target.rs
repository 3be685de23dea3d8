//! One image of a recipe, which is resolved against its lock.

use std::sync::Arc;

use anyhow::Result;

use super::lock_file::LockFile;
use crate::check;
use crate::kubernetes::{Release, Version};
use crate::lock::Lock;
use crate::plan::Description;
use crate::recipe::{self, Loaded, Member, Origin};
use crate::resolve::{Resolver, Stale};
use crate::support::error::{self, failure};
use crate::support::platform::Platform;
use crate::support::revision::{BUILDER_REVISION, name_revision};

/// One member of a recipe's matrix, at one Kubernetes version.
#[derive(Clone)]
pub struct Target {
    pub origin: Origin,
    pub(super) kubernetes: Option<Release>,
    pub member: Member,
    pub lock: Arc<LockFile>,
    /// None means the recipe's own.
    pub platforms: Vec<Platform>,
}

/// Which pins to choose afresh.
#[derive(Clone, Copy)]
pub enum Update<'a> {
    Nothing,
    Everything,
    /// Those of the names that this member has.
    Named(&'a [String]),
}

pub struct Prepared {
    pub loaded: Loaded,
    pub descriptions: Vec<Description>,
    pub lock: Lock,
}

impl Target {
    /// The recipe, as the arguments of a command.
    pub fn recipe_name(&self) -> String {
        let release = self.kubernetes.iter().map(|release| format!(" --kubernetes {release}"));
        [self.origin.name()].into_iter().chain(release).collect()
    }

    pub fn name(&self) -> String {
        let only = Some(self.member.name()).filter(|name| !name.is_empty()).map(|name| format!(" --only {name}"));
        self.recipe_name() + &only.unwrap_or_default()
    }

    pub fn shares_lock_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.lock, &other.lock)
    }

    fn load(&self, lock: Option<&Lock>) -> Result<Loaded> {
        let frozen = Vec::from_iter(lock.into_iter().flat_map(Lock::all_inherited).cloned().map(Into::into));
        let (kubernetes, variables) = (self.kubernetes.as_ref(), self.member.variables.as_ref());
        recipe::load(
            &self.origin,
            &recipe::Options { kubernetes, frozen: &frozen, rule_ids: &check::rule_ids(), variables },
        )
    }

    fn stored_lock(&self) -> Result<Option<Lock>> {
        Ok(self.lock.stored()?.0.get(&self.member.name()).cloned())
    }

    /// The recipe as its lock has it, with its Kubernetes version if that is known yet. Makes no network request.
    pub fn peek(&self) -> Result<(Loaded, Option<Version>)> {
        let lock = self.stored_lock()?;
        let loaded = self.load(lock.as_ref())?;
        let version = loaded.recipe.kubernetes.as_ref().and_then(|wanted| match &wanted.version {
            Some(Release::Exact(version)) => Some(version.clone()),
            requested => lock?.kubernetes.filter(|pin| pin.requested == *requested).map(|pin| pin.version),
        });
        Ok((loaded, version))
    }

    /// Fails unless the lock pins something of this name for this member.
    pub fn require_pin(&self, name: &str) -> Result<()> {
        let lock = self.stored_lock()?.or_else(|| self.lock.nearest(&self.member.name(), false));
        lock.map_or(Ok(()), |lock| lock.without(name.trim(), &[]).map(drop))
    }

    /// Resolves the recipe. Nothing is written until [`LockFile::save`].
    pub fn prepare(&self, resolver: &Resolver, update: Update) -> Result<Prepared> {
        let (member, is_afresh) = (self.member.name(), matches!(update, Update::Everything));
        let old = self.stored_lock().or_else(|error| if is_afresh { Ok(None) } else { Err(error) })?;
        let mut kept = (old.clone().filter(|_| !is_afresh))
            .or_else(|| self.lock.nearest(&member, is_afresh))
            .unwrap_or_else(Lock::empty);
        if let Update::Named(names) = update {
            let current = Vec::from_iter(self.load(None)?.inherited.into_iter().map(Into::into));
            kept = names.iter().fold(kept, |lock, name| lock.without(name.trim(), &current).unwrap_or(lock));
        }
        let loaded = self.load(Some(&kept))?;
        loaded.warnings.iter().for_each(|warning| resolver.fetcher.progress.warn(warning));
        if resolver.locked {
            self.require_locked(old.is_some())?;
        }

        let wanted = if self.platforms.is_empty() { &loaded.recipe.platforms } else { &self.platforms };
        let resolved = resolver.resolve(&loaded, wanted, &kept).map_err(|error| match error::find(&error) {
            Some(Stale(reason)) => self.stale(reason),
            None if member.is_empty() => error,
            None => error.context(format!("cannot resolve {member}")),
        })?;
        old.iter().for_each(|old| self.warn_of_another_builder(resolver, old));
        self.lock.set(&member, resolved.lock.clone());
        Ok(Prepared { loaded, descriptions: resolved.descriptions, lock: resolved.lock })
    }

    fn require_locked(&self, has_pins: bool) -> Result<()> {
        match (has_pins, self.lock.stray_member()?) {
            (true, None) => Ok(()),
            (true, Some(stray)) => Err(self.stale(&format!("it pins {stray}, which the matrix no longer has"))),
            _ if self.lock.path.exists() => Err(self.stale("it has no pins for this image")),
            _ => Err(failure!(
                "the lock {} is missing",
                self.lock.path.display(),
                hint = "run `nodesmith lock {}` and commit it",
                self.recipe_name()
            )),
        }
    }

    fn stale(&self, reason: &str) -> anyhow::Error {
        let member = Some(self.member.name()).filter(|name| !name.is_empty()).map(|name| format!(" for {name}"));
        failure!(
            "the lock {} is stale{}:\n  {reason}",
            self.lock.path.display(),
            member.unwrap_or_default(),
            hint = "run `nodesmith lock {}` and commit it",
            self.recipe_name()
        )
    }

    fn warn_of_another_builder(&self, resolver: &Resolver, old: &Lock) {
        let (lock_name, command) = (self.lock.path.display(), format!("nodesmith lock {}", self.recipe_name()));
        if old.builder_revision != BUILDER_REVISION {
            resolver.fetcher.progress.warn(&format!(
                "{lock_name} was written by {}, and this is {}, so the digest may differ; gate it with --expect, and accept it with `{command}`",
                name_revision(old.builder_revision),
                name_revision(BUILDER_REVISION),
            ));
        } else if old.iptables_wrapper != Lock::empty().iptables_wrapper {
            resolver.fetcher.progress.warn(&format!(
                "{lock_name} pins another default iptables wrapper than this nodesmith has; accept it with `{command}`"
            ));
        }
    }
}
