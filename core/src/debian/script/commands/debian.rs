//! Debian's own tools: dpkg's, debhelper's helpers, ucf and pam-auth-update.

use anyhow::{Context, Result, bail, ensure};

use super::condition;
use super::options::Options;
use crate::debian::effect::{Alternative, Effect, Link};
use crate::debian::script::machine::{FAILURE, Machine, SUCCESS, Streams, status};
use crate::debian::{database, version};

const ALTERNATIVES: &str = "/var/lib/dpkg/alternatives";

pub fn run(machine: &mut Machine, streams: &mut Streams, command: &[&str]) -> Result<u8> {
    let mut each = |names: &[&str], effect: fn(String) -> Effect| {
        let is_name = |name: &&str| !name.starts_with('-') && !name.contains('/');
        ensure!(!names.is_empty() && names.iter().all(is_name), "its arguments are not known");
        names.iter().try_fold(SUCCESS, |_, name| machine.record(effect((*name).into())))
    };
    match *command {
        ["dpkg", "--compare-versions", left, operator, right]
        | ["dpkg", "--compare-versions", "--", left, operator, right] => compare_versions(left, operator, right),
        // A unit that was never installed counts as enabled, and there is nothing of an old version to tidy up.
        ["deb-systemd-helper", "--quiet", "was-enabled", _] | ["deb-systemd-helper", "purge" | "unmask", ..] => {
            Ok(SUCCESS)
        }
        ["dpkg-trigger", .., "update-initramfs"] => Ok(SUCCESS),
        ["update-rc.d", "-f", name, "remove"] | ["update-rc.d", name, "remove"] => forget_init_script(machine, name),
        ["deb-systemd-helper", "debian-installed", _] => Ok(FAILURE),
        ["deb-systemd-helper", "disable", name] => {
            let links =
                machine.system()?.matching(&format!("/etc/systemd/system/**/{}", glob::Pattern::escape(name)))?;
            if links.is_empty() { Ok(SUCCESS) } else { bail!("the unit is enabled") }
        }
        ["dpkg-query", "-W" | "-s" | "-L", .., package] if !package.contains(['*', '$']) => {
            let is_known =
                database::unpacked(machine.system()?).contains_key(package.split(':').next().unwrap_or_default());
            if is_known { bail!("only a package that is not installed is known") } else { Ok(FAILURE) }
        }
        ["deb-systemd-helper", "enable", name] => each(&[name], |name| Effect::Unit { name, enable: true }),
        ["deb-systemd-helper", "update-state", name] => each(&[name], |name| Effect::Unit { name, enable: false }),
        ["deb-systemd-helper", "--quiet", "--user", "was-enabled", _] => Ok(SUCCESS),
        ["deb-systemd-helper", "--user", "unmask", _] => Ok(SUCCESS),
        ["deb-systemd-helper", "--user", "debian-installed", _] => Ok(FAILURE),
        ["deb-systemd-helper", "--user", "enable", name] => {
            each(&[name], |name| Effect::UserUnit { name, enable: true })
        }
        ["deb-systemd-helper", "--user", "update-state", name] => {
            each(&[name], |name| Effect::UserUnit { name, enable: false })
        }
        ["systemctl", "enable", ref names @ ..] => each(names, Effect::Systemctl),
        ["update-rc.d", name, "defaults", ..] => each(&[name], |name| Effect::InitScript { name, enable: true }),
        ["update-rc.d", name, "defaults-disabled"] => each(&[name], |name| Effect::InitScript { name, enable: false }),
        ["systemd-sysusers", ref names @ ..] => each(names, Effect::Sysusers),
        ["systemd-tmpfiles", "--create", ref names @ ..] => each(names, Effect::Tmpfiles),
        ["pam-auth-update", "--package"] => machine.record(Effect::Pam {}),
        ["update-alternatives", "--quiet", ref rest @ ..] | ["update-alternatives", ref rest @ ..] => {
            alternatives(machine, rest)
        }
        ["dpkg-divert", ref rest @ ..] => divert(machine, streams, rest),
        ["ucf", ref rest @ ..] => ucf(machine, rest),
        ["ucfr", package, file] if !package.starts_with('-') => {
            let line = format!("{package} \t {file}");
            database::add_lines(machine.system()?, "/var/lib/ucf/registry", [line]).map(|()| SUCCESS)
        }
        _ => bail!("no such command is known"),
    }
}

