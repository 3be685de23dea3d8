//! Streams into and out of the store, hashed as they pass.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::atomic::Ordering;
use std::sync::{MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::Result;

use super::slice::Window;
use super::{SCRATCH, Store};
use crate::support::digest::{Blob, Hashing};
use crate::support::files::Temporary;

/// Has no name in the store until it is finished.
pub struct BlobWriter {
    store: Store,
    file: Hashing<Temporary>,
}

impl BlobWriter {
    pub(super) fn new(store: &Store) -> Result<Self> {
        Ok(Self { store: store.clone(), file: Hashing::new(Temporary::new_in(&store.0.root.join(SCRATCH))?) })
    }

    pub fn finish(self) -> Result<Blob> {
        let blob = self.file.blob();
        self.file.into_inner().rename_to(&self.store.blob_path(&blob.digest))?;
        self.store.note_written(&blob);
        Ok(blob)
    }
}

impl Write for BlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

pub struct BlobReader {
    store: Store,
    expected: Blob,
    file: Window,
    /// `None` for a blob that this process has already verified.
    seen: Option<Hashing<io::Sink>>,
    modified: SystemTime,
}

impl BlobReader {
    pub(super) fn new(store: &Store, blob: &Blob) -> Result<Self> {
        let file = store.window(blob)?;
        let modified = file.modified()?;
        let seen = (store.verified().get(blob) != Some(&modified)).then(|| Hashing::new(io::sink()));
        Ok(Self { store: store.clone(), expected: *blob, file, seen, modified })
    }

    pub(super) fn is_checking(&self) -> bool {
        self.seen.is_some()
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        let cut_short = length == 0 && !buffer.is_empty() && self.file.remaining() > 0;
        if cut_short {
            return Err(self.store.damaged(&self.expected));
        }
        if let Some(seen) = &mut self.seen {
            seen.write_all(&buffer[..length])?;
            if self.file.remaining() == 0 {
                if seen.blob() != self.expected {
                    return Err(self.store.damaged(&self.expected));
                }
                self.store.verified().insert(self.expected, self.modified);
            }
        }
        Ok(length)
    }
}

impl Store {
    fn verified(&self) -> MutexGuard<'_, BTreeMap<Blob, SystemTime>> {
        self.0.verified.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Call for a blob that was hashed as it was written.
    pub(super) fn note_written(&self, blob: &Blob) {
        let modified = self.window(blob).and_then(|window| window.modified());
        self.verified().extend(modified.map(|modified| (*blob, modified)));
    }

    pub(super) fn damaged(&self, blob: &Blob) -> io::Error {
        self.0.found_damage.store(true, Ordering::Relaxed);
        self.forget_slice(&blob.digest);
        io::Error::other(format!("the cache entry {} is damaged", self.blob_path(&blob.digest).display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_fails_even_a_partial_read() {
        let (directory, store) = Store::temporary();
        let blob = store.put(b"content").unwrap();
        assert_eq!(store.read(&blob).unwrap(), b"content");
        for damaged in ["contenT", "cont", "content and more", ""] {
            fs_err::write(store.blob_path(&blob.digest), damaged).unwrap();
            let store = Store::open(directory.path()).unwrap();
            for error in [store.read(&blob).unwrap_err(), store.read_with(&blob, |_| Ok(())).unwrap_err()] {
                assert!(error.to_string().contains("is damaged"), "{damaged}: {error}");
            }
        }
    }
}
