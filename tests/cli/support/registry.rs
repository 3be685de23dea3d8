//! A registry on a loopback port, in this process. It shares no code with the program.

pub mod auth;
pub mod storage;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::Value;

use self::auth::{Auth, Tokens};
use self::storage::{Chunks, Storage};
use super::digest as digest_of;
use super::server::{Reply, Request, Server};

/// Ways in which real registries differ. [`Server::intercept`] does the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    pub auth: Auth,
    pub chunks: Chunks,
    /// A tag takes one PUT, even of the same bytes.
    pub immutable_tags: bool,
    pub referrers_api: bool,
    /// Speaks HTTPS, with [`super::server::CERTIFICATE`].
    pub tls: bool,
}

#[derive(Default)]
struct State {
    quirks: Quirks,
    storage: Storage,
    tokens: Tokens,
}

pub struct Registry {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Deref for Registry {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Registry {
    pub fn start() -> Self {
        Self::with(Quirks::default())
    }

    pub fn with(quirks: Quirks) -> Self {
        let state = Arc::new(Mutex::new(State { quirks, ..State::default() }));
        let shared = Arc::clone(&state);
        let answer = move |request: &Request| shared.lock().unwrap().answer(request);
        Self { server: if quirks.tls { Server::https(answer) } else { Server::http(answer) }, state }
    }

    /// `127.0.0.1:PORT`. To serve under another name, pass `--mirror NAME=http://HOST`.
    pub fn host(&self) -> String {
        self.address.to_string()
    }

    /// `HOST/rest`.
    pub fn name(&self, rest: &str) -> String {
        format!("{}/{rest}", self.host())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn snapshot(&self) -> Storage {
        self.state().storage.clone()
    }

    pub fn restore(&self, snapshot: &Storage) {
        self.state().storage = snapshot.clone();
    }

    /// Stores a manifest or an index without checking it, and returns its digest.
    pub fn put_manifest(&self, repository: &str, tag: Option<&str>, media_type: &str, bytes: &[u8]) -> String {
        let mut state = self.state();
        let repository = state.storage.repository(repository);
        repository.manifests.insert(digest_of(bytes), (media_type.to_owned(), bytes.to_vec()));
        repository.tags.extend(tag.map(|tag| (tag.to_owned(), digest_of(bytes))));
        digest_of(bytes)
    }

    pub fn blob(&self, repository: &str, digest: &str) -> Option<Vec<u8>> {
        self.state().storage.repository(repository).blobs.get(digest).cloned()
    }

    /// The manifest or index with this tag or digest.
    pub fn manifest(&self, repository: &str, name: &str) -> Option<Value> {
        self.state()
            .storage
            .repository(repository)
            .manifest(name)
            .map(|(_, bytes)| serde_json::from_slice(bytes).unwrap())
    }

    /// Each tag's digest, without the tags that stand in for the referrers API.
    pub fn tags(&self, repository: &str) -> BTreeMap<String, String> {
        let mut tags = self.state().storage.repository(repository).tags.clone();
        tags.retain(|tag, _| !tag.starts_with("sha256-"));
        tags
    }

    /// What a client that follows the specification finds attached to a manifest.
    pub fn referrers(&self, repository: &str, subject: &str) -> Vec<Value> {
        let has_api = self.state().quirks.referrers_api;
        let index = match has_api {
            true => serde_json::from_slice(&self.state().storage.repository(repository).referrers(subject).body).ok(),
            false => self.manifest(repository, &subject.replace(':', "-")),
        };
        index.map_or_else(Vec::new, |index: Value| index["manifests"].as_array().unwrap().clone())
    }

    /// Panics unless everything that this tag or digest names is stored, with the right bytes.
    pub fn assert_whole(&self, repository: &str, name: &str) {
        let document = self.manifest(repository, name).unwrap_or_else(|| panic!("{repository} lacks {name}"));
        let digests = |key: &str| document[key].as_array().into_iter().flatten().map(|child| &child["digest"]);
        digests("manifests").for_each(|digest| self.assert_whole(repository, digest.as_str().unwrap()));
        for digest in digests("layers").chain(document["config"].get("digest")).map(|digest| digest.as_str().unwrap()) {
            assert_eq!(self.blob(repository, digest).map(|bytes| digest_of(&bytes)).as_deref(), Some(digest));
        }
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        if request.path() == "/token" {
            return self.tokens.grant(request);
        }
        let rest = request.path().trim_start_matches("/v2/");
        let route = ["blobs/uploads", "blobs", "manifests", "referrers", "tags"]
            .into_iter()
            .find_map(|kind| rest.split_once(&format!("/{kind}/")).map(|(name, id)| (name, kind, id)));
        let refusal = self.tokens.refusal(self.quirks.auth, request, route.map_or("", |(name, ..)| name));
        refusal.unwrap_or_else(|| match route {
            Some((name, kind, id)) => self.storage.answer(&self.quirks, request, name, kind, id),
            None => Reply::new(if rest.is_empty() { 200 } else { 404 }),
        })
    }
}
