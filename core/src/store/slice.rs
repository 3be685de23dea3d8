//! Slices. A blob that is a range of another, as a member is of a plain tar archive, is not written again: a memo says
//! where it lies. A server tarball holds each pod's program inside a layer inside a saved image.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Memo, Store, hash, used};
use crate::support::digest::{Blob, Digest};

/// Where the bytes of a blob are.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    /// A blob that has a file of its own.
    whole: Blob,
    offset: u64,
    pub size: u64,
}

impl Store {
    pub(super) fn place_of(&self, digest: &Digest) -> Option<Place> {
        match used(&self.blob_path(digest)) {
            Some(size) => Some(Place { whole: Blob { digest: *digest, size }, offset: 0, size }),
            None => (self.recall::<Place>(Memo::Slice, digest))
                .filter(|place| used(&self.blob_path(&place.whole.digest)) == Some(place.whole.size)),
        }
    }

    /// Stores `content`, which is being read from `outer` at `offset`.
    pub fn put_slice(&self, outer: &Blob, offset: u64, content: impl Read) -> Result<Blob> {
        let Some(around) = self.place_of(&outer.digest) else { return self.put_stream(content) };
        let blob = hash(content)?;
        if !self.has(&blob) {
            self.remember(
                Memo::Slice,
                &blob.digest,
                &Place { offset: around.offset + offset, size: blob.size, ..around },
            )?;
            self.note_written(&blob);
        }
        Ok(blob)
    }

    /// Opens a blob without checking it.
    pub(super) fn window(&self, blob: &Blob) -> io::Result<Window> {
        let place = self.place_of(&blob.digest).filter(|place| place.size == blob.size);
        let Place { whole, offset, size } = place.ok_or_else(|| self.damaged(blob))?;
        let mut file = fs_err::File::open(self.blob_path(&whole.digest)).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => self.damaged(blob),
            _ => error,
        })?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Window { file, start: offset, size, position: 0 })
    }

    /// For a damaged slice. The fault may be in its memo, which no check of the files would find.
    pub(super) fn forget_slice(&self, digest: &Digest) {
        self.forget(Memo::Slice, digest);
    }
}

/// A range of a file, which reads and seeks as if it were all of it.
pub struct Window {
    file: fs_err::File,
    start: u64,
    size: u64,
    position: u64,
}

impl Window {
    pub(super) fn modified(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    pub(super) fn remaining(&self) -> u64 {
        self.size.saturating_sub(self.position)
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.remaining();
        let length = (&mut self.file).take(remaining).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Window {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        let position = position.ok_or(io::ErrorKind::InvalidInput)?;
        self.file.seek(SeekFrom::Start(self.start + position.min(self.size)))?;
        self.position = position;
        Ok(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A blob, a slice of it, and a slice of that slice.
    fn nested(store: &Store) -> [Blob; 3] {
        let whole = store.put(b"((inner)) and more").unwrap();
        let middle = store.put_slice(&whole, 1, &b"(inner)"[..]).unwrap();
        [whole, middle, store.put_slice(&middle, 1, &b"inner"[..]).unwrap()]
    }

    #[test]
    fn a_part_reads_and_seeks_like_any_blob_and_has_no_file() {
        let (directory, store) = Store::temporary();
        let [_, middle, inner] = nested(&store);
        let store = Store::open(directory.path()).unwrap();
        assert_eq!([store.read(&middle).unwrap(), store.read(&inner).unwrap()], [&b"(inner)"[..], b"inner"]);
        assert!(store.has(&inner) && !store.blob_path(&inner.digest).exists());

        let mut window = store.open_checked(&inner).unwrap();
        for (target, rest) in [(SeekFrom::End(-2), "er"), (SeekFrom::Current(-4), "nner"), (SeekFrom::Start(9), "")] {
            window.seek(target).unwrap();
            assert_eq!(io::read_to_string(&mut window).unwrap(), rest);
        }
        assert_eq!(window.seek(SeekFrom::End(-6)).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }

    #[test]
    fn a_part_is_lost_with_the_bytes_that_hold_it() {
        for damaged in [Some("((innEr)) and more"), Some("((inner))"), None] {
            let (directory, store) = Store::temporary();
            let [whole, _, inner] = nested(&store);
            let path = store.blob_path(&whole.digest);
            damaged.map_or_else(|| fs_err::remove_file(&path), |bytes| fs_err::write(&path, bytes)).unwrap();
            let store = Store::open(directory.path()).unwrap();
            assert!(store.read(&inner).unwrap_err().to_string().contains("is damaged"), "{damaged:?}");
            assert!(!store.has(&inner), "{damaged:?}");
        }
    }
}
