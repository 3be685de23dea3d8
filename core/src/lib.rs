//! The part of nodesmith that handles every byte and every file of an image. It is a crate of its own so that it can be
//! optimised alone. It serves the `nodesmith` crate of the same version, and promises no interface to others.

// An offset that is not at the start of a character would panic.
#![warn(clippy::string_slice)]

pub mod debian;
pub mod image;
pub mod net;
pub mod store;
pub mod support;
pub mod system;
pub mod tree;
