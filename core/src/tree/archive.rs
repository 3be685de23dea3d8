//! Reads a tar archive into a listing, and its files into the store.

use std::collections::BTreeMap;
use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::{EntryType, Header};

use super::decompress::{Format, decompress};
use super::{Entry, File, Kind, Listing, path};
use crate::store::{Memo, Store};
use crate::support::digest::Blob;
use crate::support::error::fail;
use crate::support::lossless;

/// The most entries in one archive. A node image has about 10,000.
pub(super) const MOST_ENTRIES: usize = 500_000;
/// The most bytes of names and attributes in one archive, since a listing holds them in memory.
const MOST_METADATA: usize = 64 << 20;
const LARGEST_EXTENSION: u64 = 1 << 20;
pub(super) const XATTR_PREFIX: &str = "SCHILY.xattr.";

/// Whether content that starts with `head` is a tar archive, or compressed and so possibly one.
pub fn is_archive(head: &[u8]) -> bool {
    Format::of(head) != Format::Plain || head.get(257..262) == Some(b"ustar")
}

/// Whether the store still has every file of a remembered listing.
pub fn is_stored(store: &Store, listing: &Listing) -> bool {
    listing.iter().filter_map(|(_, entry)| entry.as_file()).all(|file| store.has(&file.blob))
}

/// Lists a stored archive, compressed or not, reading it only the first time. Files whose name is in `skipped` are
/// left out.
pub fn list(store: &Store, archive: &Blob, skipped: &[&str]) -> Result<Listing> {
    let keep = |path: &str| !skipped.contains(&path::name(path));
    let read = || {
        let plain = (Format::of(&store.head(archive)?) == Format::Plain).then_some(archive);
        store.read_with(archive, |stream| read_from(store, plain, decompress(stream, archive.size)?, keep))
    };
    store.memo(Memo::Listing, &(archive, skipped), |listing| is_stored(store, listing), read)
}

/// Reads a plain tar stream to its end, storing the files that `keep` accepts.
pub fn read(store: &Store, stream: impl Read, keep: impl Fn(&str) -> bool) -> Result<Listing> {
    read_from(store, None, stream, keep)
}

/// `stored` is the blob whose very bytes the stream yields, if there is one.
fn read_from(store: &Store, stored: Option<&Blob>, stream: impl Read, keep: impl Fn(&str) -> bool) -> Result<Listing> {
    let mut archive = tar::Archive::new(stream);
    let mut listing = Listing::new();
    let mut positions: BTreeMap<String, usize> = BTreeMap::new();
    let mut extensions = Extensions::new();
    let (mut tally, mut extension_size) = (Tally::default(), 0);
    // Raw, because the crate splits PAX records at newlines and puts no limit on a long name.
    for member in archive.entries()?.raw(true) {
        let mut member = member.context("the tar archive is damaged, or is none")?;
        let header = member.header().clone();
        if let Some(size) = read_extension(&header, &mut member, &mut extensions)? {
            // An empty one takes a block too, so no row of them is endless.
            extension_size += size.max(512);
            ensure!(extension_size <= MOST_METADATA, "the headers of one entry are past the limit for a whole archive");
            continue;
        }
        extension_size = 0;
        let extensions = std::mem::take(&mut extensions);
        let path = path::normalize(&text(&extensions, "path", &header.path_bytes()))?;
        let target = text(&extensions, "linkpath", &header.link_name_bytes().unwrap_or_default());
        if path == "/" || !keep(&path) {
            tally.add(&path, None)?;
            continue;
        }
        let entry = if header.entry_type() == EntryType::Link {
            let original = positions.get(&path::normalize(&target)?).and_then(|at| listing.get_mut(*at));
            let (_, original) =
                original.ok_or_else(|| anyhow!("{path} is a hard link to {target}, which does not come before it"))?;
            if let Kind::File(file) = &mut original.kind {
                file.hard_linked = true;
            }
            original.clone()
        } else {
            let within = stored.map(|blob| (blob, member.raw_file_position()));
            let content = || File::from_member(store, within, &mut member);
            entry(&header, &extensions, target, content).with_context(|| format!("cannot read {path}"))?
        };
        tally.add(&path, Some(&entry))?;
        positions.insert(path.clone(), listing.len());
        listing.push((path, entry));
    }
    // The padding counts towards a layer's diff ID, and a compressed stream is only checked at its end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(listing)
}

/// Holds an archive to the limits, whether it is read or written.
#[derive(Default)]
pub(super) struct Tally {
    entries: usize,
    text: usize,
}

impl Tally {
    pub(super) fn add(&mut self, path: &str, entry: Option<&Entry>) -> Result<()> {
        self.entries += 1;
        self.text += path.len() + entry.map_or(0, text_size);
        if self.entries > MOST_ENTRIES || self.text > MOST_METADATA {
            bail!("the archive is past the limit of {MOST_ENTRIES} entries or {} MiB of names", MOST_METADATA >> 20);
        }
        Ok(())
    }
}

/// Each hard link holds its own copy of this much, however little room it takes in the archive.
fn text_size(entry: &Entry) -> usize {
    let target = if let Kind::Symlink(target) = &entry.kind { target.len() } else { 0 };
    target + entry.xattrs.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
}

/// PAX records for the next member. GNU's long names are kept under the PAX keys.
type Extensions = BTreeMap<String, Vec<u8>>;

