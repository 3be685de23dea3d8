//! Follows a script down the one path that a first installation takes, collecting effects.
//!
//! It gives up at the first command, variable or test whose outcome is not certain.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};

use super::commands;
use super::syntax::{self, Node, Part, Word};
use crate::debian::effect::Effect;
use crate::tree::Tree;

const MOST_STEPS: usize = 10_000;
const DEEPEST: usize = 100;
const LONGEST_COMMAND: usize = 1 << 14;

/// `action` is the script's first argument, and `files` is its package's payload.
pub fn effects(script: &str, action: &str, files: &Tree) -> Result<Vec<Effect>> {
    let program = syntax::parse(script)?;
    let mut shell = Shell {
        files,
        arguments: vec![action.to_owned()],
        variables: BTreeMap::from([("DPKG_ROOT".to_owned(), String::new())]),
        functions: BTreeMap::new(),
        effects: Vec::new(),
        steps: 0,
        depth: 0,
    };
    shell.run(&program)?;
    Ok(shell.effects)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    /// Go on; the command succeeded or did not.
    Status(bool),
    Return(bool),
    Exit,
}

struct Shell<'a> {
    files: &'a Tree,
    arguments: Vec<String>,
    variables: BTreeMap<String, String>,
    functions: BTreeMap<&'a str, &'a Node>,
    effects: Vec<Effect>,
    steps: usize,
    depth: usize,
}

impl<'a> Shell<'a> {
    fn run(&mut self, node: &'a Node) -> Result<Flow> {
        self.steps += 1;
        self.depth += 1;
        if self.steps > MOST_STEPS || self.depth > DEEPEST {
            bail!("it is past the limit of {MOST_STEPS} steps or {DEEPEST} levels");
        }
        let flow = self.step(node);
        self.depth -= 1;
        flow
    }

    fn step(&mut self, node: &'a Node) -> Result<Flow> {
        let mut flow = Flow::Status(true);
        match node {
            Node::Opaque(what) => bail!("{what} is not modelled"),
            Node::Simple(words) => flow = self.simple(words)?,
            Node::Function { name, body } => drop(self.functions.insert(name, body)),
            Node::Not(inner) => match self.run(inner)? {
                Flow::Status(status) => flow = Flow::Status(!status),
                other => flow = other,
            },
            Node::List(nodes) => {
                for node in nodes {
                    flow = if let Flow::Status(_) = flow { self.run(node)? } else { flow };
                }
            }
            Node::Chain(first, others) => {
                flow = self.run(first)?;
                for (after, node) in others {
                    flow = if flow == Flow::Status(*after) { self.run(node)? } else { flow };
                }
            }
            Node::For { variable, values, body } => {
                for value in self.fields(values)? {
                    self.variables.insert(variable.clone(), value);
                    flow = if let Flow::Status(_) = flow { self.run(body)? } else { flow };
                }
            }
            Node::If { branches, otherwise } => {
                for (condition, body) in branches {
                    match self.run(condition)? {
                        Flow::Status(true) => return self.run(body),
                        Flow::Status(false) => {}
                        other => return Ok(other),
                    }
                }
                flow = otherwise.as_ref().map_or(Ok(flow), |body| self.run(body))?;
            }
            Node::Case { subject, arms } => {
                let subject = self.text(subject)?;
                for (patterns, body) in arms {
                    for pattern in patterns {
                        if matches(&self.text(pattern)?, &subject)? {
                            return self.run(body);
                        }
                    }
                }
            }
        }
        Ok(flow)
    }

