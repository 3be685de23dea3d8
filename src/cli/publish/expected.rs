//! What a recipe and its lock say about an image's tags before it is built.

use crate::build::Target;
use crate::kubernetes::Version;
use crate::recipe::{Loaded, tags};
use crate::support::digest::Digest;

#[derive(Default)]
pub struct Expected {
    templates: Vec<String>,
    kubernetes: Option<Version>,
}

impl Expected {
    /// Reads no input and asks no server. `None` for a faulty recipe or lock, which the build then reports.
    pub fn of(target: &Target) -> Option<Self> {
        let (Loaded { recipe, .. }, kubernetes) = target.peek().ok()?;
        let may_be_node = recipe.kubernetes.is_some() || recipe.base.image.is_some();
        let templates = [recipe.image.tag_templates(may_be_node), recipe.image.moving_tags].concat();
        Some(Self { templates, kubernetes })
    }

    /// The tags that depend on nothing unknown. Templates that are `given` replace the recipe's.
    pub fn tags(&self, given: &[String]) -> Vec<String> {
        let templates = if given.is_empty() { &self.templates } else { given };
        let expand = |template: &String| tags::expand(template, self.kubernetes.as_ref(), &Digest::of(b"")).ok();
        templates.iter().filter(|template| !template.contains("{digest}")).filter_map(expand).collect()
    }
}
