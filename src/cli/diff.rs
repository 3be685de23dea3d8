//! `nodesmith diff`

use std::path::Path;

use anyhow::{Context as _, Result};

use super::context::names_a_recipe;
use super::{Context, Outcome};
use crate::lock::{Change, Locks};
use crate::release::changes::{self, Comparison};
use crate::release::file::ReleaseFile;
use crate::support::error::bad_input;
use crate::support::files;
use crate::support::platform::Platform;

/// How many files a platform's list shows without `--all-files`.
const MOST_FILES: usize = 40;

/// Compare two images, recipes, locks or release files, in Markdown: versions, packages, files, and the bytes to pull
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith diff ghcr.io/acme/node:v1.35.3 oci:out/image
  nodesmith diff old.lock nodesmith.lock")]
pub struct Args {
    /// The old image, recipe, lock or release file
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
    let comparison = match [&args.old, &args.new].map(|written| names_a_record(written)) {
        [true, true] => Comparison { changes: between_records(args)?, platforms: Vec::new() },
        [false, false] => {
            let open = |written| context.open(written, args.platform.as_slice());
            Comparison::of_images(&open(&args.old)?, &open(&args.new)?, args.platform)
                .with_context(|| format!("cannot compare {} with {}", args.old, args.new))?
        }
        _ => {
            return Err(bad_input!(
                "compare two locks or two images, or two release files",
                hint = "an image in a file is written archive:FILE"
            ));
        }
    };
    context.print(&comparison, &comparison.to_markdown(if args.all_files { usize::MAX } else { MOST_FILES }))?;
    Ok(Outcome::Done)
}

/// A lock or a release file. A pipe counts too, as in `<(git show main:nodesmith.lock)`.
fn names_a_record(written: &str) -> bool {
    let is_file = Path::new(written).metadata().is_ok_and(|found| !found.is_dir());
    written.ends_with(".lock") || written.ends_with(".json") || (is_file && !names_a_recipe(written))
}

fn between_records(args: &Args) -> Result<Vec<Change>> {
    let read = |written: &String| match Path::new(written).exists() {
        true => files::read_text(Path::new(written)),
        false => Err(bad_input!("there is no {} {written}", if written.ends_with(".lock") { "lock" } else { "file" })),
    };
    let (old, new) = (read(&args.old)?, read(&args.new)?);
    let release =
        |name: &str, text| ReleaseFile::parse(text).with_context(|| format!("cannot use {name} as a release file"));
    let locks = |name: &str, text| {
        let mut locks = Locks::parse(text).with_context(|| format!("cannot read the lock {name}"))?;
        for lock in locks.0.values_mut() {
            lock.platforms.retain(|platform, _| args.platform.is_none_or(|only| only == *platform));
        }
        anyhow::Ok(locks)
    };
    match [&old, &new].map(|text| text.trim_start().starts_with('{')) {
        [true, true] => Ok(changes::between_releases(&release(&args.old, &old)?, &release(&args.new, &new)?)),
        [false, false] => Ok(locks(&args.old, &old)?.changes_to(&locks(&args.new, &new)?)),
        _ => Err(bad_input!("a lock cannot be compared with a release file", hint = "name two of a kind")),
    }
}
