//! `nodesmith schema`

use anyhow::Result;

use super::{Outcome, Terminal};
use crate::recipe;

/// Print the JSON Schema of a recipe
#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodesmith schema > nodesmith.schema.json")]
pub struct Args {}

pub fn run(terminal: &Terminal) -> Result<Outcome> {
    terminal.print_plain(&format!("{:#}", *recipe::SCHEMA))?;
    Ok(Outcome::Done)
}
