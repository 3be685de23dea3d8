//! A file server.
//!
//! It stands in for many hosts: wherever a path is taken, `https://HOST/PATH` means `/HOST/PATH`. It also answers a
//! client that takes it for a proxy, and never passes a request on.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::server::{Reply, Server};

pub type Pages = BTreeMap<String, Arc<Reply>>;

pub struct Site {
    server: Server,
    pages: Arc<Mutex<Pages>>,
}

impl Deref for Site {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl Site {
    pub fn start() -> Self {
        Self::serving(Pages::new())
    }

    pub fn serving(pages: Pages) -> Self {
        let pages = Arc::new(Mutex::new(pages));
        let served = Arc::clone(&pages);
        let server = Server::http(move |request| match served.lock().unwrap().get(&request.resource()) {
            Some(page) if matches!(&*request.method, "GET" | "HEAD") => Reply::clone(page).part_for(request),
            _ => Reply::new(404),
        });
        Self { server, pages }
    }

    pub fn pages(&self) -> Pages {
        self.pages.lock().unwrap().clone()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{}", self.address, local(path))
    }

    pub fn put(&self, path: &str, body: impl AsRef<[u8]>) {
        self.put_reply(path, 200, &[("Content-Type", "application/octet-stream")], body.as_ref());
    }

    pub fn put_reply(&self, path: &str, status: u16, headers: &[(&str, &str)], body: &[u8]) {
        let reply =
            headers.iter().fold(Reply::new(status).body(body), |reply, (name, value)| reply.header(name, value));
        self.pages.lock().unwrap().insert(local(path), reply.into());
    }

    /// As release hosts do: the file itself is at a signed URL, here below `/cdn` and under another name.
    pub fn put_behind_redirect(&self, path: &str, body: impl AsRef<[u8]>) {
        let target = format!("/cdn/{}", super::sha256(body.as_ref()));
        self.put_reply(path, 302, &[("Location", &format!("{target}?signature=short-lived"))], &[]);
        self.put(&target, body);
    }

    /// What a client would get, after redirects.
    pub fn get(&self, path: &str) -> Vec<u8> {
        let page = self.pages().remove(&local(path)).unwrap_or_else(|| panic!("{path} is not served"));
        match page.headers.get("location") {
            Some(target) => self.get(target.split('?').next().unwrap()),
            None => page.body.clone(),
        }
    }

    /// Stops serving every path that contains `part`.
    pub fn remove(&self, part: &str) {
        self.pages.lock().unwrap().retain(|path, _| !path.contains(part));
    }
}

fn local(url: &str) -> String {
    url.split_once("://").map_or_else(|| url.to_owned(), |(_, rest)| format!("/{rest}"))
}
