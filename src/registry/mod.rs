//! Pulls from and pushes to registries.
