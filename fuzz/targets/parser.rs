//! What targets are made of.

use std::fmt::{Debug, Display};
use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use tempfile::TempDir;

use crate::store::Store;
use crate::support::lossless;

type Accepts = Box<dyn Fn(&[u8]) -> bool>;

/// Valid inputs, and a function that says whether it accepts an input. Refusing is no fault, but for a seed.
pub struct Parser {
    pub seeds: Vec<Vec<u8>>,
    pub accepts: Accepts,
}

impl Parser {
    pub fn of_bytes(seeds: &[impl AsRef<[u8]>], accepts: impl Fn(&[u8]) -> bool + 'static) -> Self {
        Self { seeds: seeds.iter().map(|seed| seed.as_ref().to_vec()).collect(), accepts: Box::new(accepts) }
    }

    pub fn of_text(seeds: &[&str], accepts: impl Fn(&str) -> bool + 'static) -> Self {
        Self::of_bytes(seeds, move |input| accepts(&lossless::decode(input)))
    }

    pub fn of_file(scratch: &Scratch, seeds: &[&str], accepts: impl Fn(&Path) -> bool + 'static) -> Self {
        let path = scratch.path("input");
        Self::of_bytes(seeds, move |input| {
            fs::write(&path, input).unwrap();
            accepts(&path)
        })
    }
}

/// A temporary directory with a store in it.
pub struct Scratch {
    store: Store,
    directory: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { store: Store::open(directory.path()).unwrap(), directory }
    }

    pub fn store(&self) -> Store {
        self.store.clone()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

/// Whatever a type reads, it must show in a form that it reads as the same value: locks hold that form.
pub fn round_trip<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(written: &str) -> bool {
    written.parse::<T>().map(|value| assert_eq!(value.to_string().parse::<T>().unwrap(), value)).is_ok()
}
