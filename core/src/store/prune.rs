//! Measures, prunes and scrubs the cache.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;

use super::{BLOBS, FORMAT, IN_USE, LOCKS, MEMOS, SCRATCH, Store, hash_file, open_lock};
use crate::support::parallel;
use crate::support::progress::Progress;

#[derive(Default, Serialize)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

/// What to remove. An entry goes if either limit says so.
pub struct Prune {
    pub unused_for: Option<Duration>,
    pub max_bytes: Option<u64>,
}

struct Entry {
    path: PathBuf,
    size: u64,
    last_used: SystemTime,
}

pub fn usage(directory: &Path) -> Result<Usage> {
    let entries = entries(&directory.join(FORMAT), &[BLOBS, MEMOS, SCRATCH])?;
    Ok(Usage { entries: entries.len() as u64, bytes: entries.iter().map(|entry| entry.size).sum() })
}

/// Removes entries, least recently used first, once no other command is using the cache. Returns what it removed.
pub fn prune(directory: &Path, limits: &Prune, progress: &dyn Progress) -> Result<Usage> {
    let root = directory.join(FORMAT);
    if !root.is_dir() {
        return Ok(Usage::default());
    }
    let in_use = open_lock(&root.join(IN_USE))?;
    if let Err(TryLockError::WouldBlock) = in_use.file().try_lock() {
        progress.note("Waiting for the commands that are using the cache");
        in_use.file().lock()?;
    }

    let mut kept = entries(&root, &[BLOBS, MEMOS])?;
    kept.sort_by_key(|entry| entry.last_used);
    let mut total: u64 = kept.iter().map(|entry| entry.size).sum();
    let mut removed = entries(&root, &[SCRATCH, LOCKS])?;
    for entry in kept {
        let age = entry.last_used.elapsed().unwrap_or_default();
        if limits.unused_for.is_some_and(|limit| age >= limit) || limits.max_bytes.is_some_and(|limit| total > limit) {
            total -= entry.size;
            removed.push(entry);
        }
    }
    for entry in &removed {
        fs_err::remove_file(&entry.path)?;
    }
    Ok(Usage { entries: removed.len() as u64, bytes: removed.iter().map(|entry| entry.size).sum() })
}

impl Store {
    pub(super) fn drop_damaged_blobs(&self) -> Result<()> {
        // Two scrubs at once could each remove what the other's build has just replaced.
        let _guard = self.exclusively("scrub")?;
        parallel::map(&entries(&self.0.root, &[BLOBS])?, |entry| {
            if !hash_file(&entry.path).is_ok_and(|blob| self.blob_path(&blob.digest) == entry.path) {
                fs_err::remove_file(&entry.path)?;
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn entries(root: &Path, buckets: &[&str]) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for directory in buckets.iter().map(|bucket| root.join(bucket)).filter(|directory| directory.is_dir()) {
        for entry in fs_err::read_dir(directory)? {
            let entry = entry?;
            // A running build may rename a file between the listing and this look at it.
            if let Some(metadata) = entry.metadata().ok().filter(std::fs::Metadata::is_file) {
                entries.push(Entry { path: entry.path(), size: metadata.len(), last_used: metadata.modified()? });
            }
        }
    }
    Ok(entries)
}
