//! What the commands share: the cache, the network and the terminal.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::options::Global;
use super::terminal::Terminal;
use crate::build::{self, Choice, Target};
use crate::image::engine::Engine;
use crate::image::spec::Descriptor;
use crate::image::{Image, archive, layout};
use crate::net::Net;
use crate::recipe::{DEFAULT_FILE, Origin};
use crate::registry::Registries;
use crate::resolve::Resolver;
use crate::store::vendor::Vendor;
use crate::store::{Fetcher, Store};
use crate::support::digest::Digest;
use crate::support::error::{Annotate, bad_input, failure};
use crate::support::platform::Platform;
use crate::support::progress::Progress;

pub struct Context {
    pub fetcher: Arc<Fetcher>,
    pub registries: Registries,
    pub terminal: Arc<Terminal>,
    pub json: bool,
    pub locked: bool,
    pub only: Vec<(String, String)>,
}

impl Context {
    pub fn new(global: &Global, terminal: &Arc<Terminal>) -> Result<Self> {
        let net = Net::new(global.net_settings()?, terminal.clone())?;
        let vendor = global.vendor.as_deref().map(Vendor::open).transpose()?;
        let fetcher = Arc::new(Fetcher::new(Store::open(&global.cache_dir()?)?, net, terminal.clone(), vendor));
        let registries = Registries::new(Arc::clone(&fetcher));
        let (terminal, only) = (Arc::clone(terminal), global.only.clone());
        Ok(Self { fetcher, registries, terminal, json: global.json, locked: global.locked, only })
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { fetcher: &self.fetcher, registries: &self.registries, locked: self.locked }
    }

    pub fn print(&self, value: &impl Serialize, plain: &str) -> Result<()> {
        self.terminal.print(value, plain)
    }

    /// The one image that a recipe and `--only` stand for.
    pub fn target(&self, recipe: &str, platforms: &[Platform]) -> Result<Target> {
        match &build::select(Some(recipe), Choice { platforms, only: &self.only, releases: &[] })?[..] {
            [only] => Ok(only.clone()),
            all => Err(bad_input!(
                "{recipe} stands for {} images, and this command takes one",
                all.len(),
                hint = "choose it, as in `--only {}`",
                all.first().map(|first| first.member.name()).unwrap_or_default()
            )),
        }
    }

    /// Builds a recipe for some platforms, or else for its own. Anything else is opened as an image.
    pub fn open(&self, written: &str, platforms: &[Platform]) -> Result<Image> {
        match names_a_recipe(written) {
            true => build::preview(&self.resolver(), &self.target(written, platforms)?),
            false => self.open_image(written),
        }
    }

    /// An index or manifest that an earlier command has left in the cache.
    fn cached_image(&self, digest: &Digest) -> Result<Image> {
        let store = &self.fetcher.store;
        let absent =
            || failure!("the cache has no image {digest}", hint = "build it again, or write REPOSITORY@{digest}");
        let blob = store.find(digest).filter(|blob| blob.size < 1 << 22).ok_or_else(absent)?;
        let document: serde_json::Value = serde_json::from_slice(&store.read(&blob)?).unwrap_or_default();
        let root = Descriptor::new(document["mediaType"].as_str().unwrap_or_default(), blob);
        if root.is_index() || root.is_manifest() { Ok(Image::stored(store, root)) } else { Err(absent()) }
    }

    /// Opens a registry reference, a digest, `oci:DIR`, `archive:FILE` or `docker:NAME`.
    pub fn open_image(&self, written: &str) -> Result<Image> {
        let store = &self.fetcher.store;
        let only_image = |blob| {
            let image =
                archive::read(store, &blob).and_then(layout::only).with_context(|| format!("cannot read {written}"))?;
            let Some(part) = image.saved_part()? else { return Ok(image) };
            self.terminal.warn(&format!(
                "{written} holds only some platforms of {}; using those, as {}",
                image.root.digest, part.root.digest
            ));
            Ok(part)
        };
        match written.trim().split_once(':') {
            Some(("sha256", _)) => self.cached_image(&written.trim().parse().bad_input()?),
            Some(("oci", directory)) => layout::read(store, Path::new(directory)),
            Some(("archive", file)) => only_image(crate::resolve::host::import_file(store, Path::new(file))?),
            Some(("docker", name)) if !name.starts_with("//") => only_image(Engine::find()?.save(store, name)?),
            _ if Path::new(written).is_dir() && !written.contains(':') => {
                Err(bad_input!("{written} is a directory", hint = "write oci:{written}"))
            }
            _ if Path::new(written).is_file() => {
                Err(bad_input!("{written} is a file", hint = "write archive:{written}"))
            }
            _ => self.registries.open(&written.parse().bad_input()?),
        }
    }
}

/// Whether an argument that is usually an image is a recipe.
pub fn names_a_recipe(written: &str) -> bool {
    let is_prefixed = ["archive:", "docker:", "oci:"].iter().any(|prefix| written.starts_with(prefix));
    !is_prefixed && (Origin::is_named_by(written) || Path::new(written).join(DEFAULT_FILE).is_file())
}
