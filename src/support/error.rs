//! The one distinction between errors that callers act on.

use std::fmt;

/// The command line or the recipe is wrong, so running it again cannot help.
#[derive(Debug)]
pub struct BadInput(pub String);

impl fmt::Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// Like `anyhow!`, for a [`BadInput`].
macro_rules! bad_input {
    ($($message:tt)*) => {
        anyhow::Error::new($crate::support::error::BadInput(format!($($message)*)))
    };
}
pub(crate) use bad_input;
