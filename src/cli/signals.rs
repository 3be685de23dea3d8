//! Ends the process tidily on Ctrl-C, when its terminal closes, and when a CI job is cancelled.

use std::{process, thread};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::support::interrupt;

/// `hangup` is for a command that must clean up more than files. For any other, catching it would defeat `nohup`.
pub fn clean_up_on_interrupt(hangup: bool) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup.then_some(SIGHUP)))?;
    thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let _stopped = interrupt::clean_up();
            process::exit(128 + signal);
        }
    });
    Ok(())
}
