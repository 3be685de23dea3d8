//! Works out what a package's maintainer scripts would do on a first installation, without running them.
//!
//! Most scripts are debhelper's snippets and a few plain commands, and are read as they stand. For the rest of the
//! default packages, a model in `recipes/data/debian.toml` stands in for the part that a person wrote.

mod commands;
mod evaluate;
mod syntax;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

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

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Analysis {
    Known(Vec<Effect>),
    /// From a model that was checked against other versions of the scripts.
    Changed {
        effects: Vec<Effect>,
        fingerprint: String,
    },
    /// Only dpkg can tell, for this reason.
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

pub fn read(package: &str, sources: &Sources, files: &Tree) -> Analysis {
    let reason = match read_whole(sources, files) {
        Ok(effects) => return Analysis::Known(effects),
        Err(reason) => reason,
    };
    let Some(model) = data().model.get(package) else { return Analysis::Unknown(format!("{reason:#}")) };
    let mut effects = model.effects.clone();
    let mut modelled = Vec::new();
    for (script, action) in [(&sources.preinst, "install"), (&sources.postinst, "configure")] {
        let mut parts = script.split("# Automatically added by ");
        modelled.extend(parts.next());
        for part in parts {
            let (snippet, by_hand) = part.split_once("# End automatically added section").unwrap_or(("", part));
            match evaluate::effects(&format!("#{snippet}"), action, files) {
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

fn read_whole(sources: &Sources, files: &Tree) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    for (name, script, action) in
        [("preinst", &sources.preinst, "install"), ("postinst", &sources.postinst, "configure")]
    {
        let interpreter = script.lines().next().and_then(|line| line.strip_prefix("#!")?.split_whitespace().next());
        if !script.is_empty() && !matches!(interpreter, Some("/bin/sh" | "/bin/bash" | "/usr/bin/sh" | "/usr/bin/bash"))
        {
            bail!("its {name} is not a shell script");
        }
        effects.extend(evaluate::effects(script, action, files).with_context(|| format!("in its {name}"))?);
    }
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
