//! Resolves Kubernetes: its version, its source, and the images that its kubeadm asks for.

use anyhow::{Context, Error, Result, anyhow};

use super::pinner::{Pinner, Wanted};
use crate::kubernetes::upstream::{self, KubeadmTags, UPSTREAM};
use crate::kubernetes::{Release, Version};
use crate::lock::KubernetesPin;
use crate::plan::Inputs;
use crate::plan::description::{Component, Input, Kubernetes};
use crate::plan::inputs::is_for_another;
use crate::recipe::model;
use crate::support::error::{self, Annotate, bad_input};
use crate::support::places::KUBERNETES_VERSION;
use crate::tree::decompress::decompress;
use crate::tree::{Tree, archive, path};

const NAME: &str = "kubernetes";
/// Where a source may say its version: a server tarball, one from before 1.31, a node image.
const VERSION_FILES: [&str; 4] = ["/kubernetes/version", "/version", KUBERNETES_VERSION, "kube-apiserver.docker_tag"];

pub struct Resolved {
    pub pin: KubernetesPin,
    pub component: Component,
    pub kubernetes: Kubernetes,
    /// The files of a source of the user's own. Upstream's has a known shape, and is not fetched to lock it.
    pub tree: Option<Tree>,
}

/// `old` is the pin from the old lock, or from a platform that is already resolved.
pub fn resolve(pinner: &mut Pinner, wanted: &model::Kubernetes, old: Option<&KubernetesPin>) -> Result<Resolved> {
    let inputs = pinner.inputs;
    let stated = match (&wanted.version, old.filter(|old| old.requested == wanted.version)) {
        (None, _) => None,
        (Some(Release::Exact(version)), _) => Some(version.clone()),
        (Some(Release::Marker(_)), Some(old)) => Some(old.version.clone()),
        (Some(release @ Release::Marker(marker)), None) => {
            pinner.require_unlocked(&format!("Kubernetes {release}"))?;
            Some(upstream::read_marker(&inputs.fetcher.net, marker)?)
        }
    };
    let (published, stated_text) = (crate::components::get(NAME)?, stated.as_ref().map(Version::to_string));
    let checksum = wanted.checksum.as_ref();
    let source = match &wanted.source {
        Some(source) => {
            let filter = |path: &str| is_of_release(path) && !is_for_another(path, inputs.platform);
            pinner.source(&Wanted { user: NAME, source, checksum, version: stated_text.as_deref(), filter: &filter })?
        }
        None => {
            let version = stated_text.as_deref().unwrap_or_default();
            pinner.release(NAME, version, upstream::url_template(published, version).unwrap_or_default(), checksum)?
        }
    };
    let mut component = Component { version: None, source, programs: published.programs.clone(), replaced: Vec::new() };
    let tree = wanted.source.as_ref().map(|_| inputs.component_tree(NAME, &component)).transpose()?;

    // Before anything is pulled for a source that is not Kubernetes at all.
    tree.as_ref().map(|tree| inputs.programs(NAME, &component, tree)).transpose()?;

    let source_name = component.source.input.name();
    let version = match (stated, tree.as_ref().map(|tree| version_in(inputs, tree)).transpose()?.flatten()) {
        (Some(stated), Some(found)) if stated != found => {
            return Err(bad_input!(
                "{source_name} holds Kubernetes {found}, but the recipe says {stated}",
                hint = "correct `kubernetes.version`"
            ));
        }
        (Some(version), _) | (_, Some(version)) => version,
        _ => {
            return Err(bad_input!(
                "{source_name} does not say which Kubernetes it holds",
                hint = "set `kubernetes.version`"
            ));
        }
    };
    component.version = Some(version.to_string());

    let model::KubeadmTags { etcd, coredns, pause } = wanted.images.clone();
    let (found, tags) = match (etcd, coredns, pause) {
        (Some(etcd), Some(coredns), Some(pause)) => (None, KubeadmTags { etcd, coredns, pause }),
        (etcd, coredns, pause) => {
            let locked = old.filter(|old| old.version == version).and_then(|old| old.images.clone());
            let found = match locked.or_else(|| KubeadmTags::known(&version)) {
                Some(found) => found,
                None => tags_from_source(pinner, &version, &component.source.input, tree.is_some())?,
            };
            let own = found.clone();
            (
                Some(found),
                KubeadmTags {
                    etcd: etcd.unwrap_or(own.etcd),
                    coredns: coredns.unwrap_or(own.coredns),
                    pause: pause.unwrap_or(own.pause),
                },
            )
        }
    };
    let kubernetes = Kubernetes { images: tags.images(&version), version: version.clone() };
    Ok(Resolved {
        pin: KubernetesPin { requested: wanted.version.clone(), version, images: found },
        component,
        kubernetes,
        tree,
    })
}

