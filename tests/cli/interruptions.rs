//! Killed, interrupted or out of disk, a command leaves the old file or the new one.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Instant;

use rand::Rng;

use crate::support::project::{Project, Running};
use crate::support::reader::Index;
use crate::support::server::Fault;
use crate::support::{files_below, noise, seeded, sha256, wait_until};

const BUILD: &str = "build --out out --archive node.tar";
const VENDOR: &str = "vendor --out vendor";

type Files = BTreeMap<String, Vec<u8>>;

/// A project whose outputs are those of an older recipe, and what its directory holds before and after a command.
struct Change {
    project: Project,
    arguments: &'static str,
    old: Files,
    new: Files,
}

impl Change {
    fn new(arguments: &'static str) -> Self {
        let project = Project::base("");
        project.run(arguments).ok();
        project.write("large", noise(1, 300_000));
        project.base_recipe("base.packages = ['ipvsadm']\nfiles = [{ path = '/large', source.path = 'large' }]");
        let old = files_below(&project.path(""));
        project.run(arguments).ok();
        let new = files_below(&project.path(""));
        assert!(old["nodesmith.lock"] != new["nodesmith.lock"]);
        Self { project, arguments, old, new }
    }

    fn go_back(&self) {
        fs::remove_dir_all(self.project.path("")).unwrap();
        self.old.iter().for_each(|(name, bytes)| self.project.write(name, bytes));
    }

    #[track_caller]
    fn assert_nothing_is_half_written(&self) {
        let now = files_below(&self.project.path(""));
        for (name, bytes) in now.iter().filter(|(name, _)| !is_temporary(name)) {
            assert!([self.old.get(name), self.new.get(name)].contains(&Some(bytes)), "{name} is neither old nor new");
        }
        assert!(self.old.keys().all(|name| now.contains_key(name) || !self.new.contains_key(name)), "a file is lost");
        if self.arguments == BUILD {
            Index::from_layout(&self.project.path("out"));
        }
    }

    #[track_caller]
    fn assert_the_next_run_finishes(&self) {
        self.project.run(self.arguments).ok();
        let mut now = files_below(&self.project.path(""));
        now.retain(|name, _| !is_temporary(name));
        assert_eq!(hashes(&now), hashes(&self.new));
    }
}

fn hashes(files: &Files) -> BTreeMap<&String, String> {
    files.iter().map(|(name, bytes)| (name, sha256(bytes))).collect()
}

fn is_temporary(name: &str) -> bool {
    name.contains(".nodesmith-tmp-")
}

#[track_caller]
fn assert_no_temporary_files(project: &Project) {
    let mut names = files_below(&project.path("../")).into_keys();
    assert_eq!(names.find(|name| is_temporary(name) || name.starts_with("tmp/") || name.contains("/tmp/")), None);
}

/// The moments are seeded shares of a whole run, however long that takes on this machine.
fn kill_at_random_moments(arguments: &'static str, seed: u64) {
    let change = Change::new(arguments);
    let start_afresh = || (change.go_back(), change.project.empty_cache());
    start_afresh();
    let start = Instant::now();
    change.project.run(arguments).ok();
    let whole = start.elapsed();

    let mut random = seeded(seed);
    for _ in 0..2 {
        start_afresh();
        // Each run starts from what the last one left.
        for _ in 0..4 {
            let running = Running::start(&mut change.project.command(arguments));
            std::thread::sleep(whole.mul_f64(random.gen_range(0.0..0.8)));
            drop(running);
            change.assert_nothing_is_half_written();
        }
        change.assert_the_next_run_finishes();
    }
}

#[test]
fn a_killed_lock_loses_nothing() {
    kill_at_random_moments("lock", 1);
}

#[test]
fn a_killed_build_loses_nothing() {
    kill_at_random_moments(BUILD, 2);
}

#[test]
fn a_killed_vendor_loses_nothing() {
    kill_at_random_moments(VENDOR, 3);
}

/// A write past the size limit kills the process, so these are kills in the very middle of a file. With the signal
/// ignored the write fails instead, as on a full disk.
fn run_out_of_room(arguments: &'static str, limits_in_blocks: &[u32]) {
    let change = Change::new(arguments);
    for blocks in limits_in_blocks {
        let run = |prelude: &str| {
            change.go_back();
            let prelude = format!("{prelude}; ulimit -f {blocks}");
            let run =
                Running::start(&mut change.project.command_after(&prelude, &format!("--quiet {arguments}"))).finish();
            change.assert_nothing_is_half_written();
            run
        };
        run("trap '' XFSZ").fails(1, &["File too large"]);
        assert!(!files_below(&change.project.path("")).keys().any(|name| is_temporary(name)));
        assert_eq!(run("ulimit -c 0").status, None);
        change.assert_the_next_run_finishes();
    }
    change.project.empty_cache();
    change.go_back();
    let mut cold = change.project.command_after("trap '' XFSZ; ulimit -f 4", &format!("--quiet {arguments}"));
    Running::start(&mut cold).finish().fails(1, &["File too large"]);
    assert_no_temporary_files(&change.project);
    change.assert_the_next_run_finishes();
}

#[test]
fn a_full_disk_under_lock_loses_nothing() {
    run_out_of_room("lock", &[4]);
}

#[test]
fn a_full_disk_under_build_loses_nothing() {
    // Within the large layer, and then within the archive, which alone is larger.
    run_out_of_room(BUILD, &[200, 680]);
}

#[test]
fn a_full_disk_under_vendor_loses_nothing() {
    run_out_of_room(VENDOR, &[4]);
}

#[test]
fn ctrl_c_leaves_no_temporary_files() {
    let project = Project::base("files = [{ path = '/a', source.url = 'https://files.test/payload' }]");
    project.server.put("https://files.test/payload", noise(1, 1 << 20));
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        project.server.clear_log();
        project.server.fault("payload", Fault::Stall, 1);
        let running = Running::start(&mut project.command(BUILD));
        wait_until("no temporary file appears", || {
            files_below(&project.cache()).iter().any(|(name, bytes)| name.contains("/tmp/") && bytes.len() > 100_000)
        });
        send_signal(&running, signal);
        assert_eq!(running.finish().status, Some(status));
        assert_no_temporary_files(&project);
        assert!(!project.path("nodesmith.lock").exists());
    }
}

/// Only a pinned download has a name by which the next run can find it.
#[test]
fn the_next_run_resumes_a_download_that_ctrl_c_ended() {
    let project = Project::base("files = [{ path = '/a', source.url = 'https://files.test/payload' }]");
    let payload = noise(1, 1 << 20);
    let half = payload.len() / 2;
    project.server.put("https://files.test/payload", &payload);
    let digest = project.run("build").digest();
    project.empty_cache();
    project.server.fault("payload", Fault::Stall, 1);
    let running = Running::start(&mut project.command("build"));
    project.wait_for_cached_bytes(&payload[..half]);
    send_signal(&running, "INT");
    assert_eq!(running.finish().status, Some(130));

    project.server.clear_log();
    assert_eq!(project.run("build").digest(), digest);
    let [request] = &project.server.requests("payload")[..] else { panic!("{:#?}", project.server.paths()) };
    assert_eq!(request.headers["range"], format!("bytes={half}-"));
    assert_no_temporary_files(&project);
}

fn send_signal(running: &Running, signal: &str) {
    let kill = format!("kill -{signal} {}", running.child.id());
    assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
}
