//! The documents that we write. docs/architecture.md says why they are not `oci-spec`'s types.

use std::collections::BTreeMap;

use anyhow::Result;
use oci_client::manifest::{IMAGE_DOCKER_CONFIG_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE};
use oci_spec::image::{MediaType, SCHEMA_VERSION};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::store::Store;
use crate::support::digest::{Blob, Digest};
use crate::support::platform::Platform;

pub type Annotations = BTreeMap<String, String>;

/// A family of media types. Some registries refuse an image that mixes the two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MediaTypes {
    #[default]
    Oci,
    Docker,
}

impl MediaTypes {
    pub const ALL: [Self; 2] = [Self::Oci, Self::Docker];

    pub fn index(self) -> &'static str {
        match self {
            Self::Oci => MediaType::ImageIndex.as_ref(),
            Self::Docker => IMAGE_MANIFEST_LIST_MEDIA_TYPE,
        }
    }

    pub fn manifest(self) -> &'static str {
        match self {
            Self::Oci => MediaType::ImageManifest.as_ref(),
            Self::Docker => IMAGE_MANIFEST_MEDIA_TYPE,
        }
    }

    pub fn config(self) -> &'static str {
        match self {
            Self::Oci => MediaType::ImageConfig.as_ref(),
            Self::Docker => IMAGE_DOCKER_CONFIG_MEDIA_TYPE,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<PlatformSpec>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

impl Descriptor {
    pub fn new(media_type: &str, blob: Blob) -> Self {
        let (digest, size) = (blob.digest, blob.size);
        Self {
            media_type: media_type.to_owned(),
            digest,
            size,
            platform: None,
            artifact_type: None,
            annotations: Annotations::new(),
        }
    }

    /// Serialises a document, once, into the store.
    pub fn of_document(store: &Store, media_type: &str, document: &impl Serialize) -> Result<Self> {
        Ok(Self::new(media_type, store.put(&serde_json::to_vec(document)?)?))
    }

    pub fn blob(&self) -> Blob {
        Blob { digest: self.digest, size: self.size }
    }

    pub fn is_index(&self) -> bool {
        MediaTypes::ALL.iter().any(|family| family.index() == self.media_type)
    }

    pub fn is_manifest(&self) -> bool {
        MediaTypes::ALL.iter().any(|family| family.manifest() == self.media_type)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlatformSpec {
    #[serde(default)]
    pub architecture: String,
    #[serde(default)]
    pub os: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
}

impl PlatformSpec {
    /// `None` for another operating system, an unknown architecture, or the `unknown/unknown` of an attestation.
    pub fn known(&self) -> Option<Platform> {
        Platform::all().find(|platform| self.os == "linux" && platform.arch() == self.architecture)
    }

    /// Whether this is the platform itself, and not a variant that needs a newer processor, such as `amd64/v3`.
    pub fn is_exactly(&self, platform: Platform) -> bool {
        self.known() == Some(platform) && self.variant.as_deref().is_none_or(|variant| platform.is_baseline(variant))
    }
}

impl From<Platform> for PlatformSpec {
    fn from(platform: Platform) -> Self {
        Self { architecture: platform.arch().to_owned(), os: "linux".to_owned(), variant: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    pub schema_version: u32,
    #[serde(default)]
    pub media_type: String,
    #[serde(deserialize_with = "null_as_empty")]
    pub manifests: Vec<Descriptor>,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

impl Index {
    pub fn new(family: MediaTypes, manifests: Vec<Descriptor>) -> Self {
        Self {
            schema_version: SCHEMA_VERSION,
            media_type: family.index().to_owned(),
            manifests,
            annotations: Annotations::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub schema_version: u32,
    #[serde(default)]
    pub media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    pub config: Descriptor,
    #[serde(deserialize_with = "null_as_empty")]
    pub layers: Vec<Descriptor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Descriptor>,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

impl Manifest {
    pub fn new(family: MediaTypes, config: Descriptor, layers: Vec<Descriptor>) -> Self {
        let media_type = family.manifest().to_owned();
        Self {
            schema_version: SCHEMA_VERSION,
            media_type,
            artifact_type: None,
            config,
            layers,
            subject: None,
            annotations: Annotations::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    #[serde(flatten)]
    pub platform: PlatformSpec,
    #[serde(default, deserialize_with = "null_as_empty", rename = "config")]
    pub container: Container,
    pub rootfs: RootFs,
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<History>,
}

/// How a container of the image is run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Container {
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub cmd: Vec<String>,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "String::is_empty")]
    pub working_dir: String,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Annotations,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "String::is_empty")]
    pub stop_signal: String,
    /// What a base image sets and we only pass on, such as its volumes.
    #[serde(flatten)]
    pub other: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RootFs {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub diff_ids: Vec<Digest>,
}

impl Default for RootFs {
    fn default() -> Self {
        Self { kind: "layers".to_owned(), diff_ids: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub empty_layer: bool,
}

/// Go writes `null` for an empty list or map.
fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
