//! Between a recipe's types and those of the stored formats, which must not change when a recipe's do.

use crate::lock;
use crate::plan::description::{Remove, Runtime, Systemd};
use crate::recipe::{self, model};

impl From<model::Runtime> for Runtime {
    fn from(model::Runtime { binary, shim }: model::Runtime) -> Self {
        Self { binary, shim }
    }
}

impl From<model::Remove> for Remove {
    fn from(model::Remove { packages, paths, preload, matched }: model::Remove) -> Self {
        Self { packages, paths, preload, matched }
    }
}

impl From<model::Systemd> for Systemd {
    fn from(model::Systemd { enable, mask }: model::Systemd) -> Self {
        Self { enable, mask }
    }
}

impl From<recipe::Inherited> for lock::Inherited {
    fn from(recipe::Inherited { name, recipe }: recipe::Inherited) -> Self {
        Self { name, recipe }
    }
}

impl From<lock::Inherited> for recipe::Inherited {
    fn from(lock::Inherited { name, recipe }: lock::Inherited) -> Self {
        Self { name, recipe }
    }
}
