//! The syntax tree of a shell script.

use std::rc::Rc;

pub enum Node {
    List(Vec<Node>),
    Simple(Vec<Word>),
    /// `a && b || c`. A command runs if the status so far is the one beside it.
    Chain(Box<Node>, Vec<(bool, Node)>),
    Not(Box<Node>),
    Pipeline(Vec<Node>),
    Subshell(Box<Node>),
    Redirected(Box<Node>, Vec<Redirection>),
    If {
        branches: Vec<(Node, Node)>,
        otherwise: Option<Box<Node>>,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, Node)>,
    },
    For {
        variable: String,
        values: Vec<Word>,
        body: Box<Node>,
    },
    While {
        condition: Box<Node>,
        body: Box<Node>,
    },
    Function {
        name: String,
        body: Rc<Node>,
    },
    /// Something that parses, but whose effect cannot be told. It matters only if it is reached.
    Opaque(&'static str),
}

pub struct Redirection {
    pub descriptor: u8,
    pub operator: Operator,
    /// A file, a descriptor or the body of a here-document.
    pub target: Word,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Read,
    Write,
    Append,
    Duplicate,
    Document,
}

pub type Word = Vec<Part>;

pub struct Part {
    pub value: Value,
    pub quoted: bool,
}

pub enum Value {
    Text(String),
    /// `${name}`, or with an operator such as `:-` and its operand.
    Parameter(String, &'static str, Word),
    /// A command substitution.
    Output(Node),
    Opaque(&'static str),
}

pub fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text of a word that is nothing else.
pub fn plain(word: &Word) -> Option<&str> {
    match &word[..] {
        [Part { value: Value::Text(text), quoted: false }] => Some(text),
        _ => None,
    }
}

pub fn is_assignment(word: &Word) -> bool {
    let Some(Part { value: Value::Text(text), quoted: false }) = word.first() else { return false };
    text.split_once('=').is_some_and(|(name, _)| !name.is_empty() && name.chars().all(is_name))
}
