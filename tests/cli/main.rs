//! Drives the real program, as a user would, against servers and inputs that the tests make.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod build;
mod cache;
mod conformance;
mod custom;
mod doctor;
mod documentation;
mod downloads;
mod foreign_base;
mod golden;
mod hostile;
mod imports;
mod inspect;
mod interruptions;
mod kept_formats;
mod lock;
mod node;
mod official;
mod output;
mod pin;
mod preloads;
mod publish;
mod recipes;
mod registries;
mod release;
mod shipped;
mod spellings;
mod support;
mod text;
mod up;
mod usage;
mod vendor;
mod verify;
mod verify_cluster;
mod verify_elf;
mod verify_rebuild;
mod workplaces;
