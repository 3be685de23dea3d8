//! What a recipe must satisfy beyond the form of each value.

use std::collections::BTreeMap;
use std::ops::Range;

use toml::Value;

use super::Recipe;
use super::mistakes::Document;
use super::model::{Component, Debian, Kubernetes};
use crate::image::Compression;
use crate::image::spec::MediaTypes;
use crate::support::text;

/// Checks which keys a table has, by the rule that its schema names.
pub fn of_table(rule: Option<&str>, keys: &[&str]) -> Option<String> {
    let count = |among: &[&str]| keys.iter().filter(|key| among.contains(key)).count();
    let one_of = |what: &str, among: &[&str]| {
        (count(among) != 1).then(|| format!("{what} needs exactly one of {}", text::list(among)))
    };
    match rule? {
        "one-origin" => one_of("a source", &["url", "path", "deb", "image"]),
        "one-content" if count(&["checksum"]) > count(&["source"]) => {
            Some("only a file with a source can have a checksum".to_owned())
        }
        "one-content" => one_of("a file", &["content", "source", "link"]),
        "runtime" => (count(&["binary", "type"]) == 0).then(|| "a runtime needs a `binary` or a `type`".to_owned()),
        "preload" => match (
            count(&["archive"]),
            count(&["packages", "files"]),
            count(&["entrypoint", "cmd", "env", "user", "workdir"]),
        ) {
            (0, ..) if count(&["image"]) == 0 => Some("a preload needs an `image` or an `archive`".to_owned()),
            (1, 1.., _) => {
                Some("a preload comes from an `archive` or from `packages` and `files`, not both".to_owned())
            }
            (_, 0, 1..) => Some("only a preload with `packages` or `files` can say how it is run".to_owned()),
            _ => None,
        },
        _ => None,
    }
}

/// Finds the entries of a list that clash with an earlier one.
pub fn of_list(
    rule: Option<&str>,
    entries: &[(Value, Range<usize>)],
    document: &Document,
) -> Vec<(Range<usize>, String)> {
    let (key, verb) = match rule {
        Some("distinct-paths") => ("path", "write"),
        Some("distinct-images") => ("image", "preload"),
        _ => return Vec::new(),
    };
    let mut first = BTreeMap::new();
    let clash = |(entry, place): &(Value, Range<usize>)| {
        let name = entry.get(key)?.as_str()?;
        let earlier = *first.entry(name.to_owned()).or_insert(place.start);
        let message = || {
            format!("two entries {verb} {name}: this one and the one on line {}; remove one", document.line_of(earlier))
        };
        (earlier != place.start).then(|| (place.clone(), message()))
    };
    entries.iter().filter_map(clash).collect()
}

/// Checks a recipe with all that it inherits. Each mistake comes with the key that it is about.
pub fn of_whole(recipe: &Recipe) -> Vec<(&'static str, String)> {
    let mut mistakes = Vec::new();
    let extend = "or start from a built-in recipe with `extends = \"v1.35\"`";
    let from_debian = recipe.base.image.is_none();
    if from_debian && !matches!(recipe.base.debian, Some(Debian::Suite(_))) && recipe.base.repositories.is_empty() {
        mistakes.push(("base", format!("the recipe has no base; set `base.debian` or `base.image`, {extend}")));
    }
    for (known, component) in recipe.components() {
        let (name, needed) = (known.name, known.required && from_debian);
        let half_given = component.checksum.is_some() || (name == "cni" && recipe.cni.plugins.is_some());
        match component {
            Component { source: Some(_), .. } => {}
            Component { version: None, checksum: None, .. } if known.url.is_none() && !needed => {}
            _ if known.url.is_none() => mistakes
                .push((name, format!("upstream publishes no {}; give it a `source`", text::list(&known.programs)))),
            Component { version: None, .. } if needed || half_given => {
                mistakes.push((name, format!("`{name}` needs a `version` or a `source`; give it one, {extend}")));
            }
            _ => {}
        }
    }
    if recipe
        .kubernetes
        .as_ref()
        .is_some_and(|wanted| wanted.version.is_none() && wanted.source.is_none() && from_debian)
    {
        mistakes.push(("kubernetes", "`kubernetes` needs a `version` or a `source`".to_owned()));
    }
    let states_tags = |wanted: &Kubernetes| {
        [&wanted.images.etcd, &wanted.images.coredns, &wanted.images.pause].iter().any(|tag| tag.is_some())
    };
    if recipe
        .kubernetes
        .as_ref()
        .is_some_and(|wanted| wanted.version.is_none() && wanted.source.is_none() && states_tags(wanted))
    {
        mistakes.push((
            "kubernetes.images",
            "these tags concern a Kubernetes that this recipe installs; give it a `version`, or use [[preload]]"
                .to_owned(),
        ));
    }
    if (recipe.image.compression, recipe.image.media_types) == (Compression::Zstd, MediaTypes::Docker) {
        mistakes.push((
            "image.compression",
            "Docker's media types have no zstd; use gzip, or OCI's media types".to_owned(),
        ));
    }
    if recipe.platforms.is_empty() {
        mistakes.push(("platforms", "`platforms` is empty; name one, such as \"host\"".to_owned()));
    }
    mistakes
}
