//! test(1), and the search for a program.

use anyhow::{Result, bail};

use crate::debian::data::data;
use crate::debian::script::machine::{Machine, Scope};
use crate::support::places::SEARCH_PATH;
use crate::tree::{Entry, Kind, path};

pub fn test(machine: &mut Machine, expression: &[&str]) -> Result<bool> {
    if expression.len() <= 3 && !matches!(expression, [_, "-a" | "-o", _]) {
        return term(machine, expression);
    }
    if expression.contains(&"(") {
        bail!("it has parentheses");
    }
    let mut all = |terms: &[&str]| decide(false, terms.split(|word| *word == "-a").map(|it| term(machine, it)));
    decide(true, expression.split(|word| *word == "-o").map(&mut all))
}

/// One term can decide, even if another is not known.
fn decide(decisive: bool, terms: impl Iterator<Item = Result<bool>>) -> Result<bool> {
    let mut outcome = Ok(!decisive);
    for term in terms {
        match term {
            Ok(value) if value == decisive => return term,
            Ok(_) => {}
            Err(_) => outcome = term,
        }
    }
    outcome
}

fn term(machine: &mut Machine, words: &[&str]) -> Result<bool> {
    Ok(match *words {
        [] => false,
        [text] | ["-n", text] => !text.is_empty(),
        ["-z", text] => text.is_empty(),
        [left, "=" | "==", right] => left == right,
        [left, "!=", right] => left != right,
        ["!", ref rest @ ..] if rest.len() <= 3 => !term(machine, rest)?,
        [left, operator, right] => {
            let order = left.trim().parse::<i64>()?.cmp(&right.trim().parse()?);
            holds(order, operator.trim_start_matches('-'))?
        }
        [operator, path] => file(machine, operator, path)?,
        _ => bail!("its expression is not known"),
    })
}

pub fn holds(order: std::cmp::Ordering, operator: &str) -> Result<bool> {
    Ok(match operator {
        "lt" | "<<" => order.is_lt(),
        "le" | "<=" => order.is_le(),
        "eq" | "=" => order.is_eq(),
        "ne" => order.is_ne(),
        "ge" | ">=" => order.is_ge(),
        "gt" | ">>" => order.is_gt(),
        _ => bail!("`{operator}` is not known"),
    })
}

fn file(machine: &mut Machine, operator: &str, path: &str) -> Result<bool> {
    if path.is_empty() || is_listed(&data().absent, path) {
        return Ok(false);
    }
    if matches!(operator, "-x" | "-e" | "-f") && is_listed(&data().present, path) {
        return Ok(true);
    }
    let is_link = |entry: &Entry| matches!(entry.kind, Kind::Symlink(_));
    let own = match &machine.scope {
        Scope::Package { files, .. } => files.entry(path).filter(|entry| !is_link(entry) && path.starts_with('/')),
        Scope::System { .. } => None,
    };
    let entry = match own {
        Some(entry) => entry.clone(),
        None => {
            let path = if matches!(operator, "-L" | "-h") { machine.absolute(path)? } else { machine.opened(path)? };
            let root = (path == "/").then(|| Entry::directory(0o755));
            let Some(entry) = machine.system()?.entry(&path).cloned().or(root) else { return Ok(false) };
            entry
        }
    };
    Ok(match operator {
        "-e" | "-r" | "-w" => true,
        "-d" => entry.is_directory(),
        "-f" => entry.as_file().is_some(),
        "-s" => entry.as_file().is_none_or(|file| file.blob.size > 0),
        "-x" => entry.mode & 0o111 != 0,
        "-L" | "-h" => is_link(&entry),
        "-p" => entry.kind == Kind::Fifo,
        "-S" => false,
        _ => bail!("`{operator}` is not known"),
    })
}

/// The data names files by their path, and programs by their name.
fn is_listed(list: &[String], path: &str) -> bool {
    let program = path::parent(path).ends_with("bin").then(|| path::name(path));
    list.iter().any(|listed| listed == path || Some(listed.as_str()) == program)
}

pub fn find_program(machine: &mut Machine, name: &str) -> Result<Option<String>> {
    let directories = ["/usr/bin"].into_iter().chain(SEARCH_PATH.split(':'));
    let paths = directories.map(|directory| if name.contains('/') { name.into() } else { path::join(directory, name) });
    for path in paths {
        if file(machine, "-x", &path)? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}
