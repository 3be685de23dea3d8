//! What apt reads: sources, keys, signatures, Release files and indexes.

use std::fs;

use anyhow::Result;
use jiff::Timestamp;

use super::packages::CONTROL;
use super::parser::{Parser, Scratch};
use crate::debian::archive::index::Index;
use crate::debian::archive::signature::Keyring;
use crate::debian::archive::{host, release};
use crate::debian::{control, relation, version};

const KEY: &[u8] = include_bytes!("../../core/src/debian/tests/gpg/key.asc");
const SIGNED: &[u8] = include_bytes!("../../core/src/debian/tests/gpg/sha256.asc");

pub fn target(scratch: &Scratch) -> Vec<Parser> {
    let keyring = Keyring::read(KEY).unwrap();
    vec![
        sources(scratch),
        index(scratch),
        Parser::of_bytes(&[format!("{CONTROL}\nPackage: a\nDepends: v(=1)\n")], relations),
        Parser::of_text(&["1:2.0~rc1-3+b1 2.00-3 2", "1.a 1.0 1."], versions),
        Parser::of_text(&["Sat,  5 Dec 2026 08:10:00 UTC", "Thu, 30 Dec 9999 08:10:00 +0100"], |written| {
            release::parse_date(written).map(release::snapshot_after).is_some()
        }),
        Parser::of_bytes(&[KEY], |key| Keyring::read(key).is_ok_and(|keyring| is_signed(&keyring, SIGNED))),
        Parser::of_bytes(&[SIGNED], move |document| is_signed(&keyring, document)),
    ]
}

fn sources(scratch: &Scratch) -> Parser {
    let (apt, parts) = (scratch.path("apt"), scratch.path("apt/sources.list.d"));
    fs::create_dir_all(&parts).unwrap();
    let files = [parts.join("a.list"), parts.join("a.sources"), apt.join("apt.conf")];
    let seeds = [
        "deb [arch=amd64 check-valid-until=no] http://a.test/debian trixie main # note\n",
        "Types: deb\nURIs: http://a.test/b\nSuites: trixie-security\nComponents: main\nSigned-By: /debian-archive.gpg\n",
    ];
    Parser::of_bytes(&seeds, move |bytes| {
        files.iter().for_each(|file| fs::write(file, bytes).unwrap());
        !host::mirrors(&apt).is_empty()
    })
}

fn index(scratch: &Scratch) -> Parser {
    let store = scratch.store();
    Parser::of_bytes(
        &["Package: b\nEssential: yes\nProvides: a,\n\tc\n\nPackage: a\nVersion: 1\nSize: 2\n"],
        move |bytes| {
            let Ok(index) = Index::load(&store, &store.put(bytes).unwrap()) else { return false };
            index.named("a").chain(index.likely_providers("a")).count() + index.essential().count() > 0
        },
    )
}

fn relations(bytes: &[u8]) -> bool {
    let Ok(packages) = control::paragraphs(bytes).take(4).collect::<Result<Vec<_>>>() else { return false };
    for package in &packages {
        for group in relation::needs(package).chain([relation::conflicts(package).collect()]).take(20) {
            relation::show(&group);
            relation::meets(&packages[0], &group);
        }
    }
    true
}

/// Versions are sorted, and Rust's sort may panic on an order that is not total.
fn versions(text: &str) -> bool {
    let [a, b, c] = text.splitn(3, ' ').collect::<Vec<_>>()[..] else { return false };
    assert!(version::compare(a, a).is_eq());
    assert_eq!(version::compare(a, b), version::compare(b, a).reverse());
    if version::compare(a, b).is_le() && version::compare(b, c).is_le() {
        assert!(version::compare(a, c).is_le());
    }
    true
}

fn is_signed(keyring: &Keyring, document: &[u8]) -> bool {
    let time: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
    keyring.verify_inline(document, time).is_ok() | keyring.verify_detached(b"", document, time).is_ok()
}
