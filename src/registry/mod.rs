//! Pulls from and pushes to registries.
//!
//! `oci-client` (the current name of `oci-distribution`) supplies the protocol's values: credentials, error replies
//! and annotation keys. Its `Client` sends nothing here. It cannot share our HTTP client, so it would miss the stall
//! limit and `--offline`; it panics on a host without CAs and on some legal replies; and it hides the status and
//! headers that back-off, token renewal and referrers depend on. Requests go through [`crate::net`] instead.

mod challenge;
mod client;
mod credentials;
#[cfg(test)]
mod fuzz;
mod login;
mod pull;
mod push;
mod redirected;
mod referrers;
mod status;
mod tags;
mod upload;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::client::{Access, Client};
pub use self::push::Destination;
pub use self::referrers::Attachment;
pub use self::tags::Unreadable;
use crate::image::Repository;
use crate::store::Fetcher;

/// Every registry that one command talks to. Clones share their tokens.
#[derive(Clone)]
pub struct Registries {
    fetcher: Arc<Fetcher>,
    clients: Arc<Mutex<Clients>>,
}

type Clients = BTreeMap<(Repository, Access), Arc<Client>>;

impl Registries {
    pub fn new(fetcher: Arc<Fetcher>) -> Self {
        Self { fetcher, clients: Arc::default() }
    }

    fn client(&self, repository: &Repository, access: Access) -> Arc<Client> {
        let new = || Arc::new(Client::new(&self.fetcher, repository, access));
        Arc::clone(locked(&self.clients).entry((repository.clone(), access)).or_insert_with(new))
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
