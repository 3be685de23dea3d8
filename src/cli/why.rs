//! `nodesmith why`

mod published;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use super::files::{Files, Which, printable};
use super::pin::release_file;
use super::{Context, Outcome};
use crate::debian::control::Paragraph;
use crate::debian::reasons::Packages;
use crate::image::Reference;
use crate::kubernetes::manifest;
use crate::parts::Setup;
use crate::plan::description::Role;
use crate::plan::{Description, preloaded};
use crate::recipe::DEFAULT_FILE;
use crate::release::makers::{Maker, Makers};
use crate::support::error::{bad_input, fail};
use crate::support::text;
use crate::tree::{Entry, Kind, path};

/// How many makers a directory's table shows. `--json` has them all.
const MOST_ROWS: usize = 25;

/// Say why an image has a package, component, preload or file, and what takes up a directory's room
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith why libssl3t64
  nodesmith why /etc/login.defs node.toml
  nodesmith why / oci:out/image
  nodesmith why openssl --release release.json")]
pub struct Args {
    /// A package, a component, a preloaded image, or an absolute path
    #[arg(value_name = "NAME|PATH")]
    subject: String,
    /// A reference, oci:DIR, archive:FILE, docker:NAME or a recipe
    #[arg(default_value = DEFAULT_FILE)]
    image: String,
    /// Name every image of this release file that holds the package, component, preload or Go module
    #[arg(long, value_name = "FILE|URL", conflicts_with = "image")]
    release: Option<PathBuf>,
    #[command(flatten)]
    which: Which,
}

/// As JSON, and as lines of text.
type Answer = (Value, Vec<String>);

struct Subject {
    files: Files,
    makers: Makers,
    packages: Packages,
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    if let Some(place) = &args.release {
        let name = args.subject.trim();
        if name.starts_with('/') {
            return Err(bad_input!("--release searches for names, not paths", hint = "name a package or a Go module"));
        }
        return published::run(context, name, &release_file(context, place)?, args.which.platform);
    }
    let files = args.which.open(context, &args.image)?;
    let (makers, packages) = (Makers::read(&files.tree, files.description.as_ref())?, Packages::read(&files.tree)?);
    let (image, name) = (Subject { files, makers, packages }, args.subject.trim());
    let answers = if name.starts_with('/') { vec![image.path(name)?] } else { image.named(name)? };
    let (values, lines): (Vec<Value>, Vec<Vec<String>>) = answers.into_iter().unzip();
    let plain: String = lines.concat().iter().map(|line| printable(line) + "\n").collect();
    context.print(&json!({ "answers": values }), &plain)?;
    Ok(Outcome::Done)
}

impl Subject {
    fn named(&self, name: &str) -> Result<Vec<Answer>> {
        let components = self.files.description.iter().flat_map(Description::all_components);
        let components = Vec::from_iter(components.map(|(name, _)| name));
        let is_meant = |image: &&Reference| {
            path::name(&image.repository.path) == name
                || name.parse::<Reference>().is_ok_and(|meant| meant.covers(image))
        };
        let preloads = preloaded::directories(&self.files.tree)?;
        let mut answers = Vec::from_iter(self.packages.get(name).map(|package| self.package(package)));
        answers.extend(self.component(name));
        answers.extend(
            preloads
                .iter()
                .filter(|(_, names)| names.iter().any(|it| is_meant(&it)))
                .filter_map(|it| Some(self.preload(it.1.first()?))),
        );
        if answers.is_empty() {
            let advice =
                text::did_you_mean(name, self.packages.names().chain(components), "a path starts with a slash");
            fail!("the image has no package, component or preload called `{name}`", hint = "{advice}");
        }
        Ok(answers)
    }

    fn size_of(&self, kind: &str, name: &str) -> u64 {
        let sizes = self.makers.sizes(&self.files.tree, "/").into_iter();
        sizes.filter(|(maker, _)| maker.kind == kind && maker.name == name).map(|(_, size)| size).sum()
    }

    /// Where the recipe has a value under this key for which `matches` holds.
    fn origin(&self, key: &[&str], matches: impl Fn(&toml::Value) -> bool) -> Option<String> {
        let values = self.files.origins.as_ref()?.values().into_iter();
        values
            .filter(|it| it.key.iter().zip(key).all(|(own, wanted)| own == wanted) && matches(&it.value))
            .map(|it| it.origin)
            .next_back()
    }

