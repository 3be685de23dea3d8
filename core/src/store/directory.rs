//! The pins of a directory of the host. A large one is pinned by the hash of its list of files, which keeps the lock
//! and the image's description small. The list itself is an input like any other, in the cache or a vendor directory.

use std::collections::BTreeMap;
use std::io::{BufWriter, IntoInnerError};

use anyhow::{Context, Result};

use super::Store;
use crate::support::digest::Blob;

/// By their path within the directory.
pub type Files = BTreeMap<String, Blob>;

const MOST_PINNED_FILES: usize = 2000;
/// No file has this path.
const LIST: &str = "/";

impl Store {
    /// What stands for these files in a lock.
    pub fn pin_directory(&self, files: Files) -> Result<Files> {
        if files.len() <= MOST_PINNED_FILES {
            return Ok(files);
        }
        // Not `Blob`'s own form, so that the hash does not depend on the lock's format.
        let list = Vec::from_iter(files.iter().map(|(path, blob)| (path, blob.digest, blob.size)));
        let mut writer = BufWriter::new(self.writer()?);
        serde_json::to_writer(&mut writer, &list)?;
        Ok([(LIST.to_owned(), writer.into_inner().map_err(IntoInnerError::into_error)?.finish()?)].into())
    }

    /// The files that pins stand for. The store must have their [`list`], if there is one.
    pub fn pinned_files(&self, pins: &Files) -> Result<Files> {
        let Some(list) = list(pins) else { return Ok(pins.clone()) };
        let files: Vec<(_, _, _)> =
            self.read_with(list, |json| serde_json::from_reader(json).context("a directory's list is malformed"))?;
        Ok(files.into_iter().map(|(path, digest, size)| (path, Blob { digest, size })).collect())
    }
}

pub fn list(pins: &Files) -> Option<&Blob> {
    pins.get(LIST)
}
