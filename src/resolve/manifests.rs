//! The network and storage manifests, and the recipe's own.

use std::path::Path;

use anyhow::Result;

use super::pinner::{Pinner, Wanted};
use crate::image::Reference;
use crate::kubernetes::manifest;
use crate::kubernetes::upstream::Defaults;
use crate::parts;
use crate::plan::description::{Applied, Input, Manifest, Source};
use crate::recipe::model;
use crate::support::error::{at_line, fail, failure};
use crate::tree::path;

/// `kind` is `network` or `storage`, and `chosen` one of `built_in`, a path or a URL.
pub fn resolve(
    pinner: &mut Pinner,
    kind: &str,
    chosen: &str,
    built_in: &[&str],
    defaults: &Defaults,
) -> Result<Manifest> {
    let file = if chosen == "none" { format!("no-{kind}") } else { chosen.to_owned() };
    if let Some(template) = parts::manifest(&file).filter(|_| built_in.contains(&chosen)) {
        let fill =
            |text: String, (name, image): (&String, &Reference)| text.replace(&format!("@{name}@"), &image.to_string());
        return Ok(Manifest {
            built_in: Some(chosen.to_owned()),
            text: defaults.images.iter().fold(template.to_owned(), fill),
        });
    }
    let user = format!("{kind} manifest");
    let blob = pinner.document(&user, &user, chosen)?;
    Ok(Manifest { built_in: None, text: pinner.text(chosen, &blob)? })
}

/// An entry of `[[manifests]]`. A directory or an archive gives one for each of its manifests, in the order of their paths.
pub fn applied(pinner: &mut Pinner, wanted: &model::Manifest) -> Result<Vec<Applied>> {
    let checked = |(name, text): (String, String)| {
        if let Some(defect) = manifest::defect(&text) {
            fail!("cannot apply {name}: {defect}", hint = "give it Kubernetes objects, as `helm template` prints them");
        }
        let name =
            path::name(&name).replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._-".contains(letter), "-");
        Ok(Applied { name: name.chars().take(100).collect(), text, line: wanted.line.clone() })
    };
    let applied = texts(pinner, wanted).and_then(|texts| texts.into_iter().map(checked).collect());
    applied.map_err(|error| at_line(&wanted.line, error))
}

fn texts(pinner: &mut Pinner, wanted: &model::Manifest) -> Result<Vec<(String, String)>> {
    let Some(source) = &wanted.source else {
        return Ok(vec![("inline".to_owned(), wanted.content.clone().unwrap_or_default())]);
    };
    let written = pinner.for_platform("a manifest", source)?;
    let location = [&written.path, &written.url, &written.deb, &written.image].into_iter().flatten().next();
    let location = pinner.fill_path(location.map_or("", String::as_str), None)?;
    let (name, is_plain) = (path::name(&location), written.member.is_none() && wanted.checksum.is_none());
    let user = &pinner.unused_name("manifest", Path::new(name));
    let is_manifest = |file: &str| [".yaml", ".yml", ".json"].iter().any(|ending| file.ends_with(ending));
    if written.path.is_some() && is_plain && is_manifest(name) {
        let blob = pinner.document("manifest", user, &location)?;
        return Ok(vec![(name.to_owned(), pinner.text(&location, &blob)?)]);
    }
    let wanted = Wanted { user, source, checksum: wanted.checksum.as_ref(), version: None, filter: &is_manifest };
    let Source { input, member } = pinner.source(&wanted)?;
    pinner.note("manifest", &input);
    let tree = pinner.inputs.tree(&input, name, &[])?;
    let within = member.unwrap_or_else(|| path::join("/", if tree.file(name).is_some() { name } else { "" }));
    let below = tree.below(&within).map(|(path, _)| path).filter(|path| is_manifest(path));
    let mut texts = Vec::new();
    for (path, file) in [within.as_str()].into_iter().chain(below).filter_map(|path| Some((path, tree.file(path)?))) {
        if let Input::Directory { name, .. } = &input {
            pinner.note("manifest", &Input::File { name: path::join(name, path), blob: file.blob });
        }
        texts.push((path::relative(path).to_owned(), pinner.text(path, &file.blob)?));
    }
    match texts.is_empty() {
        true => Err(failure!(
            "{} holds no .yaml, .yml or .json file",
            input.name(),
            hint = "check the source and its member"
        )),
        false => Ok(texts),
    }
}
