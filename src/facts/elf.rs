//! What an ELF file needs from the loader, and which version it says it is.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, ensure};
use object::elf::{self, FileHeader32, FileHeader64, Verdaux, Verdef, Vernaux, Verneed};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endian, Endianness, FileKind, Pod, ReadCache, ReadRef};
use serde::{Deserialize, Serialize};

use super::Release;
use crate::store::{Memo, Store};
use crate::support::digest::Blob;
use crate::support::lossless;

/// Of the parts that are read whole. A kubelet's `.data`, the largest, has 300 kB.
const LARGEST_TABLE: u64 = 8 << 20;
/// In one list of libraries or versions. libstdc++ defines about 60 versions.
const MOST_RECORDS: usize = 512;
const LONGEST_VERSION: u64 = 96;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Elf {
    /// Why no kernel would load it.
    pub defect: Option<String>,
    pub interpreter: Option<String>,
    pub needed: Vec<String>,
    /// `DT_RPATH`, which also serves the libraries that this file loads.
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    /// By library.
    pub needed_versions: BTreeMap<String, BTreeSet<String>>,
    pub defined_versions: BTreeSet<String>,
    /// The versions that Go's linker was told to put in it.
    pub stamps: BTreeSet<String>,
}

impl Elf {
    pub fn of(store: &Store, blob: &Blob) -> Result<Self> {
        let read = || {
            let headers = ReadCache::new(store.open_checked(blob)?);
            let parsed = match FileKind::parse(&headers) {
                Ok(FileKind::Elf32) => parse::<FileHeader32<Endianness>, _>(&headers, blob.size),
                _ => parse::<FileHeader64<Endianness>, _>(&headers, blob.size),
            };
            Ok(match parsed {
                Ok((facts, strings)) => Self { stamps: stamps(headers.into_inner(), &strings)?, ..facts },
                Err(error) => Self { defect: Some(error.to_string()), ..Self::default() },
            })
        };
        store.memo(Memo::Elf, blob, |_| true, read)
    }

    pub fn releases(&self) -> BTreeSet<Release> {
        self.stamps.iter().filter_map(|stamp| Release::parse(stamp)).collect()
    }
}

/// A place in the file that may hold a Go string.
struct Span {
    offset: u64,
    length: u64,
}

fn parse<'a, Header: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(data: R, size: u64) -> Result<(Elf, Vec<Span>)> {
    let header = Header::parse(data)?;
    let endian = header.endian()?;
    let file = Segments::<Header, R> { data, endian, segments: header.program_headers(endian, data)? };
    let mut facts = Elf::default();
    for segment in file.segments {
        let (offset, length) = segment.file_range(endian);
        ensure!(length == 0 || offset.saturating_add(length) <= size, "it is cut short");
        if length <= LARGEST_TABLE {
            facts.interpreter = facts.interpreter.or(segment.interpreter(endian, data)?.map(lossless::decode));
            if let Some(dynamic) = segment.dynamic(endian, data)? {
                file.read_dynamic(dynamic, &mut facts).context("its dynamic segment points outside the file")?;
            }
        }
    }
    let variables = || {
        let sections = header.sections(endian, data).ok().filter(|_| header.is_class_64())?;
        sections.section_by_name(endian, b".go.buildinfo")?;
        let (_, section) = sections.section_by_name(endian, b".data")?;
        (section.sh_size(endian).into() <= LARGEST_TABLE).then(|| section.data(endian, data).ok())?
    };
    Ok((facts, file.string_variables(variables().unwrap_or_default())))
}

/// A file as the loader sees it. It reads no section, and tools such as patchelf leave those in disarray.
struct Segments<'a, Header: FileHeader, R> {
    data: R,
    endian: Header::Endian,
    segments: &'a [Header::ProgramHeader],
}

