//! nodesmith's interface is its command line and its file formats. This library exists for `main.rs` alone.

// An offset that is not at the start of a character would panic.
#![warn(clippy::string_slice)]

mod build;
mod check;
mod cli;
mod cluster;
mod components;
mod facts;
#[cfg(feature = "fuzz")]
#[path = "../fuzz/targets/mod.rs"]
pub mod fuzz;
mod kubernetes;
mod lock;
mod node;
mod parts;
mod plan;
mod recipe;
mod registry;
mod release;
mod resolve;

use nodesmith_core::{debian, image, net, store, support, system, tree};

pub use self::cli::run;
