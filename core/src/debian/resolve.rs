//! Chooses packages: an ordered closure over their dependencies, then a check for conflicts.
//!
//! One suite has about one candidate for each name, so there is no backtracking. Where that is not enough, the error
//! says which need could not be met, and naming a package in the recipe settles it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Error, Result, anyhow};

use super::archive::{Candidate, Catalog, Package};
use super::control::Paragraph;
use super::data::data;
use super::relation::{self, Relation};
use super::{database, deb, version, waiting};
use crate::store::Fetcher;
use crate::support::error::{fail, failure};
use crate::support::text;
use crate::tree::Tree;

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub packages: &'a [String],
    /// Packages that come as files, and are taken whatever the repositories have.
    pub files: &'a [Package],
    /// Add a minimal Debian with apt.
    pub essential: bool,
    /// Packages that must stay out. It is an error if something needs one.
    pub exclude: &'a [String],
    /// Packages chosen for a lower layer.
    pub on_packages: &'a [Package],
    /// A foreign base, with the packages that its dpkg knows.
    pub on_tree: Option<&'a Tree>,
    /// Earlier pins, kept wherever they still satisfy the dependencies, even if the index has moved on.
    pub keep: &'a [Package],
}

impl Catalog {
    /// The packages to add, sorted. One may be a newer version of a package in a lower layer.
    pub fn resolve(&self, fetcher: &Fetcher, request: &Request) -> Result<Vec<Package>> {
        resolve(self, request, &|package| Ok(deb::open(fetcher, package)?.control))
    }
}

/// Reads the control file of a package that the index no longer lists.
type ReadControl<'a> = &'a dyn Fn(&Package) -> Result<Paragraph>;

pub fn resolve(catalog: &Catalog, request: &Request, read_control: ReadControl) -> Result<Vec<Package>> {
    let mut solver = Solver {
        catalog,
        request,
        read_control,
        chosen: BTreeMap::new(),
        providers: BTreeMap::new(),
        rejected: BTreeSet::new(),
        plain: VecDeque::new(),
        choices: VecDeque::new(),
    };
    solver.take_lower_layers()?;
    solver.take_request()?;
    loop {
        solver.meet_needs()?;
        if !solver.repair()? {
            return Ok(solver.chosen.into_values().filter_map(|chosen| chosen.package).collect());
        }
    }
}

struct Chosen {
    control: Paragraph,
    /// `None` if a lower layer has it.
    package: Option<Package>,
    needed_by: Option<String>,
}

struct Need {
    group: Vec<Relation>,
    /// `None` if the recipe asks for it.
    of: Option<String>,
}

struct Solver<'a> {
    catalog: &'a Catalog,
    request: &'a Request<'a>,
    read_control: ReadControl<'a>,
    chosen: BTreeMap<String, Chosen>,
    /// For each name, the chosen packages that have had or provided it in any version.
    providers: BTreeMap<String, BTreeSet<String>>,
    /// Names and versions that were chosen and replaced. None is chosen again, so the search ends.
    rejected: BTreeSet<(String, String)>,
    plain: VecDeque<Need>,
    /// Dependencies with several candidates are resolved last, since another package may bring in one of them.
    choices: VecDeque<Need>,
}

