//! A lock file: the pins of one image in format 1, or those of every member of a matrix in format 2.
//!
//! Format 2 lists each pin once, in a table with the names of the members that have it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::file::{FORMAT, HEADER, Lock, REPAIR};
use crate::support::error::{fail, failure};
use crate::support::{files, text};

const MATRIX_FORMAT: u32 = 2;
/// Reading makes a copy of every shared pin for each member.
const MOST_MEMBERS: usize = 256;

/// By the member's name, which is empty for a recipe without a matrix.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Locks(pub BTreeMap<String, Lock>);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    members: BTreeSet<String>,
    pins: Vec<Shared>,
}

#[derive(Serialize, Deserialize)]
struct Shared {
    /// Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    members: Option<BTreeSet<String>>,
    #[serde(flatten)]
    lock: Table,
}

impl Locks {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let context = || format!("cannot read the lock {}", path.display());
        Self::parse(&files::read_text(path)?).map(Some).with_context(context)
    }

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let malformed = |error: toml::de::Error| {
            let line = text::line_at(text, error.span().map_or(0, |span| span.start));
            failure!("line {line}: {}", error.message(), hint = "{REPAIR}")
        };
        let document = toml::de::Deserializer::parse(text).map_err(malformed)?;
        match Versioned::deserialize(toml::de::Deserializer::parse(text).map_err(malformed)?)
            .map_err(malformed)?
            .version
        {
            FORMAT => Ok(Self([(String::new(), Lock::deserialize(document).map_err(malformed)?.checked()?)].into())),
            MATRIX_FORMAT => Stored::deserialize(document).map_err(malformed)?.unshare(),
            version => fail!(
                "it has format version {version}, and this nodesmith reads up to {MATRIX_FORMAT}",
                hint = "upgrade nodesmith"
            ),
        }
    }

    pub fn to_text(&self) -> Result<String> {
        let text = match self.0.get("") {
            Some(only) => toml::to_string_pretty(only)?,
            None => toml::to_string_pretty(&self.share()?)?,
        };
        Ok(format!("{HEADER}{text}"))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, self.to_text()?.as_bytes())
    }

    fn share(&self) -> Result<Stored> {
        let mut holders: BTreeMap<String, (Table, BTreeSet<String>)> = BTreeMap::new();
        for (member, lock) in &self.0 {
            let mut lock = Table::try_from(lock)?;
            lock.remove("version");
            for pin in pins(&[], lock) {
                holders.entry(pin.to_string()).or_insert_with(|| (pin, BTreeSet::new())).1.insert(member.clone());
            }
        }
        let mut groups: BTreeMap<_, Table> = BTreeMap::new();
        for (pin, members) in holders.into_values() {
            add(groups.entry((self.0.len() - members.len(), members)).or_default(), pin);
        }
        let shared = |((others, members), lock)| Shared { members: (others > 0).then_some(members), lock };
        let pins = groups.into_iter().map(shared).collect();
        Ok(Stored { version: MATRIX_FORMAT, members: self.0.keys().cloned().collect(), pins })
    }
}

impl Stored {
    fn unshare(self) -> Result<Locks> {
        if self.members.len() > MOST_MEMBERS || self.members.contains("") {
            fail!("it has a member without a name, or is past the limit of {MOST_MEMBERS}", hint = "{REPAIR}");
        }
        let lock_of = |member: &String| {
            let mut table = toml::toml! { version = FORMAT };
            let own = self.pins.iter().filter(|shared| shared.members.as_ref().is_none_or(|all| all.contains(member)));
            own.for_each(|shared| add(&mut table, shared.lock.clone()));
            let mut lock: Lock = table.try_into().map_err(|error| failure!("{member}: {error}", hint = "{REPAIR}"))?;
            lock.platforms
                .values_mut()
                .flat_map(|pins| pins.package_sets.values_mut())
                .for_each(|set| set.packages.sort());
            Ok((member.clone(), lock.checked()?))
        };
        self.members.iter().map(lock_of).collect::<Result<_>>().map(Locks)
    }
}

/// Takes a lock apart into tables that each hold one pin.
fn pins(above: &[&str], table: Table) -> Vec<Table> {
    let mut found = Vec::new();
    for (key, value) in table {
        let keys = [above, &[&key]].concat();
        let values = match (&keys[..], value) {
            (
                ["platforms"] | ["platforms", _] | ["platforms", _, _] | ["platforms", _, "package-sets", _],
                Value::Table(inner),
            ) if !inner.is_empty() => pins(&keys, inner).into_iter().map(Value::Table).collect(),
            (["platforms", _, "package-sets", _, "packages"], Value::Array(packages)) => {
                packages.into_iter().map(|package| Value::Array(vec![package])).collect()
            }
            (_, value) => vec![value],
        };
        found.extend(values.into_iter().map(|value| Table::from_iter([(key.clone(), value)])));
    }
    found
}

/// Tables merge, and lists are joined.
fn add(whole: &mut Table, part: Table) {
    for (key, value) in part {
        match (whole.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => add(old, new),
            (Some(Value::Array(old)), Value::Array(new)) => {
                old.extend(new);
                old.sort_by(|one, other| {
                    one.get("name").and_then(Value::as_str).cmp(&other.get("name").and_then(Value::as_str))
                });
            }
            (_, value) => drop(whole.insert(key, value)),
        }
    }
}
