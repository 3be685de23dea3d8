//! Writes images to a repository: blobs, then manifests, then indexes, so that an interrupted push leaves no dangling
//! reference.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde::Serialize;

use super::client::{Access, Client, Refused};
use super::pull::claimed_digest;
use super::status::successful;
use super::{Registries, Unreadable, locked};
use crate::image::spec::Descriptor;
use crate::image::{Image, Repository};
use crate::net::Response;
use crate::support::digest::{Blob, Digest};
use crate::support::error::{self, fail};
use crate::support::parallel;

/// A repository that is being pushed to. It may be shared between threads, and sends no blob twice.
pub struct Destination {
    pub(super) client: Arc<Client>,
    /// Whether each blob is known to be there. The inner lock is held while the blob is checked or uploaded.
    present: Mutex<BTreeMap<Digest, Arc<Mutex<bool>>>>,
    transfers: Mutex<Transfers>,
}

#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Transfers {
    pub uploaded_blobs: u64,
    pub uploaded_bytes: u64,
    pub mounted_blobs: u64,
}

impl Registries {
    pub fn destination(&self, repository: &Repository) -> Destination {
        let (present, transfers) = Default::default();
        Destination { client: self.client(repository, Access::Push), present, transfers }
    }
}

impl Destination {
    pub fn repository(&self) -> &Repository {
        &self.client.repository
    }

    pub fn transfers(&self) -> Transfers {
        *locked(&self.transfers)
    }

    /// Fails if the registry refuses the login. `tags` are some of those that will be set.
    ///
    /// Only an upload shows the right to push, so one is opened and cancelled, but only if a missing tag proves that
    /// there is something to write.
    pub fn check_login(&self, tags: &[String]) -> Result<()> {
        let check = || {
            if tags.is_empty() {
                // A request for any name makes the registry check the login.
                return unless_forbidden(self.client.resolve("latest")).map(drop);
            }
            for tag in tags {
                match self.client.unless_absent(tag, self.client.resolve(tag)) {
                    Ok(Some(_)) => {}
                    Err(error) if !error::is::<Unreadable>(&error) => return Err(error),
                    _ => return self.client.try_upload(),
                }
            }
            Ok(())
        };
        check().with_context(|| format!("cannot push to {}", self.repository()))
    }

    /// What a tag points to, if it exists. The error is [`Unreadable`] if the registry will not say.
    pub fn resolve(&self, tag: &str) -> Result<Option<Digest>> {
        (self.client.unless_absent(tag, self.client.resolve(tag)))
            .with_context(|| format!("cannot look up {}", self.repository().tagged(tag)))
    }

    /// Sends a blob of the store, such as a layer whose image is not finished yet.
    pub fn push_blob(&self, blob: &Blob) -> Result<()> {
        self.ensure_blob(blob, None, || Ok(())).with_context(|| format!("cannot push to {}", self.repository()))
    }

    /// The blobs of an image that the repository lacks.
    pub fn missing(&self, image: &Image) -> Result<Vec<Blob>> {
        let look =
            |blob: &Descriptor| Ok((!unless_forbidden(self.client.has_blob(&blob.blob()))?).then(|| blob.blob()));
        Ok(parallel::map(&image.contents()?, look)?.into_iter().flatten().collect())
    }

    /// Sends all of an image under its digest alone, and touches no tag.
    pub fn push(&self, image: &Image) -> Result<()> {
        let push = || {
            if unless_forbidden(self.client.resolve(&image.root.digest.to_string()))?.is_some() {
                return Ok(());
            }
            let mut contents = image.contents()?;
            // The largest first, so that the small ones fill the time that it takes.
            contents.sort_by_key(|blob| std::cmp::Reverse(blob.size));
            let mut origins = image.names.iter().map(|name| &name.repository);
            let neighbour = origins.find(|origin| origin.registry == self.repository().registry);
            parallel::map(&contents, |blob| self.ensure_blob(&blob.blob(), neighbour, || image.blob(blob).map(drop)))?;

            let put = |manifest: &Descriptor| {
                image.blob(manifest)?;
                self.put_manifest(manifest, &manifest.digest.to_string()).map(drop)
            };
            let (indexes, manifests): (Vec<_>, Vec<_>) = image.manifests()?.into_iter().partition(Descriptor::is_index);
            parallel::map(&manifests, put)?;
            indexes.iter().try_for_each(put)
        };
        push().with_context(|| format!("cannot push to {}", self.repository()))
    }

