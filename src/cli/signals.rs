//! Ends the process tidily on Ctrl-C, when its terminal closes, and when a CI job is cancelled.

use std::future::poll_fn;
use std::task::Poll;
use std::{io, process, thread};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::support::interrupt;

/// `hangup` is for a command that must clean up more than files. For any other, catching it would defeat `nohup`.
pub fn clean_up_on_interrupt(hangup: bool) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup.then(SignalKind::hangup));
    let mut signals = {
        let _inside = runtime.enter();
        kinds.map(|kind| Ok((kind, signal(kind)?))).collect::<io::Result<Vec<_>>>()?
    };
    thread::spawn(move || {
        let kind = runtime.block_on(poll_fn(|task| {
            let arrived =
                signals.iter_mut().find_map(|(kind, signal)| signal.poll_recv(task).is_ready().then_some(*kind));
            arrived.map_or(Poll::Pending, Poll::Ready)
        }));
        let _stopped = interrupt::clean_up();
        process::exit(128 + kind.as_raw_value());
    });
    Ok(())
}
