//! An error is a chain of causes. It may also carry hints, which say what to do next, and may blame the user's input.

use std::error::Error as Cause;
use std::io;

use anyhow::{Error, Result};

/// `Display` includes the hint, so that it survives where an error becomes one line of text.
#[derive(Debug, thiserror::Error)]
enum Annotated {
    #[error("{0:#}; {1}")]
    Hint(Error, String),
    #[error("{0:#}")]
    BadInput(Error),
}

pub trait Annotate: Sized {
    fn hint(self, next_step: impl Into<String>) -> Self;
    /// The command line or the recipe is wrong, so running the command again cannot help.
    fn bad_input(self) -> Self;
}

impl Annotate for Error {
    fn hint(self, next_step: impl Into<String>) -> Self {
        Annotated::Hint(self, next_step.into()).into()
    }

    fn bad_input(self) -> Self {
        Annotated::BadInput(self).into()
    }
}

impl<T> Annotate for Result<T> {
    fn hint(self, next_step: impl Into<String>) -> Self {
        self.map_err(|error| error.hint(next_step))
    }

    fn bad_input(self) -> Self {
        self.map_err(Error::bad_input)
    }
}

/// Blames a line of the recipe. A description that was read from an image has no lines.
pub fn at_line(line: &str, error: Error) -> Error {
    if line.is_empty() { error } else { error.context(line.to_owned()) }.bad_input()
}

/// Every error in a chain, outermost first, including those that an annotation or an I/O error wraps.
pub fn causes(error: &Error) -> impl Iterator<Item = &(dyn Cause + 'static)> {
    std::iter::successors(Some::<&(dyn Cause + 'static)>(error.as_ref()), |&cause| wrapped(cause).or(cause.source()))
}

fn wrapped<'a>(cause: &'a (dyn Cause + 'static)) -> Option<&'a (dyn Cause + 'static)> {
    match cause.downcast_ref() {
        Some(Annotated::Hint(inner, _) | Annotated::BadInput(inner)) => Some(inner.as_ref()),
        None => Some(cause.downcast_ref::<io::Error>()?.get_ref()?),
    }
}

pub fn find<T: Cause + 'static>(error: &Error) -> Option<&T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

pub fn is<T: Cause + 'static>(error: &Error) -> bool {
    find::<T>(error).is_some()
}

pub fn is_bad_input(error: &Error) -> bool {
    causes(error).any(|cause| matches!(cause.downcast_ref(), Some(Annotated::BadInput(_))))
}

/// The chain of causes, without hints.
pub fn cause(error: &Error) -> String {
    causes(error).filter(|cause| wrapped(*cause).is_none()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Innermost first.
pub fn hints(error: &Error) -> Vec<&str> {
    let hints = causes(error).filter_map(|cause| match cause.downcast_ref()? {
        Annotated::Hint(_, hint) => Some(hint.as_str()),
        Annotated::BadInput(_) => None,
    });
    Vec::from_iter(hints).into_iter().rev().collect()
}

/// Each hint on a line of its own, to follow a cause.
pub fn hint_lines(hints: &[&str]) -> String {
    hints.iter().map(|hint| format!("\n  hint: {hint}")).collect()
}

/// Joins the failures of several ways to do one thing. `combine` makes an error of their causes, which gets their hints.
pub fn combined(failures: &[Error], combine: impl FnOnce(String) -> Error) -> Error {
    let mut seen = std::collections::BTreeSet::new();
    let error = combine(failures.iter().map(cause).collect::<Vec<_>>().join("\n  and: "));
    failures.iter().flat_map(hints).filter(|hint| seen.insert(*hint)).fold(error, Error::hint)
}

/// Like `anyhow!`. The arguments after `hint =` format the next step.
#[macro_export]
macro_rules! failure {
    (@[$($cause:tt)*] , hint = $($hint:tt)*) => {
        $crate::support::error::Annotate::hint(anyhow::anyhow!($($cause)*), format!($($hint)*))
    };
    (@[$($cause:tt)*] $next:tt $($rest:tt)*) => { $crate::support::error::failure!(@[$($cause)* $next] $($rest)*) };
    (@[$($cause:tt)*]) => { anyhow::anyhow!($($cause)*) };
    ($($arguments:tt)*) => { $crate::support::error::failure!(@[] $($arguments)*) };
}

/// Returns a [`failure!`].
#[macro_export]
macro_rules! fail {
    ($($arguments:tt)*) => { return Err($crate::support::error::failure!($($arguments)*)) };
}

/// A [`failure!`] that is the fault of the command line or the recipe.
#[macro_export]
macro_rules! bad_input {
    ($($arguments:tt)*) => {
        $crate::support::error::Annotate::bad_input($crate::support::error::failure!($($arguments)*))
    };
}
pub use {bad_input, fail, failure};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_and_types_are_found_through_every_wrapper() {
        let error =
            Error::new(io::Error::other(std::fmt::Error)).hint("first").context("outer").bad_input().hint("then");
        assert_eq!(cause(&error), format!("outer: {}", std::fmt::Error));
        assert_eq!(hints(&error), ["first", "then"]);
        assert_eq!(error.to_string(), format!("outer: {}; first; then", std::fmt::Error));
        assert!(is::<std::fmt::Error>(&error) && is_bad_input(&error));
    }
}
