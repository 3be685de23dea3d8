//! `nodesmith cache`

use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use serde_json::json;

use super::{Global, Outcome, Terminal};
use crate::store::{self, Prune};
use crate::support::text;

const DEFAULT_AGE: Duration = Duration::from_hours(30 * 24);

/// Show or shrink the cache of downloads and layers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodesmith cache prune --max-size 5GB")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print where the cache is
    #[command(after_help = "Example:\n  nodesmith cache dir")]
    Dir,
    /// Print how large the cache is
    #[command(after_help = "Example:\n  nodesmith cache size --json")]
    Size,
    /// Remove what was used least recently; waits for running builds [default: --older-than 30d]
    #[command(after_help = "Example:\n  nodesmith cache prune --older-than 7d --max-size 5GB")]
    Prune {
        /// Remove what has not been used for this long, such as 12h or 30d
        #[arg(long, value_name = "AGE", value_parser = age)]
        older_than: Option<Duration>,
        /// Shrink the cache to this size, such as 500MB or 5GB; 0 empties it
        #[arg(long, value_name = "SIZE", value_parser = size)]
        max_size: Option<u64>,
    },
}

pub fn run(terminal: &Terminal, global: &Global, args: &Args) -> Result<Outcome> {
    let directory = std::path::absolute(global.cache_dir()?)?;
    match args.action {
        Action::Dir => {
            terminal.print(&json!({ "directory": directory.to_string_lossy() }), &directory.to_string_lossy())?
        }
        Action::Size => store::usage(&directory).and_then(|usage| terminal.print(&usage, &text::size(usage.bytes)))?,
        Action::Prune { older_than, max_size } => {
            let limits =
                Prune { unused_for: older_than.or(max_size.is_none().then_some(DEFAULT_AGE)), max_bytes: max_size };
            let removed = store::prune(&directory, &limits, terminal)?;
            terminal.print(&json!({ "removed": removed }), &format!("Removed {}", text::size(removed.bytes)))?;
        }
    }
    Ok(Outcome::Done)
}

fn age(written: &str) -> Result<Duration> {
    humantime::parse_duration(&written.trim().to_ascii_lowercase())
        .context("write a number and s, m, h, d or w, as in 30d")
}

fn size(written: &str) -> Result<u64> {
    let size: ByteSize = written.trim().parse().ok().context("write a number and kB, MB or GB, as in 5GB")?;
    Ok(size.as_u64())
}
