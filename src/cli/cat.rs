//! `nodesmith cat`

use std::io::{self, Write};

use anyhow::Result;

use super::files::Which;
use super::{Context, Outcome};
use crate::support::error::{self, fail};
use crate::support::files;
use crate::tree::Entry;

/// Print a file of an image
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodesmith cat node.toml /etc/containerd/config.toml")]
pub struct Args {
    /// A reference, oci:DIR, archive:FILE, docker:NAME or a recipe
    image: String,
    /// The file's path in the image
    path: String,
    #[command(flatten)]
    which: Which,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let image = args.which.open(context, &args.image)?;
    let path = image.locate(&args.path)?;
    let file = match image.tree.follow(&path) {
        Some(entry) if let Some(file) = entry.as_file() => file,
        None if path != "/" => {
            fail!("{path} is a link that leads nowhere in the image", hint = "`nodesmith ls` shows its target")
        }
        found if found.is_none_or(Entry::is_directory) => {
            fail!("{path} is a directory", hint = "list it with `nodesmith ls`")
        }
        _ => fail!("{path} is a device or a pipe", hint = "name a regular file"),
    };
    // Checked as a whole first, since printed bytes cannot be taken back.
    let (content, mut output) = (image.tree.store().open_checked(&file.blob)?, io::stdout().lock());
    match files::copy(content, &mut output).and_then(|_| output.flush()).map_err(anyhow::Error::from) {
        Err(error) if error::find::<io::Error>(&error).is_none_or(|it| it.kind() != io::ErrorKind::BrokenPipe) => {
            Err(error)
        }
        _ => Ok(Outcome::Done),
    }
}
