//! How lower modules tell the user what is going on without printing.

use std::io::{self, Write};

pub trait Progress: Send + Sync {
    /// A step worth a line of its own.
    fn note(&self, message: &str);
    /// A line for `--verbose`.
    fn detail(&self, message: &str);
    fn warn(&self, message: &str);
    /// A line that already starts with `warning:` or `error:`.
    fn alert(&self, line: &str);
    /// Work measured in bytes, which ends when the task is dropped.
    fn task(&self, title: &str, bytes: Option<u64>) -> Box<dyn Task>;
}

pub trait Task: Send + Sync {
    fn advance(&self, bytes: u64);
}

/// Advances a task by what is written through it.
pub struct Tracked<'a, W>(pub W, pub &'a dyn Task);

impl<W: Write> Write for Tracked<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|written| self.1.advance(*written as u64))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
