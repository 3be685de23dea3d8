//! Servers that misbehave, proxies, and repositories that cannot be trusted.

mod debian;
mod transport;

use crate::support::debian::{KEY, Repository};
use crate::support::project::{APT, Project, Running};
use crate::support::server::{ALWAYS, Fault};
use crate::support::signing::Key;
use crate::support::site::Site;
use crate::support::{files_below, noise, sha256, sha512};

const URL: &str = "https://files.test/payload";
const SIZE: usize = 100_000;

/// A project that pins one download, with everything else in its cache already.
fn pinning_a_payload() -> Project {
    let project = Project::base("");
    project.run("build").ok();
    project.server.put(URL, noise(1, SIZE));
    let checksum = sha256(&noise(1, SIZE));
    project.base_recipe(&format!("files = [{{ path = '/payload', source.url = '{URL}', checksum = '{checksum}' }}]"));
    project
}

#[track_caller]
fn builds_with_the_payload(project: &Project) {
    assert!(project.build("").amd64().entry("/payload").content == noise(1, SIZE));
}

fn ranges(project: &Project) -> Vec<String> {
    project
        .server
        .requests("payload")
        .iter()
        .map(|request| request.headers.get("range").cloned().unwrap_or_default())
        .collect()
}

#[test]
fn a_wrong_hash_stops_the_build_and_shows_both_values_and_the_source() {
    let project = pinning_a_payload();
    project.server.put(URL, "something else");
    let (expected, found) = (sha256(&noise(1, SIZE)), sha256(b"something else"));
    project.run("build --out out").fails(1, &[&expected, &found, "files.test/payload"]);
    assert!(!project.path("out/index.json").exists());
    assert!(files_below(&project.cache()).values().all(|bytes| bytes != b"something else"));
}

#[test]
fn every_kind_of_input_is_checked() {
    let project = Project::node("");
    project.run("lock").ok();
    let runc = sha256(&project.server.get("/github.com/opencontainers/runc/releases/download/v1.3.6/runc.amd64"));
    for part in [&runc, "pool/jq_", "/etcd/blobs/", "/etcd/manifests/"] {
        project.empty_cache();
        project.server.clear_faults();
        project.server.fault(part, Fault::Corrupt, ALWAYS);
        project.run("build --locked").fails(1, &["sha256:"]);
    }
}

#[test]
fn a_sha512_pins_as_well_as_a_sha256() {
    let project = pinning_a_payload();
    let recipe = project.read("nodesmith.toml").replace(&sha256(&noise(1, SIZE)), &sha512(&noise(1, SIZE)));
    project.write("nodesmith.toml", recipe);
    project.server.fault("payload", Fault::Corrupt, 1);
    project.run("build").fails(1, &[&sha512(&noise(1, SIZE))]);
    builds_with_the_payload(&project);
}

#[test]
fn a_body_cut_short_is_resumed_where_it_ended() {
    let project = pinning_a_payload();
    project.server.fault("payload", Fault::Cut, 2);
    builds_with_the_payload(&project);
    assert_eq!(ranges(&project), ["", "bytes=50000-", "bytes=75000-"]);
}

#[test]
fn a_server_that_ignores_the_range_is_read_from_the_start() {
    let project = pinning_a_payload();
    project.server.fault("payload", Fault::Cut, 1);
    project.server.fault("payload", Fault::IgnoreRange, 1);
    builds_with_the_payload(&project);
    assert_eq!(ranges(&project), ["", "bytes=50000-"]);
}

#[test]
fn a_killed_download_is_resumed_by_the_next_run() {
    let project = pinning_a_payload();
    project.server.fault("payload", Fault::Stall, 1);
    let running = Running::start(&mut project.command("build"));
    project.wait_for_cached_bytes(&noise(1, SIZE)[..SIZE / 2]);
    drop(running);
    builds_with_the_payload(&project);
    assert_eq!(ranges(&project), ["", "bytes=50000-"]);
}

#[test]
fn passing_failures_are_retried_and_lasting_ones_are_not() {
    let project = pinning_a_payload();
    project.server.fault("payload", Fault::Status(403), 1);
    project.run("build").fails(1, &["403", "files.test/payload"]);
    assert_eq!(ranges(&project).len(), 1);
    project.server.fault("payload", Fault::Status(503), 1);
    project.server.fault("payload", Fault::Status(429), 1);
    builds_with_the_payload(&project);
}

#[test]
fn a_server_that_stalls_ends_in_an_error() {
    let mut project = pinning_a_payload();
    project.set_env("NODESMITH_TIMEOUT", "1");
    project.set_env("NODESMITH_RETRIES", "1");
    project.server.fault("payload", Fault::Silence, 1);
    project.server.fault("payload", Fault::Stall, 1);
    project.run("build").fails(1, &["payload", "silent"]);
    assert_eq!(ranges(&project).len(), 2);
}

#[test]
fn a_redirect_loop_ends_in_an_error() {
    let project = pinning_a_payload();
    project.server.put_reply(URL, 302, &[("Location", "/files.test/payload")], b"");
    project.run("build").fails(1, &["payload", "redirect"]);
}

