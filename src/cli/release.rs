//! `nodesmith release`

use super::{Context, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: &Context, _: &Args) -> anyhow::Result<Outcome> {
    anyhow::bail!("`release` is not implemented")
}
