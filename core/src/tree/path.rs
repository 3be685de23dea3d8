//! Paths inside an image: absolute, with single slashes and no `.` or `..`. The root is `/`.

use anyhow::{Result, bail};

pub const LONGEST_PATH: usize = 4096;
const DEEPEST_PATH: usize = 128;

/// Brings a name from an archive or a recipe into that form.
pub fn normalize(name: &str) -> Result<String> {
    let parts: Vec<&str> = components(name).collect();
    if name.len() > LONGEST_PATH || parts.len() > DEEPEST_PATH {
        let start: String = name.chars().take(60).collect();
        bail!("the path `{start}…` is past the limit of {LONGEST_PATH} bytes or {DEEPEST_PATH} levels");
    }
    if parts.contains(&"..") {
        bail!("the path `{name}` holds `..`, which could lead out of the image");
    }
    if name.contains('\0') {
        bail!("the path {name:?} holds a NUL byte");
    }
    Ok(format!("/{}", parts.join("/")))
}

pub fn components(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map(|(parent, _)| parent).filter(|parent| !parent.is_empty()).unwrap_or("/")
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A path as a recipe names the member of an archive.
pub fn relative(path: &str) -> &str {
    path.trim_start_matches('/')
}

pub fn join(directory: &str, name: &str) -> String {
    [directory.trim_end_matches('/'), "/", name.trim_start_matches('/')].concat()
}

/// The directories above a path, innermost first, without the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |directory| Some(parent(directory)))
        .take_while(|directory| *directory != "/")
}

pub fn is_at_or_below(file: &str, directory: &str) -> bool {
    file.strip_prefix(directory.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
