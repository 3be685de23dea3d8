use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use pgp::composed::{CleartextSignedMessage, DetachedSignature, KeyType, SecretKeyParamsBuilder, SignedSecretKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, SignatureConfig, SignatureType, Subpacket, SubpacketData};
use pgp::ser::Serialize;
use pgp::types::{KeyDetails, Password, Tag, Timestamp};
use rand::SeedableRng;

use super::server::{Reply, Server};
use super::{Draft, assert_fails, strings, text};
use crate::debian::archive::host_mirrors;
use crate::debian::{Catalog, Deb, Repository, configure, open};
use crate::net::{Mirrors, Net, Settings};
use crate::store::{Fetcher, Store};
use crate::support::digest::Digest;
use crate::support::progress::{Progress, Task};
use crate::tree::Tree;

const LONG_AGO: Timestamp = Timestamp::from_secs(1_600_000_000);

struct Silent;

impl Task for Silent {
    fn advance(&self, _: u64) {}
}

impl Progress for Silent {
    fn alert(&self, _: &str) {}
    fn note(&self, _: &str) {}
    fn detail(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn task(&self, _: &str, _: Option<u64>) -> Box<dyn Task> {
        Box::new(Self)
    }
}

struct Key(SignedSecretKey);

impl Key {
    fn new(seed: u64) -> Self {
        let mut parameters = SecretKeyParamsBuilder::default();
        parameters.key_type(KeyType::Ed25519Legacy).created_at(LONG_AGO).can_sign(true).primary_user_id("Test".into());
        Self(parameters.build().unwrap().generate(rand_chacha::ChaCha8Rng::seed_from_u64(seed)).unwrap())
    }

    fn config(&self, kind: SignatureType, more: Vec<SubpacketData>) -> SignatureConfig {
        let mut config = SignatureConfig::v4(kind, self.0.algorithm(), HashAlgorithm::Sha512);
        let always =
            [SubpacketData::SignatureCreationTime(LONG_AGO), SubpacketData::IssuerFingerprint(self.0.fingerprint())];
        config.hashed_subpackets =
            always.into_iter().chain(more).map(|data| Subpacket::regular(data).unwrap()).collect();
        config
    }

    fn certified(mut self, signs: bool, mut more: Vec<SubpacketData>) -> Self {
        let mut flags = KeyFlags::default();
        flags.set_sign(signs);
        more.push(SubpacketData::KeyFlags(flags));
        let config = self.config(SignatureType::CertPositive, more);
        let (key, user) = (&self.0.primary_key, &mut self.0.details.users[0]);
        user.signatures =
            vec![config.sign_certification(key, key.public_key(), &Password::empty(), Tag::UserId, &user.id).unwrap()];
        self
    }

    fn revoked(mut self) -> Self {
        let (config, key) = (self.config(SignatureType::KeyRevocation, vec![]), &self.0.primary_key);
        self.0.details.revocation_signatures.push(config.sign_key(key, &Password::empty(), key.public_key()).unwrap());
        self
    }

    fn inline(&self, text: &str, more: Vec<SubpacketData>) -> Vec<u8> {
        let message = CleartextSignedMessage::new(
            text,
            self.config(SignatureType::Text, more),
            &self.0.primary_key,
            &Password::empty(),
        );
        message.unwrap().to_armored_bytes(Default::default()).unwrap()
    }

    fn detached(&self, text: &str) -> Vec<u8> {
        let signature =
            self.config(SignatureType::Binary, vec![]).sign(&self.0.primary_key, &Password::empty(), text.as_bytes());
        DetachedSignature::new(signature.unwrap()).to_armored_bytes(Default::default()).unwrap()
    }
}

/// A flat repository with one package, whose Release file each test signs in its own way.
struct Flat {
    _directory: tempfile::TempDir,
    store: Store,
    deb: Vec<u8>,
    packages: String,
    release: String,
}

impl Flat {
    fn new() -> Self {
        let (directory, store) = Store::temporary();
        let deb = Draft::new(&store, "p", "").file("/opt/p", "content").bytes(<[u8]>::to_vec);
        let hash = |bytes: &[u8]| Digest::of(bytes).hex();
        let packages = format!(
            "Package: p\nVersion: 1\nArchitecture: amd64\nFilename: ./p.deb\nSize: 1\nSHA256: {}\n",
            hash(&deb)
        );
        let release = format!("SHA256:\n {} {} Packages", hash(packages.as_bytes()), packages.len());
        Self { _directory: directory, store, deb, packages, release }
    }

    fn fetcher(&self, mirror: &str) -> Result<Fetcher> {
        let mirrors = Mirrors(vec![mirror.parse()?]);
        let settings =
            Settings { offline: false, mirrors, certificates: vec![], timeout: Duration::from_secs(60), retries: 0 };
        Ok(Fetcher::new(self.store.clone(), Net::new(settings, Arc::new(Silent))?, Arc::new(Silent), None))
    }

