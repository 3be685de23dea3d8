//! Tar archives, well-formed or not.

use std::io::Write;

use tar::{EntryType, Header};

/// The time of every member.
pub const MTIME: u64 = 1_700_000_000;

/// Names are written as they are given, `..` included.
#[derive(Clone, Default)]
pub struct Tar(Vec<u8>);

impl Tar {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.file_with_mode(name, 0o644, content)
    }

    pub fn executable(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.file_with_mode(name, 0o755, content)
    }

    pub fn file_with_mode(self, name: &str, mode: u32, content: impl AsRef<[u8]>) -> Self {
        self.member(EntryType::Regular, name, mode, "", content.as_ref())
    }

    pub fn directory(self, name: &str) -> Self {
        self.member(EntryType::Directory, name, 0o755, "", &[])
    }

    pub fn symlink(self, name: &str, target: &str) -> Self {
        self.member(EntryType::Symlink, name, 0o777, target, &[])
    }

    pub fn hard_link(self, name: &str, target: &str) -> Self {
        self.member(EntryType::Link, name, 0o755, target, &[])
    }

    /// A PAX record for the next member.
    pub fn pax(self, key: &str, value: &[u8]) -> Self {
        let rest = [b" ", key.as_bytes(), b"=", value, b"\n"].concat();
        let length = (rest.len()..).find(|length| length.to_string().len() + rest.len() == *length).unwrap();
        self.member(EntryType::XHeader, "pax", 0o644, "", &[length.to_string().as_bytes(), &rest].concat())
    }

    pub fn member(mut self, kind: EntryType, name: &str, mode: u32, target: &str, content: &[u8]) -> Self {
        if name.len() > 100 {
            self = self.pax("path", name.as_bytes());
        }
        self.0.extend(header(kind, name, mode, target, content.len() as u64));
        self.0.extend(content);
        self.0.resize(self.0.len().next_multiple_of(512), 0);
        self
    }

    /// The members, without the blocks that end an archive.
    pub fn unfinished(self) -> Vec<u8> {
        self.0
    }

    pub fn bytes(mut self) -> Vec<u8> {
        self.0.extend([0; 1024]);
        self.0
    }

    pub fn gzip(self) -> Vec<u8> {
        gzip(&self.bytes())
    }
}

pub fn header(kind: EntryType, name: &str, mode: u32, target: &str, size: u64) -> [u8; 512] {
    let mut header = Header::new_ustar();
    let name = &name.as_bytes()[..name.len().min(100)];
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(MTIME);
    header.set_size(size);
    header.set_cksum();
    *header.as_bytes()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}
