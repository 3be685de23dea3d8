//! Simple commands: assignments, functions, and the commands that change the shell itself.

use std::mem;

use anyhow::{Context, Result, anyhow, bail};

use super::commands::{self, debconf, output};
use super::machine::{FAILURE, SUCCESS, status};
use super::parse::parse;
use super::shell::{Flow, Shell};
use super::syntax::{self, Node, Word};

/// These take assignments as their arguments.
const DECLARATIONS: [&str; 3] = ["export", "local", "readonly"];
const MOST_VARIABLES: usize = 1 << 22;

impl Shell<'_, '_> {
    pub fn simple(&mut self, words: &[Word]) -> Result<Flow> {
        let (assignments, words) = words.split_at(words.iter().take_while(|word| syntax::is_assignment(word)).count());
        let fields = match words.first().and_then(syntax::plain) {
            Some(name) if DECLARATIONS.contains(&name) => words.iter().map(|word| self.text(word)).collect(),
            _ => self.fields(words),
        }?;
        let outer = (!fields.is_empty() && !assignments.is_empty()).then(|| self.state.variables.clone());
        let mut code = SUCCESS;
        for word in assignments {
            let assignment = self.text(word)?;
            self.assign(&assignment)?;
            if word.iter().any(|part| matches!(part.value, syntax::Value::Output(_))) {
                code = self.state.status;
            }
        }
        let command: Vec<&str> = fields.iter().map(String::as_str).collect();
        let flow = match command.first().map(|name| self.state.functions.get(*name).cloned()) {
            None => Flow::Status(code),
            Some(Some(body)) => self.call(&body, &command)?,
            Some(None) => self.builtin(&command)?,
        };
        outer.into_iter().for_each(|outer| self.state.variables = outer);
        Ok(flow)
    }

    fn assign(&mut self, assignment: &str) -> Result<()> {
        match assignment.split_once('=') {
            Some(("IFS", _)) => bail!("a change of IFS is not modelled"),
            Some((name, value)) => drop(self.state.variables.insert(name.to_owned(), value.to_owned())),
            None => {}
        }
        if self.state.variables.values().map(String::len).sum::<usize>() > MOST_VARIABLES {
            bail!("its variables are past the limit of {MOST_VARIABLES} bytes");
        }
        Ok(())
    }

    fn call(&mut self, body: &Node, command: &[&str]) -> Result<Flow> {
        let arguments = command.iter().skip(1).map(|argument| (*argument).to_owned()).collect();
        let outer = (mem::replace(&mut self.state.arguments, arguments), mem::take(&mut self.state.shadowed));
        let flow = self.run(body)?;
        for (name, value) in mem::take(&mut self.state.shadowed).into_iter().rev() {
            self.state.variables.remove(&name);
            self.state.variables.extend(value.map(|value| (name, value)));
        }
        (self.state.arguments, self.state.shadowed) = outer;
        Ok(if let Flow::Return(code) = flow { Flow::Status(code) } else { flow })
    }

    fn builtin(&mut self, command: &[&str]) -> Result<Flow> {
        match *command {
            ["exit"] => return Ok(Flow::Exit(self.state.status)),
            ["exit", code] => return Ok(Flow::Exit(code.parse()?)),
            ["return"] => return Ok(Flow::Return(self.state.status)),
            ["return", code] => return Ok(Flow::Return(code.parse()?)),
            ["break"] => return Ok(Flow::Break),
            ["continue"] => return Ok(Flow::Continue),
            ["." | "source", "/usr/share/debconf/confmodule"] => {}
            ["." | "source", file] => {
                let script = self.machine.read(file)?.with_context(|| format!("{file} is missing"))?;
                let flow = self.run(&parse(&script)?)?;
                return Ok(if let Flow::Return(code) = flow { Flow::Status(code) } else { flow });
            }
            _ => {
                let shown = || command.join(" ").chars().take(80).collect::<String>();
                let code = self.utility(command).with_context(|| format!("`{}` is not modelled", shown()))?;
                return Ok(Flow::Status(code));
            }
        }
        Ok(Flow::Status(SUCCESS))
    }

    fn utility(&mut self, command: &[&str]) -> Result<u8> {
        let state = &mut self.state;
        match *command {
            ["set", "--", ref arguments @ ..] => {
                state.arguments = arguments.iter().map(|it| (*it).to_owned()).collect()
            }
            ["set", ref flags @ ..] if flags.iter().all(|flag| flag.chars().all(|c| "+-eux".contains(c))) => {
                let last = flags.iter().rfind(|flag| flag.contains('e'));
                state.exits_on_error = last.map_or(state.exits_on_error, |flag| flag.starts_with('-'));
            }
            ["shift", ref count @ ..] => {
                let count = count.first().map_or(Ok(1), |count| count.parse())?;
                state.arguments = state.arguments.get(count..).context("there are too few arguments")?.to_vec();
            }
            ["unset", ref names @ ..] => names.iter().for_each(|name| drop(state.variables.remove(*name))),
            [declaration, ref assignments @ ..] if DECLARATIONS.contains(&declaration) => {
                for assignment in assignments.iter().filter(|word| **word != "-r") {
                    let name = assignment.split('=').next().unwrap_or_default();
                    let before = (name.to_owned(), self.state.variables.get(name).cloned());
                    self.state.shadowed.extend((declaration == "local").then_some(before));
                    self.assign(assignment)?;
                }
            }
            ["trap", action, ref signals @ ..] => {
                if signals.contains(&"EXIT") || signals.contains(&"0") {
                    state.on_exit = (action != "-").then(|| action.to_owned());
                }
            }
            ["umask", mask] => self.machine.umask = u32::from_str_radix(mask, 8)?,
            ["cd", directory] => {
                let directory = self.machine.opened(directory)?;
                if !self.machine.is_directory(&directory)? {
                    return Ok(FAILURE);
                }
                self.machine.directory = directory;
            }
            ["read", "-r", ref names @ ..] => return self.read(names, true),
            ["read", ref names @ ..] => return self.read(names, false),
            ["echo", ref words @ ..] => return self.streams.print(&output::echo(words, state.is_bash)?),
            [name, ref arguments @ ..] if name.starts_with("db_") => {
                let (code, answer) = debconf::run(self.machine, name, arguments)?;
                self.state.variables.insert("RET".to_owned(), answer);
                return Ok(code);
            }
            _ => return commands::run(self.machine, &mut self.streams, command),
        }
        Ok(SUCCESS)
    }

    fn read(&mut self, names: &[&str], is_raw: bool) -> Result<u8> {
        let input = mem::take(&mut self.streams.input);
        let whole_line = input.split_once('\n');
        let (mut line, rest) = whole_line.unwrap_or((&input, ""));
        self.streams.input = rest.to_owned();
        if (!is_raw && line.contains('\\')) || names.iter().any(|name| name.starts_with('-')) {
            return Err(anyhow!("only plain lines are read"));
        }
        for (number, name) in (1..).zip(names) {
            let text = line.trim_matches([' ', '\t']);
            let (value, after) = text.split_once([' ', '\t']).filter(|_| number < names.len()).unwrap_or((text, ""));
            self.assign(&format!("{name}={value}"))?;
            line = after;
        }
        Ok(status(whole_line.is_some()))
    }
}
