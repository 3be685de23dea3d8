//! What `extends` means.

use toml::{Table, Value};

use crate::components;
use crate::image::Reference;
use crate::support::search_path;
use crate::tree::{path, pattern};

/// Lays a recipe over its parent. Both are as `parse` returns them. `siblings` is the part of `parent` that comes from
/// recipes to the left in an `extends` list.
pub fn extend(mut parent: Table, mut child: Table, siblings: &Table) -> Table {
    for name in components::all().iter().map(|known| known.name) {
        if let (Some(Value::Table(old)), Some(Value::Table(new))) = (parent.get_mut(name), child.get(name)) {
            drop_outdated(old, new);
        }
    }
    if let (Some(Value::Table(old)), Some(Value::Table(new))) = (parent.get_mut("base"), child.get("base")) {
        // The two ways to name a base replace each other.
        if new.contains_key("image") {
            old.retain(|key, value| key != "debian" || value.is_bool());
        } else if new.get("debian").is_some_and(Value::is_str) {
            old.remove("image");
        }
    }
    let matched = drop_undone(&mut parent, &child);
    if let Some(Value::Table(remove)) = child.get_mut("remove").filter(|_| !matched.is_empty()) {
        remove.insert("matched".to_owned(), matched.into());
    }

    let added = [
        ("base", "packages"),
        ("base", "certificates"),
        ("remove", "packages"),
        ("remove", "paths"),
        ("remove", "preload"),
        ("remove", "matched"),
    ];
    for (table, key) in added {
        if let (Some(old), Some(new)) = (list(&mut parent, table, key), list(&mut child, table, key)) {
            new.splice(..0, old.drain(..));
        }
    }
    extend_search_paths(&parent, &mut child);
    complete_users(&parent, &mut child);
    number_files(&parent, &mut child);
    // An entry replaces its parent's of the same name. Two siblings may each add to one directory.
    let files_of_siblings = Vec::from_iter(siblings.get("files").and_then(Value::as_array).into_iter().flatten());
    let is_of_sibling = |entry: &Value| files_of_siblings.iter().any(|file| file.get("line") == entry.get("line"));
    for (key, identity) in
        [("files", "path"), ("preload", "image"), ("users", "name"), ("edits", ""), ("manifests", "")]
    {
        if let (Some(Value::Array(old)), Some(Value::Array(new))) = (parent.get_mut(key), child.get_mut(key)) {
            old.retain(|entry| {
                let is_same =
                    |other: &&Value| entry.get(identity).is_some_and(|name| other.get(identity) == Some(name));
                let may_merge = |other: &Value| [entry, other].iter().all(|file| file.get("content").is_none());
                new.iter().find(is_same).is_none_or(|other| key == "files" && is_of_sibling(entry) && may_merge(other))
            });
            new.splice(..0, old.drain(..));
        }
    }

    merge_tables(&mut parent, child);
    parent.remove("extends");
    // `false` only served to drop the parent's value.
    let is_kept = |key: &str, value: &mut Value| key == "debian" || !value.is_bool();
    parent.retain(is_kept);
    parent.iter_mut().filter_map(|(_, value)| value.as_table_mut()).for_each(|table| table.retain(is_kept));
    parent
}

/// `$PATH` in a child's `PATH` stands for its parent's.
fn extend_search_paths(parent: &Table, child: &mut Table) {
    let own = child.get_mut("image").and_then(|image| image.get_mut("env")?.as_table_mut());
    for (name, value) in own.into_iter().flatten() {
        let inherited = parent.get("image").and_then(|image| image.get("env")?.get(name)?.as_str());
        if let Some((written, inherited)) = value.as_str().zip(inherited) {
            *value = search_path::expand(name, written, inherited).into();
        }
    }
}

