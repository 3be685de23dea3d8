//! Both iptables backends are whole, since the host's kernel decides which one a node can use.

use anyhow::Result;

use super::Finding;
use super::node::Node;
use crate::text;

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (infix, part) in [("", "the selected backend"), ("-nft", "the nft backend"), ("-legacy", "the legacy backend")]
    {
        let commands = ["iptables", "ip6tables"]
            .into_iter()
            .flat_map(|family| ["", "-save", "-restore"].map(|action| format!("{family}{infix}{action}")));
        let mut missing = Vec::new();
        for command in commands {
            match node.loader.find(&command).and_then(|found| node.tree.resolve(&found)) {
                Some(program) => findings.extend(node.loader.start(&program)?),
                None => missing.push(command),
            }
        }
        if let Some(first) = missing.first() {
            findings.push(Finding::new(
                "incomplete-iptables",
                format!("/usr/sbin/{first}"),
                format!("{part} lacks {}", text::list(&missing)),
            ));
        }
    }
    Ok(findings)
}
