//! Pins the sources of `[[files]]`.

use anyhow::Result;

use super::pinner::{Pinner, Wanted};
use crate::plan::description::{Content, File};
use crate::recipe::model;

/// `owner` sets an assembled image's files apart from the node's in the lock.
pub fn pin_files(pinner: &mut Pinner, owner: &str, files: &[model::File]) -> Result<Vec<File>> {
    let pin = |file: &model::File| {
        let content = match (&file.source, &file.link) {
            (Some(source), _) => {
                let user = format!("{owner}file {}", file.path);
                let wanted =
                    Wanted { user: &user, source, checksum: file.checksum.as_ref(), version: None, filter: &|_| true };
                Content::Source(pinner.source(&wanted)?)
            }
            (None, Some(target)) => Content::Link(target.clone()),
            (None, None) => Content::Text(file.content.clone().unwrap_or_default()),
        };
        let mode = file.mode.as_ref().map(|mode| u32::from_str_radix(mode, 8)).transpose()?;
        Ok(File { path: file.path.clone(), content, mode, generation: file.generation, without: file.without.clone() })
    };
    files.iter().map(pin).collect()
}
