//! Runs blocking work on a few threads.
//!
//! Rayon's pool is kept for compression alone: a task that waits on a lock or a socket there would starve it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use anyhow::Result;

use super::error::failure;

/// Past this, more threads cost more memory than they save time.
const MOST_THREADS: usize = 8;
/// Compressed streams that are open at once. Each holds some 10 MB, and steps that run beside each other would
/// multiply that.
const MOST_STREAMS: usize = 4;

static STREAMS: (Mutex<usize>, Condvar) = (Mutex::new(0), Condvar::new());

/// A permit to keep one compressed stream open. Its holder must not wait for another, or for a lock of the cache.
pub struct StreamSlot(());

impl StreamSlot {
    pub fn wait() -> Self {
        let (open, closed) = &STREAMS;
        let open = open.lock().unwrap_or_else(PoisonError::into_inner);
        *closed.wait_while(open, |open| *open >= MOST_STREAMS).unwrap_or_else(PoisonError::into_inner) += 1;
        Self(())
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let (open, closed) = &STREAMS;
        *open.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        closed.notify_one();
    }
}

/// Bounds the cores that this process uses. Call it before any worker thread starts.
pub fn use_cores(jobs: Option<usize>) -> Result<()> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    #[cfg(target_os = "linux")]
    if let Some(jobs) = jobs.filter(|jobs| *jobs < cores) {
        // A sandbox may forbid this. The sizes of the thread pools then bound the work, as on other systems.
        let _ = set_affinity(jobs);
    }
    Ok(rayon::ThreadPoolBuilder::new().num_threads(jobs.unwrap_or(cores).min(MOST_THREADS)).build_global()?)
}

/// Threads that wait for a server also hash and decompress, so no count of threads is an exact bound, but affinity is.
/// The cores start at the one that the scheduler chose for us, so that separate builds use separate cores.
#[cfg(target_os = "linux")]
fn set_affinity(count: usize) -> rustix::io::Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    let (allowed, current, mut chosen) = (sched_getaffinity(None)?, sched_getcpu(), CpuSet::new());
    let cores = (0..CpuSet::MAX_CPU).map(|step| (current + step) % CpuSet::MAX_CPU);
    cores.filter(|core| allowed.is_set(*core)).take(count).for_each(|core| chosen.set(core));
    sched_setaffinity(None, &chosen)
}

/// How many threads one step may use: `--jobs`, up to a cap.
pub fn width() -> usize {
    rayon::current_num_threads()
}

/// Maps `items` in order. After a failure no further item is started, and the earliest item's error is returned.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut results = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(at) else { return results };
            let result = work(item);
            if result.is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.push((at, result));
        }
    };
    // Twice the cores, because much of this work waits for a server.
    let threads = (2 * width()).min(MOST_THREADS).min(items.len());
    let mut results = thread::scope(|scope| {
        let others: Vec<_> = (1..threads).map(|_| scope.spawn(worker)).collect();
        let mut results = worker();
        for other in others {
            results.extend(joined(other)?);
        }
        anyhow::Ok(results)
    })?;
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs two different pieces of work at once.
pub fn join<A, B: Send>(
    first: impl FnOnce() -> Result<A>,
    second: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let second = scope.spawn(second);
        Ok((first()?, joined(second)??))
    })
}

/// How many compressed streams share the cores just now.
pub fn open_streams() -> usize {
    *STREAMS.0.lock().unwrap_or_else(PoisonError::into_inner)
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> Result<T> {
    thread.join().map_err(|_| failure!("a worker thread failed", hint = "please report this as a bug"))
}
