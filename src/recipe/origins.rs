//! Where each value of a merged recipe was written.

use std::collections::BTreeMap;

use serde::Serialize;
use toml::{Table, Value};

/// The keys that the loader adds to entries.
const OF_THE_LOADER: [&str; 4] = ["generation", "line", "matched", "without"];

/// One recipe of those that were merged.
pub struct Written {
    pub name: String,
    pub table: Table,
    /// By the keys and list indexes that lead to a value. Empty for a built-in recipe.
    pub lines: BTreeMap<Vec<String>, usize>,
}

/// A merged recipe, and the recipes that it was made of, in the order in which they were applied.
pub struct Origins {
    pub merged: Table,
    pub written: Vec<Written>,
}

/// A value of the merged recipe that is no table. Each entry of a list is one.
#[derive(Serialize)]
pub struct Traced {
    pub key: Vec<String>,
    pub value: Value,
    /// `FILE:LINE`, or the name of a built-in recipe.
    pub origin: String,
    #[serde(skip)]
    is_entry: bool,
}

impl Origins {
    /// The merged recipe as a user would write it.
    pub fn recipe(&self) -> Table {
        let mut recipe = self.merged.clone();
        let tidy = |table: &mut Table| table.retain(|key, _| !OF_THE_LOADER.contains(&key));
        recipe.get_mut("remove").and_then(Value::as_table_mut).into_iter().for_each(tidy);
        for entry in recipe.iter_mut().filter_map(|(_, list)| list.as_array_mut()).flatten() {
            entry.as_table_mut().into_iter().for_each(tidy);
            let files = entry.get_mut("files").and_then(Value::as_array_mut);
            files.into_iter().flatten().filter_map(Value::as_table_mut).for_each(tidy);
        }
        recipe
    }

    pub fn values(&self) -> Vec<Traced> {
        let mut traced = Vec::new();
        self.trace(&[], &self.recipe(), &mut traced);
        traced
    }

    fn trace(&self, above: &[String], table: &Table, traced: &mut Vec<Traced>) {
        for (name, value) in table {
            let key = [above, std::slice::from_ref(name)].concat();
            let one =
                |value: &Value, is_entry, origin| Traced { key: key.clone(), value: value.clone(), origin, is_entry };
            match value {
                Value::Table(inner) if !inner.is_empty() => self.trace(&key, inner, traced),
                Value::Array(entries) if !entries.is_empty() => {
                    traced.extend(entries.iter().enumerate().map(|(at, entry)| {
                        let own = lookup(&self.merged, &key).and_then(|list| list.get(at)?.get("line")?.as_str());
                        one(entry, true, own.map_or_else(|| self.origin(&key, entry), str::to_owned))
                    }));
                }
                _ => traced.push(one(value, false, self.origin(&key, value))),
            }
        }
    }

    /// The last recipe that has this value at `key`, or in the list there.
    fn origin(&self, key: &[String], value: &Value) -> String {
        let found = self.written.iter().rev().find_map(|Written { name, table, lines }| {
            let own = lookup(table, key)?;
            let index = match own.as_array().filter(|_| own != value) {
                Some(entries) => Some(entries.iter().position(|entry| entry == value)?.to_string()),
                None => (own == value).then_some(None)?,
            };
            let line = lines.get(&Vec::from_iter(key.iter().cloned().chain(index)));
            Some(line.map_or(name.clone(), |line| format!("{name}:{line}")))
        });
        found.unwrap_or_else(|| "the default".to_owned())
    }

    /// The merged recipe as TOML, with each value's origin in a comment.
    pub fn to_text(&self) -> String {
        let mut rows = Vec::new();
        for same_key in self.values().chunk_by(|one, other| one.key == other.key) {
            for (position, Traced { key, value, origin, is_entry }) in same_key.iter().enumerate() {
                let key = Vec::from_iter(key.iter().map(|name| toml_key(name))).join(".");
                rows.extend((*is_entry && position == 0).then(|| format!("{key} = [")));
                let value = if *is_entry { format!("  {value},") } else { format!("{key} = {value}") };
                rows.push(format!("{value:<47}  # {}", origin.replace(char::is_control, " ")));
                rows.extend((*is_entry && position + 1 == same_key.len()).then(|| "]".to_owned()));
            }
        }
        rows.join("\n") + "\n"
    }
}

fn lookup<'a>(table: &'a Table, key: &[String]) -> Option<&'a Value> {
    let (first, rest) = key.split_first()?;
    rest.iter().try_fold(table.get(first)?, |value, name| value.get(name))
}

fn toml_key(name: &str) -> String {
    let is_bare =
        !name.is_empty() && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    if is_bare { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}
