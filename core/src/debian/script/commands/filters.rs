//! cat, cut, grep and sed.

use anyhow::{Context, Result, bail, ensure};
use regex::{Regex, RegexBuilder};

use super::options::Options;
use crate::debian::script::machine::{FAILURE, Machine, Streams, check_length, status};

/// What grep and sed exit with if a file is missing.
const TROUBLE: u8 = 2;

pub fn run(machine: &mut Machine, streams: &mut Streams, name: &str, arguments: &[&str]) -> Result<u8> {
    let known = match name {
        "cut" => "d,delimiter= f,fields=",
        "grep" => "E,extended-regexp F,fixed-strings e,regexp= i,ignore-case q,quiet s,no-messages v w x",
        "sed" => "E,r,regexp-extended e,expression= i,in-place n,quiet follow-symlinks",
        _ => "",
    };
    let mut options = Options::parse(arguments, known)?;
    let mut expressions = options.all("e");
    if matches!(name, "grep" | "sed") && expressions.is_empty() && !options.operands.is_empty() {
        expressions.push(options.operands.remove(0));
    }
    let input = match options.operands[..] {
        [] => Some(std::mem::take(&mut streams.input)),
        [file] => machine.read(file)?,
        _ => bail!("it reads several files"),
    };
    let Some(input) = input else { return Ok(if matches!(name, "grep" | "sed") { TROUBLE } else { FAILURE }) };
    match (name, &options.operands[..]) {
        ("cut", _) => streams.print(&cut(&options, &input)?),
        ("grep", _) => grep(streams, &options, &expressions, &input),
        ("sed", [file]) if options.has("i") => machine.write(file, &sed(&options, &expressions, &input)?),
        ("sed", _) => streams.print(&sed(&options, &expressions, &input)?),
        _ => streams.print(&input),
    }
}

fn cut(options: &Options, input: &str) -> Result<String> {
    let delimiter = options.get("d").unwrap_or("\t");
    let index = options.get("f").and_then(|field| field.parse::<usize>().ok()?.checked_sub(1));
    let index = index.context("it takes more than one field")?;
    let field = |line: &str| match line.contains(delimiter) {
        true => format!("{}\n", line.split(delimiter).nth(index).unwrap_or_default()),
        false => format!("{line}\n"),
    };
    Ok(input.split_terminator('\n').map(field).collect())
}

fn grep(streams: &mut Streams, options: &Options, expressions: &[&str], input: &str) -> Result<u8> {
    let translated = |written: &&str| match options.has("F") {
        true => Ok(regex::escape(written)),
        false => translate(written, options.has("E")),
    };
    let any = expressions.iter().map(translated).collect::<Result<Vec<_>>>()?.join("|");
    let pattern = match (options.has("x"), options.has("w")) {
        (true, _) => format!("^(?:{any})$"),
        (_, true) => format!(r"(?:^|\W)(?:{any})(?:\W|$)"),
        _ => any,
    };
    let pattern = compile(&pattern, options.has("i"))?;
    let lines = input.split_terminator('\n').filter(|line| pattern.is_match(line) != options.has("v"));
    let found: String = lines.flat_map(|line| [line, "\n"]).collect();
    streams.print(if options.has("q") { "" } else { &found })?;
    Ok(status(!found.is_empty()))
}

/// Only `s`, `d` and `p`, each on every line or on those that match a pattern.
fn sed(options: &Options, expressions: &[&str], input: &str) -> Result<String> {
    let script = expressions.join("\n");
    let (mut rest, mut steps) = (script.trim(), Vec::new());
    while !rest.is_empty() {
        steps.push(Step::parse(&mut rest, options.has("E"))?);
        rest = rest.trim_start_matches([';', ' ', '\n']);
    }
    let mut output = String::new();
    'lines: for line in input.split_inclusive('\n') {
        let (mut text, ending) = line.strip_suffix('\n').map_or((line.to_owned(), ""), |text| (text.to_owned(), "\n"));
        for step in &steps {
            if step.address.as_ref().is_some_and(|address| !address.is_match(&text)) {
                continue;
            }
            let prints = match &step.action {
                Action::Delete => continue 'lines,
                Action::Print => true,
                Action::Replace { pattern, with, flags } => {
                    let matches = pattern.is_match(&text);
                    check_length(text.len().saturating_mul(if flags.contains('g') { with.len() } else { 1 }))?;
                    text = pattern.replacen(&text, usize::from(!flags.contains('g')), with).into_owned();
                    matches && flags.contains('p')
                }
            };
            output.extend(prints.then_some([&text, "\n"]).into_iter().flatten());
        }
        output.extend((!options.has("n")).then_some([&text, ending]).into_iter().flatten());
        check_length(output.len())?;
    }
    Ok(output)
}