#[test]
fn a_login_page_is_never_taken_for_what_was_asked() {
    let project = Project::node(
        r#"kubernetes.version = "stable-1.35"
        files = [{ path = "/unpinned", source.url = "https://files.test/unpinned" }]"#,
    );
    project.server.put("https://files.test/unpinned", "content");
    project.server.put("https://dl.k8s.io/release/stable-1.35.txt", "v1.35.4");
    for (part, named) in [
        ("unpinned", "unpinned"),
        ("stable-1.35.txt", "stable-1.35"),
        ("runc.sha256sum", "runc"),
        ("InRelease", "apt.test"),
        ("Packages", "Packages"),
        ("/etcd/manifests/", "etcd"),
    ] {
        project.server.clear_faults();
        project.server.fault(part, Fault::LoginPage, ALWAYS);
        project.run("lock").fails(1, &[named]);
        assert!(!project.path("nodesmith.lock").exists(), "{part}");
        project.empty_cache();
    }
    let project = pinning_a_payload();
    project.server.fault("payload", Fault::LoginPage, ALWAYS);
    project.run("build").fails(1, &["login"]);
}

#[test]
fn the_proxy_variables_are_honoured_and_stay_out_of_the_image() {
    let mut project = Project::base(r#"files = [{ path = "/file", source.url = "http://beyond.test/file" }]"#);
    let proxy = Site::start();
    proxy.put("http://beyond.test/file", "through the proxy");
    project.set_env("http_proxy", &format!("http://me:hunter2@{}", proxy.address));
    project.set_env("https_proxy", &proxy.url(""));
    let index = project.build("");
    assert_eq!(index.amd64().text("/file"), "through the proxy");
    assert!(proxy.requests("").iter().all(|request| request.headers.contains_key("proxy-authorization")));
    assert!(!index.amd64().config.to_string().to_lowercase().contains("proxy"));

    project.base_recipe(r#"files = [{ path = "/file", source.url = "https://beyond.test/file" }]"#);
    project.run("lock").fails(1, &["beyond.test"]);
    assert_eq!(proxy.requests("beyond.test:443")[0].method, "CONNECT");
}

#[test]
fn a_mirror_comes_from_a_flag_the_environment_or_the_config_file() {
    let mut project = Project::base(r#"files = [{ path = "/file", source.url = "https://beyond.test/dir/file" }]"#);
    let mirror = |project: &Project, name: &str| {
        project.server.put(&format!("/{name}/file"), name);
        project.server.url(&format!("/{name}"))
    };
    let fetched = |project: &Project| {
        project.run("lock --update").ok();
        project.build("").amd64().text("/file")
    };
    let config = format!("[mirrors]\n'https://beyond.test/dir' = '{}'", mirror(&project, "config"));
    project.write("../home/.config/nodesmith/config.toml", config);
    assert_eq!(fetched(&project), "config");
    project.set_env("NODESMITH_MIRRORS", &format!("a.test=b.test,beyond.test/dir={}", mirror(&project, "environment")));
    assert_eq!(fetched(&project), "environment");
    project.mirror("https://beyond.test/dir/", &mirror(&project, "flag"));
    assert_eq!(fetched(&project), "flag");
}

#[test]
fn a_bad_expired_or_missing_signature_is_refused() {
    const RELEASE: &str = "dists/trixie/InRelease";
    let repository = Repository::standard();
    let signed = String::from_utf8(repository.files(&KEY).remove(RELEASE).unwrap()).unwrap();
    let unsigned = signed.split_once("\n\n").unwrap().1.split("-----BEGIN").next().unwrap();
    let expired = KEY.clearsign(&format!("Valid-Until: Tue, 21 Nov 2023 22:13:20 UTC\n{unsigned}"));
    let project = Project::base("");
    for (release, cause) in [
        (Key::new(2).clearsign(unsigned), "sign"),
        (signed.replace("Components: main", "Components: main evil"), "sign"),
        (unsigned.to_owned(), "sign"),
        (format!("{signed}Suite: evil\n"), "sign"),
        (expired, "expired"),
    ] {
        project.server.put(&format!("{APT}/{RELEASE}"), release);
        project.run("lock").fails(1, &["apt.test", cause]);
    }
    project.server.remove(RELEASE);
    project.server.put(&format!("{APT}/dists/trixie/Release"), unsigned);
    project.run("lock").fails(1, &["apt.test"]);

    project.server.put(&format!("{APT}/{RELEASE}"), &signed);
    project.server.fault("Packages", Fault::Corrupt, ALWAYS);
    project.run("lock").fails(1, &["Packages", "sha256:"]);
    assert!(!project.path("nodesmith.lock").exists());
    project.server.clear_faults();
    project.write("archive.asc", KEY.public_binary());
    project.run("lock").ok();
}

#[test]
fn a_mirrors_password_is_sent_to_it_and_shown_nowhere() {
    let mut project = pinning_a_payload();
    project.mirror("files.test", &format!("http://me:hunter2@{}/files.test", project.server.address));
    for (fault, status) in [(Fault::Status(403), 1), (Fault::Corrupt, 1), (Fault::Cut, 0)] {
        project.server.fault("payload", fault, 1);
        let run = project.run("build --verbose");
        assert!(run.status == Some(status) && !run.stderr.contains("hunter2"), "{run:#?}");
    }
    assert!(project.server.requests("payload").iter().all(|request| request.headers.contains_key("authorization")));
    assert!(!project.lock().contains("hunter2"));
}
