//! Results of slow, pure computations, kept by the digest of their inputs.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::{MutexGuard, PoisonError};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MEMOS, SCRATCH, Store, used};
use crate::support::digest::Digest;
use crate::support::files::Temporary;
use crate::support::revision::BUILDER_REVISION;

/// Every kind of memo.
#[derive(Clone, Copy, PartialEq)]
pub enum Memo {
    /// The blob that was downloaded under a SHA-512.
    BlobOfSha512,
    /// Where a blob lies within another.
    Slice,
    /// The repository in which a registry was last seen to have a blob.
    BlobRepository,
    Sha512,
    Head,
    Listing,
    /// A layer that was packed from a listing, or compressed from a plain tar archive.
    PackedLayer,
    CompressedLayer,
    /// The plain form of a layer that was compressed here.
    PlainLayer,
    LayerContents,
    /// The digest and size of a listing's tar archive, which is not stored.
    DiffId,
    /// The tar archive of a listing.
    Archive,
    DebianIndex,
    Deb,
    /// What the maintainer scripts of some packages do to one system.
    Rehearsal,
    Soname,
    Elf,
    GoBuild,
    PreloadFindings,
}

impl Memo {
    /// A name must change whenever the form or meaning of its results changes within one builder revision.
    fn name(self) -> &'static str {
        match self {
            Self::BlobOfSha512 => "sha512",
            Self::Slice => "part1",
            Self::BlobRepository => "blob-home",
            Self::Sha512 => "sha512-of",
            Self::Head => "head",
            Self::Listing => "listing1",
            Self::PackedLayer => "layer",
            Self::CompressedLayer => "compressed",
            Self::PlainLayer => "plain1",
            Self::LayerContents => "contents1",
            Self::DiffId => "diff-id1",
            Self::Archive => "archive1",
            Self::DebianIndex => "debian-index1",
            Self::Deb => "deb2",
            Self::Rehearsal => "rehearsal1",
            Self::Soname => "soname1",
            Self::Elf => "elf2",
            Self::GoBuild => "go-build1",
            Self::PreloadFindings => concat!("preload-findings4-", env!("CARGO_PKG_VERSION")),
        }
    }

    /// These only say where bytes are, and the bytes are checked. They outlast a builder revision, so that an old
    /// cache still builds offline.
    fn only_locates(self) -> bool {
        matches!(self, Self::BlobOfSha512 | Self::Slice | Self::BlobRepository)
    }

    fn file_name(self, key: &impl Serialize) -> Result<String> {
        let key = if self.only_locates() { Digest::of_json(key) } else { Digest::of_json(&(BUILDER_REVISION, key)) };
        Ok(format!("{}-{}", self.name(), key?.hex()))
    }
}

impl Store {
    /// The remembered result for `key`, or else what `compute` returns, computed by one process only.
    ///
    /// `usable` says whether the blobs that a remembered result names are still here.
    pub fn memo<T: Serialize + DeserializeOwned>(
        &self,
        kind: Memo,
        key: &impl Serialize,
        usable: impl Fn(&T) -> bool,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = kind.file_name(key)?;
        let recall = || self.recall_named(kind, &name).filter(&usable);
        if let Some(value) = recall() {
            return Ok(value);
        }
        let _lock = self.exclusively(&name)?;
        if let Some(value) = recall() {
            return Ok(value);
        }
        let value = compute()?;
        self.remember(kind, key, &value)?;
        Ok(value)
    }

    pub fn recall<T: DeserializeOwned>(&self, kind: Memo, key: &impl Serialize) -> Option<T> {
        self.recall_named(kind, &kind.file_name(key).ok()?)
    }

    fn recall_named<T: DeserializeOwned>(&self, kind: Memo, name: &str) -> Option<T> {
        let is_trusted = kind.only_locates() || self.recomputed().as_ref().is_none_or(|names| names.contains(name));
        is_trusted.then(|| read(&self.path(MEMOS, name)))?
    }

    pub fn remember(&self, kind: Memo, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let (name, json) = (kind.file_name(key)?, serde_json::to_string(value)?);
        let mut file = Temporary::new_in(&self.0.root.join(SCRATCH))?;
        file.write_all(format!("{}\n{json}", Digest::of(json.as_bytes())).as_bytes())?;
        file.rename_to(&self.path(MEMOS, &name))?;
        self.recomputed().as_mut().map(|names| names.insert(name));
        Ok(())
    }

    pub(super) fn forget(&self, kind: Memo, key: &impl Serialize) {
        // Most likely there was none.
        let _ = kind.file_name(key).map(|name| fs_err::remove_file(self.path(MEMOS, &name)));
    }

    /// From here on, computes every result again that an earlier command left.
    pub fn distrust_memos(&self) {
        *self.recomputed() = Some(BTreeSet::new());
    }

    fn recomputed(&self) -> MutexGuard<'_, Option<BTreeSet<String>>> {
        self.0.recomputed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    used(path)?;
    let text = fs_err::read_to_string(path).ok()?;
    let (digest, json) = text.split_once('\n')?;
    (digest.parse::<Digest>().ok()? == Digest::of(json.as_bytes())).then(|| serde_json::from_str(json).ok())?
}
