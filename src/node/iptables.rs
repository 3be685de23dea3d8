//! Installs the wrapper that picks an iptables backend, and the recipe's choice of one.

use anyhow::Result;

use super::part;
use crate::plan::Description;
use crate::support::places::{BOOT_STEPS, IPTABLES_BACKEND};
use crate::tree::Tree;
use crate::{debian, parts};

const WRAPPER: &str = "/usr/sbin/iptables-wrapper";
/// Beside a pinned wrapper, ours tells the boot which backend suits the kernel. It runs the command of its own name.
const BUILT_IN: &str = "/usr/lib/nodesmith/iptables";

pub fn configure(tree: &mut Tree, description: &Description) -> Result<()> {
    let backend = description.iptables_backend.as_deref();
    let is_pinned = description.components.contains_key("iptables");
    if is_pinned {
        select_wrapper(tree)?;
    } else if description.base.image.is_none() {
        install_wrapper(tree, None)?;
    }
    if backend.is_some() || (is_pinned && !tree.exists(IPTABLES_BACKEND)) {
        write_backend(tree, backend)?;
    }
    if description.all_components().contains_key("iptables") && has_our_entrypoint(tree) {
        tree.write(BUILT_IN, parts::IPTABLES_WRAPPER, 0o755)?;
        part::add(tree, "pinned-wrapper")?;
    }
    Ok(())
}

/// Another project's entry point, such as kind's, chooses a backend itself and passes over the recipe's.
pub fn is_backend_ignored(tree: &Tree, description: &Description) -> bool {
    description.iptables_backend.as_ref().is_some_and(|backend| backend != "auto") && !has_our_entrypoint(tree)
}

fn has_our_entrypoint(tree: &Tree) -> bool {
    tree.exists(BOOT_STEPS)
}

pub fn install_wrapper(tree: &mut Tree, backend: Option<&str>) -> Result<()> {
    tree.write(WRAPPER, parts::IPTABLES_WRAPPER, 0o755)?;
    write_backend(tree, backend)?;
    select_wrapper(tree)
}

fn write_backend(tree: &mut Tree, backend: Option<&str>) -> Result<()> {
    tree.write(IPTABLES_BACKEND, format!("{}\n", backend.unwrap_or("auto")), 0o644)
}

fn select_wrapper(tree: &mut Tree) -> Result<()> {
    for name in ["iptables", "ip6tables"] {
        debian::select_alternative(
            tree,
            name,
            WRAPPER,
            &[(&format!("{name}-restore"), WRAPPER), (&format!("{name}-save"), WRAPPER)],
        )?;
    }
    Ok(())
}
