//! Finds the commands in a shell script. It knows as much of bash's grammar as the node's scripts use.

use std::collections::BTreeSet;

/// The words after which a command still follows.
const BEFORE_A_COMMAND: [&str; 10] = ["!", "{", "do", "elif", "else", "exec", "if", "then", "until", "while"];

#[derive(Default)]
pub struct Script {
    pub functions: Vec<String>,
    first_words: Vec<String>,
    assignments: Vec<(String, String)>,
}

impl Script {
    pub fn read(text: &str) -> Self {
        let mut scanner = Scanner { rest: text, script: Self::default() };
        scanner.list();
        assert_eq!(scanner.rest, "", "a parenthesis closes nothing");
        scanner.script
    }

    /// A variable in a command's place stands for each value that the script spells out for it.
    pub fn commands(&self) -> BTreeSet<&str> {
        let is_run = |name: &str| self.first_words.iter().any(|word| word.trim_matches('"') == format!("${name}"));
        let values = self.assignments.iter().filter(|(name, _)| is_run(name)).map(|(_, value)| value);
        self.first_words.iter().chain(values).filter(|word| !word.contains('$')).map(String::as_str).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Expecting {
    Command,
    Argument,
    /// A pattern of `case`.
    Pattern,
    /// The rest of `[[ … ]]`.
    Condition,
}

struct Scanner<'a> {
    rest: &'a str,
    script: Script,
}

impl<'a> Scanner<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn next(&mut self) -> char {
        let letter = self.rest.chars().next().expect("the script ends inside a quote or a bracket");
        self.rest = &self.rest[letter.len_utf8()..];
        letter
    }

    fn skip_to(&mut self, end: &str) {
        self.rest = &self.rest[self.rest.find(end).unwrap_or(self.rest.len())..];
    }

    /// Reads commands up to the `)` that ends them, or to the end of the script.
    fn list(&mut self) {
        use Expecting::{Argument, Command, Condition, Pattern};
        let (mut expecting, mut here_document) = (Command, None);
        while !self.rest.is_empty() {
            if self.eat(" ") || self.eat("\\\n") {
                continue;
            }
            if self.rest.starts_with('#') {
                self.skip_to("\n");
            } else if matches!(expecting, Pattern | Condition) {
                match self.word() {
                    "esac" | "]]" => expecting = Argument,
                    "" if self.next() == ')' && expecting == Pattern => expecting = Command,
                    _ => {}
                }
            } else if self.eat("()") {
                self.script.functions.extend(self.script.first_words.pop());
                expecting = Command;
            } else if self.eat("((") {
                self.arithmetic();
            } else if self.eat("(") || self.eat("<(") || self.eat(">(") {
                self.list();
            } else if self.eat(")") {
                return;
            } else if self.eat(";;") {
                expecting = Pattern;
            } else if let Some(operator) =
                ["<<<", "<<", "<&", "<", ">>", ">&", ">", "&>"].iter().find(|it| self.eat(it))
            {
                self.eat(" ");
                let target = self.word();
                here_document = here_document.or((*operator == "<<").then_some(target));
            } else if self.eat("\n") {
                here_document.take().into_iter().for_each(|end| self.skip_here_document(end));
                expecting = Command;
            } else if self.eat(";") || self.eat("&") || self.eat("|") {
                expecting = Command;
            } else {
                expecting = self.simple_word(expecting);
            }
        }
    }

    fn skip_here_document(&mut self, end: &str) {
        let last_line = format!("\n{}", end.trim_matches(['\'', '"']));
        self.skip_to(&last_line);
        self.eat(&last_line);
    }

    /// Reads one word of a simple command, and returns what comes after it.
    fn simple_word(&mut self, expecting: Expecting) -> Expecting {
        let word = self.word();
        let is_name = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || "_+[$]".contains(letter));
        if let Some((name, value)) = word.split_once('=').filter(|(name, _)| is_name(name)) {
            self.script.assignments.push((name.to_owned(), value.to_owned()));
            return expecting;
        }
        let is_descriptor = self.rest.starts_with(['<', '>']);
        match word {
            _ if expecting != Expecting::Command || is_descriptor || BEFORE_A_COMMAND.contains(&word) => expecting,
            "[[" => Expecting::Condition,
            "case" => Expecting::Pattern,
            _ => {
                self.script.first_words.push(word.to_owned());
                Expecting::Argument
            }
        }
    }

    fn word(&mut self) -> &'a str {
        let start = self.rest;
        while !self.rest.is_empty() && !self.rest.starts_with([' ', '\n', ';', '&', '|', '<', '>', '(', ')']) {
            if self.eat("=(") { self.enclosed(")") } else { self.piece(false) }
        }
        &start[..start.len() - self.rest.len()]
    }

    /// Reads a character, a quotation or an expansion.
    fn piece(&mut self, is_quoted: bool) {
        match self.next() {
            '\\' => drop(self.next()),
            '\'' if !is_quoted => while self.next() != '\'' {},
            '"' => self.enclosed("\""),
            '`' => panic!("backquotes are not understood"),
            '$' if self.eat("((") => self.arithmetic(),
            '$' if self.eat("(") => self.list(),
            '$' if self.eat("{") => self.enclosed("}"),
            _ => {}
        }
    }

    fn enclosed(&mut self, end: &str) {
        while !self.eat(end) {
            self.piece(end == "\"");
        }
    }

    fn arithmetic(&mut self) {
        let mut depth = 2;
        while depth > 0 {
            depth += i32::from(self.rest.starts_with('(')) - i32::from(self.rest.starts_with(')'));
            self.piece(false);
        }
    }
}

#[test]
fn commands_are_found_wherever_bash_runs_one() {
    let script = Script::read(
        r#"
helper() { A=1 a 'no; $(no)' "no $(b | c) ${x:-$(d)}" 2>&1 >no; } # no
if ! e && [[ no =~ (no|$(f)) ]]; then list=(no "$(g)"); elif ((no > (1))); then (h) fi
case $(i) in
  no | *no) j < <(k) ;;
esac
l <<END
no
END
for no in no $(m); do program=n; "$program" \
  no; done
exec {no}>no o
"#,
    );
    assert_eq!(script.functions, ["helper"]);
    let commands = Vec::from_iter(script.commands()).join(" ");
    assert_eq!(commands, "a b c d done e f fi for g h i j k l m n o }");
}