/// A user whom the parent has too keeps what the child leaves out, and all groups and keys.
fn complete_users(parent: &Table, child: &mut Table) {
    let inherited = parent.get("users").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_table);
    let own = child.get_mut("users").and_then(Value::as_array_mut).into_iter().flatten();
    for user in own.filter_map(Value::as_table_mut) {
        let earlier = inherited.clone().find(|earlier| earlier.get("name") == user.get("name"));
        for (key, old) in earlier.into_iter().flatten() {
            if let (Value::Array(new), Value::Array(old)) = (user.entry(key).or_insert_with(|| old.clone()), old) {
                new.retain(|entry| !old.contains(entry));
                new.splice(..0, old.iter().cloned());
            }
        }
    }
}

/// Tables merge; any other value replaces.
pub fn merge_tables(lower: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (lower.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge_tables(old, new),
            (_, value) => drop(lower.insert(key, value)),
        }
    }
}

/// Drops what described the parent's release of a component, once the child names another.
fn drop_outdated(old: &mut Table, new: &Table) {
    let changes = |key: &str| new.get(key).is_some_and(|value| old.get(key).unwrap_or(&Value::Boolean(false)) != value);
    let (new_version, new_source) = (changes("version"), changes("source"));
    if new_version || new_source {
        old.remove("checksum");
    }
    if new_source {
        old.remove("source");
        if new.get("source").is_some_and(|source| source.is_table() && !source.to_string().contains("{version}")) {
            old.remove("version");
        }
    }
}

/// A child may remove what its parent added, and add back what its parent removed.
/// Returns the paths and names that removed something.
fn drop_undone(parent: &mut Table, child: &Table) -> Vec<Value> {
    let named = |table: &str, key: &str| {
        child.get(table).and_then(|table| table.get(key)?.as_array()).cloned().unwrap_or_default()
    };
    for (theirs, ours) in [("base", "remove"), ("remove", "base")] {
        if let Some(packages) = list(parent, theirs, "packages") {
            packages.retain(|package| !named(ours, "packages").contains(package));
        }
    }
    let covers_image = |gone: &str, name: &str| matches!((gone.parse::<Reference>(), name.parse()), (Ok(gone), Ok(name)) if gone.covers(&name));
    let mut matched = Vec::new();
    let mut undo = |list: &str, key: &str, removed: Vec<Value>, covers: &dyn Fn(&str, &str) -> bool| {
        let Some(Value::Array(entries)) = parent.get_mut(list) else { return };
        for gone in removed {
            let count = entries.len();
            entries.retain(|entry| {
                !gone
                    .as_str()
                    .zip(entry.get(key).and_then(Value::as_str))
                    .is_some_and(|(gone, name)| covers(gone, name))
            });
            matched.extend((entries.len() < count).then_some(gone));
        }
    };
    undo("files", "path", named("remove", "paths"), &pattern::covers);
    undo("preload", "image", named("remove", "preload"), &covers_image);
    // What a directory of the parent's holds is known only once its source is read.
    for file in
        parent.get_mut("files").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_table_mut)
    {
        let mut inside = named("remove", "paths");
        let directory = file.get("path").and_then(Value::as_str).filter(|_| file.contains_key("source"));
        let may_hold =
            |(directory, gone): (&str, &str)| pattern::is_pattern(gone) || path::is_at_or_below(gone, directory);
        inside.retain(|gone| directory.zip(gone.as_str()).is_some_and(may_hold));
        inside.extend(file.get("without").and_then(Value::as_array).into_iter().flatten().cloned());
        file.extend((!inside.is_empty()).then(|| ("without".to_owned(), inside.into())));
    }
    matched
}

/// Marks the child's files as later than its parent's, so that only the entries of one recipe can clash.
fn number_files(parent: &Table, child: &mut Table) {
    let last = parent.get("files").and_then(|files| files.as_array()?.last());
    let Some(generation) = last.map(|file| file.get("generation").and_then(Value::as_integer).unwrap_or(0) + 1) else {
        return;
    };
    for file in
        child.get_mut("files").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_table_mut)
    {
        file.insert("generation".to_owned(), generation.into());
    }
}

fn list<'a>(recipe: &'a mut Table, table: &str, key: &str) -> Option<&'a mut Vec<Value>> {
    recipe.get_mut(table)?.get_mut(key)?.as_array_mut()
}
