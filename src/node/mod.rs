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

/// A user's file of this size goes in a layer of its own kind, so that editing a small one uploads little.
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
struct Stack<'a> {
    tree: Tree,
    lower: Tree,
    layers: Vec<(&'static str, Listing)>,
    removed: &'a [String],
    /// Those of `removed` that have matched nothing so far.
    unmatched: Vec<&'a String>,
}

impl Stack<'_> {
    /// Removes the recipe's `remove.paths` first: deleting a file in a later layer would save nothing.
    fn cut(&mut self, name: &'static str) -> Result<()> {
        self.remove_unwanted();
        self.cut_as_it_is(name)
    }

    fn remove_unwanted(&mut self) {
        for path in self.removed {
            if self.tree.remove(path) {
                self.unmatched.retain(|other| *other != path);
            }
        }
    }

    fn cut_as_it_is(&mut self, name: &'static str) -> Result<()> {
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
    let mut stack = Stack { tree: lower.clone(), lower, layers: Vec::new(), removed, unmatched };
    if base.is_some() {
        debian::remove(&mut stack.tree, &description.remove.packages)?;
        preloads::remove_outdated(&mut stack.tree, description)?;
    } else {
        debian::unpack(&mut stack.tree, &default_debs)?;
        stack.cut("os")?;
    }
    if !extra_debs.is_empty() {
        debian::unpack(&mut stack.tree, &extra_debs)?;
        stack.cut("packages")?;
    }
    // From the least to the most often changed, since an engine reuses a layer only if all below it are the same too.
    components::install(&mut stack.tree, &components, Layer::Runtime)?;
    stack.cut("runtime")?;
    preloads::install(&mut stack.tree, &images, Role::System)?;
    stack.cut("system images")?;
    components::install(&mut stack.tree, &components, Layer::Kubernetes)?;
    stack.cut("kubernetes")?;
    preloads::install(&mut stack.tree, &images, Role::Kubernetes)?;
    stack.cut("kubernetes images")?;
    preloads::install(&mut stack.tree, &images, Role::Extra)?;
    stack.cut("extra images")?;
    files.at_least(LARGE_FILE).put_in(&mut stack.tree)?;
    stack.cut_as_it_is("large files")?;

    let debs: Vec<Deb> = default_debs.into_iter().chain(extra_debs).collect();
    if !debs.is_empty() {
        debian::configure(&mut stack.tree, &debs, &description.base.repositories)?;
    }
    components::install(&mut stack.tree, &components, Layer::Configuration)?;
    settings::apply(&mut stack.tree, description)?;
    stack.remove_unwanted();
    files.put_in(&mut stack.tree)?;
    settings::switch_units(&mut stack.tree, &description.systemd)?;
    system::refresh_loader_cache(&mut stack.tree)?;
    stack.tree.write(description::PATH, serde_json::to_vec_pretty(description)?, 0o644)?;
    stack.cut_as_it_is("configuration")?;

    for path in &stack.unmatched {
        let beside = stack.tree.children(path::parent(path)).map(|(path, _)| path);
        let advice = text::did_you_mean(path, beside, "check the path");
        inputs.fetcher.progress.warn(&format!("`remove.paths` has {path}, which is not in the image; {advice}"));
    }

    if iptables::is_backend_ignored(&stack.tree, description) {
        inputs.fetcher.progress.warn(
            "`iptables.backend` does not reach the node, because the base image's own entry point chooses a backend; \
             remove the key, or use a base that nodesmith built",
        );
    }

    let config = base.as_ref().map_or_else(|| new_config(description), |(_, variant)| variant.config.clone());
    let config = with_settings(config, description);
    Ok(Node { description: description.clone(), base, layers: stack.layers, tree: stack.tree, config })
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
