//! The commands that make, move and remove files.

use anyhow::{Context, Result, bail, ensure};

use super::access;
use super::options::Options;
use crate::debian::script::machine::{FAILURE, Machine, SUCCESS, Streams, status};
use crate::tree::{Entry, File, Kind, path};

pub fn run(machine: &mut Machine, streams: &mut Streams, name: &str, arguments: &[&str]) -> Result<u8> {
    // `-Z` sets an SELinux label, and `-v` prints messages that no script reads.
    let known = match name {
        "cp" => "p,a,archive f,force n,no-clobber Z v",
        "install" => "d,directory D m,mode= o,owner= g,group= Z v",
        "ln" => "s,symbolic f,force n,no-dereference T v",
        "mkdir" => "p,parents m,mode= Z v",
        "mktemp" => "d,directory t,tmpdir q",
        "mv" => "f,force n,no-clobber Z v",
        "rm" => "f,force r,R,recursive v",
        "rmdir" => "ignore-fail-on-non-empty v",
        _ => "",
    };
    let options = Options::parse(arguments, known)?;
    machine.system()?;
    match (name, &options.operands[..]) {
        ("mktemp", _) => temporary(machine, streams, &options),
        ("ln", [target, link]) if options.has("s") => symlink(machine, &options, target, link),
        ("cp" | "mv" | "install", [from, to]) if !options.has("d") => transfer(machine, name, &options, from, to),
        ("cp" | "mv" | "ln", _) => bail!("only a symbolic link, and a copy or move of one file, are known"),
        (_, paths) => {
            let mut code = SUCCESS;
            for path in paths {
                let path = machine.absolute(path)?;
                code |= match name {
                    "rm" | "rmdir" => remove(machine, name, &options, &path)?,
                    "touch" if machine.system()?.exists(&path) => SUCCESS,
                    "touch" => machine.write(&path, "")?,
                    "mkdir" => make_directory(machine, &path, options.has("p"), options.get("m"))?,
                    _ if options.has("d") => {
                        make_directory(machine, &path, true, None)? | set_installed(machine, &options, &path)?
                    }
                    _ => bail!("it installs several files"),
                };
            }
            Ok(code)
        }
    }
}

pub fn make_directory(machine: &mut Machine, path: &str, with_parents: bool, mode: Option<&str>) -> Result<u8> {
    if with_parents && machine.is_directory(path)? {
        return Ok(SUCCESS);
    }
    let usual = 0o777 & !machine.umask;
    for parent in Vec::from_iter(path::ancestors(path).filter(|_| with_parents)).into_iter().rev() {
        machine.create(parent, Entry::directory(usual))?;
    }
    let mode = mode.map_or(Ok(usual), |mode| access::mode(&Entry::directory(0o777), mode, machine.umask))?;
    machine.create(path, Entry::directory(mode))
}

fn remove(machine: &mut Machine, name: &str, options: &Options, path: &str) -> Result<u8> {
    let tree = machine.system()?;
    let Some(is_directory) = tree.entry(path).map(Entry::is_directory) else { return Ok(status(options.has("f"))) };
    Ok(status(match name {
        "rmdir" if is_directory && tree.below(path).next().is_some() => options.has("ignore-fail-on-non-empty"),
        "rmdir" => is_directory && tree.remove(path),
        _ => (options.has("r") || !is_directory) && tree.remove(path),
    }))
}

/// Where a file goes that is sent to `to`, which may be a directory.
fn destination(machine: &mut Machine, from: &str, to: &str) -> Result<String> {
    let to = machine.absolute(to)?;
    Ok(if machine.is_directory(&to)? { path::join(&to, path::name(from)) } else { to })
}

fn symlink(machine: &mut Machine, options: &Options, target: &str, link: &str) -> Result<u8> {
    let named = machine.absolute(link)?;
    let is_link = machine.system()?.entry(&named).is_some_and(|entry| matches!(entry.kind, Kind::Symlink(_)));
    let link =
        if options.has("T") || (options.has("n") && is_link) { named } else { destination(machine, target, link)? };
    let tree = machine.system()?;
    if options.has("f") && !tree.entry(&link).is_some_and(Entry::is_directory) {
        tree.remove(&link);
    }
    machine.create(&link, Entry::symlink(target))
}

fn transfer(machine: &mut Machine, name: &str, options: &Options, from: &str, to: &str) -> Result<u8> {
    let to = destination(machine, from, to)?;
    let source = if from == "/dev/null" && name != "mv" {
        Some(Entry::file(File::from_stream(machine.system()?.store(), &b""[..])?, 0o666))
    } else {
        let from = if name == "mv" { machine.absolute(from)? } else { machine.opened(from)? };
        ensure!(from != to, "a file would replace itself");
        machine.system()?.entry(&from).cloned()
    };
    let Some(source) = source else { return Ok(FAILURE) };
    ensure!(!source.is_directory() && !machine.is_directory(&to)?, "it is given a directory");
    if options.has("D") {
        make_directory(machine, path::parent(&to), true, None)?;
    }
    let to = if name == "cp" { machine.opened(&to)? } else { to };
    let old = machine.system()?.entry(&to).cloned();
    if old.is_some() && options.has("n") {
        return Ok(SUCCESS);
    }
    let entry = match source.as_file().map(|file| File { hard_linked: false, ..*file }) {
        None => source,
        Some(file) if name == "mv" || options.has("p") => Entry { kind: Kind::File(file), ..source },
        Some(file) => match old.filter(|_| name == "cp") {
            Some(old) => Entry { kind: Kind::File(file), ..old },
            None => Entry::file(file, source.mode & 0o777 & !machine.umask),
        },
    };
    machine.system()?.remove(&to);
    match machine.create(&to, entry)? {
        SUCCESS if name == "mv" => {
            let from = machine.absolute(from)?;
            Ok(status(machine.system()?.remove(&from)))
        }
        SUCCESS if name == "install" => set_installed(machine, options, &to),
        code => Ok(code),
    }
}

fn set_installed(machine: &mut Machine, options: &Options, path: &str) -> Result<u8> {
    let owner = format!("{}:{}", options.get("o").unwrap_or_default(), options.get("g").unwrap_or_default());
    let owned = access::run(machine, "chown", &[owner.trim_end_matches(':'), path])?;
    Ok(owned | access::run(machine, "chmod", &[options.get("m").unwrap_or("755"), path])?)
}

fn temporary(machine: &mut Machine, streams: &mut Streams, options: &Options) -> Result<u8> {
    let template = options.operands.first().copied().unwrap_or("/tmp/tmp.XXX");
    let template = machine.absolute(&if options.has("t") { path::join("/tmp", template) } else { template.into() })?;
    let tree = machine.system()?;
    let mut names = (100..1000).map(|number| template.replacen("XXX", &number.to_string(), 1));
    let path = names.find(|path| tree.entry(path).is_none()).context("no name is free")?;
    let file = Entry::file(File::from_stream(tree.store(), &b""[..])?, 0o600);
    match machine.create(&path, if options.has("d") { Entry::directory(0o700) } else { file })? {
        SUCCESS => streams.print(&format!("{path}\n")),
        code => Ok(code),
    }
}
