//! Standard output gets the result alone. Progress goes to standard error: bars on a terminal, plain lines elsewhere.

use std::collections::BTreeSet;
use std::env;
use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anstyle::AnsiColor;
use anyhow::{Context, Error, Result};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::options::Global;
use crate::support::error;
use crate::support::progress::{Progress, Task};
use crate::support::{secrets, text};

/// Without bars, a smaller task is not worth a line: a base has some 150 small packages.
const SMALLEST_LOGGED: u64 = 4 << 20;

pub struct Terminal {
    pub json: bool,
    quiet: bool,
    verbose: bool,
    bars: Option<MultiProgress>,
    started: Instant,
    warned: Mutex<BTreeSet<String>>,
}

impl Terminal {
    pub fn new(global: &Global) -> Self {
        let interactive = io::stderr().is_terminal() && env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self {
            json: global.json,
            quiet: global.quiet,
            verbose: global.verbose,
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
            // The reader has seen enough, as `head` has. The command's verdict still decides its exit status.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }

    pub fn error(&self, error: &Error) {
        let is_full = |cause: &io::Error| matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        let mut hints = error::hints(error);
        if error::causes(error).filter_map(|cause| cause.downcast_ref()).any(is_full) {
            hints.push("free some space (`nodesmith cache prune` can) and run this again");
        }
        self.alert(&secrets::mask_logins(&format!("error: {}{}", error::cause(error), error::hint_lines(&hints))));
    }
}

impl Progress for Terminal {
    fn alert(&self, line: &str) {
        let line = &text::printable_lines(line);
        let styles = [("error", AnsiColor::Red), ("warning", AnsiColor::Yellow)];
        let styled = styles.iter().find_map(|(word, colour)| {
            let style = colour.on_default().bold();
            Some(format!("{style}{word}{style:#}{}", line.strip_prefix(word)?))
        });
        // With standard error closed, there is nobody to tell.
        let write = || drop(writeln!(anstream::stderr().lock(), "{}", styled.as_deref().unwrap_or(line).trim_end()));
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
        // Every platform of a build gives the same warnings, so each is printed once.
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
            return Box::new(Bar(ProgressBar::hidden()));
        };
        let template =
            if bytes.is_some() { "{msg:48!} [{bar:20}] {decimal_bytes:>10}" } else { "{msg:48!} {decimal_bytes:>33}" };
        let style = ProgressStyle::with_template(template)
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> ");
        let bar = ProgressBar::new(bytes.unwrap_or(0)).with_style(style).with_message(title.to_owned());
        Box::new(Bar(bars.add(bar.with_finish(ProgressFinish::AndClear))))
    }
}

struct Bar(ProgressBar);

impl Task for Bar {
    fn advance(&self, bytes: u64) {
        self.0.inc(bytes);
    }
}
