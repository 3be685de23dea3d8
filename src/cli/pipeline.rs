//! From a recipe to an image in the cache: resolve, assemble, check, pack.

use anyhow::{Context as _, Result, bail};

use super::Context;
use super::recipes::{Target, Update};
use crate::check::{self, Subject};
use crate::digest::{Blob, Digest};
use crate::error::bad_input;
use crate::image::Image;
use crate::image::spec::Annotations;
use crate::lock::{self, Description};
use crate::node::{self, Node, PackedLayer};
use crate::progress::Progress;
use crate::recipe::{Version, tags};

pub struct Built {
    pub image: Image,
    /// Filled in, and never both empty.
    pub tags: Vec<String>,
    pub moving_tags: Vec<String>,
    pub kubernetes: Option<Version>,
    pub descriptions: Vec<Description>,
    pub layers: Vec<PackedLayer>,
}

/// `on_packed` hears of each layer that was not in the cache, as soon as it is whole and the checks have passed.
pub fn build(context: &Context, target: &Target, on_packed: &(dyn Fn(&Blob) + Sync)) -> Result<Built> {
    let prepared = target.prepare(context, context.locked, Update::Nothing)?;
    let nodes = assemble(context, &prepared.descriptions)?;
    // Only now is every input known to be usable.
    prepared.save_lock(context)?;

    let first = nodes.first().context("there is no platform to build")?;
    let kubernetes = lock::kubernetes_version(&first.tree)?;
    let settings = &prepared.recipe.image;
    let templates = tags::templates(settings, kubernetes.is_some());
    let expand = |templates: &[String], digest: &Digest| {
        let tags = templates.iter().map(|template| tags::expand(template, kubernetes.as_ref(), digest));
        tags.collect::<Result<Vec<_>>>().map_err(|error| bad_input!("{error}"))
    };
    // The digest is not known yet, and no rule depends on it.
    run_checks(context, &nodes, &expand(&[&templates[..], &settings.moving_tags].concat(), &Digest::of(b""))?)?;

    let (image, layers) = pack(context, nodes, on_packed)?;
    let (tags, moving_tags) =
        (expand(&templates, &image.root.digest)?, expand(&settings.moving_tags, &image.root.digest)?);
    Ok(Built { image, tags, moving_tags, kubernetes, descriptions: prepared.descriptions, layers })
}

/// Builds the descriptions that an image carries, without checking them.
pub fn rebuild(context: &Context, descriptions: &[Description]) -> Result<Image> {
    Ok(pack(context, assemble(context, descriptions)?, &|_| {})?.0)
}

pub fn assemble(context: &Context, descriptions: &[Description]) -> Result<Vec<Node>> {
    let assemble = |description: &Description| {
        context.terminal.detail(&format!("Assembling {}", description.platform));
        node::assemble(context.resolver().inputs(description.platform), description)
    };
    descriptions.iter().map(assemble).collect()
}

fn run_checks(context: &Context, nodes: &[Node], tags: &[String]) -> Result<()> {
    let mut errors = 0;
    for Node { description, tree, config, .. } in nodes {
        context.terminal.detail(&format!("Checking {}", description.platform));
        for finding in check::run(&Subject { platform: description.platform, tree, config, tags })? {
            context.terminal.alert(&finding.to_string());
            errors += usize::from(finding.is_error());
        }
    }
    if errors > 0 {
        bail!("the image would not boot as it should; fix the errors above, or accept one by its id in `check.allow`");
    }
    Ok(())
}

fn pack(context: &Context, nodes: Vec<Node>, on_packed: &(dyn Fn(&Blob) + Sync)) -> Result<(Image, Vec<PackedLayer>)> {
    let first = nodes.first().context("there is no platform to build")?;
    context.terminal.detail("Packing");
    let packed = nodes.iter().map(|node| node::pack(node, &*context.terminal, on_packed));
    let (manifests, layers): (Vec<_>, Vec<_>) = packed.collect::<Result<_>>()?;
    let facts = [
        ("nodesmith.builder-revision", Some(crate::image::layer::BUILDER_REVISION.to_string())),
        ("nodesmith.kubernetes", lock::kubernetes_version(&first.tree)?.map(|version| version.to_string())),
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
    let image = node::index(&context.fetcher.store, family, manifests, annotations)?.built_from(trees);
    context.terminal.detail("Packed");
    Ok((image, layers.concat()))
}

/// Enforces `--expect`.
pub fn expect(found: &Digest, expected: Option<&Digest>) -> Result<()> {
    match expected {
        Some(expected) if expected != found => bail!(
            "the image is not the expected one\n  expected {expected}\n  found    {found}\n`nodesmith diff` shows how two images differ"
        ),
        _ => Ok(()),
    }
}
