//! Resolves a recipe's `[containerd]` settings.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::base::read_certificates;
use super::pinner::Pinner;
use crate::image::Reference;
use crate::plan::description::{Containerd, Mirror};
use crate::recipe::model;

pub fn resolve(
    pinner: &mut Pinner,
    wanted: &model::Containerd,
    sandbox_image: Option<Reference>,
) -> Result<Containerd> {
    let mut mirrors = BTreeMap::new();
    for (registry, list) in &wanted.mirrors {
        mirrors.insert(registry.clone(), list.iter().map(|one| mirror(pinner, one)).collect::<Result<_>>()?);
    }
    let runtimes = wanted.runtimes.iter().map(|(name, runtime)| (name.clone(), runtime.clone().into())).collect();
    Ok(Containerd { sandbox_image, config: toml::to_string(&wanted.config)?, mirrors, runtimes })
}

fn mirror(pinner: &mut Pinner, wanted: &model::Mirror) -> Result<Mirror> {
    let model::MirrorTable { url, override_path, ca } = match wanted.clone() {
        model::Mirror::Url(url) => model::MirrorTable { url, ..model::MirrorTable::default() },
        model::Mirror::Table(table) => table,
    };
    // containerd adds /v2 to any path that does not end in it, which no registry expects after /v2/PROJECT.
    let override_path = override_path.unwrap_or_else(|| url.trim_end_matches('/').contains("/v2/"));
    let ca =
        ca.map(|path| read_certificates(pinner, "mirror CA", Path::new(&path))).transpose()?.map(|all| all.concat());
    Ok(if override_path || ca.is_some() { Mirror::Table { url, override_path, ca } } else { Mirror::Url(url) })
}
