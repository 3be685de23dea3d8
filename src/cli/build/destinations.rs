//! Where `nodesmith build` puts each of its images.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Args, LOCAL_REPOSITORY};
use crate::build::{Built, Target};
use crate::image::{Reference, layout};
use crate::kubernetes::Version;
use crate::support::error::bad_input;

pub struct Destinations {
    pub out: Option<PathBuf>,
    pub archive: Option<PathBuf>,
    /// In the archive or the engine.
    pub name: Reference,
}

pub fn has_placeholder(path: &Path) -> bool {
    path.to_string_lossy().contains('{')
}

/// Fails if one image would overwrite another.
pub fn of_all(args: &Args, targets: &[Target], images: &[Built]) -> Result<Vec<Destinations>> {
    let has_several_recipes = targets.iter().any(|target| Some(&target.origin) != targets.first().map(|it| &it.origin));
    let (mut all, mut taken) = (Vec::new(), BTreeMap::new());
    for (target, built) in targets.iter().zip(images) {
        let name = args.name.clone().map_or_else(|| LOCAL_REPOSITORY.parse(), Ok)?;
        let tag =
            name.tag.iter().chain(&built.tags).chain(&built.moving_tags).next().context("the image has no tag")?;
        let mut values = target.member.values.clone();
        values.push(("tag".to_owned(), tag.clone()));
        values.extend(built.kubernetes.as_ref().map(|version| ("kubernetes".to_owned(), version.tag())));
        let out = args.out.as_ref().map(|out| match targets.len() > 1 && !has_placeholder(out) {
            true => out.join(subdirectory(args, target, built, has_several_recipes)),
            false => fill(out, &values),
        });
        let (archive, name) = (args.archive.as_ref().map(|path| fill(path, &values)), name.repository.tagged(tag));
        out.as_deref().map(layout::check_destination).transpose()?;

        let paths = [&out, &archive].into_iter().flatten().map(|path| path.display().to_string());
        for place in paths.chain(args.load.then(|| name.to_string())) {
            let digest = built.image.root.digest;
            if let Some((_, other)) = taken.insert(place.clone(), (digest, target.name())).filter(|it| it.0 != digest) {
                return Err(bad_input!(
                    "`{other}` and `{}` would both be {place}",
                    target.name(),
                    hint = "tell them apart, with the matrix's variables in that name or in `image.tags`"
                ));
            }
        }
        all.push(Destinations { out, archive, name });
    }
    Ok(all)
}

fn fill(path: &Path, values: &[(String, String)]) -> PathBuf {
    let fill = |text: String, (name, value): &(String, String)| text.replace(&format!("{{{name}}}"), value);
    if has_placeholder(path) {
        values.iter().fold(path.to_string_lossy().into_owned(), fill).into()
    } else {
        path.to_owned()
    }
}

/// Made of all that differs between the images: the recipe, the values of the matrix, and `--kubernetes`.
fn subdirectory(args: &Args, target: &Target, built: &Built, has_several_recipes: bool) -> String {
    let recipe = (has_several_recipes && !args.recipes.is_empty()).then(|| target.origin.name());
    let recipe = recipe.map(|name| name.trim_start_matches(['.', '/']).trim_end_matches(".toml").to_owned());
    let version = built.kubernetes.as_ref().filter(|_| !args.selection.kubernetes.is_empty()).map(Version::tag);
    let parts = recipe.into_iter().chain(target.member.values.iter().map(|(_, value)| value.clone())).chain(version);
    Vec::from_iter(parts).join("-").replace('/', "-")
}
