//! Follows a script down the one path that a first installation takes.
//!
//! It gives up at the first command or test whose outcome is not certain.

use std::mem;

use anyhow::{Context, Result, bail};

use super::machine::{FAILURE, Machine, SUCCESS, Streams, status};
use super::parse::parse;
use super::shell::{Flow, Shell, State};
use super::syntax::{Node, Operator, Redirection};
use crate::support::places::SEARCH_PATH;

const MOST_STEPS: usize = 10_000;
const DEEPEST: usize = 100;

/// `name` is the script's, such as `postinst`. Returns its exit status.
pub fn run(machine: &mut Machine, name: &str, script: &str, arguments: &[&str]) -> Result<u8> {
    let (package, architecture) = (machine.control.name(), machine.control.get("Architecture"));
    let environment = [
        ("DEBIAN_FRONTEND", "noninteractive"),
        ("DPKG_ADMINDIR", "/var/lib/dpkg"),
        ("DPKG_MAINTSCRIPT_ARCH", architecture),
        ("DPKG_MAINTSCRIPT_NAME", name),
        ("DPKG_MAINTSCRIPT_PACKAGE", package),
        ("DPKG_ROOT", ""),
        ("PATH", SEARCH_PATH),
    ];
    let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    let state = State {
        name: format!("/var/lib/dpkg/info/{package}.{name}"),
        is_bash: interpreter.contains("bash"),
        exits_on_error: interpreter.contains(" -e"),
        arguments: arguments.iter().map(|argument| (*argument).to_owned()).collect(),
        variables: environment.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        ..State::default()
    };
    machine.is_preinst = name == "preinst";
    let mut shell = Shell { machine, state, streams: Streams::default(), steps: 0, depth: 0 };
    shell.subshell(&parse(script)?)
}

impl Shell<'_, '_> {
    pub fn run(&mut self, node: &Node) -> Result<Flow> {
        self.steps += 1;
        self.depth += 1;
        if self.steps > MOST_STEPS || self.depth > DEEPEST {
            bail!("it is past the limit of {MOST_STEPS} steps or {DEEPEST} levels");
        }
        let flow = self.step(node)?;
        self.depth -= 1;
        let Flow::Status(code) = flow else { return Ok(flow) };
        self.state.status = code;
        let is_command = matches!(node, Node::Simple(_) | Node::Pipeline(_) | Node::Subshell(_));
        let ends = code != SUCCESS && is_command && self.state.exits_on_error && !self.state.is_tested;
        Ok(if ends { Flow::Exit(code) } else { flow })
    }

    fn step(&mut self, node: &Node) -> Result<Flow> {
        let mut flow = Flow::Status(SUCCESS);
        match node {
            Node::Opaque(what) => bail!("{what} is not modelled"),
            Node::Simple(words) => flow = self.simple(words)?,
            Node::Function { name, body } => drop(self.state.functions.insert(name.clone(), body.clone())),
            Node::Subshell(inner) => flow = Flow::Status(self.subshell(inner)?),
            Node::Pipeline(nodes) => flow = Flow::Status(self.pipeline(nodes)?),
            Node::Redirected(inner, redirections) => flow = self.redirected(inner, redirections)?,
            Node::Not(inner) => match self.test(inner)? {
                Flow::Status(code) => flow = Flow::Status(status(code != SUCCESS)),
                other => flow = other,
            },
            Node::List(nodes) => {
                for node in nodes {
                    flow = if let Flow::Status(_) = flow { self.run(node)? } else { flow };
                }
            }
            Node::Chain(first, others) => {
                flow = self.test(first)?;
                for (number, (after, node)) in (1..).zip(others) {
                    if matches!(flow, Flow::Status(code) if (code == SUCCESS) == *after) {
                        flow = if number == others.len() { self.run(node)? } else { self.test(node)? };
                    }
                }
            }
            Node::For { variable, values, body } => {
                let mut values = self.fields(values)?.into_iter();
                flow = self.repeat(body, |shell| {
                    let next = values.next().map(|value| shell.state.variables.insert(variable.clone(), value));
                    Ok(Flow::Status(status(next.is_some())))
                })?;
            }
            Node::While { condition, body } => flow = self.repeat(body, |shell| shell.test(condition))?,
            Node::If { branches, otherwise } => {
                for (condition, body) in branches {
                    match self.test(condition)? {
                        Flow::Status(SUCCESS) => return self.run(body),
                        Flow::Status(_) => {}
                        other => return Ok(other),
                    }
                }
                flow = otherwise.as_ref().map_or(Ok(flow), |body| self.run(body))?;
            }
            Node::Case { subject, arms } => {
                let subject = self.text(subject)?;
                for (patterns, body) in arms {
                    for pattern in patterns {
                        if self.pattern(pattern)?.matches(&subject) {
                            return self.run(body);
                        }
                    }
                }
            }
        }
        Ok(flow)
    }

