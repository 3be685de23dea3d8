//! Pins the sources of `[[files]]`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::pinner::{Pinner, Wanted};
use crate::plan::description::{Content, File};
use crate::recipe::model;

/// `owner` sets an assembled image's files apart from the node's in the lock.
pub fn pin_files(pinner: &mut Pinner, owner: &str, files: &[model::File]) -> Result<Vec<File>> {
    let mut sources: BTreeMap<String, usize> = BTreeMap::new();
    let pin = |file: &model::File| {
        let content = match (&file.source, &file.link) {
            (Some(source), _) => {
                // Several directories may be merged at one path.
                let user = match sources.entry(file.path.clone()).and_modify(|count| *count += 1).or_insert(1) {
                    1 => format!("{owner}file {}", file.path),
                    number => format!("{owner}file {} {number}", file.path),
                };
                let wanted =
                    Wanted { user: &user, source, checksum: file.checksum.as_ref(), version: None, filter: &|_| true };
                Content::Source(pinner.source(&wanted)?)
            }
            (None, Some(target)) => Content::Link(target.clone()),
            (None, None) if file.directory => Content::Directory,
            (None, None) => Content::Text(file.content.clone().unwrap_or_default()),
        };
        let mode = file.mode.as_ref().map(|mode| u32::from_str_radix(mode, 8)).transpose()?;
        let model::File { path, owner, generation, without, line, .. } = file.clone();
        Ok(File { path, content, mode, owner, generation, without, line })
    };
    files.iter().map(pin).collect()
}
