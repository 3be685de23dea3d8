//! Names of images in registries.

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use anyhow::{Error, Result};

use crate::net::redact;
use crate::support::digest::Digest;
use crate::support::error::{fail, failure};
use crate::support::text;

/// The limit is on the full name, which is what a lock must read back.
const LONGEST_NAME: usize = 255;

/// `registry/path`, spelled out in full: `nginx` is `docker.io/library/nginx`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub registry: String,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub repository: Repository,
    pub tag: Option<String>,
    pub digest: Option<Digest>,
}

impl Repository {
    /// A plain name that is already spelled out, as a lock's are. Compiling `oci-spec`'s grammar for these would be a large
    /// part of a cached build.
    fn plain(name: &str) -> Option<Self> {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
        let (registry, path) = name.split_once('/')?;
        let (host, port) = registry.split_once(':').unwrap_or((registry, "0"));
        let is_full = match registry {
            "docker.io" => path.contains('/'),
            "index.docker.io" => false,
            _ => registry == "localhost" || registry.contains(['.', ':']),
        };
        let is_plain = host.split(['.', '-']).chain(path.split(['/', '.', '-', '_'])).chain([port]).all(is_word);
        (is_full && is_plain && port.parse::<u16>().is_ok() && name.len() <= LONGEST_NAME)
            .then(|| Self { registry: registry.to_owned(), path: path.to_owned() })
    }

    /// `oci-spec` has the grammar and Docker Hub's defaults. Its grammar lacks IPv6 addresses, and it keeps a host's case.
    fn spell_out(name: &str) -> Option<Self> {
        let address = name.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (address, name) = match (address, name.split_once('/')) {
            (Some((address, rest)), _)
                if address.parse::<Ipv6Addr>().is_ok() && rest.starts_with([':', '/']) && rest.contains('/') =>
            {
                (Some(format!("[{}]", address.to_ascii_lowercase())), format!("localhost{rest}"))
            }
            (_, Some((host, path))) if host.contains(['.', ':']) => {
                (None, format!("{}/{path}", host.to_ascii_lowercase()))
            }
            _ => (None, name.to_owned()),
        };
        // With a tag of ours, a second one in the name cannot pass.
        let parsed: oci_spec::distribution::Reference = format!("{name}:tag").parse().ok()?;
        let registry =
            address.map_or(parsed.registry().to_owned(), |host| parsed.registry().replacen("localhost", &host, 1));
        let full = Self { registry, path: parsed.repository().to_owned() };
        // The grammar takes any first part for a host, but Docker Hub has no path in upper case.
        (full.to_string().len() <= LONGEST_NAME && !full.path.contains(char::is_uppercase)).then_some(full)
    }

    pub fn tagged(&self, tag: &str) -> Reference {
        Reference { repository: self.clone(), tag: Some(tag.to_owned()), digest: None }
    }

    pub fn at(&self, digest: Digest) -> Reference {
        Reference { repository: self.clone(), tag: None, digest: Some(digest) }
    }
}

impl Reference {
    pub fn pinned(&self, digest: Digest) -> Self {
        Self { digest: Some(digest), ..self.clone() }
    }

    /// Whether `other` is this image, or any of this repository's if no tag or digest is given.
    pub fn covers(&self, other: &Self) -> bool {
        self.repository == other.repository
            && (self.tag.is_none() || self.tag == other.tag)
            && (self.digest.is_none() || self.digest == other.digest)
    }

    /// The same name without a digest, and with the tag `latest` if it had neither.
    pub fn by_tag(&self) -> Option<Self> {
        let tag = self.tag.as_deref().or(self.digest.is_none().then_some("latest"))?;
        Some(self.repository.tagged(tag))
    }
}

