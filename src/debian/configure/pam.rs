//! PAM's common stacks, as pam-auth-update(8) first writes them from its templates and the `unix` profile.

use anyhow::Result;

use crate::debian::control::Paragraph;
use crate::debian::database;
use crate::tree::Tree;

const STACKS: [&str; 5] = ["auth", "account", "password", "session", "session-noninteractive"];
/// Keeps an empty primary block from falling through to the denial after it.
const PERMIT: &str = "[default=1]\t\t\tpam_permit.so";

pub fn write_common_stacks(tree: &mut Tree) -> Result<()> {
    // Other profiles come with a script that calls pam-auth-update, which is left to dpkg.
    let Some(unix) = tree.read_text("/usr/share/pam-configs/unix")? else { return Ok(()) };
    let unix = Paragraph::parse(&unix)?;
    for stack in STACKS {
        let target = format!("/etc/pam.d/common-{stack}");
        let Some(template) = tree.read_text(&format!("/usr/share/pam/common-{stack}"))? else { continue };
        if tree.exists(&target) {
            continue;
        }
        let kind = stack.split('-').next().unwrap_or(stack);
        let module = unix.get(&format!("{kind}-Initial")).trim();
        // pam-auth-update leaves a space where a module has no options.
        let line =
            format!("{kind}\t{}{}\n", module.replace("=end", "=1"), if module.ends_with(".so") { " " } else { "" });
        let mut state = vec!["Module: unix".to_owned(), module.to_owned()];
        let (primary, additional) = if unix.get(&format!("{kind}-Type")) == "Primary" {
            (line, String::new())
        } else {
            state.splice(..0, ["Module: null".to_owned(), PERMIT.to_owned()]);
            (format!("{kind}\t{PERMIT}\n"), line)
        };
        let fill = |line: &str| match line.trim_end() {
            slot if slot.starts_with('$') && slot.ends_with("_primary") => primary.clone(),
            slot if slot.starts_with('$') && slot.ends_with("_additional") => additional.clone(),
            _ => line.to_owned(),
        };
        tree.write_text(&target, &template.split_inclusive('\n').map(fill).collect::<String>())?;
        tree.write_lines(&format!("/var/lib/pam/{stack}"), &state)?;
    }
    database::add_lines(tree, "/var/lib/pam/seen", ["unix", "mkhomedir"].map(str::to_owned))
}
