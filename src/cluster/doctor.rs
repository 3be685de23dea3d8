//! Finds known failures in logs, by the table in `recipes/data/symptoms.toml` and by the node's own messages.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::{Regex, RegexSet};
use serde::{Deserialize, Serialize};

use crate::support::embedded::data_file;
use crate::tree::decompress::decompress;

/// A longer line is read in pieces.
const LONGEST_LINE: u64 = 1 << 16;
/// How much of a line is shown before and after the start of what matched.
const QUOTED_BEFORE: usize = 200;
const QUOTED_AFTER: usize = 400;
const MOST_CLUES: usize = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// The line states the cause.
    #[default]
    Cause,
    /// It shows a failure that has several causes.
    Symptom,
    /// It may explain a failure, but healthy clusters log it too.
    Hint,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    symptom: Vec<Symptom>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Symptom {
    id: String,
    patterns: Vec<String>,
    #[serde(default)]
    level: Level,
    fatal: Option<u64>,
    #[serde(default)]
    explains_all: bool,
    cause: String,
    fix: String,
    source: String,
}

/// A known message, and the first line of the logs that matches it.
#[derive(Clone, Debug, Serialize)]
pub struct Clue {
    pub id: String,
    pub level: Level,
    pub cause: String,
    pub fix: String,
    pub source: Option<String>,
    pub file: String,
    pub line: u64,
    pub text: String,
    pub occurrences: u64,
    #[serde(skip)]
    fatal: Option<u64>,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// The id of the likely cause, if one is known.
    pub cause: Option<String>,
    /// The most significant first.
    pub clues: Vec<Clue>,
    pub lines: u64,
}

pub struct Doctor {
    symptoms: Vec<Symptom>,
    patterns: RegexSet,
    own_message: Regex,
    colour: Regex,
    /// By level and then by place in the table, where the node's own messages come first.
    clues: BTreeMap<(Level, Option<usize>, String), Clue>,
    lines: u64,
}

impl Doctor {
    pub fn new() -> Result<Self> {
        let Table { symptom: symptoms } = data_file!("symptoms.toml");
        let any_of = |symptom: &Symptom| format!("(?:{})", symptom.patterns.join(")|(?:"));
        Ok(Self {
            patterns: RegexSet::new(symptoms.iter().map(any_of))?,
            own_message: Regex::new("nodesmith: (error|warning): ([a-z0-9-]+): (.*)")?,
            colour: Regex::new("\x1b\\[[0-9;?]*[A-Za-z]")?,
            symptoms,
            clues: BTreeMap::new(),
            lines: 0,
        })
    }

