//! Moves images into and out of the user's Docker or podman.

use std::env;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use super::{Image, Reference, archive};
use crate::digest::Blob;
use crate::platform::Platform;
use crate::store::Store;
use crate::{files, parallel};

pub const PROVIDER_VARIABLE: &str = "KIND_EXPERIMENTAL_PROVIDER";

#[derive(Clone, Debug)]
pub struct Engine {
    pub program: String,
}

impl Engine {
    /// The engine that kind would use.
    pub fn find() -> Result<Self> {
        let path = env::var_os("PATH").unwrap_or_default();
        let installed = |name: &&str| env::split_paths(&path).any(|directory| directory.join(name).is_file());
        let chosen = env::var(PROVIDER_VARIABLE).ok().filter(|name| !name.is_empty());
        let program = chosen.or_else(|| ["docker", "podman"].into_iter().find(installed).map(str::to_owned));
        Ok(Self {
            program: program.context(
                "neither docker nor podman is on the PATH; install one (`build` can do without: --out, --archive)",
            )?,
        })
    }

    /// Loads one platform of an image under a name.
    pub fn load(&self, image: &Image, platform: Platform, name: &Reference) -> Result<()> {
        let single = Image { root: image.variant(platform)?.descriptor, ..image.clone() };
        self.run(&["load"], |child| archive::write(&single, name, platform, child.stdin.take().context("no pipe")?))
    }

    /// An image of the engine, as a stored archive.
    pub fn save(&self, store: &Store, name: &str) -> Result<Blob> {
        self.run(&["save", "--", name], |child| store.put_stream(child.stdout.take().context("no pipe")?))
    }

    fn run<T>(&self, arguments: &[&str], talk: impl FnOnce(&mut Child) -> Result<T>) -> Result<T> {
        let shown = format!("{} {}", self.program, arguments.join(" "));
        let mut command = Command::new(&self.program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().with_context(|| format!("cannot run `{shown}`"))?;
        let stderr = child.stderr.take().context("no pipe")?;
        let finish = || Ok((talk(&mut child), child.wait_with_output()?.status));
        let ((result, status), complaint) = parallel::join(finish, || Ok(files::read_document(stderr)?))?;
        // When the engine gives up, its own words say more than our broken pipe.
        if !status.success() && !complaint.is_empty() {
            bail!("`{shown}` failed: {}", String::from_utf8_lossy(&complaint).trim());
        }
        result.and_then(|value| {
            if status.success() { Ok(value) } else { Err(anyhow::anyhow!("`{shown}` ended with {status}")) }
        })
    }
}
