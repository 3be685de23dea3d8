//! The dynamic loader's cache, `/etc/ld.so.cache`, and the links by soname that ldconfig(8) makes with it.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use anyhow::Result;
use object::elf::{DT_SONAME, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader};
use object::{Endianness, ReadCache, ReadRef};

use crate::store::{Memo, Store};
use crate::support::digest::Blob;
use crate::support::lossless;
use crate::tree::{Kind, Tree, path};

const CONFIGURATION: &str = "/etc/ld.so.conf";
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;

/// How the cache marks the libraries of a kind of processor.
struct Loader {
    elf_machine: u16,
    flags: u32,
    big_endian: bool,
}

static LOADERS: [Loader; 7] = [
    Loader { elf_machine: object::elf::EM_X86_64.0, flags: 0x0303, big_endian: false },
    Loader { elf_machine: object::elf::EM_AARCH64.0, flags: 0x0a03, big_endian: false },
    Loader { elf_machine: object::elf::EM_PPC64.0, flags: 0x0503, big_endian: false },
    Loader { elf_machine: object::elf::EM_S390.0, flags: 0x0403, big_endian: true },
    Loader { elf_machine: object::elf::EM_RISCV.0, flags: 0x1003, big_endian: false },
    Loader { elf_machine: object::elf::EM_ARM.0, flags: 0x0903, big_endian: false },
    Loader { elf_machine: object::elf::EM_386.0, flags: 0x0003, big_endian: false },
];

struct Library {
    name: String,
    path: String,
    loader: &'static Loader,
}

/// Does nothing in a tree without glibc's configuration.
pub fn refresh_loader_cache(tree: &mut Tree) -> Result<()> {
    let mut libraries = Vec::new();
    for directory in library_directories(tree)? {
        for (name, (file, loader)) in libraries_in(tree, &directory)? {
            let path = path::join(&directory, &name);
            if tree.entry(&path).is_none() {
                tree.symlink(&path, &file)?;
            }
            libraries.push(Library { name, path, loader });
        }
    }
    // The loader does a binary search, in this order. Among equals the first directory wins.
    libraries.sort_by(|left, right| compare(&right.name, &left.name).then(right.loader.flags.cmp(&left.loader.flags)));
    if libraries.is_empty() { Ok(()) } else { tree.write("/etc/ld.so.cache", encode(&libraries)?, 0o644) }
}

/// The directories to search, each under the first of its names.
pub fn library_directories(tree: &Tree) -> Result<Vec<String>> {
    let mut named = Vec::new();
    for line in tree.read_lines(CONFIGURATION)? {
        match line.strip_prefix("include").map(str::trim) {
            Some(pattern) => {
                let pattern = if pattern.starts_with('/') { pattern.to_owned() } else { path::join("/etc", pattern) };
                for file in tree.glob(&pattern) {
                    named.extend(tree.read_lines(file)?);
                }
            }
            None => named.push(line),
        }
    }
    if tree.exists(CONFIGURATION) {
        named.extend(["/lib", "/usr/lib"].map(str::to_owned));
    }
    let mut directories: Vec<String> = Vec::new();
    for directory in named.iter().filter_map(|line| line.split('#').next()).map(str::trim) {
        if directory.starts_with('/') && directories.iter().all(|seen| tree.resolve(seen) != tree.resolve(directory)) {
            directories.push(directory.to_owned());
        }
    }
    Ok(directories)
}

/// For each soname, the newest file that has it.
fn libraries_in(tree: &Tree, directory: &str) -> Result<BTreeMap<String, (String, &'static Loader)>> {
    let mut found: BTreeMap<String, (String, &Loader)> = BTreeMap::new();
    for (path, entry) in tree.children(directory) {
        let name = path::name(path);
        let is_library = (name.starts_with("lib") || name.starts_with("ld")) && name.contains(".so");
        let Some(file) = is_library.then(|| tree.file(path)).flatten() else { continue };
        let Some(loader) = LOADERS.iter().find(|it| Some(it.elf_machine) == file.elf_machine) else { continue };
        let soname =
            soname(tree.store(), &file.blob)?.filter(|soname| !soname.contains('/')).unwrap_or(name.to_owned());
        // The link that a compiler looks for is listed under its own name.
        let is_for_linking =
            matches!(entry.kind, Kind::Symlink(_)) && name.ends_with(".so") && soname.starts_with(name);
        let key = if is_for_linking { name.to_owned() } else { soname };
        if found.get(&key).is_none_or(|(other, _)| compare(name, other).is_gt()) {
            found.insert(key, (name.to_owned(), loader));
        }
    }
    Ok(found)
}

fn soname(store: &Store, library: &Blob) -> Result<Option<String>> {
    let read = || {
        let file = ReadCache::new(store.open_checked(library)?);
        Ok(soname_in::<FileHeader64<Endianness>>(&file).or_else(|| soname_in::<FileHeader32<Endianness>>(&file)))
    };
    store.memo(Memo::Soname, library, |_| true, read)
}

fn soname_in<'a, Header: FileHeader<Endian = Endianness>>(file: impl ReadRef<'a>) -> Option<String> {
    let header = Header::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, file).ok()?;
    let (entries, strings) = sections.dynamic(endian, file).ok()??;
    let entry = entries.iter().find(|entry| entry.tag(endian) == DT_SONAME)?;
    let name = entry.string(endian, sections.strings(endian, file, strings).ok()?).ok()?;
    Some(lossless::decode(name))
}

/// glibc's order of library names: runs of digits compare as numbers, and sort after any other character.
fn compare(left: &str, right: &str) -> Ordering {
    fn pieces(name: &str) -> impl Iterator<Item = (bool, u64)> {
        let runs = name.as_bytes().chunk_by(|one, next| one.is_ascii_digit() && next.is_ascii_digit());
        runs.map(|run| match run {
            [other] if !other.is_ascii_digit() => (false, u64::from(*other)),
            digits => (true, lossless::decode(digits).parse().unwrap_or(u64::MAX)),
        })
    }
    pieces(left).cmp(pieces(right))
}

fn encode(libraries: &[Library]) -> Result<Vec<u8>> {
    let big_endian = libraries.iter().any(|library| library.loader.big_endian);
    let word = |number: usize| u32::try_from(number).map(if big_endian { u32::to_be_bytes } else { u32::to_le_bytes });
    let (mut entries, mut strings) = (Vec::new(), Vec::new());
    for library in libraries {
        let path_at = HEADER_SIZE + ENTRY_SIZE * libraries.len() + strings.len();
        // The name is the end of the path. The rest of an entry is for hardware capabilities.
        let path = lossless::encode(&library.path);
        let name_at = path_at + path.len() - lossless::encode(&library.name).len();
        entries.extend(
            [word(library.loader.flags as usize)?, word(name_at)?, word(path_at)?, [0; 4], [0; 4], [0; 4]].concat(),
        );
        strings.extend(path.into_iter().chain([0]));
    }
    let mut cache = [MAGIC, &word(libraries.len())?, &word(strings.len())?, &[if big_endian { 3 } else { 2 }]].concat();
    cache.resize(HEADER_SIZE, 0);
    Ok([cache, entries, strings].concat())
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_platform_has_its_flags() {
        for platform in crate::support::platform::Platform::all() {
            assert!(super::LOADERS.iter().any(|loader| loader.elf_machine == platform.elf_machine()), "{platform}");
        }
    }
}
