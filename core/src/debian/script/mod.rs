//! Works out what a package's maintainer scripts would do on a first installation, without running them.
//!
//! Most scripts are debhelper's snippets and a few commands whose effects are the same on any system. [`read`] finds
//! those from the package alone. For the rest of the default packages, a model in `core/data/debian.toml` stands in for
//! the part that a person wrote. Any other script is followed against the system that it is installed on.

mod builtins;
mod commands;
mod evaluate;
mod expand;
mod machine;
mod parse;
mod shell;
mod syntax;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use self::commands::debconf::defaults as default_answers;
pub use self::machine::{Machine, Scope};
use super::control::Paragraph;
use super::data::data;
use super::effect::Effect;
use crate::support::digest::Digest;
use crate::tree::Tree;

/// Each is empty if the package lacks it.
#[derive(Default)]
pub struct Sources {
    pub preinst: String,
    pub postinst: String,
    pub triggers: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Analysis {
    Known(Vec<Effect>),
    /// From a model that was checked against other versions of the scripts.
    Changed {
        effects: Vec<Effect>,
        fingerprint: String,
    },
    /// The package alone does not tell, for this reason.
    Unknown(String),
}

impl Analysis {
    pub fn effects(&self) -> &[Effect] {
        match self {
            Self::Known(effects) | Self::Changed { effects, .. } => effects,
            Self::Unknown(_) => &[],
        }
    }
}

pub fn read(control: &Paragraph, sources: &Sources, files: &Tree) -> Analysis {
    let modelled = data().model.get(control.name()).map(|model| read_with(model, control, sources, files));
    match (modelled, read_whole(control, sources, files)) {
        (Some(known @ Analysis::Known(_)), _) => known,
        (_, Ok(effects)) => Analysis::Known(effects),
        (Some(changed), _) => changed,
        (None, Err(reason)) => Analysis::Unknown(format!("{reason:#}")),
    }
}

/// The diversions that must be in place before any package is unpacked.
pub fn moved_aside(control: &Paragraph, preinst: &str, files: &Tree) -> Vec<(String, String)> {
    let effects = effects_of(control, files, |machine| run(machine, "preinst", preinst, &["install"]));
    let moved = |effect| if let Effect::MoveAside { path, to } = effect { Some((path, to)) } else { None };
    effects.into_iter().flatten().filter_map(moved).collect()
}

/// Follows the script called `name`, which must succeed.
pub fn run(machine: &mut Machine, name: &str, script: &str, arguments: &[&str]) -> Result<()> {
    let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!")?.split_whitespace().next());
    if !script.is_empty() && !matches!(interpreter, Some("/bin/sh" | "/bin/bash" | "/usr/bin/sh" | "/usr/bin/bash")) {
        bail!("its {name} is not a shell script");
    }
    let status = evaluate::run(machine, name, script, arguments).with_context(|| format!("in its {name}"))?;
    ensure!(status == machine::SUCCESS, "its {name} would fail");
    Ok(())
}

fn effects_of(control: &Paragraph, files: &Tree, run: impl FnOnce(&mut Machine) -> Result<()>) -> Result<Vec<Effect>> {
    let mut machine = Machine::new(control, Scope::Package { files, effects: Vec::new() });
    run(&mut machine)?;
    Ok(if let Scope::Package { effects, .. } = machine.scope { effects } else { Vec::new() })
}

fn read_with(model: &super::data::Model, control: &Paragraph, sources: &Sources, files: &Tree) -> Analysis {
    let mut effects = model.effects.clone();
    let mut modelled = Vec::new();
    for (name, script, action) in sources.of_first_installation() {
        let mut parts = script.split("# Automatically added by ");
        modelled.extend(parts.next());
        for part in parts {
            let (snippet, by_hand) = part.split_once("# End automatically added section").unwrap_or(("", part));
            match effects_of(control, files, |machine| run(machine, name, &format!("#!/bin/sh\n#{snippet}"), &[action]))
            {
                Ok(found) => effects.extend(found),
                Err(_) => modelled.push(snippet),
            }
            modelled.push(by_hand);
        }
    }
    effects.extend(model.afterwards.iter().cloned());
    match fingerprint(&modelled) {
        fingerprint if model.checked.contains(&fingerprint) => Analysis::Known(effects),
        fingerprint => Analysis::Changed { effects, fingerprint },
    }
}

impl Sources {
    /// Each script's name, text and first argument.
    fn of_first_installation(&self) -> [(&str, &str, &str); 2] {
        [("preinst", &self.preinst, "install"), ("postinst", &self.postinst, "configure")]
    }
}

fn read_whole(control: &Paragraph, sources: &Sources, files: &Tree) -> Result<Vec<Effect>> {
    let effects = effects_of(control, files, |machine| {
        sources
            .of_first_installation()
            .iter()
            .try_for_each(|(name, script, action)| run(machine, name, script, &[action]))
    })?;
    if !sources.postinst.is_empty() && sources.triggers.lines().any(|line| line.trim().starts_with("interest")) {
        bail!("its postinst runs again when other packages are installed");
    }
    Ok(effects)
}

/// Names the modelled text, whatever its comments, its layout and the version numbers in it.
fn fingerprint(parts: &[&str]) -> String {
    let lines = parts.iter().flat_map(|part| part.lines()).filter(|line| !line.trim_start().starts_with('#'));
    let is_version = |word: &&str| {
        word.trim_start_matches(['"', '\'']).starts_with(|c: char| c.is_ascii_digit()) && word.contains('.')
    };
    let words: Vec<&str> = lines.flat_map(str::split_whitespace).filter(|word| !is_version(word)).collect();
    Digest::of(words.join(" ").as_bytes()).hex().chars().take(12).collect()
}
