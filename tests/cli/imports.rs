//! Imports run one way, in the order of the table in docs/architecture.md.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::files_below;

/// Each file's code without its tests, by its module's path.
fn modules() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let files = ["core/src", "src"].into_iter().flat_map(|folder| files_below(&root.join(folder)));
    let module = |(name, bytes): (String, Vec<u8>)| {
        let path = name.strip_suffix(".rs")?.trim_end_matches("/mod");
        let is_product = !path.split('/').any(|part| matches!(part, "fuzz" | "lib" | "main" | "tests"));
        let code = String::from_utf8(bytes).unwrap().split("#[cfg(test)]\nmod tests {").next()?.to_owned();
        is_product.then(|| (path.to_owned(), code))
    };
    files.filter_map(module).collect()
}

/// The names that follow `ROOT::`, alone or in braces.
fn imported(code: &str, root: &str) -> BTreeSet<String> {
    let paths = Regex::new(&format!(r"\b{root}::(\{{[^}}]*|\w+)")).unwrap();
    let names =
        paths.captures_iter(code).map(|found| found.get(1).unwrap().as_str()).flat_map(|names| names.split(','));
    names.map(|name| name.trim_matches(['{', ' ', '\n']).split([':', ' ']).next().unwrap().to_owned()).collect()
}

#[test]
fn a_module_imports_only_those_above_it() {
    let table = include_str!("../../docs/architecture.md").split("| Module | Job |").nth(1).unwrap();
    let rows: Vec<&str> = table.split("\n\n").next().unwrap().lines().filter_map(|row| row.split('|').nth(1)).collect();
    let rank = |name: &str| {
        rows.iter().position(|row| row.contains(&format!("`{name}`"))).unwrap_or_else(|| panic!("{name} has no row"))
    };
    for (path, code) in modules() {
        let own = path.split('/').next().unwrap();
        for other in imported(&code, "crate").iter().filter(|other| *other != own && !other.is_empty()) {
            assert!(rank(other) < rank(own), "{path} imports {other}");
        }
    }
}

#[test]
fn no_files_of_a_module_import_each_other_in_a_circle() {
    let modules = modules();
    let siblings = |(path, code): (&String, &String)| {
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        let names = imported(code, "super").into_iter().map(|name| format!("{parent}/{name}"));
        (path.clone(), names.filter(|name| modules.contains_key(name)).collect())
    };
    let mut left: BTreeMap<String, Vec<String>> = modules.iter().map(siblings).collect();
    assert!(left.values().any(|imports| !imports.is_empty()));
    // Whatever cannot be taken away, leaf by leaf, is in a circle or leads to one.
    while let Some(leaf) = left.iter().find(|(_, imports)| !imports.iter().any(|name| left.contains_key(name))) {
        left.remove(&leaf.0.clone());
    }
    assert!(left.is_empty(), "{left:#?}");
}
