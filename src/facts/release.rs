//! Version numbers, and ranges of them as the data files write them.

use std::fmt;

use semver::VersionReq;
use serde::Deserialize;

/// The three numbers of a version. What follows them differs between builds of one release: `v2.1.9`, `2.1.9~ds1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u64, pub u64, pub u64);

impl Release {
    pub fn of(version: &semver::Version) -> Self {
        Self(version.major, version.minor, version.patch)
    }

    pub fn parse(version: &str) -> Option<Self> {
        match numbers(version)[..] {
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        }
    }
}

/// The dotted numbers that a version starts with, after any `v`.
fn numbers(version: &str) -> Vec<u64> {
    let bare = version.strip_prefix('v').unwrap_or(version);
    let dotted = bare.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next().unwrap_or_default();
    dotted.split('.').map_while(|number| number.parse().ok()).collect()
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// Cargo's version requirements, with `||` between alternatives: `>=1.3.0, <1.3.6 || =1.4.0`.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Range(Vec<VersionReq>);

impl Range {
    pub fn contains(&self, Release(major, minor, patch): Release) -> bool {
        self.0.iter().any(|requirement| requirement.matches(&semver::Version::new(major, minor, patch)))
    }
}

impl TryFrom<String> for Range {
    type Error = semver::Error;

    fn try_from(written: String) -> Result<Self, semver::Error> {
        written.split("||").map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_release_of_any_build() {
        for version in ["v1.7.24", "1.7.24~ds1-6+deb13u1", "1.7.24+unknown", "v1.7.24-alpha.1.139+150247a", "1.7.24\n"]
        {
            assert_eq!(Release::parse(version), Some(Release(1, 7, 24)), "{version}");
        }
        for other in ["1.7", "127.0.0.1:53", "latest", "", "1.2.99999999999999999999"] {
            assert_eq!(Release::parse(other), None, "{other}");
        }
    }

    #[test]
    fn a_range_includes_its_start_and_not_its_end() {
        let range = Range::try_from(">=1.3.0, <1.3.6 || =1.4.0".to_owned()).unwrap();
        let inside = [(2, 9), (3, 0), (3, 5), (3, 6), (4, 0), (4, 1)]
            .map(|(minor, patch)| range.contains(Release(1, minor, patch)));
        assert_eq!(inside, [false, true, true, false, true, false]);
    }
}
