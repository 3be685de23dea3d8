//! Drives the real program, as a user would, against servers and inputs that the tests make.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod build;
mod doctor;
mod inspect;
mod pin;
mod publish;
mod registries;
mod release;
mod support;
mod verify;
mod verify_cluster;
mod verify_elf;
mod verify_rebuild;
