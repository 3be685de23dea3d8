//! nodesmith's interface is its command line and its file formats. This library exists for `main.rs` alone.

mod debian;
mod digest;
mod error;
mod files;
mod image;
mod interrupt;
mod net;
mod parallel;
mod platform;
mod progress;
mod registry;
mod store;
mod text;
mod tree;
