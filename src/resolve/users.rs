//! Reads the ssh keys of a recipe's `[[users]]`.

use std::path::Path;

use anyhow::Result;

use super::pinner::Pinner;
use crate::plan::description::{Input, User};
use crate::recipe::format::is_public_key;
use crate::recipe::model;
use crate::support::error::{at_line, fail};
use crate::support::text;
use crate::tree::path;

pub fn resolve(pinner: &mut Pinner, wanted: &model::User) -> Result<User> {
    let model::User { name, uid, groups, ssh_keys: written, home, shell, line } = wanted.clone();
    let mut ssh_keys = Vec::new();
    for key in written {
        let keys = if is_public_key(&key) { key } else { read(pinner, &key).map_err(|error| at_line(&line, error))? };
        ssh_keys.extend(keys.lines().map(str::to_owned));
    }
    Ok(User { name, uid, groups, ssh_keys, home, shell, line })
}

fn read(pinner: &mut Pinner, file: &str) -> Result<String> {
    // A private key that was named by mistake must reach neither the cache nor a vendor directory.
    let keep = |bytes: Vec<u8>| public_keys(file, &text::decode(&bytes)?).map(String::into_bytes);
    let blob = pinner.local_part(&pinner.unused_name("ssh key", Path::new(file)), Path::new(file), keep)?;
    pinner.note("ssh key", &Input::File { name: path::name(file).to_owned(), blob });
    pinner.text(file, &blob)
}

fn public_keys(file: &str, text: &str) -> Result<String> {
    if text.contains("PRIVATE KEY") || text.starts_with("PuTTY-User-Key-File") {
        fail!("{file} is a private key", hint = "name the public one, whose file ends in .pub");
    }
    let lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let lines = Vec::from_iter(lines);
    if let Some((number, _)) = lines.iter().find(|(_, line)| !is_public_key(line)) {
        fail!(
            "line {number} of {file} is not a public key in OpenSSH's form",
            hint = "keep each key on one line; `ssh-keygen -i -f FILE` converts other forms"
        );
    }
    if lines.is_empty() {
        fail!("{file} holds no key", hint = "name a file such as id_ed25519.pub");
    }
    Ok(lines.iter().flat_map(|(_, line)| [line, "\n"]).collect())
}
