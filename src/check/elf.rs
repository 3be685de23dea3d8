//! What an ELF file needs from the loader, and which version it says it is.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, SeekFrom};

use anyhow::Result;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable};
use object::{Endian, Endianness, FileKind, ReadCache, ReadRef};
use serde::{Deserialize, Serialize};

use super::Release;
use crate::digest::Blob;
use crate::store::Store;

/// Of the sections that are read whole. A kubelet's `.data`, the largest, has 300 kB.
const LARGEST_SECTION: u64 = 8 << 20;
const LONGEST_VERSION: u64 = 96;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Facts {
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

impl Facts {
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
        store.memo("elf1", blob, |_| true, read)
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

fn parse<'a, Elf: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(data: R, size: u64) -> Result<(Facts, Vec<Span>)> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let segments = header.program_headers(endian, data)?;
    let mut facts = Facts::default();
    for segment in segments {
        let (offset, length) = segment.file_range(endian);
        anyhow::ensure!(length == 0 || offset.saturating_add(length) <= size, "it is cut short");
        if length <= LARGEST_SECTION {
            facts.interpreter = facts.interpreter.or(segment.interpreter(endian, data)?.map(text));
        }
    }
    // The loader reads no section, so a file runs even if a packer has spoilt them.
    let Ok(sections) = header.sections(endian, data) else { return Ok((facts, Vec::new())) };
    let read_whole = [elf::SHT_DYNAMIC, elf::SHT_GNU_VERDEF, elf::SHT_GNU_VERNEED];
    let oversized = |section: &Elf::SectionHeader| section.sh_size(endian).into() > LARGEST_SECTION;
    if sections.iter().any(|section| read_whole.contains(&section.sh_type(endian)) && oversized(section)) {
        anyhow::bail!("its dynamic tables are past the limit of {} MiB", LARGEST_SECTION >> 20);
    }
    read_dynamic(&mut facts, &sections, endian, data)?;
    read_symbol_versions(&mut facts, &sections, endian, data)?;

    let is_go = header.is_class_64() && sections.section_by_name(endian, b".go.buildinfo").is_some();
    let variables = match sections.section_by_name(endian, b".data") {
        Some((_, section)) if is_go && !oversized(section) => section.data(endian, data)?,
        _ => &[],
    };
    Ok((facts, string_variables::<Elf>(variables, segments, endian)))
}

fn read_dynamic<'a, Elf: FileHeader, R: ReadRef<'a>>(
    facts: &mut Facts,
    sections: &SectionTable<'a, Elf, R>,
    endian: Elf::Endian,
    data: R,
) -> Result<()> {
    let table = sections.dynamic_table(endian, data)?;
    for entry in &table {
        let list = match entry.tag {
            elf::DT_NEEDED => &mut facts.needed,
            elf::DT_RPATH => &mut facts.rpath,
            elf::DT_RUNPATH => &mut facts.runpath,
            _ => continue,
        };
        list.extend(text(table.string(entry)?).split(':').map(str::to_owned));
    }
    Ok(())
}

fn read_symbol_versions<'a, Elf: FileHeader, R: ReadRef<'a>>(
    facts: &mut Facts,
    sections: &SectionTable<'a, Elf, R>,
    endian: Elf::Endian,
    data: R,
) -> Result<()> {
    if let Some((mut libraries, link)) = sections.gnu_verneed(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((library, mut versions)) = libraries.next()? {
            let needed = facts.needed_versions.entry(text(library.file(endian, strings)?)).or_default();
            while let Some(version) = versions.next()? {
                if !version.vna_flags.get(endian).contains(elf::VER_FLG_WEAK) {
                    needed.insert(text(version.name(endian, strings)?));
                }
            }
        }
    }
    if let Some((mut definitions, link)) = sections.gnu_verdef(endian, data)? {
        let strings = sections.strings(endian, data, link)?;
        while let Some((_, mut names)) = definitions.next()? {
            if let Some(name) = names.next()? {
                facts.defined_versions.insert(text(name.name(endian, strings)?));
            }
        }
    }
    Ok(())
}

/// Every pair of words among a program's variables that could be the address and length of a version.
fn string_variables<Elf: FileHeader>(
    variables: &[u8],
    segments: &[Elf::ProgramHeader],
    endian: Elf::Endian,
) -> Vec<Span> {
    let word =
        |bytes: &[u8; 8]| if endian.is_big_endian() { u64::from_be_bytes(*bytes) } else { u64::from_le_bytes(*bytes) };
    let locate = |address: u64, length: u64| {
        segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(endian).into())?;
            let (start, size) = segment.file_range(endian);
            (within.checked_add(length)? < size).then(|| Span { offset: start + within, length })
        })
    };
    let words = variables.as_chunks::<8>().0;
    let pairs = words.iter().map(word).zip(words.iter().skip(1).map(word));
    pairs
        .filter(|(_, length)| (5..=LONGEST_VERSION).contains(length))
        .filter_map(|(at, length)| locate(at, length))
        .collect()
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

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
