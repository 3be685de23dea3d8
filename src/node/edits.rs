//! Makes the recipe's edits.

use anyhow::Result;

use crate::debian;
use crate::plan::description::Edit;
use crate::support::error::{at_line, fail};
use crate::support::files::DOCUMENT_LIMIT;
use crate::support::{lossless, text};
use crate::tree::{CONSTANT_TIME, Entry, File, Kind, Tree, path};

pub fn apply(tree: &mut Tree, edits: &[Edit]) -> Result<()> {
    edits.iter().try_for_each(|edit| apply_one(tree, edit).map_err(|error| at_line(&edit.line, error)))
}

fn apply_one(tree: &mut Tree, edit @ Edit { path, .. }: &Edit) -> Result<()> {
    // The edited copy takes precedence over that of a package which waits for the first boot.
    let whole = if tree.exists(path) { tree.clone() } else { debian::with_deferred(tree)? };
    let Some(((real, entry), old)) = whole.resolve(path).zip(whole.follow(path)).zip(whole.read_text(path)?) else {
        let beside = whole.children(path::parent(path)).map(|(path, _)| path).filter(|other| other != path);
        let advice = text::did_you_mean(path, beside, "check the path, or add the file with [[files]]");
        fail!("cannot edit {path}: the image has no such file", hint = "{advice}");
    };
    let file = File::from_stream(tree.store(), &lossless::encode(&edited(&old, edit)?)[..])?;
    tree.replace(&real, Entry { kind: Kind::File(file), mtime: CONSTANT_TIME, ..entry.clone() })
}

fn edited(old: &str, Edit { path, replace, with, .. }: &Edit) -> Result<String> {
    let ended = |text: &str| if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    let Some(wanted) = replace else { return Ok([old, ended(old), with, ended(with)].concat()) };
    let count = old.matches(wanted.as_str()).count();
    if count == 0 {
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        let near = old
            .lines()
            .find(|line| words(line).contains(&words(wanted)))
            .or_else(|| text::closest(wanted, old.lines()));
        let advice = near.map_or(format!("`nodesmith cat` prints {path} of a recipe without this edit"), |line| {
            format!("it has the line {line:?}")
        });
        fail!("cannot edit {path}: it does not hold {wanted:?}", hint = "{advice}");
    }
    if count.saturating_mul(with.len()) as u64 > DOCUMENT_LIMIT {
        fail!(
            "cannot edit {path}: it would grow past the limit of {} MiB",
            DOCUMENT_LIMIT >> 20,
            hint = "replace less"
        );
    }
    Ok(old.replace(wanted, with))
}