    /// Serves `signed` beside the package and its index, and fetches the package.
    fn fetch(&self, trusted: &Key, signed: &[(&str, &[u8])]) -> Result<(Repository, Deb)> {
        let files = signed.iter().copied().chain([("p.deb", &self.deb[..]), ("Packages", self.packages.as_bytes())]);
        let server = serve(files);
        let fetcher = self.fetcher(&format!("apt.example=http://{}", server.address))?;
        let key = Some(self.store.put(&trusted.0.to_public_key().to_bytes()?)?);
        let repository = Repository {
            url: "https://me:secret@apt.example".into(),
            suite: "./".into(),
            components: strings(""),
            key,
        };
        let anonymous = Repository { url: "https://apt.example".into(), ..repository.clone() };
        let package = Catalog::load(&fetcher, &[anonymous], "amd64".parse()?)?.find("p")?;
        Ok((repository, open(&fetcher, &package)?))
    }
}

/// Of two files with one name, the first is served.
fn serve<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Server {
    let files: Vec<_> = files.into_iter().map(|(name, content)| (format!("/{name}"), content.to_vec())).collect();
    Server::http(move |request| {
        let found = files.iter().find(|(path, _)| *path == request.target);
        found.map_or(Reply::new(404), |(_, content)| Reply::new(200).body(&content[..]))
    })
}

#[test]
fn a_flat_repository_works_with_either_kind_of_signature() {
    let (flat, key) = (Flat::new(), Key::new(1));
    flat.fetch(&key, &[("InRelease", &key.inline(&flat.release, vec![]))]).unwrap();
    let signed = [("Release", flat.release.as_bytes()), ("Release.gpg", &key.detached(&flat.release))];
    let (repository, deb) = flat.fetch(&key, &signed).unwrap();
    assert_eq!(text(&deb.files, "/opt/p"), "content");

    let mut tree = Tree::new(&flat.store);
    configure(&mut tree, &[deb], &[repository]).unwrap();
    let source = text(&tree, tree.children("/etc/apt/sources.list.d").next().unwrap().0);
    let (start, keyring) = source.trim_end().split_once("Signed-By: ").unwrap();
    assert_eq!(start, "Types: deb\nURIs: https://apt.example\nSuites: ./\n");
    assert!(tree.exists(keyring));
}

#[test]
fn a_bad_expired_or_missing_signature_is_refused() {
    let (flat, key) = (Flat::new(), Key::new(1));
    let release = &flat.release;
    let good = String::from_utf8(key.inline(release, vec![])).unwrap();
    let a_minute = || pgp::types::ExpirationDuration::from_secs(60.try_into().unwrap());
    let documents = [
        (good.replace("SHA256:\n", "Label: forged\nSHA256:\n").into_bytes(), "does not match its content"),
        (format!("{good}Label: appended\n").into_bytes(), "no readable signature"),
        (release.clone().into_bytes(), "no readable signature"),
        (Key::new(2).inline(release, vec![]), "no signature by a trusted key"),
        (key.inline(release, vec![SubpacketData::SignatureExpirationTime(a_minute())]), "signature has expired"),
        (
            key.inline(&format!("Valid-Until: Sat, 01 Jan 2022 00:00:00 UTC\n{release}"), vec![]),
            "expired at 2022-01-01",
        ),
        (key.inline(&format!("Valid-Until: never\n{release}"), vec![]), "is not a date"),
    ];
    for (document, cause) in documents {
        assert_fails(flat.fetch(&key, &[("InRelease", &document)]), cause);
    }
    let keys = [
        (Key::new(1).revoked(), "is revoked"),
        (Key::new(1).certified(true, vec![SubpacketData::KeyExpirationTime(a_minute())]), "which has expired"),
        (Key::new(1).certified(false, vec![]), "not meant for signing"),
    ];
    for (trusted, cause) in keys {
        assert_fails(flat.fetch(&trusted, &[("InRelease", good.as_bytes())]), cause);
    }
    assert_fails(flat.fetch(&key, &[("Release", release.as_bytes())]), "it has no signature");
    assert_fails(
        flat.fetch(&key, &[("Release", b"Label: other"), ("Release.gpg", &key.detached(release))]),
        "does not match",
    );
    assert_fails(flat.fetch(&key, &[]), "has no InRelease file");
    for file in ["Packages", "p.deb"] {
        assert_fails(flat.fetch(&key, &[("InRelease", good.as_bytes()), (file, b"altered")]), "wrong checksum");
    }
}

/// The first key stands for Debian's.
#[test]
fn a_source_of_the_host_counts_only_with_the_archives_signature() {
    let (flat, archive_key, vendor_key) = (Flat::new(), Key::new(1), Key::new(2));
    let [debians, vendors] = [&archive_key, &vendor_key].map(|key| {
        let release = key.inline(&flat.release, vec![]);
        serve([("debian/InRelease", &release[..]), ("debian/Packages", flat.packages.as_bytes())])
    });
    let source = |server: &Server| format!("deb http://{}/debian stable main\n", server.address);
    let snapshots = serve([]);
    let key = Some(flat.store.put(&archive_key.0.to_public_key().to_bytes().unwrap()).unwrap());
    let archive = [Repository { url: "debian".into(), suite: "./".into(), components: strings(""), key }];
    let fetcher = flat.fetcher(&format!("snapshot.debian.org=http://{}", snapshots.address)).unwrap();
    let load = |sources: String| {
        let apt = tempfile::tempdir().unwrap();
        fs_err::write(apt.path().join("sources.list"), sources).unwrap();
        Catalog::load_on(&host_mirrors(apt.path()), &fetcher, &archive, "amd64".parse()?)?.find("p")
    };
    assert_fails(load(source(&vendors)), "is not signed by Debian");
    assert_eq!(load(source(&vendors) + &source(&debians)).unwrap().version, "1");
}
