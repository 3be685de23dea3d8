//! Tests on small packages made here. `tests/e2e` compares real ones with what dpkg makes of them.

mod commands;
mod install;
mod repository;
mod resolve;
mod scripts;
#[allow(dead_code, unused_imports, reason = "the tests of the program use the rest")]
#[path = "../../../../tests/cli/support/server/mod.rs"]
mod server;
mod version;

use std::io::Write;

use proptest::test_runner::{Config, RngSeed};

use super::Deb;
use crate::store::Store;
use crate::tree::{Kind, Tree, tar_writer};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn strings(words: &str) -> Vec<String> {
    words.split_whitespace().map(str::to_owned).collect()
}

#[track_caller]
fn assert_fails<T>(result: anyhow::Result<T>, part: &str) {
    let message = format!("{:#}", result.map(drop).unwrap_err());
    assert!(message.contains(part), "{message}");
}

/// Says so if a program that a test compares with is missing, and fails in CI.
fn has_program(name: &str) -> bool {
    let found = std::process::Command::new(name).arg("--version").output().is_ok();
    if !found {
        assert!(std::env::var_os("CI").is_none(), "{name} is missing");
        eprintln!("not run: the check that needs {name}");
    }
    found
}

type Compress = fn(&[u8]) -> Vec<u8>;

/// A package in the making.
struct Draft {
    control: Tree,
    files: Tree,
}

impl Draft {
    fn new(store: &Store, name: &str, fields: &str) -> Self {
        let version = if fields.contains("Version:") { "" } else { "Version: 1\n" };
        let control = format!("Package: {name}\n{version}Architecture: amd64\n{fields}\n");
        Self { control: Tree::new(store), files: Tree::new(store) }.info("control", &control)
    }

    fn info(mut self, name: &str, content: &str) -> Self {
        self.control.write(name, content, 0o755).unwrap();
        self
    }

    fn postinst(self, commands: &str) -> Self {
        self.info("postinst", &format!("#!/bin/sh\nset -e\n{commands}\n"))
    }

    fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.write(path, content, 0o755).unwrap();
        self
    }

    fn link(mut self, path: &str, target: &str) -> Self {
        self.files.symlink(path, target).unwrap();
        self
    }

    fn bytes(&self, compress: Compress) -> Vec<u8> {
        let tar = |tree: &Tree| {
            let mut tar = Vec::new();
            tar_writer::write(tree.store(), &tree.changes_since(&Tree::new(tree.store())).unwrap(), &mut tar).unwrap();
            compress(&tar)
        };
        let members =
            [("debian-binary", b"2.0\n".to_vec()), ("control.tar", tar(&self.control)), ("data.tar", tar(&self.files))];
        let mut deb = b"!<arch>\n".to_vec();
        for (name, content) in members {
            writeln!(deb, "{name:<48}{:<10}`", content.len()).unwrap();
            deb.extend(content);
            deb.resize(deb.len().next_multiple_of(2), b'\n');
        }
        deb
    }

    fn deb(&self) -> Deb {
        let store = self.files.store();
        Deb::read(store, &store.put(&self.bytes(<[u8]>::to_vec)).unwrap()).unwrap()
    }
}

#[track_caller]
fn text(tree: &Tree, path: &str) -> String {
    tree.read_text(path).unwrap().unwrap()
}

#[track_caller]
fn target<'a>(tree: &'a Tree, path: &str) -> &'a str {
    match &tree.entry(path).unwrap().kind {
        Kind::Symlink(target) => target,
        other => panic!("{path} is {other:?}"),
    }
}
