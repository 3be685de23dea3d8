//! Debian's mirrors, its snapshot service, and vendors' repositories.

use std::fs;
use std::process::Command;

use jiff::{SignedDuration, Timestamp};

use crate::support::debian::{KEY, Package, Repository};
use crate::support::project::{APT, Project, Run, Running, TEST_DEBIAN};
use crate::support::server::{ALWAYS, Fault, Reply, Server, percent_decoded};

const LOCKED: &str = "20231115T221320Z";
const NOTICE: &str = "packages come from snapshot.debian.org";

/// A project on Debian's own archive, whose snapshot service is `/snapshot` on the project's server.
fn on_debian() -> Project {
    switch_to_debian(Project::base(""))
}

fn switch_to_debian(mut project: Project) -> Project {
    project.write("base.toml", project.read("base.toml").replace(TEST_DEBIAN, "\nbase.debian = 'trixie'\n"));
    project.mirror("snapshot.debian.org", &project.server.url("/snapshot"));
    project
}

/// The same with a lock. No test can sign as Debian, so it is the test repository's lock under Debian's name.
fn locked_at(time: &str) -> Project {
    let project = Project::base("");
    project.run("lock").ok();
    let suites = r#""debian trixie main", "debian trixie-updates main", "debian-security trixie-security main""#;
    let lock = (project.lock().replace(&format!("\"{APT} trixie main\""), suites))
        .replace(&format!("repository = \"{APT}\""), &format!("repository = \"debian\"\nsnapshot = \"{time}\""));
    project.write("nodesmith.lock", lock);
    project.empty_cache();
    project.server.clear_log();
    switch_to_debian(project)
}

/// The service's front page: a time without an import gets the last one before it. Each import is given with whether
/// it has jq.
fn serve_imports(project: &mut Project, imports: &'static [(&str, bool)]) -> Server {
    let files = Repository::standard().files(&KEY);
    let service = Server::http(move |request| {
        let (time, path) = request.path().strip_prefix("/archive/debian/").unwrap().split_once('/').unwrap();
        let import = imports.iter().rfind(|(imported, _)| *imported <= time);
        let file = import.filter(|(_, has_jq)| *has_jq || !path.contains("/jq_")).and_then(|_| files.get(path));
        file.map_or(Reply::new(404), |file| Reply::new(200).body(&file[..]))
    });
    project.mirror("snapshot.debian.org", &format!("http://{}", service.address));
    service
}

/// The shell command that ends at the end of a line of `text`, as a user would copy it.
fn command_in(text: &str) -> &str {
    let start = text.rfind("  sh -c '").unwrap_or_else(|| panic!("no command in:\n{text}"));
    &text[start..start + text[start..].find("'\n").unwrap() + 1]
}

fn paste(project: &Project, command: &str, typed: &str) -> Run {
    project.write("../typed", format!("{typed}\n"));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).env_remove("XDG_CONFIG_HOME").env("HOME", project.path("../home"));
    Running::start(shell.stdin(fs::File::open(project.path("../typed")).unwrap())).finish()
}

#[test]
fn one_notice_comes_before_the_snapshot_service_and_its_command_sets_a_mirror() {
    let mut project = locked_at(LOCKED);
    let _service = serve_imports(&mut project, &[("20231115T030000Z", true)]);
    let run = project.run("build --verbose");
    let said = &run.ok().stderr;
    assert_eq!(said.matches(NOTICE).count(), 1, "{said}");
    assert!(said.find(NOTICE) < said.find("/archive/debian/"), "{said}");
    assert!(!project.run("build").ok().stderr.contains(NOTICE), "a cached build downloads nothing");

    paste(&project, command_in(said), &project.server.url(APT)).ok();
    project.empty_cache();
    let again = project.run("build --verbose");
    assert_eq!(again.digest(), run.digest());
    assert!(!again.stderr.contains(NOTICE) && !again.stderr.contains("/archive/debian/"), "{}", again.stderr);
}

#[test]
fn the_command_spoils_no_config_file() {
    const CONFIG: &str = "../home/.config/nodesmith/config.toml";
    const URL: &str = "https://me:a%40b@mirror.test:8443/debian";
    let project = on_debian();
    let run = project.run("lock");
    let command = command_in(&run.fails(1, &[NOTICE]).stderr);
    let mirrors = || -> toml::Table {
        let config: toml::Table = project.read(CONFIG).trim_start_matches('\u{feff}').parse().unwrap();
        config["mirrors"].as_table().unwrap().clone()
    };
    for typed in ["", "URL", "https://a.test/\"", "https://a.test/ b", "https://a.test/\\n"] {
        paste(&project, command, typed).fails(1, &[]);
        assert!(!project.path(CONFIG).exists(), "{typed}");
    }
    for (before, others) in [
        ("", 0),
        ("# [mirrors]\n# debian = 'old'", 0),
        ("[mirrors]", 0),
        ("\u{feff}[ mirrors ] # ours\r\n\"https://a.test/debian\" = 'b.test'\r\n", 1),
        ("[mirrors]\ndebian-security = 'b.test'\n'mirrors-a.test' = 'c.test'", 2),
    ] {
        project.write(CONFIG, before);
        paste(&project, command, URL).ok();
        assert!(project.read(CONFIG).starts_with(before));
        assert_eq!((mirrors()["debian"].as_str(), mirrors().len()), (Some(URL), others + 1), "{before}");
    }
    let pasted_once = project.read(CONFIG);
    for before in [&pasted_once, "[mirrors]\n'debian'='a'", "mirrors = { a = 'b' }", "mirrors.'a.test' = 'b'"] {
        project.write(CONFIG, before);
        assert!(paste(&project, command, URL).fails(1, &[]).stdout.contains("config.toml"));
        assert_eq!(project.read(CONFIG), before);
    }
}

