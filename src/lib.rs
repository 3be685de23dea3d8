//! nodesmith's interface is its command line and its file formats. This library exists for `main.rs` alone.

// An offset that is not at the start of a character would panic.
#![warn(clippy::string_slice)]

mod build;
mod check;
mod cli;
mod cluster;
mod components;
mod debian;
mod facts;
#[cfg(feature = "fuzz")]
#[path = "../fuzz/targets/mod.rs"]
pub mod fuzz;
mod image;
mod kubernetes;
mod lock;
mod net;
mod node;
mod parts;
mod plan;
mod recipe;
mod registry;
mod release;
mod resolve;
mod store;
mod support;
mod system;
mod tree;

pub use self::cli::run;