    fn package(&self, package: &Paragraph) -> Answer {
        let base = self.files.description.as_ref().map(|description| &description.base);
        let is_requested =
            |it: &Paragraph| base.is_some_and(|base| base.requested.iter().any(|name| name == it.name()));
        let setup = Setup::recognise(|file| self.files.tree.exists(file));
        let from_debian = base.is_some_and(|base| base.image.is_none());
        let (defaults, of_setup) = (Setup::default().packages(), setup.packages());
        let is_among =
            |names: &BTreeSet<&String>, it: &Paragraph| from_debian && names.iter().any(|name| *name == it.name());
        let is_default = |it: &Paragraph| it.get("Essential") == "yes" || is_among(&defaults, it);
        let is_top = |it: &Paragraph| self.packages.needing(it).next().is_none();
        let chain = self
            .packages
            .chain(package, |it| is_requested(it) || is_default(it) || is_among(&of_setup, it))
            .or_else(|| self.packages.chain(package, is_top));
        let chain = chain.unwrap_or_else(|| vec![package]);
        let root = chain.first().copied().unwrap_or(package);
        let file = base.and_then(|base| base.extra_packages.iter().find(|it| it.is_file() && it.name == root.name()));
        let line = self.origin(&["base", "packages"], |value| match value.as_str() {
            Some(written) => written.split('=').next() == Some(root.name()),
            None => file.is_some_and(|file| value.to_string().contains(path::name(&file.path))),
        });
        let reason = match (is_requested(root), root.get("Essential")) {
            (true, _) => "is in base.packages",
            (_, "yes") => "is essential to Debian",
            _ if is_default(root) => "is a package that every node has",
            _ if is_among(&of_setup, root) => {
                &format!("is a package that every node for {} with {} has", setup.consumer_name(), setup.runtime_name())
            }
            _ => "was installed in the base image",
        };
        let (name, version, size) = (package.name(), package.version(), self.size_of("package", package.name()));
        let chain = Vec::from_iter(chain.iter().map(|it| it.name()));
        let needed_by = Vec::from_iter(self.packages.needing(package).map(Paragraph::name));
        let mut lines = vec![format!("package {name} {version}, {}", text::size(size))];
        lines.push(format!("  {} {reason}{}", root.name(), in_brackets(line.as_ref())));
        lines.extend(chain.array_windows().map(|[one, other]| format!("  {one} needs {other}")));
        lines.extend(
            (needed_by.len() > usize::from(chain.len() > 1))
                .then(|| format!("  All that need it: {}", text::list(&needed_by))),
        );
        let value = json!({
            "kind": "package", "name": name, "version": version, "size": size, "chain": chain, "reason": reason, "line": line,
            "needed-by": needed_by,
        });
        (value, lines)
    }

    fn component(&self, name: &str) -> Option<Answer> {
        let component = self.files.description.as_ref()?.all_components().remove(name)?;
        let (version, source, size) =
            (&component.version, component.source.input.name(), self.size_of("component", name));
        let line = self.origin(&[name, "source"], |_| true).or_else(|| self.origin(&[name, "version"], |_| true));
        let title =
            [Some(format!("component {name}")), version.clone()].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let mut lines =
            vec![format!("{title}, {}", text::size(size)), format!("  from {source}{}", in_brackets(line.as_ref()))];
        lines
            .extend(component.replaced.iter().map(|program| format!("  the recipe replaces or removes its {program}")));
        Some((
            json!({ "kind": "component", "name": name, "version": version, "size": size, "source": source, "line": line }),
            lines,
        ))
    }

