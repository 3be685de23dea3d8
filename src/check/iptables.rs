//! Both iptables backends are complete, since the host's kernel decides which one a node can use.

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::support::places::IPTABLES_BACKEND;
use crate::support::text;
use crate::tree::path;

const BACKENDS: [&str; 2] = ["nft", "legacy"];

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let resolve = |command: &str| node.loader.find(command).and_then(|found| node.tree.resolve(&found));
    let chosen = node.tree.read_text(IPTABLES_BACKEND)?.unwrap_or_default();
    let is_wrapped = resolve("iptables").is_some_and(|program| path::name(&program) == "iptables-wrapper");
    // A node can do without IPv6, and without a backend as long as its wrapper may choose the other.
    let is_needed = |backend: &str| {
        let may_choose = |other: &&str| *other != backend && resolve(&format!("iptables-{other}")).is_some();
        let is_fixed = BACKENDS.contains(&chosen.trim());
        is_wrapped && if is_fixed { chosen.trim() == backend } else { !BACKENDS.iter().any(may_choose) }
    };
    let mut findings = Vec::new();
    for backend in [None].into_iter().chain(BACKENDS.map(Some)) {
        let infix = backend.map(|backend| format!("-{backend}")).unwrap_or_default();
        let commands = ["iptables", "ip6tables"]
            .into_iter()
            .flat_map(|family| ["", "-save", "-restore"].map(|action| format!("{family}{infix}{action}")));
        let is_essential = |command: &str| command == format!("iptables{infix}") && backend.is_none_or(is_needed);
        let mut missing = Vec::new();
        for command in commands {
            match resolve(&command).map(|program| node.loader.start(&program)).transpose()? {
                Some(found) => findings.extend(found.into_iter().map(|it| it.warning_if(!is_essential(&command)))),
                None => missing.push(command),
            }
        }
        if let Some(first) = missing.first() {
            let cause = format!("the {} backend lacks {}", backend.unwrap_or("selected"), text::list(&missing));
            let finding = Finding::new("incomplete-iptables", format!("/usr/sbin/{first}"), cause);
            findings.push(finding.warning_if(!is_essential(first)));
        }
    }
    Ok(findings)
}
