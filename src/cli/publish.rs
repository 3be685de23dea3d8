//! `nodesmith publish`

use super::{Context, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Context, _: &Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`publish` is not implemented")
}