    fn simple(&mut self, words: &[Word]) -> Result<Flow> {
        if let [word] = words
            && let Some(Part::Text { text, quoted: false }) = word.first()
            && text.split_once('=').is_some_and(|(name, _)| name.chars().all(syntax::is_name))
        {
            let assignment = self.text(word)?;
            let (name, value) = assignment.split_once('=').unwrap_or_default();
            if name == "IFS" {
                bail!("a change of IFS is not modelled");
            }
            self.variables.insert(name.to_owned(), value.to_owned());
            return Ok(Flow::Status(true));
        }
        let fields = self.fields(words)?;
        let command: Vec<&str> = fields.iter().map(String::as_str).collect();
        if let Some(body) = command.first().and_then(|name| self.functions.get(name).copied()) {
            let outer = std::mem::replace(&mut self.arguments, fields.into_iter().skip(1).collect());
            let flow = self.run(body)?;
            self.arguments = outer;
            return Ok(if let Flow::Return(status) = flow { Flow::Status(status) } else { flow });
        }
        Ok(match command[..] {
            ["exit", "0"] => Flow::Exit,
            ["return", status] => Flow::Return(status == "0"),
            _ => Flow::Status(commands::run(&command, self.files, &mut self.effects)?),
        })
    }

    /// Expands the words of a command.
    fn fields(&self, words: &[Word]) -> Result<Vec<String>> {
        let mut fields: Vec<String> = Vec::new();
        for word in words {
            let is_empty = |part: &&Part| matches!(part, Part::Text { text, .. } if text.is_empty());
            match word.iter().filter(|part| !is_empty(part)).collect::<Vec<_>>()[..] {
                [Part::Parameter { text, .. }] if text == "@" => fields.extend(self.arguments.clone()),
                [Part::Parameter { text, quoted: false }] => {
                    fields.extend(literal(self.parameter(text)?)?.split_whitespace().map(str::to_owned));
                }
                _ => {
                    for part in word {
                        match part {
                            Part::Text { text, quoted: false } if text != "[" => drop(literal(text.clone())?),
                            Part::Parameter { text, quoted: false }
                                if literal(self.parameter(text)?)?.contains(' ') =>
                            {
                                bail!("splitting `${text}` is not modelled")
                            }
                            _ => {}
                        }
                    }
                    fields.push(self.text(word)?);
                }
            }
            check_length(fields.iter().map(|field| field.len() + 1).sum())?;
        }
        Ok(fields)
    }

    /// Expands a word without splitting it.
    fn text(&self, word: &Word) -> Result<String> {
        let mut whole = String::new();
        for part in word {
            whole += &match part {
                Part::Text { text, .. } => text.clone(),
                Part::Parameter { text, .. } => self.parameter(text)?,
                Part::Output(Node::List(nodes)) if let [Node::Simple(words)] = &nodes[..] => {
                    let words = words.iter().map(|word| self.text(word)).collect::<Result<Vec<_>>>()?;
                    commands::output(&words.iter().map(String::as_str).collect::<Vec<_>>(), self.files)?
                }
                Part::Output(_) => bail!("the output of a command is not modelled"),
            };
            check_length(whole.len())?;
        }
        Ok(whole)
    }

    fn parameter(&self, written: &str) -> Result<String> {
        let (name, operation) = written.split_at(written.find(|c| !syntax::is_name(c)).unwrap_or(written.len()));
        let value = match name.parse::<usize>() {
            Ok(number @ 1..) => Some(self.arguments.get(number - 1).cloned().unwrap_or_default()),
            _ => self.variables.get(name).cloned(),
        };
        let is_plain =
            |value: &String| matches!(operation, "" | "-" | ":-") || (operation.starts_with(":+") && value.is_empty());
        value.filter(is_plain).ok_or_else(|| anyhow!("the value of `${{{written}}}` is not known"))
    }
}

fn check_length(length: usize) -> Result<()> {
    if length > LONGEST_COMMAND { bail!("a command is past the limit of {LONGEST_COMMAND} bytes") } else { Ok(()) }
}

/// Refuses unquoted text that the shell would expand further.
fn literal(text: String) -> Result<String> {
    if text.contains(['*', '?', '[', '{']) { bail!("the pattern `{text}` is not modelled") } else { Ok(text) }
}

fn matches(pattern: &str, subject: &str) -> Result<bool> {
    Ok(match pattern.strip_suffix('*') {
        Some(prefix) => subject.starts_with(&literal(prefix.to_owned())?),
        None => subject == literal(pattern.to_owned())?,
    })
}
