//! Small pieces that every other module may use.

pub mod digest;
pub mod embedded;
pub mod error;
pub mod files;
pub mod interrupt;
pub mod lossless;
pub mod parallel;
pub mod pem;
pub mod places;
pub mod platform;
pub mod progress;
pub mod revision;
pub mod search_path;
pub mod secrets;
pub mod text;
pub mod yaml;
