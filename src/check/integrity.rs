//! Every digest and size in an image, and each platform's config against its index entry.

use anyhow::Result;

use super::Finding;
use crate::image::spec::{Descriptor, Manifest, PlatformSpec};
use crate::image::{Image, Variant};
use crate::support::parallel;
use crate::support::platform::Platform;
use crate::tree::Tree;

/// A platform whose blobs all match their descriptors.
pub struct Opened {
    pub platform: Platform,
    pub variant: Variant,
    pub tree: Tree,
}

/// Reads all of an image, or of the `wanted` platforms if any are given. What cannot be read becomes a finding.
pub fn open_platforms(image: &Image, wanted: &[Platform]) -> Result<(Vec<Opened>, Vec<Finding>)> {
    let damaged = |descriptor: &Descriptor, error: anyhow::Error| {
        check_cached_copy(image)?;
        let platform = descriptor.platform.as_ref().and_then(PlatformSpec::known);
        anyhow::Ok(Finding {
            platform,
            ..Finding::new("damaged-image", descriptor.digest.to_string(), format!("{error:#}"))
        })
    };
    let manifests = match image.manifests() {
        Ok(manifests) => manifests,
        Err(error) => return Ok((Vec::new(), vec![damaged(&image.root, error)?])),
    };
    let is_wanted =
        |platform: Option<Platform>| wanted.is_empty() || platform.is_some_and(|platform| wanted.contains(&platform));
    let (mut opened, mut findings) = (Vec::new(), Vec::new());
    for descriptor in manifests.iter().filter(|descriptor| descriptor.is_manifest()) {
        if descriptor.platform.as_ref().is_none_or(|listed| is_wanted(listed.known())) {
            match open(image, descriptor, &mut findings) {
                Ok(found) => opened.extend(found.filter(|found| is_wanted(Some(found.platform)))),
                Err(error) => findings.push(damaged(descriptor, error)?),
            }
        }
    }
    Ok((opened, findings))
}

fn open(image: &Image, descriptor: &Descriptor, findings: &mut Vec<Finding>) -> Result<Option<Opened>> {
    let manifest: Manifest = image.document(descriptor)?;
    image.blob(&manifest.config)?;
    parallel::map(&manifest.layers, |layer| image.blob(layer))?;
    // Attestations and signatures have blobs to check, and no files.
    if manifest.artifact_type.is_some() || descriptor.platform.as_ref().is_some_and(|listed| listed.os == "unknown") {
        return Ok(None);
    }
    let variant = Variant { descriptor: descriptor.clone(), config: image.document(&manifest.config)?, manifest };
    let name = |spec: &PlatformSpec| format!("{}/{}", spec.os, spec.architecture);
    let (own, listed) = (name(&variant.config.platform), descriptor.platform.as_ref().map(name));
    let finding =
        |id, cause| Finding { platform: variant.platform(), ..Finding::new(id, descriptor.digest.to_string(), cause) };
    if let Some(listed) = listed.filter(|listed| *listed != own) {
        // An engine chooses by the index's platform, so the rules compare the programs with that one.
        findings
            .push(finding("platform-mismatch", format!("the index lists it as {listed}, but its config says {own}")));
    }
    let Some(platform) = variant.platform() else {
        let cause = format!("nothing is known of the platform {own}, so no rule ran on its files");
        findings.push(finding("wrong-architecture", cause).unchecked("boot it on such a machine"));
        return Ok(None);
    };
    Ok(Some(Opened { platform, tree: image.tree(&variant)?, variant }))
}

/// Fails if the cache's copy of any blob is damaged. The cache then fetches it again, so this is not a finding.
pub fn check_cached_copy(image: &Image) -> Result<()> {
    let parts = [image.manifests(), image.contents()].into_iter().flatten().flatten().chain([image.root.clone()]);
    let mut cached = parts.filter_map(|part| image.store().find(&part.digest));
    cached.try_for_each(|blob| image.store().read_with(&blob, |_| Ok(())))
}
