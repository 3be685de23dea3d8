//! The entries of a recipe's lists. `line` is where an entry was written, and is set by the loader, never by a user.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{PerArch, Source};
use crate::recipe::format::{self as text, Map};
use crate::support::digest::Checksum;

/// Exactly one of content, source, link and directory.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("x-rule" = "one-content"))]
pub struct File {
    /// The absolute path in the image.
    #[schemars(with = "text::ImagePath")]
    pub path: String,
    pub content: Option<String>,
    pub source: Option<PerArch<Source>>,
    /// The target of a symbolic link.
    #[serde(default)]
    #[schemars(with = "text::Name")]
    pub link: Option<String>,
    /// Makes an empty directory, or sets the mode and owner of one that exists.
    #[serde(default)]
    #[schemars(extend("const" = true))]
    pub directory: bool,
    /// "user" or "user:group", by name or by number. Without it, root.
    #[serde(default)]
    #[schemars(with = "text::Owner")]
    pub owner: Option<String>,
    #[serde(default)]
    #[schemars(with = "PerArch<text::Checksum>")]
    pub checksum: Option<PerArch<Checksum>>,
    /// In octal and quoted. Without it, "0755" for a program or script and "0644" for the rest.
    #[serde(default)]
    #[schemars(with = "text::Mode")]
    pub mode: Option<String>,
    /// Set by `extends`, never by a user.
    #[serde(default)]
    #[schemars(skip)]
    pub generation: u32,
    /// The paths within a directory that a child recipe removes. Set by `extends`, never by a user.
    #[serde(default)]
    #[schemars(skip)]
    pub without: Vec<String>,
    #[serde(default)]
    #[schemars(skip)]
    pub line: String,
}

/// An account with a group of its own name and a home directory, or additions to one that exists.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub struct User {
    #[schemars(with = "text::Account")]
    pub name: String,
    /// Without it, the first free one from 1000.
    #[schemars(with = "u32", range(max = 4_294_967_294_u32))]
    pub uid: Option<u32>,
    /// Groups to join, which must exist.
    #[schemars(with = "Vec<text::Account>")]
    pub groups: Vec<String>,
    /// Files of public keys that may log in, or the keys themselves.
    #[schemars(with = "Vec<text::SshKey>")]
    pub ssh_keys: Vec<String>,
    /// Without it, /home/NAME.
    #[schemars(with = "text::AccountPath")]
    pub home: Option<String>,
    /// Without it, /bin/bash.
    #[schemars(with = "text::AccountPath")]
    pub shell: Option<String>,
    #[schemars(skip)]
    pub line: String,
}

/// A change to a text file of the image: `replace` and `with`, or `append`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-rule" = "edit", "required" = ["path"]))]
pub struct Edit {
    #[schemars(with = "text::ImagePath")]
    pub path: String,
    /// Plain text, which must be in the file. Every occurrence is replaced.
    #[schemars(with = "String", length(min = 1))]
    pub replace: Option<String>,
    #[schemars(with = "String")]
    pub with: Option<String>,
    /// Lines to add at the end.
    #[schemars(with = "String", length(min = 1))]
    pub append: Option<String>,
    #[schemars(skip)]
    pub line: String,
}

/// Kubernetes objects that are applied once the cluster is up. Their images are preloaded.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-rule" = "manifest"))]
pub struct Manifest {
    pub source: Option<PerArch<Source>>,
    #[schemars(with = "String")]
    pub content: Option<String>,
    #[schemars(with = "PerArch<text::Checksum>")]
    pub checksum: Option<PerArch<Checksum>>,
    #[schemars(skip)]
    pub line: String,
}

/// A package of the repositories, as "name" or "name=version", or a .deb file.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Package {
    Named(#[schemars(with = "text::PackageVersion")] String),
    File(PackageFile),
}

/// Exactly one of path and url. Either may hold {arch}.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-rule" = "package-file"))]
pub struct PackageFile {
    #[schemars(with = "text::HostPath")]
    pub path: Option<String>,
    #[schemars(with = "text::Url")]
    pub url: Option<String>,
    #[schemars(with = "PerArch<text::Checksum>")]
    pub checksum: Option<PerArch<Checksum>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Mirror {
    Url(#[schemars(with = "text::Url")] String),
    Table(MirrorTable),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
pub struct MirrorTable {
    #[schemars(with = "text::Url")]
    pub url: String,
    /// Whether the URL's path is the whole root of the API. Without it, true if the path goes on after /v2/.
    #[schemars(with = "bool")]
    pub override_path: Option<bool>,
    /// A file of the CA certificates that sign the mirror's.
    #[schemars(with = "text::HostPath")]
    pub ca: Option<String>,
}

/// Pulled from its registry, unless it has an archive, or packages and files to be assembled from. With a manifest or a
/// list, all the images that the file names.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-rule" = "preload"))]
pub struct Preload {
    /// The name that pods use. May hold {kubernetes}.
    #[schemars(with = "text::PreloadName")]
    pub image: Option<String>,
    /// A file from `docker save`, or an OCI archive. May hold {arch}.
    #[schemars(with = "PerArch<text::HostPath>")]
    pub archive: Option<PerArch<String>>,
    /// The path or URL of Kubernetes objects, such as a rendered chart. They are not applied.
    #[schemars(with = "text::Location")]
    pub manifest: Option<String>,
    /// The path or URL of a file with one image on each line.
    #[schemars(with = "text::Location")]
    pub list: Option<String>,
    #[schemars(with = "Vec<text::Package>")]
    pub packages: Vec<String>,
    #[schemars(extend("x-rule" = "distinct-paths"))]
    pub files: Vec<File>,
    #[schemars(with = "Vec<text::Label>")]
    pub entrypoint: Vec<String>,
    #[schemars(with = "Vec<text::Label>")]
    pub cmd: Vec<String>,
    #[schemars(with = "Map<text::VariableName, text::Value>")]
    pub env: BTreeMap<String, String>,
    #[schemars(with = "text::Name")]
    pub user: String,
    #[schemars(with = "text::Name")]
    pub workdir: String,
    #[schemars(skip)]
    pub line: String,
}
