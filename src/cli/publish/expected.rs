//! What a recipe and its lock say about an image's tags before it is built.

use std::path::Path;

use crate::check;
use crate::digest::Digest;
use crate::lock::Lock;
use crate::recipe::{self, DEFAULT_FILE, Origin, Release, Version, tags};

#[derive(Default)]
pub struct Expected {
    templates: Vec<String>,
    kubernetes: Option<Version>,
}

impl Expected {
    /// Reads no input and asks no server. `None` for a faulty recipe or lock, which the build then reports.
    pub fn of(written: Option<&str>, release: Option<&Release>, lock_path: &Path) -> Option<Self> {
        let origin = match release {
            Some(release) if written.is_none() && !Path::new(DEFAULT_FILE).exists() => Origin::Release(release.clone()),
            _ => Origin::find(written.unwrap_or(DEFAULT_FILE), Path::new("")).ok()?,
        };
        // The lock's name shows whether a built-in recipe's name still stands for a marker here.
        let has_own_lock = lock_path.to_string_lossy().starts_with(&origin.name());
        let origin = origin.former_meaning().filter(|_| !has_own_lock).unwrap_or(origin);
        let lock = Lock::read(lock_path).ok()?.unwrap_or_else(Lock::empty);
        let options =
            recipe::Options { kubernetes: release, frozen: lock.inherited.as_ref(), rule_ids: &check::rule_ids() };
        let recipe = recipe::load(&origin, &options).ok()?.recipe;

        let kubernetes = recipe.kubernetes.as_ref().and_then(|wanted| match &wanted.version {
            Some(Release::Exact(version)) => Some(version.clone()),
            requested => lock.kubernetes.filter(|pin| pin.requested == *requested).map(|pin| pin.version),
        });
        let may_be_node = recipe.kubernetes.is_some() || recipe.base.image.is_some();
        let fixed = recipe.image.tags.unwrap_or_default();
        let mut templates = [fixed, recipe.image.moving_tags].concat();
        if templates.is_empty() {
            templates.push(if may_be_node { "{kubernetes}" } else { "base" }.to_owned());
        }
        Some(Self { templates, kubernetes })
    }

    /// The tags that depend on nothing unknown. Templates that are `given` replace the recipe's.
    pub fn tags(&self, given: &[String]) -> Vec<String> {
        let templates = if given.is_empty() { &self.templates } else { given };
        let expand = |template: &String| tags::expand(template, self.kubernetes.as_ref(), &Digest::of(b"")).ok();
        templates.iter().filter(|template| !template.contains("{digest}")).filter_map(expand).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_still_stands_for_a_marker_does_not_get_the_built_in_recipes_version() {
        let tags = |lock: &str| Expected::of(Some("v1.37"), None, Path::new(lock)).unwrap().tags(&[]);
        assert!(tags("v1.37.absent.lock")[0].starts_with("v1.37."));
        assert_eq!(tags("release-stable-1.37.absent.lock"), [""; 0]);
    }
}
