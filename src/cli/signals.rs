//! Ends the process tidily on Ctrl-C, and when a CI job is cancelled.

use std::{process, thread};

use anyhow::Result;
use futures_util::future::{Either, select};
use tokio::signal::unix::{SignalKind, signal};

use crate::interrupt;

pub fn clean_up_on_interrupt() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut interrupted, mut terminated) = {
        let _inside = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    thread::spawn(move || {
        let kind = match runtime.block_on(select(Box::pin(interrupted.recv()), Box::pin(terminated.recv()))) {
            Either::Left(_) => SignalKind::interrupt(),
            Either::Right(_) => SignalKind::terminate(),
        };
        let _stopped = interrupt::clean_up();
        process::exit(128 + kind.as_raw_value());
    });
    Ok(())
}
