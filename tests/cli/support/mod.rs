//! Fixtures, and an image reader. None of it shares code with the program under test.

pub mod archive;
pub mod debian;
pub mod elf;
pub mod packages;
pub mod pod_image;
pub mod project;
pub mod reader;
pub mod registry;
pub mod server;
pub mod signing;
pub mod site;
pub mod upstream;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rand::RngCore;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;
use sha2::{Digest, Sha256, Sha512};

pub const ARCHITECTURES: [&str; 2] = ["amd64", "arm64"];

/// A self-signed CA whose key was thrown away.
pub const ACME_ROOT: &str = include_str!("../data/acme-root.pem");

pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn sha512(bytes: &[u8]) -> String {
    hex(&Sha512::digest(bytes))
}

/// `sha256:HEX`.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", sha256(bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn seeded(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    seeded(seed).fill_bytes(&mut bytes);
    bytes
}

/// Every file below a directory, by its relative path.
pub fn files_below(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(directory).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.file_type().unwrap().is_dir() {
            files.extend(files_below(&entry.path()).into_iter().map(|(rest, bytes)| (format!("{name}/{rest}"), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap_or_default());
        }
    }
    files
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &[&str]) {
    for part in expected {
        assert!(!part.is_empty(), "every text contains the empty string");
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

/// The limit on time only turns a hang into a failure.
#[track_caller]
pub fn wait_until(failure: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !condition() {
        assert!(Instant::now() < deadline, "{failure}");
        std::thread::sleep(Duration::from_millis(3));
    }
}
