//! The release file: what each published tag held when it was published.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::image::{Reference, Repository};
use crate::kubernetes::Version;
use crate::parts::Setup;
use crate::support::digest::Digest;
use crate::support::error::fail;
use crate::support::files;

/// Raised only when an older reader would misunderstand a file. New fields do not raise it.
const VERSION: u64 = 1;

/// Fields of a newer nodesmith, or of the user, which an update keeps.
type Unknown = BTreeMap<String, Value>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ReleaseFile {
    version: u64,
    pub images: Vec<Entry>,
    #[serde(flatten)]
    unknown: Unknown,
}

/// One tag in one repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Entry {
    pub reference: Reference,
    pub digest: Digest,
    #[serde(default)]
    pub moving: bool,
    /// What stood for `{revision}` in the tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u32>,
    /// Every earlier revision of the tag in this repository, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Reference>,
    #[serde(flatten)]
    pub facts: ImageFacts,
}

/// What is true of an image under any name.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ImageFacts {
    pub kubernetes: Option<Version>,
    pub oldest_kind: Option<String>,
    /// Absent for the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The versions that all platforms share.
    pub components: BTreeMap<String, String>,
    pub platforms: BTreeMap<String, PlatformFacts>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PlatformFacts {
    pub digest: Digest,
    /// The bytes that a pull transfers.
    pub size: u64,
    /// The versions that another platform does not share.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<String, String>,
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Entry {
    pub fn name(&self) -> Reference {
        Reference { digest: None, ..self.reference.clone() }
    }

    /// `None` for a base image, and for a consumer or a runtime that only a newer nodesmith knows.
    pub fn cluster_command(&self) -> Option<String> {
        let ImageFacts { kubernetes, consumer, runtime, .. } = &self.facts;
        let setup = Setup::named(consumer.as_deref(), runtime.as_deref()).ok()?;
        setup.command(&self.reference, Some(kubernetes.as_ref()?)).ok()
    }

    /// Of two entries for one tag, the one that is kept: a moving tag goes to the newer Kubernetes.
    pub fn preferred(self, other: Self) -> Result<Self> {
        if self.digest == other.digest {
            return Ok(if self.moving { other } else { self });
        }
        if !(self.moving && other.moving) || self.facts.kubernetes == other.facts.kubernetes {
            fail!(
                "two images claim {}: {} and {}",
                self.name(),
                self.digest,
                other.digest,
                hint = "give each a tag of its own"
            );
        }
        Ok(if self.facts.kubernetes > other.facts.kubernetes { self } else { other })
    }
}

/// One entry for each tag, in the order of first mention.
pub fn deduplicate(claims: impl IntoIterator<Item = Entry>) -> Result<Vec<Entry>> {
    let mut unique: Vec<Entry> = Vec::new();
    for claim in claims {
        match unique.iter_mut().find(|entry| entry.name() == claim.name()) {
            Some(entry) => *entry = entry.clone().preferred(claim)?,
            None => unique.push(claim),
        }
    }
    Ok(unique)
}

impl ReleaseFile {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&files::read_text(path)?)
            .with_context(|| format!("cannot use {} as a release file", path.display()))
    }

    /// A file that is absent or empty, as one from `mktemp` is, has no images yet.
    pub fn read_or_new(path: &Path) -> Result<Self> {
        if path.exists() && !files::read_text(path)?.trim().is_empty() {
            return Self::read(path);
        }
        Ok(Self { version: VERSION, images: Vec::new(), unknown: Unknown::new() })
    }

    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            fail!("it is empty", hint = "check that the job which should have written it has passed");
        }
        match serde_json::from_str::<Value>(text)?.get("version").and_then(Value::as_u64) {
            Some(VERSION) => {}
            Some(other) => {
                fail!("it has format {other}, and this nodesmith reads {VERSION}", hint = "upgrade nodesmith")
            }
            None => fail!("it has no `version`", hint = "`nodesmith publish --release FILE` writes such a file"),
        }
        let file: Self = serde_json::from_str(text)?;
        for entry in &file.images {
            if entry.reference.tag.is_none() || entry.reference.digest != Some(entry.digest) {
                fail!(
                    "the reference {} lacks a tag or the digest {}",
                    entry.reference,
                    entry.digest,
                    hint = "publish it again"
                );
            }
            let is_earlier_build = |old: &&Reference| {
                old.repository == entry.reference.repository
                    && old.digest.is_some()
                    && old.tag.is_some()
                    && old.tag != entry.reference.tag
            };
            if let Some(stray) = entry.replaces.iter().find(|old| !is_earlier_build(old)) {
                fail!(
                    "{} cannot replace {stray}",
                    entry.name(),
                    hint = "`replaces` takes other tags of the same repository, each with its digest"
                );
            }
        }
        deduplicate(file.images.iter().cloned())?;
        Ok(file)
    }

    pub fn find(&self, name: &Reference) -> Option<&Entry> {
        self.images.iter().find(|entry| entry.name() == *name)
    }

    /// The newest build that replaces this one. A reference is matched by its tag, or by its digest if it has no tag.
    pub fn replacement(&self, reference: &Reference) -> Option<&Entry> {
        let is_meant = |old: &Reference| {
            old.repository == reference.repository
                && if reference.tag.is_some() { old.tag == reference.tag } else { old.digest == reference.digest }
        };
        self.images.iter().filter(|entry| entry.replaces.iter().any(is_meant)).max_by_key(|entry| entry.revision)
    }

    /// The digest that a tag was published with, even if only the build that replaced it remembers.
    pub fn digest_of(&self, name: &Reference) -> Option<Digest> {
        let all = self.images.iter().map(|entry| &entry.reference);
        let mut all = all.chain(self.images.iter().flat_map(|entry| &entry.replaces));
        all.find(|known| known.repository == name.repository && known.tag == name.tag)?.digest
    }

    pub fn repositories(&self) -> impl Iterator<Item = &Repository> {
        self.images.iter().map(|entry| &entry.reference.repository)
    }

    /// Puts in the entries that `changes` returns, each in place of any for the same tag.
    pub fn update(path: &Path, changes: impl FnOnce(&Self) -> Result<Vec<Entry>>) -> Result<Self> {
        let directory = files::directory_of(path);
        fs_err::create_dir_all(&directory)?;
        // The file is replaced, and so cannot carry a lock. Where its directory cannot either, go without.
        let lock = fs_err::File::open(&directory)?;
        let _ = lock.file().lock();

        let old = Self::read_or_new(path)?;
        let mut file = old.clone();
        for mut entry in changes(&old)? {
            if let Some(same) = old.find(&entry.name()).filter(|same| same.digest == entry.digest) {
                entry.facts.unknown.extend(same.facts.unknown.clone());
                // A promotion names the tag in full, and so knows nothing of its revisions.
                if entry.revision.is_none() {
                    (entry.revision, entry.replaces) = (same.revision, same.replaces.clone());
                }
            }
            file.images.retain(|other| other.name() != entry.name());
            file.images.push(entry);
        }
        file.images.sort_by_cached_key(|entry| {
            (Reverse(entry.facts.kubernetes.clone()), entry.moving, Reverse(entry.revision), entry.name())
        });
        if file != old || !path.exists() {
            files::replace(path, format!("{}\n", serde_json::to_string_pretty(&file)?).as_bytes())?;
        }
        Ok(file)
    }

    /// Adds what each of `parts` changed. A job may have started from a copy of the file, so what a part only repeats
    /// never undoes another's change.
    pub fn merge(path: &Path, parts: Vec<Self>) -> Result<Self> {
        let entries = parts.into_iter().flat_map(|part| part.images);
        Self::update(path, |old| deduplicate(entries.filter(|entry| !old.images.contains(entry))))
    }
}
