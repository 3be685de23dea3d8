//! The mirrors of Debian that the host's own apt uses.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::{DEBIAN, SECURITY};
use crate::debian::control::{self, Paragraph};
use crate::support::files;

pub static HOST: LazyLock<Vec<HostMirror>> = LazyLock::new(|| {
    let config = env::var_os("APT_CONFIG").and_then(|path| files::read_text(Path::new(&path)).ok());
    mirrors(&directory(&config.unwrap_or_default()))
});

/// A source that looks like Debian's. Only a signature can tell: Yarn's and Slack's look the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostMirror {
    pub archive: &'static str,
    pub url: String,
    /// One that the host reads from it.
    pub suite: String,
    /// The host's apt is told that this mirror may lag past its `Valid-Until`.
    pub may_be_stale: bool,
}

/// apt's configuration directory, which `Dir` and `Dir::Etc` can move.
fn directory(config: &str) -> PathBuf {
    let setting = |name: &str| {
        let mut settings = config.lines().rev().filter_map(|line| line.split_once('"'));
        settings.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?.1.split('"').next()
    };
    Path::new(setting("Dir").unwrap_or("/")).join(setting("Dir::Etc").unwrap_or("etc/apt"))
}

/// Reads apt's configuration directory. What is missing or malformed there names no mirror.
pub fn mirrors(apt: &Path) -> Vec<HostMirror> {
    let texts = |name: &str| {
        let parts = fs_err::read_dir(apt.join(format!("{name}.d"))).into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = parts.map(|entry| entry.path()).chain([apt.join(name)]).collect();
        paths.sort();
        paths.into_iter().filter_map(|path| Some((files::read_text(&path).ok()?, path)))
    };
    let never_checks = texts("apt.conf").any(|(text, _)| {
        let setting = |line: &str| line.trim().strip_prefix("Acquire::Check-Valid-Until").is_some_and(is_off);
        text.lines().any(setting)
    });
    let sources = texts("sources.list").flat_map(|(text, path)| match path.extension().and_then(|end| end.to_str()) {
        Some("list") => text.lines().filter_map(one_line_source).collect(),
        Some("sources") => control::paragraphs(text.as_bytes()).map_while(Result::ok).collect(),
        _ => Vec::new(),
    });
    sources.flat_map(|source| mirrors_of(&source, never_checks)).collect()
}

fn is_off(value: &str) -> bool {
    matches!(value.trim_matches([' ', '\t', '"', ';']), "no" | "false" | "0")
}

/// Brings `deb [option=value] URI SUITE COMPONENT...` into the form of a `.sources` file.
fn one_line_source(line: &str) -> Option<Paragraph> {
    let (kind, rest) = line.split('#').next()?.trim().split_once([' ', '\t'])?;
    let (options, rest) = rest.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')).unwrap_or(("", rest));
    let mut source = Paragraph::default();
    for (name, value) in options.split_whitespace().filter_map(|option| option.split_once('=')) {
        source.set(name, value);
    }
    let mut words = rest.split_whitespace();
    source.set("Types", kind);
    source.set("URIs", words.next()?);
    source.set("Suites", words.next()?);
    source.set("Components", &words.collect::<Vec<_>>().join(" "));
    Some(source)
}

fn mirrors_of(source: &Paragraph, never_checks: bool) -> Vec<HostMirror> {
    let words = |field: &str| source.get(field).split_whitespace();
    if is_off(source.get("Enabled")) || !words("Types").any(|kind| kind == "deb") {
        return Vec::new();
    }
    // Vendors end their URLs in `/debian` too, but most have a key or components of their own.
    let is_debians = |url: &String| match source.get("Signed-By") {
        "" => url.ends_with("/debian") || url.ends_with("/debian-security"),
        key => key.contains("debian-archive"),
    };
    let archive = if words("Suites").any(|suite| suite.ends_with("-security")) { SECURITY } else { DEBIAN };
    let may_be_stale = never_checks || is_off(source.get("Check-Valid-Until"));
    let suite = words("Suites").next().unwrap_or_default();
    (words("URIs").flat_map(urls))
        .filter(|url| url.starts_with("http") && is_debians(url) && words("Components").any(|name| name == "main"))
        .map(|url| HostMirror { archive, url, suite: suite.to_owned(), may_be_stale })
        .collect()
}

/// Debian's cloud images name their mirrors through a list in a file.
fn urls(uri: &str) -> Vec<String> {
    let list = uri.strip_prefix("mirror+file:").and_then(|path| files::read_text(Path::new(path)).ok());
    let lines = list.as_deref().unwrap_or(uri).lines();
    lines.filter_map(|line| line.split_whitespace().next()).map(|url| url.trim_end_matches('/').to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apts_own_settings_move_its_directory() {
        assert_eq!(directory(""), Path::new("/etc/apt"));
        assert_eq!(directory("Dir \"/root\";\n// Dir \"/old\";"), Path::new("/root/etc/apt"));
        assert_eq!(directory("Dir \"/root\";\ndir::etc \"/apt\";"), Path::new("/apt"));
    }

    #[test]
    fn finds_debians_mirrors_in_both_formats_and_no_vendors() {
        let apt = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| files::replace(&apt.path().join(name), text.as_bytes()).unwrap();
        write(
            "sources.list",
            "# deb http://comment.example/debian trixie main\n\
             deb [arch=amd64 check-valid-until=no] http://one.example/debian/ trixie main contrib\n\
             deb-src http://source.example/debian trixie main\n\
             deb http://other.example/ubuntu noble main\n\
             deb [signed-by=/etc/apt/keyrings/vendor.asc] http://vendor.example/debian trixie main\n\
             deb http://vendor.example/linux/debian trixie stable\n",
        );
        write("list", "http://two.example/safe\tpriority:1\n");
        let two = format!(
            "Types: deb deb-src\nURIs: mirror+file:{}/list\nSuites: trixie-security\nComponents: main\n\
             Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg\n\n\
             Types: deb\nEnabled: no\nURIs: http://off.example/debian\nSuites: trixie\nComponents: main\n",
            apt.path().display()
        );
        write("sources.list.d/debian.sources", &two);
        write("sources.list.d/old.list.save", "deb http://saved.example/debian trixie main\n");
        let mirror = |archive, url: &str, suite: &str, may_be_stale| HostMirror {
            archive,
            url: url.to_owned(),
            suite: suite.to_owned(),
            may_be_stale,
        };
        assert_eq!(
            mirrors(apt.path()),
            [
                mirror(DEBIAN, "http://one.example/debian", "trixie", true),
                mirror(SECURITY, "http://two.example/safe", "trixie-security", false)
            ]
        );

        write("apt.conf.d/99stale", "Acquire::Check-Valid-Until \"false\";\n");
        assert!(mirrors(apt.path()).iter().all(|mirror| mirror.may_be_stale));
    }
}
