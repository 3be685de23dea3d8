//! Parses the part of the shell's language that plain maintainer scripts use.

use anyhow::{Result, bail};

const DEEPEST: usize = 40;
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

pub enum Node {
    List(Vec<Node>),
    Simple(Vec<Word>),
    /// `a && b || c`. A command runs if the status so far is the one beside it.
    Chain(Box<Node>, Vec<(bool, Node)>),
    Not(Box<Node>),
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
    Function {
        name: String,
        body: Box<Node>,
    },
    /// Something that parses, but whose effect cannot be told. It matters only if it is reached.
    Opaque(&'static str),
}

pub type Word = Vec<Part>;

pub enum Part {
    Text {
        text: String,
        quoted: bool,
    },
    /// What stands after `$`, or between `${` and `}`.
    Parameter {
        text: String,
        quoted: bool,
    },
    Output(Node),
}

pub fn parse(script: &str) -> Result<Node> {
    Parser { rest: script, depth: 0 }.whole()
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

fn ends_word(c: char) -> bool {
    " \t\n;&|()<>".contains(c)
}

pub fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

impl<'a> Parser<'a> {
    fn whole(mut self) -> Result<Node> {
        let list = self.list()?;
        if self.rest.is_empty() { Ok(list) } else { self.syntax_error() }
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

    fn take_through(&mut self, end: char) -> Result<&'a str> {
        let taken = self.take_until(|c| c == end);
        if self.take_char().is_empty() { self.syntax_error() } else { Ok(taken) }
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest.starts_with('#') {
            self.take_until(|c| c == '\n');
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") || (!self.rest.starts_with(";;") && self.eat(";")) {
            self.skip_blanks();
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
            nodes.push(self.chain()?);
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
        let mut node = self.command()?;
        while !self.rest.starts_with("||") && self.eat("|") {
            self.skip_lines();
            self.command()?;
            node = Node::Opaque("a pipeline");
        }
        Ok(if negated { Node::Not(Box::new(node)) } else { node })
    }

    fn command(&mut self) -> Result<Node> {
        self.depth += 1;
        if self.depth > DEEPEST {
            bail!("it nests past the limit of {DEEPEST} levels");
        }
        let mut node = if self.keyword("if") {
            self.conditional()?
        } else if self.keyword("case") {
            self.case()?
        } else if self.keyword("for") {
            self.for_loop()?
        } else if self.keyword("while") || self.keyword("until") {
            self.list_until("do").and_then(|_| self.list_until("done")).map(|_| Node::Opaque("a while loop"))?
        } else if self.keyword("{") {
            self.list_until("}")?
        } else if self.eat("(") {
            self.list_until(")").map(|_| Node::Opaque("a subshell"))?
        } else {
            self.simple()?
        };
        while let Some(harmless) = self.redirection()? {
            node = if harmless { node } else { Node::Opaque("a redirection") };
        }
        self.depth -= 1;
        Ok(node)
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
        self.expect("in")?;
        while !self.rest.starts_with([';', '\n']) {
            values.push(self.word()?);
        }
        self.expect("do")?;
        Ok(Node::For { variable, values, body: Box::new(self.list_until("done")?) })
    }

    fn simple(&mut self) -> Result<Node> {
        let (mut words, mut is_plain) = (Vec::new(), true);
        loop {
            if let Some(harmless) = self.redirection()? {
                is_plain &= harmless;
            } else if self.rest.starts_with(|c| !ends_word(c)) {
                words.push(self.word()?);
            } else {
                break;
            }
        }
        if let [word] = &words[..]
            && let [Part::Text { text, .. }] = &word[..]
            && self.eat("()")
        {
            self.skip_lines();
            return Ok(Node::Function { name: text.clone(), body: Box::new(self.command()?) });
        }
        match is_plain {
            false => Ok(Node::Opaque("a redirection")),
            true if words.is_empty() => self.syntax_error(),
            true => Ok(Node::Simple(words)),
        }
    }

    /// Takes a redirection if one is next, and says whether it leaves all files alone.
    fn redirection(&mut self) -> Result<Option<bool>> {
        self.skip_blanks();
        let after_number = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        if !after_number.starts_with(['<', '>']) {
            return Ok(None);
        }
        if after_number.starts_with("<<") {
            bail!("a here-document is not understood");
        }
        self.rest = after_number.trim_start_matches(['<', '>']);
        let is_duplicate = self.eat("&");
        Ok(Some(match &self.word()?[..] {
            [Part::Text { text, .. }] => text == "/dev/null" || (is_duplicate && text.parse::<u8>().is_ok()),
            _ => false,
        }))
    }

    /// Takes a word and the blanks around it.
    fn word(&mut self) -> Result<Word> {
        self.skip_blanks();
        let (mut parts, mut quoted) = (Word::new(), false);
        let literal = |text: &str, quoted| Part::Text { text: text.to_owned(), quoted };
        while self.rest.starts_with(|c| quoted || !ends_word(c)) {
            if self.eat("\\\n") {
                continue;
            }
            parts.push(if self.eat("\"") {
                quoted = !quoted;
                literal("", true)
            } else if !quoted && self.eat("'") {
                literal(self.take_through('\'')?, true)
            } else if self.eat("\\") {
                let keeps_backslash = quoted && !self.rest.starts_with(['$', '`', '"', '\\']);
                literal(if keeps_backslash { "\\" } else { self.take_char() }, true)
            } else if self.eat("`") {
                Part::Output(Parser { rest: self.take_through('`')?, depth: self.depth }.whole()?)
            } else if self.eat("$(") {
                Part::Output(self.list_until(")")?)
            } else if self.eat("$") {
                Part::Parameter { text: self.parameter()?.to_owned(), quoted }
            } else {
                literal(self.take_until(|c| "\"\\`$".contains(c) || (!quoted && (c == '\'' || ends_word(c)))), quoted)
            });
        }
        if quoted || parts.is_empty() {
            return self.syntax_error();
        }
        self.skip_blanks();
        Ok(parts)
    }

    fn parameter(&mut self) -> Result<&'a str> {
        if self.eat("{") {
            self.take_through('}')
        } else if self.rest.starts_with(|c: char| is_name(c) && !c.is_ascii_digit()) {
            Ok(self.take_until(|c| !is_name(c)))
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit() || "@*#?$!-".contains(c)) {
            Ok(self.take_char())
        } else {
            self.syntax_error()
        }
    }
}