/// Whether a file of a build directory is one that a node is made from.
fn is_of_release(file: &str) -> bool {
    let name = path::name(file);
    let image = UPSTREAM.images.get(name.trim_end_matches(".tar")).is_some_and(|image| image.packages.is_some());
    let program =
        crate::components::get(NAME).is_ok_and(|published| published.programs.iter().any(|program| program == name));
    image
        || program
        || VERSION_FILES.iter().any(|version| *version == file || *version == name)
        || file == "/LICENSE"
        || is_kubeadm_constants(file)
}

fn is_kubeadm_constants(file: &str) -> bool {
    file.ends_with(&UPSTREAM.kubernetes.kubeadm_constants) && !file.contains("/vendor/")
}

fn version_in(inputs: Inputs, tree: &Tree) -> Result<Option<Version>> {
    for name in VERSION_FILES {
        let file = if name.starts_with('/') { Some(name.to_owned()) } else { inputs.find(tree, None, name) };
        if let Some(text) = file.map(|file| tree.read_text(&file)).transpose()?.flatten()
            && let Ok(version) = text.replace('_', "+").parse()
        {
            return Ok(Some(version));
        }
    }
    // A developer's build says it only in the tags of its images.
    let Some(saved) = inputs.find(tree, None, "kube-apiserver.tar").and_then(|path| tree.file(&path)) else {
        return Ok(None);
    };
    let images = crate::image::archive::read(tree.store(), &saved.blob).context("cannot read kube-apiserver.tar")?;
    Ok(images.iter().flat_map(|image| &image.names).find_map(|name| name.tag.as_ref()?.replace('_', "+").parse().ok()))
}

/// Reads the tags from the release's own source: on GitHub, or inside the server tarball. A source of the user's own
/// is asked first, since it is at hand and may be patched.
fn tags_from_source(pinner: &Pinner, version: &Version, input: &Input, is_own: bool) -> Result<KubeadmTags> {
    let inputs = pinner.inputs;
    let on_github = || {
        pinner
            .require_unlocked("kubeadm's image tags")
            .and_then(|()| upstream::kubeadm_source(&inputs.fetcher.net, version))
    };
    let in_input = || constants_in(inputs, input)?.ok_or_else(|| anyhow!("{} has no source code", input.name()));
    if pinner.locked {
        pinner.require_unlocked("kubeadm's image tags")?;
    }
    let (first, second): (&dyn Fn() -> Result<String>, &dyn Fn() -> Result<String>) =
        if is_own { (&in_input, &on_github) } else { (&on_github, &in_input) };
    let read = |source: String| {
        KubeadmTags::in_source(&source).context("kubeadm's source does not have the expected constants")
    };
    first().and_then(read).or_else(|one| {
        second().and_then(read).map_err(|other| {
            let cause = format!("cannot tell which etcd, CoreDNS and pause the kubeadm of {version} asks for");
            error::combined(&[one, other], Error::msg).context(cause).hint(
                "state the tags that `kubeadm config images list` prints, as \
     kubernetes.images = { etcd = \"…\", coredns = \"…\", pause = \"…\" }",
            )
        })
    })
}

fn constants_in(inputs: Inputs, input: &Input) -> Result<Option<String>> {
    let store = &inputs.fetcher.store;
    let mut tree = inputs.tree(input, NAME, &[])?;
    if let Some(packed) =
        inputs.find(&tree, None, &UPSTREAM.kubernetes.source_archive).and_then(|path| tree.file(&path).copied())
    {
        let read = |stream: &mut (dyn std::io::Read + Send)| {
            archive::read(store, decompress(stream, packed.blob.size)?, is_kubeadm_constants)
        };
        tree = Tree::from_listing(store, &store.read_with(&packed.blob, read)?)?;
    }
    let file = tree.iter().map(|(path, _)| path).find(|path| is_kubeadm_constants(path));
    Ok(file.map(|file| tree.read_text(file)).transpose()?.flatten())
}
