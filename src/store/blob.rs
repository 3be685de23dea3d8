//! Streams into and out of the store, hashed as they pass.

use std::io::{self, Read, Write};
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::{SCRATCH, Store};
use crate::digest::{Blob, Hashing};
use crate::files::Temporary;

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
    file: fs_err::File,
    seen: Hashing<io::Sink>,
    remaining: u64,
}

impl BlobReader {
    pub(super) fn new(store: &Store, blob: &Blob) -> Result<Self> {
        let file = fs_err::File::open(store.blob_path(&blob.digest)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => store.damaged(blob),
            _ => error,
        })?;
        Ok(Self { store: store.clone(), expected: *blob, file, seen: Hashing::new(io::sink()), remaining: blob.size })
    }
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.seen.write_all(&buffer[..length])?;
        self.remaining = self.remaining.saturating_sub(length as u64);
        let at_end = self.remaining == 0 || (length == 0 && !buffer.is_empty());
        if at_end && self.seen.blob() != self.expected {
            return Err(self.store.damaged(&self.expected));
        }
        Ok(length)
    }
}

impl Store {
    pub(super) fn damaged(&self, blob: &Blob) -> io::Error {
        self.0.found_damage.store(true, Ordering::Relaxed);
        io::Error::other(format!("the cache entry {} is damaged", self.blob_path(&blob.digest).display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_fails_even_a_partial_read() {
        let (_directory, store) = Store::temporary();
        let blob = store.put(b"content").unwrap();
        assert_eq!(store.read(&blob).unwrap(), b"content");
        for damaged in ["contenT", "cont", "content and more", ""] {
            fs_err::write(store.blob_path(&blob.digest), damaged).unwrap();
            assert!(store.read(&blob).is_err(), "{damaged}");
            assert!(store.read_with(&blob, |_| Ok(())).is_err(), "{damaged}");
        }
    }
}
