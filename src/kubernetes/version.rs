//! Versions of upstream releases, and the markers that stand for one.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow};

use crate::support::text;

/// A semantic version, shown with a `v`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    /// What follows `-`, such as `rc.0`; empty for a release.
    pub pre: String,
    /// What follows `+`: the commit of a CI build.
    pub build: String,
}

impl Version {
    /// As an image tag, which cannot hold a `+`.
    pub fn tag(&self) -> String {
        self.to_string().replace('+', "_")
    }

    pub fn minor_name(&self) -> String {
        format!("v{}.{}", self.major, self.minor)
    }

    fn sort_key(&self) -> impl Ord + '_ {
        let pre: Vec<Result<u64, &str>> = self.pre.split('.').map(|part| part.parse().map_err(|_| part)).collect();
        (self.major, self.minor, self.patch, self.pre.is_empty(), pre, &self.pre, &self.build)
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let bare = without_v(written);
        let (rest, build) = bare.split_once('+').unwrap_or((bare, ""));
        let (numbers, pre) = rest.split_once('-').unwrap_or((rest, ""));
        let plain = |part: &str| part.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
        match numbers.split('.').map(str::parse).collect::<Result<Vec<u32>, _>>().as_deref() {
            Ok(&[major, minor, patch]) if plain(pre) && plain(build) => {
                Ok(Self { major, minor, patch, pre: pre.to_owned(), build: build.to_owned() })
            }
            _ => Err(anyhow!("`{written}` is not a version; write three numbers, as in 1.35.4 or 1.36.0-rc.1")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.major, self.minor, self.patch)?;
        let mut suffixes = [('-', &self.pre), ('+', &self.build)].into_iter().filter(|(_, suffix)| !suffix.is_empty());
        suffixes.try_for_each(|(sign, suffix)| write!(f, "{sign}{suffix}"))
    }
}

text::serde_as_string!(Version);

/// The Kubernetes that a recipe asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Release {
    Exact(Version),
    /// The path of one of upstream's marker files, such as `release/stable-1.35` or `ci/latest`.
    Marker(String),
}

impl Release {
    pub fn minor(&self) -> Option<u32> {
        match self {
            Self::Exact(version) => Some(version.minor),
            Self::Marker(marker) => marker.rsplit_once('.')?.1.parse().ok(),
        }
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let lower = written.trim().to_ascii_lowercase();
        let (channel, name) = lower.split_once('/').unwrap_or(("release", &lower));
        let (word, series) = name.split_once('-').unwrap_or((name, "1"));
        let numbers = |text: &str| {
            text.split('.').map(str::parse::<u32>).try_fold(0, |count, number| number.ok().map(|_| count + 1))
        };
        match (channel, word) {
            ("release", "stable" | "latest") | ("ci", "latest") if matches!(numbers(series), Some(1 | 2)) => {
                Ok(Self::Marker(format!("{channel}/{name}")))
            }
            ("release", _) if numbers(without_v(name)) == Some(2) => Ok(Self::Marker(format!("release/stable-{}", without_v(name)))),
            _ => written.trim().trim_start_matches("ci/").parse().map(Self::Exact).map_err(|_| {
                anyhow!("`{written}` is not a Kubernetes version; write v1.35.4, or a marker such as stable-1.35, latest or ci/latest")
            }),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(version) => version.fmt(f),
            Self::Marker(marker) => f.write_str(marker.trim_start_matches("release/")),
        }
    }
}

text::serde_as_string!(Release);

pub fn without_v(written: &str) -> &str {
    let written = written.trim();
    written.strip_prefix(['v', 'V']).unwrap_or(written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_pre_releases_before_their_release() {
        let ascending =
            ["1.9.0", "1.36.0-alpha.2", "1.36.0-alpha.10", "1.36.0-alpha.10.5+abc", "1.36.0-rc.0", "v1.36.0"];
        assert!(ascending.map(|version| version.parse::<Version>().unwrap()).is_sorted());
    }

    #[test]
    fn reads_versions_and_markers() {
        for (written, shown) in [
            (" 1.35.4", "v1.35.4"),
            ("v1.37", "stable-1.37"),
            ("latest-1.36", "latest-1.36"),
            ("ci/latest", "ci/latest"),
        ] {
            assert_eq!(written.parse::<Release>().unwrap().to_string(), shown);
        }
        assert!("stable-../x".parse::<Release>().is_err());
    }
}
