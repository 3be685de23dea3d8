//! `nodesmith build`

mod destinations;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde_json::json;

use self::destinations::{Destinations, has_placeholder};
use super::selection::{self, Selection};
use super::{Context, Outcome};
use crate::build::{self, Built, Target};
use crate::image::engine::Engine;
use crate::image::{Reference, archive, layout};
use crate::support::digest::Digest;
use crate::support::error::bad_input;
use crate::support::platform::Platform;
use crate::support::progress::Progress;
use crate::support::{files, text};

/// Belongs to no registry, so no engine tries to pull it.
pub const LOCAL_REPOSITORY: &str = "localhost/nodesmith/node";

/// Build an image, check it, and print its digest
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  nodesmith build v1.35.4 --platform host --load\n  nodesmith build node.toml --locked --out out/image"
)]
pub struct Args {
    /// Recipe files, built-in recipes or Kubernetes versions [default: nodesmith.toml]
    recipes: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Write an OCI layout; with several images, one for each below DIR
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Write an archive that Docker and podman load; with several images, put {kubernetes} or {tag} in the name
    #[arg(long, value_name = "FILE")]
    archive: Option<PathBuf>,
    /// Load this machine's platform into Docker, podman, nerdctl or finch
    #[arg(long)]
    load: bool,
    /// The image's name in the archive or the engine [default: localhost/nodesmith/node, with the recipe's first tag]
    #[arg(long, value_name = "NAME")]
    name: Option<Reference>,
    /// Fail, and write nothing, unless the image has this digest
    #[arg(long, value_name = "DIGEST")]
    expect: Option<Digest>,
    /// Take the image from this repository, unchecked, if it has one of the same recipe and lock
    #[arg(long, value_name = "REPOSITORY")]
    cache_from: Vec<String>,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let targets = args.selection.targets(context, &args.recipes)?;
    let several = targets.len() > 1;
    if several && (args.expect.is_some() || args.name.as_ref().is_some_and(|name| name.tag.is_some())) {
        return Err(bad_input!(
            "--expect and a --name with a tag each stand for one image",
            hint = "build one image at a time"
        ));
    }
    if several && args.archive.as_ref().is_some_and(|path| !has_placeholder(path)) {
        return Err(bad_input!(
            "--archive names one file for several images",
            hint = "put {{kubernetes}}, {{tag}} or the matrix's variables in its name"
        ));
    }
    args.out.as_deref().filter(|out| !several || has_placeholder(out)).map(layout::check_destination).transpose()?;
    let engine = args.load.then(Engine::find).transpose()?;
    let cache_from = &selection::repositories(&args.cache_from)?;
    let options = build::Options { expected: args.expect.as_ref(), cache_from, given_tags: &[] };
    let images = build::build(&context.resolver(), &targets, options, &|_| {})?;
    let destinations = destinations::of_all(args, &targets, &images)?;

    let mut results = Vec::new();
    let mut digests = String::new();
    for ((target, built), Destinations { out, archive, name }) in targets.iter().zip(images).zip(destinations) {
        let (digest, platform) = (built.image.root.digest, local_platform(&built)?);
        if let Some(directory) = &out {
            layout::write(&built.image, directory)?;
        }
        if let Some(path) = &archive {
            files::replace_with(path, |file| archive::write(&built.image, &name, platform, file))?;
        }
        if let Some(engine) = &engine {
            context.terminal.note(&format!("Loading {name} into {}", engine.program));
            engine.load(&built.image, platform, &name)?;
        }

        // Docker's containerd store knows an image by its manifest's digest, and its classic store by its config's.
        let loaded = engine.as_ref().and_then(|engine| engine.image_id(&name)).map(|id| (platform, id));
        let id = built.image.variant(platform)?.manifest.config.digest;
        let next = match (&engine, &archive, &out) {
            (Some(_), ..) => {
                let id = loaded.map(|(_, id)| format!("Image ID: {id}\n")).unwrap_or_default();
                format!("{id}Next: {}", use_of(&built, &name)?)
            }
            (_, Some(path), _) => {
                format!("Image ID: {id}\nNext: docker load --input {} && {}", quoted(path), use_of(&built, &name)?)
            }
            (.., Some(directory)) => format!("Next: nodesmith publish oci:{} --to REPOSITORY", quoted(directory)),
            _ => next_without_destination(target),
        };
        let title = if several { format!("{}\n", target.name()) } else { String::new() };
        context.terminal.note(&format!("\n{title}{}\n{next}", summary(&built)));
        digests += &format!("{digest}\n");
        let mut result = describe(&built, (engine.is_some() || archive.is_some()).then_some(&name), loaded)?;
        if !target.member.values.is_empty() {
            result["matrix"] = target.member.values.iter().cloned().collect();
        }
        results.push(result);
    }
    context.print(&json!({ "images": results }), &digests)?;
    Ok(Outcome::Done)
}

pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let plain = text.chars().all(|letter| letter.is_alphanumeric() || "./-_".contains(letter));
    if plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The platform for an engine that holds only one: this machine's, if it was built.
fn local_platform(built: &Built) -> Result<Platform> {
    let platforms = || built.descriptions.iter().map(|description| description.platform);
    let host = Platform::host().ok();
    platforms().find(|platform| Some(*platform) == host).or(platforms().next()).context("no platform was built")
}

fn use_of(built: &Built, name: &Reference) -> Result<String> {
    let setup = built.descriptions.first().context("no platform was built")?.setup()?;
    setup.command(name, built.kubernetes.as_ref())
}

fn next_without_destination(target: &Target) -> String {
    format!(
        "The image is in the cache only.\nNext: nodesmith build {} --load, or nodesmith publish {0} --to REPOSITORY",
        target.name()
    )
}

fn summary(built: &Built) -> String {
    let mut rows = vec![["PLATFORM", "LAYER", "SIZE", ""].map(str::to_owned).to_vec()];
    for layers in built.layers.chunk_by(|one, other| one.platform == other.platform) {
        for layer in layers {
            let state = if layer.cached { "cached" } else { "built" };
            rows.push(vec![layer.platform.to_string(), layer.name.clone(), text::size(layer.size), state.to_owned()]);
        }
        rows.push(vec![String::new(), "total".to_owned(), text::size(layers.iter().map(|layer| layer.size).sum())]);
    }
    text::table(&rows)
}

/// `loaded` is the platform that an engine took, with the ID that it gave the image.
fn describe(built: &Built, name: Option<&Reference>, loaded: Option<(Platform, Digest)>) -> Result<serde_json::Value> {
    let platform = |variant: &crate::image::Variant| {
        let layers: Vec<_> = built.layers.iter().filter(|layer| Some(layer.platform) == variant.platform()).collect();
        let in_engine = loaded.filter(|(platform, _)| Some(*platform) == variant.platform());
        let (digest, id) = (variant.descriptor.digest, in_engine.map_or(variant.manifest.config.digest, |(_, id)| id));
        json!({ "platform": variant.platform(), "digest": digest, "id": id, "size": variant.size(), "layers": layers })
    };
    Ok(json!({
        "digest": built.image.root.digest,
        "kubernetes": built.kubernetes,
        "name": name,
        "tags": built.tags,
        "moving-tags": built.moving_tags,
        "platforms": built.image.variants()?.iter().map(platform).collect::<Vec<_>>(),
    }))
}
