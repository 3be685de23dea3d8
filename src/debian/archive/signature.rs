//! OpenPGP signatures. The `pgp` crate checks the mathematics; which keys and hashes count is decided here.

use anyhow::{Context, Result};
use jiff::Timestamp;
use pgp::composed::{CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Tag};

use crate::support::error::{Annotate, fail, failure};
use crate::support::lossless;
use crate::support::text;

const DEBIAN_KEYS: &str = include_str!("../../../recipes/data/debian-keys.asc");
const KEY_BLOCK: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

pub struct Keyring(Vec<SignedPublicKey>);

impl Keyring {
    pub fn debian() -> Result<Self> {
        Self::read(DEBIAN_KEYS.as_bytes())
    }

    /// Reads binary keys, or any number of armored blocks.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let read = || {
            let mut keys = Vec::new();
            if bytes.first().is_some_and(|tag| matches!(tag, 0x98..=0x9a | 0xc6)) {
                keys.extend(SignedPublicKey::from_bytes_many(bytes)?);
            } else {
                for block in text::decode(bytes)?.split(KEY_BLOCK).skip(1) {
                    keys.extend(SignedPublicKey::from_string_many(&format!("{KEY_BLOCK}{block}"))?.0);
                }
            }
            anyhow::Ok(keys.into_iter().collect::<Result<Vec<_>, _>>()?)
        };
        let keys = read().ok().filter(|keys| !keys.is_empty());
        keys.map(Self).context("its key is no OpenPGP public key").hint("use the output of `gpg --export --armor`")
    }

    /// The signed part of an InRelease file. Text outside it is not trusted.
    pub fn verify_inline(&self, document: &[u8], at: Timestamp) -> Result<String> {
        let Ok((message, _)) = CleartextSignedMessage::from_armor(document) else {
            fail!(
                "it has no readable signature",
                hint = "check that the URL is a signed repository and not a login page"
            );
        };
        let text = message.signed_text();
        self.verify(message.signatures(), text.as_bytes(), at)?;
        Ok(text)
    }

    pub fn verify_detached(&self, document: &[u8], signatures: &[u8], at: Timestamp) -> Result<String> {
        let (signatures, _) = DetachedSignature::from_reader_many(signatures).context("its signature is unreadable")?;
        let signatures: Vec<Signature> = signatures.map_while(Result::ok).map(|found| found.signature).collect();
        self.verify(&signatures, document, at)?;
        Ok(lossless::decode(document))
    }

    /// One good signature is enough, since Debian also signs with keys newer than any given keyring.
    fn verify(&self, signatures: &[Signature], data: &[u8], at: Timestamp) -> Result<()> {
        let mut fault = None;
        for signature in signatures {
            for key in &self.0 {
                match check(key, signature, data, at.as_second()) {
                    Some(Ok(())) => return Ok(()),
                    Some(Err(error)) => fault = Some(error),
                    None => {}
                }
            }
        }
        Err(fault.unwrap_or_else(|| {
            failure!(
                "it has no signature by a trusted key (it names: {})",
                text::list(signatures.iter().flat_map(issuers)),
                hint = "set the repository's `key` to the signer's"
            )
        }))
    }
}

/// The fingerprint of a signature's key, or else its id, in hexadecimal.
fn issuers(signature: &Signature) -> Vec<String> {
    match signature.issuer_fingerprint().as_slice() {
        [] => signature.issuer_key_id().iter().map(ToString::to_string).collect(),
        fingerprints => fingerprints.iter().map(ToString::to_string).collect(),
    }
}

fn is_by(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

/// `None` if the signature is neither this key's nor one of its subkeys'.
fn check(key: &SignedPublicKey, signature: &Signature, data: &[u8], now: i64) -> Option<Result<()>> {
    let subkey = key.public_subkeys.iter().find(|subkey| is_by(signature, &subkey.key));
    let matches = match subkey {
        Some(subkey) => signature.verify(&subkey.key, data).is_ok(),
        None if is_by(signature, &key.primary_key) => signature.verify(&key.primary_key, data).is_ok(),
        None => return None,
    };
    let judge = || {
        if !matches || !matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text)) {
            fail!("its signature does not match its content", hint = "try another mirror");
        }
        if !is_strong(signature) {
            fail!("its signature uses a weak hash, such as SHA-1", hint = "sign with SHA-256 or better");
        }
        let lifetime = signature.signature_expiration_time().and_then(|time| time.as_secs());
        if has_expired(signature.created().map_or(0, |time| time.as_secs()), lifetime, now) {
            fail!("its signature has expired", hint = "try another mirror, and check this machine's clock");
        }
        let standing = check_primary(key, subkey.is_none(), now)
            .and_then(|()| subkey.map_or(Ok(()), |subkey| check_subkey(key, subkey, now)));
        standing.map_err(|fault| {
            failure!("its signature is by the key {}, which {fault}", key.fingerprint(), hint = "get the current key")
        })
    };
    Some(judge())
}

fn is_strong(signature: &Signature) -> bool {
    use HashAlgorithm::{Sha3_256, Sha3_512, Sha256, Sha384, Sha512};
    matches!(signature.hash_alg(), Some(Sha256 | Sha384 | Sha512 | Sha3_256 | Sha3_512))
}

fn has_expired(created: u32, lifetime: Option<u32>, now: i64) -> bool {
    lifetime.is_some_and(|seconds| i64::from(created) + i64::from(seconds) < now)
}

fn check_primary(key: &SignedPublicKey, signs: bool, now: i64) -> Result<(), &'static str> {
    let (primary, details) = (&key.primary_key, &key.details);
    if details.revocation_signatures.iter().any(|revocation| revocation.verify_key(primary).is_ok()) {
        return Err("is revoked");
    }
    let certifications = details.users.iter().flat_map(|user| {
        user.signatures.iter().filter(|signature| {
            is_by(signature, primary)
                && signature.typ() != Some(SignatureType::CertRevocation)
                && signature.verify_certification(primary, Tag::UserId, &user.id).is_ok()
        })
    });
    // A direct signature that says nothing of the key's use only names who may revoke it.
    let direct = (details.direct_signatures.iter())
        .filter(|signature| signature.key_expiration_time().is_some() || signature.key_flags().sign())
        .filter(|signature| signature.verify_key(primary).is_ok());
    check_binding(primary, newest(certifications.chain(direct)), signs, now)
}

fn check_subkey(key: &SignedPublicKey, subkey: &SignedPublicSubKey, now: i64) -> Result<(), &'static str> {
    let (revocations, bindings): (Vec<&Signature>, _) = (subkey.signatures.iter())
        .filter(|signature| signature.verify_subkey_binding(&key.primary_key, &subkey.key).is_ok())
        .partition(|signature| signature.typ() == Some(SignatureType::SubkeyRevocation));
    if !revocations.is_empty() {
        return Err("is revoked");
    }
    check_binding(&subkey.key, newest(bindings.into_iter()), true, now)
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()))
}

fn check_binding(
    key: &impl KeyDetails,
    binding: Option<&Signature>,
    signs: bool,
    now: i64,
) -> Result<(), &'static str> {
    let binding = binding.ok_or("lacks a valid self-signature")?;
    if has_expired(key.created_at().as_secs(), binding.key_expiration_time().and_then(|time| time.as_secs()), now) {
        return Err("has expired");
    }
    if signs && !binding.key_flags().sign() { Err("is not meant for signing") } else { Ok(()) }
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