impl Solver<'_> {
    fn take_lower_layers(&mut self) -> Result<()> {
        let mut controls = Vec::new();
        if let Some(tree) = self.request.on_tree {
            controls.extend(database::status(tree)?.into_iter().filter(database::is_present));
            controls.extend(waiting::debs(tree)?.into_iter().map(|deb| deb.control));
        }
        for package in self.request.on_packages {
            controls.push(self.candidate_of(package)?.control);
        }
        for control in controls {
            if !self.is_excluded(control.name()) {
                self.insert(Chosen { control, package: None, needed_by: None });
            }
        }
        Ok(())
    }

    fn take_request(&mut self) -> Result<()> {
        for package in self.request.files {
            self.choose(Candidate { package: package.clone(), control: (self.read_control)(package)? }, None);
        }
        let mut wanted: BTreeSet<&str> = self.request.packages.iter().map(String::as_str).collect();
        if self.request.essential {
            let essential = self.catalog.essential();
            if let Some(name) = essential.iter().find(|name| self.is_excluded(name)) {
                fail!("`{name}` is essential to Debian", hint = "take it out of `remove.packages`");
            }
            wanted.extend(essential.into_iter().chain(["apt"]).filter(|name| !self.catalog.named(name).is_empty()));
        }
        let wanted = wanted.into_iter().map(Relation::parse).filter(|relation| !self.is_excluded(&relation.name));
        for relation in wanted.collect::<Vec<_>>() {
            // A real package is always preferred to one that only provides its name.
            let present = self.chosen.get(&relation.name).is_some_and(|chosen| relation.accepts(&chosen.control));
            match self.real(&relation)? {
                _ if present => {}
                Some(candidate) => self.choose(candidate, None),
                None => self.choices.push_back(Need { group: vec![relation], of: None }),
            }
        }
        Ok(())
    }

    fn meet_needs(&mut self) -> Result<()> {
        while let Some(need) = self.plain.pop_front().or_else(|| self.choices.pop_front()) {
            if !self.is_met(&need.group) {
                let candidate = self.choose_provider(&need)?.ok_or_else(|| self.unmet(&need))?;
                self.choose(candidate, need.of);
            }
        }
        Ok(())
    }

    /// Fixes one dependency that a replaced version has broken, or one conflict. Says whether it found any.
    fn repair(&mut self) -> Result<bool> {
        let replaced = |relation: &Relation| self.rejected.iter().any(|(name, _)| *name == relation.name);
        let removed = |relation: &Relation| self.is_excluded(&relation.name);
        let broken = self.chosen.iter().find_map(|(name, chosen)| {
            // A dependency that was already broken in a foreign base is left alone.
            let is_ours =
                |group: &[Relation]| chosen.package.is_some() || group.iter().any(|it| replaced(it) || removed(it));
            let group = relation::needs(&chosen.control).find(|group| is_ours(group) && !self.is_met(group))?;
            Some(Need { group, of: Some(name.clone()) })
        });
        if let Some(need) = broken {
            let candidate = match self.choose_provider(&need)? {
                Some(candidate) => Some(candidate),
                None => need.of.as_deref().and_then(|name| self.newer(name)),
            };
            self.choose(candidate.ok_or_else(|| self.unmet(&need))?, need.of);
            return Ok(true);
        }
        let Some((name, relation)) = self.conflict() else { return Ok(false) };
        let candidate = self.newer(&relation).or_else(|| self.newer(&name)).ok_or_else(|| {
            failure!(
                "{} cannot be installed beside {}",
                self.explain(&name),
                self.explain(&relation),
                hint = "leave one out, or list it in `remove.packages`"
            )
        })?;
        self.choose(candidate, None);
        Ok(true)
    }

    fn conflict(&self) -> Option<(String, String)> {
        self.chosen.iter().find_map(|(name, chosen)| {
            relation::conflicts(&chosen.control).find_map(|relation| {
                let is_new = |other: &Chosen| chosen.package.is_some() || other.package.is_some();
                let other = self.accepted(&relation).find(|other| other.control.name() != name && is_new(other))?;
                Some((name.clone(), other.control.name().to_owned()))
            })
        })
    }

    /// The first package that satisfies a dependency, preferring one that conflicts with none of those chosen.
    fn choose_provider(&self, need: &Need) -> Result<Option<Candidate>> {
        let mut group: Vec<&Relation> = need.group.iter().collect();
        group.sort_by_key(|relation| !data().preferred.contains(&relation.name));
        let mut fallback = None;
        for relation in group {
            let offers = match self.real(relation)? {
                Some(candidate) => vec![candidate],
                None => self.providers(relation, need.of.is_none())?,
            };
            for candidate in offers {
                if self.has_no_conflict(&candidate.control) {
                    return Ok(Some(candidate));
                }
                fallback.get_or_insert(candidate);
            }
        }
        Ok(fallback)
    }

    fn real(&self, wanted: &Relation) -> Result<Option<Candidate>> {
        let usable = |candidate: &Candidate| self.is_usable(candidate) && wanted.accepts(&candidate.control);
        Ok(self.kept(&wanted.name)?.into_iter().chain(self.catalog.named(&wanted.name)).find(usable))
    }

    fn providers(&self, wanted: &Relation, must_be_clear: bool) -> Result<Vec<Candidate>> {
        const PRIORITIES: [&str; 4] = ["required", "important", "standard", "optional"];
        let mut offers = self.catalog.providers(wanted);
        offers.retain(|candidate| self.is_usable(candidate));
        offers.sort_by_cached_key(|candidate| {
            let priority = PRIORITIES.iter().position(|known| *known == candidate.control.get("Priority"));
            (priority.unwrap_or(PRIORITIES.len()), candidate.package.name.clone())
        });
        offers.dedup_by(|one, other| one.package.name == other.package.name);
        if must_be_clear && offers.len() > 1 {
            let names = text::list(offers.iter().map(|candidate| &candidate.package.name));
            fail!("`{wanted}` is a virtual package", hint = "name one that provides it: {names}");
        }
        let pinned = |candidate: Candidate| {
            let kept = self.kept(&candidate.package.name)?;
            Ok(kept.filter(|kept| self.is_usable(kept) && wanted.accepts(&kept.control)).unwrap_or(candidate))
        };
        offers.into_iter().map(pinned).collect()
    }

    fn newer(&self, name: &str) -> Option<Candidate> {
        let current = self.chosen.get(name)?.control.version();
        let is_newer = |candidate: &Candidate| version::compare(&candidate.package.version, current).is_gt();
        self.catalog.named(name).into_iter().find(|candidate| is_newer(candidate) && self.is_usable(candidate))
    }

    fn kept(&self, name: &str) -> Result<Option<Candidate>> {
        self.request.keep.iter().find(|package| package.name == name).map(|kept| self.candidate_of(kept)).transpose()
    }

    fn candidate_of(&self, package: &Package) -> Result<Candidate> {
        let listed = self.catalog.named(&package.name).into_iter().find(|it| it.package.checksum == package.checksum);
        let control = listed.map_or_else(|| (self.read_control)(package), |candidate| Ok(candidate.control))?;
        Ok(Candidate { package: package.clone(), control })
    }

    fn is_usable(&self, Candidate { package, .. }: &Candidate) -> bool {
        let is_held = self.request.packages.contains(&format!("{}={}", package.name, package.version));
        let is_backward = |chosen: &Chosen| match version::compare(&package.version, chosen.control.version()) {
            order if chosen.package.is_none() && !is_held => order.is_le(),
            order => order.is_eq(),
        };
        let is_allowed = |written: &String| {
            let wanted = Relation::parse(written);
            wanted.name != package.name || wanted.allows(Some(&package.version))
        };
        !self.is_excluded(&package.name)
            && self.request.files.iter().all(|file| file.name != package.name)
            && !self.rejected.contains(&(package.name.clone(), package.version.clone()))
            && !self.chosen.get(&package.name).is_some_and(is_backward)
            && self.request.packages.iter().all(is_allowed)
    }

    fn has_no_conflict(&self, control: &Paragraph) -> bool {
        let is_other = |chosen: &&Chosen| chosen.control.name() != control.name();
        let may_object = |chosen: &&Chosen| {
            let fields = ["Conflicts", "Breaks"].map(|field| chosen.control.get(field));
            fields != ["", ""]
        };
        let mut others = self.chosen.values().filter(is_other).filter(may_object);
        !relation::conflicts(control).any(|relation| self.accepted(&relation).any(|chosen| is_other(&chosen)))
            && !others.any(|other| relation::conflicts(&other.control).any(|relation| relation.accepts(control)))
    }

    fn is_excluded(&self, name: &str) -> bool {
        self.request.exclude.iter().any(|excluded| excluded == name)
    }

    fn accepted<'s>(&'s self, relation: &'s Relation) -> impl Iterator<Item = &'s Chosen> {
        let names = self.providers.get(&relation.name).into_iter().flatten();
        names.filter_map(|name| self.chosen.get(name)).filter(|chosen| relation.accepts(&chosen.control))
    }

    fn is_met(&self, group: &[Relation]) -> bool {
        group.iter().any(|relation| self.accepted(relation).next().is_some())
    }

    fn choose(&mut self, Candidate { package, control }: Candidate, needed_by: Option<String>) {
        for queue in [&mut self.plain, &mut self.choices] {
            queue.retain(|need| need.of.as_ref() != Some(&package.name));
        }
        for group in relation::needs(&control) {
            let is_plain = matches!(&group[..], [only] if !self.catalog.named(&only.name).is_empty());
            let queue = if is_plain { &mut self.plain } else { &mut self.choices };
            queue.push_back(Need { group, of: Some(package.name.clone()) });
        }
        let needed_by = needed_by.filter(|name| *name != package.name);
        self.insert(Chosen { control, package: Some(package), needed_by });
    }

    fn insert(&mut self, chosen: Chosen) {
        let name = chosen.control.name().to_owned();
        for answered in relation::names(&chosen.control) {
            self.providers.entry(answered).or_default().insert(name.clone());
        }
        if let Some(old) = self.chosen.insert(name.clone(), chosen) {
            self.rejected.insert((name, old.control.version().to_owned()));
        }
    }

    /// A package and the chain of dependencies that brought it in.
    fn explain(&self, name: &str) -> String {
        let needer = |name: &&str| self.chosen.get(*name)?.needed_by.as_deref();
        let chain: Vec<&str> = std::iter::successors(Some(name), needer).skip(1).take(8).collect();
        if chain.is_empty() { format!("`{name}`") } else { format!("`{name}` (needed by {})", chain.join(", by ")) }
    }

    fn unmet(&self, need: &Need) -> Error {
        let wanted = relation::show(&need.group);
        let needer = need.of.as_deref().map_or("the recipe".to_owned(), |name| self.explain(name));
        if let Some(excluded) = need.group.iter().find(|relation| self.is_excluded(&relation.name)) {
            return failure!(
                "{needer} needs `{}`, which is in `remove.packages`",
                excluded.name,
                hint = "remove both or neither"
            );
        }
        let Some(first) = need.group.first() else { return anyhow!("{needer} has an empty dependency") };
        if self.catalog.named(&first.name).iter().any(|candidate| first.accepts(&candidate.control)) {
            return failure!(
                "{needer} needs {wanted}, but other packages need another version",
                hint = "run `nodesmith lock --update`, \
                 or take both from one suite"
            );
        }
        match need.of {
            Some(_) => self.catalog.why_unavailable(first).context(format!("{needer} needs {wanted}")),
            None => self.catalog.why_unavailable(first),
        }
    }
}
