//! Text as people write it, and as messages show it.

use anyhow::{Result, bail};

use super::error::fail;

/// A longer cell sticks out of its column. `format!` panics on a width past 65,535.
const WIDEST_COLUMN: usize = 256;

/// Decodes a user's text file: UTF-8, or UTF-16 with a byte order mark. Lines end in LF afterwards.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        fail!("line {line} is not UTF-8", hint = "save the file as UTF-8");
    }
    Ok(text.replace("\r\n", "\n"))
}

/// The number of the line that holds a byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// The candidate that `written` is most likely a misspelling of.
pub fn closest<S: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let written = written.to_lowercase();
    let allowed = written.len().div_ceil(3).min(3);
    let length = written.chars().count();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().chars().count().abs_diff(length) <= allowed)
        .map(|candidate| (strsim::damerau_levenshtein(&written, candidate.as_ref()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// The next step after an unknown name: the likely spelling, or else every choice.
pub fn choose_from<S: AsRef<str>>(written: &str, choices: &[S]) -> String {
    did_you_mean(written, choices, &format!("choose from {}", list(choices.iter().map(AsRef::as_ref))))
}

/// The next step after an unknown name: the likely spelling, or else `otherwise`.
pub fn did_you_mean<S: AsRef<str>>(written: &str, candidates: impl IntoIterator<Item = S>, otherwise: &str) -> String {
    closest(written, candidates).map_or(otherwise.to_owned(), |meant| format!("did you mean `{}`?", meant.as_ref()))
}

pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Replaces each `{name}` in a template. A name whose value is `None` is known, but has no value here.
pub fn fill(template: &str, values: &[(&str, Option<&str>)]) -> Result<String> {
    let mut filled = String::new();
    let mut rest = template;
    while let Some((before, (name, after))) =
        rest.split_once('{').and_then(|(before, open)| Some((before, open.split_once('}')?)))
    {
        match values.iter().find(|(known, _)| *known == name) {
            Some((_, Some(value))) => filled.extend([before, value]),
            Some((_, None)) => bail!("`{template}` uses {{{name}}}, but the recipe gives no {name}"),
            None => {
                let names: Vec<&str> = values.iter().map(|(known, _)| *known).collect();
                fail!("{{{name}}} is not a placeholder here", hint = "{}", choose_from(name, &names));
            }
        }
        rest = after;
    }
    Ok(filled + rest)
}

/// A byte count in decimal units, as registries and Docker show it.
pub fn size(bytes: u64) -> String {
    format!("{:.*}", if bytes < 1_000_000_000 { 1 } else { 2 }, bytesize::ByteSize(bytes).display().si())
}

/// A name from a file or a server, fit for one line of a terminal or a CI log: it can start no line, escape sequence or
/// workflow command, and cannot reverse the text after it.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for letter in text.chars() {
        match letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => shown.extend(letter.escape_default()),
            false => shown.push(letter),
        }
    }
    let shown = shown.replace("##[", "#\\#[").replace("##vso[", "#\\#vso[");
    if shown.trim_start().starts_with("::") { shown.replacen("::", "\\::", 1) } else { shown }
}

/// A whole message, whose own lines and tabs stay.
pub fn printable_lines(message: &str) -> String {
    let line = |line: &str| Vec::from_iter(line.split('\t').map(printable)).join("\t");
    Vec::from_iter(message.lines().map(line)).join("\n")
}

/// Text that Markdown shows as it is, in a table too.
pub fn markdown(text: &str) -> String {
    let text = ["`", "*", "[", "|"]
        .iter()
        .fold(printable(text).replace('\\', "\\\\"), |text, sign| text.replace(sign, &format!("\\{sign}")));
    text.replace('&', "&amp;").replace('<', "&lt;")
}

/// The same, as code.
pub fn markdown_code(text: &str) -> String {
    if text.contains(['`', '|', '<']) { markdown(text) } else { format!("`{}`", printable(text)) }
}

/// Lines up rows in columns, two spaces apart.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(|cell| printable(cell)))));
    let width = |column: usize| {
        let lengths = rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count());
        lengths.filter(|length| *length <= WIDEST_COLUMN).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$}  "));
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    rows.iter().map(line).collect()
}

/// Stores a type as the string that its `Display` writes and its `FromStr` reads.
#[macro_export]
macro_rules! serde_as_string {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub use serde_as_string;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_what_windows_editors_save() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb\r\n").unwrap(), "a\nb\n");
        assert_eq!(decode(b"\xff\xfea\0\r\0\n\0").unwrap(), "a\n");
        assert!(decode(b"a\n\xe9").unwrap_err().to_string().contains("line 2"));
    }

    #[test]
    fn suggests_only_near_names() {
        assert_eq!(closest("pakages", ["image", "packages"]), Some("packages"));
        assert_eq!(closest("zebra", ["image", "packages"]), None);
    }

    #[test]
    fn a_huge_cell_does_not_widen_its_column() {
        let huge = "a".repeat(70_000);
        let rows = [[huge.as_str(), "1"], ["bb", "2"], ["c", "3"]].map(|row| row.map(str::to_owned).to_vec());
        assert_eq!(table(&rows), format!("{huge}  1\nbb  2\nc   3\n"));
    }
}
