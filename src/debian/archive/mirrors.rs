//! Where a repository's files are asked for, and in which order.

use std::path::Path;
use std::sync::{LazyLock, Mutex, PoisonError};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::host::{self, HostMirror};
use super::{DEBIAN, Package, SECURITY, is_debian, join};
use crate::digest::Blob;
use crate::net::Mirrors;
use crate::store::{Fetcher, WrongChecksum};

const SNAPSHOT: &str = "https://snapshot.debian.org/archive";
const SNAPSHOT_TIME: &str = "%Y%m%dT%H%M%SZ";

static HOST: LazyLock<Vec<HostMirror>> = LazyLock::new(|| host::mirrors(Path::new("/etc/apt")));
/// The snapshot service throttles clients that open several connections.
static SNAPSHOT_TURN: Mutex<()> = Mutex::new(());

/// One place that may hold a repository.
#[derive(Debug)]
pub struct Root {
    pub url: String,
    pub is_snapshot: bool,
}

impl Root {
    fn mirror(url: String) -> Self {
        Self { is_snapshot: url.contains("//snapshot.debian.org/"), url }
    }

    fn snapshot(mirrors: &Mirrors, archive: &str, time: &str) -> Self {
        Self { url: mirrors.url(&snapshot_url(archive, time)), is_snapshot: true }
    }

    /// Runs a transfer from this root, alone if the server asks for that.
    pub fn politely<T>(&self, transfer: impl FnOnce() -> T) -> T {
        let _turn = self.is_snapshot.then(|| SNAPSHOT_TURN.lock().unwrap_or_else(PoisonError::into_inner));
        transfer()
    }

    /// The time at which signatures must be good: a dated snapshot's own, or else the present.
    pub fn time(&self) -> Timestamp {
        let dated = |part: &str| jiff::civil::DateTime::strptime(SNAPSHOT_TIME, part).ok();
        let date = self.url.split('/').find_map(dated).and_then(|date| jiff::tz::Offset::UTC.to_timestamp(date).ok());
        date.unwrap_or(Timestamp::MAX).min(Timestamp::now())
    }

    pub fn may_be_stale(&self) -> bool {
        HOST.iter().any(|mirror| mirror.may_be_stale && mirror.url == self.url.trim_end_matches('/'))
    }
}

pub fn snapshot_url(archive: &str, time: &str) -> String {
    format!("{SNAPSHOT}/{archive}/{time}")
}

pub fn snapshot_time(time: Timestamp) -> String {
    time.strftime(SNAPSHOT_TIME).to_string()
}

/// The mirrors of one of Debian's archives, by how surely they have it.
struct Known {
    named: Option<String>,
    /// `debian=URL` suggests that `URL-security` exists.
    derived: Option<String>,
    of_host: Vec<String>,
}

impl Known {
    fn new(mirrors: &Mirrors, host: &[HostMirror], archive: &str) -> Self {
        let named = |archive: &str| mirrors.rewrite(archive).map(|_| mirrors.url(archive));
        let of_host = host.iter().filter(|mirror| mirror.archive == archive).map(|mirror| mirrors.url(&mirror.url));
        Self {
            named: named(archive),
            derived: named(DEBIAN).filter(|_| archive == SECURITY).map(|url| format!("{url}-security")),
            of_host: of_host.collect(),
        }
    }

    fn all(self) -> Vec<Root> {
        let mut roots: Vec<Root> = Vec::new();
        for url in self.named.clone().or(self.derived).into_iter().chain(self.of_host) {
            if roots.iter().all(|root| root.url != url) {
                roots.push(Root::mirror(url));
            }
        }
        roots
    }
}

/// Where to look for the live indexes. A mirror that the user named is the only one: it decides what is current.
pub fn index_roots(mirrors: &Mirrors, repository: &str) -> Vec<Root> {
    if !is_debian(repository) {
        return vec![Root { url: mirrors.url(repository), ..Root::mirror(repository.to_owned()) }];
    }
    let known = Known::new(mirrors, &HOST, repository);
    if let Some(url) = known.named {
        return vec![Root::mirror(url)];
    }
    let now = snapshot_time(Timestamp::now());
    let snapshot = known.of_host.is_empty().then(|| Root::snapshot(mirrors, repository, &now));
    known.all().into_iter().chain(snapshot).collect()
}

/// Where to look for a pinned package. The snapshot service also has what the mirrors have dropped.
fn package_roots(mirrors: &Mirrors, host: &[HostMirror], repository: &str, snapshot: Option<&str>) -> Vec<Root> {
    if !is_debian(repository) {
        return index_roots(mirrors, repository);
    }
    let snapshot = snapshot.map(|time| Root::snapshot(mirrors, repository, time));
    Known::new(mirrors, host, repository).all().into_iter().chain(snapshot).collect()
}

pub fn download(fetcher: &Fetcher, package: &Package) -> Result<Blob> {
    let checksum = package.checksum.into();
    if let Some(blob) = fetcher.local(&checksum)? {
        return Ok(blob);
    }
    let name = format!("{} {} for {}", package.name, package.version, package.architecture);
    let roots = package_roots(&fetcher.net.settings.mirrors, &HOST, &package.repository, package.snapshot.as_deref());
    let mut failures = Vec::new();
    for root in roots {
        match root.politely(|| fetcher.download(&name, &checksum, &[join(&root.url, &package.path)])) {
            Ok(blob) => return Ok(blob),
            Err(error) if error.is::<WrongChecksum>() || fetcher.net.settings.offline => return Err(error),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    if failures.is_empty() {
        bail!("no mirror is known for {name}; name one with --mirror debian=URL");
    }
    bail!("{}\nIf the repository has dropped it, run `nodesmith lock --update`", failures.join("\n  and: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn asks_the_named_mirror_then_the_hosts_then_the_snapshot() {
        let host = [(DEBIAN, "http://host.example/debian"), (SECURITY, "http://host.example/safe")]
            .map(|(archive, url)| HostMirror { archive, url: url.to_owned(), may_be_stale: false });
        let urls = |written: &[&str], archive: &str| -> Vec<String> {
            let mirrors = Mirrors(written.iter().map(|mirror| mirror.parse().unwrap()).collect());
            package_roots(&mirrors, &host, archive, Some("T")).into_iter().map(|root| root.url).collect()
        };
        let named = "debian=http://named.example/debian";
        let snapshot = |archive: &str| format!("https://snapshot.debian.org/archive/{archive}/T");
        assert_eq!(urls(&[], DEBIAN), ["http://host.example/debian", &snapshot(DEBIAN)]);
        assert_eq!(
            urls(&[named], SECURITY),
            ["http://named.example/debian-security", "http://host.example/safe", &snapshot(SECURITY)]
        );
        assert_eq!(urls(&[named, "debian-security=http://safe.example"], SECURITY)[0], "http://safe.example");
        assert_eq!(urls(&[named], "https://vendor.example/apt"), ["https://vendor.example/apt"]);
    }

    #[test]
    fn a_dated_snapshot_is_judged_at_its_date() {
        let root = Root::mirror(snapshot_url(DEBIAN, "20240102T030405Z"));
        assert_eq!(root.time().to_string(), "2024-01-02T03:04:05Z");
    }
}
