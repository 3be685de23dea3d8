//! The lock file, which records the version and checksum that were chosen for each input.

mod changes;
mod file;
mod members;
#[cfg(test)]
mod tests;

pub use self::changes::{Change, Shown, Values};
pub use self::file::*;
pub use self::members::Locks;
