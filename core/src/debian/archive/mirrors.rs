//! Where a repository's files are asked for, and in which order.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use super::host::HostMirror;
use super::{DEBIAN, SECURITY, is_debian, snapshot};
use crate::net::Mirrors;

/// The snapshot service throttles clients that open several connections.
static SNAPSHOT_LOCK: Mutex<()> = Mutex::new(());

/// One URL that may serve a repository.
#[derive(Debug)]
pub struct Root {
    pub url: String,
    pub is_snapshot: bool,
    pub kind: Kind,
}

/// Why a root is tried.
#[derive(Debug, PartialEq)]
pub enum Kind {
    /// The recipe or a `--mirror` names it.
    Named,
    /// The host's apt uses it, and it may prove to be a vendor's.
    Host(HostMirror),
    /// The snapshot service, when all else has failed.
    Fallback,
}

impl Root {
    fn new(url: String, kind: Kind) -> Self {
        Self { is_snapshot: kind == Kind::Fallback || url.contains("//snapshot.debian.org/"), url, kind }
    }

    pub fn fallback(mirrors: &Mirrors, archive: &str, time: &str) -> Self {
        Self::new(mirrors.url(&snapshot::url(archive, time)), Kind::Fallback)
    }

    /// Runs a transfer from this root. Transfers from the snapshot service run one at a time.
    pub fn rate_limited<T>(&self, transfer: impl FnOnce() -> T) -> T {
        let _guard = self.is_snapshot.then(|| SNAPSHOT_LOCK.lock().unwrap_or_else(PoisonError::into_inner));
        transfer()
    }

    /// The time at which signatures must be good: a dated snapshot's own, or else the present.
    pub fn time(&self) -> Timestamp {
        self.url.split('/').find_map(snapshot::parse_time).unwrap_or(Timestamp::MAX).min(Timestamp::now())
    }

    pub fn may_be_stale(&self, host: &[HostMirror]) -> bool {
        host.iter().any(|mirror| mirror.may_be_stale && mirror.url == self.url.trim_end_matches('/'))
    }
}

fn named(mirrors: &Mirrors, archive: &str) -> Option<String> {
    mirrors.rewrite(archive).map(|_| mirrors.url(archive))
}

/// The URLs that have a repository's current files, the most certain first.
pub fn live_roots(mirrors: &Mirrors, host: &[HostMirror], repository: &str) -> Vec<Root> {
    if !is_debian(repository) {
        return vec![Root { url: mirrors.url(repository), ..Root::new(repository.to_owned(), Kind::Named) }];
    }
    // `debian=URL` suggests that `URL-security` exists.
    let derived = || named(mirrors, DEBIAN).filter(|_| repository == SECURITY).map(|url| format!("{url}-security"));
    let mut roots = Vec::from_iter(named(mirrors, repository).or_else(derived).map(|url| Root::new(url, Kind::Named)));
    for mirror in host.iter().filter(|mirror| mirror.archive == repository) {
        let url = mirrors.url(&mirror.url);
        if roots.iter().all(|root| root.url != url) {
            roots.push(Root::new(url, Kind::Host(mirror.clone())));
        }
    }
    roots
}

/// Where to look for the live indexes. A mirror that the user named is the only one: it decides what is current.
pub fn index_roots(mirrors: &Mirrors, host: &[HostMirror], repository: &str) -> Vec<Root> {
    let mut roots = live_roots(mirrors, host, repository);
    if !is_debian(repository) || named(mirrors, repository).is_some() {
        roots.truncate(1);
    } else {
        roots.push(Root::fallback(mirrors, repository, &snapshot::format_time(Timestamp::now())));
    }
    roots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_the_named_mirror_then_the_hosts() {
        let host =
            [(DEBIAN, "http://host.example/debian"), (SECURITY, "http://host.example/safe")].map(|(archive, url)| {
                HostMirror { archive, url: url.to_owned(), suite: String::new(), may_be_stale: false }
            });
        let urls = |written: &[&str], archive: &str| -> Vec<String> {
            let mirrors = Mirrors(written.iter().map(|mirror| mirror.parse().unwrap()).collect());
            live_roots(&mirrors, &host, archive).into_iter().map(|root| root.url).collect()
        };
        let named = "debian=http://named.example/debian";
        assert_eq!(urls(&[], DEBIAN), ["http://host.example/debian"]);
        assert_eq!(urls(&[named], SECURITY), ["http://named.example/debian-security", "http://host.example/safe"]);
        assert_eq!(urls(&[named, "debian-security=http://safe.example"], SECURITY)[0], "http://safe.example");
        assert_eq!(urls(&[named], "https://vendor.example/apt"), ["https://vendor.example/apt"]);
    }

    #[test]
    fn a_dated_snapshot_is_judged_at_its_date() {
        let root = Root::new(snapshot::url(DEBIAN, "20240102T030405Z"), Kind::Named);
        assert_eq!(root.time().to_string(), "2024-01-02T03:04:05Z");
    }
}
