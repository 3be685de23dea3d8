//! Users and groups: `/etc/passwd`, `/etc/group` and their shadows.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};

use crate::tree::{CONSTANT_TIME, Tree};

const SYSTEM_IDS: RangeInclusive<u32> = 100..=999;
pub const NO_LOGIN: &str = "/usr/sbin/nologin";
pub const NO_GROUP: u32 = 65534;
/// The day of every password's last change.
const DAY: u64 = CONSTANT_TIME / 86_400;

/// adduser counts up through the system ids, and useradd and systemd-sysusers down. People get ids from 1000.
#[derive(Clone, Copy)]
pub enum Counting {
    Up,
    Down,
    People,
}

pub struct User<'a> {
    pub name: &'a str,
    pub uid: u32,
    pub gid: u32,
    pub comment: &'a str,
    pub home: &'a str,
    pub shell: &'a str,
    /// `!` locks the account, and `*` allows a login by key.
    pub password: &'a str,
}

pub struct Accounts {
    users: Table,
    groups: Table,
    shadow: Table,
    group_shadow: Table,
}

/// Lines of fields with colons between them. The first field is a name.
struct Table(Vec<String>);

impl Table {
    fn number(&self, name: &str, at: usize) -> Option<u32> {
        self.0.iter().find(|line| line.split(':').next() == Some(name))?.split(':').nth(at)?.parse().ok()
    }

    fn id(&self, name: &str) -> Option<u32> {
        self.number(name, 2)
    }

    fn name_of(&self, id: u32) -> Option<&str> {
        let line = self.0.iter().find(|line| line.split(':').nth(2).and_then(|field| field.parse().ok()) == Some(id));
        line?.split(':').next()
    }

    fn uses(&self, id: u32) -> bool {
        self.name_of(id).is_some()
    }

    /// Adds to the last field, which lists a group's members.
    fn add_member(&mut self, group: &str, user: &str) {
        for line in self.0.iter_mut().filter(|line| line.split(':').next() == Some(group)) {
            let members = line.rsplit(':').next().unwrap_or_default();
            if !members.split(',').any(|member| member == user) {
                line.extend([if members.is_empty() { "" } else { "," }, user]);
            }
        }
    }

    /// Starts a table and its shadow from base-passwd's master file.
    fn shadowed(master: &[String], shadow_fields: &str) -> [Self; 2] {
        let rows = master.iter().filter_map(|line| line.split_once(":*:"));
        let (public, shadow) =
            rows.map(|(name, rest)| (format!("{name}:x:{rest}"), format!("{name}:*:{shadow_fields}"))).unzip();
        [Self(public), Self(shadow)]
    }
}

impl Accounts {
    /// The tree's accounts, or else Debian's static ones, or else root and nobody.
    pub fn read(tree: &Tree) -> Result<Self> {
        let tables = |name: &str, shadow: &str, least: [&str; 2], shadow_fields: &str| {
            let existing = tree.read_lines(&format!("/etc/{name}"))?;
            if !existing.is_empty() {
                return anyhow::Ok([Table(existing), Table(tree.read_lines(shadow)?)]);
            }
            let master = tree.read_lines(&format!("/usr/share/base-passwd/{name}.master"))?;
            Ok(Table::shadowed(
                &if master.is_empty() { least.map(str::to_owned).into() } else { master },
                shadow_fields,
            ))
        };
        let least = ["root:*:0:0:root:/root:/bin/sh", "nobody:*:65534:65534:nobody:/nonexistent:/usr/sbin/nologin"];
        let [users, shadow] = tables("passwd", "/etc/shadow", least, &format!("{DAY}:0:99999:7:::"))?;
        let [groups, group_shadow] = tables("group", "/etc/gshadow", ["root:*:0:", "nogroup:*:65534:"], ":")?;
        Ok(Self { users, groups, shadow, group_shadow })
    }

    pub fn write(&self, tree: &mut Tree) -> Result<()> {
        let files = [
            ("/etc/passwd", &self.users),
            ("/etc/group", &self.groups),
            ("/etc/shadow", &self.shadow),
            ("/etc/gshadow", &self.group_shadow),
        ];
        for (path, table) in files {
            if tree.read_lines(path)? != table.0 {
                tree.write_lines(path, &table.0)?;
                if path.ends_with("shadow") {
                    self.set_access(tree, path, Some(0o640), None, Some("shadow"));
                }
            }
        }
        Ok(())
    }

    /// A number stands for itself.
    pub fn uid(&self, user: &str) -> Option<u32> {
        self.users.id(user).or_else(|| user.parse().ok())
    }

    pub fn gid(&self, group: &str) -> Option<u32> {
        self.groups.id(group).or_else(|| group.parse().ok())
    }

    pub fn primary_gid(&self, user: &str) -> Option<u32> {
        self.users.number(user, 3)
    }

    pub fn home(&self, user: &str) -> Option<&str> {
        self.users.0.iter().find(|line| line.split(':').next() == Some(user))?.split(':').nth(5)
    }

    pub fn user_name(&self, uid: u32) -> Option<&str> {
        self.users.name_of(uid)
    }

    pub fn group_name(&self, gid: u32) -> Option<&str> {
        self.groups.name_of(gid)
    }

    /// The names of the users, and those of the groups.
    pub fn names(&self) -> [Vec<&str>; 2] {
        [&self.users, &self.groups].map(|table| table.0.iter().filter_map(|line| line.split(':').next()).collect())
    }

