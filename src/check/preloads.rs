//! Every image that the node needs is preloaded, whole, for its architecture, and would start.

use anyhow::Result;

use super::integrity::blame_cache;
use super::knowledge::KIND;
use super::loader::Loader;
use super::node::Node;
use super::{Finding, Release, containerd, manifests, programs};
use crate::image::spec::Descriptor;
use crate::image::{Image, Reference, Variant, layout};
use crate::places::{CONTAINERD_CONFIG, KUBERNETES_VERSION};
use crate::platform::Platform;
use crate::tree::{Tree, path};
use crate::{parallel, preloaded, text};

/// Where `kind build node-image` leaves the names of its images.
const CONTAINERD_DATABASE: &str = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";
/// Results are remembered under this name, so it changes with the rules that `inspect` applies.
const MEMO: &str = concat!("preload-findings3-", env!("CARGO_PKG_VERSION"));

/// An image that the node would otherwise pull.
pub struct Need {
    pub rule: &'static str,
    pub file: String,
    pub user: &'static str,
    pub name: String,
}

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let (images, mut findings) = read(node.tree)?;
    findings
        .extend(parallel::map(&images, |(directory, image)| check_image(directory, image, node.platform))?.concat());
    if node.is_base {
        return Ok(findings);
    }
    let mut needs = Vec::new();
    match containerd::settings(node.tree, &node.declared)?.map(|settings| settings.pause_image()) {
        Some(Some(name)) => needs.push(Need::pause(name)),
        Some(None) => {
            let cause = "it sets no sandbox_image, so containerd would pull the one that it was built with";
            findings
                .push(Finding::new("missing-pause", CONTAINERD_CONFIG, cause).with_fix("set it to a preloaded image"));
        }
        None => {}
    }
    match node.kubeadm_images()? {
        Some(names) => {
            needs.extend(names.iter().map(|name| Need::other(KUBERNETES_VERSION, "kubeadm", name.to_string())))
        }
        None => findings.push(
            Finding::new(
                "missing-image",
                KUBERNETES_VERSION,
                "it is not known which images this version of kubeadm runs",
            )
            .unchecked("boot the image with `nodesmith test`"),
        ),
    }
    needs.extend(
        manifests::images(node.tree)?
            .into_iter()
            .map(|(file, name)| Need::other(file, "the manifest", name.to_string())),
    );
    findings.extend(unmet(node.tree, &images, needs));
    Ok(findings)
}

/// The findings for those of `needs` that are not preloaded.
pub fn missing(tree: &Tree, needs: Vec<Need>) -> Result<Vec<Finding>> {
    Ok(unmet(tree, &read(tree)?.0, needs))
}

impl Need {
    pub fn pause(name: String) -> Self {
        Self { rule: "missing-pause", file: CONTAINERD_CONFIG.to_owned(), user: "every pod", name }
    }

    fn other(file: &str, user: &'static str, name: String) -> Self {
        Self { rule: "missing-image", file: file.to_owned(), user, name }
    }

    fn is_met_by(&self, image: &Image) -> bool {
        let wanted = self.name.parse().ok().and_then(|name| containerd::stored_name(&name));
        wanted.is_some_and(|wanted| image.names.contains(&wanted))
    }
}

/// An image, and the directory of its layout.
type Preload<'a> = (&'a str, Image);

fn read(tree: &Tree) -> Result<(Vec<Preload<'_>>, Vec<Finding>)> {
    let (mut images, mut findings) = (Vec::new(), Vec::new());
    for (directory, _) in tree.children(preloaded::DIRECTORY) {
        // Read apart, so that a damaged cache is not taken for a damaged image.
        tree.read(&path::join(directory, layout::INDEX))?;
        match layout::read_from_tree(tree, directory) {
            Ok(found) => images.extend(found.into_iter().map(|image| (directory, image))),
            Err(error) => findings.push(Finding::new("damaged-preload", directory, format!("{error:#}"))),
        }
    }
    Ok((images, findings))
}

fn unmet(tree: &Tree, images: &[Preload], mut needs: Vec<Need>) -> Vec<Finding> {
    needs.retain(|need| !images.iter().any(|(_, image)| need.is_met_by(image)));
    if !tree.exists(CONTAINERD_DATABASE) {
        let report = |need: Need| {
            Finding::new(need.rule, need.file, format!("{} needs {}, which is not preloaded", need.user, need.name))
        };
        return needs.into_iter().map(report).collect();
    }
    let unchecked = |rule| {
        let names = text::list(needs.iter().filter(|need| need.rule == rule).map(|need| &need.name));
        let cause = format!("images in containerd's own database cannot be listed or opened; the node needs {names}");
        let finding = Finding::new(rule, CONTAINERD_DATABASE, cause).unchecked("boot the image with `nodesmith test`");
        (!names.is_empty()).then_some(finding)
    };
    ["missing-image", "missing-pause"].into_iter().filter_map(unchecked).collect()
}

