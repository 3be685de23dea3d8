//! The relations between packages: Depends, Provides, Conflicts and the like.

use std::fmt;

use super::control::Paragraph;
use super::version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub name: String,
    /// What follows a colon in the name: `any`, or an architecture.
    qualifier: Option<String>,
    /// An operator and a version.
    bound: Option<(String, String)>,
}

impl Relation {
    /// Reads `name`, `name:any (>= 1.0)` or apt's `name=1.0`.
    pub fn parse(written: &str) -> Self {
        let written = written.trim();
        let (name, rest) = written.split_at(written.find([' ', '\n', '(', '<', '=', '>']).unwrap_or(written.len()));
        let rest = rest.trim_matches([' ', '\n', '(', ')']);
        let version = rest.trim_start_matches(['<', '=', '>']);
        let operator = rest.strip_suffix(version).filter(|operator| !operator.is_empty());
        let (name, qualifier) = name.split_once(':').map_or((name, None), |(name, rest)| (name, Some(rest.to_owned())));
        let bound = operator.map(|operator| (operator.to_owned(), version.trim().to_owned()));
        Self { name: name.to_owned(), qualifier, bound }
    }

    /// Whether the package is the one named, or provides it.
    pub fn accepts(&self, package: &Paragraph) -> bool {
        let foreign = |qualifier: &str| {
            !["any", "native", package.get("Architecture")].contains(&qualifier) && package.get("Architecture") != "all"
        };
        if self.qualifier.as_deref().is_some_and(foreign) {
            return false;
        }
        (package.name() == self.name && self.allows(Some(package.version())))
            || list(package, "Provides").any(|provided| {
                provided.name == self.name && self.allows(provided.bound.as_ref().map(|(_, version)| version.as_str()))
            })
    }

    pub fn allows(&self, found: Option<&str>) -> bool {
        let Some((operator, wanted)) = &self.bound else { return true };
        found.map(|found| version::compare(found, wanted)).is_some_and(|order| match operator.as_str() {
            "<<" => order.is_lt(),
            "<=" | "<" => order.is_le(),
            ">=" | ">" => order.is_ge(),
            ">>" => order.is_gt(),
            _ => order.is_eq(),
        })
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.bound {
            Some((operator, version)) => write!(f, "{} ({operator} {version})", self.name),
            None => f.write_str(&self.name),
        }
    }
}

fn items<'a>(package: &'a Paragraph, field: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    package.get(field).split(',').filter(|item| !item.trim().is_empty())
}

/// A field that has no alternatives.
pub fn list<'a>(package: &'a Paragraph, field: &str) -> impl Iterator<Item = Relation> + use<'a> {
    items(package, field).map(Relation::parse)
}

/// All that a package needs. Any one relation of a group will do.
pub fn needs(package: &Paragraph) -> impl Iterator<Item = Vec<Relation>> {
    let groups = items(package, "Pre-Depends").chain(items(package, "Depends"));
    groups.map(|group| group.split('|').map(Relation::parse).collect())
}

/// Its Conflicts and Breaks.
pub fn conflicts(package: &Paragraph) -> impl Iterator<Item = Relation> {
    list(package, "Conflicts").chain(list(package, "Breaks"))
}

/// A package's own name, and those that it provides.
pub fn names(package: &Paragraph) -> impl Iterator<Item = String> {
    [package.name().to_owned()].into_iter().chain(list(package, "Provides").map(|provided| provided.name))
}

pub fn meets(package: &Paragraph, group: &[Relation]) -> bool {
    group.iter().any(|relation| relation.accepts(package))
}

pub fn show(group: &[Relation]) -> String {
    group.iter().map(Relation::to_string).collect::<Vec<_>>().join(" or ")
}
