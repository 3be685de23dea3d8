//! OpenPGP keys and signatures that come out the same on every run.

use pgp::composed::{CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::ser::Serialize;
use pgp::types::{KeyDetails, Password, Tag, Timestamp};

use super::seeded;

const CREATED: Timestamp = Timestamp::from_secs(1_600_000_000);

pub struct Key(SignedSecretKey);

impl Key {
    pub fn new(seed: u64) -> Self {
        let mut parameters = SecretKeyParamsBuilder::default();
        parameters.key_type(KeyType::Ed25519Legacy).created_at(CREATED).primary_user_id("Test archive".into());
        let mut key = Self(parameters.build().unwrap().generate(seeded(seed)).unwrap());

        // The generated self-signature carries the time of day, which would reach every digest.
        let mut flags = KeyFlags::default();
        flags.set_certify(true);
        flags.set_sign(true);
        let mut config = key.config(SignatureType::CertPositive);
        config.hashed_subpackets.push(Subpacket::regular(SubpacketData::KeyFlags(flags)).unwrap());
        let (primary, user) = (&key.0.primary_key, &mut key.0.details.users[0]);
        let signature =
            config.sign_certification(primary, primary.public_key(), &Password::empty(), Tag::UserId, &user.id);
        user.signatures = vec![signature.unwrap()];
        key
    }

    fn config(&self, kind: SignatureType) -> SignatureConfig {
        let primary = &self.0.primary_key;
        let mut config = SignatureConfig::v4(kind, primary.algorithm(), HashAlgorithm::Sha512);
        config.hashed_subpackets = [
            SubpacketData::SignatureCreationTime(CREATED),
            SubpacketData::IssuerFingerprint(primary.fingerprint()),
            SubpacketData::IssuerKeyId(primary.legacy_key_id()),
        ]
        .map(|data| Subpacket::regular(data).unwrap())
        .into();
        config
    }

    pub fn public_armored(&self) -> String {
        self.0.to_public_key().to_armored_string(Default::default()).unwrap()
    }

    pub fn public_binary(&self) -> Vec<u8> {
        self.0.to_public_key().to_bytes().unwrap()
    }

    pub fn clearsign(&self, text: &str) -> String {
        let config = self.config(SignatureType::Text);
        let message = CleartextSignedMessage::new(text.trim_end(), config, &self.0.primary_key, &Password::empty());
        message.unwrap().to_armored_string(Default::default()).unwrap()
    }
}
