//! Standard output gets the result alone. Progress goes to standard error: bars on a terminal, plain lines elsewhere.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;
use std::{env, fmt};

use anyhow::{Context, Error, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::options::Global;
use crate::support::progress::{Progress, Task};
use crate::support::text;

/// Without bars, a smaller task is not worth a line: a base has some 150 small packages.
const SMALLEST_LOGGED: u64 = 4 << 20;

pub struct Terminal {
    pub json: bool,
    quiet: bool,
    verbose: bool,
    colour: bool,
    bars: Option<MultiProgress>,
    started: Instant,
    warned: Mutex<BTreeSet<String>>,
}

/// Whoever reads our output has seen enough.
#[derive(Debug)]
pub struct ClosedPipe;

impl fmt::Display for ClosedPipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("standard output is closed")
    }
}

impl std::error::Error for ClosedPipe {}

impl Terminal {
    pub fn new(global: &Global) -> Self {
        let interactive = io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            json: global.json,
            quiet: global.quiet,
            verbose: global.verbose,
            colour: interactive && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
            bars: (interactive && !global.quiet).then(MultiProgress::new),
            started: Instant::now(),
            warned: Mutex::default(),
        }
    }

    /// Prints a command's result: `value` under `--json`, and otherwise `plain`, if there is any.
    pub fn print(&self, value: &impl Serialize, plain: &str) -> Result<()> {
        if self.json { self.print_plain(&serde_json::to_string_pretty(value)?) } else { self.print_plain(plain) }
    }

    pub fn print_plain(&self, text: &str) -> Result<()> {
        let ending = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        match write!(io::stdout().lock(), "{text}{ending}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ClosedPipe.into()),
            result => result.context("cannot write to standard output"),
        }
    }

    pub fn error(&self, error: &Error) {
        let is_full = |cause: &io::Error| {
            matches!(
                cause.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge
            )
        };
        let out_of_space = error.chain().filter_map(|cause| cause.downcast_ref()).any(is_full);
        let advice =
            if out_of_space { "; free some space (`nodesmith cache prune` can) and run this again" } else { "" };
        self.alert(&format!("error: {error:#}{advice}"));
    }
}

impl Progress for Terminal {
    fn alert(&self, line: &str) {
        let styles = [("error", "1;31"), ("warning", "1;33")];
        let styled = styles
            .iter()
            .filter(|_| self.colour)
            .find_map(|(word, style)| Some(format!("\x1b[{style}m{word}\x1b[0m{}", line.strip_prefix(word)?)));
        // With standard error closed, there is nobody to tell.
        let write = || drop(writeln!(io::stderr().lock(), "{}", styled.as_deref().unwrap_or(line).trim_end()));
        self.bars.as_ref().map_or_else(write, |bars| bars.suspend(write));
    }

    fn note(&self, message: &str) {
        if !self.quiet {
            self.alert(message);
        }
    }

    fn detail(&self, message: &str) {
        if self.verbose {
            self.alert(&format!("[{:6.2} s] {message}", self.started.elapsed().as_secs_f64()));
        }
    }

    fn warn(&self, message: &str) {
        // Each platform of a build finds the same.
        if self.warned.lock().unwrap_or_else(PoisonError::into_inner).insert(message.to_owned()) {
            self.alert(&format!("warning: {message}"));
        }
    }

    fn task(&self, title: &str, bytes: Option<u64>) -> Box<dyn Task> {
        let Some(bars) = &self.bars else {
            let line = bytes.map_or(title.to_owned(), |bytes| format!("{title} ({})", text::size(bytes)));
            if self.verbose || bytes.is_some_and(|bytes| bytes < SMALLEST_LOGGED) {
                self.detail(&line)
            } else {
                self.note(&line)
            }
            return Box::new(ProgressBar::hidden());
        };
        let template =
            if bytes.is_some() { "{msg:48!} [{bar:20}] {decimal_bytes:>10}" } else { "{msg:48!} {decimal_bytes:>33}" };
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::new(bytes.unwrap_or(0)).with_style(style).with_message(title.to_owned());
        Box::new(bars.add(bar.with_finish(ProgressFinish::AndClear)))
    }
}

impl Task for ProgressBar {
    fn advance(&self, bytes: u64) {
        self.inc(bytes);
    }
}
