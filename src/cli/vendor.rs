//! `nodesmith vendor`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::selection::Selection;
use super::{Context, Outcome};
use crate::build::{self, Target};
use crate::store::vendor::Vendor;
use crate::support::progress::Progress;
use crate::support::{files, text};

/// Copy every input of some recipes to a directory, for building without a network
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nodesmith vendor node.toml --out vendor\n  nodesmith build node.toml --vendor vendor --offline"
)]
pub struct Args {
    /// Recipe files, built-in recipes or Kubernetes versions [default: nodesmith.toml]
    recipes: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// A new or empty directory, or a vendor directory to add to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let targets = args.selection.targets(context, &args.recipes)?;
    // A wrong directory is refused at once, but a new one is made only for recipes that build.
    if !files::is_vacant(&args.out)? {
        Vendor::open(&args.out)?;
    }
    for members in targets.chunk_by(Target::shares_lock_with) {
        // The inputs are found by building, and recording what the fetcher is asked for.
        build::prepare_and_assemble(&context.resolver(), members)?;
        build::save_lock(&context.resolver(), members)?;
    }
    let inputs = context.fetcher.obtained();
    Vendor::open_or_create(&args.out)?.add(&context.fetcher.store, &inputs)?;
    let size: u64 = inputs.values().map(|blob| blob.size).sum();
    let directory = args.out.to_string_lossy();
    context.terminal.note(&format!(
        "{directory} has {} inputs, {}\nNext: nodesmith build --vendor {directory} --offline",
        inputs.len(),
        text::size(size)
    ));
    context.print(&json!({ "directory": directory, "inputs": inputs.len(), "size": size }), "")?;
    Ok(Outcome::Done)
}
