//! The distribution protocol, as strict as the strictest registries.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Quirks;
use crate::support::digest as digest_of;
use crate::support::server::{Reply, Request};

/// What becomes of a blob that is sent in pieces.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Chunks {
    /// Up to 4 MiB each, as on GHCR.
    #[default]
    Kept,
    /// As on Google's Artifact Registry.
    SecondRefused,
    /// 201 and a range that does not move, as on ECR.
    StuckRange,
    /// Success is reported, but only the last is stored.
    LastKept,
}

#[derive(Clone, Default)]
pub struct Repository {
    pub blobs: BTreeMap<String, Vec<u8>>,
    /// Media type and bytes, by digest.
    pub manifests: BTreeMap<String, (String, Vec<u8>)>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Default)]
pub struct Storage {
    pub repositories: BTreeMap<String, Repository>,
    uploads: Vec<Vec<Vec<u8>>>,
}

impl Storage {
    pub fn repository(&mut self, name: &str) -> &mut Repository {
        self.repositories.entry(name.to_owned()).or_default()
    }

    pub fn answer(&mut self, quirks: &Quirks, request: &Request, name: &str, kind: &str, id: &str) -> Reply {
        match (&*request.method, kind) {
            ("POST", "blobs/uploads") => self.begin_upload(request, name),
            (_, "blobs/uploads") => self.continue_upload(quirks, request, name, id.parse().unwrap()),
            ("GET" | "HEAD", "blobs") => self.repository(name).get_blob(request, id),
            ("GET" | "HEAD", "manifests") => self.repository(name).get_manifest(request, id),
            ("PUT", "manifests") => self.repository(name).put_manifest(quirks, request, id),
            ("GET", "referrers") if quirks.referrers_api => self.repository(name).referrers(id),
            ("GET", "tags") => self.repository(name).list_tags(request, name),
            _ => Reply::new(404).body("404 page not found"),
        }
    }

    fn begin_upload(&mut self, request: &Request, name: &str) -> Reply {
        if request.header("content-length").is_none() {
            return Reply::new(411);
        }
        if let (Some(digest), Some(from)) = (request.parameter("mount"), request.parameter("from"))
            && let Some(blob) = self.repository(&from).blobs.get(&digest).cloned()
        {
            self.repository(name).blobs.insert(digest, blob);
            return Reply::new(201);
        }
        self.uploads.push(Vec::new());
        self.upload_status(202, name, self.uploads.len() - 1)
    }

    fn upload_status(&self, status: u16, name: &str, id: usize) -> Reply {
        let received: usize = self.uploads[id].iter().map(Vec::len).sum();
        Reply::new(status)
            .header("location", format!("/v2/{name}/blobs/uploads/{id}?state=a%2Fb"))
            .header("range", format!("0-{}", received.saturating_sub(1)))
    }

    fn continue_upload(&mut self, quirks: &Quirks, request: &Request, name: &str, id: usize) -> Reply {
        if !request.target.contains("state=a%2Fb") {
            return Reply::error(404, "BLOB_UPLOAD_UNKNOWN", "the location was altered");
        }
        let chunks = &mut self.uploads[id];
        let received: usize = chunks.iter().map(Vec::len).sum();
        let range = format!("{received}-{}", (received + request.body.len()).saturating_sub(1));
        match (&*request.method, quirks.chunks) {
            ("GET", _) => self.upload_status(204, name, id),
            ("DELETE", _) => Reply::new(204),
            ("PATCH", Chunks::SecondRefused) if received > 0 => Reply::new(405),
            ("PATCH", Chunks::StuckRange) if received > 0 => self.upload_status(201, name, id),
            ("PATCH", _) if request.body.len() > 4 << 20 || request.header("content-range") != Some(&range) => {
                Reply::new(416)
            }
            ("PATCH", _) => {
                chunks.push(request.body.clone());
                self.upload_status(202, name, id)
            }
            _ => {
                let whole = [chunks.concat(), request.body.clone()].concat();
                let digest = digest_of(&whole);
                if request.parameter("digest").as_ref() != Some(&digest) {
                    return Reply::error(400, "DIGEST_INVALID", "the content has another digest");
                }
                let kept = chunks.pop().filter(|_| quirks.chunks == Chunks::LastKept).unwrap_or(whole);
                self.repository(name).blobs.insert(digest, kept);
                Reply::new(201)
            }
        }
    }
}

