//! Applies the JSON patches (RFC 6902) of a kind configuration, within limits.

use anyhow::{Context, Result, ensure};
use json_patch::PatchOperation;
use serde_json::Value;

const LARGEST: usize = 1 << 17;
const DEEPEST: usize = 64;

pub fn apply(target: &mut Value, patch: &str) -> Result<()> {
    for operation in serde_json::from_str::<Vec<PatchOperation>>(patch)? {
        ensure!(
            is_within_limits(target),
            "the patched file is past the limit of {} KiB or {DEEPEST} levels",
            LARGEST >> 10
        );
        let result = json_patch::patch_unsafe(target, std::slice::from_ref(&operation));
        result
            .map_err(|error| error.kind)
            .with_context(|| format!("cannot apply the step for {}", operation.path()))?;
    }
    Ok(())
}

/// Checked after every operation, since each can double a document's size or its depth.
fn is_within_limits(document: &Value) -> bool {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn refuses_to_copy_without_end() {
        for (path, steps) in [("/a/-", 20), ("/a/0/0", 100)] {
            let mut target = json!({ "a": [{}] });
            let patch = json!(vec![json!({"op": "copy", "from": "/a", "path": path}); steps]);
            let error = apply(&mut target, &patch.to_string()).unwrap_err();
            assert!(error.to_string().contains("past the limit"), "{error}");
        }
    }
}