/// Takes in a member that only describes the next, and returns its size. `None` for any other member.
fn read_extension(header: &Header, member: impl Read, extensions: &mut Extensions) -> Result<Option<usize>> {
    let kind = header.entry_type();
    if !matches!(kind, EntryType::XHeader | EntryType::XGlobalHeader | EntryType::GNULongName | EntryType::GNULongLink)
    {
        return Ok(None);
    }
    if header.entry_size()? > LARGEST_EXTENSION {
        bail!("an extended header is past the limit of {} MiB", LARGEST_EXTENSION >> 20);
    }
    let mut body = Vec::new();
    let size = member.take(LARGEST_EXTENSION).read_to_end(&mut body)?;
    let long_name = || body.split(|byte| *byte == 0).next().unwrap_or_default().to_vec();
    match kind {
        EntryType::GNULongName => extensions.extend([("path".to_owned(), long_name())]),
        EntryType::GNULongLink => extensions.extend([("linkpath".to_owned(), long_name())]),
        EntryType::XHeader => extensions.extend(pax_records(&body).context("a PAX header is malformed")?),
        _ => {}
    }
    Ok(Some(size))
}

/// Splits `LENGTH key=value\n` records by their length: a value may hold any byte.
fn pax_records(mut body: &[u8]) -> Option<Extensions> {
    let mut records = Extensions::new();
    while body.first().is_some_and(|byte| *byte != 0) {
        let space = body.iter().position(|byte| *byte == b' ')?;
        let (record, rest) = body.split_at_checked(str::from_utf8(body.get(..space)?).ok()?.parse().ok()?)?;
        let mut parts = record.get(space + 1..)?.strip_suffix(b"\n")?.splitn(2, |byte| *byte == b'=');
        records.insert(lossless::decode(parts.next()?), parts.next()?.to_vec());
        body = rest;
    }
    Some(records)
}

fn text(extensions: &Extensions, key: &str, in_header: &[u8]) -> String {
    lossless::decode(extensions.get(key).map_or(in_header, Vec::as_slice))
}

fn entry(
    header: &Header,
    extensions: &Extensions,
    target: String,
    content: impl FnOnce() -> Result<File>,
) -> Result<Entry> {
    // Some writers leave a numeric field blank; a PAX time may have a fraction.
    let number = |key: &str, in_header: io::Result<u64>| {
        let extended =
            extensions.get(key).and_then(|value| str::from_utf8(value).ok()?.split('.').next()?.parse().ok());
        extended.or(in_header.ok()).unwrap_or(0)
    };
    let size = header.entry_size()?;
    if number("size", Ok(size)) != size || extensions.keys().any(|key| key.starts_with("GNU.sparse")) {
        bail!("it is sparse, or past the limit of 8 GiB for one file");
    }
    let device = || anyhow::Ok((header.device_major()?.unwrap_or(0), header.device_minor()?.unwrap_or(0)));
    let kind = match header.entry_type() {
        EntryType::Directory => Kind::Directory,
        EntryType::Regular if size == 0 && !extensions.contains_key("path") && header.path_bytes().ends_with(b"/") => {
            Kind::Directory
        }
        EntryType::Regular | EntryType::Continuous => {
            let file = content()?;
            if file.blob.size != size {
                bail!("the archive ends after {} of its {size} bytes", file.blob.size);
            }
            Kind::File(file)
        }
        EntryType::Symlink if target.len() > path::LONGEST_PATH => bail!("its link target is too long"),
        EntryType::Symlink => Kind::Symlink(target),
        EntryType::Char => device().map(|(major, minor)| Kind::Character { major, minor })?,
        EntryType::Block => device().map(|(major, minor)| Kind::Block { major, minor })?,
        EntryType::Fifo => Kind::Fifo,
        other => fail!("it has the tar type {other:?}, which no image can hold", hint = "repack the archive"),
    };
    let xattrs =
        extensions.iter().filter_map(|(key, value)| Some((key.strip_prefix(XATTR_PREFIX)?.to_owned(), value.clone())));
    Ok(Entry {
        kind,
        mode: header.mode()? & 0o7777,
        uid: number("uid", header.uid()).try_into()?,
        gid: number("gid", header.gid()).try_into()?,
        mtime: number("mtime", header.mtime()),
        xattrs: xattrs.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limits_hold_at_their_edge() {
        let long = "a".repeat(path::LONGEST_PATH);
        for (path, most) in [("/a", MOST_ENTRIES), (&long, MOST_METADATA / long.len())] {
            let mut tally = Tally::default();
            (0..most).for_each(|_| tally.add(path, None).unwrap());
            assert!(tally.add(path, None).is_err());
        }
    }

    #[test]
    fn a_layer_is_written_only_if_it_can_be_read() {
        let (_directory, store) = Store::temporary();
        let entry = Entry { xattrs: [("user.a".to_owned(), vec![0; 512 << 10])].into(), ..Entry::directory(0o755) };
        let mut listing = Listing::from_iter((0..128).map(|number| (format!("/{number}"), entry.clone())));
        assert!(crate::tree::tar_writer::write(&store, &listing, io::sink()).is_err());
        listing.pop();
        let mut archive = Vec::new();
        crate::tree::tar_writer::write(&store, &listing, &mut archive).unwrap();
        assert!(read(&store, &archive[..], |_| true).unwrap() == listing);
    }
}
