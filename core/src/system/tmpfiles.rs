//! The lasting part of what systemd-tmpfiles(8) makes. The node runs the real one at every boot.

use anyhow::Result;

use super::accounts::Accounts;
use crate::tree::{Entry, Tree};

/// A running node mounts something else over these.
const VOLATILE: [&str; 5] = ["/dev/", "/proc/", "/run/", "/sys/", "/tmp/"];

pub fn is_volatile(real_path: &str) -> bool {
    VOLATILE.iter().any(|directory| real_path.starts_with(directory))
}

/// The rows of a file in the format that tmpfiles.d and sysusers.d share.
pub fn table(tree: &Tree, directory: &str, name: &str) -> Result<Vec<Vec<String>>> {
    let paths = ["/etc", "/usr/lib"].map(|prefix| format!("{prefix}/{directory}/{name}"));
    let Some(path) = paths.iter().find(|path| tree.entry(path).is_some()) else { return Ok(Vec::new()) };
    let lines = tree.read_lines(path)?;
    Ok(lines.iter().filter(|line| !line.trim_start().starts_with('#')).map(|line| fields(line)).collect())
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut rest) = (Vec::new(), line.trim());
    while !rest.is_empty() {
        let quote = rest.chars().next().filter(|c| matches!(c, '"' | '\''));
        let text = quote.and_then(|quote| rest.strip_prefix(quote)).unwrap_or(rest);
        let (field, tail) =
            text.split_once(|c: char| quote.map_or(c.is_whitespace(), |it| c == it)).unwrap_or((text, ""));
        fields.push(field.to_owned());
        rest = tail.trim_start();
    }
    fields
}

pub fn create(tree: &mut Tree, accounts: &Accounts, name: &str) -> Result<()> {
    for row in table(tree, "tmpfiles.d", name)? {
        let field = |at: usize| row.get(at).map(String::as_str).filter(|field| *field != "-");
        let (Some(kind), Some(path)) = (field(0), field(1)) else { continue };
        if path.contains(['%', '*'])
            || !path.starts_with('/')
            || tree.locate(path).is_none_or(|real| is_volatile(&real))
        {
            continue;
        }
        let is_new = tree.entry(path).is_none();
        // `$` only marks a line for removal with its package, and `-` lets it fail.
        match (kind.trim_end_matches(['$', '-']), field(6)) {
            ("L", Some(target)) if is_new => tree.symlink(path, target)?,
            ("L+", Some(target)) => tree.symlink(path, target)?,
            ("d" | "D" | "v" | "q" | "Q", _) if is_new => tree.make_directory(path)?,
            ("f", None) if is_new => tree.write(path, "", 0o644)?,
            ("d" | "D" | "v" | "q" | "Q" | "f" | "z", _) => {}
            _ => continue,
        }
        if tree.entry(path).is_some_and(|entry: &Entry| entry.is_directory() || entry.as_file().is_some()) {
            // A leading colon restricts a field to what is new.
            let setting = |at: usize| field(at).map(|value| if is_new { value.trim_start_matches(':') } else { value });
            let mode = setting(2).and_then(|mode| u32::from_str_radix(mode, 8).ok()).filter(|mode| *mode <= 0o7777);
            accounts.set_access(tree, path, mode, setting(3), setting(4));
        }
    }
    Ok(())
}