    /// Points a tag at an image that has been pushed.
    pub fn tag(&self, image: &Image, tag: &str) -> Result<()> {
        image.blob(&image.root)?;
        self.put_tag(&image.root, tag).with_context(|| format!("cannot tag {}", self.repository().tagged(tag)))
    }

    pub(super) fn put_tag(&self, manifest: &Descriptor, tag: &str) -> Result<()> {
        match self.put_manifest(manifest, tag) {
            // If only the reply was lost, a registry with immutable tags refuses the repeat.
            Err(_) if self.client.resolve(tag).is_ok_and(|found| found == Some(manifest.digest)) => Ok(()),
            result => result.map(drop),
        }
    }

    /// Sends a manifest of the store, byte for byte.
    pub(super) fn put_manifest(&self, manifest: &Descriptor, name: &str) -> Result<Response> {
        let client = &self.client;
        let bytes = client.fetcher.store.read(&manifest.blob())?;
        let response = client.fetcher.net.retry(|| {
            let url = client.url(&format!("manifests/{name}"))?;
            let fill =
                |put: reqwest::RequestBuilder| put.header(CONTENT_TYPE, &manifest.media_type).body(bytes.clone());
            let response = client.send(Method::PUT, &url, fill)?;
            if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
                fail!(
                    "the registry takes no {}",
                    manifest.media_type,
                    hint = "a recipe's `image.media-types` chooses another"
                );
            }
            successful(response)
        })?;
        // A proxy's login page, reached by a redirect, says 200 too.
        let confirmed = match claimed_digest(&response) {
            Some(stored) => Some(stored),
            None => client.resolve(name)?,
        };
        if confirmed != Some(manifest.digest) {
            fail!(
                "the registry accepted the manifest {}, but does not hold those bytes",
                manifest.digest,
                hint = "check the proxy"
            );
        }
        Ok(response)
    }

    /// Makes sure that the repository has a blob. `fetch` brings it into the store, if it must be uploaded.
    fn ensure_blob(&self, blob: &Blob, neighbour: Option<&Repository>, fetch: impl Fn() -> Result<()>) -> Result<()> {
        let entry = Arc::clone(locked(&self.present).entry(blob.digest).or_default());
        let mut present = locked(&entry);
        if *present {
            return Ok(());
        }
        let client = &self.client;
        if !unless_forbidden(client.has_blob(blob))? {
            let from =
                neighbour.map(|repository| repository.path.clone()).or_else(|| client.known_repository(&blob.digest));
            let from = from.filter(|from| *from != client.repository.path);
            if from.map_or(Ok(false), |from| client.mount(blob, &from))? {
                locked(&self.transfers).mounted_blobs += 1;
            } else {
                fetch()?;
                let short = blob.digest.short();
                client.upload(blob, &format!("Uploading {short} to {}", client.repository))?;
                let mut transfers = locked(&self.transfers);
                transfers.uploaded_blobs += 1;
                transfers.uploaded_bytes += blob.size;
            }
        }
        client.remember_repository(&blob.digest);
        *present = true;
        Ok(())
    }
}

/// Takes a 403 for "absent", as Artifactory means it. That is safe for what a digest names: sending it again changes
/// nothing, and a real lack of rights shows when it is sent.
fn unless_forbidden<T: Default>(answer: Result<T>) -> Result<T> {
    answer.or_else(|error| if Refused::is_forbidden(&error) { Ok(T::default()) } else { Err(error) })
}
