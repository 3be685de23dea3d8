//! Resolves a recipe for one platform.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::files::pin_files;
use super::pinner::{Pinner, Wanted};
use super::preloads::{self, Needs};
use super::{host, kubernetes, manifests};
use crate::debian::{self, Repository, Request};
use crate::kubernetes::Version;
use crate::kubernetes::upstream::Defaults;
use crate::lock::KubernetesPin;
use crate::plan::description::{self, Base, Component, Containerd, Description, Input, Settings};
use crate::recipe::{NETWORK_MANIFESTS, Recipe, STORAGE_MANIFESTS, model};
use crate::support::digest::Digest;
use crate::support::error::bad_input;
use crate::support::revision::BUILDER_REVISION;
use crate::tree::{Tree, path};

pub fn describe(
    pinner: &mut Pinner,
    recipe: &Recipe,
    defaults: &Defaults,
    old: Option<&KubernetesPin>,
) -> Result<(Description, Option<KubernetesPin>)> {
    let inputs = pinner.inputs;
    let image = recipe.base.image.as_ref().map(|image| pinner.image(image)).transpose()?;
    let tree = image.clone().map(|image| inputs.tree(&Input::Image(image), "", &[])).transpose()?;
    let below = tree.as_ref().map(Description::read).transpose()?.flatten();
    pinner.repositories = repositories(pinner, recipe, tree.as_ref(), below.as_ref())?;

    // A `[kubernetes]` table with neither only adjusts the base image's.
    let wanted = recipe.kubernetes.as_ref().filter(|wanted| wanted.version.is_some() || wanted.source.is_some());
    let kubernetes = wanted.map(|wanted| kubernetes::resolve(pinner, wanted, old)).transpose()?;
    let mut components = components(pinner, recipe)?;
    components.extend(kubernetes.iter().map(|resolved| ("kubernetes".to_owned(), resolved.component.clone())));

    let version_below = tree.as_ref().map(crate::kubernetes::version_in).transpose()?.flatten();
    let is_new_node = kubernetes.is_some() && version_below.is_none();
    let mut manifest = |kind: &str, chosen: &Option<String>, built_in: &[&str]| {
        let chosen = chosen.as_deref().or(built_in.first().copied().filter(|_| is_new_node));
        chosen.map(|chosen| manifests::resolve(pinner, kind, chosen, built_in, defaults)).transpose()
    };
    let network = manifest("network", &recipe.network.manifest, &NETWORK_MANIFESTS)?;
    let storage = manifest("storage", &recipe.storage.manifest, &STORAGE_MANIFESTS)?;
    let needs = Needs {
        kubernetes: kubernetes.as_ref(),
        version_tag: kubernetes
            .as_ref()
            .map(|resolved| &resolved.pin.version)
            .or(version_below.as_ref())
            .map(Version::tag),
        manifest_images: network
            .iter()
            .chain(&storage)
            .flat_map(|manifest| crate::kubernetes::manifest::images(&manifest.text))
            .collect(),
        base: tree.as_ref(),
    };
    let sandbox_image = match &kubernetes {
        Some(resolved) => resolved.kubernetes.images.get("pause"),
        None => defaults.images.get("sandbox").filter(|_| image.is_none()),
    };

    let model::Image { labels, env, compression, media_types, created, .. } = recipe.image.clone();
    let description = Description {
        version: description::FORMAT,
        builder_revision: BUILDER_REVISION,
        platform: inputs.platform,
        image: Settings { labels, env, compression, media_types, created },
        base: Base {
            kubernetes: below.as_ref().and_then(Description::kubernetes).cloned(),
            components: below
                .iter()
                .flat_map(Description::all_components)
                .map(|(name, found)| (name.to_owned(), found.clone()))
                .collect(),
            ..base(pinner, recipe, defaults, image.zip(tree.as_ref()))?
        },
        kubernetes: kubernetes.as_ref().map(|resolved| resolved.kubernetes.clone()),
        components,
        containerd: Containerd {
            sandbox_image: sandbox_image.cloned(),
            config: toml::to_string(&recipe.containerd.config)?,
            mirrors: recipe.containerd.mirrors.clone(),
            runtimes: recipe
                .containerd
                .runtimes
                .iter()
                .map(|(name, runtime)| (name.clone(), runtime.clone().into()))
                .collect(),
        },
        kubelet_flags: recipe.kubernetes.iter().flat_map(|wanted| wanted.kubelet_flags.clone()).collect(),
        iptables_backend: recipe.iptables.backend.clone(),
        network,
        storage,
        preloads: preloads::resolve(pinner, recipe, &needs)?,
        files: pin_files(pinner, "", &recipe.files)?,
        remove: recipe.remove.clone().into(),
        systemd: recipe.systemd.clone().into(),
        sysctl: recipe.sysctl.clone(),
        allow: sorted(below.iter().flat_map(|below| &below.allow).chain(&recipe.check.allow)),
    };
    Ok((description, kubernetes.map(|resolved| resolved.pin)))
}

fn sorted<'a>(names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
    names.into_iter().cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

