//! `nodesmith completions`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Outcome, Terminal};

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(nodesmith completions bash)")]
pub struct Args {
    shell: Shell,
}

pub fn run(terminal: &Terminal, args: &Args) -> Result<Outcome> {
    // Written to memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "nodesmith", &mut script);
    terminal.print_plain(&String::from_utf8(script)?)?;
    Ok(Outcome::Done)
}
