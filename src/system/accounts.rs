//! Users and groups: `/etc/passwd`, `/etc/group` and their shadows.

use std::ops::RangeInclusive;

use anyhow::{Context, Result};

use crate::tree::{CONSTANT_TIME, Tree};

/// adduser counts up through these, and systemd-sysusers down.
const SYSTEM_IDS: RangeInclusive<u32> = 100..=999;
const NO_LOGIN: &str = "/usr/sbin/nologin";
const NO_GROUP: u32 = 65534;
/// The day of every password's last change.
const DAY: u64 = CONSTANT_TIME / 86_400;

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

    fn uses(&self, id: u32) -> bool {
        self.0.iter().any(|line| line.split(':').nth(2).and_then(|field| field.parse().ok()) == Some(id))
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

    /// Changes what is given and known, of a path that exists.
    pub fn set_access(&self, tree: &mut Tree, path: &str, mode: Option<u32>, user: Option<&str>, group: Option<&str>) {
        let Some(entry) = tree.entry_mut(path) else { return };
        let id = |table: &Table, name: &str| name.parse().ok().or_else(|| table.id(name));
        entry.mode = mode.unwrap_or(entry.mode);
        entry.uid = user.and_then(|name| id(&self.users, name)).unwrap_or(entry.uid);
        entry.gid = group.and_then(|name| id(&self.groups, name)).unwrap_or(entry.gid);
    }

    /// Does the work of `adduser --system --no-create-home`.
    pub fn add_system_user(&mut self, name: &str, home: &str) -> Result<()> {
        if self.users.id(name).is_none() {
            let id = SYSTEM_IDS.into_iter().find(|id| !self.users.uses(*id)).context("no system user id is free")?;
            self.users.0.push(format!("{name}:x:{id}:{NO_GROUP}::{home}:{NO_LOGIN}"));
            self.shadow.0.push(format!("{name}:!:{DAY}::::::"));
        }
        Ok(())
    }

    /// Does the work of `addgroup --system`.
    pub fn add_system_group(&mut self, name: &str) -> Result<()> {
        if self.groups.id(name).is_none() {
            let id = SYSTEM_IDS.into_iter().find(|id| !self.groups.uses(*id)).context("no system group id is free")?;
            self.groups.0.push(format!("{name}:x:{id}:"));
            self.group_shadow.0.push(format!("{name}:!::"));
        }
        Ok(())
    }

    /// Does the work of systemd-sysusers(8) for one file: groups, then users, then memberships.
    pub fn add_sysusers(&mut self, rows: &[Vec<String>]) -> Result<()> {
        for kind in ["g", "u", "m"] {
            for row in rows {
                let field = |at: usize| row.get(at).map(String::as_str).filter(|field| *field != "-");
                let (Some(name), true) = (field(1), field(0).is_some_and(|it| it.starts_with(kind))) else { continue };
                match kind {
                    "g" => drop(self.add_group(name, field(2).and_then(|id| id.parse().ok()))?),
                    "u" => self.add_user(name, field)?,
                    _ => self.add_member(field(2).unwrap_or(name), name)?,
                }
            }
        }
        Ok(())
    }

    fn free_id(&self) -> Result<u32> {
        SYSTEM_IDS.rev().find(|id| !self.users.uses(*id) && !self.groups.uses(*id)).context("no system id is free")
    }

    fn add_group(&mut self, name: &str, wanted: Option<u32>) -> Result<u32> {
        if let Some(id) = self.groups.id(name) {
            return Ok(id);
        }
        let id = wanted.filter(|id| !self.groups.uses(*id)).map_or_else(|| self.free_id(), Ok)?;
        self.groups.0.push(format!("{name}:x:{id}:"));
        self.group_shadow.0.push(format!("{name}:!*::"));
        Ok(id)
    }

    fn add_user<'a>(&mut self, name: &str, field: impl Fn(usize) -> Option<&'a str>) -> Result<()> {
        if self.users.id(name).is_some() {
            return Ok(());
        }
        let ids = field(2).unwrap_or("-");
        let (wanted, group) = ids.split_once(':').unwrap_or((ids, name));
        let wanted: Option<u32> = wanted.parse().ok();
        let gid = group.parse().or_else(|_| self.add_group(group, wanted))?;
        let like_its_group = (group == name).then_some(gid);
        let uid = wanted.or(like_its_group).filter(|id| !self.users.uses(*id)).map_or_else(|| self.free_id(), Ok)?;
        let (comment, home, shell) = (field(3).unwrap_or(""), field(4).unwrap_or("/"), field(5).unwrap_or(NO_LOGIN));
        self.users.0.push(format!("{name}:x:{uid}:{gid}:{comment}:{home}:{shell}"));
        // `u!` locks the account for good, by letting it expire on the first day.
        self.shadow.0.push(format!("{name}:!*:{DAY}:::::{}:", if field(0) == Some("u!") { "1" } else { "" }));
        Ok(())
    }

    fn add_member(&mut self, group: &str, user: &str) -> Result<()> {
        self.add_group(group, None)?;
        self.add_user(user, |_| None)?;
        self.groups.add_member(group, user);
        self.group_shadow.add_member(group, user);
        Ok(())
    }
}
