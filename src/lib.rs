//! nodesmith's interface is its command line and its file formats. This library exists for `main.rs` alone.

mod build;
mod check;
mod cli;
mod cluster;
mod components;
mod debian;
mod facts;
#[cfg(test)]
mod fuzz;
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
