//! The links and the database of update-alternatives(1).

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::debian::effect::{Alternative, Link};
use crate::tree::{Kind, Tree, path};

const DATABASE: &str = "/var/lib/dpkg/alternatives";
const LINKS: &str = "/etc/alternatives";
/// Above all of Debian's, so that `update-alternatives --auto` keeps the selection too.
const SELECTED_PRIORITY: i32 = 1000;

#[derive(Default)]
struct Group {
    manual: bool,
    link: String,
    /// The link of each slave, by its name.
    slaves: BTreeMap<String, String>,
    /// By path.
    choices: BTreeMap<String, Choice>,
}

struct Choice {
    priority: i32,
    /// The path of each slave, by its name.
    slaves: BTreeMap<String, String>,
}

pub fn install(tree: &mut Tree, alternative: &Alternative) -> Result<()> {
    let name = &alternative.master.name;
    let mut group = Group::read(tree, name)?;
    group.add(alternative);
    let selected = selected(tree, name).filter(|_| group.manual);
    group.write(tree, name, selected)
}

/// Registers `path` as a choice for `name`, and selects it. `slaves` are names with their paths.
pub fn select_alternative(tree: &mut Tree, name: &str, path: &str, slaves: &[(&str, &str)]) -> Result<()> {
    let mut group = Group::read(tree, name)?;
    let link = |name: &str, known: Option<&String>, target: &str| Link {
        link: known.filter(|link| !link.is_empty()).cloned().unwrap_or_else(|| path::join(path::parent(path), name)),
        name: name.to_owned(),
        path: target.to_owned(),
    };
    let slaves = slaves.iter().map(|(name, target)| link(name, group.slaves.get(*name), target)).collect();
    let alternative = Alternative { master: link(name, Some(&group.link), path), priority: SELECTED_PRIORITY, slaves };
    // Unlike a package, the caller means to replace a real file of that name.
    for link in alternative.slaves.iter().chain([&alternative.master]).filter(|link| link.link != link.path) {
        tree.remove(&link.link);
    }
    group.add(&alternative);
    group.manual = true;
    group.write(tree, name, Some(path.to_owned()))
}

/// Drops the choices whose files are gone.
pub fn prune(tree: &mut Tree) -> Result<()> {
    for name in tree.children(DATABASE).map(|(path, _)| path::name(path).to_owned()).collect::<Vec<_>>() {
        let mut group = Group::read(tree, &name)?;
        let count = group.choices.len();
        group.choices.retain(|path, _| tree.exists(path) || path.starts_with("/usr/share/man/"));
        if group.choices.len() < count {
            let selected = selected(tree, &name).filter(|path| group.manual && group.choices.contains_key(path));
            group.manual = selected.is_some();
            group.write(tree, &name, selected)?;
        }
    }
    Ok(())
}

fn selected(tree: &Tree, name: &str) -> Option<String> {
    match &tree.entry(&path::join(LINKS, name))?.kind {
        Kind::Symlink(target) => Some(target.clone()),
        _ => None,
    }
}

impl Group {
    fn read(tree: &Tree, name: &str) -> Result<Self> {
        let path = path::join(DATABASE, name);
        let Some(text) = tree.read_text(&path)? else { return Ok(Self::default()) };
        Self::parse(&text).with_context(|| format!("the image's {path} is malformed"))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().map(str::to_owned);
        let mut group = Self { manual: lines.next()? == "manual", link: lines.next()?, ..Self::default() };
        let mut names = Vec::new();
        while let Some(name) = lines.next().filter(|line| !line.is_empty()) {
            group.slaves.insert(name.clone(), lines.next()?);
            names.push(name);
        }
        while let Some(path) = lines.next().filter(|line| !line.is_empty()) {
            let priority = lines.next()?.parse().ok()?;
            let slaves = names.iter().cloned().zip(lines.by_ref()).filter(|(_, path)| !path.is_empty()).collect();
            group.choices.insert(path, Choice { priority, slaves });
        }
        Some(group)
    }

    fn add(&mut self, Alternative { master, priority, slaves }: &Alternative) {
        self.link.clone_from(&master.link);
        self.slaves.extend(slaves.iter().map(|slave| (slave.name.clone(), slave.link.clone())));
        let slaves = slaves.iter().map(|slave| (slave.name.clone(), slave.path.clone())).collect();
        self.choices.insert(master.path.clone(), Choice { priority: *priority, slaves });
    }

    /// Points the links at `selected`, or else at the best choice, and records the group.
    fn write(&self, tree: &mut Tree, name: &str, selected: Option<String>) -> Result<()> {
        let current = self::selected(tree, name);
        let best = self.choices.iter().max_by_key(|(path, choice)| (choice.priority, Some(*path) == current.as_ref()));
        let target = selected.or_else(|| best.map(|(path, _)| path.clone()));
        let choice = target.as_ref().and_then(|path| self.choices.get(path));
        point(tree, name, &self.link, target.as_ref())?;
        for (slave, link) in &self.slaves {
            point(tree, slave, link, choice.and_then(|choice| choice.slaves.get(slave)))?;
        }

        let path = path::join(DATABASE, name);
        if self.choices.is_empty() {
            tree.remove(&path);
            return Ok(());
        }
        let mut lines = vec![(if self.manual { "manual" } else { "auto" }).to_owned(), self.link.clone()];
        lines.extend(self.slaves.iter().flat_map(|(name, link)| [name.clone(), link.clone()]));
        lines.push(String::new());
        for (path, choice) in &self.choices {
            lines.extend([path.clone(), choice.priority.to_string()]);
            lines.extend(self.slaves.keys().map(|slave| choice.slaves.get(slave).cloned().unwrap_or_default()));
        }
        lines.push(String::new());
        tree.write_lines(&path, &lines)
    }
}

/// Makes `link` lead to `target` through /etc/alternatives. Manual pages are left out, so they get no links.
fn point(tree: &mut Tree, name: &str, link: &str, target: Option<&String>) -> Result<()> {
    let middle = path::join(LINKS, name);
    let is_free = tree.entry(link).is_none_or(|entry| matches!(entry.kind, Kind::Symlink(_)));
    match target.filter(|target| !target.starts_with("/usr/share/man/") || tree.exists(target)) {
        Some(target) => {
            tree.symlink(&middle, target)?;
            if is_free { tree.symlink(link, &middle) } else { Ok(()) }
        }
        None => {
            if tree.remove(&middle) && is_free {
                tree.remove(link);
            }
            Ok(())
        }
    }
}
