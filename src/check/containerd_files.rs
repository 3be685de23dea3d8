//! Reads containerd's configuration and the files that it imports, as `LoadConfig` does in containerd's
//! `cmd/containerd/server/config/config.go`.

use std::collections::{BTreeSet, VecDeque};

use anyhow::Result;
use serde_json::Value;

use super::Finding;
use super::knowledge::CONTAINERD;
use super::units::is_made_at_run_time;
use crate::facts::Release;
use crate::support::places::CONTAINERD_CONFIG;
use crate::tree::{Tree, path};

pub struct Loaded {
    /// The main file, then its imports in the order in which containerd lays them over it.
    pub documents: Vec<Value>,
    /// If one is an error, containerd exits.
    pub findings: Vec<Finding>,
}

/// The file as it is written, or why containerd could not read it.
pub fn read(tree: &Tree, file: &str) -> Result<Result<Value, Finding>> {
    let Some(text) = tree.read_text(file)? else {
        return Ok(Err(
            Finding::new("containerd-config", file, "it is missing").with_fix("stop removing it: kind reads it too")
        ));
    };
    let malformed = |error: toml::de::Error| {
        Finding::new("containerd-config", file, format!("it is not TOML: {}", error.message()))
    };
    Ok(toml::from_str(&text).map_err(malformed))
}

pub fn version_of(document: &Value) -> Option<i64> {
    document.get("version")?.as_i64().filter(|version| *version != 0)
}

pub fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}

/// `mounted` are paths that a cluster supplies, so that the image need not have them.
pub fn load(tree: &Tree, main: Value, release: Option<Release>, mounted: &[&str]) -> Result<Loaded> {
    let (mut documents, mut findings) = (Vec::new(), Vec::new());
    let mut seen = BTreeSet::from([CONTAINERD_CONFIG.to_owned()]);
    let mut pending = VecDeque::from([(CONTAINERD_CONFIG.to_owned(), main)]);
    let mut first_version = None;
    while let Some((file, document)) = pending.pop_front() {
        if let Some(version) = version_of(&document) {
            let first = *first_version.get_or_insert(version);
            findings.extend(unreadable(&file, version, release).or_else(|| too_new(&file, version, first, release)));
        }
        let imports = strings(document.get("imports")).flat_map(|pattern| expand(tree, &file, pattern));
        for import in imports.filter(|import| !mounted.iter().any(|mount| path::is_at_or_below(import, mount))) {
            if !seen.insert(import.clone()) {
                continue;
            }
            match read(tree, &import)? {
                Ok(imported) => pending.push_back((import, imported)),
                Err(_) if tree.file(&import).is_none() => {
                    let cause = format!("it imports {import}, which is missing, and containerd exits without it");
                    let finding = Finding::new("containerd-config", &file, cause);
                    let fix = "add the file, or import a pattern with `*`, which may match nothing";
                    findings.push(finding.with_fix(fix).warning_if(is_made_at_run_time(&import)));
                }
                Err(finding) => findings.push(finding),
            }
        }
        documents.push(document);
    }
    Ok(Loaded { documents, findings })
}

fn expand(tree: &Tree, importer: &str, pattern: &str) -> Vec<String> {
    let absolute =
        if pattern.starts_with('/') { pattern.to_owned() } else { format!("{}/{pattern}", path::parent(importer)) };
    let mut parts = Vec::new();
    for part in absolute.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    let clean = format!("/{}", parts.join("/"));
    if !clean.contains('*') {
        return vec![clean];
    }
    // Under the name as it was written, which is what a mount or a later import is compared with.
    tree.glob(&clean).into_iter().map(|found| path::join(path::parent(&clean), path::name(found))).collect()
}

fn unreadable(file: &str, version: i64, release: Option<Release>) -> Option<Finding> {
    let known = &CONTAINERD;
    let finding = |cause| Finding::new("containerd-config-version", file, cause);
    match (known.config_versions.get(&version.to_string()), release) {
        (Some(readers), Some(release)) if !readers.contains(release) => {
            Some(finding(format!("it has version {version}, which containerd {release} cannot read")))
        }
        (Some(_), None) if version > 2 => Some(
            finding(format!("it has version {version}, and containerd's own version is unknown"))
                .unchecked("boot the image with `nodesmith test`"),
        ),
        (None, _) => Some(
            finding(format!("it has version {version}, which no known containerd reads"))
                .warning_if(!known.is_known_release(release)),
        ),
        _ => None,
    }
}

fn too_new(file: &str, version: i64, first: i64, release: Option<Release>) -> Option<Finding> {
    let release = release.filter(|release| CONTAINERD.no_newer_imports.contains(*release))?;
    let cause = format!("containerd {release} exits on an import of version {version} into a file of version {first}");
    let fix = format!("write this file in version {first}, or use containerd 2.3.5 or later");
    (version > first).then(|| Finding::new("containerd-config-version", file, cause).with_fix(fix))
}
