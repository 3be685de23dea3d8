//! Tries the installation of the recipe's packages on a copy of the tree, to learn what their scripts do to it.
//!
//! Whether a package must wait for dpkg decides which files its layer holds, so it must be known before the real
//! installation starts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::configure::{configure_with, scripts};
use super::deb::Deb;
use super::effect::Effect;
use super::script::Analysis;
use super::{data, database, unpack};
use crate::store::Memo;
use crate::support::progress::Progress;
use crate::tree::{Listing, Tree, archive};

/// By package: what its scripts change, or why that is not known.
type Outcomes = BTreeMap<String, Result<Listing, String>>;

/// Gives each of `extras` whose scripts can be followed their effects. `tree` has the files of `defaults`, which are not
/// configured yet, and `tree_key` stands for all else that it holds.
pub fn rehearse(
    tree: &Tree,
    tree_key: &impl Serialize,
    defaults: &[Deb],
    extras: &mut [Deb],
    progress: &dyn Progress,
) -> Result<()> {
    // What a script does on an upgrade is not followed.
    let unpacked = database::unpacked(tree);
    let is_open = |deb: &&Deb| !matches!(deb.scripts, Analysis::Known(_)) && !unpacked.contains_key(deb.name());
    let open: BTreeSet<&str> = extras.iter().filter(is_open).map(Deb::name).collect();
    if open.is_empty() {
        return Ok(());
    }
    let blobs = [defaults, extras].map(|debs| Vec::from_iter(debs.iter().map(|deb| deb.blob)));
    let is_stored = |outcomes: &Outcomes| outcomes.values().flatten().all(|it| archive::is_stored(tree.store(), it));
    let key = (tree_key, blobs, data::digest());
    let mut outcomes =
        tree.store().memo(Memo::Rehearsal, &key, is_stored, || outcomes(tree, defaults, extras, open))?;
    for deb in extras {
        match outcomes.remove(deb.name()) {
            Some(Ok(changes)) => deb.scripts = Analysis::Known(vec![Effect::Changes(changes)]),
            Some(Err(reason)) => progress.detail(&format!("{} needs dpkg: {reason}", deb.name())),
            None => {}
        }
    }
    Ok(())
}

/// Starts again without the packages that fail, since the others may have seen their files.
fn outcomes(lower: &Tree, defaults: &[Deb], extras: &[Deb], mut open: BTreeSet<&str>) -> Result<Outcomes> {
    let mut outcomes = Outcomes::new();
    loop {
        let assumed = |deb: &Deb| match open.contains(deb.name()) {
            true => Deb { scripts: Analysis::Known(Vec::new()), ..deb.clone() },
            false => deb.clone(),
        };
        let (mut tree, extras) = (lower.clone(), Vec::from_iter(extras.iter().map(assumed)));
        unpack::unpack(&mut tree, &extras)?;
        configure_with(&mut tree, &[defaults, &extras].concat(), &[], &open, &mut |tree, deb| {
            let outcome = scripts::follow(tree, lower, deb).map_err(|reason| format!("{reason:#}"));
            outcomes.insert(deb.name().to_owned(), outcome);
            Ok(())
        })?;
        let before = open.len();
        open.retain(|name| !outcomes.get(*name).is_some_and(Result::is_err));
        if open.len() == before {
            return Ok(outcomes);
        }
        outcomes.retain(|_, outcome| outcome.is_err());
    }
}
