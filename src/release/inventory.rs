//! What an image holds. Versions are read from its files, and its description adds where they came from.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use serde::Serialize;

use super::file::{ImageFacts, PlatformFacts};
use crate::facts::{Facts, Release};
use crate::image::{Image, Reference, Variant, layer};
use crate::kubernetes::{self, Version};
use crate::plan::description::{self, Content, Description, Input, Source};
use crate::support::digest::{Checksum, Digest};
use crate::support::parallel;
use crate::tree::{Entry, Tree, path};
use crate::{check, debian};

/// One platform.
#[derive(Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Inventory {
    pub kubernetes: Option<Version>,
    pub oldest_kind: Option<String>,
    /// As in `debian-13`.
    pub distribution: Option<String>,
    pub builder_revision: Option<u32>,
    pub base: Option<Reference>,
    pub components: Vec<Component>,
    pub preloads: Vec<Preload>,
    /// With those that are installed at first boot.
    pub packages: Vec<Package>,
    /// The other files that the recipe read or downloaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<OtherInput>,
}

#[derive(Serialize)]
pub struct OtherInput {
    /// A path in the image, or what the file is for.
    pub name: String,
    pub source: String,
    pub checksum: Option<Checksum>,
}

#[derive(Default, Serialize)]
pub struct Component {
    pub name: String,
    pub version: Option<String>,
    pub source: Option<String>,
    pub checksum: Option<Checksum>,
    #[serde(skip)]
    pub url: Option<String>,
    #[serde(skip)]
    pub package: Option<Package>,
}

#[derive(Serialize)]
pub struct Preload {
    pub name: Reference,
    pub digest: Digest,
    pub size: Option<u64>,
}

#[derive(Serialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub architecture: String,
    pub source: Option<String>,
    pub checksum: Option<Digest>,
}

impl Inventory {
    pub fn of_image(image: &Image, variant: &Variant) -> Result<Self> {
        Self::of_tree(&image.tree(variant)?, variant)
    }

    pub fn of_tree(tree: &Tree, variant: &Variant) -> Result<Self> {
        let facts = Facts::read(tree)?;
        let (kubernetes, oldest_kind, releases) = (facts.kubernetes(), check::kind_needed(&facts), facts.releases());
        let Facts { description, preloads, .. } = facts;
        let layouts =
            preloads.into_iter().filter(|layout| tree.entry(&layout.directory).is_some_and(Entry::is_directory));
        let preloads = layouts.map(|layout| layout.images).collect::<Result<Vec<_>, _>>().map_err(Error::msg)?.concat();
        let described = description.iter().flat_map(Description::all_components);
        let mut components: Vec<Component> = described
            .filter_map(|(name, it)| match it.is_replaced() {
                true => Component::replacement(tree, name, it, releases.get(name)),
                false => Some(Component::new(name, it)),
            })
            .collect();
        if let Some(version) = kubernetes.as_ref().filter(|_| components.iter().all(|it| it.name != "kubernetes")) {
            let version = Some(version.to_string());
            components.push(Component { name: "kubernetes".to_owned(), version, ..Component::default() });
        }
        let preload = |image: Image| {
            let size = variant.platform().and_then(|platform| Some(image.variant(platform).ok()?.size()));
            let name = image.names.iter().find(|name| name.tag.is_some()).or(image.names.first())?.clone();
            Some(Preload { name, digest: image.root.digest, size })
        };
        Ok(Self {
            oldest_kind: oldest_kind.map(|oldest| oldest.kind.clone()),
            kubernetes,
            distribution: distribution(tree)?,
            builder_revision: description.as_ref().map(|description| description.builder_revision),
            base: description.as_ref().and_then(|description| description.base.image.clone()),
            components,
            preloads: preloads.into_iter().filter_map(preload).collect(),
            packages: packages(tree, description.as_ref())?,
            inputs: description.as_ref().map(other_inputs).unwrap_or_default(),
        })
    }
}

fn other_inputs(description: &Description) -> Vec<OtherInput> {
    let files = description.files.iter().filter_map(|file| match &file.content {
        Content::Source(Source { input, .. }) => Some((file.path.clone(), input.name(), input.checksum())),
        _ => None,
    });
    let documents = description.documents.iter().map(|it| (it.purpose.clone(), it.source.clone(), Some(it.checksum)));
    let debs = description.base.extra_packages.iter().filter(|package| package.is_file());
    let debs = debs.map(|it| (format!("package {}", it.name), it.path.clone(), Some(it.checksum.into())));
    files.chain(documents).chain(debs).map(|(name, source, checksum)| OtherInput { name, source, checksum }).collect()
}