fn compare_versions(left: &str, operator: &str, right: &str) -> Result<u8> {
    // An empty version is the earliest of all, or with `-nl` the latest.
    let (operator, none_is_latest) = operator.strip_suffix("-nl").map_or((operator, false), |plain| (plain, true));
    let by_absence = right.is_empty().cmp(&left.is_empty());
    let order = (if none_is_latest { by_absence.reverse() } else { by_absence }).then(version::compare(left, right));
    condition::holds(order, operator).map(status)
}

fn forget_init_script(machine: &mut Machine, name: &str) -> Result<u8> {
    let tree = machine.system()?;
    for link in tree.matching(&format!("/etc/rc?.d/[SK][0-9][0-9]{}", glob::Pattern::escape(name)))? {
        tree.remove(&link);
    }
    Ok(SUCCESS)
}

fn alternatives(machine: &mut Machine, arguments: &[&str]) -> Result<u8> {
    let link = |words: &[&str]| match *words {
        ["--install" | "--slave", link, name, path] if !name.contains('/') => {
            Ok(Link { link: link.into(), name: name.into(), path: path.into() })
        }
        _ => bail!("its arguments are not known"),
    };
    let mut choices = |name: &str| machine.system()?.read_lines(&format!("{ALTERNATIVES}/{name}"));
    match *arguments {
        ["--install", generic, name, path, priority, ref rest @ ..] => {
            let (master, slaves) = (link(&["--install", generic, name, path])?, rest.chunks(4).map(link));
            let alternative =
                Alternative { master, priority: priority.parse()?, slaves: slaves.collect::<Result<_>>()? };
            machine.record(Effect::Alternative(alternative))
        }
        ["--remove", name, path] if !choices(name)?.iter().any(|choice| choice == path) => Ok(SUCCESS),
        ["--display" | "--list" | "--query" | "--remove-all", name] if choices(name)?.is_empty() => Ok(2),
        _ => bail!("only new alternatives are known"),
    }
}

fn divert(machine: &mut Machine, streams: &mut Streams, arguments: &[&str]) -> Result<u8> {
    let options = Options::parse(arguments, "quiet add remove rename no-rename package= divert= truename listpackage")?;
    let [path] = options.operands[..] else { bail!("it has no one path") };
    if options.has("truename") || options.has("listpackage") {
        let found = database::diversions(machine.system()?)?.remove(path);
        return streams.print(&match (found, options.has("truename")) {
            (Some(diversion), true) => format!("{}\n", diversion.to),
            (Some(diversion), false) => format!("{}\n", diversion.package),
            (None, true) => format!("{path}\n"),
            (None, false) => String::new(),
        });
    }
    let to = options.get("divert").context("it names no other path")?;
    // The diversions that guard files moved into /usr rename nothing, and no package ships their paths.
    let is_guard = to.ends_with(".usr-is-merged") && !options.has("rename");
    let (path, to) = (path.to_owned(), to.to_owned());
    match options.has("remove") {
        true if is_guard => machine.record(Effect::Undivert(path)),
        true if !database::diversions(machine.system()?)?.contains_key(&path) => Ok(SUCCESS),
        false if is_guard => machine.record(Effect::Divert { path, to }),
        false if machine.is_preinst && options.has("rename") => machine.record(Effect::MoveAside { path, to }),
        _ => bail!("only a preinst's diversions are known"),
    }
}

fn ucf(machine: &mut Machine, arguments: &[&str]) -> Result<u8> {
    let options = Options::parse(arguments, "three-way debconf-ok sum-file= src-dir,s=")?;
    let [from, to] = options.operands[..] else { bail!("its arguments are not known") };
    let (from, to) = (machine.opened(from)?, machine.absolute(to)?);
    let tree = machine.system()?;
    ensure!(tree.file(&from).is_some() && tree.entry(&to).is_none(), "only a new file is known");
    machine.record(Effect::Ucf { from, to })
}
