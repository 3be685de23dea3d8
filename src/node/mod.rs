//! What makes a tree a node: turns a description into layers of files.

mod components;
mod containerd;
mod iptables;
mod pack;
mod part;
mod preloads;
mod settings;

use anyhow::Result;

pub use self::pack::{PackedLayer, index, pack};
use crate::components::Layer;
use crate::debian::{self, Deb, Package};
use crate::image::spec::{Config, Container};
use crate::image::{Image, Variant};
use crate::parts::{self, ImageSettings};
use crate::plan::description::{self, Role};
use crate::plan::{Description, Inputs};
use crate::support::places::SEARCH_PATH;
use crate::support::{parallel, text};
use crate::system;
use crate::tree::{Listing, Tree, path};

/// A user's files of this size go in a separate layer, so that editing a small one uploads little.
const LARGE_FILE: u64 = 256 << 10;

/// One platform's image, before anything is compressed.
pub struct Node {
    pub description: Description,
    pub base: Option<(Image, Variant)>,
    /// The layers above the base's, lowest first.
    pub layers: Vec<(&'static str, Listing)>,
    pub tree: Tree,
    /// Lists only the base's layers.
    pub config: Config,
}

/// A tree that is changed step by step, each step becoming a layer.
struct LayerBuilder<'a> {
    tree: Tree,
    lower: Tree,
    layers: Vec<(&'static str, Listing)>,
    removed: &'a [String],
    /// The patterns of `removed` that have matched nothing so far.
    unmatched: Vec<&'a String>,
}

impl LayerBuilder<'_> {
    /// Ends the current layer. Applies the recipe's `remove.paths` first, since deleting a file in a later layer would
    /// save nothing.
    fn finish_layer(&mut self, name: &'static str) -> Result<()> {
        self.remove_unwanted();
        self.push_layer(name)
    }

    fn remove_unwanted(&mut self) {
        for path in self.removed {
            if self.tree.remove(path) {
                self.unmatched.retain(|other| *other != path);
            }
        }
    }

    fn push_layer(&mut self, name: &'static str) -> Result<()> {
        let changes = self.tree.changes_since(&self.lower)?;
        if !changes.is_empty() {
            self.layers.push((name, changes));
            self.lower = self.tree.clone();
        }
        Ok(())
    }
}

pub fn assemble(inputs: Inputs, description: &Description) -> Result<Node> {
    let base = description.base.image.as_ref().map(|reference| inputs.image(reference)).transpose()?;
    let lower =
        base.as_ref().map_or_else(|| Ok(Tree::new(&inputs.fetcher.store)), |(image, variant)| image.tree(variant))?;
    for key in description.base.repositories.iter().filter_map(|repository| repository.key) {
        inputs.local("a repository's key", &key)?;
    }

    // Unpacking the server tarball is the longest step that cannot be split, so all else runs beside it.
    let ((components, images), ((default_debs, extra_debs), files)) = parallel::join(
        || parallel::join(|| components::open(inputs, description), || preloads::open(inputs, description)),
        || {
            let debs = (
                open_packages(inputs, &description.base.packages)?,
                open_packages(inputs, &description.base.extra_packages)?,
            );
            Ok((debs, inputs.placed(&description.files)?))
        },
    )?;

    let removed = &description.remove.paths;
    let unmatched =
        removed.iter().filter(|path| !description.remove.matched.contains(path) && !files.has_left_out(path)).collect();
    let mut builder = LayerBuilder { tree: lower.clone(), lower, layers: Vec::new(), removed, unmatched };
    if base.is_some() {
        debian::remove(&mut builder.tree, &description.remove.packages)?;
        preloads::remove_outdated(&mut builder.tree, description)?;
    } else {
        debian::unpack(&mut builder.tree, &default_debs)?;
        builder.finish_layer("os")?;
    }
    if !extra_debs.is_empty() {
        debian::unpack(&mut builder.tree, &extra_debs)?;
        builder.finish_layer("packages")?;
    }
    // From the least to the most often changed, since an engine reuses a layer only if all below it are the same too.
    components::install(&mut builder.tree, &components, Layer::Runtime)?;
    builder.finish_layer("runtime")?;
    preloads::install(&mut builder.tree, &images, Role::System)?;
    builder.finish_layer("system images")?;
    components::install(&mut builder.tree, &components, Layer::Kubernetes)?;
    builder.finish_layer("kubernetes")?;
    preloads::install(&mut builder.tree, &images, Role::Kubernetes)?;
    builder.finish_layer("kubernetes images")?;
    preloads::install(&mut builder.tree, &images, Role::Extra)?;
    builder.finish_layer("extra images")?;
    files.at_least(LARGE_FILE).put_in(&mut builder.tree)?;
    builder.push_layer("large files")?;

    let debs: Vec<Deb> = default_debs.into_iter().chain(extra_debs).collect();
    if !debs.is_empty() {
        debian::configure(&mut builder.tree, &debs, &description.base.repositories)?;
    }
    components::install(&mut builder.tree, &components, Layer::Configuration)?;
    settings::apply(&mut builder.tree, description)?;
    builder.remove_unwanted();
    files.put_in(&mut builder.tree)?;
    settings::switch_units(&mut builder.tree, &description.systemd)?;
    system::refresh_loader_cache(&mut builder.tree)?;
    builder.tree.write(description::PATH, serde_json::to_vec_pretty(description)?, 0o644)?;
    builder.push_layer("configuration")?;

    for path in &builder.unmatched {
        let beside = builder.tree.children(path::parent(path)).map(|(path, _)| path);
        let advice = text::did_you_mean(path, beside, "check the path");
        inputs.fetcher.progress.warn(&format!("`remove.paths` has {path}, which is not in the image; {advice}"));
    }

    if iptables::is_backend_ignored(&builder.tree, description) {
        inputs.fetcher.progress.warn(
            "`iptables.backend` does not reach the node, because the base image's own entry point chooses a backend; \
             remove the key, or use a base that nodesmith built",
        );
    }

    let config = base.as_ref().map_or_else(|| new_config(description), |(_, variant)| variant.config.clone());
    let config = with_settings(config, description);
    Ok(Node { description: description.clone(), base, layers: builder.layers, tree: builder.tree, config })
}

fn open_packages(inputs: Inputs, packages: &[Package]) -> Result<Vec<Deb>> {
    parallel::map(packages, |package| debian::open(inputs.fetcher, package))
}

/// The configuration of an image that starts from Debian.
fn new_config(description: &Description) -> Config {
    let mut container = Container { env: vec![format!("PATH={SEARCH_PATH}")], ..Container::default() };
    for ImageSettings { entrypoint, env, stop_signal } in parts::of_new_base().into_iter().map(|part| &part.image) {
        container.entrypoint = entrypoint.clone().unwrap_or(container.entrypoint);
        container.stop_signal = stop_signal.clone().unwrap_or(container.stop_signal);
        container.env.extend_from_slice(env);
    }
    Config { platform: description.platform.into(), container, ..Config::default() }
}

fn with_settings(mut config: Config, description: &Description) -> Config {
    config.created = Some(description.image.created.as_deref().unwrap_or(pack::CREATED).to_owned());
    config.container.labels.extend(description.image.labels.clone());
    for (name, value) in &description.image.env {
        config.container.env.retain(|old| old.split('=').next() != Some(name));
        config.container.env.push(format!("{name}={value}"));
    }
    config
}
