//! Parses the part of the shell's language that maintainer scripts use.

use std::rc::Rc;

use anyhow::{Result, bail};

use super::syntax::{self, Node, Operator, Part, Redirection, Value, Word, is_name};

const DEEPEST: usize = 40;
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// Each comes before those that it starts with.
const PARAMETER_OPERATORS: [&str; 12] = [":-", ":=", ":+", ":?", "-", "=", "+", "?", "##", "#", "%%", "%"];
const REDIRECTIONS: [(&str, Operator); 8] = [
    ("<<", Operator::Document),
    ("<&", Operator::Duplicate),
    (">&", Operator::Duplicate),
    (">>", Operator::Append),
    (">|", Operator::Write),
    ("<>", Operator::Duplicate),
    ("<", Operator::Read),
    (">", Operator::Write),
];

pub fn parse(script: &str) -> Result<Node> {
    Parser { rest: script, after_documents: None, depth: 0 }.whole()
}

struct Parser<'a> {
    rest: &'a str,
    /// Where the script goes on after this line, if the line has here-documents.
    after_documents: Option<&'a str>,
    depth: usize,
}

/// Where text stands, which decides what ends it and which signs are special.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Word,
    Braces,
    Document,
}

fn ends_word(c: char) -> bool {
    " \t\n;&|()<>".contains(c)
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> Result<Node> {
        let list = self.list()?;
        if self.rest.is_empty() { Ok(list) } else { self.syntax_error() }
    }

    fn inner<'b>(&self, rest: &'b str) -> Parser<'b> {
        Parser { rest, after_documents: None, depth: self.depth }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        if self.depth > DEEPEST {
            bail!("it nests past the limit of {DEEPEST} levels");
        }
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn syntax_error<T>(&self) -> Result<T> {
        let start: String = self.rest.chars().take_while(|c| *c != '\n').take(30).collect();
        bail!("the syntax at `{start}` is not understood")
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_until(&mut self, stop: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(stop).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn take_char(&mut self) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.chars().next().map_or(0, char::len_utf8));
        self.rest = rest;
        taken
    }

    fn take_through(&mut self, end: &str) -> Result<&'a str> {
        let Some((taken, rest)) = self.rest.split_once(end) else { return self.syntax_error() };
        self.rest = rest;
        Ok(taken)
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.take_until(|c| c == '\n');
        }
    }

    fn skip_lines(&mut self) {
        loop {
            self.skip_blanks();
            if self.eat("\n") {
                self.rest = self.after_documents.take().unwrap_or(self.rest);
            } else if self.rest.starts_with(";;") || !self.eat(";") {
                return;
            }
        }
    }

    fn sees(&self, keyword: &str) -> bool {
        self.rest.strip_prefix(keyword).is_some_and(|rest| rest.is_empty() || rest.starts_with(ends_word))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.sees(keyword) && self.eat(keyword)
    }

    fn expect(&mut self, keyword: &str) -> Result<()> {
        self.skip_lines();
        if self.keyword(keyword) || (keyword == ")" && self.eat(")")) { Ok(()) } else { self.syntax_error() }
    }

    fn list(&mut self) -> Result<Node> {
        let mut nodes = Vec::new();
        loop {
            self.skip_lines();
            if self.rest.is_empty() || self.rest.starts_with([')', ';']) || CLOSERS.iter().any(|it| self.sees(it)) {
                return Ok(Node::List(nodes));
            }
            let chain = self.chain()?;
            nodes.push(if self.eat("&") { Node::Opaque("a command in the background") } else { chain });
        }
    }

    fn list_until(&mut self, closer: &str) -> Result<Node> {
        let list = self.list()?;
        self.expect(closer).map(|()| list)
    }

    fn chain(&mut self) -> Result<Node> {
        let (first, mut others) = (self.pipeline()?, Vec::new());
        while let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator)) {
            self.skip_lines();
            others.push((operator == "&&", self.pipeline()?));
        }
        Ok(if others.is_empty() { first } else { Node::Chain(Box::new(first), others) })
    }

    fn pipeline(&mut self) -> Result<Node> {
        let negated = self.keyword("!");
        let mut nodes = vec![self.nested(Self::command)?];
        while !self.rest.starts_with("||") && self.eat("|") {
            self.skip_lines();
            nodes.push(self.nested(Self::command)?);
        }
        let node = <[Node; 1]>::try_from(nodes).map_or_else(Node::Pipeline, |[only]| only);
        Ok(if negated { Node::Not(Box::new(node)) } else { node })
    }

    fn command(&mut self) -> Result<Node> {
        let mut redirections = Vec::new();
        let node = if self.keyword("if") {
            self.conditional()?
        } else if self.keyword("case") {
            self.case()?
        } else if self.keyword("for") {
            self.for_loop()?
        } else if let Some(keyword) = ["while", "until"].into_iter().find(|keyword| self.keyword(keyword)) {
            let condition = Box::new(self.list_until("do")?);
            let condition = if keyword == "until" { Box::new(Node::Not(condition)) } else { condition };
            Node::While { condition, body: Box::new(self.list_until("done")?) }
        } else if self.keyword("{") {
            self.list_until("}")?
        } else if self.eat("(") {
            Node::Subshell(Box::new(self.list_until(")")?))
        } else {
            self.simple(&mut redirections)?
        };
        while self.redirection(&mut redirections)? {}
        Ok(if redirections.is_empty() { node } else { Node::Redirected(Box::new(node), redirections) })
    }

    fn conditional(&mut self) -> Result<Node> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.keyword("elif") {
            branches.push((self.list_until("then")?, self.list()?));
        }
        let otherwise = if self.keyword("else") { Some(Box::new(self.list()?)) } else { None };
        self.expect("fi").map(|()| Node::If { branches, otherwise })
    }

    fn case(&mut self) -> Result<Node> {
        let (subject, mut arms) = (self.word()?, Vec::new());
        self.expect("in")?;
        loop {
            self.skip_lines();
            if self.keyword("esac") {
                return Ok(Node::Case { subject, arms });
            }
            self.eat("(");
            let mut patterns = vec![self.word()?];
            while self.eat("|") {
                patterns.push(self.word()?);
            }
            self.expect(")")?;
            arms.push((patterns, self.list()?));
            self.eat(";;");
        }
    }

    fn for_loop(&mut self) -> Result<Node> {
        self.skip_blanks();
        let (variable, mut values) = (self.take_until(ends_word).to_owned(), Vec::new());
        self.skip_lines();
        if self.keyword("in") {
            self.skip_blanks();
            while !self.rest.starts_with([';', '\n']) {
                values.push(self.word()?);
            }
        } else {
            values.push(self.inner("\"$@\"").word()?);
        }
        self.expect("do")?;
        Ok(Node::For { variable, values, body: Box::new(self.list_until("done")?) })
    }

    fn simple(&mut self, redirections: &mut Vec<Redirection>) -> Result<Node> {
        let mut words = Vec::new();
        loop {
            while self.redirection(redirections)? {}
            if !self.rest.starts_with(|c| !ends_word(c)) {
                break;
            }
            words.push(self.word()?);
        }
        match &words[..] {
            [word] if let Some(name) = syntax::plain(word).filter(|_| self.eat("(")) => {
                self.expect(")")?;
                self.skip_lines();
                Ok(Node::Function { name: name.to_owned(), body: Rc::new(self.nested(Self::command)?) })
            }
            [] if redirections.is_empty() => self.syntax_error(),
            _ => Ok(Node::Simple(words)),
        }
    }

    /// Takes a redirection if one is next.
    fn redirection(&mut self, redirections: &mut Vec<Redirection>) -> Result<bool> {
        self.skip_blanks();
        let after_number = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let Some((sign, operator)) = REDIRECTIONS.into_iter().find(|(sign, _)| after_number.starts_with(sign)) else {
            return Ok(false);
        };
        let descriptor = self.take_through(sign)?.parse().unwrap_or(u8::from(sign.starts_with('>')));
        let target = if operator == Operator::Document { self.here_document()? } else { self.word()? };
        redirections.push(Redirection { descriptor, operator, target });
        Ok(true)
    }

    fn here_document(&mut self) -> Result<Word> {
        let strips_tabs = self.eat("-");
        self.skip_blanks();
        let written = self.take_until(ends_word);
        let delimiter = written.replace(['"', '\'', '\\'], "");
        let mut lines = self.inner(self.after_documents.unwrap_or(self.rest));
        while self.after_documents.is_none() && lines.take_through("\n")?.ends_with('\\') {}
        let mut body = String::new();
        loop {
            let line = lines.take_through("\n")?;
            match if strips_tabs { line.trim_start_matches('\t') } else { line } {
                line if line == delimiter => break,
                line => body.extend([line, "\n"]),
            }
        }
        self.after_documents = Some(lines.rest);
        match written == delimiter {
            true => self.inner(&body).parts(Within::Document),
            false => Ok(vec![Part { value: Value::Text(body), quoted: true }]),
        }
    }

    /// Takes a word and the blanks around it.
    fn word(&mut self) -> Result<Word> {
        self.skip_blanks();
        let word = self.parts(Within::Word)?;
        self.skip_blanks();
        if word.is_empty() { self.syntax_error() } else { Ok(word) }
    }

    fn parts(&mut self, within: Within) -> Result<Word> {
        let is_document = within == Within::Document;
        let ends = |c: char| if within == Within::Braces { c == '}' } else { ends_word(c) };
        let (mut parts, mut quoted) = (Word::new(), is_document);
        let escaped = |text: &str| Part { value: Value::Text(text.to_owned()), quoted: true };
        while self.rest.starts_with(|c| quoted || !ends(c)) {
            if self.eat("\\\n") {
                continue;
            }
            parts.push(if !is_document && self.eat("\"") {
                quoted = !quoted;
                escaped("")
            } else if !quoted && self.eat("'") {
                escaped(self.take_through("'")?)
            } else if self.eat("\\") {
                let is_special = |c| "$`\\".contains(c) || (c == '"' && !is_document);
                escaped(if quoted && !self.rest.starts_with(is_special) { "\\" } else { self.take_char() })
            } else if self.rest.starts_with(['`', '$']) {
                Part { value: self.nested(Self::expansion)?, quoted }
            } else {
                let stops = |c| "\\`$".contains(c) || (c == '"' && !is_document) || (!quoted && (c == '\'' || ends(c)));
                Part { value: Value::Text(self.take_until(stops).to_owned()), quoted }
            });
        }
        if quoted == is_document { Ok(parts) } else { self.syntax_error() }
    }

    fn expansion(&mut self) -> Result<Value> {
        if self.eat("`") {
            let command = self.take_through("`")?;
            let is_plain = !command.contains("\\\\") && !command.contains("\\$") && !command.contains("\\\"");
            let node = self.inner(command).whole().ok().filter(|_| is_plain);
            return Ok(node.map_or(Value::Opaque("a command in backquotes"), Value::Output));
        }
        if self.eat("$((") {
            return self.take_through("))").map(|_| Value::Opaque("arithmetic"));
        }
        if self.eat("$(") {
            return self.list_until(")").map(Value::Output);
        }
        self.eat("$");
        let has_braces = self.eat("{");
        let name = match self.rest.chars().next() {
            Some(c) if is_name(c) && (has_braces || !c.is_ascii_digit()) => self.take_until(|c| !is_name(c)),
            Some(c) if c.is_ascii_digit() || "@*#?$!-".contains(c) => self.take_char(),
            Some('\'') if !has_braces => return Ok(Value::Opaque("bash's quoting")),
            _ if has_braces => return self.syntax_error(),
            _ => return Ok(Value::Text("$".to_owned())),
        };
        if !has_braces {
            return Ok(Value::Parameter(name.to_owned(), "", Word::new()));
        }
        let operator = PARAMETER_OPERATORS.into_iter().find(|operator| self.eat(operator)).unwrap_or("");
        let operand = self.parts(Within::Braces)?;
        match self.eat("}") {
            true if operator.is_empty() && !operand.is_empty() => Ok(Value::Opaque("that form of `${…}`")),
            true => Ok(Value::Parameter(name.to_owned(), operator, operand)),
            false => self.syntax_error(),
        }
    }
}