impl<'a, Header: FileHeader, R: ReadRef<'a>> Segments<'a, Header, R> {
    /// Where in the file an address is, if `length` more bytes follow it there.
    fn offset(&self, address: u64, length: u64) -> Option<u64> {
        self.segments.iter().filter(|segment| segment.p_type(self.endian) == elf::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(self.endian).into())?;
            let (start, size) = segment.file_range(self.endian);
            start.checked_add(within).filter(|_| within.saturating_add(length) < size)
        })
    }

    fn record<T: Pod>(&self, address: u64) -> Option<&'a T> {
        self.data.read_at(self.offset(address, 0)?).ok()
    }

    /// A list in which each record says how far on the next is. Comes with each record's address.
    fn chain<T: Pod>(&self, first: Option<u64>, step: impl Fn(&T) -> u32) -> Option<Vec<(u64, &'a T)>> {
        let (mut next, mut records) = (first, Vec::new());
        while let Some(address) = next.filter(|_| records.len() < MOST_RECORDS) {
            let record = self.record(address)?;
            records.push((address, record));
            next = address.checked_add(step(record).into()).filter(|next| *next != address);
        }
        Some(records)
    }

    fn read_dynamic(&self, dynamic: &[Header::Dyn], facts: &mut Elf) -> Option<()> {
        let endian = self.endian;
        let values = |tag| {
            let entries = dynamic.iter().take_while(move |entry| entry.tag(endian) != elf::DT_NULL).take(MOST_RECORDS);
            entries.filter(move |entry| entry.tag(endian) == tag).map(move |entry| entry.val(endian))
        };
        let strings = values(elf::DT_STRTAB).next();
        let string = |at: u64| {
            let start = self.offset(strings?.checked_add(at)?, 0)?;
            self.data.read_bytes_at_until(start..self.data.len().ok()?, 0).ok().map(lossless::decode)
        };
        facts.needed = values(elf::DT_NEEDED).map(string).collect::<Option<_>>()?;
        for (tag, directories) in [(elf::DT_RPATH, &mut facts.rpath), (elf::DT_RUNPATH, &mut facts.runpath)] {
            if let Some(list) = values(tag).last() {
                directories.extend(string(list)?.split(':').map(str::to_owned));
            }
        }

        for (address, library) in
            self.chain(values(elf::DT_VERNEED).next(), |next: &Verneed<_>| next.vn_next.get(endian))?
        {
            let needed = facts.needed_versions.entry(string(library.vn_file.get(endian).into())?).or_default();
            let first = address.checked_add(library.vn_aux.get(endian).into());
            for (_, version) in self.chain(first, |next: &Vernaux<_>| next.vna_next.get(endian))? {
                if !version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK) {
                    needed.insert(string(version.vna_name.get(endian).into())?);
                }
            }
        }
        for (address, version) in
            self.chain(values(elf::DT_VERDEF).next(), |next: &Verdef<_>| next.vd_next.get(endian))?
        {
            let name: &Verdaux<Header::Endian> =
                self.record(address.checked_add(version.vd_aux.get(endian).into())?)?;
            facts.defined_versions.insert(string(name.vda_name.get(endian).into())?);
        }
        Some(())
    }

    /// Every pair of words among a program's variables that could be the address and length of a version.
    fn string_variables(&self, variables: &[u8]) -> Vec<Span> {
        let word = if self.endian.is_big_endian() { u64::from_be_bytes } else { u64::from_le_bytes };
        let words = variables.as_chunks::<8>().0.iter().copied().map(word);
        let pairs = words.clone().zip(words.skip(1)).filter(|(_, length)| (5..=LONGEST_VERSION).contains(length));
        pairs.filter_map(|(address, length)| Some(Span { offset: self.offset(address, length)?, length })).collect()
    }
}

/// Go's build information will not do: with `-trimpath` it omits the linker's flags, and Debian's builds have none.
/// But a string set with `-X` stands alone, aligned and with a NUL after it, whereas other strings are packed.
fn stamps(mut file: impl Read + Seek, strings: &[Span]) -> Result<BTreeSet<String>> {
    let mut stamps = BTreeSet::new();
    for span in strings {
        let mut bytes = vec![0; span.length as usize + 1];
        file.seek(SeekFrom::Start(span.offset))?;
        file.read_exact(&mut bytes)?;
        let stands_alone = bytes.pop() == Some(0) && span.offset % 4 == 0;
        let Ok(string) = String::from_utf8(bytes) else { continue };
        // runc embeds its VERSION file, and containerd has a default for builds that set none.
        let is_stamp = stands_alone || string.ends_with('\n') || string.ends_with("+unknown");
        if is_stamp && Release::parse(&string).is_some_and(|release| release != Release(0, 0, 0)) {
            stamps.insert(string.trim_end().to_owned());
        }
    }
    Ok(stamps)
}
