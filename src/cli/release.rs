//! `nodesmith release`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Context, Outcome};
use crate::release::file::ReleaseFile;
use crate::release::notes::notes;

/// Merge release files, or write notes from one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith release merge job-*.json --out release.json
  nodesmith release notes release.json")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add the release files of separate jobs to one, and print its references
    #[command(after_help = "Example:\n  nodesmith release merge job-*.json --out release.json")]
    Merge {
        /// Files from `publish --release`, in any order
        #[arg(value_name = "FILE", required = true)]
        parts: Vec<PathBuf>,
        /// The release file to create or update
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Print release notes in Markdown
    #[command(after_help = "Example:\n  nodesmith release notes release.json >notes.md")]
    Notes {
        /// A file from `publish --release`
        file: PathBuf,
    },
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    match &args.action {
        Action::Merge { parts, out } => {
            let merged =
                ReleaseFile::merge(out, parts.iter().map(|part| ReleaseFile::read(part)).collect::<Result<_>>()?)?;
            context.print(
                &merged,
                &merged.images.iter().map(|entry| format!("{}\n", entry.reference)).collect::<String>(),
            )?;
        }
        Action::Notes { file } => {
            let markdown = notes(&ReleaseFile::read(file)?);
            context.print(&json!({ "markdown": markdown }), &markdown)?;
        }
    }
    Ok(Outcome::Done)
}
