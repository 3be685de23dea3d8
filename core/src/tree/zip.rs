//! Lists a zip archive.

use std::io::{BufReader, Read};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::archive::{MOST_ENTRIES, Tally, is_stored};
use super::decompress::expansion_limit;
use super::{Entry, File, Listing, path};
use crate::store::{Memo, Store};
use crate::support::digest::Blob;
use crate::support::lossless;

pub fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

pub fn list(store: &Store, archive: &Blob) -> Result<Listing> {
    store.memo(Memo::Listing, archive, |listing| is_stored(store, listing), || read(store, archive))
}

fn read(store: &Store, blob: &Blob) -> Result<Listing> {
    let mut archive =
        ZipArchive::new(BufReader::new(store.open_checked(blob)?)).context("the zip archive is damaged")?;
    ensure!(archive.len() <= MOST_ENTRIES, "the archive is past the limit of {MOST_ENTRIES} entries");
    let (mut listing, mut room) = (Listing::new(), expansion_limit(blob.size));
    let mut tally = Tally::default();
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        // Windows' own tools separate names with backslashes.
        let name = lossless::decode(member.name_raw()).replace('\\', "/");
        let (path, size) = (path::normalize(&name)?, member.size());
        room = room.checked_sub(size).context("the archive expands past the limit for its size")?;
        let entry = if name.ends_with('/') {
            Entry::directory(0o755)
        } else if member.is_symlink() {
            let mut target = Vec::new();
            member.take(path::LONGEST_PATH as u64 + 1).read_to_end(&mut target)?;
            ensure!(target.len() <= path::LONGEST_PATH, "the link target of {path} is too long");
            Entry::symlink(&lossless::decode(&target))
        } else {
            let is_marked = member.unix_mode().is_some_and(|mode| mode & 0o111 != 0);
            // One byte more than it declares, so that the end is reached and its checksum is compared.
            let file = File::from_stream(store, (&mut member).take(size + 1))
                .with_context(|| format!("cannot read {path}"))?;
            ensure!(file.blob.size == size, "{path} is not of the size that the archive declares");
            // An archive that was made on Windows has no modes.
            let runs = is_marked || file.elf_machine.is_some() || store.head(&file.blob)?.starts_with(b"#!");
            Entry::file(file, if runs { 0o755 } else { 0o644 })
        };
        tally.add(&path, Some(&entry))?;
        listing.extend((path != "/").then_some((path, entry)));
    }
    Ok(listing)
}
