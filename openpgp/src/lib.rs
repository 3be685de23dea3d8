//! OpenPGP signatures. The `pgp` crate checks the mathematics; which keys and hashes count is decided here.
//!
//! This is a crate of its own because `pgp`'s generic parsers are compiled where they are called, and optimising them
//! would be a quarter of `nodesmith-core`'s build.

// An offset that is not at the start of a character would panic.
#![warn(clippy::string_slice)]

use pgp::composed::{CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Tag};

const KEY_BLOCK: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

/// Why a document is not trusted.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it has no readable signature")]
    Unsigned,
    #[error("its signature is unreadable")]
    Unreadable(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error("it has no signature by a trusted key (it names: {})", .issuers.join(", "))]
    UnknownKey { issuers: Vec<String> },
    #[error("its signature does not match its content")]
    Mismatch,
    #[error("its signature uses a weak hash, such as SHA-1")]
    WeakHash,
    #[error("its signature has expired")]
    Expired,
    #[error("its signature is by the key {fingerprint}, which {fault}")]
    UnfitKey { fingerprint: String, fault: &'static str },
}

/// One or more public keys. Its methods take the time in seconds since 1970.
pub struct Keys(Vec<SignedPublicKey>);

impl Keys {
    pub fn from_packets(bytes: &[u8]) -> Option<Self> {
        Self::all_of(SignedPublicKey::from_bytes_many(bytes).ok()?.collect())
    }

    /// Reads any number of armored blocks.
    pub fn from_armor(text: &str) -> Option<Self> {
        let mut keys = Vec::new();
        for block in text.split(KEY_BLOCK).skip(1) {
            keys.extend(SignedPublicKey::from_string_many(&format!("{KEY_BLOCK}{block}")).ok()?.0);
        }
        Self::all_of(keys)
    }

    fn all_of(keys: Vec<pgp::errors::Result<SignedPublicKey>>) -> Option<Self> {
        keys.into_iter().collect::<Result<Vec<_>, _>>().ok().filter(|keys| !keys.is_empty()).map(Self)
    }

    /// The signed part of a cleartext message. Text outside it is not trusted.
    pub fn verify_inline(&self, document: &[u8], now: i64) -> Result<String, Refusal> {
        let (message, _) = CleartextSignedMessage::from_armor(document).map_err(|_| Refusal::Unsigned)?;
        let text = message.signed_text();
        self.verify(message.signatures(), text.as_bytes(), now)?;
        Ok(text)
    }

    pub fn verify_detached(&self, document: &[u8], signatures: &[u8], now: i64) -> Result<(), Refusal> {
        let (signatures, _) =
            DetachedSignature::from_reader_many(signatures).map_err(|error| Refusal::Unreadable(error.into()))?;
        let signatures: Vec<Signature> = signatures.map_while(Result::ok).map(|found| found.signature).collect();
        self.verify(&signatures, document, now)
    }

    /// One good signature is enough, since Debian also signs with keys newer than any given keyring.
    fn verify(&self, signatures: &[Signature], data: &[u8], now: i64) -> Result<(), Refusal> {
        let mut refusal = Refusal::UnknownKey { issuers: signatures.iter().flat_map(issuers).collect() };
        for signature in signatures {
            for key in &self.0 {
                match check(key, signature, data, now) {
                    Some(Ok(())) => return Ok(()),
                    Some(Err(fault)) => refusal = fault,
                    None => {}
                }
            }
        }
        Err(refusal)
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
fn check(key: &SignedPublicKey, signature: &Signature, data: &[u8], now: i64) -> Option<Result<(), Refusal>> {
    let subkey = key.public_subkeys.iter().find(|subkey| is_by(signature, &subkey.key));
    let matches = match subkey {
        Some(subkey) => signature.verify(&subkey.key, data).is_ok(),
        None if is_by(signature, &key.primary_key) => signature.verify(&key.primary_key, data).is_ok(),
        None => return None,
    };
    let judge = || {
        if !matches || !matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text)) {
            return Err(Refusal::Mismatch);
        }
        if !is_strong(signature) {
            return Err(Refusal::WeakHash);
        }
        let lifetime = signature.signature_expiration_time().and_then(|time| time.as_secs());
        if has_expired(signature.created().map_or(0, |time| time.as_secs()), lifetime, now) {
            return Err(Refusal::Expired);
        }
        check_primary(key, subkey.is_none(), now)
            .and_then(|()| subkey.map_or(Ok(()), |subkey| check_subkey(key, subkey, now)))
            .map_err(|fault| Refusal::UnfitKey { fingerprint: key.fingerprint().to_string(), fault })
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
