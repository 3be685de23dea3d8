//! What a tree knows about one path.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::store::Store;
use crate::support::digest::Blob;

/// The time of every entry that has none of its own: 2000-01-01. Some programs take zero to mean "never".
pub const CONSTANT_TIME: u64 = 946_684_800;

/// Files up to this size are hashed before they are written, so that a copy costs no write.
const SMALL_FILE: u64 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// Permission bits, with setuid, setgid and sticky.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub mtime: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub xattrs: BTreeMap<String, Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Directory,
    File(File),
    Symlink(String),
    Character { major: u32, minor: u32 },
    Block { major: u32, minor: u32 },
    Fifo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct File {
    pub blob: Blob,
    /// `e_machine`, if this is an ELF program or shared library.
    pub elf_machine: Option<u16>,
    /// Equal entries with this flag are written as hard links to the first. No link can dangle that way.
    pub hard_linked: bool,
}

impl Entry {
    fn owned_by_root(kind: Kind, mode: u32) -> Self {
        Self { kind, mode, uid: 0, gid: 0, mtime: CONSTANT_TIME, xattrs: BTreeMap::new() }
    }

    pub fn directory(mode: u32) -> Self {
        Self::owned_by_root(Kind::Directory, mode)
    }

    pub fn file(file: File, mode: u32) -> Self {
        Self::owned_by_root(Kind::File(file), mode)
    }

    pub fn symlink(target: &str) -> Self {
        Self::owned_by_root(Kind::Symlink(target.to_owned()), 0o777)
    }

    pub fn as_file(&self) -> Option<&File> {
        match &self.kind {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }
}

impl File {
    /// A blob that is known to be no program.
    pub fn data(blob: Blob) -> Self {
        Self { blob, elf_machine: None, hard_linked: false }
    }

    pub fn from_stream(store: &Store, content: impl Read) -> Result<Self> {
        Self::from_member(store, None, content)
    }

    /// `within` is the stored blob that `content` is being read from, and the offset there.
    pub(super) fn from_member(store: &Store, within: Option<(&Blob, u64)>, mut content: impl Read) -> Result<Self> {
        let mut head = Vec::new();
        let small = (content.by_ref().take(SMALL_FILE).read_to_end(&mut head)? as u64) < SMALL_FILE;
        let blob = match within {
            _ if small => store.put(&head)?,
            Some((outer, offset)) => store.put_slice(outer, offset, head.chain(content))?,
            None => store.put_stream(head.chain(content))?,
        };
        Ok(Self { elf_machine: elf_machine(&head), ..Self::data(blob) })
    }

    pub fn from_blob(store: &Store, blob: Blob) -> Result<Self> {
        Ok(Self { elf_machine: elf_machine(&store.head(&blob)?), ..Self::data(blob) })
    }
}

fn elf_machine(head: &[u8]) -> Option<u16> {
    let [0x7f, b'E', b'L', b'F', _, order, _, _, _, _, _, _, _, _, _, _, type0, type1, machine0, machine1, ..] = *head
    else {
        return None;
    };
    let number = if order == 2 { u16::from_be_bytes } else { u16::from_le_bytes };
    // Types 2 and 3 are programs and shared libraries. Others, such as BPF objects, are for no processor of the node.
    matches!(number([type0, type1]), 2 | 3).then(|| number([machine0, machine1]))
}