impl Component {
    /// What the recipe's files put in a component's place, if anything.
    fn replacement(
        tree: &Tree,
        name: &str,
        component: &description::Component,
        release: Option<&Release>,
    ) -> Option<Self> {
        let directory = &crate::components::get(name).ok()?.directory;
        let mut paths = component.programs.iter().map(|program| path::join(directory, program));
        let (blob, path) = paths.find_map(|path| Some((tree.file(&path)?.blob, path)))?;
        let (version, source) = (release.map(ToString::to_string), Some(format!("the recipe's file {path}")));
        Some(Self { name: name.to_owned(), version, source, checksum: Some(blob.digest.into()), ..Self::default() })
    }
    fn new(name: &str, component: &description::Component) -> Self {
        let input = &component.source.input;
        Self {
            name: name.to_owned(),
            version: component.version.clone(),
            source: Some(input.name()),
            checksum: input.checksum(),
            url: if let Input::Url { url, .. } = input { Some(url.clone()) } else { None },
            package: if let Input::Deb(package) = input { Some(package.into()) } else { None },
        }
    }
}

impl From<&debian::Package> for Package {
    fn from(package: &debian::Package) -> Self {
        let debian::Package { name, version, architecture, source, checksum, .. } = package.clone();
        Self { name, version, architecture, source, checksum: Some(checksum) }
    }
}

fn packages(tree: &Tree, description: Option<&Description>) -> Result<Vec<Package>> {
    let pinned = description.iter().flat_map(|it| it.base.packages.iter().chain(&it.base.extra_packages));
    let mut pinned: BTreeMap<&String, &debian::Package> = pinned.map(|package| (&package.name, package)).collect();
    let mut packages = Vec::new();
    for debian::Installed { name, version, architecture, source } in debian::installed(tree)? {
        let checksum = pinned.remove(&name).filter(|pin| pin.version == version).map(|pin| pin.checksum);
        packages.push(Package { name, version, architecture, source, checksum });
    }
    packages.extend(pinned.into_values().map(Package::from));
    packages.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(packages)
}

fn distribution(tree: &Tree) -> Result<Option<String>> {
    let value = |key: &str| debian::os_release(tree, key);
    let version = value("VERSION_ID")?.or(value("VERSION_CODENAME")?);
    Ok(value("ID")?.zip(version).map(|(name, version)| format!("{name}-{version}")))
}

/// The version that kind would read from an image. Pulls layers from the top, and only until one has it.
pub fn kubernetes_of(image: &Image) -> Result<Option<Version>> {
    for descriptor in image.variants()?.iter().take(1).flat_map(|variant| variant.manifest.layers.iter().rev()) {
        let mut tree = Tree::new(image.store());
        tree.apply(&layer::unpack(image.store(), &image.blob(descriptor)?)?.listing)?;
        if let Some(version) = kubernetes::version_in(&tree)? {
            return Ok(Some(version));
        }
    }
    Ok(None)
}

/// What a release file says of an image.
pub fn facts(image: &Image) -> Result<ImageFacts> {
    let variants = image.variants()?;
    let inventories = parallel::map(&variants, |variant| Inventory::of_image(image, variant))?;
    let versions = |inventory: &Inventory| -> BTreeMap<String, String> {
        inventory.components.iter().filter_map(|it| Some((it.name.clone(), it.version.clone()?))).collect()
    };
    let mut shared = inventories.first().map(versions).unwrap_or_default();
    for own in inventories.iter().map(versions) {
        shared.retain(|name, version| own.get(name) == Some(version));
    }
    let platforms = variants.iter().zip(&inventories).filter_map(|(variant, inventory)| {
        let mut components = versions(inventory);
        components.retain(|name, _| !shared.contains_key(name));
        let (digest, size) = (variant.descriptor.digest, variant.size());
        Some((variant.platform()?.to_string(), PlatformFacts { digest, size, components, unknown: BTreeMap::new() }))
    });
    let kinds = inventories.iter().filter_map(|inventory| inventory.oldest_kind.clone());
    Ok(ImageFacts {
        kubernetes: inventories.iter().find_map(|inventory| inventory.kubernetes.clone()),
        oldest_kind: kinds.max_by_key(|kind| kind.parse::<Version>().ok()),
        platforms: platforms.collect(),
        components: shared,
        unknown: BTreeMap::new(),
    })
}
