//! The system's trusted certificates, laid out as update-ca-certificates(8) does.

use anyhow::Result;

use super::subject_hash::subject_hash;
use crate::support::error::{fail, failure};
use crate::support::pem::{decode, encode};
use crate::tree::{Kind, Tree, path};

const SHIPPED: &str = "/usr/share/ca-certificates";
const LOCAL: &str = "/usr/local/share/ca-certificates";
const CERTS: &str = "/etc/ssl/certs";
const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const CHOICES: &str = "/etc/ca-certificates.conf";

/// Trusts the certificates of `ca-certificates`, and those that other packages put among the local ones. Each
/// package is its name and its files.
pub fn enable_shipped(tree: &mut Tree, packages: &[(&str, &Tree)]) -> Result<()> {
    let mut choices = tree.read_lines(CHOICES)?;
    let mut paths = Vec::new();
    let in_directory = |files: &Tree, directory: &str| -> Vec<String> {
        let paths = files.below(directory).map(|(path, _)| path.to_owned());
        paths.filter(|path| path.ends_with(".crt") && tree.file(path).is_some()).collect()
    };
    for path in packages
        .iter()
        .filter(|(name, _)| *name == "ca-certificates")
        .flat_map(|(_, files)| in_directory(files, SHIPPED))
    {
        let choice = path.trim_start_matches(SHIPPED).trim_start_matches('/').to_owned();
        if !choices.iter().any(|line| line.trim_start_matches('!') == choice) {
            choices.push(choice);
            paths.push(path);
        }
    }
    let has_new_choices = !paths.is_empty();
    paths.extend(packages.iter().flat_map(|(_, files)| in_directory(files, LOCAL)));
    if has_new_choices {
        tree.write_lines(CHOICES, &choices)?;
    }
    add(tree, &paths)
}

/// Trusts each certificate in a PEM text, under a file name made from `name`.
pub fn trust(tree: &mut Tree, name: &str, pem: &str) -> Result<()> {
    let certificates =
        decode(pem).ok().filter(|found| !found.is_empty() && found.iter().all(|der| subject_hash(der).is_some()));
    let certificates = certificates
        .ok_or_else(|| failure!("{name} is not a PEM certificate", hint = "convert it with `openssl x509`"))?;
    let stem = path::name(name).trim_end_matches(".pem").trim_end_matches(".crt");
    let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    let mut paths = Vec::new();
    // A file for each, because OpenSSL's directory lookup reads only a file's first.
    for text in certificates.iter().map(|der| encode(der)) {
        let blob = tree.store().put(text.as_bytes())?;
        let is_free = |stem: &String| {
            let taken = [format!("{LOCAL}/{stem}.crt"), format!("{CERTS}/{stem}.pem")];
            taken.iter().all(|path| tree.file(path).is_none_or(|file| file.blob == blob))
        };
        let mut stems = [stem.clone()].into_iter().chain((2..1000).map(|number| format!("{stem}-{number}")));
        let Some(stem) = stems.find(is_free) else { fail!("{name} holds too many certificates", hint = "split it") };
        let path = format!("{LOCAL}/{stem}.crt");
        tree.write(&path, text, 0o644)?;
        paths.push(path);
    }
    add(tree, &paths)
}

/// Appends files to the bundle, and links each by its name and by the hash of its subject.
fn add(tree: &mut Tree, paths: &[String]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let mut bundle = tree.read_text(BUNDLE)?.unwrap_or_default();
    let before = bundle.clone();
    for path in paths {
        let text = tree.read_text(path)?.unwrap_or_default();
        if !before.contains(text.trim_end()) {
            bundle.extend([if bundle.is_empty() || bundle.ends_with('\n') { "" } else { "\n" }, text.trim_end(), "\n"]);
        }
        let stem = path::name(path).trim_end_matches(".crt").replace([' ', ','], "_").replace(['(', ')'], "=");
        let name = format!("{stem}.pem");
        tree.symlink(&path::join(CERTS, &name), path)?;
        let Some(hash) = decode(&text).ok().and_then(|found| subject_hash(found.first()?)) else { continue };
        let is_free = |link: &String| tree.entry(link).is_none_or(|it| it.kind == Kind::Symlink(name.clone()));
        if let Some(link) = (0..u16::MAX).map(|number| format!("{CERTS}/{hash:08x}.{number}")).find(is_free) {
            tree.symlink(&link, &name)?;
        }
    }
    tree.write_text(BUNDLE, &bundle)
}
