//! A Packages file, cut down to what the resolver reads: a sorted line of tab-separated fields for each package.

use std::io::{BufReader, Read, Write};
use std::ops::Range;

use anyhow::{Context, Result, bail};

use crate::debian::control::{self, Paragraph};
use crate::store::{Memo, Store};
use crate::support::digest::Blob;
use crate::tree::decompress::decompress;

/// The first three are searched without parsing the rest.
const FIELDS: [&str; 14] = [
    "Package",
    "Essential",
    "Provides",
    "Version",
    "Architecture",
    "Source",
    "Priority",
    "Pre-Depends",
    "Depends",
    "Conflicts",
    "Breaks",
    "Filename",
    "Size",
    "SHA256",
];
/// All of Debian takes a fifth of this.
const LARGEST: usize = 128 << 20;

pub struct Index {
    text: String,
    lines: Vec<Range<usize>>,
}

impl Index {
    pub fn load(store: &Store, packages: &Blob) -> Result<Self> {
        let condense = || store.read_with(packages, |stream| condense(store, decompress(stream, packages.size)?));
        let blob = store.memo(Memo::DebianIndex, packages, |blob| store.has(blob), condense)?;
        let mut text = String::with_capacity(usize::try_from(blob.size)?.min(LARGEST));
        store.reader(&blob)?.read_to_string(&mut text)?;
        Ok(Self::new(text))
    }

    fn new(text: String) -> Self {
        let mut start = 0;
        let ends = text.match_indices('\n').map(|(end, _)| std::mem::replace(&mut start, end + 1)..end);
        Self { lines: ends.collect(), text }
    }

    fn line(&self, range: &Range<usize>) -> &str {
        self.text.get(range.clone()).unwrap_or_default()
    }

    fn field(&self, range: &Range<usize>, at: usize) -> &str {
        self.line(range).split('\t').nth(at).unwrap_or_default()
    }

    fn paragraph(&self, range: &Range<usize>) -> Paragraph {
        let fields = FIELDS.iter().zip(self.line(range).split('\t'));
        Paragraph(fields.map(|(name, value)| ((*name).to_owned(), value.to_owned())).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|line| self.field(line, 0))
    }

    pub fn essential(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(|line| self.field(line, 1) == "yes").map(|line| self.field(line, 0))
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = Paragraph> {
        let from = self.lines.iter().skip(self.lines.partition_point(|line| self.field(line, 0) < name));
        from.take_while(move |line| self.field(line, 0) == name).map(|line| self.paragraph(line))
    }

    /// The packages that provide a name, and some whose Provides only contain it.
    pub fn likely_providers(&self, name: &str) -> impl Iterator<Item = Paragraph> {
        self.lines.iter().filter(move |line| self.field(line, 2).contains(name)).map(|line| self.paragraph(line))
    }
}

fn condense(store: &Store, packages: impl Read) -> Result<Blob> {
    let mut text = String::new();
    for package in control::paragraphs(BufReader::new(packages)) {
        let package = package.context("its index is malformed")?;
        text.push_str(&FIELDS.map(|name| package.get(name).replace(['\t', '\n'], " ")).join("\t"));
        text.push('\n');
        if text.len() > LARGEST {
            bail!("its index is past the limit of {} MiB of package names and relations", LARGEST >> 20);
        }
    }
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    lines.sort_by_cached_key(|line| line.split('\t').next());
    let mut writer = std::io::BufWriter::with_capacity(1 << 17, store.writer()?);
    lines.iter().try_for_each(|line| writer.write_all(line.as_bytes()))?;
    writer.into_inner().map_err(std::io::IntoInnerError::into_error)?.finish()
}
