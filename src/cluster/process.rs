//! Other programs, which end when we do.

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::support::files;
use crate::support::interrupt::Cleanup;

const POLL: Duration = Duration::from_millis(20);
/// For a command that should answer at once. It only ends a wait that would otherwise last for ever.
const PATIENCE: Duration = Duration::from_secs(120);

/// A command in a process group of its own: Ctrl-C then reaches only us, and we end it with all that it started.
pub fn command(program: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).process_group(0);
    command
}

/// A program that is killed when this is dropped.
pub struct Running {
    name: String,
    child: Child,
    ending: Option<Cleanup>,
    stdout: std::fs::File,
    stderr: std::fs::File,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let (child, ending) = Cleanup::after(|| {
            let child = command.spawn()?;
            let group = child.id();
            io::Result::Ok((child, move || kill_group(group)))
        })
        .with_context(|| format!("cannot run {name}"))?;
        Ok(Self { name, child, ending: Some(ending), stdout, stderr })
    }

    /// Whether it succeeded, or `None` if it is still running after `limit`.
    pub fn wait(&mut self, limit: Duration) -> Result<Option<bool>> {
        let start = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                self.ending.take().into_iter().for_each(Cleanup::cancel);
                return Ok(Some(status.success()));
            }
            if start.elapsed() >= limit {
                return Ok(None);
            }
            thread::sleep(POLL);
        }
    }

    /// Ends it if need be, and returns its output and its errors.
    pub fn stop(&mut self) -> Result<(String, String)> {
        drop(self.ending.take());
        self.child.wait()?;
        Ok((contents(&mut self.stdout)?, contents(&mut self.stderr)?))
    }

    /// Its output, or an error with what it said.
    fn finish(mut self, limit: Duration) -> Result<String> {
        let succeeded = self.wait(limit)?;
        let (stdout, stderr) = self.stop()?;
        match succeeded {
            Some(true) => Ok(stdout),
            Some(false) => bail!("{} failed: {}", self.name, format!("{stdout}{stderr}").trim()),
            None => bail!("{} did not answer in {} s", self.name, limit.as_secs()),
        }
    }
}

pub fn output(command: &mut Command) -> Result<String> {
    Running::start(command)?.finish(PATIENCE)
}

/// For clean-up actions, which may not start a [`Running`].
pub fn output_unguarded(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn kill_group(group: u32) {
    // The standard library can kill only the child itself. If this fails, the group has already ended.
    drop(output_unguarded(&mut command("/bin/sh", ["-c", &format!("kill -s KILL -- -{group}")])));
}

fn contents(file: &mut std::fs::File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(files::DOCUMENT_LIMIT).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
