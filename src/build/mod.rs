//! From a recipe to an image in the cache: resolve, assemble, check, pack.

mod target;

use anyhow::{Context as _, Result};

pub use self::target::{Target, Update};
use crate::check::{self, Subject};
use crate::image::Image;
use crate::image::spec::Annotations;
use crate::kubernetes::{self, Version};
use crate::node::{self, Node, PackedLayer};
use crate::plan::Description;
use crate::recipe::tags;
use crate::resolve::Resolver;
use crate::support::digest::{Blob, Digest};
use crate::support::error::{Annotate, fail};
use crate::support::revision::BUILDER_REVISION;

pub struct Built {
    pub image: Image,
    /// Filled in, and never both empty.
    pub tags: Vec<String>,
    pub moving_tags: Vec<String>,
    pub kubernetes: Option<Version>,
    pub descriptions: Vec<Description>,
    pub layers: Vec<PackedLayer>,
}

/// Calls `on_packed` with each layer that was not in the cache, once it is packed and the checks have passed.
/// With an `expected` digest, the build of another image fails and leaves the lock as it was.
pub fn build(
    resolver: &Resolver,
    target: &Target,
    expected: Option<&Digest>,
    on_packed: &(dyn Fn(&Blob) + Sync),
) -> Result<Built> {
    let prepared = target.prepare(resolver, Update::Nothing)?;
    let nodes = assemble(resolver, &prepared.descriptions)?;
    // The lock is saved only now, when every input is known to be usable.
    if expected.is_none() {
        prepared.save_lock(resolver)?;
    }

    let first = nodes.first().context("there is no platform to build")?;
    let kubernetes = kubernetes::version_in(&first.tree)?;
    let settings = &prepared.recipe.image;
    let templates = settings.tag_templates(kubernetes.is_some());
    let expand = |templates: &[String], digest: &Digest| {
        let tags = templates.iter().map(|template| tags::expand(template, kubernetes.as_ref(), digest));
        tags.collect::<Result<Vec<_>>>().bad_input()
    };
    // The digest is not known yet, and no rule depends on it.
    run_checks(resolver, &nodes, &expand(&[&templates[..], &settings.moving_tags].concat(), &Digest::of(b""))?)?;

    let (image, layers) = pack(resolver, nodes, on_packed)?;
    if expected.is_some() {
        expect(&image.root.digest, expected)?;
        prepared.save_lock(resolver)?;
    }
    let (tags, moving_tags) =
        (expand(&templates, &image.root.digest)?, expand(&settings.moving_tags, &image.root.digest)?);
    Ok(Built { image, tags, moving_tags, kubernetes, descriptions: prepared.descriptions, layers })
}

/// Builds the descriptions that an image carries, without checking them.
pub fn rebuild(resolver: &Resolver, descriptions: &[Description]) -> Result<Image> {
    Ok(pack(resolver, assemble(resolver, descriptions)?, &|_| {})?.0)
}

pub fn assemble(resolver: &Resolver, descriptions: &[Description]) -> Result<Vec<Node>> {
    let assemble = |description: &Description| {
        resolver.fetcher.progress.detail(&format!("Assembling {}", description.platform));
        node::assemble(resolver.inputs(description.platform), description)
    };
    descriptions.iter().map(assemble).collect()
}

fn run_checks(resolver: &Resolver, nodes: &[Node], tags: &[String]) -> Result<()> {
    let mut errors = 0;
    for Node { description, tree, config, .. } in nodes {
        resolver.fetcher.progress.detail(&format!("Checking {}", description.platform));
        for finding in check::run(&Subject { platform: description.platform, tree, config, tags })? {
            resolver.fetcher.progress.alert(&finding.to_string());
            errors += usize::from(finding.is_error());
        }
    }
    if errors > 0 {
        fail!(
            "the image would not boot as it should",
            hint = "fix the errors above, or accept one by its id in `check.allow`"
        );
    }
    Ok(())
}

fn pack(
    resolver: &Resolver,
    nodes: Vec<Node>,
    on_packed: &(dyn Fn(&Blob) + Sync),
) -> Result<(Image, Vec<PackedLayer>)> {
    let first = nodes.first().context("there is no platform to build")?;
    resolver.fetcher.progress.detail("Packing");
    let packed = nodes.iter().map(|node| node::pack(node, &*resolver.fetcher.progress, on_packed));
    let (manifests, layers): (Vec<_>, Vec<_>) = packed.collect::<Result<_>>()?;
    let facts = [
        ("nodesmith.builder-revision", Some(BUILDER_REVISION.to_string())),
        ("nodesmith.kubernetes", kubernetes::version_in(&first.tree)?.map(|version| version.to_string())),
    ];
    let mut annotations: Annotations =
        facts.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
    // Registries read these from the index, not from a platform's config.
    annotations.extend(
        first
            .description
            .image
            .labels
            .clone()
            .into_iter()
            .filter(|(key, _)| key.starts_with("org.opencontainers.image.")),
    );
    let family = first.description.image.media_types;
    let trees = manifests.iter().zip(nodes).map(|(manifest, node)| (manifest.digest, node.tree)).collect();
    let image = node::index(&resolver.fetcher.store, family, manifests, annotations)?.built_from(trees);
    resolver.fetcher.progress.detail("Packed");
    Ok((image, layers.concat()))
}

/// Enforces `--expect`.
pub fn expect(found: &Digest, expected: Option<&Digest>) -> Result<()> {
    match expected {
        Some(expected) if expected != found => fail!(
            "the image is not the expected one\n  expected {expected}\n  found    {found}",
            hint = "`nodesmith diff` shows how two images differ"
        ),
        _ => Ok(()),
    }
}