pub fn check_tag(tag: &str) -> Result<()> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
    if tag.is_empty() || tag.len() > 128 || tag.starts_with(['.', '-']) || !tag.chars().all(allowed) {
        fail!(
            "`{tag}` is not a tag",
            hint = "use up to 128 letters, digits, `_`, `.` and `-`, not starting with `.` or `-`"
        );
    }
    Ok(())
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let bare = ["https://", "http://", "docker://"]
            .iter()
            .fold(written.trim(), |rest, scheme| rest.trim_start_matches(scheme));
        let bare = bare.trim_end_matches('/');
        let (named, digest) = match bare.split_once('@') {
            Some((_, rest)) if rest.contains('/') => {
                fail!("the name `{}` holds credentials", redact(bare), hint = "use `docker login` instead")
            }
            Some((named, digest)) => (named, Some(digest.parse()?)),
            None => (bare, None),
        };
        let (name, tag) = match named.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (named, None),
        };
        tag.map(check_tag).transpose()?;
        let repository = Repository::plain(name).or_else(|| Repository::spell_out(name)).ok_or_else(|| {
            failure!(
                "`{written}` is not an image name",
                hint = "write it as registry.example/path:tag, with the path in lower case"
            )
        })?;
        Ok(Self { repository, tag: tag.map(str::to_owned), digest })
    }
}

impl FromStr for Repository {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        match written.parse()? {
            Reference { repository, tag: None, digest: None } => Ok(repository),
            _ if !written.contains('/') => {
                fail!("`{written}` is no repository", hint = "add a path, as in registry.example/node")
            }
            Reference { repository, .. } => {
                fail!(
                    "`{written}` is a reference, with a tag or digest, where a repository belongs",
                    hint = "write `{repository}` and give tags with --tag"
                )
            }
        }
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.path)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

text::serde_as_string!(Repository);
text::serde_as_string!(Reference);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_names_out() {
        for (written, full) in [
            ("nginx:1.29", "docker.io/library/nginx:1.29"),
            ("Index.Docker.io/nginx", "docker.io/library/nginx"),
            ("kindest/node", "docker.io/kindest/node"),
            (" https://ghcr.io/acme/node/ ", "ghcr.io/acme/node"),
            ("127.0.0.1:5000/node:v1", "127.0.0.1:5000/node:v1"),
            ("[::1]:5000/node", "[::1]:5000/node"),
        ] {
            assert_eq!(written.parse::<Reference>().unwrap().to_string(), full);
        }
    }

    #[test]
    fn a_plain_name_is_read_as_the_grammar_reads_it() {
        let hosts = ["a", "a.b", "a-b.c", "a_b.c", "a..b", "a:1", "a:+1", "a:b", "A.b", "localhost", "docker.io"];
        let hosts = hosts.into_iter().chain(["index.docker.io", "docker.io:443", "127.0.0.1:5000", "a.b:", ""]);
        let long = "a".repeat(251);
        let paths = ["a", "a/b", "a.b/c-d_e", "a__b", "a._b", "a/", "-a", "A", "a:1", "é", "", &long];
        let names = Vec::from_iter(hosts.flat_map(|host| paths.map(|path| format!("{host}/{path}"))));
        let plain = Vec::from_iter(names.iter().filter(|name| Repository::plain(name).is_some()));
        for name in &plain {
            assert_eq!(Repository::plain(name), Repository::spell_out(name), "{name}");
        }
        for name in ["a.b/a", "docker.io/a/b", "localhost/a", "127.0.0.1:5000/a.b/c-d_e"] {
            assert!(plain.iter().any(|it| *it == name), "{name}");
        }
    }

    #[test]
    fn refuses_a_reference_as_a_repository() {
        assert!("ghcr.io/acme/node:v1".parse::<Repository>().unwrap_err().to_string().contains("--tag"));
        assert!(!"me:secret@ghcr.io/node".parse::<Reference>().unwrap_err().to_string().contains("secret"));
    }

    #[test]
    fn limits_the_length_of_the_full_name() {
        assert_eq!("a".repeat(237).parse::<Reference>().unwrap().to_string().len(), 255);
        for wrong in [&"a".repeat(238), "Kindest/node", "a:1:2", "[::1]/A", "[::1]a/b", "a.test/b/../c"] {
            assert!(wrong.parse::<Reference>().unwrap_err().to_string().contains("is not an image name"), "{wrong}");
        }
    }
}
