//! Release notes in Markdown, from a release file alone.

use std::collections::{BTreeMap, BTreeSet};

use super::file::{Entry, ReleaseFile};
use super::markdown;
use crate::image::Reference;
use crate::support::text;

pub fn notes(release: &ReleaseFile) -> String {
    let mut seen = BTreeSet::new();
    let images = release.images.iter().filter(|entry| seen.insert(entry.digest));
    images.map(|image| section(release, image)).collect::<Vec<_>>().join("\n")
}

fn section(release: &ReleaseFile, image: &Entry) -> String {
    let facts = &image.facts;
    let kind = facts
        .kubernetes
        .as_ref()
        .map_or("Base image".to_owned(), |version| format!("Kubernetes {}", text::markdown(&version.to_string())));
    let mut text = format!("## {kind} (`{}`)\n\n", image.reference.tag.as_deref().unwrap_or_default());
    for entry in release.images.iter().filter(|entry| entry.digest == image.digest) {
        text += &format!("- `{}`{}\n", entry.reference, if entry.moving { " (this tag moves)" } else { "" });
    }
    let tag = |reference: &Reference| format!("`{}`", reference.tag.as_deref().unwrap_or_default());
    if let Some(newer) = release.replacement(&image.reference) {
        return text + &format!("\nReplaced by {}.\n", tag(&newer.reference));
    }
    if !image.replaces.is_empty() {
        let old = text::list(image.replaces.iter().map(tag));
        text += &format!("\nReplaces {old}. `nodesmith pin --upgrade` moves your files to this build.\n");
    }
    if let Some(command) = image.cluster_command() {
        text += &format!("\n```sh\n{command}\n```\n");
    }
    if let Some(oldest) = &facts.oldest_kind {
        text += &format!("\nNeeds kind {} or later.\n", text::markdown(oldest));
    }

    let platforms = (facts.platforms.iter())
        .map(|(name, platform)| [text::markdown(name), format!("`{}`", platform.digest), text::size(platform.size)]);
    text += &markdown::table(["Platform", "Digest", "Download"], platforms);

    let mut versions: BTreeMap<&String, Vec<String>> =
        facts.components.iter().map(|(name, version)| (name, vec![version.clone()])).collect();
    for (platform, own) in &facts.platforms {
        for (name, version) in &own.components {
            versions.entry(name).or_default().push(format!("{version} ({platform})"));
        }
    }
    text + &markdown::table(
        ["Component", "Version"],
        versions.iter().map(|(name, all)| [text::markdown(name), text::markdown(&all.join(", "))]),
    )
}
