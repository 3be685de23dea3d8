//! The keys that an apt repository's Release file must be signed with.

use anyhow::{Context, Error, Result};
use jiff::Timestamp;
use nodesmith_openpgp::{Keys, Refusal};

use crate::support::error::Annotate;
use crate::support::{lossless, text};

const DEBIAN_KEYS: &str = include_str!("../../../data/debian-keys.asc");

pub struct Keyring(Keys);

impl Keyring {
    pub fn debian() -> Result<Self> {
        Self::read(DEBIAN_KEYS.as_bytes())
    }

    /// Reads binary keys, or any number of armored blocks.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let keys = match bytes.first() {
            Some(0x98..=0x9a | 0xc6) => Keys::from_packets(bytes),
            _ => text::decode(bytes).ok().and_then(|text| Keys::from_armor(&text)),
        };
        keys.map(Self).context("its key is no OpenPGP public key").hint("use the output of `gpg --export --armor`")
    }

    /// The signed part of an InRelease file.
    pub fn verify_inline(&self, document: &[u8], at: Timestamp) -> Result<String> {
        self.0.verify_inline(document, at.as_second()).map_err(with_hint)
    }

    pub fn verify_detached(&self, document: &[u8], signatures: &[u8], at: Timestamp) -> Result<String> {
        self.0.verify_detached(document, signatures, at.as_second()).map_err(with_hint)?;
        Ok(lossless::decode(document))
    }
}

fn with_hint(refusal: Refusal) -> Error {
    let hint = match refusal {
        Refusal::Unsigned | Refusal::Unreadable(_) => "check that the URL is a signed repository and not a login page",
        Refusal::UnknownKey { .. } => "set the repository's `key` to the signer's",
        Refusal::Mismatch => "try another mirror",
        Refusal::WeakHash => "sign with SHA-256 or better",
        Refusal::Expired => "try another mirror, and check this machine's clock",
        Refusal::UnfitKey { .. } => "get the current key",
    };
    Error::new(refusal).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples are from `gpg --clearsign --digest-algo`, with an RSA key: newer kinds cannot sign with SHA-1.
    #[test]
    fn a_sound_signature_with_a_weak_hash_is_refused() {
        let keyring = Keyring::read(include_bytes!("../tests/gpg/key.asc")).unwrap();
        let verify = |document: &[u8]| keyring.verify_inline(document, Timestamp::MAX);
        assert_eq!(verify(include_bytes!("../tests/gpg/sha256.asc")).unwrap(), "Label: test");
        let refusal = verify(include_bytes!("../tests/gpg/sha1.asc")).unwrap_err().to_string();
        assert!(refusal.contains("weak hash"), "{refusal}");
    }
}
