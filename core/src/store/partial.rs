//! An unfinished download. It outlives an interrupted or killed process, so that the next one resumes it.

use std::io::{self, Write};

use anyhow::Result;
use sha2::{Digest as _, Sha512};
use tempfile::TempPath;

use super::{Memo, SCRATCH, Store, open_lock};
use crate::support::digest::{Blob, Checksum, Hashing};
use crate::support::files;
pub struct Partial {
    store: Store,
    file: fs_err::File,
    hashes: Hashes,
    // Dropped in this order: the file must be gone before the next process gets the lock.
    _removal: TempPath,
    _lock: fs_err::File,
}

struct Hashes {
    sha256: Hashing<io::Sink>,
    sha512: Option<Sha512>,
}

impl Partial {
    pub fn resume(store: &Store, checksum: &Checksum) -> Result<Self> {
        let lock = store.exclusively(&format!("partial-{}", checksum.hex()))?;
        let path = store.path(SCRATCH, &checksum.hex());
        let (file, removal) = (open_lock(&path)?, TempPath::try_from_path(path)?);
        let mut hashes = Hashes::new(matches!(checksum, Checksum::Sha512(_)));
        files::copy(&file, &mut hashes)?;
        Ok(Self { store: store.clone(), file, hashes, _removal: removal, _lock: lock })
    }

    pub fn restart(&mut self) -> io::Result<()> {
        self.hashes = Hashes::new(self.hashes.sha512.is_some());
        self.file.set_len(0)
    }

    pub fn size(&self) -> u64 {
        self.hashes.sha256.blob().size
    }

    pub fn checksum(&self) -> Checksum {
        match &self.hashes.sha512 {
            Some(hasher) => Checksum::Sha512(hasher.clone().finalize().into()),
            None => self.hashes.sha256.blob().digest.into(),
        }
    }

    pub fn finish(self) -> Result<Blob> {
        let blob = self.hashes.sha256.blob();
        fs_err::rename(self.file.path(), self.store.blob_path(&blob.digest))?;
        self.store.note_written(&blob);
        if self.hashes.sha512.is_some() {
            self.store.remember(Memo::Sha512, &blob, &self.checksum())?;
            self.store.remember(Memo::BlobOfSha512, &self.checksum(), &blob)?;
        }
        Ok(blob)
    }
}

impl Write for Partial {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.hashes.write(&bytes[..written])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Hashes {
    fn new(with_sha512: bool) -> Self {
        Self { sha256: Hashing::new(io::sink()), sha512: with_sha512.then(Sha512::new) }
    }
}

impl Write for Hashes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(hasher) = &mut self.sha512 {
            hasher.update(bytes);
        }
        self.sha256.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
