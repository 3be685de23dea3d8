//! A recipe's variables, and the members of its matrix.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::built_in::Origin;
use crate::support::error::{bad_input, fail};
use crate::support::{files, text};

/// nodesmith fills these in later.
const PLACEHOLDERS: [&str; 6] = ["arch", "digest", "kubernetes", "minor", "revision", "version"];
/// As many jobs as a matrix of GitHub Actions may have.
const MOST_MEMBERS: usize = 256;
pub const MOST_FILES: usize = 256;

pub type Variables = BTreeMap<String, String>;

/// One image of a recipe. A recipe without a matrix has one member, with no values.
#[derive(Clone, Default)]
pub struct Member {
    /// Of the matrix, in the order in which it is written.
    pub values: Vec<(String, String)>,
    /// Those values and `vars`, or `None` if the recipe declares neither.
    pub variables: Option<Variables>,
}

impl Member {
    /// As `--only` takes it, and the same however the matrix is ordered.
    pub fn name(&self) -> String {
        let pairs = BTreeSet::from_iter(self.values.iter().map(|(name, value)| format!("{name}={value}")));
        Vec::from_iter(pairs).join(",")
    }
}

pub fn check_name(name: &str) -> Result<()> {
    if PLACEHOLDERS.contains(&name) {
        fail!("nodesmith fills in {{{name}}} itself", hint = "give the variable another name");
    }
    if !is_name(name) {
        fail!("`{name}` is not a variable's name", hint = "start it with a letter, and use letters, digits and `-_`");
    }
    Ok(())
}

fn is_name(name: &str) -> bool {
    name.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
}

/// Other braces stay, such as those of JSON in a label and the shell's `${NAME}`. A value is not expanded again.
pub fn expand(template: &str, variables: &Variables) -> Result<String> {
    let mut parts = template.split('{');
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_ours = |name: &str| is_name(name) && !PLACEHOLDERS.contains(&name) && !expanded.ends_with('$');
        match part.split_once('}').filter(|(name, _)| is_ours(name)) {
            None => expanded.extend(["{", part]),
            Some((name, rest)) if let Some(value) = variables.get(name) => expanded.extend([value, rest]),
            Some((name, _)) => {
                let known = variables.keys().map(String::as_str).chain(PLACEHOLDERS);
                let advice = text::did_you_mean(name, known, "declare it in [vars] or [matrix]");
                fail!("the variable {{{name}}} is not declared", hint = "{advice}")
            }
        }
    }
    Ok(expanded)
}

/// Every combination of the matrix's values. A parent may declare variables too, and variables may choose the parents.
pub fn members(origin: &Origin) -> Result<Vec<Member>> {
    let (mut members, mut pending) = (Vec::new(), VecDeque::from([Member::default()]));
    while let Some(mut member) = pending.pop_front() {
        match declare(origin, &mut member, &mut BTreeSet::new()) {
            None => members.push(member),
            Some((name, values)) => {
                for value in values.into_iter().rev() {
                    let values = [&member.values[..], &[(name.clone(), value)]].concat();
                    pending.push_front(Member { values, variables: None });
                }
            }
        }
        if members.len() + pending.len() > MOST_MEMBERS {
            let name = origin.name();
            return Err(bad_input!(
                "the matrix of {name} is past the limit of {MOST_MEMBERS} images",
                hint = "split it"
            ));
        }
    }
    Ok(members)
}

#[derive(Deserialize)]
struct Declarations {
    extends: Option<Value>,
    vars: Option<BTreeMap<String, Value>>,
    matrix: Option<BTreeMap<String, Spanned<Vec<Value>>>>,
}

/// Gives `member` the variables of a recipe and then of its parents; the first declaration of a name counts. Stops at a
/// variable of the matrix for which the member has no value yet, and returns it. Mistakes are left for the loader.
fn declare(origin: &Origin, member: &mut Member, seen: &mut BTreeSet<PathBuf>) -> Option<(String, Vec<String>)> {
    let Origin::File(path) = origin else { return None };
    (seen.len() < MOST_FILES && seen.insert(fs_err::canonicalize(path).ok()?)).then_some(())?;
    let Declarations { extends, vars, matrix } = toml::from_str(&files::read_text(path).ok()?).ok()?;
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if vars.is_some() || matrix.is_some() {
        let variables = member.variables.get_or_insert_default();
        for (name, value) in vars.into_iter().flatten() {
            variables.entry(name).or_insert_with(|| as_text(&value));
        }
        let mut axes = Vec::from_iter(matrix.into_iter().flatten().filter(|(name, _)| !variables.contains_key(name)));
        axes.sort_by_key(|(_, values)| values.span().start);
        for (name, values) in axes.into_iter().filter(|(_, values)| !values.get_ref().is_empty()) {
            let Some(chosen) = member.values.iter().find(|(known, _)| *known == name) else {
                let mut distinct = BTreeSet::new();
                let values = values.get_ref().iter().map(|value| as_text(value).trim().to_owned());
                return Some((name, values.filter(|value| distinct.insert(value.clone())).collect()));
            };
            variables.extend([chosen.clone()]);
        }
    }
    let parents = extends.map(|value| value.as_array().cloned().unwrap_or_else(|| vec![value]));
    parents.into_iter().flatten().rev().find_map(|parent| {
        let written = parent.as_str()?;
        let name = member.variables.as_ref().map_or(Ok(written.to_owned()), |known| expand(written, known)).ok()?;
        declare(&Origin::find(&name, path.parent().unwrap_or(Path::new(""))).ok()?, member, seen)
    })
}
