//! The network and storage manifests.

use std::path::Path;

use anyhow::Result;

use super::pinner::Pinner;
use crate::image::Reference;
use crate::kubernetes::upstream::Defaults;
use crate::parts;
use crate::plan::description::Manifest;
use crate::support::error::bad_input;
use crate::support::text;

/// `kind` is `network` or `storage`, and `chosen` one of `built_in` or a path.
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
    let blob = pinner.local_text(&format!("{kind} manifest"), Path::new(chosen))?;
    let text =
        text::decode(&pinner.inputs.fetcher.store.read(&blob)?).map_err(|error| bad_input!("{chosen}: {error}"))?;
    Ok(Manifest { built_in: None, text })
}