    /// Reads a file, or every file below a directory.
    pub fn read_path(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            let file = fs_err::File::open(path)?;
            let size = file.metadata()?.len();
            let name = path.display().to_string();
            return decompress(file, size)
                .and_then(|log| self.read(&name, log))
                .with_context(|| format!("cannot read {name}"));
        }
        let mut entries = fs_err::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(fs_err::DirEntry::path);
        // systemd's binary journal, and what a node's links lead to, are here as text anyway.
        entries.retain(|entry| entry.path().extension().is_none_or(|extension| extension != "journal"));
        let mut real =
            entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file() || kind.is_dir()));
        real.try_for_each(|entry| self.read_path(&entry.path()))
    }

    pub fn read(&mut self, name: &str, log: impl Read) -> Result<()> {
        // PowerShell saves a command's output as UTF-16.
        let mut log = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(log));
        let (mut bytes, mut number) = (Vec::new(), 1);
        while log.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
            let is_whole = bytes.ends_with(b"\n");
            bytes.retain(|byte| !b"\0\r\n\\".contains(byte));
            let line = String::from_utf8_lossy(&bytes);
            let line = self.colour.replace_all(&line, "");
            self.examine(name, number, &line)?;
            self.lines += u64::from(!line.is_empty());
            number += u64::from(is_whole);
            bytes.clear();
        }
        Ok(())
    }

    fn examine(&mut self, file: &str, number: u64, line: &str) -> Result<()> {
        let clue = |id: &str, level, cause: &str, fix: &str, start| Clue {
            id: id.to_owned(),
            level,
            cause: cause.replace(char::is_control, " "),
            fix: fix.replace(char::is_control, " "),
            source: None,
            file: file.to_owned(),
            line: number,
            text: excerpt(line, start),
            occurrences: 1,
            fatal: None,
        };
        // A line counts only for the most significant pattern that it matches.
        let at = self.patterns.is_match(line).then(|| self.patterns.matches(line).into_iter().next()).flatten();
        // An image keeps the advice that it was built with, so the table's for the same message is the newer.
        let is_in_table = |id: &str| at.and_then(|at| self.symptoms.get(at)).is_some_and(|symptom| symptom.id == id);
        if let Some((_, [severity, id, message])) = self.own_message.captures(line).map(|found| found.extract())
            && !is_in_table(id)
        {
            let (cause, fix) = message.split_once("; ").unwrap_or((message, "see this id in docs/node.md"));
            let level = if severity == "error" { Level::Cause } else { Level::Hint };
            let has_room = self.clues.len() < MOST_CLUES;
            match self.clues.get_mut(&(level, None, id.to_owned())) {
                Some(known) => known.occurrences += 1,
                None if has_room => {
                    drop(self.clues.insert((level, None, id.to_owned()), clue(id, level, cause, fix, 0)))
                }
                None => {}
            }
        }
        let Some(at) = at else { return Ok(()) };
        let Some((symptom, pattern)) = self.symptoms.get(at).zip(self.patterns.patterns().get(at)) else {
            return Ok(());
        };
        let key = (symptom.level, Some(at), symptom.id.clone());
        if let Some(known) = self.clues.get_mut(&key) {
            known.occurrences += 1;
        } else {
            let start = Regex::new(pattern)?.find(line).map_or(0, |found| found.start());
            let first = clue(&symptom.id, symptom.level, &symptom.cause, &symptom.fix, start);
            self.clues.insert(key, Clue { source: Some(symptom.source.clone()), fatal: symptom.fatal, ..first });
        }
        Ok(())
    }

    /// A failure that has repeated often enough that waiting is pointless.
    pub fn fatal(&self) -> Option<&Clue> {
        self.clues.values().find(|clue| clue.fatal.is_some_and(|enough| clue.occurrences >= enough))
    }

    pub fn diagnosis(self) -> Diagnosis {
        let mut clues: Vec<Clue> = Vec::new();
        for clue in self.clues.into_values() {
            if clues.iter().all(|earlier| earlier.id != clue.id) {
                clues.push(clue);
            }
        }
        let explains_all = |clue: &Clue| self.symptoms.iter().any(|known| known.explains_all && known.id == clue.id);
        if clues.iter().any(|clue| clue.level != Level::Hint)
            && let Some(at) = clues.iter().position(explains_all)
        {
            let root = Clue { level: Level::Cause, ..clues.remove(at) };
            clues.insert(0, root);
        }
        let cause = clues.first().filter(|clue| clue.level == Level::Cause).map(|clue| clue.id.clone());
        Diagnosis { cause, clues, lines: self.lines }
    }
}

fn excerpt(line: &str, start: usize) -> String {
    let from = line.floor_char_boundary(start.saturating_sub(QUOTED_BEFORE));
    let to = line.floor_char_boundary(start + QUOTED_AFTER);
    let cut = |is_cut| if is_cut { "…" } else { "" };
    let quoted = line.get(from..to).unwrap_or(line).trim().replace(char::is_control, " ");
    format!("{}{quoted}{}", cut(from > 0), cut(to < line.len()))
}

impl Diagnosis {
    pub fn shows_failure(&self) -> bool {
        self.clues.iter().any(|clue| clue.level != Level::Hint)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.shows_failure() {
            writeln!(
                f,
                "The cause is not known: none of the {} lines shows a failure that nodesmith knows.",
                self.lines
            )?;
        } else if self.cause.is_none() {
            writeln!(f, "The cause is not known: the logs show a failure, but not why.")?;
        }
        for (at, clue) in self.clues.iter().enumerate() {
            let heading = match clue.level {
                Level::Cause if at == 0 => "likely cause",
                Level::Cause => "also seen",
                Level::Symptom => "symptom",
                Level::Hint => "hint",
            };
            writeln!(f, "{heading}: {}: {}", clue.id, clue.cause)?;
            writeln!(f, "  {}:{}: {}\n  fix: {}", clue.file, clue.line, clue.text, clue.fix)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_every_symptom() {
        for Symptom { id, .. } in Doctor::new().unwrap().symptoms {
            assert!(include_str!("../../docs/clusters.md").contains(&format!("`{id}`")), "{id}");
        }
    }

    #[test]
    fn a_failure_that_may_pass_is_fatal_only_when_it_repeats() {
        let mut doctor = Doctor::new().unwrap();
        let mut read = || {
            doctor.read("journal", &b"failed to get sandbox image\n"[..]).unwrap();
            doctor.fatal().is_some()
        };
        assert_eq!([read(), read(), read()], [false, false, true]);
    }
}