/// Debian's own repositories and the recipe's. A base image brings those that it was built from.
fn repositories(
    pinner: &mut Pinner,
    recipe: &Recipe,
    base: Option<&Tree>,
    below: Option<&Description>,
) -> Result<Vec<Repository>> {
    let mut repositories = match (&recipe.base.debian, below, base) {
        (Some(model::Debian::Suite(suite)), ..) => Repository::debian(suite),
        (None, Some(below), _) => below.base.repositories.clone(),
        (None, None, Some(tree)) => debian::suite_of(tree)?.map(|suite| Repository::debian(&suite)).unwrap_or_default(),
        (Some(model::Debian::Off(_)), ..) | (None, None, None) => Vec::new(),
    };
    for model::Repository { url, suite, components, key } in &recipe.base.repositories {
        let url = url.trim_end_matches('/');
        let key = key.as_ref().map(|key| pinner.local_text(&format!("key of {url} {suite}"), key)).transpose()?;
        let components =
            if components.is_empty() && !suite.ends_with('/') { vec!["main".to_owned()] } else { components.clone() };
        repositories.retain(|other| (other.url.as_str(), &other.suite) != (url, suite));
        repositories.push(Repository { url: url.to_owned(), suite: suite.clone(), components, key });
    }
    Ok(repositories)
}

fn base(
    pinner: &mut Pinner,
    recipe: &Recipe,
    defaults: &Defaults,
    image: Option<(crate::image::Reference, &Tree)>,
) -> Result<Base> {
    let exclude = sorted(&recipe.remove.packages);
    if let Some(name) = recipe.base.packages.iter().find(|name| exclude.contains(name)) {
        return Err(bad_input!(
            "the package {name} is in both `base.packages` and `remove.packages`",
            hint = "take it out of one"
        ));
    }
    let names = sorted(defaults.packages.iter().filter(|name| !exclude.contains(name)));
    let request =
        Request { packages: &names, essential: true, exclude: &exclude, on_packages: &[], on_tree: None, keep: &[] };
    let (packages, on) = match &image {
        Some((reference, _)) => (Vec::new(), reference.digest),
        None => pinner
            .packages("default", &request, None)
            .and_then(|packages| Ok((packages.clone(), Some(Digest::of_json(&packages)?))))?,
    };
    let (image, on_tree) = image.unzip();
    let extras = Request {
        packages: &sorted(&recipe.base.packages),
        essential: false,
        on_packages: &packages,
        on_tree,
        ..request
    };
    let extra_packages = pinner.packages("extra", &extras, on)?;

    let mut certificates = BTreeSet::new();
    for path in &recipe.base.certificates {
        let read = |bytes: &[u8]| {
            host::certificates(bytes).ok_or_else(|| {
                bad_input!(
                    "{} holds no certificate, or a damaged one",
                    path.display(),
                    hint = "export the CA as PEM or DER"
                )
            })
        };
        // A key in the same file must reach neither the cache nor a vendor directory.
        let blob = pinner
            .local_part(&pinner.unused_name("certificate", path), path, |bytes| Ok(read(&bytes)?.concat().into()))?;
        certificates.extend(read(&pinner.inputs.fetcher.store.read(&blob)?)?);
    }
    let repositories = pinner.repositories.clone();
    Ok(Base {
        image,
        repositories,
        packages,
        extra_packages,
        certificates: certificates.into_iter().collect(),
        ..Base::default()
    })
}

fn components(pinner: &mut Pinner, recipe: &Recipe) -> Result<BTreeMap<String, Component>> {
    let mut components = BTreeMap::new();
    for (published, model::Component { version, checksum, source }) in recipe.components() {
        let name = published.name;
        let programs = sorted(recipe.cni.plugins.as_ref().filter(|_| name == "cni").unwrap_or(&published.programs));
        let (version, checksum) = (version.as_deref(), checksum.as_ref());
        let source = match (source, version.zip(published.url.as_ref())) {
            (Some(source), _) => {
                let filter =
                    |file: &str| programs.iter().any(|program| program == path::name(file)) || file == "/LICENSE";
                pinner.source(&Wanted { user: name, source, checksum, version, filter: &filter })?
            }
            (None, Some((version, url))) => pinner.release(name, version, url, checksum)?,
            (None, None) => continue,
        };
        let version = match &source.input {
            Input::Deb(package) => Some(version_of_package(name, package, version)?),
            _ => version.map(str::to_owned),
        };
        components.insert(name.to_owned(), Component { version, source, programs });
    }
    Ok(components)
}

/// Upstream's part of a Debian version: `1.7.24` of `1:1.7.24~ds1-6`.
fn version_of_package(component: &str, package: &debian::Package, stated: Option<&str>) -> Result<String> {
    let without_epoch = package.version.rsplit(':').next().unwrap_or_default();
    let upstream = without_epoch.split(['~', '+', '-']).next().unwrap_or_default();
    match stated {
        Some(stated) if stated != upstream && stated != without_epoch => Err(bad_input!(
            "`{component}` has the version {stated}, but its source, the package {}, is {}",
            package.name,
            package.version,
            hint = "remove the version, or set `source = false` for upstream's release"
        )),
        _ => Ok(upstream.to_owned()),
    }
}
