//! Docker or podman, whichever kind would use.

use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::process::{self, Running};
use crate::image::{Image, Reference, archive};
use crate::interrupt::Cleanup;
use crate::platform::Platform;

pub const PROVIDER_VARIABLE: &str = "KIND_EXPERIMENTAL_PROVIDER";
const LOAD_LIMIT: Duration = Duration::from_secs(1800);

#[derive(Clone)]
pub struct Engine {
    pub name: String,
}

impl Engine {
    /// The one that kind's variable names, or else the first that answers.
    pub fn find() -> Result<Self> {
        let chosen = std::env::var(PROVIDER_VARIABLE).ok().filter(|name| !name.is_empty());
        let mut problems = Vec::new();
        for name in chosen.map_or(vec!["docker".to_owned(), "podman".to_owned()], |name| vec![name]) {
            let engine = Self { name };
            match engine.run(&["ps", "--quiet"]) {
                Ok(_) => return Ok(engine),
                Err(error) => problems.push(format!("{error:#}")),
            }
        }
        bail!("no container engine answers; install or start Docker or podman ({})", problems.join("; "))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        process::command(&self.name, arguments)
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        process::output(&mut self.command(arguments))
    }

    pub fn exec(&self, node: &str, command: &[&str]) -> Result<String> {
        self.run(&[&["exec", "--privileged", node], command].concat())
    }

    /// Puts an image in the engine under a name, until the result is dropped.
    pub fn load(&self, image: &Image, name: &Reference) -> Result<Cleanup> {
        let platform = Platform::host()?;
        let variant = image.variant(platform).context("cannot boot the image on this machine")?;
        let mut remove = self.command(&["rmi", &name.to_string()]);
        let ((), removal) = Cleanup::after(|| anyhow::Ok(((), move || drop(process::output_unguarded(&mut remove)))))?;

        let mut loading = Running::start(self.command(&["load"]).stdin(Stdio::piped()))?;
        let input = loading.input().context("the engine has no standard input")?;
        let mut this_platform = image.clone();
        this_platform.root = variant.descriptor;
        let written = archive::write(&this_platform, name, platform, input);
        // Either side's failure causes one on the other.
        match (written, loading.finish(LOAD_LIMIT)) {
            (Ok(()), loaded) => loaded.map(|_| removal),
            (Err(error), Ok(_)) => Err(error),
            (Err(error), Err(refusal)) => bail!("cannot load the image: {error:#}; {refusal:#}"),
        }
    }
}
