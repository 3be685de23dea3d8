//! The commands that set a file's mode and owner.

use anyhow::{Context, Result, bail, ensure};

use super::options::Options;
use crate::debian::script::machine::{FAILURE, Machine, SUCCESS, status};
use crate::tree::{Entry, Kind};

const OVERRIDES: &str = "/var/lib/dpkg/statoverride";
const SET_IDS: u32 = 0o6000;
/// In the order of their numbers, as far as packages use them.
const CAPABILITIES: &str = "chown dac_override dac_read_search fowner fsetid kill setgid setuid setpcap linux_immutable \
    net_bind_service net_broadcast net_admin net_raw ipc_lock ipc_owner sys_module sys_rawio sys_chroot sys_ptrace \
    sys_pacct sys_admin sys_boot sys_nice sys_resource sys_time";

pub fn run(machine: &mut Machine, name: &str, arguments: &[&str]) -> Result<u8> {
    if name == "dpkg-statoverride" {
        return statoverride(machine, &Options::parse(arguments, "list add remove update quiet force-all,force")?);
    }
    let options = Options::parse(arguments, "R,recursive h,no-dereference f,quiet,silent")?;
    let (setting, paths) = options.operands.split_first().context("it has no operand")?;
    let (user, group) = match name {
        "chown" => setting.split_once(':').map_or((*setting, None), |(user, group)| (user, Some(group))),
        "chgrp" => ("", Some(*setting)),
        _ => ("", None),
    };
    let (accounts, umask) = (machine.accounts()?, machine.umask);
    let uid = (!user.is_empty()).then(|| accounts.uid(user));
    let gid = group.map(|group| if group.is_empty() { accounts.primary_gid(user) } else { accounts.gid(group) });
    if uid == Some(None) || gid == Some(None) {
        return Ok(FAILURE);
    }
    let mut code = SUCCESS;
    for path in paths {
        let path = if options.has("h") { machine.absolute(path)? } else { machine.opened(path)? };
        let tree = machine.system()?;
        let below = tree.below(&path).filter(|_| options.has("R")).map(|(path, _)| path.to_owned());
        for path in Vec::from_iter([path.clone()].into_iter().chain(below)) {
            let Some(entry) = tree.entry_mut(&path) else {
                code = FAILURE;
                continue;
            };
            let before = entry.clone();
            match (name, &entry.kind) {
                ("chmod", Kind::Symlink(_)) => {}
                ("chmod", _) => entry.mode = mode(entry, setting, umask)?,
                (_, kind) => {
                    // The kernel takes these bits from a program that changes hands.
                    entry.mode &= if matches!(kind, Kind::File(_)) { !SET_IDS } else { !0 };
                    (entry.uid, entry.gid) = (uid.flatten().unwrap_or(entry.uid), gid.flatten().unwrap_or(entry.gid));
                }
            }
            ensure!(
                *entry == before || !entry.as_file().is_some_and(|file| file.hard_linked),
                "{path} has other names"
            );
        }
    }
    Ok(code)
}

/// The mode that chmod(1) gives an entry.
pub fn mode(entry: &Entry, written: &str, umask: u32) -> Result<u32> {
    // A directory keeps these bits unless they are named.
    let kept = if entry.is_directory() { SET_IDS } else { 0 };
    if let Ok(number @ ..=0o7777) = u32::from_str_radix(written, 8) {
        return Ok(number | if written.len() < 5 { entry.mode & kept } else { 0 });
    }
    let mut mode = entry.mode;
    for clause in written.split(',') {
        let (who, change) = clause.split_at(clause.find(['+', '-', '=']).context("its mode is not known")?);
        let (operator, what) = change.split_at(1);
        let bits = |letters: &str, known: &[(char, u32)]| {
            let bits_of = |letter| known.iter().find(|(name, _)| *name == letter).map(|(_, bits)| bits);
            letters.chars().try_fold(0, |all, letter| Some(all | bits_of(letter)?)).context("its mode is not known")
        };
        let whose = bits(who, &[('u', 0o4700), ('g', 0o2070), ('o', 0o1007), ('a', 0o7777)])?;
        let search = if entry.is_directory() || mode & 0o111 != 0 { 0o111 } else { 0 };
        let rights = [('r', 0o444), ('w', 0o222), ('x', 0o111), ('X', search), ('s', SET_IDS), ('t', 0o1000)];
        let named = bits(what, &rights)? & if who.is_empty() { !umask } else { whose };
        mode = match operator {
            "+" => mode | named,
            "-" => mode & !named,
            _ => (mode & (kept | if who.is_empty() { 0 } else { !whose })) | named,
        };
    }
    Ok(mode)
}

/// setcap(8), with one clause. The attribute is the kernel's `vfs_cap_data`, in its second revision.
pub fn set_capabilities(machine: &mut Machine, written: &str, program: &str) -> Result<u8> {
    let written = written.to_ascii_lowercase();
    let (names, sets) = written.split_once(['+', '=']).context("it has no sets")?;
    let number = |name: &str| CAPABILITIES.split(' ').position(|known| name.strip_prefix("cap_") == Some(known));
    let mask = names.split(',').try_fold(0_u32, |mask, name| Some(mask | 1 << number(name)?));
    let mask = mask.filter(|_| sets.chars().all(|set| "eip".contains(set))).context("a capability is not known")?;
    let within = |set: char| if sets.contains(set) { mask } else { 0 };
    let words = [0x0200_0000 | u32::from(sets.contains('e')), within('p'), within('i'), 0, 0];
    let path = machine.absolute(program)?;
    let entry =
        machine.system()?.entry_mut(&path).filter(|entry| entry.as_file().is_some_and(|file| !file.hard_linked));
    let attributes = &mut entry.context("it is not given a plain file")?.xattrs;
    attributes.insert("security.capability".to_owned(), words.map(u32::to_le_bytes).concat());
    Ok(SUCCESS)
}

fn statoverride(machine: &mut Machine, options: &Options) -> Result<u8> {
    let mut lines = machine.system()?.read_lines(OVERRIDES)?;
    let position = |path: &str| lines.iter().position(|line| line.splitn(4, ' ').nth(3) == Some(path));
    match options.operands[..] {
        [path] if options.has("list") && position(path).is_none() => return Ok(FAILURE),
        [path] if options.has("remove") && position(path).is_none() => return Ok(status(options.has("force-all"))),
        [user, group, mode, path] if options.has("add") && position(path).is_none() => {
            lines.push(format!("{user} {group} {:o} {path}", u32::from_str_radix(mode, 8)?));
            let accounts = machine.accounts()?;
            ensure!(accounts.uid(user).and(accounts.gid(group)).is_some(), "its owner does not exist");
            let exists = machine.system()?.exists(path);
            // dpkg applies an override to a file that it unpacks later.
            ensure!(exists || !machine.is_preinst, "its file is not unpacked yet");
            if options.has("update") && exists {
                run(machine, "chown", &[&format!("{user}:{group}"), path])?;
                run(machine, "chmod", &[&format!("0{mode:0>4}"), path])?;
            }
        }
        _ => bail!("only new overrides are known"),
    }
    machine.system()?.write_lines(OVERRIDES, &lines).map(|()| SUCCESS)
}
