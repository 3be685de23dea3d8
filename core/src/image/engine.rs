//! Moves images into and out of the user's container engine.

use std::env;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

use super::archive::{self, Streamed};
use super::{Image, Reference, Repository};
use crate::store::Store;
use crate::support::digest::{Blob, Digest};
use crate::support::error::{Annotate, fail};
use crate::support::platform::Platform;
use crate::support::{files, parallel};

pub const PROVIDER_VARIABLE: &str = "KIND_EXPERIMENTAL_PROVIDER";
/// The values of that variable that kind knows.
pub const PROVIDERS: [&str; 5] = ["docker", "podman", "nerdctl", "finch", "nerdctl.lima"];
/// The engines in the order in which kind tries them, each with the start of its answer to `-v`.
const DETECTED: [(&str, &str); 4] = [
    ("docker", "Docker version"),
    ("nerdctl", "nerdctl version"),
    ("finch", "finch version"),
    ("podman", "podman version"),
];
/// Docker's containerd store prints this and ends with status 0, though the image cannot run.
const UNPACK_FAILURE: &str = "Error unpacking image";

/// How many of the newest images of a repository are searched for layers.
const SEARCHED_IMAGES: usize = 20;

/// The NAME of `docker:NAME`. `docker://` starts a registry's reference.
pub fn image_name(written: &str) -> Option<&str> {
    written.trim().strip_prefix("docker:").filter(|name| !name.starts_with("//"))
}

#[derive(Clone, Debug)]
pub struct Engine {
    pub program: String,
}

impl Engine {
    /// The engine that kind would use.
    pub fn find() -> Result<Self> {
        let chosen = env::var(PROVIDER_VARIABLE).ok().filter(|name| !name.is_empty());
        let program = chosen
            .or_else(|| detect().map(str::to_owned))
            .context("neither docker nor podman is on the PATH, nor nerdctl or finch")
            .hint("install one (`build` can do without: --out, --archive)")?;
        Ok(Self { program })
    }

    /// How the user runs kind with this engine. They may have set the variable for this one command.
    pub fn kind_for_user(&self) -> String {
        let is_chosen = env::var_os(PROVIDER_VARIABLE).is_some_and(|value| !value.is_empty());
        if is_chosen { format!("{PROVIDER_VARIABLE}={} kind", self.program) } else { "kind".to_owned() }
    }

    /// finch is nerdctl in a virtual machine.
    pub fn is_nerdctl(&self) -> bool {
        matches!(self.program.as_str(), "nerdctl" | "nerdctl.lima" | "finch")
    }

    /// Loads one platform of an image under a name.
    pub fn load(&self, image: &Image, platform: Platform, name: &Reference) -> Result<()> {
        let single = Image { root: image.variant(platform)?.descriptor, ..image.clone() };
        self.load_above(&single.into(), 0, platform, name)
    }

    /// How many of these layers, from the lowest up, one of a repository's images starts with. Only Docker can tell.
    pub fn held_layers(&self, repository: &Repository, diff_ids: &[Digest]) -> usize {
        let ids = answer(&self.program, &["images", "--quiet", &repository.to_string()]).unwrap_or_default();
        let inspect = ["image", "inspect", "--format", "{{json .RootFS.Layers}}"].into_iter();
        let printed = answer(&self.program, &Vec::from_iter(inspect.chain(ids.lines().take(SEARCHED_IMAGES))));
        let images = printed.iter().flat_map(|it| it.lines()).filter_map(|line| serde_json::from_str(line).ok());
        let shared =
            |layers: Vec<Digest>| layers.iter().zip(diff_ids).take_while(|(theirs, ours)| theirs == ours).count();
        images.map(shared).max().unwrap_or_default()
    }

    /// Loads an image of one platform, and leaves out its lowest `held` layers.
    pub fn load_above(&self, image: &Streamed, held: usize, platform: Platform, name: &Reference) -> Result<()> {
        let said = self.run(&["load"], |child| {
            let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).context("no pipe")?;
            parallel::join(|| archive::write_above(image, held, name, platform, stdin), || files::read_document(stdout))
        });
        if let Some(line) = String::from_utf8_lossy(&said?.1).lines().find(|line| line.starts_with(UNPACK_FAILURE)) {
            let program = &self.program;
            fail!(
                "`{program} load` failed: {line}",
                hint = "check the free space on the engine's disk, run `{program} rmi {name}`, and try again"
            );
        }
        Ok(())
    }

    /// The engine's own ID of an image, if it has the image.
    pub fn image_id(&self, name: &Reference) -> Option<Digest> {
        let printed = answer(&self.program, &["image", "inspect", &name.to_string()])?;
        serde_json::from_str::<serde_json::Value>(&printed).ok()?.pointer("/0/Id")?.as_str()?.parse().ok()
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
        let ((result, status), error_output) = parallel::join(finish, || files::read_document(stderr))?;
        // When the engine exits early, its own message explains more than our broken pipe.
        if !status.success() && !error_output.is_empty() {
            bail!("`{shown}` failed: {}", String::from_utf8_lossy(&error_output).trim());
        }
        result.and_then(|value| {
            if status.success() { Ok(value) } else { Err(anyhow::anyhow!("`{shown}` ended with {status}")) }
        })
    }
}

/// kind goes by the answer and not by the name, since `docker` is often a script that runs podman or nerdctl.
/// Where no answer is one that it knows, any of them that is installed may still load an image.
fn detect() -> Option<&'static str> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_installed = |name: &str| env::split_paths(&path).any(|directory| directory.join(name).is_file());
    let installed: Vec<_> = DETECTED.into_iter().filter(|(name, _)| is_installed(name)).collect();
    let is_genuine = |(name, start): &&(&str, &str)| answer(name, &["-v"]).is_some_and(|said| said.starts_with(start));
    let genuine = if installed.len() > 1 { installed.iter().find(is_genuine) } else { None };
    genuine.or(installed.first()).map(|(name, _)| *name)
}

fn answer(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
