//! Apt repositories: where they are, who signed them and what they offer.

mod catalog;
#[cfg(test)]
mod fuzz;
mod host;
mod index;
mod mirrors;
mod release;
mod signature;

use serde::{Deserialize, Serialize};

pub use self::catalog::{Catalog, Offer};
pub use self::mirrors::{download, snapshot_url};
use crate::digest::{Blob, Digest};

const DEBIAN: &str = "debian";
const SECURITY: &str = "debian-security";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    /// `debian`, `debian-security` or a URL.
    pub url: String,
    /// Ends in a slash if the repository is flat.
    pub suite: String,
    pub components: Vec<String>,
    /// Armored or binary. Without one, Debian's archive keys are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Blob>,
}

impl Repository {
    /// A suite of Debian's, with its updates and its security archive if it has them.
    pub fn debian(suite: &str) -> Vec<Self> {
        let repository = |url: &str, suffix: &str| Self {
            url: url.to_owned(),
            suite: format!("{suite}{suffix}"),
            components: vec!["main".to_owned()],
            key: None,
        };
        match suite {
            "sid" | "unstable" => vec![repository(DEBIAN, "")],
            _ => vec![repository(DEBIAN, ""), repository(DEBIAN, "-updates"), repository(SECURITY, "-security")],
        }
    }

    pub fn is_debian(&self) -> bool {
        is_debian(&self.url)
    }

    pub fn is_flat(&self) -> bool {
        self.suite.ends_with('/')
    }
}

fn is_debian(url: &str) -> bool {
    matches!(url, DEBIAN | SECURITY)
}

/// One .deb file, as the lock pins it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub architecture: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The repository's `url`, never a mirror.
    pub repository: String,
    pub path: String,
    pub checksum: Digest,
    pub size: u64,
    /// A time at which Debian's snapshot service has the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

/// Joins parts of a URL, dropping the `./` of flat repositories.
fn join(root: &str, path: &str) -> String {
    let parts = [root.trim_end_matches('/')].into_iter().chain(crate::tree::path::components(path));
    parts.collect::<Vec<_>>().join("/")
}
