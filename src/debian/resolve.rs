//! Chooses packages: an ordered closure over their needs, then a check for conflicts.
//!
//! One suite has about one candidate for each name, so there is no backtracking. Where that is not enough, the error
//! says which need could not be met, and naming a package in the recipe settles it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use anyhow::{Error, Result, anyhow};

use super::archive::{Catalog, Offer, Package};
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
    /// Add a minimal Debian with apt.
    pub essential: bool,
    /// Packages that must stay out. It is an error if something needs one.
    pub exclude: &'a [String],
    /// Packages chosen for a lower layer.
    pub on_packages: &'a [Package],
    /// A foreign base, with the packages that its dpkg knows.
    pub on_tree: Option<&'a Tree>,
    /// Earlier pins, kept wherever they still do, even if the index has moved on.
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
        answering: BTreeMap::new(),
        given_up: BTreeSet::new(),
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
    /// For each name, the packages that have answered to it in any version.
    answering: BTreeMap<String, BTreeSet<String>>,
    /// Names and versions that were chosen and replaced. None is chosen again, so the search ends.
    given_up: BTreeSet<(String, String)>,
    plain: VecDeque<Need>,
    /// Needs with several answers wait for the plain ones, which may bring an answer anyway.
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
            controls.push(self.offer_of(package)?.control);
        }
        for control in controls {
            if !self.is_excluded(control.name()) {
                self.insert(Chosen { control, package: None, needed_by: None });
            }
        }
        Ok(())
    }

    fn take_request(&mut self) -> Result<()> {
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
            // A real package is never stood in for by one that provides its name.
            let present = self.chosen.get(&relation.name).is_some_and(|chosen| relation.accepts(&chosen.control));
            match self.real(&relation)? {
                _ if present => {}
                Some(offer) => self.choose(offer, None),
                None => self.choices.push_back(Need { group: vec![relation], of: None }),
            }
        }
        Ok(())
    }

    fn meet_needs(&mut self) -> Result<()> {
        while let Some(need) = self.plain.pop_front().or_else(|| self.choices.pop_front()) {
            if !self.is_met(&need.group) {
                let offer = self.answer(&need)?.ok_or_else(|| self.unmet(&need))?;
                self.choose(offer, need.of);
            }
        }
        Ok(())
    }

    /// Mends one need that a replaced version has broken, or one conflict. Says whether it found any.
    fn repair(&mut self) -> Result<bool> {
        let replaced = |relation: &Relation| self.given_up.iter().any(|(name, _)| *name == relation.name);
        let removed = |relation: &Relation| self.is_excluded(&relation.name);
        let broken = self.chosen.iter().find_map(|(name, chosen)| {
            // What was already broken in a foreign base is not ours to mend.
            let is_ours =
                |group: &[Relation]| chosen.package.is_some() || group.iter().any(|it| replaced(it) || removed(it));
            let group = relation::needs(&chosen.control).find(|group| is_ours(group) && !self.is_met(group))?;
            Some(Need { group, of: Some(name.clone()) })
        });
        if let Some(need) = broken {
            let offer = match self.answer(&need)? {
                Some(offer) => Some(offer),
                None => need.of.as_deref().and_then(|name| self.newer(name)),
            };
            self.choose(offer.ok_or_else(|| self.unmet(&need))?, need.of);
            return Ok(true);
        }
        let Some((name, enemy)) = self.conflict() else { return Ok(false) };
        let offer = self.newer(&enemy).or_else(|| self.newer(&name)).ok_or_else(|| {
            failure!(
                "{} cannot be installed beside {}",
                self.explain(&name),
                self.explain(&enemy),
                hint = "leave one out, or list it in `remove.packages`"
            )
        })?;
        self.choose(offer, None);
        Ok(true)
    }

    fn conflict(&self) -> Option<(String, String)> {
        self.chosen.iter().find_map(|(name, chosen)| {
            relation::enemies(&chosen.control).find_map(|enemy| {
                let is_new = |other: &Chosen| chosen.package.is_some() || other.package.is_some();
                let other = self.accepted(&enemy).find(|other| other.control.name() != name && is_new(other))?;
                Some((name.clone(), other.control.name().to_owned()))
            })
        })
    }

    /// The first package that meets a need, preferring one that is at peace with those chosen.
    fn answer(&self, need: &Need) -> Result<Option<Offer>> {
        let mut group: Vec<&Relation> = need.group.iter().collect();
        group.sort_by_key(|relation| !data().preferred.contains(&relation.name));
        let mut fallback = None;
        for relation in group {
            let offers = match self.real(relation)? {
                Some(offer) => vec![offer],
                None => self.providers(relation, need.of.is_none())?,
            };
            for offer in offers {
                if self.is_welcome(&offer.control) {
                    return Ok(Some(offer));
                }
                fallback.get_or_insert(offer);
            }
        }
        Ok(fallback)
    }

    fn real(&self, wanted: &Relation) -> Result<Option<Offer>> {
        let usable = |offer: &Offer| self.is_usable(offer) && wanted.accepts(&offer.control);
        Ok(self.kept(&wanted.name)?.into_iter().chain(self.catalog.named(&wanted.name)).find(usable))
    }

    fn providers(&self, wanted: &Relation, must_be_clear: bool) -> Result<Vec<Offer>> {
        const PRIORITIES: [&str; 4] = ["required", "important", "standard", "optional"];
        let mut offers = self.catalog.providers(wanted);
        offers.retain(|offer| self.is_usable(offer));
        offers.sort_by_cached_key(|offer| {
            let priority = PRIORITIES.iter().position(|known| *known == offer.control.get("Priority"));
            (priority.unwrap_or(PRIORITIES.len()), offer.package.name.clone())
        });
        offers.dedup_by(|one, other| one.package.name == other.package.name);
        if must_be_clear && offers.len() > 1 {
            let names = text::list(offers.iter().map(|offer| &offer.package.name));
            fail!("`{wanted}` is a virtual package", hint = "name one that provides it: {names}");
        }
        let pinned = |offer: Offer| {
            let kept = self.kept(&offer.package.name)?;
            Ok(kept.filter(|kept| self.is_usable(kept) && wanted.accepts(&kept.control)).unwrap_or(offer))
        };
        offers.into_iter().map(pinned).collect()
    }

    fn newer(&self, name: &str) -> Option<Offer> {
        let current = self.chosen.get(name)?.control.version();
        let is_newer = |offer: &Offer| version::compare(&offer.package.version, current).is_gt();
        self.catalog.named(name).into_iter().find(|offer| is_newer(offer) && self.is_usable(offer))
    }

    fn kept(&self, name: &str) -> Result<Option<Offer>> {
        self.request.keep.iter().find(|package| package.name == name).map(|kept| self.offer_of(kept)).transpose()
    }

    fn offer_of(&self, package: &Package) -> Result<Offer> {
        let listed = self.catalog.named(&package.name).into_iter().find(|it| it.package.checksum == package.checksum);
        let control = listed.map_or_else(|| (self.read_control)(package), |offer| Ok(offer.control))?;
        Ok(Offer { package: package.clone(), control })
    }

    fn is_usable(&self, Offer { package, .. }: &Offer) -> bool {
        let is_backward = |chosen: &Chosen| match version::compare(&package.version, chosen.control.version()) {
            order if chosen.package.is_none() => order.is_le(),
            order => order.is_eq(),
        };
        let is_allowed = |written: &String| {
            let wanted = Relation::parse(written);
            wanted.name != package.name || wanted.allows(Some(&package.version))
        };
        !self.is_excluded(&package.name)
            && !self.given_up.contains(&(package.name.clone(), package.version.clone()))
            && !self.chosen.get(&package.name).is_some_and(is_backward)
            && self.request.packages.iter().all(is_allowed)
    }

    fn is_welcome(&self, control: &Paragraph) -> bool {
        let is_other = |chosen: &&Chosen| chosen.control.name() != control.name();
        let may_object = |chosen: &&Chosen| {
            let fields = ["Conflicts", "Breaks"].map(|field| chosen.control.get(field));
            fields != ["", ""]
        };
        let mut others = self.chosen.values().filter(is_other).filter(may_object);
        !relation::enemies(control).any(|enemy| self.accepted(&enemy).any(|chosen| is_other(&chosen)))
            && !others.any(|other| relation::enemies(&other.control).any(|enemy| enemy.accepts(control)))
    }

    fn is_excluded(&self, name: &str) -> bool {
        self.request.exclude.iter().any(|excluded| excluded == name)
    }

    fn accepted<'s>(&'s self, relation: &'s Relation) -> impl Iterator<Item = &'s Chosen> {
        let names = self.answering.get(&relation.name).into_iter().flatten();
        names.filter_map(|name| self.chosen.get(name)).filter(|chosen| relation.accepts(&chosen.control))
    }

    fn is_met(&self, group: &[Relation]) -> bool {
        group.iter().any(|relation| self.accepted(relation).next().is_some())
    }

    fn choose(&mut self, Offer { package, control }: Offer, needed_by: Option<String>) {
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
            self.answering.entry(answered).or_default().insert(name.clone());
        }
        if let Some(old) = self.chosen.insert(name.clone(), chosen) {
            self.given_up.insert((name, old.control.version().to_owned()));
        }
    }

    /// A package and the chain of needs that brought it in.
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
        if self.catalog.named(&first.name).iter().any(|offer| first.accepts(&offer.control)) {
            return failure!(
                "{needer} needs {wanted}, but other packages need another version",
                hint = "run `nodesmith lock --update`, \
                 or take both from one suite"
            );
        }
        match need.of {
            Some(_) => self.catalog.lacks(first).context(format!("{needer} needs {wanted}")),
            None => self.catalog.lacks(first),
        }
    }
}
