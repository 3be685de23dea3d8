//! Collects what is wrong with recipes, to show it all at once with lines and columns.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Error, Result};

use crate::support::error::{self, bad_input};
use crate::support::{secrets, text};

/// Enough for any real recipe, and a bound on the output for a file that is none.
const MOST_SHOWN: usize = 100;

/// Where each value of a file stands, by the keys and list indexes that lead to it.
pub type Places = BTreeMap<Vec<String>, Place>;

#[derive(Clone)]
pub struct Place {
    /// The dotted key, for messages.
    pub name: String,
    pub key: Range<usize>,
    pub value: Range<usize>,
    pub schema: &'static serde_json::Value,
    /// Whether it is a table with one value for each architecture.
    pub by_architecture: bool,
}

/// The text of one recipe, and the mistakes found in it.
pub struct Document {
    name: String,
    pub text: String,
    mistakes: Vec<(Range<usize>, Error)>,
    /// The lines that are not TOML. What the parser makes of such a line is only a guess.
    broken_lines: BTreeSet<usize>,
    /// Values that are not shown.
    hidden: Vec<Range<usize>>,
}

impl Document {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, mistakes: Vec::new(), broken_lines: BTreeSet::new(), hidden: Vec::new() }
    }

    pub fn note(&mut self, place: Range<usize>, mistake: Error) {
        if self.mistakes.len() < MOST_SHOWN && !self.broken_lines.contains(&self.line_of(place.start)) {
            self.mistakes.push((place, mistake));
        }
    }

    /// Notes a syntax error, and from then on nothing else on its line.
    pub fn note_broken(&mut self, place: Range<usize>, mistake: Error) {
        if self.mistakes.len() < MOST_SHOWN {
            self.note(place.clone(), mistake);
            self.broken_lines.insert(self.line_of(place.start));
        }
    }

    /// For the value of an unknown key, which may be a password.
    pub fn hide(&mut self, value: Range<usize>) {
        self.hidden.push(value);
    }

    pub fn line_of(&self, offset: usize) -> usize {
        text::line_at(&self.text, offset)
    }

    pub fn lines_of<'k, K: Clone + Ord + 'k>(
        &self,
        offsets: impl Iterator<Item = (&'k K, usize)>,
    ) -> BTreeMap<K, usize> {
        let breaks = Vec::from_iter(self.text.match_indices('\n').map(|(at, _)| at));
        offsets.map(|(key, offset)| (key.clone(), 1 + breaks.partition_point(|at| *at < offset))).collect()
    }

    /// Whether a mistake was noted in a value that is written like this.
    pub fn is_faulty(&self, written: &str) -> bool {
        let values = self.mistakes.iter().filter_map(|(place, _)| self.text.get(place.clone()));
        values.into_iter().any(|value| value.trim_matches(['"', '\'']) == written)
    }

    fn render(&self) -> Vec<String> {
        let mut shown = secrets::mask_all(&self.text);
        for value in &self.hidden {
            let masked = shown.get(value.clone()).map(|text| text.split('\n').map(|line| "*".repeat(line.len())));
            if let Some(masked) = masked.map(Vec::from_iter) {
                shown.replace_range(value.clone(), &masked.join("\n"));
            }
        }
        let render = |(place, mistake): &(Range<usize>, Error)| {
            let place = shown.floor_char_boundary(place.start)..shown.ceil_char_boundary(place.end.max(place.start));
            let snippet = Snippet::source(&shown).path(&self.name).annotation(AnnotationKind::Primary.span(place));
            let hints = error::hints(mistake).into_iter().map(|hint| Level::HELP.with_name("hint").message(hint));
            Renderer::plain()
                .render(&[Level::ERROR.primary_title(error::cause(mistake)).element(snippet).elements(hints)])
        };
        let mut mistakes = Vec::from_iter(&self.mistakes);
        mistakes.sort_by_key(|(place, _)| place.start);
        mistakes.into_iter().map(render).collect()
    }
}

/// Fails with every mistake of every document, in the order of their lines.
pub fn report(documents: &[Document]) -> Result<()> {
    let faulty = documents.iter().filter(|document| !document.mistakes.is_empty());
    let shown: Vec<String> = faulty.flat_map(Document::render).collect();
    if shown.is_empty() {
        return Ok(());
    }
    // The command line puts its own `error:` before the first.
    Err(bad_input!("{}", shown.join("\n\n").trim_start_matches("error: ")))
}
