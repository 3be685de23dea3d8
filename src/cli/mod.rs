//! The command line: the only code that prints or picks an exit status.

mod build;
mod cache;
mod cat;
mod completions;
mod consumer;
mod context;
mod diff;
mod doctor;
mod files;
mod init;
mod inspect;
mod lock;
mod ls;
mod options;
mod outdated;
mod pin;
mod publish;
mod release;
mod schema;
mod selection;
mod show;
mod signals;
mod terminal;
mod test;
mod up;
mod vendor;
mod verify;
mod why;

use std::cell::OnceCell;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{Parser, Subcommand};

use self::context::Context;
use self::options::Global;
use self::terminal::Terminal;
use crate::support::{error, parallel};

/// Builds reproducible, multi-architecture Kubernetes node images for kind, minikube and k3s, without running them
#[derive(Parser)]
#[command(
    name = "nodesmith",
    version,
    max_term_width = 120,
    after_help = "Examples:\n  nodesmith up\n  nodesmith build v1.35.4 --load"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Up(up::Args),
    Init(init::Args),
    Lock(lock::Args),
    Outdated(outdated::Args),
    Build(build::Args),
    Publish(publish::Args),
    Verify(verify::Args),
    Test(test::Args),
    Doctor(doctor::Args),
    Inspect(inspect::Args),
    Show(show::Args),
    Ls(ls::Args),
    Cat(cat::Args),
    Why(why::Args),
    Diff(diff::Args),
    Pin(pin::Args),
    Release(release::Args),
    Vendor(vendor::Args),
    Cache(cache::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Done,
    /// It found a fault, and has said so.
    Fault,
}

/// Runs the command line of this process.
pub fn run() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let terminal = Arc::new(Terminal::new(&global));
    match dispatch(&command, &global, &terminal) {
        Ok(Outcome::Done) => ExitCode::SUCCESS,
        Ok(Outcome::Fault) => ExitCode::FAILURE,
        Err(error) => {
            terminal.error(&error);
            ExitCode::from(if error::is_bad_input(&error) { 2 } else { 1 })
        }
    }
}

fn dispatch(command: &Command, global: &Global, terminal: &Arc<Terminal>) -> Result<Outcome> {
    parallel::use_cores(global.jobs.map(|jobs| jobs.get().into()))?;
    signals::clean_up_on_interrupt(matches!(command, Command::Test(_) | Command::Up(_)))?;
    let with_context = |run: &dyn Fn(&Context) -> Result<Outcome>| {
        let context = Context::new(global, terminal)?;
        context.fetcher.store.retry_after_damage(&**terminal, || run(&context))
    };
    match command {
        Command::Init(args) => init::run(terminal, args),
        Command::Cache(args) => cache::run(terminal, global, args),
        Command::Schema(_) => schema::run(terminal),
        Command::Completions(args) => completions::run(terminal, args),
        Command::Up(args) => {
            // Kept if `up` starts again after damage in the cache, since a configuration may come from a pipe.
            let driver = OnceCell::new();
            with_context(&|context| up::run(context, args, &driver))
        }
        Command::Lock(args) => with_context(&|context| lock::run(context, args)),
        Command::Outdated(args) => with_context(&|context| outdated::run(context, args)),
        Command::Build(args) => with_context(&|context| build::run(context, args)),
        Command::Publish(args) => with_context(&|context| publish::run(context, args)),
        Command::Verify(args) => with_context(&|context| verify::run(context, args)),
        Command::Test(args) => with_context(&|context| test::run(context, args)),
        Command::Doctor(args) => doctor::run(terminal, args),
        Command::Inspect(args) => with_context(&|context| inspect::run(context, args)),
        Command::Show(args) => with_context(&|context| show::run(context, args)),
        Command::Ls(args) => with_context(&|context| ls::run(context, args)),
        Command::Cat(args) => with_context(&|context| cat::run(context, args)),
        Command::Why(args) => with_context(&|context| why::run(context, args)),
        Command::Diff(args) => with_context(&|context| diff::run(context, args)),
        Command::Pin(args) => with_context(&|context| pin::run(context, args)),
        Command::Release(args) => with_context(&|context| release::run(context, args)),
        Command::Vendor(args) => with_context(&|context| vendor::run(context, args)),
    }
}
