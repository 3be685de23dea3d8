//! Reads and atomically replaces files on the host.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Error, Result};

use super::error::{fail, failure};
use super::interrupt::Cleanup;
use super::text;

pub const TEMPORARY_PREFIX: &str = ".nodesmith-tmp-";

/// The most that is read into memory as one document: a recipe, lock, manifest or configuration file.
pub const DOCUMENT_LIMIT: u64 = 32 << 20;

/// A file that has no lasting name until it is whole. It is locked, so that one whose writer was killed can be told.
pub struct Temporary {
    file: fs_err::File,
    removal: Cleanup,
}

impl Temporary {
    pub fn new_in(directory: &Path) -> io::Result<Self> {
        static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let mut swept = SWEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if swept.insert(directory.to_owned()) {
            remove_abandoned(directory);
        }
        drop(swept);
        loop {
            let temporary = Self::create_in(directory)?;
            // Another run may have taken it for abandoned before it was locked. Without locks, no run removes any.
            if temporary.file.file().lock().is_err() || temporary.file.path().exists() {
                return Ok(temporary);
            }
        }
    }

    fn create_in(directory: &Path) -> io::Result<Self> {
        // Not `tempfile`'s own files: their mode is 0600, and ours should follow the umask.
        let create = |path: &Path| fs_err::OpenOptions::new().write(true).create_new(true).open(path);
        let (file, removal) = Cleanup::after(|| {
            let (file, path) =
                tempfile::Builder::new().prefix(TEMPORARY_PREFIX).make_in(directory, create)?.into_parts();
            io::Result::Ok((file, move || drop(path)))
        })?;
        Ok(Self { file, removal })
    }

    pub fn rename_to(self, path: &Path) -> io::Result<()> {
        fs_err::rename(self.file.path(), path)?;
        drop(self.removal);
        Ok(())
    }
}

impl Write for Temporary {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Removes the temporary files that killed runs have left in a directory, as far as it may.
pub fn remove_abandoned(directory: &Path) {
    for entry in fs_err::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = fs_err::File::open(entry.path())
            && file.file().try_lock_shared().is_ok()
        {
            let _ = fs_err::remove_file(entry.path());
        }
    }
}

/// Replaces a user's file with what `fill` writes, or leaves it as it was. Keeps its mode, and a link to it.
pub fn replace_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let target = fs_err::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let existing = fs_err::metadata(&target).ok();
    let replace = || {
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            fail!("it is not a regular file", hint = "name another path");
        }
        let directory = directory_of(&target);
        fs_err::create_dir_all(&directory)?;
        let mut writer = BufWriter::with_capacity(1 << 18, Temporary::new_in(&directory)?);
        fill(&mut writer)?;
        let temporary = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        if let Some(existing) = &existing {
            temporary.file.set_permissions(existing.permissions())?;
        }
        temporary.file.sync_all()?;
        Ok(temporary.rename_to(&target)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces a document, unless [`read_document`] would refuse the new one.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| Ok(file.write_all(readable(bytes)?)?))
}

/// The bytes of a document that is about to be written, if they could be read again.
pub fn readable(bytes: &[u8]) -> Result<&[u8]> {
    if bytes.len() as u64 > DOCUMENT_LIMIT {
        fail!(
            "it would be larger than {} MiB, the limit for a document",
            DOCUMENT_LIMIT >> 20,
            hint = "split what it is made from, or give many small files as one archive"
        );
    }
    Ok(bytes)
}

pub fn directory_of(path: &Path) -> PathBuf {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned()
}

/// Reads a document of at most [`DOCUMENT_LIMIT`] bytes.
pub fn read_document(reader: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(DOCUMENT_LIMIT + 1).read_to_end(&mut bytes)? as u64 > DOCUMENT_LIMIT {
        return Err(too_large());
    }
    Ok(bytes)
}

pub fn too_large() -> Error {
    failure!(
        "it is larger than {} MiB, the limit for a document",
        DOCUMENT_LIMIT >> 20,
        hint = "check that it is the right file, or split it"
    )
}

/// Reads a text file through [`text::decode`].
pub fn read_text(path: &Path) -> Result<String> {
    let file = fs_err::File::open(path)?;
    let read = || text::decode(&read_document(file)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Like `io::copy`, with a buffer large enough that system calls do not dominate.
pub fn copy(reader: impl Read, writer: &mut (impl Write + ?Sized)) -> io::Result<u64> {
    io::copy(&mut io::BufReader::with_capacity(1 << 17, reader), writer)
}

/// Whether a directory is absent, empty, or holds only what a killed run left.
pub fn is_vacant(directory: &Path) -> Result<bool> {
    if !directory.exists() {
        return Ok(true);
    }
    let mut entries = fs_err::read_dir(directory)?;
    Ok(entries.all(|entry| entry.is_ok_and(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX))))
}
