//! Enables and masks services by making the links that systemctl and update-rc.d would make.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::support::error::fail;
use crate::support::text;
use crate::tree::{Kind, Tree, path, pattern};

const LOCAL: &str = "/etc/systemd/system";
/// In the order in which systemd prefers them.
pub const UNIT_DIRECTORIES: [&str; 4] =
    [LOCAL, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];
/// Where one kind of service manager has its units, local ones first, and where deb-systemd-helper keeps its records.
pub struct Manager {
    directories: [&'static str; 4],
    helper_state: &'static str,
}

pub const SYSTEM: Manager =
    Manager { directories: UNIT_DIRECTORIES, helper_state: "/var/lib/systemd/deb-systemd-helper-enabled" };
pub const USERS: Manager = Manager {
    directories: ["/etc/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user", "/lib/systemd/user"],
    helper_state: "/var/lib/systemd/deb-systemd-user-helper-enabled",
};

/// Enables a unit by its `[Install]` section, and unmasks it.
pub fn enable_unit(tree: &mut Tree, unit: &str) -> Result<()> {
    let unit = &full_name(unit)?;
    if is_masked(tree, unit) {
        tree.remove(&path::join(LOCAL, unit));
    }
    if unit_file(tree, unit).is_none() {
        let known =
            UNIT_DIRECTORIES.iter().flat_map(|directory| tree.children(directory)).map(|(path, _)| path::name(path));
        let advice = text::did_you_mean(unit, known, "add its package, or its file with [[files]]");
        fail!("cannot enable {unit}: the image has no such unit", hint = "{advice}");
    }
    let links = links(tree, &SYSTEM, unit)?;
    if links.is_empty() {
        let bytes = unit_file(tree, unit).map(|file| tree.read(&file)).transpose()?.flatten().unwrap_or_default();
        if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            fail!("cannot enable {unit}: it is UTF-16, which systemd does not read", hint = "save it as UTF-8");
        }
        fail!(
            "cannot enable {unit}: it has no [Install] section",
            hint = "give it one, with `WantedBy=multi-user.target`"
        );
    }
    make_links(tree, LOCAL, &links)
}

/// Keeps a unit from starting at boot. It can still be started on demand, by any of its names.
pub fn disable_unit(tree: &mut Tree, unit: &str) -> Result<()> {
    for link in links(tree, &SYSTEM, unit)?.keys().filter(|link| link.contains('/')) {
        tree.remove(&path::join(LOCAL, link));
    }
    Ok(())
}

pub fn mask_unit(tree: &mut Tree, unit: &str) -> Result<()> {
    tree.symlink(&path::join(LOCAL, &full_name(unit)?), "/dev/null")
}

pub fn enable_if_present(tree: &mut Tree, unit: &str) -> Result<()> {
    make_links(tree, LOCAL, &links(tree, &SYSTEM, unit)?)
}

/// Does the work of deb-systemd-helper(1), whose records let a later upgrade tell what the user has disabled.
pub fn register(tree: &mut Tree, manager: &Manager, unit: &str, enable: bool) -> Result<()> {
    let (links, Manager { directories: [local, ..], helper_state }) = (links(tree, manager, unit)?, manager);
    let record: Vec<String> = links.keys().map(|link| path::join(local, link)).collect();
    tree.write_lines(&format!("{helper_state}/{unit}.dsh-also"), &record)?;
    if enable {
        links.keys().try_for_each(|link| tree.write(&path::join(helper_state, link), "", 0o644))?;
        if !is_disabled_by_preset(tree, manager, unit)? {
            make_links(tree, local, &links)?;
        }
    }
    Ok(())
}

/// The first line that matches decides, in files that are sorted by name: see systemd.preset(5).
fn is_disabled_by_preset(tree: &Tree, manager: &Manager, unit: &str) -> Result<bool> {
    // Of two files with one name, the local one counts.
    let files = manager.directories.iter().rev().flat_map(|units| tree.children(&format!("{units}-preset")));
    let by_name: BTreeMap<&str, &str> = files.map(|(file, _)| (path::name(file), file)).collect();
    for file in by_name.into_values().filter(|file| file.ends_with(".preset")) {
        for line in tree.read_lines(file)? {
            if let [action @ ("enable" | "disable" | "ignore"), units, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
                && pattern::covers(units, unit)
            {
                return Ok(action != "enable");
            }
        }
    }
    Ok(false)
}

/// Does the work of update-rc.d(8), by the script's own header.
pub fn link_init_script(tree: &mut Tree, name: &str, enable: bool) -> Result<()> {
    let header = tree.read_lines(&format!("/etc/init.d/{name}"))?;
    for (field, letter) in [("Default-Start:", if enable { 'S' } else { 'K' }), ("Default-Stop:", 'K')] {
        let levels = header.iter().find_map(|line| line.strip_prefix('#')?.trim_start().strip_prefix(field));
        for level in levels.unwrap_or_default().split_whitespace().filter(|level| level.len() == 1) {
            tree.symlink(&format!("/etc/rc{level}.d/{letter}01{name}"), &format!("../init.d/{name}"))?;
        }
    }
    Ok(())
}

/// As with systemctl, a name without a type is a service's.
fn full_name(unit: &str) -> Result<String> {
    if !is_unit_name(unit) {
        fail!("`{}` is not the name of a unit", unit.escape_debug(), hint = "write, for example, `acme.service`");
    }
    Ok(if unit.contains('.') { unit.to_owned() } else { format!("{unit}.service") })
}

fn is_unit_name(name: &str) -> bool {
    !name.starts_with('.')
        && !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c))
}

