//! A kind cluster, which is deleted when its value is dropped unless it is kept.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use super::doctor::{Diagnosis, Doctor};
use super::process::{self, CLEAN_UP_LIMIT, Running};
use crate::image::engine::{Engine, PROVIDER_VARIABLE};
use crate::support::error::{self, Annotate, fail};
use crate::support::files;
use crate::support::interrupt::Cleanup;
use crate::support::progress::Progress;

/// What kind says, before it creates anything, when the name is taken.
const NAME_TAKEN: &str = "node(s) already exist for a cluster with the name";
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
    /// `None` once the name has turned out to belong to someone else's cluster.
    removal: Option<Cleanup>,
}

/// How to run kind for one cluster.
#[derive(Clone)]
struct Kind {
    engine: Engine,
    name: String,
    /// Holds the kubeconfig, so that a cluster that fails never shows in the user's own.
    scratch: PathBuf,
}

/// Whether the engine has a container of such a cluster.
pub fn exists(engine: &Engine, name: &str) -> Result<bool> {
    let listed = process::output(&mut list(engine, name, None)).context("cannot list the engine's containers")?;
    Ok(!listed.trim().is_empty())
}

/// Lists a cluster's containers, or those of one role.
fn list(engine: &Engine, name: &str, role: Option<&str>) -> Command {
    let mut command = process::command(&engine.program, ["ps", "--all", "--format", "{{.Names}}"]);
    command.args(["--filter", &format!("label=io.x-k8s.kind.cluster={name}")]);
    command.args(role.iter().flat_map(|role| ["--filter".to_owned(), format!("label=io.x-k8s.kind.role={role}")]));
    command
}

/// A process id would not do: jobs in separate containers may share one engine.
pub fn unique_name() -> Result<String> {
    let directory = tempfile::Builder::new().prefix("nodesmith-").rand_bytes(8).tempdir()?;
    Ok(directory.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase())
}

impl Kind {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.with_users_kubeconfig(arguments);
        command.env("KUBECONFIG", self.scratch.join("kubeconfig"));
        command
    }

    fn with_users_kubeconfig(&self, arguments: &[&str]) -> Command {
        let mut command = process::command("kind", arguments);
        command.args(["--name", &self.name]).env(PROVIDER_VARIABLE, &self.engine.program);
        command
    }

    fn list(&self, role: Option<&str>) -> Command {
        list(&self.engine, &self.name, role)
    }

    /// Says whether nothing is left.
    fn delete(&self) -> bool {
        let deadline = Instant::now() + CLEAN_UP_LIMIT;
        let run =
            |mut command| process::output_unguarded(&mut command, deadline.saturating_duration_since(Instant::now()));
        (0..3).take_while(|_| Instant::now() < deadline).any(|_| {
            drop(run(self.command(&["delete", "cluster"])));
            // The engine may still be creating a node for a kind that has been killed.
            thread::sleep(RETRY_INTERVAL);
            run(self.list(None)).is_ok_and(|left| left.trim().is_empty())
        })
    }
}

impl Cluster {
    /// Creates nothing yet, but from here on any cluster of this name is deleted on drop or interrupt.
    pub fn reserve(engine: &Engine, name: &str, limit: Duration, progress: Arc<dyn Progress>) -> Result<Self> {
        let (kind, removal) = Cleanup::after(|| {
            let scratch = tempfile::Builder::new().prefix("nodesmith-kind-").tempdir()?;
            let kind = Kind { engine: engine.clone(), name: name.to_owned(), scratch: scratch.path().to_owned() };
            let remove = kind.clone();
            anyhow::Ok((kind, move || {
                progress.note(&format!("Deleting the cluster {}", remove.name));
                if !remove.delete() {
                    let retry = format!("{} delete cluster --name {}", remove.engine.kind_for_user(), remove.name);
                    progress.warn(&format!("the cluster is still there; run `{retry}`"));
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
            removal: Some(removal),
        })
    }

    pub fn exec(&self, node: &str, command: &[&str]) -> Result<String> {
        process::output(process::command(&self.kind.engine.program, ["exec", "--privileged", node]).args(command))
    }

    /// Leaves the cluster as it is.
    pub fn keep(self) {
        self.removal.into_iter().for_each(Cleanup::cancel);
    }

    /// Keeps the cluster, and makes it the current context of this kubeconfig, or of the user's usual one.
    pub fn keep_and_export_kubeconfig(self, kubeconfig: Option<&str>) -> Result<()> {
        let mut export = self.kind.with_users_kubeconfig(&["export", "kubeconfig"]);
        export.args(kubeconfig.iter().flat_map(|path| ["--kubeconfig", path]));
        // A kind that was killed here would leave the user's kubeconfig locked, or half written.
        let exported = self
            .removal
            .context("the cluster is another's")?
            .cancel_with(|| process::output_unguarded(&mut export, CLEAN_UP_LIMIT));
        exported.map(drop).map_err(|error| {
            let Kind { engine, name, .. } = &self.kind;
            let retry = format!("{} export kubeconfig --name {name} --kubeconfig FILE", engine.kind_for_user());
            error.context("the cluster runs, but is in no kubeconfig").hint(format!("run `{retry}`"))
        })
    }

    pub fn is_ours(&self) -> bool {
        self.removal.is_some()
    }

    /// Writes a file that lasts as long as this value.
    pub fn scratch_file(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.kind.scratch.join(name);
        files::replace(&path, text.as_bytes())?;
        Ok(path)
    }

    pub fn create(&mut self, image: &str, config: Option<&Path>, more: &[String]) -> Result<()> {
        let mut command = self.kind.command(&["create", "cluster", "--retain", "--image", image]);
        command.args(config.iter().flat_map(|config| [Path::new("--config"), config])).args(more);
        let mut creating = Running::start(&mut command)?;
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
        if self.creation_log.contains(NAME_TAKEN) {
            self.removal.take().into_iter().for_each(Cleanup::cancel);
        }
        if !ended? {
            bail!("kind failed: {}", error_output(&self.creation_log));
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
                let causes = format!("{}; {}", error::cause(&error), error::cause(&reason));
                return Err(error::combined(&[error, reason], |_| anyhow!(causes)));
            }
            thread::sleep(RETRY_INTERVAL);
        }
    }

    fn may_wait(&mut self) -> Result<()> {
        if Instant::now() >= self.deadline {
            fail!("the time ran out", hint = "a slow machine needs a larger --wait");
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

    /// Writes the logs to a directory, and returns that with what they show.
    pub fn explain(&self, directory: &Path) -> Result<(PathBuf, Diagnosis)> {
        files::replace(&directory.join("kind-create.log"), self.creation_log.as_bytes())?;
        // kind ends with an error where a node is down or lacks crictl, but writes every log that it can get.
        drop(process::output(self.kind.command(&["export", "logs"]).arg(directory)));
        let mut doctor = Doctor::new()?;
        doctor.read_path(directory)?;
        Ok((directory.to_owned(), doctor.diagnosis()))
    }
}

/// kind names the command that failed on one line, and then prints its output. The engine's line or two are kept, since
/// they give the cause. kubeadm's pages are left to `doctor`.
fn error_output(log: &str) -> String {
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
        assert_eq!(error_output(&log("Error: no such file")), "`run` failed: Error: no such file");
        assert_eq!(error_output(&log(&"[init] step\n".repeat(40))), "`run` failed");
        assert_eq!(error_output(&log("")), "`run` failed");
        assert_eq!(error_output("unknown flag\n"), "unknown flag");
    }
}
