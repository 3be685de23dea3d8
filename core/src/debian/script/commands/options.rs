//! Reads a command's options as getopt_long(3) does.

use anyhow::{Context, Result};

pub struct Options<'a> {
    /// Each under its first name.
    given: Vec<(&'static str, &'a str)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Options<'a> {
    /// `known` is written as `p,parents m,mode=`: an option's names, and `=` if it takes a value.
    pub fn parse(arguments: &[&'a str], known: &'static str) -> Result<Self> {
        let find = |name: &str| {
            let mut options = known.split(' ').map(|option| (option.trim_end_matches('='), option.ends_with('=')));
            let found = options.find(|(names, _)| names.split(',').any(|known| known == name));
            let found = found.and_then(|(names, takes_value)| Some((names.split(',').next()?, takes_value)));
            found.with_context(|| format!("its option `{name}` is not known"))
        };
        let (mut options, mut arguments) =
            (Self { given: Vec::new(), operands: Vec::new() }, arguments.iter().copied());
        while let Some(argument) = arguments.next() {
            if argument == "--" {
                options.operands.extend(arguments.by_ref());
            } else if let Some(long) = argument.strip_prefix("--") {
                let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                let (name, takes_value) = find(name)?;
                let value = if takes_value { value.or_else(|| arguments.next()) } else { value.xor(Some("")) };
                options.given.push((name, value.context("an option has the wrong value")?));
            } else if let Some(mut letters) = argument.strip_prefix('-').filter(|letters| !letters.is_empty()) {
                while !letters.is_empty() {
                    let (letter, rest) = letters.split_at(letters.ceil_char_boundary(1));
                    let (name, takes_value) = find(letter)?;
                    let value = match takes_value {
                        true if rest.is_empty() => arguments.next().context("an option has no value")?,
                        true => rest,
                        false => "",
                    };
                    letters = if takes_value { "" } else { rest };
                    options.given.push((name, value));
                }
            } else {
                options.operands.push(argument);
            }
        }
        Ok(options)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.all(name).pop()
    }

    pub fn all(&self, name: &str) -> Vec<&'a str> {
        self.given.iter().filter(|(given, _)| *given == name).map(|(_, value)| *value).collect()
    }
}
