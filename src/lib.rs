//! nodesmith's interface is its command line and its file formats. This library exists for `main.rs` alone.

mod check;
mod cli;
mod cluster;
mod components;
mod debian;
mod digest;
mod error;
mod facts;
mod files;
#[cfg(test)]
mod fuzz;
mod image;
mod interrupt;
mod lock;
mod manifest;
mod net;
mod node;
mod parallel;
mod parts;
mod pem;
mod places;
mod platform;
mod preloaded;
mod progress;
mod recipe;
mod registry;
mod release;
mod store;
mod text;
mod tree;
mod yaml;

pub use self::cli::run;
