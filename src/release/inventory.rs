//! What an image holds. Versions are read from its files, and its description adds where they came from.

mod inputs;
mod packages;
mod software;
mod system;

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use serde::Serialize;

pub use self::inputs::OtherInput;
pub use self::packages::{Format, Package, Presence};
pub use self::software::{Program, Software};
pub use self::system::System;
use super::file::{ImageFacts, PlatformFacts};
use crate::check;
use crate::facts::{Facts, Release};
use crate::image::{Image, Reference, Variant, layer};
use crate::kubernetes::{self, Version};
use crate::parts::Setup;
use crate::plan::description::{self, Description, Input};
use crate::support::digest::{Checksum, Digest};
use crate::support::parallel;
use crate::tree::{Entry, Tree, path};

/// One platform.
#[derive(Serialize)]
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
    #[serde(skip)]
    setup: Setup,
    #[serde(skip)]
    sources: software::Sources,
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
    #[serde(skip)]
    image: Image,
}

impl Inventory {
    /// The node's own, and then that of each of `preloads` in turn. The first call for an image reads every program.
    pub fn software(&self) -> Result<Vec<Software>> {
        let node = self.sources.in_node(&self.packages, &self.inputs)?;
        let preloads = parallel::map(&self.preloads, |it| self.sources.in_preload(&it.name, &it.image))?;
        Ok([node].into_iter().chain(preloads).collect())
    }

    pub fn of_image(image: &Image, variant: &Variant) -> Result<Self> {
        Self::of_tree(&image.tree(variant)?, variant)
    }

    pub fn of_tree(tree: &Tree, variant: &Variant) -> Result<Self> {
        let facts = Facts::read(tree)?;
        let (kubernetes, oldest_kind, releases) = (facts.kubernetes(), check::kind_needed(&facts), facts.releases());
        let Facts { description, preloads, setup, .. } = facts;
        let is_layout = |path: &str| tree.entry(path).is_some_and(Entry::is_directory);
        let layouts = preloads.into_iter().filter(|layout| layout.images.is_ok() || is_layout(&layout.directory));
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
            Some(Preload { name, digest: image.root.digest, size, image })
        };
        let pins = description.iter().flat_map(|it| it.base.packages.iter().chain(&it.base.extra_packages));
        Ok(Self {
            oldest_kind: oldest_kind.map(|oldest| oldest.kind.clone()),
            kubernetes,
            distribution: System::of(tree)?.map(|system| system.to_string()),
            builder_revision: description.as_ref().map(|description| description.builder_revision),
            base: description.as_ref().and_then(|description| description.base.image.clone()),
            components,
            preloads: preloads.into_iter().filter_map(preload).collect(),
            packages: packages::read(tree, &Vec::from_iter(pins))?,
            inputs: description.as_ref().map(OtherInput::all).unwrap_or_default(),
            setup,
            sources: software::Sources { tree: tree.clone(), description, platform: variant.platform() },
        })
    }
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
            package: if let Input::Deb(package) = input { Some(Package::extracted(package)) } else { None },
        }
    }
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
    let (consumer, runtime) = inventories.first().map(|inventory| inventory.setup.other_names()).unwrap_or_default();
    Ok(ImageFacts {
        consumer: consumer.map(str::to_owned),
        runtime: runtime.map(str::to_owned),
        kubernetes: inventories.iter().find_map(|inventory| inventory.kubernetes.clone()),
        oldest_kind: kinds.max_by_key(|kind| kind.parse::<Version>().ok()),
        platforms: platforms.collect(),
        components: shared,
        unknown: BTreeMap::new(),
    })
}