impl Repository {
    pub fn manifest(&self, name: &str) -> Option<&(String, Vec<u8>)> {
        self.manifests.get(self.tags.get(name).map_or(name, String::as_str))
    }

    fn get_blob(&self, request: &Request, digest: &str) -> Reply {
        let Some(blob) = self.blobs.get(digest) else { return Reply::error(404, "BLOB_UNKNOWN", "no such blob") };
        Reply::new(200).body(&blob[..]).part_for(request)
    }

    fn get_manifest(&self, request: &Request, name: &str) -> Reply {
        let accepted = request.header("accept").unwrap_or_default();
        match self.manifest(name).filter(|(media_type, _)| accepted.contains(media_type)) {
            Some((media_type, bytes)) => Reply::new(200)
                .header("content-type", media_type)
                .header("docker-content-digest", digest_of(bytes))
                .body(&bytes[..]),
            None => Reply::error(404, "MANIFEST_UNKNOWN", "no such manifest"),
        }
    }

    /// Two to a page, in the form of the specification's "Listing Tags".
    fn list_tags(&self, request: &Request, name: &str) -> Reply {
        if self.tags.is_empty() {
            return Reply::error(404, "NAME_UNKNOWN", "repository name not known to registry");
        }
        let last = request.parameter("last").unwrap_or_default();
        let rest: Vec<&String> = self.tags.keys().filter(|tag| **tag > last).collect();
        let reply = Reply::new(200).body(json!({"name": name, "tags": rest[..rest.len().min(2)]}).to_string());
        match rest.len() {
            ..=2 => reply,
            _ => reply.header("link", format!(r#"</v2/{name}/tags/list?n=2&last={}>; rel="next""#, rest[1])),
        }
    }

    fn put_manifest(&mut self, quirks: &Quirks, request: &Request, name: &str) -> Reply {
        let Ok(document) = serde_json::from_slice::<Value>(&request.body) else {
            return Reply::error(400, "MANIFEST_INVALID", "it is not JSON");
        };
        let (digest, media_type) = (digest_of(&request.body), request.header("content-type").unwrap());
        let listed = |key: &str| document[key].as_array().into_iter().flatten();
        for child in listed("manifests").chain(listed("layers")).chain(document.get("config")) {
            let wanted = child["digest"].as_str().unwrap();
            let stored = match document.get("manifests") {
                Some(_) => self.manifests.get(wanted).map(|(_, bytes)| bytes),
                None => self.blobs.get(wanted),
            };
            if stored.is_none() {
                return Reply::error(400, "MANIFEST_BLOB_UNKNOWN", &format!("{wanted} is missing"));
            }
            if child["mediaType"].as_str().unwrap().contains("docker") != media_type.contains("docker") {
                return Reply::error(400, "MANIFEST_INVALID", "Docker's and OCI's media types are mixed");
            }
        }
        let is_tag = !name.contains(':');
        if document.get("mediaType").is_some_and(|stated| stated != media_type) || (!is_tag && name != digest) {
            return Reply::error(400, "MANIFEST_INVALID", "wrong media type or digest");
        }
        if quirks.immutable_tags && self.tags.contains_key(name) {
            return Reply::error(400, "TAG_INVALID", "the tag is immutable");
        }
        self.manifests.insert(digest.clone(), (media_type.to_owned(), request.body.clone()));
        self.tags.extend(is_tag.then(|| (name.to_owned(), digest.clone())));
        let reply = Reply::new(201).header("docker-content-digest", digest);
        match document["subject"]["digest"].as_str().filter(|_| quirks.referrers_api) {
            Some(subject) => reply.header("oci-subject", subject),
            None => reply,
        }
    }

    pub fn referrers(&self, subject: &str) -> Reply {
        let describe = |(digest, (media_type, bytes)): (&String, &(String, Vec<u8>))| {
            let document: Value = serde_json::from_slice(bytes).unwrap();
            (document["subject"]["digest"] == subject).then(|| {
                json!({"mediaType": media_type, "digest": digest, "size": bytes.len(),
                    "artifactType": document["artifactType"], "annotations": document["annotations"]})
            })
        };
        let manifests: Vec<Value> = self.manifests.iter().filter_map(describe).collect();
        Reply::new(200).body(json!({"schemaVersion": 2, "manifests": manifests}).to_string())
    }
}
