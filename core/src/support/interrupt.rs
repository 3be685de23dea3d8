//! Clean-up that must happen even when the process is interrupted, and destructors do not run.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Actions = BTreeMap<u64, Box<dyn FnOnce() + Send>>;

static PENDING: Mutex<Actions> = Mutex::new(BTreeMap::new());
static NEXT_ID: AtomicU64 = AtomicU64::new(0);

/// Runs an action once: when dropped, or on an interrupt.
pub struct Cleanup(u64);

impl Cleanup {
    /// Creates something and registers its clean-up as one step, so that no interrupt falls between the two.
    /// Neither closure may create or drop another `Cleanup`.
    pub fn after<T, E, A: FnOnce() + Send + 'static>(
        create: impl FnOnce() -> Result<(T, A), E>,
    ) -> Result<(T, Self), E> {
        let mut pending = pending();
        let (created, action) = create()?;
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        pending.insert(id, Box::new(action));
        Ok((created, Self(id)))
    }

    pub fn cancel(self) {
        self.cancel_with(|| ());
    }

    /// Cancels it and finishes the work as one step, which an interrupt waits for.
    /// The closure may not create or drop another `Cleanup`.
    pub fn cancel_with<T>(self, finish: impl FnOnce() -> T) -> T {
        let mut pending = pending();
        pending.remove(&self.0);
        finish()
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut pending = pending();
        if let Some(action) = pending.remove(&self.0) {
            action();
        }
    }
}

/// Runs every pending action, newest first. Other threads can start nothing new while the result is held.
pub fn clean_up() -> impl Sized {
    let mut pending = pending();
    while let Some((_, action)) = pending.pop_last() {
        action();
    }
    pending
}

fn pending() -> MutexGuard<'static, Actions> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}
