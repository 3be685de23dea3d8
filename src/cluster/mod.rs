//! Boots an image with the user's kind and container engine, and explains the logs of a cluster that failed.

pub mod doctor;
mod engine;
mod kind;
mod probes;
mod process;
mod trial;

pub use self::engine::Engine;
pub use self::trial::{Plan, Report, Verdict, run};
