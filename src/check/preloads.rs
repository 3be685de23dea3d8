//! Every image that the node needs is preloaded, whole, and for its architecture.

use anyhow::Result;

use super::Finding;
use super::integrity::check_cached_copy;
use super::node::Node;
use super::pods::{self, Need};
use super::preload_files::{self, OTHER_SOURCE};
use crate::facts::{Facts, Layout};
use crate::image::spec::Descriptor;
use crate::image::{Image, Reference, Variant, layer};
use crate::support::platform::Platform;
use crate::support::{parallel, text};
use crate::tree::Tree;

/// Where `kind build node-image` leaves the names of its images.
const CONTAINERD_DATABASE: &str = "/var/lib/containerd/io.containerd.metadata.v1.bolt/meta.db";

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    let damaged =
        |layout: &Layout| Some(Finding::new("damaged-preload", &layout.directory, layout.images.as_ref().err()?));
    let (images, unreadable) = (readable(&node.facts), node.facts.preloads.iter().filter_map(damaged).collect());
    let (needs, untold) = pods::needs(node)?;
    let inside = parallel::map(&images, |(directory, image)| check_image(directory, image, node.platform, &needs))?;
    Ok([unreadable, untold, inside.concat(), unmet(node.tree, &images, needs)].concat())
}

/// The findings for those of `needs` that are not preloaded.
pub fn missing(node: &Node, needs: Vec<Need>) -> Vec<Finding> {
    unmet(node.tree, &readable(&node.facts), needs)
}

/// An image, and the directory of its layout.
type Preload<'a> = (&'a str, Image);

fn readable(facts: &Facts) -> Vec<Preload<'_>> {
    let images = |layout: &'_ Layout| layout.images.iter().flatten().cloned().collect::<Vec<_>>();
    facts
        .preloads
        .iter()
        .flat_map(|layout| images(layout).into_iter().map(|image| (layout.directory.as_str(), image)))
        .collect()
}

fn unmet(tree: &Tree, images: &[Preload], mut needs: Vec<Need>) -> Vec<Finding> {
    needs.retain(|need| !images.iter().any(|(_, image)| need.is_met_by(image)));
    if !tree.exists(CONTAINERD_DATABASE) {
        return needs.into_iter().map(Need::unmet).collect();
    }
    let unchecked = |rule| {
        let names = text::list(needs.iter().filter(|need| need.rule == rule).map(|need| &need.name));
        let cause = format!("images in containerd's own database cannot be listed or opened; the node needs {names}");
        let finding = Finding::new(rule, CONTAINERD_DATABASE, cause).unchecked("boot the image with `nodesmith test`");
        (!names.is_empty()).then_some(finding)
    };
    ["missing-image", "missing-pause"].into_iter().filter_map(unchecked).collect()
}

fn check_image(directory: &str, image: &Image, platform: Platform, needs: &[Need]) -> Result<Vec<Finding>> {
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
        let needs = needs.iter().filter(|need| need.is_met_by(image)).collect();
        let preload = preload_files::Preload { image, variant: &variant, platform, name, needs };
        let found = match preload_files::check(&preload) {
            Ok(found) => found,
            Err(error) if has_other_diff_ids(image, &variant) => return Err(error),
            // containerd unpacks more than we do, such as sparse files and hard links into a lower layer.
            Err(error) => {
                check_cached_copy(image)?;
                let cause = format!("the files of {label} could not be checked: {error:#}");
                let finding = Finding::new("damaged-preload", directory, cause).warning_if(true);
                return Ok(vec![finding.with_fix("run a pod of it, to see whether containerd can unpack it")]);
            }
        };
        Ok(found
            .into_iter()
            .map(|finding| Finding { path: format!("{} in {label}", finding.path), ..finding })
            .collect())
    };
    findings().or_else(|error| {
        check_cached_copy(image)?;
        Ok(vec![Finding::new("damaged-preload", directory, format!("{label}: {error:#}"))])
    })
}

fn has_other_diff_ids(image: &Image, variant: &Variant) -> bool {
    let diff_id = |descriptor| Ok(layer::unpack(image.store(), &image.blob(descriptor)?)?.diff_id);
    let found: Result<Vec<_>> = variant.manifest.layers.iter().map(diff_id).collect();
    found.is_ok_and(|found| found != variant.config.rootfs.diff_ids)
}