#[test]
fn a_509_is_throttling_and_ends_in_the_same_advice() {
    for (project, command) in [(on_debian(), "lock"), (locked_at(LOCKED), "build --jobs 1")] {
        project.server.fault("/snapshot/", Fault::Status(509), ALWAYS);
        let run = project.run(&format!("{command} --retries 1"));
        let (before, error) = run.fails(1, &["Retrying in 1.0 s"]).stderr.split_once("error: ").unwrap();
        assert!(error.contains("509") && error.contains("limits requests"), "{error}");
        assert!(error.trim_end().ends_with(command_in(before)), "{error}");
    }
}

#[test]
fn a_file_is_found_in_an_import_before_or_after_the_locks_time() {
    let replaced_within_the_day =
        &[("20231114T210000Z", false), ("20231115T030000Z", true), ("20231115T090000Z", false)];
    let imported_late = &[("20231114T210000Z", false), ("20231116T090000Z", false), ("20231118T090000Z", true)];
    for imports in [replaced_within_the_day, imported_late] {
        let mut project = locked_at(LOCKED);
        let _service = serve_imports(&mut project, imports);
        assert!(project.build("").amd64().text("/etc/apt/sources.list.d/debian.sources").contains(LOCKED));
    }
}

#[test]
fn a_file_in_no_import_ends_in_advice_that_fits_the_locks_age() {
    let tomorrow = (Timestamp::now() + SignedDuration::from_hours(23)).strftime("%Y%m%dT%H%M%SZ").to_string();
    for (time, advice) in [(LOCKED, "`nodesmith lock --update packages`"), (&tomorrow, "may not have imported it yet")]
    {
        let mut project = locked_at(time);
        let _service = serve_imports(&mut project, &[("20231101T000000Z", false)]);
        project.run("build").fails(1, &["jq 1.0-1", time, advice]);
    }
}

/// Yarn's line, as its instructions had it: no `signed-by`, a URL that ends in `/debian`, and `main`.
fn add_vendor_source(project: &Project) {
    for suite in ["stable", "trixie"] {
        Repository { suite, ..Repository::of(vec![Package::new("yarn", "1.0")]) }
            .publish(&project.server, "/vendor/debian");
    }
    project
        .write("../apt/sources.list.d/a.list", format!("deb {}/ stable main\n", project.server.url("/vendor/debian")));
}

#[test]
fn a_vendors_source_on_the_host_is_passed_over() {
    let project = on_debian();
    add_vendor_source(&project);
    project.run("lock").fails(1, &["vendor/debian/dists/trixie, in this machine's apt sources", "/snapshot/", NOTICE]);

    let mut project = locked_at(LOCKED);
    add_vendor_source(&project);
    project.server.fault("/vendor/debian/pool/", Fault::LoginPage, ALWAYS);
    let _service = serve_imports(&mut project, &[("20231115T030000Z", true)]);
    project.run("build --jobs 1").ok().says(&[NOTICE]);
    assert!(project.server.requests("/vendor/debian/pool/").len() <= 2, "each of two threads asks at most once");
}

#[test]
fn a_locked_build_takes_files_from_the_hosts_mirror_and_reads_no_release_file() {
    let project = locked_at(LOCKED);
    project.write("../apt/sources.list", format!("deb {} trixie main\n", project.server.url(APT)));
    assert!(!project.run("build").ok().stderr.contains(NOTICE));
    assert!(project.server.requests("/dists/").is_empty() && project.server.requests("/snapshot/").is_empty());
}

/// S3 reads a `+` in a path as a space, for which reason apt encodes it.
#[test]
fn a_repository_on_s3_serves_names_with_a_plus() {
    let package = Package::new("libstdc++6", "1.0~rc1+deb13u1").file("opt/plus", "found");
    let files = Repository::standard().with(package).files(&KEY);
    let bucket = Server::http(move |request| {
        let key = percent_decoded(&request.path()[1..].replace('+', " "));
        files.get(&key).map_or(Reply::new(403), |file| Reply::new(200).body(&file[..]))
    });
    let mut project = Project::base("base.packages = ['libstdc++6']");
    project.mirror(APT, &format!("http://{}", bucket.address));
    assert_eq!(project.build("").amd64().text("/opt/plus"), "found");
    assert!(project.lock().contains("pool/libstdc++6_1.0~rc1+deb13u1_amd64.deb"));
}
