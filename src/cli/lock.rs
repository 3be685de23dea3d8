//! `nodesmith lock`

use anyhow::Result;
use serde_json::json;

use super::selection::Selection;
use super::{Context, Outcome};
use crate::build::Update;
use crate::lock::Change;
use crate::resolve::{self, Resolver};
use crate::support::error::bad_input;
use crate::support::progress::Progress;

/// Pin every input of a recipe in its lock, and print what changed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nodesmith lock\n  nodesmith lock node.toml --update runc\n  nodesmith lock --check"
)]
pub struct Args {
    /// A recipe file, a built-in recipe or a Kubernetes version [default: nodesmith.toml]
    recipe: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// Choose pins afresh: all, or those of one component, package or image, or `packages`
    #[arg(long, value_name = "NAME", num_args = 0..=1, conflicts_with = "check")]
    update: Option<Vec<String>>,
    /// Write nothing, and fail if the lock is missing or stale
    #[arg(long)]
    check: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let update = match args.update.as_deref() {
        None => Update::Nothing,
        Some(_) if context.locked => {
            return Err(bad_input!("--update changes the lock, which --locked forbids", hint = "drop one of them"));
        }
        Some([]) => Update::Everything,
        Some(names) => Update::Named(names),
    };
    let targets = args.selection.targets(args.recipe.as_deref())?;
    let mut results = Vec::new();
    let mut plain = String::new();
    for target in &targets {
        let locked = context.locked || args.check;
        let mut prepared = target.prepare(&Resolver { locked, ..context.resolver() }, update)?;
        if !locked {
            prepared.lock = prepared.lock.of_this_builder();
        }
        for description in prepared.descriptions.iter().filter(|_| !args.check) {
            resolve::validate(context.resolver().inputs(description.platform), description, &prepared.recipe)?;
        }
        let changed = prepared.save_lock(&context.resolver())?;
        if !changed {
            context.terminal.note(&format!("{} is up to date", target.lock_path.display()));
        }
        let changes = prepared.old.as_ref().map(|old| old.changes_to(&prepared.lock)).unwrap_or_default();
        if !changes.is_empty() {
            let heading =
                if targets.len() > 1 { format!("### {}\n\n", target.lock_path.display()) } else { String::new() };
            plain += &format!("{heading}{}\n", Change::table(&changes));
        }
        results.push(json!({ "lock": target.lock_path.to_string_lossy(), "changed": changed, "changes": changes }));
    }
    context.print(&json!({ "locks": results }), plain.trim_end())?;
    Ok(Outcome::Done)
}
