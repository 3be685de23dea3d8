//! Boots an image with the user's kind and container engine, and explains the logs of a cluster that failed.

pub mod doctor;
#[cfg(test)]
mod fuzz;
mod kind;
mod probes;
mod process;
mod trial;

pub use self::kind::Tools;
pub use self::trial::{Candidate, Plan, Report, Verdict, run};
