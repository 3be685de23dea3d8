//! Apt repositories: where they are, who signed them and what they offer.

mod catalog;
mod download;
pub mod host;
pub mod index;
mod mirrors;
pub mod release;
pub mod signature;
mod snapshot;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

pub use self::catalog::{Candidate, Catalog};
pub use self::download::download;
#[cfg(test)]
pub use self::host::mirrors as host_mirrors;
pub use self::snapshot::url as snapshot_url;
use crate::support::digest::{Blob, Digest};

const DEBIAN: &str = "debian";
const SECURITY: &str = "debian-security";
/// The `repository` of a package that the recipe gives as a file. Its `path` is then a URL or the file's name.
pub const NO_REPOSITORY: &str = "file";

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

    /// Debian and its derivatives publish security updates in a suite of their own.
    pub fn is_security(&self) -> bool {
        self.url == SECURITY || self.suite.ends_with("-security")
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
    /// The time at which Debian's snapshot service is asked for the file first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

impl Package {
    /// The source package that it was built from.
    pub fn source_name(&self) -> &str {
        self.source.as_deref().unwrap_or(&self.name)
    }

    pub fn is_file(&self) -> bool {
        self.repository == NO_REPOSITORY
    }

    /// For a package that is downloaded from outside a repository.
    pub fn url(&self) -> Option<&str> {
        (self.is_file() && self.path.contains("://")).then_some(&self.path)
    }
}

/// Appends a file's path to a URL, dropping the `./` of flat repositories.
fn join(root: &str, path: &str) -> String {
    let parts = crate::tree::path::components(path).map(|part| utf8_percent_encode(part, ESCAPED).to_string());
    [root.trim_end_matches('/').to_owned()].into_iter().chain(parts).collect::<Vec<_>>().join("/")
}

/// What apt encodes, and the two signs that would end a path. S3 takes a plain `+` for a space.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'+').add(b'~').add(b'%').add(b'?').add(b'#');

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_is_encoded_and_the_root_is_not() {
        assert_eq!(
            join("http://a/b%20c/", "./g++_1%3a2~é #?.deb"),
            "http://a/b%20c/g%2B%2B_1%253a2%7E%C3%A9%20%23%3F.deb"
        );
    }
}
