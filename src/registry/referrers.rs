//! Attaches a file to a manifest without changing it, as the OCI distribution specification 1.1 describes.

use anyhow::{Context, Result};
use oci_client::annotations::ORG_OPENCONTAINERS_IMAGE_TITLE as TITLE;
use oci_spec::image::MediaType;
use reqwest::Method;
use reqwest::header::ACCEPT;

use super::client::Refused;
use super::push::Destination;
use super::status::successful;
use crate::image::spec::{Annotations, Descriptor, Index, Manifest, MediaTypes};
use crate::support::digest::{Blob, Digest};
use crate::support::error;
use crate::support::files;

/// A kind of attached file. A manifest gets one of each kind.
pub struct Attachment {
    pub media_type: &'static str,
    pub file_name: &'static str,
}

impl Attachment {
    fn is_among(&self, referrers: &Index) -> bool {
        referrers.manifests.iter().any(|referrer| {
            referrer.artifact_type.as_deref() == Some(self.media_type)
                && referrer.annotations.get(TITLE).is_some_and(|title| title == self.file_name)
        })
    }
}

impl Destination {
    /// Attaches the stored blob that `content` returns, unless `subject` has such an attachment already.
    pub fn attach(&self, subject: &Descriptor, kind: &Attachment, content: impl Fn() -> Result<Blob>) -> Result<()> {
        let store = &self.client.fetcher.store;
        let fallback_tag = format!("sha256-{}", subject.digest.hex());
        let listed = self.referrers(subject)?;
        let fallback = || match self.client.unless_absent(&fallback_tag, self.client.manifest(&fallback_tag))? {
            // GitLab answers this tag with the subject itself: https://github.com/oras-project/oras/issues/2148
            Some(bytes) if Digest::of(&bytes) != subject.digest => {
                serde_json::from_slice(&bytes).with_context(|| format!("the tag {fallback_tag} is no index"))
            }
            _ => Ok(Index::new(MediaTypes::Oci, Vec::new())),
        };
        if kind.is_among(&listed.clone().map_or_else(fallback, Ok)?) {
            return Ok(());
        }

        let annotations = Annotations::from([(TITLE.to_owned(), kind.file_name.to_owned())]);
        let config = Descriptor::new(MediaType::EmptyJSON.as_ref(), store.put(b"{}")?);
        let file = Descriptor { annotations: annotations.clone(), ..Descriptor::new(kind.media_type, content()?) };
        self.push_blob(&config.blob())?;
        self.push_blob(&file.blob())?;
        let artifact_type = Some(kind.media_type.to_owned());
        let manifest = Manifest {
            artifact_type: artifact_type.clone(),
            subject: Some(Descriptor::new(&subject.media_type, subject.blob())),
            annotations: annotations.clone(),
            ..Manifest::new(MediaTypes::Oci, config, vec![file])
        };
        let referrer = Descriptor::of_document(store, MediaTypes::Oci.manifest(), &manifest)?;
        let reply = self.put_manifest(&referrer, &referrer.digest.to_string())?;
        if listed.is_some() || reply.header("oci-subject").is_some() {
            return Ok(());
        }

        // Read again, to leave another writer as little time as the protocol allows.
        let mut index = fallback()?;
        index.manifests.push(Descriptor { artifact_type, annotations, ..referrer });
        self.put_tag(&Descriptor::of_document(store, MediaTypes::Oci.index(), &index)?, &fallback_tag)
    }

    /// The first page of what refers to a manifest, or `None` if the registry has no referrers API.
    fn referrers(&self, subject: &Descriptor) -> Result<Option<Index>> {
        let client = &self.client;
        client.fetcher.net.retry(|| {
            let url = client.url(&format!("referrers/{}", subject.digest))?;
            let response = match client.send(Method::GET, &url, |get| get.header(ACCEPT, MediaTypes::Oci.index())) {
                // A gateway may refuse every path that it does not know.
                Err(error) if error::is::<Refused>(&error) => return Ok(None),
                response => response?,
            };
            if matches!(response.status().as_u16(), 400 | 401 | 403..=406 | 501) {
                return Ok(None);
            }
            Ok(serde_json::from_slice(&files::read_document(successful(response)?)?).ok())
        })
    }
}