struct Step {
    address: Option<Regex>,
    action: Action,
}

enum Action {
    Delete,
    Print,
    Replace { pattern: Regex, with: String, flags: String },
}

impl Step {
    fn parse(rest: &mut &str, is_extended: bool) -> Result<Self> {
        let next = |rest: &mut &str| {
            let letter = rest.chars().next().context("its script is cut short")?;
            *rest = rest.split_at(letter.len_utf8()).1;
            anyhow::Ok(letter)
        };
        let until = |rest: &mut &str, end: char| {
            let mut text = String::new();
            loop {
                match next(rest)? {
                    letter if letter == end => return anyhow::Ok(text),
                    '\\' => text.extend(['\\', next(rest)?]),
                    letter => text.push(letter),
                }
            }
        };
        let (mut letter, mut address) = (next(rest)?, None);
        if letter == '/' {
            address = Some(compile(&translate(&until(rest, '/')?, is_extended)?, false)?);
            *rest = rest.trim_start();
            letter = next(rest)?;
        }
        let action = match letter {
            'd' => Action::Delete,
            'p' => Action::Print,
            's' => {
                let end = next(rest)?;
                let (pattern, with) = (translate(&until(rest, end)?, is_extended)?, replacement(&until(rest, end)?)?);
                // Of two alternatives POSIX takes the longer, and the regex crate the first.
                ensure!(!pattern.contains('|'), "it replaces one of several alternatives");
                let (flags, after) = rest.split_at(rest.find(|flag| !"gpiI".contains(flag)).unwrap_or(rest.len()));
                *rest = after;
                let pattern = compile(&pattern, flags.contains(['i', 'I']))?;
                Action::Replace { pattern, with, flags: flags.to_owned() }
            }
            _ => bail!("its command `{letter}` is not known"),
        };
        Ok(Self { address, action })
    }
}

fn compile(pattern: &str, ignores_case: bool) -> Result<Regex> {
    Ok(RegexBuilder::new(pattern).case_insensitive(ignores_case).size_limit(1 << 20).build()?)
}

/// From POSIX's syntax, with GNU's additions, into the regex crate's.
fn translate(written: &str, is_extended: bool) -> Result<String> {
    const SPECIAL_IF_EXTENDED: &str = "(){}|+?";
    let (mut pattern, mut letters, mut brackets) = (String::new(), written.chars(), 0_usize);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' | '&' | '~' if brackets > 0 => pattern.extend(['\\', letter]),
            '[' if brackets > 0 && !letters.as_str().starts_with(':') => pattern += r"\[",
            '[' | ']' => {
                brackets = if letter == '[' { brackets + 1 } else { brackets.saturating_sub(1) };
                pattern.push(letter);
            }
            '\\' => match letters.next().context("a pattern ends in a backslash")? {
                sign if !is_extended && SPECIAL_IF_EXTENDED.contains(sign) => pattern.push(sign),
                class @ ('b' | 's' | 'S' | 'w' | 'W' | '<' | '>') => pattern.extend(['\\', class]),
                other if other.is_alphanumeric() => bail!("the escape `\\{other}` is not known"),
                sign => pattern += &regex::escape(&sign.to_string()),
            },
            sign if brackets == 0 && !is_extended && SPECIAL_IF_EXTENDED.contains(sign) => pattern.extend(['\\', sign]),
            _ => pattern.push(letter),
        }
    }
    Ok(pattern)
}

fn replacement(written: &str) -> Result<String> {
    let (mut text, mut letters) = (String::new(), written.chars());
    while let Some(letter) = letters.next() {
        match (letter, (letter == '\\').then(|| letters.next()).flatten()) {
            ('&', _) => text += "${0}",
            (_, Some(group @ '0'..='9')) => text += &format!("${{{group}}}"),
            (_, Some('n')) => text.push('\n'),
            (_, Some('t')) => text.push('\t'),
            (_, Some(other)) if other.is_alphabetic() => bail!("the escape `\\{other}` is not known"),
            ('$', _) | (_, Some('$')) => text += "$$",
            (letter, escaped) => text.push(escaped.unwrap_or(letter)),
        }
    }
    Ok(text)
}
