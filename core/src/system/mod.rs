//! The files of a Linux system that programs would write: accounts, units, the loader's cache and the CA bundle.

pub mod accounts;
pub mod certificates;
mod loader;
mod subject_hash;
pub mod tmpfiles;
pub mod units;

pub use self::certificates::trust;
pub use self::loader::{library_directories, refresh_loader_cache};
pub use self::units::{UNIT_DIRECTORIES, disable_unit, enable_unit, is_masked, mask_unit, unit_file, unit_lines};
