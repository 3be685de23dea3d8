//! The units that systemd starts point at files that exist.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::debian::{UNIT_DIRECTORIES, is_masked, unit_file};
use crate::tree::{Tree, path};

const COMMAND_KEYS: [&str; 4] = ["ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost"];
const NOT_ENABLED: &str = "not enabled";
/// What a running node fills.
const MADE_AT_RUN_TIME: [&str; 3] = ["/run/", "/tmp/", "/var/"];

/// The units that every boot reaches.
const ALWAYS_STARTED: [&str; 6] =
    ["basic.target", "containerd.service", "default.target", "kubelet.service", "multi-user.target", "sysinit.target"];
/// With one of these, a unit's files are looked for in other places than ours.
const RELOCATING_KEYS: [&str; 5] = ["BindPaths", "BindReadOnlyPaths", "ExecSearchPath", "RootDirectory", "RootImage"];

/// Each key's values, after resets and drop-ins, with the file that gave each.
type Settings = BTreeMap<String, Vec<(String, String)>>;

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let tree = node.tree;
    let links = tree.below(UNIT_DIRECTORIES[0]).map(|(path, _)| path);
    let enabled =
        links.filter(|link| [".wants", ".requires"].iter().any(|suffix| path::parent(link).ends_with(suffix)));
    let mut enabled: Vec<&str> = enabled.collect();
    // Of several links to one unit, the last is kept.
    enabled.sort_by_key(|link| is_always_followed(link));
    let mut enabled: BTreeMap<&str, &str> = enabled.into_iter().map(|link| (path::name(link), link)).collect();
    let mut findings = Vec::new();

    let essential = if node.is_base { &["containerd.service"][..] } else { &["containerd.service", "kubelet.service"] };
    for unit in essential {
        let wanted_by_package =
            tree.entry(&format!("/usr/lib/systemd/system/multi-user.target.wants/{unit}")).is_some();
        let state = match unit_file(tree, unit) {
            _ if is_masked(tree, unit) => "masked",
            None => "missing",
            Some(_) if !enabled.contains_key(unit) && !wanted_by_package => NOT_ENABLED,
            Some(_) => continue,
        };
        let finding = Finding::new("broken-unit", *unit, format!("it is {state}, and no node works without it"));
        // Another unit may start it, and kubeadm starts the kubelet.
        let may_start = state == NOT_ENABLED;
        findings.push(finding.with_fix("leave it out of systemd.mask and remove.paths").warning_if(may_start));
        enabled.remove(unit);
    }
    if node.is_base {
        enabled.remove("kubelet.service");
    }
    for (unit, link) in enabled {
        if is_masked(tree, unit) {
            continue;
        }
        let Some(file) = unit_file(tree, unit).or_else(|| tree.exists(link).then(|| link.to_owned())) else {
            findings.push(Finding::new("broken-unit", link, "it enables a unit that does not exist").warning_if(true));
            continue;
        };
        let settings = read_settings(tree, unit, &file)?;
        let runs = essential.contains(&unit) || (is_always_followed(link) && is_unconditional(&settings));
        let is_certain = runs && !looks_elsewhere(&settings);
        findings.extend(missing_files(node, &settings)?.into_iter().map(|finding| finding.warning_if(!is_certain)));
    }
    Ok(findings)
}

pub fn is_made_at_run_time(file: &str) -> bool {
    MADE_AT_RUN_TIME.iter().any(|directory| file.starts_with(directory))
}

fn is_always_followed(link: &str) -> bool {
    path::name(path::parent(link)).rsplit_once('.').is_some_and(|(owner, _)| ALWAYS_STARTED.contains(&owner))
}

/// Whether nothing could skip the unit, or make its files before it needs them.
fn is_unconditional(settings: &Settings) -> bool {
    let count = |is_key: fn(&str) -> bool| {
        settings.iter().filter(|(key, _)| is_key(key)).map(|(_, values)| values.len()).sum::<usize>()
    };
    count(|key| key.starts_with("Condition")) == 0 && count(|key| COMMAND_KEYS.contains(&key)) == 1
}

fn looks_elsewhere(settings: &Settings) -> bool {
    let values = |key: &str| settings.get(key).into_iter().flatten();
    RELOCATING_KEYS.into_iter().flat_map(values).next().is_some()
        || values("Environment").any(|(value, _)| value.contains("LD_LIBRARY_PATH="))
}

fn read_settings(tree: &Tree, unit: &str, file: &str) -> Result<Settings> {
    let drop_ins =
        UNIT_DIRECTORIES.iter().rev().flat_map(|directory| tree.glob(&format!("{directory}/{unit}.d/*.conf")));
    let by_name: BTreeMap<&str, &str> = drop_ins.map(|drop_in| (path::name(drop_in), drop_in)).collect();
    let mut settings = Settings::new();
    for file in [file].into_iter().chain(by_name.into_values()) {
        let text = tree.read_text(file)?.unwrap_or_default();
        let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).collect();
        for (key, value) in lines.join("\n").replace("\\\n", " ").lines().filter_map(|line| line.split_once('=')) {
            let values = settings.entry(key.trim().to_owned()).or_default();
            match value.trim() {
                "" => values.clear(),
                value => values.push((value.to_owned(), file.to_owned())),
            }
        }
    }
    Ok(settings)
}

fn missing_files(node: &Node, settings: &Settings) -> Result<Vec<Finding>> {
    let values = |key: &str| settings.get(key).into_iter().flatten();
    // A unit that is conditional on a file is skipped without it.
    let conditions = settings.iter().filter(|(key, _)| key.starts_with("Condition")).flat_map(|(_, values)| values);
    let guarded: BTreeSet<&str> = conditions.map(|(value, _)| value.trim_start_matches('|')).collect();
    let is_fixed = |file: &str| !file.contains(['%', '$']) && !guarded.contains(file) && !is_made_at_run_time(file);
    let mut findings = Vec::new();
    for (line, source) in COMMAND_KEYS.into_iter().flat_map(values) {
        let Some(program) = required_program(line).filter(|program| is_fixed(program)) else { continue };
        match node.loader.find(program) {
            Some(found) => findings.extend(node.loader.start(&found)?),
            None => findings.push(Finding::new("broken-unit", source, format!("it runs {program}, which is missing"))),
        }
    }
    for (file, source) in values("EnvironmentFile") {
        if file.starts_with('/') && !file.contains('*') && is_fixed(file) && !node.tree.exists(file) {
            findings.push(Finding::new("broken-unit", source, format!("it reads {file}, which is missing")));
        }
    }
    Ok(findings)
}

/// The program of a command line, unless a `-` lets it fail.
fn required_program(line: &str) -> Option<&str> {
    let command = line.trim_start_matches(['-', '@', ':', '+', '!', '|']);
    if line.strip_suffix(command)?.contains('-') {
        return None;
    }
    match command.chars().next()? {
        quote @ ('"' | '\'') => command.split(quote).nth(1),
        _ => command.split_whitespace().next(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_program_behind_prefixes_and_quotes() {
        assert_eq!(required_program("!!/bin/a-b -x"), Some("/bin/a-b"));
        assert_eq!(required_program("\"/opt/my tool\" run"), Some("/opt/my tool"));
        assert_eq!(required_program("+-/sbin/modprobe overlay"), None);
    }
}
