//! Finds a faulty source without building.

use anyhow::Result;

use crate::plan::description::Origin;
use crate::plan::{Description, Inputs};
use crate::recipe::Recipe;
use crate::tree::Tree;

/// Checks that every source of the user's own has what the description takes from it.
pub fn validate(inputs: Inputs, description: &Description, recipe: &Recipe) -> Result<()> {
    let has_source = |name: &str| match recipe.components().find(|(known, _)| known.name == name) {
        Some((_, component)) => component.source.is_some() || (name == "cni" && recipe.cni.plugins.is_some()),
        None => recipe.kubernetes.as_ref().is_some_and(|kubernetes| kubernetes.source.is_some()),
    };
    for (name, component) in description.components.iter().filter(|(name, _)| has_source(name)) {
        inputs.programs(name, component, &inputs.component_tree(name, component)?)?;
    }
    for preload in &description.preloads {
        if let Origin::Assembled { files, .. } = &preload.origin {
            inputs.placed(files)?.put_in(&mut Tree::new(&inputs.fetcher.store))?;
        }
    }
    inputs.placed(&description.files)?.put_in(&mut Tree::new(&inputs.fetcher.store))
}
