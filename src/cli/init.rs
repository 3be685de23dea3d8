//! `nodesmith init`

use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Outcome, Terminal};
use crate::recipe::{self, DEFAULT_FILE, Origin};
use crate::support::error::{Annotate, bad_input};
use crate::support::files;
use crate::support::progress::Progress;

const TEMPLATE: &str = include_str!("../../recipes/data/init.toml");
const SCHEMA_FILE: &str = "nodesmith.schema.json";

/// Write a short recipe, nodesmith.toml, and its schema for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodesmith init v1.35.4")]
pub struct Args {
    /// A Kubernetes version or a built-in recipe [default: the newest built-in]
    version: Option<String>,
}

pub fn run(terminal: &Terminal, args: &Args) -> Result<Outcome> {
    if Path::new(DEFAULT_FILE).symlink_metadata().is_ok() {
        return Err(bad_input!("{DEFAULT_FILE} exists already", hint = "edit it, or move it away first"));
    }
    let parent =
        Origin::find(args.version.as_deref().unwrap_or(Origin::for_release(None)), Path::new("")).bad_input()?;
    let start = match &parent {
        Origin::Release(release) => {
            format!("extends = \"{}\"\nkubernetes.version = \"{release}\"", Origin::for_release(Some(release)))
        }
        _ => format!("extends = {}", toml::Value::from(parent.name())),
    };
    files::replace(Path::new(SCHEMA_FILE), format!("{:#}\n", *recipe::SCHEMA).as_bytes())?;
    files::replace(Path::new(DEFAULT_FILE), format!("#:schema ./{SCHEMA_FILE}\n{start}\n{TEMPLATE}").as_bytes())?;
    terminal.note(&format!("Wrote {DEFAULT_FILE} and {SCHEMA_FILE}\nNext: nodesmith build --load"));
    terminal.print(&json!({ "recipe": DEFAULT_FILE, "schema": SCHEMA_FILE }), "")?;
    Ok(Outcome::Done)
}
