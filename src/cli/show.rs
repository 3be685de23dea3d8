//! `nodesmith show`

use anyhow::Result;
use serde_json::{Value, json};

use super::selection::Selection;
use super::{Context, Outcome};
use crate::build::Target;
use crate::recipe::Loaded;
use crate::support::progress::Progress;

/// Print a recipe as it is after `extends` and variables, with where each value comes from
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  nodesmith show node.toml\n  nodesmith show fleet.toml --matrix --json")]
pub struct Args {
    /// A recipe file, a built-in recipe or a Kubernetes version [default: nodesmith.toml]
    recipe: Option<String>,
    /// Only list the images of its matrix; with --json, as a matrix for GitHub Actions
    #[arg(long)]
    matrix: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let targets = Selection::default().targets(context, args.recipe.as_slice())?;
    let recipes = targets.iter().map(|target| Ok(target.peek()?.0)).collect::<Result<Vec<Loaded>>>()?;
    recipes.iter().flat_map(|loaded| &loaded.warnings).for_each(|warning| context.terminal.warn(warning));
    let values = |target: &Target| {
        Value::Object(target.member.values.iter().map(|(name, it)| (name.clone(), json!(it))).collect())
    };
    if args.matrix {
        let names: String = targets.iter().map(|target| target.member.name() + "\n").collect();
        context.print(&json!({ "include": Vec::from_iter(targets.iter().map(values)) }), names.trim())?;
        return Ok(Outcome::Done);
    }
    let (mut results, mut texts) = (Vec::new(), Vec::new());
    for (target, Loaded { origins, .. }) in targets.iter().zip(&recipes) {
        let variables = target.member.variables.clone().unwrap_or_default();
        let comments = variables.iter().map(|(name, value)| format!("# {{{name}}} = {value:?}\n"));
        texts.push(format!("# {}\n{}{}", target.name(), String::from_iter(comments), origins.to_text()));
        let (recipe, origins) = (origins.recipe(), origins.values());
        results.push(json!({ "matrix": values(target), "variables": variables, "recipe": recipe, "origins": origins }));
    }
    context.print(&json!({ "recipes": results }), &texts.join("\n"))?;
    Ok(Outcome::Done)
}
