//! Where to fetch an input instead. Mirrors never reach a lock or an image.

use std::str::FromStr;

use anyhow::{Error, Result};

use super::redact;
use crate::support::error::fail;

#[derive(Clone, Debug)]
pub struct Mirror {
    from: String,
    to: String,
}

impl FromStr for Mirror {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let clean = |side: &str| side.trim().trim_end_matches('/').to_owned();
        match written.split_once('=').map(|(from, to)| (clean(from), clean(to))) {
            Some((from, to)) if !from.is_empty() && !to.is_empty() => Ok(Self { from, to }),
            _ => fail!(
                "the mirror `{}` is not FROM=TO",
                redact(written),
                hint = "write, for example, https://dl.k8s.io=https://cache.example/k8s"
            ),
        }
    }
}

/// The longest matching prefix wins, and among equals the earliest.
#[derive(Clone, Debug, Default)]
pub struct Mirrors(pub Vec<Mirror>);

impl Mirrors {
    /// Rewrites a URL, a `registry/repository` or a name such as `debian`, if a mirror covers whole segments of it.
    /// The result keeps the scheme of the mirror's right side, if that has one.
    pub fn rewrite(&self, original: &str) -> Option<String> {
        let matches = self.0.iter().filter_map(|mirror| {
            let rest = without_scheme(original).strip_prefix(without_scheme(&mirror.from))?;
            (rest.is_empty() || rest.starts_with('/')).then_some((mirror, rest))
        });
        matches.min_by_key(|(_, rest)| rest.len()).map(|(mirror, rest)| format!("{}{rest}", mirror.to))
    }

    /// The URL to ask for in place of `url`.
    pub fn url(&self, url: &str) -> String {
        match self.rewrite(url) {
            Some(mirrored) if mirrored.contains("://") => mirrored,
            Some(mirrored) => format!("https://{mirrored}"),
            None => url.to_owned(),
        }
    }
}

fn without_scheme(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn longest_whole_prefix_wins() {
        let written = ["https://a.example/=http://one", "a.example/x=http://two/"];
        let mirrors = Mirrors(written.iter().map(|mirror| mirror.parse().unwrap()).collect());
        assert_eq!(mirrors.url("https://a.example/x/f"), "http://two/f");
        assert_eq!(mirrors.url("https://a.example/xy"), "http://one/xy");
        assert_eq!(mirrors.url("https://a.example.org/x"), "https://a.example.org/x");
    }
}
