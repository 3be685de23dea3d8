//! Collects what is wrong with recipes, to show it all at once with lines and columns.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::Result;

use crate::support::error::bad_input;

/// Enough for any real recipe, and a bound on the output for a file that is none.
const MOST_SHOWN: usize = 100;

/// The text of one recipe, and the mistakes found in it.
pub struct Document {
    name: String,
    pub text: String,
    mistakes: Vec<(Range<usize>, String)>,
}

impl Document {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, mistakes: Vec::new() }
    }

    pub fn note(&mut self, place: Range<usize>, message: impl Into<String>) {
        self.mistakes.push((place, message.into()));
    }

    pub fn line_of(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    fn render(&self, place: &Range<usize>, message: &str) -> String {
        let place =
            self.text.floor_char_boundary(place.start)..self.text.ceil_char_boundary(place.end.max(place.start));
        let title = Level::ERROR.primary_title(message);
        // The line itself would put the password in a log.
        if message.contains("holds credentials") {
            let column = 1 + self.text[..place.start].chars().rev().take_while(|letter| *letter != '\n').count();
            return format!("error: {message}\n --> {}:{}:{column}", self.name, self.line_of(place.start));
        }
        let snippet = Snippet::source(&self.text).path(&self.name).annotation(AnnotationKind::Primary.span(place));
        Renderer::plain().render(&[title.element(snippet)])
    }
}

/// Fails with every mistake of every document, in the order of their lines.
pub fn report(documents: &[Document]) -> Result<()> {
    let mut shown = Vec::new();
    for document in documents {
        let mut mistakes: Vec<_> = document.mistakes.iter().collect();
        mistakes.sort_by_key(|(place, _)| place.start);
        shown.extend(mistakes.iter().take(MOST_SHOWN).map(|(place, message)| document.render(place, message)));
    }
    if shown.is_empty() {
        return Ok(());
    }
    // The command line puts its own `error:` before the first.
    Err(bad_input!("{}", shown.join("\n\n").trim_start_matches("error: ")))
}
