//! What the commands share: the cache, the network and the terminal.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::options::Global;
use super::terminal::Terminal;
use crate::image::engine::Engine;
use crate::image::{Image, archive, layout};
use crate::net::Net;
use crate::registry::Registries;
use crate::resolve::Resolver;
use crate::store::vendor::Vendor;
use crate::store::{Fetcher, Store};
use crate::support::error::{Annotate, bad_input};
use crate::support::progress::Progress;

pub struct Context {
    pub fetcher: Arc<Fetcher>,
    pub registries: Registries,
    pub terminal: Arc<Terminal>,
    pub json: bool,
    pub locked: bool,
}

impl Context {
    pub fn new(global: &Global, terminal: &Arc<Terminal>) -> Result<Self> {
        let net = Net::new(global.net_settings()?, terminal.clone())?;
        let vendor = global.vendor.as_deref().map(Vendor::open).transpose()?;
        let fetcher = Arc::new(Fetcher::new(Store::open(&global.cache_dir()?)?, net, terminal.clone(), vendor));
        let registries = Registries::new(Arc::clone(&fetcher));
        Ok(Self { fetcher, registries, terminal: Arc::clone(terminal), json: global.json, locked: global.locked })
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { fetcher: &self.fetcher, registries: &self.registries, locked: self.locked }
    }

    pub fn print(&self, value: &impl Serialize, plain: &str) -> Result<()> {
        self.terminal.print(value, plain)
    }

    /// Opens a registry reference, `oci:DIR`, `archive:FILE` or `docker:NAME`.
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
