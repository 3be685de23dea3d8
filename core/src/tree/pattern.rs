//! Finds paths by the shell's patterns.

use anyhow::{Result, anyhow};
use glob::{MatchOptions, Pattern};

use super::{Tree, path};

/// Whether a path has a wildcard.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

pub fn compile(text: &str) -> Result<Pattern> {
    Pattern::new(text).map_err(|error| anyhow!("`{text}` is not a pattern: {}", error.msg))
}

/// Whether a path is, or is below, one that `pattern` matches or spells out.
pub fn covers(pattern: &str, file: &str) -> bool {
    let matches = |pattern: Pattern| [file].into_iter().chain(path::ancestors(file)).any(|it| matches(&pattern, it));
    path::is_at_or_below(file, pattern) || (is_pattern(pattern) && compile(pattern).is_ok_and(matches))
}

/// As in the shell, a wildcard stays within a name and does not match a leading dot.
fn matches(pattern: &Pattern, text: &str) -> bool {
    let options =
        MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };
    pattern.matches_with(text, options)
}

impl Tree {
    /// The entries that a pattern matches, sorted. `**` stands for any number of directories.
    pub fn matching(&self, pattern: &str) -> Result<Vec<String>> {
        let mut found = vec!["/".to_owned()];
        for part in path::components(pattern) {
            let compiled = compile(part)?;
            let inside = |directory: &String| -> Vec<String> {
                if part == "**" {
                    let below = self.below(directory).filter(|(_, entry)| entry.is_directory());
                    return [directory.as_str()]
                        .into_iter()
                        .chain(below.map(|(it, _)| it))
                        .map(str::to_owned)
                        .collect();
                }
                if !is_pattern(part) {
                    return vec![path::join(directory, part)];
                }
                let names = self.children(directory).map(|(child, _)| path::name(child));
                names.filter(|name| matches(&compiled, name)).map(|name| path::join(directory, name)).collect()
            };
            found = found.iter().flat_map(inside).collect();
            found.sort();
            found.dedup();
        }
        found.retain(|path| self.entry(path).is_some());
        Ok(found)
    }
}
