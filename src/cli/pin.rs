//! `nodesmith pin`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Context, Outcome};
use crate::image::Repository;
use crate::release::file::ReleaseFile;
use crate::release::pin::{Finding, Pinner, Revision, State};
use crate::support::progress::Progress;

/// Pin the node images in kind configs, workflows and other text files to tag@digest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith pin kind.yaml .github/workflows/ci.yml --release release.json
  nodesmith pin --check kind.yaml")]
pub struct Args {
    /// The files to rewrite; no other byte of them changes
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Take digests from this release file, for the repositories that it lists
    #[arg(long, value_name = "FILE")]
    release: Option<PathBuf>,
    /// Treat this repository as one of node images too; repeat it for several
    #[arg(long, value_name = "REPOSITORY")]
    repository: Vec<Repository>,
    /// Write nothing, and fail on a missing pin, a moved tag, or a digest of another Kubernetes version
    #[arg(long)]
    check: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let release = args.release.as_deref().map(ReleaseFile::read).transpose()?;
    let (registries, repositories) = (&context.registries, &args.repository);
    let revisions =
        Pinner { registries, release: release.as_ref(), repositories, check: args.check }.revise(&args.files)?;
    for (path, _) in args.files.iter().zip(&revisions).filter(|(_, revision)| revision.findings.is_empty()) {
        context.terminal.warn(&format!("{} names no node image; if it does, pass its --repository", path.display()));
    }

    let findings: Vec<&Finding> = revisions.iter().flat_map(|revision| &revision.findings).collect();
    let (mut passed, mut pinned) = (true, String::new());
    for Finding { file, line, reference, verdict } in &findings {
        let message = format!("{file}:{line}: {reference} {}", verdict.message);
        match (verdict.state, verdict.digest) {
            (State::Current, _) => {}
            (State::Template, _) => context.terminal.warn(&message),
            (State::Unpinned | State::Moved, Some(digest)) if !args.check => {
                let was = reference.digest.map(|old| format!(" (was {old})")).unwrap_or_default();
                pinned += &format!("{file}:{line}: {}{was}\n", reference.pinned(digest));
            }
            _ => {
                context.terminal.alert(&format!("error: {message}"));
                passed = false;
            }
        }
    }
    let written = passed && !pinned.is_empty();
    if written {
        revisions.iter().try_for_each(Revision::write)?;
    } else if passed {
        context.terminal.note("No pin needs to change");
    }
    context.print(&json!({ "written": written, "references": findings }), if written { &pinned } else { "" })?;
    Ok(if passed { Outcome::Done } else { Outcome::Fault })
}