    fn preload(&self, name: &Reference) -> Answer {
        let description = self.files.description.as_ref();
        let described = description.and_then(|it| it.preloads.iter().find(|preload| preload.names.contains(name)));
        let is_named_in = |text: &str| manifest::images(text).iter().any(|image| image.repository == name.repository);
        let applied = description.and_then(|it| it.manifests.iter().find(|manifest| is_named_in(&manifest.text)));
        let is_own = |entry: &toml::Value| {
            entry.get("image").and_then(|it| it.as_str()?.parse().ok()).is_some_and(|it: Reference| it.covers(name))
        };
        let of_kubeadm =
            description.and_then(Description::kubernetes).is_some_and(|it| it.images.values().any(|it| it == name));
        let line =
            self.origin(&["preload"], is_own).or(applied.map(|it| it.line.clone()).filter(|line| !line.is_empty()));
        let reason = match (described.map(|preload| preload.role), applied) {
            _ if of_kubeadm => "kubeadm runs it".to_owned(),
            (Some(Role::Extra), Some(manifest)) => format!("the manifest {} runs it", manifest.name),
            (Some(Role::Extra), None) => "a [[preload]] names it".to_owned(),
            (Some(_), _) => "the network or storage manifest runs it".to_owned(),
            (None, _) => "the base image has it".to_owned(),
        };
        let size = self.size_of("preload", &name.to_string());
        let lines =
            vec![format!("preload {name}, {}", text::size(size)), format!("  {reason}{}", in_brackets(line.as_ref()))];
        (json!({ "kind": "preload", "name": name, "size": size, "reason": reason, "line": line }), lines)
    }

    fn path(&self, written: &str) -> Result<Answer> {
        let (tree, path) = (&self.files.tree, self.files.locate(written)?);
        if path == "/" || tree.follow(&path).is_some_and(Entry::is_directory) {
            return Ok(self.directory(&path));
        }
        let (maker, size) =
            (self.makers.of(&path), tree.entry(&path).and_then(Entry::as_file).map_or(0, |file| file.blob.size));
        let layer = self.files.layers.iter().rfind(|(_, listing)| listing.iter().any(|(other, _)| *other == path));
        let layer = layer.map_or("base", |(name, _)| name);
        let edits = self.files.description.iter().flat_map(|description| &description.edits);
        let edits = Vec::from_iter(
            edits.filter(|edit| tree.resolve(&edit.path).as_ref() == Some(&path)).map(|edit| &edit.line),
        );
        let what = match tree.entry(&path).map(|entry| &entry.kind) {
            Some(Kind::Symlink(target)) => format!("a link to {target}"),
            _ => text::size(size),
        };
        let mut lines = vec![format!("{path}, {what}, in the layer {layer}"), format!("  from {}", describe(maker))];
        lines.extend(
            edits
                .iter()
                .map(|line| format!("  changed by [[edits]]{}", in_brackets(Some(*line).filter(|it| !it.is_empty())))),
        );
        let package =
            self.packages.get(&maker.name).filter(|_| maker.kind == "package").map(|package| self.package(package));
        let (because, more) =
            package.or_else(|| self.component(&maker.name).filter(|_| maker.kind == "component")).unzip();
        lines.extend(more.into_iter().flatten().skip(1));
        Ok((
            json!({ "kind": "file", "name": path, "size": size, "layer": layer, "from": maker, "edits": edits, "because": because }),
            lines,
        ))
    }

    fn directory(&self, path: &str) -> Answer {
        let sizes = self.makers.sizes(&self.files.tree, path);
        let total: u64 = sizes.iter().map(|(_, size)| size).sum();
        let mut rows =
            Vec::from_iter(sizes.iter().take(MOST_ROWS).map(|(maker, size)| vec![text::size(*size), describe(maker)]));
        let rest = Vec::from_iter(sizes.iter().skip(MOST_ROWS).map(|(_, size)| size));
        rows.extend(
            (!rest.is_empty()).then(|| vec![text::size(rest.iter().copied().sum()), format!("{} others", rest.len())]),
        );
        let mut lines = vec![format!("{path}, {} before compression", text::size(total))];
        let own = Some(self.makers.of(path)).filter(|maker| matches!(maker.kind, "files" | "users"));
        lines.extend(own.map(|maker| format!("  from {}", describe(maker))));
        lines.extend(text::table(&rows).lines().map(|row| format!("  {row}")));
        let parts = Vec::from_iter(sizes.iter().map(|(maker, size)| json!({ "from": maker, "size": size })));
        (json!({ "kind": "directory", "name": path, "size": total, "from": own, "parts": parts }), lines)
    }
}

fn describe(Maker { kind, name, line }: &Maker) -> String {
    let what = match *kind {
        "files" | "manifests" | "users" => format!("the [[{kind}]] entry {name}"),
        "base-image" => format!("the base image {name}"),
        "generated" | "unknown" => name.clone(),
        _ => format!("the {kind} {name}"),
    };
    what + &in_brackets(line.as_ref())
}

fn in_brackets(line: Option<&String>) -> String {
    line.map(|line| format!(" ({line})")).unwrap_or_default()
}
