//! The data files that are compiled into the program.

use std::io::Write;

use serde::de::DeserializeOwned;

/// Parses the TOML file that has this path in the repository. A faulty one ends the program: it is a fault of the
/// build, which no input causes and no caller could work around.
pub fn parse<T: DeserializeOwned>(path: &str, content: impl AsRef<[u8]>) -> T {
    toml::from_slice(content.as_ref()).unwrap_or_else(|error| faulty(path, &error))
}

pub fn faulty(path: &str, cause: &dyn std::fmt::Display) -> ! {
    let hint = "correct the file, and compile nodesmith again";
    drop(writeln!(std::io::stderr(), "error: this nodesmith was built with a faulty {path}: {cause}\n  hint: {hint}"));
    std::process::exit(1)
}

/// The parsed content of a file in `recipes/data/` of the crate that calls it.
#[macro_export]
macro_rules! data_file {
    ($name:literal) => {
        $crate::support::embedded::parse(
            concat!("recipes/data/", $name),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/recipes/data/", $name)),
        )
    };
}
pub use data_file;
