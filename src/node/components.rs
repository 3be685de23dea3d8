//! Installs the components' programs and licences.

use anyhow::Result;

use crate::components::{self, Layer, Licence};
use crate::kubernetes::upstream::url_template;
use crate::parts;
use crate::plan::description::{Component, Input};
use crate::plan::{Description, Inputs, Placed};
use crate::support::platform::Platform;
use crate::support::{parallel, text};
use crate::tree::{Entry, File, Listing, Tree, path, pattern};

const LICENSES: &str = "/LICENSES";

/// The files that each component adds, with their layer.
pub fn open(inputs: Inputs, description: &Description) -> Result<Vec<(Layer, Listing)>> {
    let components: Vec<(&String, &Component)> = description.components.iter().collect();
    parallel::map(&components, |&(name, component)| {
        let tree = inputs.component_tree(name, component)?;
        let known = components::get(name)?;
        let programs = inputs.programs(name, component, &tree)?;
        let mut files: Listing = programs
            .into_iter()
            .map(|(program, file)| (path::join(&known.directory, program), Entry::file(file, 0o755)))
            .collect();
        let licenses = licenses(known, component, &tree, inputs.platform)?.into_iter();
        files.extend(
            licenses.map(|(within, file)| {
                (format!("{LICENSES}/{name}/{within}"), Entry::file(File::data(file.blob), 0o644))
            }),
        );
        Ok((known.layer, files))
    })
}

/// Drops the programs that the recipe's files replace, whose bytes would otherwise stay in a lower layer. Returns the
/// description with a record of those, and of the programs that the recipe removes.
pub fn leave_out_replaced(
    components: &mut [(Layer, Listing)],
    description: &Description,
    tree: &Tree,
    files: &Placed,
) -> Description {
    let written = files.iter().filter(|(_, entry, _)| !entry.is_directory()).filter_map(|(path, ..)| tree.locate(path));
    let written = std::collections::BTreeSet::from_iter(written);
    let is_replaced = |path: &str| tree.locate(path).is_some_and(|real| written.contains(&real));
    components.iter_mut().for_each(|(_, listing)| listing.retain(|(path, _)| !is_replaced(path)));

    let mut description = description.clone();
    for (name, component) in description.components.iter_mut().chain(&mut description.base.components) {
        let Ok(known) = components::get(name) else { continue };
        let is_gone = |program: &&String| {
            let path = path::join(&known.directory, program);
            let is_removed = description.remove.paths.iter().any(|removed| pattern::covers(removed, &path));
            is_removed || is_replaced(&path) || component.replaced.contains(program)
        };
        component.replaced = component.programs.iter().filter(is_gone).cloned().collect();
    }
    description
}

pub fn install(tree: &mut Tree, components: &[(Layer, Listing)], wanted: Layer) -> Result<()> {
    let mut files = components.iter().filter(|(layer, _)| *layer == wanted).flat_map(|(_, files)| files);
    files.try_for_each(|(path, entry)| tree.insert(path, entry.clone()))
}

/// The licence files in a component's source, by their path below the component's own directory.
fn licenses(
    known: &'static components::Component,
    component: &Component,
    tree: &Tree,
    platform: Platform,
) -> Result<Vec<(String, File)>> {
    let name = known.name;
    let within = |file: &str| match &component.source.input {
        Input::Image(_) => file.strip_prefix(&format!("{LICENSES}/{name}/")).map(str::to_owned),
        Input::Deb(package) => {
            (file == format!("/usr/share/doc/{}/copyright", package.name)).then(|| "copyright".to_owned())
        }
        _ => match file.split_once(&format!("{LICENSES}/")) {
            Some((_, below)) => Some(below.to_owned()),
            None => ["LICENSE", "COPYING", "NOTICE"]
                .iter()
                .any(|start| path::name(file).starts_with(start))
                .then(|| path::relative(file).to_owned()),
        },
    };
    let mut found: Vec<(String, File)> =
        tree.iter().filter_map(|(path, entry)| Some((within(path)?, *entry.as_file()?))).collect();
    // Most of upstream's archives hold none. Nothing is known of the licence of any other build.
    if let Some(Licence::Apache2) =
        known.licence.filter(|_| found.is_empty() && is_upstream(known, component, platform))
    {
        found.push(("LICENSE".to_owned(), File::from_stream(tree.store(), parts::APACHE_LICENSE.as_bytes())?));
    }
    Ok(found)
}

fn is_upstream(known: &'static components::Component, component: &Component, platform: Platform) -> bool {
    let (Input::Url { url, .. }, Some(version)) = (&component.source.input, &component.version) else { return false };
    let values = [("arch", Some(platform.arch())), ("version", Some(version))];
    url_template(known, version).is_some_and(|template| text::fill(template, &values).is_ok_and(|own| own == *url))
}
