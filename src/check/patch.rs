//! The two kinds of patch in a kind configuration.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

const LARGEST: usize = 1 << 17;
const DEEPEST: usize = 64;

/// A merge patch (RFC 7386) without nulls, which TOML lacks: tables merge, and all else replaces.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            patch.into_iter().for_each(|(key, value)| merge(target.entry(key).or_insert(Value::Null), value));
        }
        (target, patch) => *target = patch,
    }
}

/// One step of a JSON patch (RFC 6902).
#[derive(Deserialize)]
pub struct Operation {
    op: String,
    path: String,
    #[serde(default)]
    from: String,
    #[serde(default)]
    value: Value,
}

impl Operation {
    pub fn apply(self, target: &mut Value) -> Result<()> {
        let Self { op, path, from, value } = self;
        ensure!(is_moderate(target), "the patched file is past the limit of {} KiB or {DEEPEST} levels", LARGEST >> 10);
        let apply = || match op.as_str() {
            "add" => add(target, &path, value),
            "remove" => remove(target, &path).map(drop),
            "replace" => remove(target, &path).and_then(|_| add(target, &path, value)),
            "move" => remove(target, &from).and_then(|moved| add(target, &path, moved)),
            "copy" => target
                .pointer(&from)
                .cloned()
                .context("nothing is there to copy")
                .and_then(|copy| add(target, &path, copy)),
            "test" if target.pointer(&path) == Some(&value) => Ok(()),
            "test" => bail!("another value is there"),
            _ => bail!("there is no such operation"),
        };
        apply().with_context(|| format!("cannot {op} {path}"))
    }
}

/// Each step can double a document's size or its depth.
fn is_moderate(document: &Value) -> bool {
    let (mut size, mut pending) = (0, vec![(document, 0)]);
    while let Some((value, depth)) = pending.pop() {
        match value {
            Value::Object(table) => {
                size += table.keys().map(String::len).sum::<usize>();
                pending.extend(table.values().map(|inner| (inner, depth + 1)));
            }
            Value::Array(list) => pending.extend(list.iter().map(|inner| (inner, depth + 1))),
            other => size += other.as_str().map_or(0, str::len),
        }
        size += 2;
        if size > LARGEST || depth > DEEPEST {
            return false;
        }
    }
    true
}

fn add(target: &mut Value, pointer: &str, value: Value) -> Result<()> {
    match parent(target, pointer)? {
        (Value::Object(table), key) => drop(table.insert(key, value)),
        (Value::Array(list), key) => {
            let at = if key == "-" { list.len() } else { key.parse()? };
            ensure!(at <= list.len(), "the list is shorter");
            list.insert(at, value);
        }
        _ => bail!("its parent is no table or list"),
    }
    Ok(())
}

fn remove(target: &mut Value, pointer: &str) -> Result<Value> {
    let removed = match parent(target, pointer)? {
        (Value::Object(table), key) => table.remove(&key),
        (Value::Array(list), key) => key.parse().ok().filter(|at| *at < list.len()).map(|at| list.remove(at)),
        _ => None,
    };
    removed.context("nothing is there")
}

fn parent<'a>(target: &'a mut Value, pointer: &str) -> Result<(&'a mut Value, String)> {
    let (parent, key) = pointer.rsplit_once('/').context("a path starts with `/`")?;
    let found = target.pointer_mut(parent).ok_or_else(|| anyhow!("{parent} does not exist"))?;
    Ok((found, key.replace("~1", "/").replace("~0", "~")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(operation: Value) -> Option<Value> {
        let mut target = json!({ "a/b": 1, "list": [1, 2] });
        serde_json::from_value::<Operation>(operation).unwrap().apply(&mut target).ok().map(|()| target)
    }

    #[test]
    fn applies_each_operation() {
        for (operation, expected) in [
            (json!({"op": "add", "path": "/list/-", "value": 3}), json!({"a/b": 1, "list": [1, 2, 3]})),
            (json!({"op": "remove", "path": "/a~1b"}), json!({"list": [1, 2]})),
            (json!({"op": "replace", "path": "/list/0", "value": 0}), json!({"a/b": 1, "list": [0, 2]})),
            (json!({"op": "move", "from": "/list/1", "path": "/c"}), json!({"a/b": 1, "c": 2, "list": [1]})),
            (json!({"op": "copy", "from": "/list/1", "path": "/c"}), json!({"a/b": 1, "c": 2, "list": [1, 2]})),
        ] {
            assert_eq!(patched(operation), Some(expected));
        }
    }

    #[test]
    fn refuses_what_is_not_there() {
        for (op, path) in [
            ("add", "/x/y"),
            ("add", "/list/3"),
            ("remove", "/list/2"),
            ("replace", "/x"),
            ("test", "/list"),
            ("add", "x"),
        ] {
            assert_eq!(patched(json!({ "op": op, "path": path, "value": 1 })), None, "{op} {path}");
        }
    }

    #[test]
    fn refuses_to_copy_without_end() {
        for (path, steps) in [("/a/-", 20), ("/a/0/0", 100)] {
            let mut target = json!({ "a": [{}] });
            let step =
                || serde_json::from_value::<Operation>(json!({"op": "copy", "from": "/a", "path": path})).unwrap();
            let error = (0..steps).find_map(|_| step().apply(&mut target).err()).unwrap();
            assert!(error.to_string().contains("past the limit"), "{error}");
        }
    }
}
