//! Fetches a pinned package: from the mirrors, and then from the snapshot service, which has what they have dropped.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::{Error, Result};
use jiff::Timestamp;

use super::host::HOST;
use super::mirrors::{self, Kind, Root};
use super::{Package, is_debian, join, release, snapshot};
use crate::net::NotFound;
use crate::store::{Fetcher, WrongChecksum};
use crate::support::digest::Blob;
use crate::support::error::{self, Annotate, fail};

/// Whether each of the host's sources is Debian's, by its URL. A source is checked only after a download from it has
/// failed, so that a locked build from a working mirror reads no Release file.
static IS_DEBIANS: Mutex<BTreeMap<String, Verdict>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Verdict {
    is_debians: Option<bool>,
    /// How often the source gave no answer. One that is down for a moment is tried again, but not one that stays down.
    timeouts: u8,
}

impl Verdict {
    fn is_worth_trying(&self) -> bool {
        self.is_debians.unwrap_or(self.timeouts < 3)
    }

    fn reach(&mut self, ask: impl FnOnce() -> Option<bool>) -> bool {
        self.is_debians = self.is_debians.or_else(ask);
        self.timeouts = self.timeouts.saturating_add(self.is_debians.is_none().into());
        self.is_debians == Some(true)
    }
}

pub fn download(fetcher: &Fetcher, package: &Package) -> Result<Blob> {
    let checksum = package.checksum.into();
    if let Some(blob) = fetcher.local(&checksum)? {
        return Ok(blob);
    }
    let (settings, archive) = (&fetcher.net.settings, package.repository.as_str());
    let name = format!("{} {} for {}", package.name, package.version, package.architecture);
    let expected = Blob { digest: package.checksum, size: package.size };
    match package.url() {
        Some(url) => return fetcher.download(&name, expected, &[settings.mirrors.url(url)]),
        None if package.is_file() => {
            fail!("the local package {} cannot be fetched", package.path, hint = "supply it with --input PATH")
        }
        None => {}
    }
    let get = |root: &Root| root.rate_limited(|| fetcher.download(&name, expected, &[join(&root.url, &package.path)]));
    let verdicts = || IS_DEBIANS.lock().unwrap_or_else(PoisonError::into_inner);

    let (mut failures, mut has_mirror) = (Vec::new(), false);
    for root in mirrors::live_roots(&settings.mirrors, &HOST, archive) {
        if !verdicts().get(&root.url).is_none_or(Verdict::is_worth_trying) {
            continue;
        }
        let error = match get(&root) {
            Err(error) if !settings.offline => error,
            result => return result,
        };
        let is_mirror = match &root.kind {
            Kind::Host(source) => (verdicts().entry(root.url.clone()).or_default())
                .reach(|| release::is_signed_by_debian(fetcher, &root, &source.suite)),
            _ => true,
        };
        if is_mirror && error::is::<WrongChecksum>(&error) {
            return Err(error);
        }
        has_mirror |= is_mirror;
        failures.push(error);
    }

    let mut advice = "if the repository has dropped it, run `nodesmith lock --update`".to_owned();
    if let Some(locked) = package.snapshot.as_deref().filter(|_| is_debian(archive)) {
        if !has_mirror {
            snapshot::announce(fetcher, archive);
        }
        let now = Timestamp::now();
        let error = match from_snapshot(&snapshot::times_to_try(locked, now), |time| {
            get(&Root::fallback(&settings.mirrors, archive, time))
        }) {
            Err(error) if !(settings.offline || error::is::<WrongChecksum>(&error)) => error,
            result => return result,
        };
        advice = match error::is::<NotFound>(&error) {
            false => snapshot::mirror_advice(&settings.mirrors, archive),
            true if snapshot::is_recent(locked, now) => format!(
                "the snapshot service may not have imported it yet, so try again in some hours, or name a mirror that is \
                 up to date with --mirror {archive}=URL"
            ),
            true => "the snapshot service lacks it on the days around that time too, so pin a current version with \
                     `nodesmith lock --update packages`"
                .to_owned(),
        };
        failures.push(error);
    }
    if failures.is_empty() {
        fail!("no mirror is known for {name}", hint = "name one with --mirror debian=URL");
    }
    Err(error::combined(&failures, Error::msg).hint(advice))
}

/// Goes on for as long as the service has no such file. If it never has, the error is the one for the first time.
fn from_snapshot(times: &[String], get: impl Fn(&str) -> Result<Blob>) -> Result<Blob> {
    let mut first = None;
    for time in times {
        match get(time) {
            Err(error) if error::is::<NotFound>(&error) => first = first.or(Some(error)),
            result => return result,
        }
    }
    Err(first.unwrap_or_else(|| NotFound("the lock has no time for the snapshot service".to_owned()).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_dropped_for_another_signature_or_lasting_silence_but_not_for_one_failure() {
        for (answers, is_kept) in [
            (&[None][..], true),
            (&[None, None, Some(true), None], true),
            (&[None, None, None], false),
            (&[Some(false)], false),
        ] {
            let mut verdict = Verdict::default();
            for answer in answers {
                verdict.reach(|| *answer);
            }
            assert_eq!(verdict.is_worth_trying(), is_kept, "{answers:?}");
        }
    }
}
