//! `--jobs` bounds the cores of every thread, including those that download and hash.

#![cfg(target_os = "linux")]

use std::collections::BTreeSet;
use std::fs;

use crate::support::project::{Project, Running};
use crate::support::server::Fault;

/// The cores on which any thread of a process may run, as Linux's mask for each.
fn affinities(process: u32) -> BTreeSet<String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten();
    // A thread may end while this reads.
    let statuses = threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok());
    let mask = |status: &str| Some(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed:"))?.to_owned());
    statuses.map(|status| mask(&status).unwrap()).collect()
}

fn affinities_during_a_download(arguments: &str) -> BTreeSet<String> {
    let project = Project::base("");
    project.server.fault("ethtool", Fault::Pause, 1);
    let running = Running::start(&mut project.command(arguments));
    project.server.wait_for_request("ethtool");
    let found = affinities(running.child.id());
    project.server.resume();
    running.finish().ok();
    found
}

#[test]
fn one_job_keeps_every_thread_on_one_core() {
    assert_eq!(affinities_during_a_download("build"), affinities(std::process::id()));
    // Under a quota of one core the program has nothing to narrow.
    if std::thread::available_parallelism().unwrap().get() > 1 {
        let masks = affinities_during_a_download("build --jobs 1");
        let digits = masks.iter().flat_map(|mask| mask.chars()).filter_map(|digit| digit.to_digit(16));
        assert_eq!(digits.map(u32::count_ones).sum::<u32>(), 1, "{masks:?}");
    }
}