pub fn is_masked(tree: &Tree, unit: &str) -> bool {
    tree.entry(&path::join(LOCAL, unit))
        .is_some_and(|entry| matches!(&entry.kind, Kind::Symlink(to) if to == "/dev/null"))
}

/// The file of a unit, or of its template.
pub fn unit_file(tree: &Tree, unit: &str) -> Option<String> {
    file_of(tree, &SYSTEM, unit)
}

fn file_of(tree: &Tree, manager: &Manager, unit: &str) -> Option<String> {
    let template = unit.split_once('@').and_then(|(stem, rest)| Some(format!("{stem}@.{}", rest.rsplit_once('.')?.1)));
    let names = [Some(unit), template.as_deref()].into_iter().flatten();
    let mut paths = names.flat_map(|name| manager.directories.map(|directory| path::join(directory, name)));
    tree.resolve(&paths.find(|path| tree.file(path).is_some())?)
}

/// The links that enable a unit, relative to the directory of local units, with their targets.
fn links(tree: &Tree, manager: &Manager, unit: &str) -> Result<BTreeMap<String, String>> {
    let (mut links, mut seen, mut pending) = (BTreeMap::new(), BTreeSet::new(), vec![unit.to_owned()]);
    while let Some(mut unit) = pending.pop() {
        let Some(file) = file_of(tree, manager, &unit).filter(|_| seen.insert(unit.clone())) else { continue };
        let settings = install_section(&tree.read_text(&file)?.unwrap_or_default());
        if !unit.contains('@') {
            // The name may be an alias.
            unit = path::name(&file).to_owned();
        } else if let Some((_, instance)) = settings.iter().find(|(key, _)| key == "DefaultInstance") {
            unit = unit.replace("@.", &format!("@{instance}."));
        }
        for (key, value) in settings {
            let link = match key.as_str() {
                "WantedBy" | "RequiredBy" | "UpheldBy" if unit.contains("@.") && !value.contains("@.") => continue,
                "WantedBy" => format!("{value}.wants/{unit}"),
                "RequiredBy" => format!("{value}.requires/{unit}"),
                "UpheldBy" => format!("{value}.upholds/{unit}"),
                "Alias" if value != unit => value,
                "Also" => {
                    pending.push(value);
                    continue;
                }
                _ => continue,
            };
            links.insert(link, file.clone());
        }
    }
    Ok(links)
}

/// The lines of a unit as systemd reads them: without a byte order mark, CRs and comments, and with continuations joined.
pub fn unit_lines(unit: &str) -> Vec<String> {
    let lines = unit.trim_start_matches('\u{feff}').lines().map(str::trim);
    let lines: Vec<&str> = lines.filter(|line| !line.starts_with(['#', ';'])).collect();
    lines.join("\n").replace("\\\n", " ").lines().map(str::to_owned).collect()
}

/// Each word of each setting, with its key.
fn install_section(unit: &str) -> Vec<(String, String)> {
    let lines = unit_lines(unit);
    let section = lines.iter().map(|line| line.trim()).skip_while(|line| *line != "[Install]").skip(1);
    let settings = section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    let words = settings.flat_map(|(key, value)| value.split_whitespace().map(move |word| (key.trim(), word)));
    words.filter(|(_, word)| is_unit_name(word)).map(|(key, word)| (key.to_owned(), word.to_owned())).collect()
}

fn make_links(tree: &mut Tree, local: &str, links: &BTreeMap<String, String>) -> Result<()> {
    for (link, target) in links {
        let link = path::join(local, link);
        if tree.entry(&link).is_none() {
            tree.symlink(&link, target)?;
        }
    }
    Ok(())
}
