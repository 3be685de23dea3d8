//! The state of a shell that follows a script.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::machine::{Machine, Streams};
use super::syntax::Node;

pub struct Shell<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub state: State,
    pub streams: Streams,
    pub steps: usize,
    pub depth: usize,
}

/// All that a subshell has its own copy of.
#[derive(Clone, Default)]
pub struct State {
    pub name: String,
    pub is_bash: bool,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// What the variables that the running function has made local were before.
    pub shadowed: Vec<(String, Option<String>)>,
    pub functions: BTreeMap<String, Rc<Node>>,
    /// `set -e`.
    pub exits_on_error: bool,
    /// The status is being tested, so `set -e` does not apply.
    pub is_tested: bool,
    pub status: u8,
    pub on_exit: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// Go on with the next command.
    Status(u8),
    Return(u8),
    Exit(u8),
    Break,
    Continue,
}
