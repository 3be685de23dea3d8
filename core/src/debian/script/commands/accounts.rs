//! The commands that add and look up system users and groups.

use anyhow::{Context, Result, bail, ensure};

use super::options::Options;
use super::{access, files};
use crate::debian::script::machine::{FAILURE, Machine, SUCCESS, Streams};
use crate::system::accounts::{Accounts, Counting, NO_GROUP, NO_LOGIN, User};

/// What getent, and what useradd and groupadd, exit with.
const NOT_FOUND: u8 = 2;
const NAME_TAKEN: u8 = 9;

pub fn look_up(machine: &mut Machine, streams: &mut Streams, command: &[&str]) -> Result<u8> {
    let accounts = machine.accounts()?;
    let (found, otherwise) = match *command {
        ["getent", table @ ("passwd" | "group"), ref keys @ ..] => {
            let lines = machine.system()?.read_lines(&format!("/etc/{table}"))?;
            let is_wanted = |line: &String| {
                keys.is_empty() || line.split(':').step_by(2).take(2).any(|field| keys.contains(&field))
            };
            (lines.into_iter().filter(is_wanted).reduce(|all, line| format!("{all}\n{line}")), NOT_FOUND)
        }
        ["id", "-u"] => (Some("0".to_owned()), FAILURE),
        ["id", "-u", user] => (accounts.uid(user).map(|id| id.to_string()), FAILURE),
        ["id", "-g", user] => (accounts.primary_gid(user).map(|id| id.to_string()), FAILURE),
        ["id", user] => (accounts.uid(user).map(|id| format!("uid={id}({user})")), FAILURE),
        _ => bail!("its arguments are not known"),
    };
    found.map_or(Ok(otherwise), |text| streams.print(&format!("{text}\n")))
}

pub fn change(machine: &mut Machine, name: &str, arguments: &[&str]) -> Result<u8> {
    let known = match name {
        "adduser" | "addgroup" => {
            "system quiet,q group ingroup= gid= uid= home= no-create-home shell= comment,gecos= disabled-password \
             disabled-login force-badname,allow-bad-names,allow-badname,allow-all-names"
        }
        "groupadd" => "system,r gid,g= force,f",
        "useradd" => {
            "system,r uid,u= ingroup,gid,g= groups,G= comment,c= home,home-dir,d= shell,s= no-create-home,M \
             user-group,U"
        }
        _ => "ingroup,gid,g= groups,G= append,a comment,c= home,d= shell,s= unlock,U expiredate,e=",
    };
    let (options, mut accounts) = (Options::parse(arguments, known)?, machine.accounts()?);
    let is_system = options.has("system");
    let code = match (name, &options.operands[..]) {
        ("adduser" | "addgroup", [user, group]) => join(&mut accounts, user, group),
        ("usermod", [user]) => modify(&mut accounts, &options, user)?,
        ("addgroup" | "groupadd", [group]) if is_system && accounts.gid(group).is_some() => {
            if name == "groupadd" && !options.has("force") { NAME_TAKEN } else { SUCCESS }
        }
        ("addgroup" | "groupadd", [group]) if is_system => {
            let counting = if name == "addgroup" { Counting::Up } else { Counting::Down };
            let id = options.get("gid").map_or_else(|| accounts.free_id(counting), |id| Ok(id.parse()?))?;
            accounts.add_group(group, id).map(|()| SUCCESS)?
        }
        (_, [user]) if is_system && accounts.uid(user).is_some() => {
            if name == "useradd" {
                NAME_TAKEN
            } else {
                SUCCESS
            }
        }
        (_, [user]) if is_system => return add_user(machine, accounts, &options, user, name == "adduser"),
        _ => bail!("only system accounts are known"),
    };
    accounts.write(machine.system()?).map(|()| code)
}

fn add_user(
    machine: &mut Machine,
    mut accounts: Accounts,
    options: &Options,
    name: &str,
    is_adduser: bool,
) -> Result<u8> {
    let counting = if is_adduser { Counting::Up } else { Counting::Down };
    let uid = options.get("uid").map_or_else(|| accounts.free_id(counting), |id| Ok(id.parse()?))?;
    let gid = match options.get("ingroup").or(options.get("gid")) {
        Some(group) => accounts.gid(group).context("its group does not exist")?,
        None if is_adduser && !options.has("group") => NO_GROUP,
        None => match accounts.gid(name) {
            Some(gid) if is_adduser => gid,
            _ => accounts.add_group(name, uid).map(|()| uid)?,
        },
    };
    let (usual_home, usual_shell) =
        if is_adduser { ("/nonexistent".to_owned(), NO_LOGIN) } else { (format!("/home/{name}"), "/bin/sh") };
    let (home, shell) = (options.get("home").unwrap_or(&usual_home), options.get("shell").unwrap_or(usual_shell));
    let comment = options.get("comment").unwrap_or_default();
    accounts.add_user(&User { name, uid, gid, comment, home, shell, password: "!" })?;
    let code = options.get("groups").map_or(SUCCESS, |groups| join(&mut accounts, name, groups));
    accounts.write(machine.system()?)?;
    if is_adduser && !options.has("no-create-home") && !home.starts_with("/nonexistent") {
        let home = machine.absolute(home)?;
        if !machine.system()?.exists(&home) {
            files::make_directory(machine, &home, true, Some("755"))?;
            access::run(machine, "chown", &[&format!("{uid}:{gid}"), &home])?;
        }
    }
    Ok(code)
}

fn join(accounts: &mut Accounts, user: &str, groups: &str) -> u8 {
    if accounts.uid(user).is_none() || groups.split(',').any(|group| accounts.gid(group).is_none()) {
        return FAILURE;
    }
    groups.split(',').for_each(|group| accounts.add_member(group, user));
    SUCCESS
}

/// `--unlock` does nothing to an account without a password.
fn modify(accounts: &mut Accounts, options: &Options, user: &str) -> Result<u8> {
    ensure!(accounts.uid(user).is_some(), "the user does not exist");
    ensure!(options.get("expiredate").is_none_or(str::is_empty), "the account would expire");
    ensure!(options.has("groups") == options.has("append"), "it replaces the user's groups");
    let gid =
        options.get("ingroup").map(|group| accounts.gid(group).context("its group does not exist")).transpose()?;
    let gid = gid.map(|gid| gid.to_string());
    accounts.change_user(user, [gid.as_deref(), options.get("comment"), options.get("home"), options.get("shell")]);
    Ok(options.get("groups").map_or(SUCCESS, |groups| join(accounts, user, groups)))
}
