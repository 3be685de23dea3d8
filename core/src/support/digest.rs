//! Hashes: the SHA-256 that names content, and the checksums that upstream publishes.

use std::fmt;
use std::io::{self, Write};
use std::str::FromStr;

use anyhow::{Error, Result};
use hex::FromHex;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::error::failure;
use super::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The digest of a value's JSON, which is never held whole.
    pub fn of_json(value: &impl Serialize) -> Result<Self> {
        let mut hasher = io::BufWriter::new(Hashing::new(io::sink()));
        serde_json::to_writer(&mut hasher, value)?;
        hasher.flush()?;
        Ok(hasher.get_ref().blob().digest)
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// The first twelve digits, as Docker shows them.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        match written.parse() {
            Ok(Checksum::Sha256(digest)) => Ok(digest),
            _ => Err(failure!("`{written}` is not a digest", hint = "write `sha256:` and 64 hexadecimal digits")),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

text::serde_as_string!(Digest);

/// What an input is pinned by. Kubernetes' release notes give only SHA-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checksum {
    Sha256(Digest),
    Sha512([u8; 64]),
}

impl Checksum {
    pub fn hex(&self) -> String {
        match self {
            Self::Sha256(digest) => digest.hex(),
            Self::Sha512(bytes) => hex::encode(bytes),
        }
    }

    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Sha256(_) => "sha256",
            Self::Sha512(_) => "sha512",
        }
    }
}

impl From<Digest> for Checksum {
    fn from(digest: Digest) -> Self {
        Self::Sha256(digest)
    }
}

impl FromStr for Checksum {
    type Err = Error;

    /// Reads `algorithm:hex` or bare hex, in either case.
    fn from_str(written: &str) -> Result<Self> {
        let (algorithm, digits) = written.split_once(':').unwrap_or(("", written));
        let digits = digits.trim();
        let sha256 = FromHex::from_hex(digits).map(|bytes| Self::Sha256(Digest(bytes)));
        let checksum = sha256.or_else(|_| FromHex::from_hex(digits).map(Self::Sha512)).ok();
        checksum
            .filter(|checksum| algorithm.is_empty() || algorithm.trim().eq_ignore_ascii_case(checksum.algorithm()))
            .ok_or_else(|| {
                failure!(
                    "`{written}` is not a checksum",
                    hint = "write `sha256:` and 64 hexadecimal digits, or `sha512:` and 128"
                )
            })
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm(), self.hex())
    }
}

text::serde_as_string!(Checksum);

/// Names some content without holding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

impl Blob {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

/// Hashes and counts what is written through it.
pub struct Hashing<W> {
    inner: W,
    hasher: Sha256,
    size: u64,
}

impl<W> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Sha256::new(), size: 0 }
    }

    pub fn blob(&self) -> Blob {
        Blob { digest: Digest(self.hasher.clone().finalize().into()), size: self.size }
    }

    pub fn into_inner(self) -> W {
        self.inner
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_bare_and_upper_case_checksums() {
        let digest = Digest::of(b"x");
        for written in [digest.to_string(), digest.hex(), format!(" SHA256:{} ", digest.hex().to_uppercase())] {
            assert_eq!(written.parse::<Checksum>().unwrap(), Checksum::Sha256(digest));
        }
        for wrong in [format!("sha512:{}", digest.hex()), "é".repeat(32)] {
            assert!(wrong.parse::<Checksum>().unwrap_err().to_string().contains("is not a checksum"));
        }
    }
}
