//! The verified, live indexes of some repositories, for one platform.

use std::collections::BTreeSet;

use anyhow::{Context, Error, Result};

use super::host::{HOST, HostMirror};
use super::index::Index;
use super::release::Release;
use super::{Package, Repository};
use crate::debian::control::Paragraph;
use crate::debian::relation::Relation;
use crate::debian::version;
use crate::net::redact;
use crate::store::Fetcher;
use crate::support::error::{Annotate, failure};
use crate::support::platform::Platform;
use crate::support::{parallel, text};

pub struct Catalog {
    platform: Platform,
    indexes: Vec<RepositoryIndex>,
}

/// One index, and where its packages come from.
struct RepositoryIndex {
    repository: String,
    snapshot: Option<String>,
    last_resort: bool,
    is_security: bool,
    /// How to use the rest of the repository, if it has more components.
    widening: Option<String>,
    index: Index,
}

/// An available package, with its control fields.
#[derive(Clone)]
pub struct Candidate {
    pub package: Package,
    pub control: Paragraph,
}

impl Catalog {
    pub fn load(fetcher: &Fetcher, repositories: &[Repository], platform: Platform) -> Result<Self> {
        Self::load_on(&HOST, fetcher, repositories, platform)
    }

    /// Like [`Self::load`], on a host whose apt has these sources.
    pub(in crate::debian) fn load_on(
        host: &[HostMirror],
        fetcher: &Fetcher,
        repositories: &[Repository],
        platform: Platform,
    ) -> Result<Self> {
        let load = |repository: &Repository| -> Result<Vec<RepositoryIndex>> {
            let release = Release::fetch(fetcher, host, repository)?;
            let listed = |packages| {
                Ok(RepositoryIndex {
                    repository: repository.url.clone(),
                    snapshot: if repository.is_debian() { release.snapshot()? } else { None },
                    last_resort: release.is_last_resort(),
                    is_security: repository.is_security(),
                    widening: widening(repository, &release.other_components(repository)),
                    index: Index::load(&fetcher.store, packages)?,
                })
            };
            release.indexes(fetcher, repository, platform)?.iter().map(listed).collect()
        };
        let indexes = parallel::map(repositories, |repository| {
            load(repository)
                .with_context(|| format!("cannot use the repository {} {}", redact(&repository.url), repository.suite))
        })?;
        Ok(Self { platform, indexes: indexes.into_iter().flatten().collect() })
    }

    #[cfg(test)]
    pub fn of_indexes<'a>(store: &crate::store::Store, indexes: impl Iterator<Item = (&'a str, String)>) -> Self {
        let listed = |(repository, packages): (&str, String)| RepositoryIndex {
            repository: repository.to_owned(),
            snapshot: None,
            last_resort: repository.contains("backports"),
            is_security: false,
            widening: None,
            index: Index::load(store, &store.put(packages.as_bytes()).unwrap()).unwrap(),
        };
        Self { platform: "amd64".parse().unwrap(), indexes: indexes.map(listed).collect() }
    }

    /// The newest package of a name, or the one that `name=version` asks for.
    pub fn find(&self, name: &str) -> Result<Package> {
        let wanted = Relation::parse(name);
        let candidate = self.named(&wanted.name).into_iter().find(|candidate| wanted.accepts(&candidate.control));
        candidate.map(|candidate| candidate.package).ok_or_else(|| self.why_unavailable(&wanted))
    }

    /// The version that an update would move a pin to, if that is newer, and whether a security archive has a newer one.
    pub fn newer(&self, pin: &Package) -> Option<(String, bool)> {
        let is_newer = |offered: &str| version::compare(offered, &pin.version).is_gt();
        let best = self.named(&pin.name).into_iter().next().filter(|best| is_newer(&best.package.version))?;
        let archives = self.indexes.iter().filter(|listed| listed.is_security);
        let is_fix = archives.flat_map(|listed| listed.index.named(&pin.name)).any(|it| is_newer(it.version()));
        Some((best.package.version, is_fix))
    }

    /// Every version of a package, best first.
    pub(in crate::debian) fn named(&self, name: &str) -> Vec<Candidate> {
        self.ranked(|index| index.named(name).collect())
    }

    /// Every version of every other package that provides `wanted`, best first for each name.
    pub(in crate::debian) fn providers(&self, wanted: &Relation) -> Vec<Candidate> {
        let provides = |control: &Paragraph| control.name() != wanted.name && wanted.accepts(control);
        self.ranked(|index| index.likely_providers(&wanted.name).filter(provides).collect())
    }

    pub(in crate::debian) fn essential(&self) -> BTreeSet<&str> {
        self.indexes.iter().flat_map(|listed| listed.index.essential()).collect()
    }

    /// The order of the repositories decides nothing, so a recipe may list them in any.
    fn ranked(&self, search: impl Fn(&Index) -> Vec<Paragraph>) -> Vec<Candidate> {
        let mut offers: Vec<(bool, Candidate)> = (self.indexes.iter())
            .flat_map(|listed| search(&listed.index).into_iter().map(move |control| (listed, control)))
            .filter(|(_, control)| ["all", self.platform.debian_arch()].contains(&control.get("Architecture")))
            .filter_map(|(listed, control)| Some((listed.last_resort, listed.candidate(control)?)))
            .collect();
        offers.sort_by(
            |(left_last, Candidate { package: left, .. }), (right_last, Candidate { package: right, .. })| {
                let newer_first = version::compare(&right.version, &left.version);
                left_last.cmp(right_last).then(newer_first).then_with(|| left.cmp(right))
            },
        );
        offers.into_iter().map(|(_, candidate)| candidate).collect()
    }

    /// Why no package satisfies `wanted`.
    pub(in crate::debian) fn why_unavailable(&self, wanted: &Relation) -> Error {
        let versions: BTreeSet<String> = self.named(&wanted.name).into_iter().map(|it| it.package.version).collect();
        let names = self.indexes.iter().flat_map(|listed| listed.index.names());
        let near = names.filter(|name| name.len().abs_diff(wanted.name.len()) <= 3 && *name != wanted.name);
        let advice = match versions.is_empty() {
            true => {
                text::did_you_mean(&wanted.name, near, "check its name, or add its repository to `base.repositories`")
            }
            false => format!("they have {}", text::list(&versions)),
        };
        let error = failure!("the repositories have no package `{wanted}` for {}", self.platform, hint = "{advice}");
        let widening = self.indexes.iter().find_map(|listed| listed.widening.clone()).filter(|_| versions.is_empty());
        widening.into_iter().fold(error, Error::hint)
    }
}

fn widening(repository: &Repository, others: &[String]) -> Option<String> {
    let (url, suite, all) = (redact(&repository.url), &repository.suite, [&repository.components, others].concat());
    let entry = format!("url = {url:?}, suite = {suite:?}, components = {all:?}");
    let others = (!others.is_empty()).then(|| text::list(others))?;
    Some(format!("it may be in {others}; to use those, give `base.repositories` an entry with {entry}"))
}

impl RepositoryIndex {
    /// `None` for a package that the index does not pin by SHA-256.
    fn candidate(&self, control: Paragraph) -> Option<Candidate> {
        let package = Package {
            name: control.name().to_owned(),
            version: control.version().to_owned(),
            architecture: control.get("Architecture").to_owned(),
            source: control.source(),
            repository: self.repository.clone(),
            path: control.get("Filename").to_owned(),
            checksum: control.get("SHA256").parse().ok()?,
            size: control.get("Size").parse().ok()?,
            snapshot: self.snapshot.clone(),
        };
        Some(Candidate { package, control })
    }
}