    /// Changes what is given and known, of a path that exists.
    pub fn set_access(&self, tree: &mut Tree, path: &str, mode: Option<u32>, user: Option<&str>, group: Option<&str>) {
        let Some(entry) = tree.entry_mut(path) else { return };
        entry.mode = mode.unwrap_or(entry.mode);
        entry.uid = user.and_then(|name| self.uid(name)).unwrap_or(entry.uid);
        entry.gid = group.and_then(|name| self.gid(name)).unwrap_or(entry.gid);
    }

    /// An id that no user and no group has.
    pub fn free_id(&self, counting: Counting) -> Result<u32> {
        let is_free = |id: &u32| !self.users.uses(*id) && !self.groups.uses(*id);
        let found = match counting {
            Counting::Up => SYSTEM_IDS.into_iter().find(is_free),
            Counting::Down => SYSTEM_IDS.rev().find(is_free),
            Counting::People => (1000..60_000).find(is_free),
        };
        found.context("no id is free")
    }

    pub fn add_user(&mut self, User { name, uid, gid, comment, home, shell, password }: &User) -> Result<()> {
        if let Some(other) = self.users.name_of(*uid) {
            bail!("the uid {uid} is that of the user {other}");
        }
        self.users.0.push(format!("{name}:x:{uid}:{gid}:{comment}:{home}:{shell}"));
        self.shadow.0.push(format!("{name}:{password}:{DAY}::::::"));
        Ok(())
    }

    /// Sets those of a user's group id, comment, home and shell that are given.
    pub fn change_user(&mut self, name: &str, changes: [Option<&str>; 4]) {
        for line in self.users.0.iter_mut().filter(|line| line.split(':').next() == Some(name)) {
            let changes = [None; 3].into_iter().chain(changes);
            *line = Vec::from_iter(line.split(':').zip(changes).map(|(old, new)| new.unwrap_or(old))).join(":");
        }
    }

    pub fn add_group(&mut self, name: &str, id: u32) -> Result<()> {
        if self.groups.uses(id) || self.groups.id(name).is_some() {
            bail!("a group has the name {name} or the gid {id} already");
        }
        self.groups.0.push(format!("{name}:x:{id}:"));
        self.group_shadow.0.push(format!("{name}:!::"));
        Ok(())
    }

    pub fn add_member(&mut self, group: &str, user: &str) {
        self.groups.add_member(group, user);
        self.group_shadow.add_member(group, user);
    }

    /// Does the work of `adduser --system --no-create-home`.
    pub fn add_system_user(&mut self, name: &str, home: &str) -> Result<()> {
        if self.users.id(name).is_some() {
            return Ok(());
        }
        let uid = SYSTEM_IDS.into_iter().find(|id| !self.users.uses(*id)).context("no system user id is free")?;
        self.add_user(&User { name, uid, gid: NO_GROUP, comment: "", home, shell: NO_LOGIN, password: "!" })
    }

    /// Does the work of `addgroup --system`.
    pub fn add_system_group(&mut self, name: &str) -> Result<()> {
        if self.groups.id(name).is_some() {
            return Ok(());
        }
        let id = SYSTEM_IDS.into_iter().find(|id| !self.groups.uses(*id)).context("no system group id is free")?;
        self.add_group(name, id)
    }

    /// Does the work of systemd-sysusers(8) for one file: groups, then users, then memberships.
    pub fn add_sysusers(&mut self, rows: &[Vec<String>]) -> Result<()> {
        for kind in ["g", "u", "m"] {
            for row in rows {
                let field = |at: usize| row.get(at).map(String::as_str).filter(|field| *field != "-");
                let (Some(name), true) = (field(1), field(0).is_some_and(|it| it.starts_with(kind))) else { continue };
                match kind {
                    "g" => drop(self.declare_group(name, field(2).and_then(|id| id.parse().ok()))?),
                    "u" => self.declare_user(name, field)?,
                    _ => self.declare_member(field(2).unwrap_or(name), name)?,
                }
            }
        }
        Ok(())
    }

    fn declare_group(&mut self, name: &str, wanted: Option<u32>) -> Result<u32> {
        if let Some(id) = self.groups.id(name) {
            return Ok(id);
        }
        let id = wanted.filter(|id| !self.groups.uses(*id)).map_or_else(|| self.free_id(Counting::Down), Ok)?;
        self.groups.0.push(format!("{name}:x:{id}:"));
        self.group_shadow.0.push(format!("{name}:!*::"));
        Ok(id)
    }

    fn declare_user<'a>(&mut self, name: &str, field: impl Fn(usize) -> Option<&'a str>) -> Result<()> {
        if self.users.id(name).is_some() {
            return Ok(());
        }
        let ids = field(2).unwrap_or("-");
        let (wanted, group) = ids.split_once(':').unwrap_or((ids, name));
        let wanted: Option<u32> = wanted.parse().ok();
        let gid = group.parse().or_else(|_| self.declare_group(group, wanted))?;
        let like_its_group = (group == name).then_some(gid);
        let uid = wanted
            .or(like_its_group)
            .filter(|id| !self.users.uses(*id))
            .map_or_else(|| self.free_id(Counting::Down), Ok)?;
        let (comment, home, shell) = (field(3).unwrap_or(""), field(4).unwrap_or("/"), field(5).unwrap_or(NO_LOGIN));
        self.users.0.push(format!("{name}:x:{uid}:{gid}:{comment}:{home}:{shell}"));
        // `u!` locks the account for good, by letting it expire on the first day.
        self.shadow.0.push(format!("{name}:!*:{DAY}:::::{}:", if field(0) == Some("u!") { "1" } else { "" }));
        Ok(())
    }

    fn declare_member(&mut self, group: &str, user: &str) -> Result<()> {
        self.declare_group(group, None)?;
        self.declare_user(user, |_| None)?;
        self.add_member(group, user);
        Ok(())
    }
}
