//! The commands whose outcome on a first installation, in an image that is not running, is certain.

use anyhow::{Result, anyhow};

use crate::debian::data::data;
use crate::debian::effect::{Alternative, Effect, Link};
use crate::debian::version;
use crate::tree::{Entry, Kind, Tree, path};

/// Records a command's effects, and says whether it succeeds.
pub fn run(command: &[&str], files: &Tree, effects: &mut Vec<Effect>) -> Result<bool> {
    let outcome =
        question(command, files).or_else(|| action(command).map(|found| effects.extend(found)).map(|()| true));
    outcome.ok_or_else(|| unknown(command))
}

pub fn output(command: &[&str], files: &Tree) -> Result<String> {
    let found = match command {
        ["uname", "-s"] => return Ok("Linux".to_owned()),
        ["command", "-v", name] | ["which", name] => has_program(name, files).map(|found| (found, name)),
        _ => None,
    };
    found
        .map(|(found, name)| if found { format!("/usr/bin/{name}") } else { String::new() })
        .ok_or_else(|| unknown(command))
}

fn unknown(command: &[&str]) -> anyhow::Error {
    anyhow!("`{}` is not modelled", command.join(" ").chars().take(80).collect::<String>())
}

/// The status of a command that changes nothing.
fn question(command: &[&str], files: &Tree) -> Option<bool> {
    match *command {
        ["false"] => Some(false),
        ["[", ref expression @ .., "]"] | ["test", ref expression @ ..] => test(expression, files),
        ["command", "-v", name] | ["which", name] => has_program(name, files),
        ["dpkg", "--compare-versions", left, operator, right]
        | ["dpkg", "--compare-versions", "--", left, operator, right] => compare_versions(left, operator, right),
        // A unit that was never installed counts as enabled.
        ["deb-systemd-helper", "--quiet", "was-enabled", _] => Some(true),
        ["deb-systemd-helper", "debian-installed", _] => Some(false),
        _ => None,
    }
}

fn action(command: &[&str]) -> Option<Vec<Effect>> {
    let one = |effect| Some(vec![effect]);
    let each = |names: &[&str], effect: fn(String) -> Effect| {
        let is_name = |name: &&str| !name.starts_with('-') && !name.contains('/');
        (!names.is_empty() && names.iter().all(is_name))
            .then(|| names.iter().map(|name| effect((*name).into())).collect())
    };
    match *command {
        [] | [":" | "true" | "echo" | "printf", ..] | ["set", "-e" | "-u" | "-eu" | "-ue" | "-x"] => Some(Vec::new()),
        // Loading debconf is harmless; asking it anything is not known.
        [".", "/usr/share/debconf/confmodule"] => Some(Vec::new()),
        // The loader's cache is always made last, services start at boot, and there is no old version to tidy up after.
        ["ldconfig"] | ["deb-systemd-invoke" | "invoke-rc.d" | "dpkg-maintscript-helper", ..] => Some(Vec::new()),
        ["deb-systemd-helper", "unmask", _] | ["dpkg-trigger", .., "update-initramfs"] => Some(Vec::new()),
        ["deb-systemd-helper", "enable", name] => each(&[name], |name| Effect::Unit { name, enable: true }),
        ["deb-systemd-helper", "update-state", name] => each(&[name], |name| Effect::Unit { name, enable: false }),
        ["update-rc.d", name, "defaults"] => each(&[name], |name| Effect::InitScript { name, enable: true }),
        ["update-rc.d", name, "defaults-disabled"] => each(&[name], |name| Effect::InitScript { name, enable: false }),
        ["systemd-sysusers", ref names @ ..] => each(names, Effect::Sysusers),
        ["systemd-tmpfiles", "--create", ref names @ ..] => each(names, Effect::Tmpfiles),
        ["update-alternatives", "--quiet", ref rest @ ..] | ["update-alternatives", ref rest @ ..] => {
            one(Effect::Alternative(alternative(rest)?))
        }
        ["dpkg-divert", ref rest @ ..] => one(diversion(rest)?),
        _ => None,
    }
}

