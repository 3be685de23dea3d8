//! The programs that maintainer scripts run, as they behave on a first installation in an image that is not running.
//!
//! Each returns its exit status. An error means that the outcome is not certain, as with an option that is not known.

mod access;
mod accounts;
mod condition;
pub mod debconf;
mod debian;
mod files;
mod filters;
mod options;
pub mod output;

use anyhow::{Result, bail};

use super::machine::{FAILURE, Machine, SUCCESS, Streams, status};
use crate::debian::data::data;
use crate::tree::path;

pub fn run(machine: &mut Machine, streams: &mut Streams, command: &[&str]) -> Result<u8> {
    let Some((program, arguments)) = command.split_first() else { return Ok(SUCCESS) };
    let name = if path::parent(program).ends_with("bin") { path::name(program) } else { program };
    let line = [&[name], arguments].concat();
    let is_among = |commands: &[String]| commands.iter().any(|it| line.starts_with(&Vec::from_iter(it.split(' '))));
    if is_among(&data().skipped) || is_among(&data().failing) {
        return Ok(status(is_among(&data().skipped)));
    }
    match (name, arguments) {
        (":" | "true", _) => Ok(SUCCESS),
        ("false", _) => Ok(FAILURE),
        ("[", [expression @ .., "]"]) | ("test", expression) => condition::test(machine, expression).map(status),
        ("command", ["-v", program]) | ("which" | "type", [program]) => {
            condition::find_program(machine, program)?.map_or(Ok(FAILURE), |path| streams.print(&format!("{path}\n")))
        }
        (_, [directory]) if let Some(ending) = data().indexers.get(path::name(name)) => {
            let has_work = machine.system()?.below(directory).any(|(file, _)| file.ends_with(ending));
            if has_work { bail!("it has files to index") } else { Ok(SUCCESS) }
        }
        ("setcap", [capabilities, program]) => access::set_capabilities(machine, capabilities, program),
        // Another user may run a command only if that command does nothing.
        ("runuser" | "setpriv", _) => match arguments.split(|word| *word == "--").nth(1) {
            Some([inner, ..]) if data().skipped.iter().any(|skipped| skipped == path::name(inner)) => Ok(SUCCESS),
            _ => bail!("another user would run it"),
        },
        ("chgrp" | "chmod" | "chown" | "dpkg-statoverride", _) => access::run(machine, name, arguments),
        ("addgroup" | "adduser" | "groupadd" | "useradd" | "usermod", _) => accounts::change(machine, name, arguments),
        ("getent" | "id", _) => accounts::look_up(machine, streams, &line),
        ("cp" | "install" | "ln" | "mkdir" | "mktemp" | "mv" | "rm" | "rmdir" | "touch", _) => {
            files::run(machine, streams, name, arguments)
        }
        ("cat" | "cut" | "grep" | "sed", _) => filters::run(machine, streams, name, arguments),
        ("basename" | "dirname" | "printf" | "readlink" | "stat" | "uname", _) => output::run(machine, streams, &line),
        _ => debian::run(machine, streams, &line),
    }
}
