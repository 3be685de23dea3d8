//! A repository's signed Release file, which lists the checksums of its indexes.

use anyhow::{Context, Error, Result, anyhow};
use jiff::Timestamp;

use super::host::HostMirror;
use super::mirrors::{self, Kind, Root};
use super::signature::Keyring;
use super::{Repository, join, snapshot};
use crate::debian::control::Paragraph;
use crate::net::{NotFound, redact};
use crate::store::{Fetcher, WrongChecksum};
use crate::support::digest::Blob;
use crate::support::error::{self, Annotate, fail};
use crate::support::platform::Platform;
use crate::tree::path;

pub struct Release {
    root: Root,
    /// The URL of the directory that holds the Release.
    directory: String,
    fields: Paragraph,
}

impl Release {
    pub fn fetch(fetcher: &Fetcher, host: &[HostMirror], repository: &Repository) -> Result<Self> {
        let keyring = match &repository.key {
            Some(key) => Keyring::read(&fetcher.store.read(key)?)?,
            None => Keyring::debian()?,
        };
        let prefix = if repository.is_flat() { "" } else { "dists/" };
        let mut failures = Vec::new();
        for root in mirrors::index_roots(&fetcher.net.settings.mirrors, host, &repository.url) {
            if root.kind == Kind::Fallback {
                snapshot::announce(fetcher, &repository.url);
            }
            let directory = join(&root.url, &format!("{prefix}{}", repository.suite));
            let signed = match root.rate_limited(|| Signed::fetch(fetcher, &directory)) {
                Ok(signed) => signed,
                Err(error) if fetcher.net.settings.offline => return Err(error),
                Err(error) => {
                    failures.push(with_mirror_hint(error, fetcher, &root, repository));
                    continue;
                }
            };
            let refusal = format!("refusing the Release file in {}", redact(&directory));
            match signed.verify(&keyring, root.time()) {
                Err(_) if matches!(root.kind, Kind::Host(_)) => {
                    failures.push(anyhow!(
                        "{}, in this machine's apt sources, is not signed by Debian",
                        redact(&directory)
                    ));
                }
                text => {
                    let accept = || {
                        let release = Self { root, directory, fields: Paragraph::parse(&text?)? };
                        release.check(fetcher, host, repository).map(|()| release)
                    };
                    return accept().context(refusal);
                }
            }
        }
        Err(error::combined(&failures, Error::msg))
    }

    /// A good signature does not show that this is the suite asked for, or that it is current.
    fn check(&self, fetcher: &Fetcher, host: &[HostMirror], repository: &Repository) -> Result<()> {
        let names = [self.fields.get("Codename"), self.fields.get("Suite")];
        // Vendors name their suites loosely, and their key signs no other archive.
        if repository.key.is_none() && !repository.is_flat() && !names.contains(&repository.suite.as_str()) {
            fail!("it is for the suite `{}`, not `{}`", names[0], repository.suite, hint = "check the mirror");
        }
        if let Some(end) = self.date("Valid-Until")?.filter(|end| *end < self.root.time()) {
            if !(repository.key.is_none() && self.root.may_be_stale(host)) {
                fail!("it expired at {end}", hint = "use a mirror that is up to date, and check this machine's clock");
            }
            fetcher.progress.warn(&format!(
                "the index of {} expired at {end}, so it may lack security updates; using it, as this machine's apt would",
                repository.suite
            ));
        }
        Ok(())
    }

    fn date(&self, field: &str) -> Result<Option<Timestamp>> {
        let written = self.fields.get(field);
        let parse = || parse_date(written).with_context(|| format!("its {field}, `{written}`, is not a date"));
        (!written.is_empty()).then(parse).transpose()
    }

    pub fn snapshot(&self) -> Result<Option<String>> {
        Ok(self.date("Date")?.and_then(snapshot_after))
    }

    /// Whether the suite is used only for what no other suite has, as backports are.
    pub fn is_last_resort(&self) -> bool {
        self.fields.get("NotAutomatic") == "yes"
    }

    /// The components that the suite has and the recipe does not use.
    pub fn other_components(&self, repository: &Repository) -> Vec<String> {
        // The security archive calls them `updates/main` and so on.
        let offered = self.fields.get("Components").split_whitespace();
        let is_used = |name: &&str| repository.components.iter().any(|used| path::name(used) == path::name(name));
        offered.filter(|name| !is_used(name) && !repository.is_flat()).map(str::to_owned).collect()
    }