fn alternative(arguments: &[&str]) -> Option<Alternative> {
    let link = |link: &str, name: &str, path: &str| {
        (!name.contains('/')).then(|| Link { link: link.into(), name: name.into(), path: path.into() })
    };
    let ["--install", generic, name, path, priority, ref rest @ ..] = *arguments else { return None };
    let slave = |words: &[&str]| match *words {
        ["--slave", generic, name, path] => link(generic, name, path),
        _ => None,
    };
    let slaves = rest.chunks(4).map(slave).collect::<Option<_>>()?;
    Some(Alternative { master: link(generic, name, path)?, priority: priority.parse().ok()?, slaves })
}

/// Only the diversions that guard files moved into /usr. They rename nothing.
fn diversion(mut arguments: &[&str]) -> Option<Effect> {
    let (mut to, mut path, mut adds) = (None, None, true);
    while !arguments.is_empty() {
        arguments = match *arguments {
            ["--quiet" | "--no-rename" | "--add", ref rest @ ..] | ["--package", _, ref rest @ ..] => rest,
            ["--remove", ref rest @ ..] => {
                adds = false;
                rest
            }
            ["--divert", value, ref rest @ ..] => to.replace(value).is_none().then_some(rest)?,
            [value, ref rest @ ..] if value.starts_with('/') => path.replace(value).is_none().then_some(rest)?,
            _ => return None,
        };
    }
    let (to, path) = (to.filter(|to| to.ends_with(".usr-is-merged"))?.to_owned(), path?.to_owned());
    Some(if adds { Effect::Divert { path, to } } else { Effect::Undivert(path) })
}

fn compare_versions(left: &str, operator: &str, right: &str) -> Option<bool> {
    // An empty version is the earliest of all, or with `-nl` the latest.
    let (operator, none_is_latest) = operator.strip_suffix("-nl").map_or((operator, false), |plain| (plain, true));
    let by_absence = right.is_empty().cmp(&left.is_empty());
    let order = (if none_is_latest { by_absence.reverse() } else { by_absence }).then(version::compare(left, right));
    Some(match operator {
        "lt" | "<<" => order.is_lt(),
        "le" | "<=" => order.is_le(),
        "eq" | "=" => order.is_eq(),
        "ne" => order.is_ne(),
        "ge" | ">=" => order.is_ge(),
        "gt" | ">>" => order.is_gt(),
        _ => return None,
    })
}

fn test(expression: &[&str], files: &Tree) -> Option<bool> {
    let term = |term: &[&str]| match *term {
        ["!", ref rest @ ..] if rest.len() != 2 || rest.first().is_some_and(|it| it.starts_with('-')) => {
            simple_test(rest, files).map(|holds| !holds)
        }
        _ => simple_test(term, files),
    };
    // One term can decide, even if another is not known.
    let decide = |decisive: bool, terms: Vec<Option<bool>>| match terms.contains(&Some(decisive)) {
        true => Some(decisive),
        false => (!terms.contains(&None)).then_some(!decisive),
    };
    let all = |terms: &[&str]| decide(false, terms.split(|word| *word == "-a").map(term).collect());
    decide(true, expression.split(|word| *word == "-o").map(all).collect()).filter(|_| !expression.contains(&"("))
}

fn simple_test(term: &[&str], files: &Tree) -> Option<bool> {
    match *term {
        [] => Some(false),
        [text] | ["-n", text] => Some(!text.is_empty()),
        ["-z", text] => Some(text.is_empty()),
        [left, "=" | "==", right] => Some(left == right),
        [left, "!=", right] => Some(left != right),
        [_, path] if path.is_empty() || is_listed(&data().absent, path) => Some(false),
        ["-x" | "-e" | "-f", path] if is_listed(&data().present, path) => Some(true),
        [operator, path] => {
            let entry: &Entry = files.entry(path).filter(|entry| !matches!(entry.kind, Kind::Symlink(_)))?;
            match operator {
                "-e" | "-r" => Some(true),
                "-d" => Some(entry.is_directory()),
                "-f" => Some(entry.as_file().is_some()),
                "-x" => Some(entry.mode & 0o111 != 0),
                _ => None,
            }
        }
        _ => None,
    }
}

/// The data names files by their path, and programs by their name.
fn is_listed(list: &[String], path: &str) -> bool {
    let program = path::parent(path).ends_with("bin").then(|| path::name(path));
    list.iter().any(|listed| listed == path || Some(listed.as_str()) == program)
}

fn has_program(name: &str, files: &Tree) -> Option<bool> {
    simple_test(&["-x", &format!("/usr/bin/{name}")], files)
}
