//! Writes a listing as a tar stream. Every header is built by hand, so that only the listing shapes it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Context, Result};
use tar::{EntryType, Header};

use super::archive::{Tally, XATTR_PREFIX};
use super::{Entry, File, Kind, Listing};
use crate::store::Store;
use crate::support::digest::Blob;
use crate::support::error::{Annotate, fail};
use crate::support::lossless;

const NAME_FIELD: usize = 100;

pub fn write(store: &Store, listing: &Listing, out: impl Write) -> Result<()> {
    let mut tally = Tally::default();
    let fits = listing.iter().try_for_each(|(path, entry)| tally.add(path, Some(entry)));
    fits.context("the layer could not be read again").hint("give the image fewer files, or shorter names")?;
    let mut archive = tar::Builder::new(io::BufWriter::with_capacity(1 << 17, out));
    let mut first_of: BTreeMap<&Entry, &str> = BTreeMap::new();
    for (path, entry) in listing {
        let name = path.trim_start_matches('/');
        let linkable = entry.as_file().is_some_and(|file| file.hard_linked);
        let original = linkable.then(|| *first_of.entry(entry).or_insert(name)).filter(|first| *first != name);
        append(&mut archive, store, name, entry, original).with_context(|| format!("cannot pack {path}"))?;
    }
    Ok(archive.into_inner()?.flush()?)
}

/// Starts a member whose content the caller writes, in an archive that goes on afterwards.
pub fn begin_file(name: &str, blob: Blob, mut out: impl Write) -> Result<()> {
    // A builder ends its archive when it is dropped, so it must not have `out`.
    let mut extensions = tar::Builder::new(Vec::new());
    let header = header(&mut extensions, name, &Entry::file(File::data(blob), 0o644), None)?;
    out.write_all(extensions.get_ref())?;
    Ok(out.write_all(header.as_bytes())?)
}

fn append(
    archive: &mut tar::Builder<impl Write>,
    store: &Store,
    name: &str,
    entry: &Entry,
    original: Option<&str>,
) -> Result<()> {
    let header = header(archive, name, entry, original)?;
    match entry.as_file().filter(|_| original.is_none()) {
        // The reader fails unless it yields exactly the size in the header.
        Some(file) => archive.append(&header, io::BufReader::with_capacity(1 << 17, store.reader(&file.blob)?))?,
        None => archive.append(&header, io::empty())?,
    }
    Ok(())
}

/// What does not fit in the header is appended to `archive` as PAX records.
fn header(archive: &mut tar::Builder<impl Write>, name: &str, entry: &Entry, original: Option<&str>) -> Result<Header> {
    if entry.xattrs.keys().any(|name| name.contains(lossless::is_reserved)) {
        fail!("the name of one of its extended attributes is not UTF-8", hint = "remove the attribute");
    }
    let mut header = Header::new_ustar();
    let (kind, target, (major, minor)) = match (&entry.kind, original) {
        (_, Some(original)) => (EntryType::Link, original, (0, 0)),
        (Kind::Directory, _) => (EntryType::Directory, "", (0, 0)),
        (Kind::File(_), _) => (EntryType::Regular, "", (0, 0)),
        (Kind::Symlink(target), _) => (EntryType::Symlink, target.as_str(), (0, 0)),
        (Kind::Character { major, minor }, _) => (EntryType::Char, "", (*major, *minor)),
        (Kind::Block { major, minor }, _) => (EntryType::Block, "", (*major, *minor)),
        (Kind::Fifo, _) => (EntryType::Fifo, "", (0, 0)),
    };
    let content = entry.as_file().filter(|_| original.is_none()).map(|file| file.blob);
    let name = lossless::encode(&if entry.is_directory() { format!("{name}/") } else { name.to_owned() });
    let target = lossless::encode(target);

    let mut records: Vec<(String, &[u8])> = Vec::new();
    let fields = header.as_old_mut();
    for (key, field, value) in [("path", &mut fields.name, &name[..]), ("linkpath", &mut fields.linkname, &target[..])]
    {
        field.iter_mut().zip(value).for_each(|(slot, byte)| *slot = *byte);
        if value.len() > NAME_FIELD {
            records.push((key.to_owned(), value));
        }
    }
    records.extend(entry.xattrs.iter().map(|(key, value)| (format!("{XATTR_PREFIX}{key}"), value.as_slice())));
    archive.append_pax_extensions(records.iter().map(|(key, value)| (key.as_str(), *value)))?;

    header.set_entry_type(kind);
    header.set_mode(entry.mode);
    header.set_uid(entry.uid.into());
    header.set_gid(entry.gid.into());
    header.set_mtime(entry.mtime);
    header.set_size(content.map_or(0, |blob| blob.size));
    header.set_device_major(major)?;
    header.set_device_minor(minor)?;
    header.set_cksum();
    Ok(header)
}
