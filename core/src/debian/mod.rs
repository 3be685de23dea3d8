//! Installs Debian packages into a tree without running dpkg or anything from a package.
//!
//! `archive` turns names into pinned packages, `deb` and `script` read one, and `unpack` and `configure` do to a tree
//! what the dpkg actions of those names do to a disk.

pub mod archive;
pub mod configure;
pub mod control;
mod data;
mod database;
mod deb;
mod effect;
pub mod reasons;
mod rehearsal;
pub mod relation;
mod remove;
mod resolve;
pub mod script;
#[cfg(test)]
mod tests;
mod unpack;
pub mod version;
mod waiting;

pub use self::archive::{Catalog, Package, Repository};
pub use self::configure::{configure, select_alternative, unpack_bare};
pub use self::database::{Installed, installed, os_release, suite_of};
pub use self::deb::{Deb, START as DEB_START, open};
pub use self::rehearsal::rehearse;
pub use self::remove::remove;
pub use self::resolve::Request;
pub use self::unpack::{unpack, with_deferred};
pub use self::waiting::{DIRECTORY as WAITING_PACKAGES, exclude as exclude_waiting};
