//! PAM's common stacks, as pam-auth-update(8) writes them from its templates and the packages' profiles.

use anyhow::{Result, ensure};

use crate::debian::control::Paragraph;
use crate::tree::{Tree, path};

const STACKS: [&str; 5] = ["auth", "account", "password", "session", "session-noninteractive"];
const SEEN: &str = "/var/lib/pam/seen";
/// Keeps an empty primary block from falling through to the denial after it.
const PERMIT: &str = "[default=1]\t\t\tpam_permit.so";
/// Each block's name, which the comment before it quotes, and how the comment after it starts.
const BLOCKS: [(&str, &str); 2] = [("Primary", "# here's the fallback"), ("Additional", "# end of pam-auth-update")];

pub fn write_common_stacks(tree: &mut Tree) -> Result<()> {
    let mut profiles = Vec::new();
    for (file, _) in tree.children("/usr/share/pam-configs") {
        profiles.push((path::name(file).to_owned(), Paragraph::parse(&tree.read_text(file)?.unwrap_or_default())?));
    }
    profiles.sort_by_key(|(name, profile)| (profile.get("Priority").parse::<i64>().unwrap_or(0), name.clone()));
    profiles.reverse();
    let names = Vec::from_iter(profiles.iter().map(|(name, _)| name.clone()));

    // A profile that was seen before stays as the base image has it.
    let states = STACKS.iter().map(|stack| tree.read_lines(&format!("/var/lib/pam/{stack}")));
    let (seen, states) = (tree.read_lines(SEEN)?, states.collect::<Result<Vec<_>>>()?.concat());
    profiles.retain(|(name, profile)| {
        states.contains(&format!("Module: {name}")) || (profile.get("Default") == "yes" && !seen.contains(name))
    });
    if profiles.is_empty() {
        return Ok(());
    }
    STACKS.iter().try_for_each(|stack| write_stack(tree, stack, &profiles))?;
    tree.write_lines(SEEN, &names)
}

fn write_stack(tree: &mut Tree, stack: &str, profiles: &[(String, Paragraph)]) -> Result<()> {
    let target = format!("/etc/pam.d/common-{stack}");
    let template = tree.read_text(&format!("/usr/share/pam/common-{stack}"))?;
    let Some(mut text) = tree.read_text(&target)?.or(template) else { return Ok(()) };
    let kind = stack.split('-').next().unwrap_or(stack);
    let mut state = Vec::new();
    for (block, after) in BLOCKS {
        let applies = |(_, profile): &&(String, Paragraph)| {
            profile.get(&format!("{kind}-Type")) == block
                && (stack == kind || profile.get("Session-Interactive-Only") != "yes")
        };
        let mut rules = Vec::new();
        for (position, (name, profile)) in profiles.iter().filter(applies).enumerate() {
            let fields = ["-Initial", "", "-Final"].map(|form| profile.get(&format!("{kind}{form}")).trim());
            let own = fields.into_iter().skip(position.min(1)).find(|text| !text.is_empty()).unwrap_or_default();
            state.extend([format!("Module: {name}")].into_iter().chain(own.lines().map(|rule| rule.trim().to_owned())));
            rules.extend(own.lines().map(str::trim));
        }
        // `end` jumps over the rest of the block, and from the primary block also over the denial.
        let jump = |position: usize| rules.len() - position - usize::from(block == "Additional");
        let mut lines: String = rules.iter().enumerate().map(|(at, rule)| line(kind, rule, jump(at))).collect();
        if block == "Primary" && rules.is_empty() {
            state.extend(["Module: null".to_owned(), PERMIT.to_owned()]);
            lines = format!("{kind}\t{PERMIT}\n");
        }
        let before = format!("(the \"{block}\" block)\n");
        let parts = text.split_once(&before).and_then(|(head, rest)| Some((head, rest.split_once(after)?.1)));
        ensure!(parts.is_some(), "{target} was edited, so pam-auth-update would not change it");
        text = parts.map(|(head, tail)| format!("{head}{before}{lines}{after}{tail}")).unwrap_or_default();
    }
    tree.write_text(&target, &text)?;
    tree.write_lines(&format!("/var/lib/pam/{stack}"), &state)
}

/// pam-auth-update puts one space before the module's options, even if there are none.
fn line(kind: &str, rule: &str, jump: usize) -> String {
    let (module, options) = rule.split_once(".so").unwrap_or((rule, ""));
    let options = Vec::from_iter(options.split_whitespace()).join(" ");
    format!("{kind}\t{}.so {options}\n", module.replace("=end", &format!("={jump}")))
}
