//! The image's own apt sources. They name Debian by dated snapshots, so they never depend on the build host.

use anyhow::Result;

use crate::debian::archive::{Package, Repository, snapshot_url};
use crate::debian::control::Paragraph;
use crate::debian::deb::Deb;
use crate::net::redact;
use crate::support::digest::Digest;
use crate::support::lossless;
use crate::tree::{Entry, File, Tree};

const DIRECTORY: &str = "/etc/apt/sources.list.d";
const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A base image keeps its own sources for Debian.
pub fn write(tree: &mut Tree, debs: &[Deb], repositories: &[Repository], with_debian: bool) -> Result<()> {
    let packages: Vec<&Package> = debs.iter().filter_map(|deb| deb.package.as_ref()).collect();
    let latest = packages.iter().filter_map(|package| package.snapshot.as_deref()).max();
    let mut debian = Vec::new();
    for repository in repositories {
        let mut source = Paragraph::default();
        source.set("Types", "deb");
        match latest {
            _ if !repository.is_debian() => source.set("URIs", &redact(&repository.url)),
            Some(time) if with_debian => source.set("URIs", &snapshot_url(&repository.url, time)),
            _ => continue,
        }
        source.set("Suites", &repository.suite);
        if !repository.is_flat() {
            source.set("Components", &repository.components.join(" "));
        }
        source.set("Signed-By", &keyring(tree, repository)?);
        // Text from a recipe cannot start a field of its own.
        source.0.iter_mut().for_each(|(_, value)| *value = value.replace(['\n', '\r'], " "));
        if repository.is_debian() {
            source.set("Check-Valid-Until", "no");
            debian.push(source.to_string());
        } else {
            // Named by content, so that an image built on this one adds to the sources and repeats none.
            let text = source.to_string();
            tree.write(&format!("{DIRECTORY}/{}.sources", name_of(&Digest::of(text.as_bytes()))), text, 0o644)?;
        }
    }
    if debian.is_empty() {
        Ok(())
    } else {
        tree.write(&format!("{DIRECTORY}/debian.sources"), debian.join("\n"), 0o644)
    }
}

fn name_of(content: &Digest) -> String {
    format!("nodesmith-{:.12}", content.hex())
}

/// Installs a repository's key, and returns its path.
fn keyring(tree: &mut Tree, repository: &Repository) -> Result<String> {
    let Some(key) = repository.key else { return Ok(DEBIAN_KEYRING.to_owned()) };
    // apt goes by the extension.
    let is_armored = lossless::decode(&tree.store().read(&key)?).contains("-----BEGIN PGP");
    let path = format!("/etc/apt/keyrings/{}.{}", name_of(&key.digest), if is_armored { "asc" } else { "gpg" });
    tree.insert(&path, Entry::file(File::data(key), 0o644))?;
    Ok(path)
}
