//! A directory of inputs, each named by the checksum that pins it: `sha256/HEX` or `sha512/HEX`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Store, hash_file};
use crate::support::digest::{Blob, Checksum};
use crate::support::error::fail;
use crate::support::files;

const MARKER: &str = "vendor.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
}

pub struct Vendor(PathBuf);

impl Vendor {
    pub fn open(directory: &Path) -> Result<Self> {
        let read = || anyhow::Ok(serde_json::from_str(&files::read_text(&directory.join(MARKER))?)?);
        let Marker { version } = read().with_context(|| {
            format!("{} is not a vendor directory (`nodesmith vendor --out DIR` makes one)", directory.display())
        })?;
        if version != VERSION {
            fail!(
                "{} has vendor format {version}, and this nodesmith reads {VERSION}",
                directory.display(),
                hint = "upgrade it"
            );
        }
        Ok(Self(directory.to_owned()))
    }

    pub fn open_or_create(directory: &Path) -> Result<Self> {
        if files::is_vacant(directory)? {
            files::replace(&directory.join(MARKER), &serde_json::to_vec(&Marker { version: VERSION })?)?;
        }
        Self::open(directory)
    }

    pub(super) fn path(&self, checksum: &Checksum) -> PathBuf {
        self.0.join(checksum.algorithm()).join(checksum.hex())
    }

    /// Adds the inputs that are missing or damaged. What other locks need stays.
    pub fn add(&self, store: &Store, inputs: &BTreeMap<Checksum, Blob>) -> Result<()> {
        ["", "sha256", "sha512"].iter().for_each(|directory| files::remove_abandoned(&self.0.join(directory)));
        for (checksum, blob) in inputs {
            let path = self.path(checksum);
            if !hash_file(&path).is_ok_and(|found| found == *blob) {
                files::replace_with(&path, |file| Ok(files::copy(store.reader(blob)?, file).map(drop)?))?;
            }
        }
        Ok(())
    }
}
