//! Expands words: parameters, command substitutions, field splitting and patterns.

use anyhow::{Context, Result, bail};
use glob::Pattern;

use super::machine::check_length;
use super::shell::Shell;
use super::syntax::{Part, Value, Word};
use crate::tree::path;

/// Trimming tries every length, and matching a pattern may try every split.
const LONGEST_MATCHED: usize = 1 << 10;
const MOST_WILDCARDS: usize = 4;
const LONGEST_COMMAND: usize = 1 << 16;

/// Expanded text, which is split into fields and taken as a pattern unless it is quoted.
struct Piece {
    text: String,
    quoted: bool,
}

impl Shell<'_, '_> {
    /// Expands the words of a command.
    pub fn fields(&mut self, words: &[Word]) -> Result<Vec<String>> {
        let mut fields = Vec::new();
        for word in words {
            let is_empty = |part: &&Part| matches!(&part.value, Value::Text(text) if text.is_empty());
            match word.iter().filter(|part| !is_empty(part)).collect::<Vec<_>>()[..] {
                [Part { value: Value::Parameter(name, "", _), quoted: true }] if name == "@" => {
                    fields.extend(self.state.arguments.clone());
                }
                _ => {
                    for field in split(self.pieces(word)?) {
                        fields.extend(self.paths(&field)?);
                    }
                }
            }
            if fields.iter().map(|field| field.len() + 1).sum::<usize>() > LONGEST_COMMAND {
                bail!("a command is past the limit of {LONGEST_COMMAND} bytes");
            }
        }
        Ok(fields)
    }

    /// Expands a word without splitting it.
    pub fn text(&mut self, word: &Word) -> Result<String> {
        Ok(joined(&self.pieces(word)?))
    }

    pub fn pattern(&mut self, word: &Word) -> Result<Pattern> {
        compile(&self.pieces(word)?)
    }

    /// The paths that a field matches, or else the field itself.
    fn paths(&mut self, field: &[Piece]) -> Result<Vec<String>> {
        let (text, unquoted) = (joined(field), || field.iter().filter(|piece| !piece.quoted));
        if self.state.is_bash && unquoted().any(|piece| piece.text.contains('{')) && text.contains([',', '.']) {
            bail!("the braces in `{text}` are not modelled");
        }
        if !unquoted().any(|piece| piece.text.contains(['*', '?']) || (piece.text.contains('[') && text.contains(']')))
        {
            return Ok(vec![text]);
        }
        let start = if text.starts_with('/') { String::new() } else { path::join(&self.machine.directory, "") };
        let pattern = Pattern::escape(&start) + compile(field)?.as_str();
        self.machine.absolute(&text)?;
        let found = self.machine.system()?.matching(&pattern)?;
        let as_written = |path: &String| path.strip_prefix(&start).unwrap_or(path).to_owned();
        Ok(if found.is_empty() { vec![text] } else { found.iter().map(as_written).collect() })
    }

    fn pieces(&mut self, word: &Word) -> Result<Vec<Piece>> {
        let (mut pieces, mut length) = (Vec::new(), 0);
        for Part { value, quoted } in word {
            let only = |text: String| vec![Piece { text, quoted: false }];
            let expanded = match value {
                Value::Opaque(what) => bail!("{what} is not modelled"),
                Value::Text(text) => only(text.clone()),
                Value::Parameter(name, operator, operand) => self.parameter(name, operator, operand)?,
                Value::Output(node) => {
                    let (code, output) = self.capture(node)?;
                    self.state.status = code;
                    only(output.trim_end_matches('\n').to_owned())
                }
            };
            length += expanded.iter().map(|piece| piece.text.len()).sum::<usize>();
            check_length(length)?;
            pieces.extend(expanded.into_iter().map(|piece| Piece { quoted: piece.quoted || *quoted, ..piece }));
        }
        Ok(pieces)
    }

    fn parameter(&mut self, name: &str, operator: &str, operand: &Word) -> Result<Vec<Piece>> {
        let state = &self.state;
        let value = match (name, name.parse::<usize>()) {
            (_, Ok(0)) => Some(state.name.clone()),
            (_, Ok(number)) => state.arguments.get(number - 1).cloned(),
            ("@" | "*", _) => Some(state.arguments.join(" ")),
            ("#", _) => Some(state.arguments.len().to_string()),
            ("?", _) => Some(state.status.to_string()),
            ("$" | "!" | "-" | "HOSTNAME" | "RANDOM", _) => bail!("the value of `${name}` is not known"),
            _ => state.variables.get(name).cloned(),
        };
        let is_set = value.as_ref().is_some_and(|value| !(operator.starts_with(':') && value.is_empty()));
        let value = value.unwrap_or_default();
        let text = match (operator.trim_start_matches(':'), is_set) {
            ("-", false) | ("+", true) => return self.pieces(operand),
            ("=", false) => {
                let text = self.text(operand)?;
                self.state.variables.insert(name.to_owned(), text.clone());
                text
            }
            ("?", false) => bail!("`${name}` is not set"),
            ("#" | "##" | "%" | "%%", _) => trimmed(&value, operator, &self.pattern(operand)?)?.to_owned(),
            _ => value,
        };
        Ok(vec![Piece { text, quoted: false }])
    }
}

fn joined(pieces: &[Piece]) -> String {
    pieces.iter().map(|piece| piece.text.as_str()).collect()
}

fn split(pieces: Vec<Piece>) -> Vec<Vec<Piece>> {
    let (mut fields, mut current) = (Vec::new(), Vec::new());
    for piece in pieces {
        if piece.quoted {
            current.push(piece);
            continue;
        }
        for (number, text) in piece.text.split([' ', '\t', '\n']).enumerate() {
            fields.extend((number > 0).then(|| std::mem::take(&mut current)));
            current.extend((!text.is_empty()).then(|| Piece { text: text.to_owned(), quoted: false }));
        }
    }
    fields.into_iter().chain([current]).filter(|field| !field.is_empty()).collect()
}

fn compile(pieces: &[Piece]) -> Result<Pattern> {
    let escaped = |piece: &Piece| if piece.quoted { Pattern::escape(&piece.text) } else { piece.text.clone() };
    let text: String = pieces.iter().map(escaped).collect();
    let is_plain =
        text.matches('*').count() <= MOST_WILDCARDS && !["[:", "[^", "**"].iter().any(|it| text.contains(it));
    Pattern::new(&text).ok().filter(|_| is_plain).with_context(|| format!("the pattern `{text}` is not modelled"))
}

fn trimmed<'v>(value: &'v str, operator: &str, pattern: &Pattern) -> Result<&'v str> {
    if value.len() > LONGEST_MATCHED {
        bail!("a trimmed value is past the limit of {LONGEST_MATCHED} bytes");
    }
    let splits = (0..=value.len()).filter_map(|at| value.split_at_checked(at));
    let mut kept = splits.filter_map(|(start, end)| match operator.starts_with('#') {
        true => pattern.matches(start).then_some(end),
        false => pattern.matches(end).then_some(start),
    });
    Ok(if matches!(operator, "#" | "%%") { kept.next() } else { kept.next_back() }.unwrap_or(value))
}
