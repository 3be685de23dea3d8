//! `nodesmith diff`

use std::path::Path;

use anyhow::{Context as _, Result};

use super::{Context, Outcome};
use crate::lock::Lock;
use crate::release::changes::Comparison;
use crate::support::error::bad_input;
use crate::support::platform::Platform;

/// How many files a platform's list shows without `--all-files`.
const MOST_FILES: usize = 40;

/// Compare two images or two locks, in Markdown: versions, packages, files, and the bytes to pull
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith diff ghcr.io/acme/node:v1.35.3 oci:out/image
  nodesmith diff old.lock nodesmith.lock")]
pub struct Args {
    /// The old image or lock
    #[arg(value_name = "A")]
    old: String,
    /// The new one
    #[arg(value_name = "B")]
    new: String,
    /// Compare this platform alone
    #[arg(long)]
    platform: Option<Platform>,
    /// List every file that differs, and not only the first 40
    #[arg(long)]
    all_files: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let comparison = match [&args.old, &args.new].map(|written| names_a_lock(written)) {
        [true, true] => {
            let read = |written: &str| {
                let mut lock =
                    Lock::read(Path::new(written))?.ok_or_else(|| bad_input!("there is no lock {written}"))?;
                lock.platforms.retain(|platform, _| args.platform.is_none_or(|only| only == *platform));
                anyhow::Ok(lock)
            };
            Comparison { changes: read(&args.old)?.changes_to(&read(&args.new)?), platforms: Vec::new() }
        }
        [false, false] => {
            Comparison::of_images(&context.open_image(&args.old)?, &context.open_image(&args.new)?, args.platform)
                .with_context(|| format!("cannot compare {} with {}", args.old, args.new))?
        }
        _ => {
            return Err(bad_input!(
                "compare two locks or two images",
                hint = "an image in a file is written archive:FILE"
            ));
        }
    };
    context.print(&comparison, &comparison.to_markdown(if args.all_files { usize::MAX } else { MOST_FILES }))?;
    Ok(Outcome::Done)
}

/// A pipe counts too, as in `<(git show main:nodesmith.lock)`.
fn names_a_lock(written: &str) -> bool {
    written.ends_with(".lock") || Path::new(written).metadata().is_ok_and(|found| !found.is_dir())
}
