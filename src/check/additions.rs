//! What a recipe adds is safe to publish, and takes effect.

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::plan::description::Content;
use crate::support::lossless;
use crate::support::places::CONTAINERD_CONFIG;
use crate::system;

const ENTRYPOINT: &str = "/usr/local/bin/entrypoint";
/// Of a file that may be one private key, or one with its certificates.
const KEY_SIZES: std::ops::Range<u64> = 64..32 << 10;
const SECRET_KEYS: [&str; 4] = ["auth", "authorization", "identitytoken", "password"];

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    Ok([logins(node)?, private_keys(node)?, modules(node)?, Vec::from_iter(entry_point(node)?)].concat())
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

fn private_keys(node: &Node) -> Result<Vec<Finding>> {
    let Some(description) = &node.facts.description else { return Ok(Vec::new()) };
    let mut paths = Vec::from_iter(description.edits.iter().map(|edit| edit.path.as_str()));
    for file in description.files.iter().filter(|file| matches!(file.content, Content::Text(_) | Content::Source(_))) {
        paths.extend([file.path.as_str()].into_iter().chain(node.tree.below(&file.path).map(|(path, _)| path)));
    }
    let mut findings = Vec::new();
    for path in paths {
        let Some(file) = node.tree.file(path).filter(|file| KEY_SIZES.contains(&file.blob.size)) else { continue };
        let is_header = |line: &str| line.starts_with("-----BEGIN ") && line.contains(" PRIVATE KEY");
        if lossless::decode(&node.tree.store().read(&file.blob)?).lines().map(str::trim).any(is_header) {
            findings.push(Finding::new(
                "baked-secret",
                path,
                "it holds a private key, which anyone who can pull the image can read",
            ));
        }
    }
    Ok(findings)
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
