//! `nodesmith inspect`

use anyhow::{Context as _, Result};
use serde::Serialize;
use serde_json::json;

use super::{Context, Outcome};
use crate::image::{Image, Variant};
use crate::release::inventory::Inventory;
use crate::release::sbom;
use crate::support::digest::Digest;
use crate::support::error::bad_input;
use crate::support::platform::Platform;
use crate::support::text;

/// Show an image's components, preloaded images and layers, or its SBOM
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith inspect ghcr.io/acme/node:v1.35.4
  nodesmith inspect oci:out/image --sbom --platform arm64")]
pub struct Args {
    /// A reference, a digest in the cache, oci:DIR, archive:FILE, docker:NAME or a recipe
    image: String,
    /// Show this platform alone
    #[arg(long)]
    platform: Option<Platform>,
    /// Print one platform's SBOM, as SPDX 2.3 JSON
    #[arg(long)]
    sbom: bool,
}

#[derive(Serialize)]
struct Shown {
    platform: String,
    digest: Digest,
    size: u64,
    #[serde(flatten)]
    inventory: Inventory,
    layers: Vec<Layer>,
}

#[derive(Serialize)]
struct Layer {
    name: String,
    digest: Digest,
    size: u64,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let image = context.open(&args.image, args.platform.as_slice())?;
    let unreadable = || format!("cannot inspect {}", args.image);
    let variants = args.platform.map_or_else(|| image.variants(), |only| Ok(vec![image.variant(only)?]));
    let variants = variants.with_context(unreadable)?;
    if args.sbom {
        let [variant] = &variants[..] else {
            let all = text::list(variants.iter().filter_map(Variant::platform));
            return Err(bad_input!("an SBOM is for one platform", hint = "pass --platform with one of: {all}"));
        };
        let inventory = Inventory::of_image(&image, variant).with_context(unreadable)?;
        context.terminal.print_plain(&sbom::render(variant, &inventory)?)?;
    } else {
        let platforms = variants.iter().map(|variant| show(&image, variant));
        let platforms = platforms.collect::<Result<Vec<_>>>().with_context(unreadable)?;
        let plain = format!("{}\n{}", image.root.digest, platforms.iter().map(describe).collect::<String>());
        context.print(&json!({ "digest": image.root.digest, "platforms": platforms }), &plain)?;
    }
    Ok(Outcome::Done)
}

fn show(image: &Image, variant: &Variant) -> Result<Shown> {
    let mut steps = variant.config.history.iter().filter(|step| !step.empty_layer);
    let layers = variant.manifest.layers.iter().map(|layer| {
        let command = steps.next().and_then(|step| step.created_by.as_deref()).unwrap_or_default();
        Layer { name: command.trim_start_matches("nodesmith: ").to_owned(), digest: layer.digest, size: layer.size }
    });
    let listed = variant.descriptor.platform.as_ref().unwrap_or(&variant.config.platform);
    Ok(Shown {
        platform: format!("{}/{}", listed.os, listed.architecture),
        digest: variant.descriptor.digest,
        size: variant.size(),
        inventory: Inventory::of_image(image, variant)?,
        layers: layers.collect(),
    })
}

fn describe(Shown { platform, digest, size, inventory, layers }: &Shown) -> String {
    let facts = [
        ("Digest", Some(digest.to_string())),
        ("Size", Some(text::size(*size))),
        ("Base", inventory.base.as_ref().map(ToString::to_string)),
        (
            "System",
            inventory.distribution.as_ref().map(|name| format!("{name}, {} packages", inventory.packages.len())),
        ),
        ("Oldest kind", inventory.oldest_kind.clone()),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
    let components = (inventory.components.iter())
        .map(|it| [it.name.clone(), it.version.clone().unwrap_or_default(), it.source.clone().unwrap_or_default()]);
    let preloads = (inventory.preloads.iter())
        .map(|it| [it.name.to_string(), it.digest.short(), it.size.map(text::size).unwrap_or_default()]);
    let layers = layers.iter().map(|it| [it.name.chars().take(48).collect(), it.digest.short(), text::size(it.size)]);
    [
        table(["Platform", platform], facts),
        table(["COMPONENT", "VERSION", "SOURCE"], components),
        table(["PRELOAD", "DIGEST", "SIZE"], preloads),
        table(["INPUT", "FROM"], inventory.inputs.iter().map(|it| [it.name.clone(), it.source.clone()])),
        table(["LAYER", "DIGEST", "SIZE"], layers),
    ]
    .concat()
}

/// Nothing, if there are no rows. The cells come from the image, and must not steer the terminal.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows = [header.map(str::to_owned)].into_iter().chain(rows);
    let rows: Vec<Vec<String>> = rows.map(|row| row.map(|cell| cell.replace(char::is_control, " ")).into()).collect();
    if rows.len() > 1 { format!("\n{}", text::table(&rows)) } else { String::new() }
}
