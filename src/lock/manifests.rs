//! The network and storage manifests, and the images that they name.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::description::Manifest;
use super::pinner::Pinner;
use super::upstream::Defaults;
use crate::error::bad_input;
use crate::image::Reference;
use crate::{embedded, text};

/// `kind` is `network` or `storage`, and `chosen` one of `built_in` or a path.
pub fn resolve(
    pinner: &mut Pinner,
    kind: &str,
    chosen: &str,
    built_in: &[&str],
    defaults: &Defaults,
) -> Result<Manifest> {
    let file = if chosen == "none" { format!("no-{kind}") } else { chosen.to_owned() };
    if let Some(template) = embedded::manifest(&file).filter(|_| built_in.contains(&chosen)) {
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

/// Reads the text and not the YAML: a manifest may be a Go template, and may hold another manifest in a ConfigMap.
pub fn images(manifest: &str) -> Vec<Reference> {
    static IMAGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r#"(?m-u)(?:^[ \t-]*|[{,][ \t]*)["']?image["']?[ \t]*:[ \t]*["']?([\w./:@-]+)["']?[ \t\r]*(?:$|[,}#])"#,
        )
        .ok()
    });
    let lines = manifest.lines().filter(|line| line.contains("image") && !line.trim_start().starts_with('#'));
    let found = lines.flat_map(|line| IMAGE.iter().flat_map(|pattern| pattern.captures_iter(line)));
    let mut images: Vec<Reference> = found.filter_map(|found| found.get(1)?.as_str().parse().ok()).collect();
    images.sort();
    images.dedup();
    images
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_images_in_every_style() {
        let manifest = "- image: a.example/a:1 # note\n  # image: a.example/off:1\n  imagePullPolicy: Never\n  image:\n\
                        containers: [{name: b, \"image\": \"a.example/b:2\"}]\n  image: {{ .Name }}\n";
        assert_eq!(text::list(images(manifest)), "a.example/a:1, a.example/b:2");
    }
}