    fn test(&mut self, node: &Node) -> Result<Flow> {
        let outer = mem::replace(&mut self.state.is_tested, true);
        let flow = self.run(node);
        self.state.is_tested = outer;
        flow
    }

    fn repeat(&mut self, body: &Node, mut condition: impl FnMut(&mut Self) -> Result<Flow>) -> Result<Flow> {
        let mut last = SUCCESS;
        loop {
            let flow = match condition(self)? {
                Flow::Status(SUCCESS) => self.run(body)?,
                Flow::Status(_) => return Ok(Flow::Status(last)),
                other => other,
            };
            match flow {
                Flow::Status(code) => last = code,
                Flow::Continue => last = SUCCESS,
                Flow::Break => return Ok(Flow::Status(SUCCESS)),
                other => return Ok(other),
            }
        }
    }

    pub fn subshell(&mut self, node: &Node) -> Result<u8> {
        let outer = (self.state.clone(), self.machine.directory.clone(), self.machine.umask);
        self.state.on_exit = None;
        let flow = self.run(node)?;
        if let Some(trap) = self.state.on_exit.take() {
            self.run(&parse(&trap)?)?;
        }
        (self.state, self.machine.directory, self.machine.umask) = outer;
        Ok(match flow {
            Flow::Status(code) | Flow::Return(code) | Flow::Exit(code) => code,
            Flow::Break | Flow::Continue => SUCCESS,
        })
    }

    /// The status and the output of a subshell.
    pub fn capture(&mut self, node: &Node) -> Result<(u8, String)> {
        let outer = mem::take(&mut self.streams.output);
        let code = self.subshell(node)?;
        Ok((code, mem::replace(&mut self.streams.output, outer)))
    }

    fn pipeline(&mut self, nodes: &[Node]) -> Result<u8> {
        let (first, others) = nodes.split_first().context("a pipeline is empty")?;
        let (mut code, mut output) = self.capture(first)?;
        let outer = mem::take(&mut self.streams.input);
        for node in others {
            self.streams.input = output;
            (code, output) = self.capture(node)?;
        }
        self.streams.input = outer;
        self.streams.print(&output).map(|_| code)
    }

    fn redirected(&mut self, node: &Node, redirections: &[Redirection]) -> Result<Flow> {
        const NOWHERE: &str = "/dev/null";
        let (mut input, mut destination) = (None, None);
        for Redirection { descriptor, operator, target } in redirections {
            let target = self.text(target)?;
            match (descriptor, operator, target.as_str()) {
                (0, Operator::Document, _) => input = Some(target),
                (0, Operator::Read, _) => input = Some(self.machine.read(&target)?.context("its input is missing")?),
                // Messages are not followed, so they must not reach a file.
                (2, Operator::Duplicate, "1") if destination.as_deref().is_none_or(|file| file == NOWHERE) => {}
                (2.., _, NOWHERE) | (3.., Operator::Duplicate, "-") => {}
                (1, Operator::Duplicate, "2") | (1, _, NOWHERE | "/dev/stderr") => {
                    destination = Some(NOWHERE.to_owned())
                }
                (1, Operator::Write | Operator::Append, _) => {
                    let kept = if *operator == Operator::Append { self.machine.read(&target)? } else { None };
                    if self.machine.write(&target, &kept.unwrap_or_default())? != SUCCESS {
                        return Ok(if self.state.is_tested { Flow::Status(FAILURE) } else { Flow::Exit(FAILURE) });
                    }
                    destination = Some(self.machine.opened(&target)?);
                }
                _ => bail!("a redirection is not modelled"),
            }
        }
        let outer_input = input.map(|input| mem::replace(&mut self.streams.input, input));
        let outer_output = destination.as_ref().map(|_| mem::take(&mut self.streams.output));
        let flow = self.run(node)?;
        outer_input.into_iter().for_each(|outer| self.streams.input = outer);
        let output = outer_output.map(|outer| mem::replace(&mut self.streams.output, outer));
        if let Some((file, output)) = destination.filter(|file| file != NOWHERE).zip(output) {
            let text = self.machine.read(&file)?.unwrap_or_default() + &output;
            self.machine.write(&file, &text)?;
        }
        Ok(flow)
    }
}