fn check_image(directory: &str, image: &Image, platform: Platform) -> Result<Vec<Finding>> {
    let name = image.names.iter().find(|name| name.tag.is_some()).or(image.names.first());
    let label = name.map_or(directory.to_owned(), Reference::to_string);
    let findings = || {
        let listed = image.manifests()?;
        let is_other = |listed: &Descriptor| {
            !listed.is_manifest() || listed.platform.as_ref().is_some_and(|spec| spec.known() != Some(platform))
        };
        let variant = match image.variant(platform) {
            Ok(variant) => variant,
            // Then all that it lists could be read, and none of it is for this platform.
            Err(error) if listed.iter().all(is_other) || image.variants().is_ok() => {
                return Ok(vec![Finding::new("wrong-architecture", &label, error.to_string()).with_fix(OTHER_SOURCE)]);
            }
            Err(error) => return Err(error),
        };
        variant.manifest.layers.iter().try_for_each(|layer| image.blob(layer).map(drop))?;
        let key = (variant.descriptor.digest, platform, name);
        let found: Vec<Finding> =
            image.store().memo(MEMO, &key, |_| true, || inspect(image, &variant, platform, name))?;
        Ok(found
            .into_iter()
            .map(|finding| Finding { path: format!("{} in {label}", finding.path), ..finding })
            .collect())
    };
    findings().or_else(|error| {
        blame_cache(image)?;
        Ok(vec![Finding::new("damaged-preload", directory, format!("{label}: {error:#}"))])
    })
}

const OTHER_SOURCE: &str = "preload an image that has this platform, or build for fewer platforms";

fn inspect(image: &Image, variant: &Variant, platform: Platform, name: Option<&Reference>) -> Result<Vec<Finding>> {
    let tree = image.tree(variant)?;
    let container = &variant.config.container;
    let loader = Loader::new(&tree, platform, &container.env)?;
    let mut findings = Vec::new();

    if variant.config.platform.known() != Some(platform) {
        // Some of upstream's images say amd64 on every platform and run all the same, so the programs decide.
        // https://github.com/kubernetes/kubernetes/issues/104085
        let cause = format!("it says {}, but the index says {}", variant.config.platform.architecture, platform.arch());
        findings.push(Finding::new("wrong-architecture", "the config", cause).with_fix(OTHER_SOURCE).warning_if(true));
    }
    if let Some(first) = container.entrypoint.iter().chain(&container.cmd).next() {
        let is_relative = first.contains('/') && !first.starts_with('/');
        let command = if is_relative { path::join(&container.working_dir, first) } else { first.clone() };
        // Many images inherit a default command that they lack, and that their pods replace.
        let is_optional = container.entrypoint.is_empty() && loader.find(&command).is_none();
        let found = loader.require(&command, "missing-program", "it is the image's entry point")?;
        findings.extend(found.into_iter().map(|finding| finding.warning_if(is_optional)));
    }
    if let Some((command, name)) = name.and_then(|name| Some((pod_command(name)?, name))) {
        findings.extend(loader.require(command, "missing-program", "kubeadm's pod runs it")?);
        findings.extend(against_tag(&tree, &loader, command, name)?);
    }
    // Other files may be foreign on purpose, as in an image of emulators or cross-compilers.
    let mut others = programs::foreign_files(&tree, platform);
    others.retain(|other| !findings.iter().any(|finding| finding.path == other.path));
    let count = others.len();
    findings.extend(others.into_iter().next().map(|first| {
        let more = if count > 1 { format!("; {} more files are foreign too", count - 1) } else { String::new() };
        Finding { cause: format!("{}{more}", first.cause), ..first }.warning_if(true)
    }));
    Ok(findings)
}

fn pod_command(name: &Reference) -> Option<&str> {
    let is_kubeadms =
        name.repository.registry == "registry.k8s.io" && KIND.pod_commands.contains(&name.repository.path);
    is_kubeadms.then_some(&name.repository.path)
}

fn against_tag(tree: &Tree, loader: &Loader, command: &str, name: &Reference) -> Result<Option<Finding>> {
    let tagged = name.tag.as_deref().and_then(Release::parse).filter(|_| command.starts_with("kube-"));
    let Some((tagged, program)) = tagged.zip(loader.find(command)) else { return Ok(None) };
    let Some(file) = tree.file(&program).filter(|file| file.elf_machine.is_some()) else { return Ok(None) };
    let releases = loader.facts(file)?.releases();
    let cause = format!("it is version {}, but the image's tag says {tagged}", text::list(&releases));
    Ok((!releases.is_empty() && !releases.contains(&tagged)).then(|| Finding::new("version-mismatch", program, cause)))
}
