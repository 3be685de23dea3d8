//! What a recipe adds is safe to publish, and takes effect.

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::plan::description::{Content, User};
use crate::support::lossless;
use crate::support::places::CONTAINERD_CONFIG;
use crate::system;

const ENTRYPOINT: &str = "/usr/local/bin/entrypoint";
/// Of a file that may be a few logins, or one private key with its certificates.
const SECRET_SIZES: std::ops::Range<u64> = 16..32 << 10;
const SECRET_KEYS: [&str; 4] = ["auth", "authorization", "identitytoken", "password"];

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    Ok([logins(node)?, secret_files(node)?, shells(node), modules(node)?, Vec::from_iter(entry_point(node)?)].concat())
}

fn logins(node: &Node) -> Result<Vec<Finding>> {
    let hosts = node.tree.matching("/etc/containerd/certs.d/*/hosts.toml")?;
    let mut findings = Vec::new();
    for file in hosts.iter().map(String::as_str).chain([CONTAINERD_CONFIG]) {
        let text = node.tree.read_text(file)?.unwrap_or_default();
        if text.parse::<toml::Table>().is_ok_and(|table| has_secret(&table)) {
            findings.push(Finding::new(
                "baked-secret",
                file,
                "it holds a login, which anyone who can pull the image can read",
            ));
        }
    }
    Ok(findings)
}

fn has_secret(table: &toml::Table) -> bool {
    table.iter().any(|(key, value)| match value {
        toml::Value::Table(inner) => has_secret(inner),
        _ => SECRET_KEYS.contains(&key.to_ascii_lowercase().as_str()) && value.as_str() != Some(""),
    })
}

fn secret_files(node: &Node) -> Result<Vec<Finding>> {
    let Some(description) = &node.facts.description else { return Ok(Vec::new()) };
    let mut paths = Vec::from_iter(description.edits.iter().map(|edit| edit.path.as_str()));
    for file in description.files.iter().filter(|file| matches!(file.content, Content::Text(_) | Content::Source(_))) {
        paths.extend([file.path.as_str()].into_iter().chain(node.tree.below(&file.path).map(|(path, _)| path)));
    }
    let mut findings = Vec::new();
    for path in paths {
        let Some(file) = node.tree.file(path).filter(|file| SECRET_SIZES.contains(&file.blob.size)) else { continue };
        let text = lossless::decode(&node.tree.store().read(&file.blob)?);
        let is_header = |line: &str| line.starts_with("-----BEGIN ") && line.contains(" PRIVATE KEY");
        let secret = match text.lines().map(str::trim).any(is_header) {
            true => "a private key",
            false if has_docker_login(&text) => "a login",
            false => continue,
        };
        let cause = format!("it holds {secret}, which anyone who can pull the image can read");
        findings.push(Finding::new("baked-secret", path, cause));
    }
    Ok(findings)
}

fn has_docker_login(text: &str) -> bool {
    let config = serde_json::from_str::<serde_json::Value>(text.trim_start_matches('\u{feff}')).unwrap_or_default();
    let mut logins = config["auths"].as_object().into_iter().flatten();
    logins.any(|(_, login)| SECRET_KEYS.iter().any(|key| login[key].as_str().is_some_and(|value| !value.is_empty())))
}

fn shells(node: &Node) -> Vec<Finding> {
    let lacking = |user: &User| {
        let shell = user.shell.as_deref().filter(|shell| node.tree.file(shell).is_none())?;
        let cause = format!("the image lacks this shell, so {} cannot log in", user.name);
        Some(Finding::new("missing-program", shell, cause).with_fix("add its package").warning_if(true))
    };
    node.facts.description.iter().flat_map(|description| &description.users).filter_map(lacking).collect()
}

fn modules(node: &Node) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if system::is_masked(node.tree, "systemd-modules-load.service") {
        for file in node.tree.glob("/etc/modules-load.d/*") {
            let is_module = |line: &String| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']);
            let cause = "it has no effect, because a node does not load modules into its host's kernel";
            findings.extend(
                node.tree.read_lines(file)?.iter().any(is_module).then(|| Finding::new("ignored-modules", file, cause)),
            );
        }
    }
    Ok(findings)
}

/// A script of the user's may hand over to ours.
fn entry_point(node: &Node) -> Result<Option<Finding>> {
    let command = [&node.container.entrypoint[..], &node.container.cmd].concat();
    let is_set = node.facts.description.as_ref().is_some_and(|description| description.image.entrypoint.is_some());
    let script = command.first().and_then(|program| node.tree.file(program)).filter(|file| file.blob.size < 1 << 20);
    let script = script.map(|file| node.tree.store().read(&file.blob)).transpose()?.unwrap_or_default();
    let leads_to_ours =
        command.iter().any(|word| word.contains(ENTRYPOINT)) || lossless::decode(&script).contains(ENTRYPOINT);
    let cause = format!("it does not seem to run {ENTRYPOINT}, which fits the node to its host and starts systemd");
    Ok((is_set && node.tree.exists(ENTRYPOINT) && !leads_to_ours)
        .then(|| Finding::new("skipped-boot-steps", "Entrypoint", cause)))
}
