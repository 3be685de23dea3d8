//! Paragraphs of `Name: value` fields (deb822), the format of nearly every file of dpkg and apt.

use std::fmt;
use std::io::{BufRead, Read};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::support::lossless;

/// Debian's largest, the file list of a Release, is 0.2 MiB.
const LARGEST_PARAGRAPH: u64 = 8 << 20;

/// A value keeps its continuation lines as they were written, each after a newline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Paragraph(pub Vec<(String, String)>);

impl Paragraph {
    /// The first paragraph of a text.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(read_paragraph(&mut &lossless::encode(text)[..])?.unwrap_or_default())
    }

    /// A field's value, which is empty if the field is absent.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        if !value.is_empty() {
            self.0.push((name.to_owned(), value.to_owned()));
        }
    }

    pub fn name(&self) -> &str {
        self.get("Package")
    }

    pub fn version(&self) -> &str {
        self.get("Version")
    }

    /// The source package's name, if it differs from the package's own.
    pub fn source(&self) -> Option<String> {
        self.get("Source").split_whitespace().next().map(str::to_owned)
    }
}

impl fmt::Display for Paragraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| {
            writeln!(f, "{name}:{}{value}", if value.starts_with('\n') { "" } else { " " })
        })
    }
}

/// Reads one paragraph at a time, so that an index is never whole in memory.
pub fn paragraphs(mut text: impl BufRead) -> impl Iterator<Item = Result<Paragraph>> {
    std::iter::from_fn(move || read_paragraph(&mut text).transpose())
}

fn read_paragraph(text: &mut impl BufRead) -> Result<Option<Paragraph>> {
    let mut text = text.take(LARGEST_PARAGRAPH);
    let mut fields: Vec<(String, String)> = Vec::new();
    let mut bytes = Vec::new();
    while text.read_until(b'\n', &mut bytes)? > 0 {
        if text.limit() == 0 {
            bail!("a paragraph is past the limit of {} MiB", LARGEST_PARAGRAPH >> 20);
        }
        let line = lossless::decode(bytes.trim_ascii_end());
        match (line.bytes().next(), fields.last_mut()) {
            (None, Some(_)) => break,
            (None | Some(b'#'), _) => {}
            (Some(b' ' | b'\t'), Some((_, value))) => value.extend(["\n", &line]),
            _ => match line.split_once(':') {
                Some((name, value)) => fields.push((name.to_owned(), value.trim_ascii_start().to_owned())),
                None => bail!("the line `{}` is not `Field: value`", line.chars().take(60).collect::<String>()),
            },
        }
        bytes.clear();
    }
    Ok((!fields.is_empty()).then_some(Paragraph(fields)))
}
