//! A kind cluster that lasts as long as its value.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::doctor::Doctor;
use super::process::{self, Running};
use crate::files;
use crate::image::engine::{Engine, PROVIDER_VARIABLE};
use crate::interrupt::Cleanup;
use crate::progress::Progress;

const TWO_NODES: &str =
    "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- role: control-plane\n- role: worker\n";
/// How often the nodes' journals are searched for a failure that makes waiting pointless.
const WATCH_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Cluster {
    kind: Kind,
    deadline: Instant,
    doctor: Doctor,
    last_watched: Instant,
    /// What kind printed, which its own export leaves out.
    creation_log: String,
    _removal: Cleanup,
}

/// How to run kind for one cluster.
#[derive(Clone)]
struct Kind {
    engine: Engine,
    name: String,
    /// Holds the kubeconfig, so that the user's own is never touched.
    scratch: PathBuf,
}

/// The user's container engine and kind, both seen to work.
pub struct Tools {
    pub engine: Engine,
    pub kind_version: String,
}

impl Tools {
    pub fn find() -> Result<Self> {
        let engine = Engine::find()?;
        process::output(&mut process::command(&engine.program, ["ps", "--quiet"]))
            .context("the container engine does not answer; start it")?;
        let printed = process::output(&mut process::command("kind", ["version"]))
            .context("`nodesmith test` needs kind on the PATH")?;
        Ok(Self { engine, kind_version: printed.split_whitespace().nth(1).unwrap_or_default().to_owned() })
    }
}

impl Kind {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = process::command("kind", arguments);
        command.args(["--name", &self.name]).env(PROVIDER_VARIABLE, &self.engine.program);
        command.env("KUBECONFIG", self.scratch.join("kubeconfig"));
        command
    }

    /// Lists the cluster's containers, or those of one role.
    fn list(&self, role: Option<&str>) -> Command {
        let mut command = process::command(&self.engine.program, ["ps", "--all", "--format", "{{.Names}}"]);
        command.args(["--filter", &format!("label=io.x-k8s.kind.cluster={}", self.name)]);
        command.args(role.iter().flat_map(|role| ["--filter".to_owned(), format!("label=io.x-k8s.kind.role={role}")]));
        command
    }

    /// Says whether nothing is left.
    fn delete(&self) -> bool {
        (0..3).any(|_| {
            process::output_unguarded(&mut self.command(&["delete", "cluster"]));
            // The engine may still be creating a node for a kind that has been killed.
            thread::sleep(RETRY_INTERVAL);
            process::output_unguarded(&mut self.list(None)).is_some_and(|left| left.trim().is_empty())
        })
    }
}

impl Cluster {
    /// Creates nothing yet, but from here on whatever has this name is deleted in the end.
    pub fn reserve(engine: &Engine, name: &str, limit: Duration, progress: Arc<dyn Progress>) -> Result<Self> {
        let (kind, removal) = Cleanup::after(|| {
            let scratch = tempfile::Builder::new().prefix("nodesmith-test-").tempdir()?;
            let kind = Kind { engine: engine.clone(), name: name.to_owned(), scratch: scratch.path().to_owned() };
            let remove = kind.clone();
            anyhow::Ok((kind, move || {
                progress.note(&format!("Deleting the cluster {}", remove.name));
                if !remove.delete() {
                    progress
                        .warn(&format!("the cluster is still there; run `kind delete cluster --name {}`", remove.name));
                }
                drop(scratch);
            }))
        })?;
        let now = Instant::now();
        Ok(Self {
            kind,
            deadline: now + limit,
            doctor: Doctor::new()?,
            last_watched: now,
            creation_log: String::new(),
            _removal: removal,
        })
    }

    pub fn exec(&self, node: &str, command: &[&str]) -> Result<String> {
        process::output(process::command(&self.kind.engine.program, ["exec", "--privileged", node]).args(command))
    }

    pub fn create(&mut self, image: &str, config: Option<&Path>) -> Result<()> {
        let default_config = self.kind.scratch.join("kind.yaml");
        files::replace(&default_config, TWO_NODES.as_bytes())?;
        let mut command = self.kind.command(&["create", "cluster", "--retain", "--image", image]);
        let mut creating = Running::start(command.arg("--config").arg(config.unwrap_or(&default_config)))?;
        let ended = loop {
            if let Some(succeeded) = creating.wait(RETRY_INTERVAL)? {
                break Ok(succeeded);
            }
            if let Err(reason) = self.may_wait() {
                break Err(reason);
            }
        };
        let (stdout, stderr) = creating.stop()?;
        self.creation_log = stderr + &stdout;
        if !ended? {
            bail!("kind failed: {}", complaint(&self.creation_log));
        }
        Ok(())
    }

    /// The containers that are Kubernetes nodes, the control plane's first.
    pub fn nodes(&self) -> Result<Vec<String>> {
        let mut nodes = Vec::new();
        for role in ["control-plane", "worker"] {
            let mut names: Vec<String> =
                process::output(&mut self.kind.list(Some(role)))?.lines().map(str::to_owned).collect();
            names.sort();
            nodes.extend(names);
        }
        Ok(nodes)
    }

    /// Tries until `attempt` succeeds, time runs out, or a node logs a failure that will not pass.
    pub fn eventually<T>(&mut self, attempt: impl Fn(&Self) -> Result<T>) -> Result<T> {
        loop {
            let error = match attempt(self) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            if let Err(reason) = self.may_wait() {
                bail!("{error:#}; {reason:#}");
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }

    fn may_wait(&mut self) -> Result<()> {
        if Instant::now() >= self.deadline {
            bail!("the time ran out; a slow machine needs a larger --wait");
        }
        if self.last_watched.elapsed() < WATCH_INTERVAL {
            return Ok(());
        }
        for node in self.nodes()? {
            // A node that is not up yet has no journal to show.
            let news = self.exec(&node, &["journalctl", "--output=cat", "--cursor-file=/run/nodesmith-test.cursor"]);
            self.doctor.read(&node, news.unwrap_or_default().as_bytes())?;
        }
        self.last_watched = Instant::now();
        self.doctor
            .fatal()
            .map_or(Ok(()), |clue| bail!("{} logs a failure that will not pass ({})", clue.file, clue.id))
    }

    pub fn export_logs(&self, directory: &Path) -> Result<()> {
        files::replace(&directory.join("kind-create.log"), self.creation_log.as_bytes())?;
        // kind ends with an error where a node is down or lacks crictl, but writes every log that it can get.
        drop(process::output(self.kind.command(&["export", "logs"]).arg(directory)));
        Ok(())
    }
}

/// kind names the command that failed on one line, and then prints its output: a line or two from the engine, which
/// say why, or pages from kubeadm, which are for the doctor.
fn complaint(log: &str) -> String {
    let Some(error) = log.lines().find_map(|line| line.strip_prefix("ERROR: ")) else { return log.trim().to_owned() };
    let output = log.split_once("Command Output:").map_or("", |(_, output)| output);
    let lines: Vec<&str> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if (1..=3).contains(&lines.len()) { format!("{error}: {}", lines.join(" ")) } else { error.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_has_the_engines_reason_but_not_kubeadms_log() {
        let log = |output: &str| format!("Creating cluster\nERROR: `run` failed\n\nCommand Output: {output}\n");
        assert_eq!(complaint(&log("Error: no such file")), "`run` failed: Error: no such file");
        assert_eq!(complaint(&log(&"[init] step\n".repeat(40))), "`run` failed");
        assert_eq!(complaint(&log("")), "`run` failed");
        assert_eq!(complaint("unknown flag\n"), "unknown flag");
    }
}
