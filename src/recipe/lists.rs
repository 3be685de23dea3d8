//! What happens to a list that both a recipe and its parents have.

use toml::{Table, Value};

/// In a list, this stands for the inherited entries.
pub const INHERITED: &str = "...";

/// A child adds to these.
const ALWAYS_ADDED: [&str; 10] = [
    "base.certificates",
    "base.packages",
    "edits",
    "files",
    "manifests",
    "preload",
    "remove.packages",
    "remove.paths",
    "remove.preload",
    "users",
];
/// Each of these is one setting, which a later recipe replaces.
const SETTINGS: [&str; 5] = ["image.cmd", "image.entrypoint", "image.moving-tags", "image.tags", "platforms"];
/// Where no recipe has these, they have a default that is known only later.
const WITH_DEFAULT: [&str; 4] = ["cni.plugins", "image.cmd", "image.entrypoint", "image.tags"];

/// A list of a child's that leaves out inherited entries.
pub struct Dropped {
    pub keys: Vec<String>,
    pub entries: Vec<Value>,
}

/// Gives the lists of `child` the entries that they inherit. `inherited` is all that was applied before it, and
/// `siblings` the part of that which comes from recipes to its left in an `extends` list, and not from its own parents.
pub fn inherit(child: &mut Table, inherited: &Table, siblings: &Table) -> Vec<Dropped> {
    let mut dropped = Vec::new();
    inherit_below(&[], child, [Some(inherited), Some(siblings)], &mut dropped);
    dropped
}

fn inherit_below(above: &[String], child: &mut Table, earlier: [Option<&Table>; 2], dropped: &mut Vec<Dropped>) {
    let marker = Value::from(INHERITED);
    for (key, value) in child {
        let (keys, earlier) = ([above, std::slice::from_ref(key)].concat(), earlier.map(|table| table?.get(key)));
        let is_among = |names: &[&str]| names.contains(&keys.join(".").as_str());
        let [inherited, siblings] = earlier.map(|value| value?.as_array());
        match value {
            Value::Table(table) => inherit_below(&keys, table, earlier.map(|value| value?.as_table()), dropped),
            Value::Array(own) if is_among(&ALWAYS_ADDED) => own.retain(|entry| *entry != marker),
            Value::Array(_) if inherited.is_none() && is_among(&WITH_DEFAULT) => {}
            Value::Array(own) => {
                let inherited = inherited.map_or(&[][..], |entries| entries);
                let is_setting = is_among(&SETTINGS);
                if own.contains(&marker) {
                    own.retain(|entry| is_setting || *entry == marker || !inherited.contains(entry));
                    *own = splice(own, &marker, inherited);
                } else if !is_setting {
                    let of_siblings = siblings.into_iter().flatten().filter(|entry| !own.contains(entry));
                    *own = of_siblings.chain(&*own).cloned().collect();
                    let entries = Vec::from_iter(inherited.iter().filter(|entry| !own.contains(entry)).cloned());
                    dropped.extend((!entries.is_empty()).then_some(Dropped { keys, entries }));
                }
            }
            _ => {}
        }
    }
}

/// A list in which no parent has filled in the inherited entries, with its default in their place.
pub fn spliced(list: &[String], default: &[String]) -> Vec<String> {
    splice(list, &INHERITED.to_owned(), default)
}

/// Only the first marker counts, or a chain of recipes could double a list at each step.
fn splice<T: Clone + PartialEq>(list: &[T], marker: &T, mut inherited: &[T]) -> Vec<T> {
    let entries = |entry| if entry == marker { std::mem::take(&mut inherited) } else { std::slice::from_ref(entry) };
    list.iter().flat_map(entries).cloned().collect()
}