    /// Downloads the indexes that list a platform's packages.
    pub fn indexes(&self, fetcher: &Fetcher, repository: &Repository, platform: Platform) -> Result<Vec<Blob>> {
        let index = |name: &str| {
            self.index(fetcher, &repository.suite, name)
                .map_err(|error| with_mirror_hint(error, fetcher, &self.root, repository))
        };
        if repository.is_flat() {
            return Ok(vec![index("Packages")?.context("its Release file has no SHA-256 for `Packages`")?]);
        }
        let lists_all_apart = self.fields.get("Architectures").split_whitespace().any(|name| name == "all")
            && self.fields.get("No-Support-for-Architecture-all").is_empty();
        let mut indexes = Vec::new();
        for component in &repository.components {
            let before = indexes.len();
            indexes.extend(index(&format!("{component}/binary-{}/Packages", platform.debian_arch()))?);
            if lists_all_apart {
                indexes.extend(index(&format!("{component}/binary-all/Packages"))?);
            }
            if indexes.len() == before {
                fail!(
                    "it has no component `{component}` for {platform} (components: {}; architectures: {})",
                    self.fields.get("Components"),
                    self.fields.get("Architectures"),
                    hint = "change `components` or `platforms`"
                );
            }
        }
        Ok(indexes)
    }

    fn index(&self, fetcher: &Fetcher, suite: &str, name: &str) -> Result<Option<Blob>> {
        let listed = |file: String| {
            let words = self.fields.get("SHA256").lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
            let mut matching =
                words.filter(|words| words.get(2).is_some_and(|path| path.trim_start_matches("./") == file));
            let words = matching.next()?;
            let blob = Blob { digest: words.first()?.parse().ok()?, size: words.get(1)?.parse().ok()? };
            Some((file, blob))
        };
        let Some((file, blob)) = [".xz", ".zst", ".gz", ""].iter().find_map(|end| listed(format!("{name}{end}")))
        else {
            return Ok(None);
        };
        // Asking by hash cannot meet a newer index while the mirror is being updated.
        let by_hash = format!("{}/by-hash/SHA256/{}", path::parent(&file), blob.digest.hex());
        let paths = (self.fields.get("Acquire-By-Hash") == "yes").then_some(&by_hash).into_iter().chain([&file]);
        let urls: Vec<String> = paths.map(|path| join(&self.directory, path)).collect();
        let title = format!("the index {}", path::join(suite, &file));
        self.root.rate_limited(|| fetcher.download(&title, blob, &urls)).map(Some)
    }
}

pub fn parse_date(written: &str) -> Option<Timestamp> {
    let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    parser.parse_timestamp(written.replace("UTC", "+0000").replace("  ", " ")).ok()
}

/// The time of the first snapshot that is sure to hold a Release of this date.
pub fn snapshot_after(date: Timestamp) -> Option<String> {
    date.checked_add(snapshot::IMPORT_DELAY).ok().map(snapshot::format_time)
}

/// Whether a suite at this root has a good signature by one of Debian's keys. `None` if the server did not answer.
pub fn is_signed_by_debian(fetcher: &Fetcher, root: &Root, suite: &str) -> Option<bool> {
    match root.rate_limited(|| Signed::fetch(fetcher, &join(&root.url, &format!("dists/{suite}")))) {
        Ok(signed) => Some(Keyring::debian().and_then(|keyring| signed.verify(&keyring, root.time())).is_ok()),
        Err(error) => error::is::<NotFound>(&error).then_some(false),
    }
}

/// If the snapshot service did not answer, adds a hint on how to use a mirror instead.
fn with_mirror_hint(error: Error, fetcher: &Fetcher, root: &Root, repository: &Repository) -> Error {
    if root.kind != Kind::Fallback || error::is::<NotFound>(&error) || error::is::<WrongChecksum>(&error) {
        return error;
    }
    error.hint(snapshot::mirror_advice(&fetcher.net.settings.mirrors, &repository.url))
}

enum Signed {
    Inline(Vec<u8>),
    Detached { document: Vec<u8>, signatures: Option<Vec<u8>> },
}

impl Signed {
    fn fetch(fetcher: &Fetcher, directory: &str) -> Result<Self> {
        let get = |name: &str| fetcher.net.document(&join(directory, name));
        if let Some(document) = get("InRelease")? {
            return Ok(Self::Inline(document));
        }
        match get("Release")? {
            Some(document) => Ok(Self::Detached { document, signatures: get("Release.gpg")? }),
            None => Err(Error::new(NotFound(format!("{} has no InRelease file", redact(directory))))
                .hint("check the suite's name and the URL")),
        }
    }

    fn verify(&self, keyring: &Keyring, at: Timestamp) -> Result<String> {
        match self {
            Self::Inline(document) => keyring.verify_inline(document, at),
            Self::Detached { document, signatures: Some(found) } => keyring.verify_detached(document, found, at),
            Self::Detached { .. } => {
                fail!("it has no signature", hint = "sign the repository, as InRelease or Release.gpg")
            }
        }
    }
}
