//! The node's own files, from `base/`.

use include_dir::{Dir, DirEntry, include_dir};

static BASE: Dir = include_dir!("$CARGO_MANIFEST_DIR/base");

pub const IPTABLES_WRAPPER: &str = include_str!("../base/iptables-wrapper");
pub const CONTAINERD_CONFIG: &str = include_str!("../base/containerd.toml");
pub const LAYOUT: &str = include_str!("../base/layout.toml");
/// Ours, and that of every upstream component.
pub const APACHE_LICENSE: &str = include_str!("../LICENSE");

pub fn manifest(name: &str) -> Option<&'static str> {
    BASE.get_file(format!("manifests/{name}.yaml"))?.contents_utf8()
}

/// Every file below one directory of `base/`, by its path in the image.
pub fn overlay(name: &str) -> Vec<(String, &'static [u8])> {
    let mut files = Vec::new();
    let mut pending: Vec<&DirEntry> = BASE.get_dir(name).into_iter().flat_map(Dir::entries).collect();
    while let Some(entry) = pending.pop() {
        pending.extend(entry.children());
        // A file manager or editor may leave hidden files in a checkout, and they must not change the digest.
        let path: String = entry.path().iter().skip(1).map(|part| format!("/{}", part.to_string_lossy())).collect();
        files.extend(entry.as_file().filter(|_| !path.contains("/.")).map(|file| (path, file.contents())));
    }
    files.sort();
    files
}
