//! The commands that only print.

use anyhow::{Context, Result, bail};

use crate::debian::script::machine::{FAILURE, Machine, SUCCESS, Streams};
use crate::tree::{Kind, path};

pub fn run(machine: &mut Machine, streams: &mut Streams, command: &[&str]) -> Result<u8> {
    let line = match *command {
        ["printf", format, ref arguments @ ..] => return printf(streams, format, arguments),
        ["uname"] | ["uname", "-s"] => "Linux".to_owned(),
        ["basename", file] => path::name(file.trim_end_matches('/')).to_owned(),
        ["basename", file, ending] => path::name(file.strip_suffix(ending).unwrap_or(file)).to_owned(),
        ["dirname", file] if file.starts_with('/') => path::parent(file.trim_end_matches('/')).to_owned(),
        ["stat", "-c", format, file] => return stat(machine, streams, format, file),
        ["stat", option, file] if let Some(format) = option.strip_prefix("-c") => {
            return stat(machine, streams, format, file);
        }
        ["readlink", "-f" | "-m", file] => machine.opened(file)?,
        ["readlink", file] => {
            let path = machine.absolute(file)?;
            match machine.system()?.entry(&path).map(|entry| &entry.kind) {
                Some(Kind::Symlink(target)) => target.clone(),
                _ => return Ok(FAILURE),
            }
        }
        _ => bail!("its arguments are not known"),
    };
    streams.print(&format!("{line}\n"))
}

fn stat(machine: &mut Machine, streams: &mut Streams, format: &str, file: &str) -> Result<u8> {
    let (path, accounts) = (machine.absolute(file)?, machine.accounts()?);
    let Some(entry) = machine.system()?.entry(&path) else { return Ok(FAILURE) };
    let value = match format {
        "%a" => Some(format!("{:o}", entry.mode)),
        "%u" => Some(entry.uid.to_string()),
        "%g" => Some(entry.gid.to_string()),
        "%U" => accounts.user_name(entry.uid).map(str::to_owned),
        "%G" => accounts.group_name(entry.gid).map(str::to_owned),
        _ => None,
    };
    streams.print(&format!("{}\n", value.context("its format is not known")?))
}

/// dash's echo always reads escapes, and bash's only with `-e`.
pub fn echo(words: &[&str], is_bash: bool) -> Result<String> {
    let (words, ending, has_escapes) = match *words {
        ["-n", ref rest @ ..] => (rest, "", !is_bash),
        ["-e", ref rest @ ..] if is_bash => (rest, "\n", true),
        _ => (words, "\n", !is_bash),
    };
    Ok(if has_escapes { unescape(&words.join(" "))? } else { words.join(" ") } + ending)
}

fn unescape(text: &str) -> Result<String> {
    let (mut plain, mut letters) = (String::new(), text.chars());
    while let Some(letter) = letters.next() {
        match (letter == '\\').then(|| letters.next().unwrap_or('\\')) {
            None => plain.push(letter),
            Some('n') => plain.push('\n'),
            Some('t') => plain.push('\t'),
            Some('\\') => plain.push('\\'),
            Some(other) if other.is_ascii_alphanumeric() => bail!("the escape `\\{other}` is not known"),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    Ok(plain)
}

/// The format is used again while arguments are left.
fn printf(streams: &mut Streams, format: &str, mut arguments: &[&str]) -> Result<u8> {
    let format = unescape(format)?;
    loop {
        let (mut rest, before) = (format.as_str(), arguments.len());
        while let Some((text, directive)) = rest.split_once('%') {
            let (letter, after) = directive.split_at_checked(1).context("its format is not known")?;
            let value = match letter {
                "%" => "%",
                "s" | "d" => arguments.split_off_first().copied().unwrap_or_default(),
                _ => bail!("`%{letter}` is not known"),
            };
            streams.print(&format!("{text}{value}"))?;
            rest = after;
        }
        streams.print(rest)?;
        if arguments.is_empty() || arguments.len() == before {
            return Ok(SUCCESS);
        }
    }
}
