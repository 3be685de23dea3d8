//! Registries as they really behave.

mod hosted;

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::project::{Project, Run};
use crate::support::registry::auth::{Auth, IDENTITY_TOKEN, PASSWORD, USER, encoded_login};
use crate::support::registry::storage::Chunks;
use crate::support::registry::{Quirks, Registry};
use crate::support::server::{Fault, Reply, Request, Server};
use crate::support::{files_below, noise};

const BEARER: Auth = Auth::Bearer { uses: usize::MAX, expired: 401 };

fn with_auth(auth: Auth) -> Registry {
    Registry::with(Quirks { auth, ..Quirks::default() })
}

fn log_in(project: &Project, registry: &Registry) {
    project.write(
        "../home/.docker/config.json",
        json!({"auths": {registry.host(): {"auth": encoded_login()}}}).to_string(),
    );
}

fn try_publish(project: &Project, registry: &Registry) -> Run {
    let run = project.run(&format!("--verbose publish --to {} --tag v1", registry.name("node")));
    assert_no_secret(&format!("{}{}", run.stdout, run.stderr));
    run
}

#[track_caller]
fn assert_no_secret(text: &str) {
    for secret in [PASSWORD, IDENTITY_TOKEN, "opaque-secret", &encoded_login()] {
        assert!(!text.contains(secret), "`{secret}` shows in:\n{text}");
    }
}

/// Publishes, and then pulls it all back into an empty cache.
#[track_caller]
fn round_trip(project: &Project, registry: &Registry) {
    let printed = try_publish(project, registry).ok().stdout.clone();
    assert_eq!(printed, format!("{}@{}\n", registry.name("node:v1"), registry.tags("node")["v1"]));
    registry.assert_whole("node", "v1");
    let pulled = project.run(&format!("--verbose --cache-dir pulled --json inspect {}", registry.name("node:v1")));
    assert_eq!(pulled.ok().json()["digest"], registry.tags("node")["v1"]);
    assert_no_secret(&pulled.stderr);
    std::fs::remove_dir_all(project.path("pulled")).unwrap();
}

fn count(requests: &[String], start: &str) -> usize {
    requests.iter().filter(|request| request.starts_with(start)).count()
}

#[test]
fn logs_in_by_basic_and_bearer_and_keeps_the_secret() {
    let project = Project::base("");
    for auth in [Auth::Basic, BEARER] {
        let registry = with_auth(auth);
        try_publish(&project, &registry)
            .fails(1, &["no login is stored", &format!("docker login {}", registry.host())]);
        let wrong = json!({"auths": {registry.host(): {"username": USER, "password": format!("{PASSWORD}!")}}});
        project.write("../home/.docker/config.json", wrong.to_string());
        try_publish(&project, &registry).fails(1, &["config.json was refused"]);
        log_in(&project, &registry);
        registry.take_requests();
        try_publish(&project, &registry).ok();
        assert!(count(&registry.take_requests(), "GET /token") <= 1, "an opaque token is kept");
        round_trip(&project, &registry);
    }
    assert_no_secret(&project.lock());
    files_below(&project.cache()).values().for_each(|bytes| assert_no_secret(&String::from_utf8_lossy(bytes)));
}

#[test]
fn finds_the_files_of_docker_and_podman() {
    for (variable, value, file) in [
        ("DOCKER_CONFIG", "d", "d/config.json"),
        ("REGISTRY_AUTH_FILE", "a.json", "a.json"),
        ("XDG_RUNTIME_DIR", "r", "r/containers/auth.json"),
        ("UNRELATED", "", "../home/.config/containers/auth.json"),
    ] {
        let (mut project, registry) = (Project::base(""), with_auth(Auth::Basic));
        project.set_env(variable, value);
        let config = json!({"auths": {format!("https://{}/v1/", registry.host()): {"auth": encoded_login()}}});
        project.write(file, format!("\u{feff}{config}\r\n"));
        try_publish(&project, &registry).ok();
    }
}

#[test]
fn uses_credential_helpers_and_identity_tokens() {
    let project = Project::base("");
    let helper = |user: &str, secret: &str| {
        format!("#!/bin/sh\nread -r _\necho '{}'\n", json!({"Username": user, "Secret": secret}))
    };
    project.write_executable("../bin/docker-credential-password", helper(USER, PASSWORD));
    project.write_executable("../bin/docker-credential-token", helper("<token>", IDENTITY_TOKEN));
    for (config, token_request) in [
        (r#"{"credsStore": "password", "auths": {"HOST": {}}}"#, "GET /token"),
        (r#"{"credsStore": "absent", "credHelpers": {"HOST": "token"}}"#, "POST /token"),
        (
            &format!(r#"{{"auths": {{"HOST": {{"auth": "MDAwOg==", "identitytoken": "{IDENTITY_TOKEN}"}}}}}}"#),
            "POST /token",
        ),
    ] {
        let registry = with_auth(BEARER);
        project.write("../home/.docker/config.json", config.replace("HOST", &registry.host()));
        round_trip(&project, &registry);
        assert!(count(&registry.take_requests(), token_request) > 0, "{config}");
    }
}

#[test]
fn a_broken_helper_is_named_and_does_not_stop_a_public_pull() {
    let (project, registry) = (Project::base(""), with_auth(BEARER));
    log_in(&project, &registry);
    try_publish(&project, &registry).ok();
    project
        .write_executable("../bin/docker-credential-bad", format!("#!/bin/sh\nread -r _\necho '{PASSWORD}'\nexit 1\n"));
    project.write("../home/.docker/config.json", r#"{"credsStore": "bad"}"#);
    let run = project.run(&format!("inspect {}", registry.name("node:v1")));
    assert_no_secret(&run.ok().says(&["docker-credential-bad failed"]).stderr);
}

/// docker/cli, `cli/config/credentials/native_store.go`: what the store says replaces the file's entry, even if it is
/// "not found". Only a store that fails leaves the entry standing.
#[test]
fn a_credential_store_has_the_last_word_over_an_auth_entry() {
    let project = Project::base("");
    let login = json!({"Username": USER, "Secret": PASSWORD});
    project.write_executable("../bin/docker-credential-full", format!("#!/bin/sh\nread -r _\necho '{login}'\n"));
    let not_found = "#!/bin/sh\nread -r _\necho credentials not found in native keychain\nexit 1\n";
    project.write_executable("../bin/docker-credential-empty", not_found);
    let publish = |store: &str, auth: &str| {
        let registry = with_auth(BEARER);
        let config = json!({"credsStore": store, "auths": {registry.host(): {"auth": auth}}});
        project.write("../home/.docker/config.json", config.to_string());
        try_publish(&project, &registry)
    };
    publish("full", "b2xkOnN0YWxl").ok();
    publish("empty", &encoded_login()).fails(1, &["no login is stored"]);
    publish("absent", &encoded_login()).ok().says(&["helper cannot be run"]);
}

#[test]
fn renews_a_token_that_expires_in_mid_push() {
    let project = Project::base("");
    for expired in [401, 403] {
        let registry = with_auth(Auth::Bearer { uses: 3, expired });
        log_in(&project, &registry);
        round_trip(&project, &registry);
        assert!(count(&registry.take_requests(), "GET /token") > 3);
    }
}

#[test]
fn backs_off_on_429_and_5xx() {
    let (project, registry) = (Project::base(""), with_auth(BEARER));
    log_in(&project, &registry);
    for (method, part, status) in [
        ("GET", "/token", 429),
        ("POST", "/uploads/", 503),
        ("PUT", "/uploads/", 429),
        ("PUT", "/manifests/v1", 503),
        ("GET", "/blobs/", 429),
    ] {
        registry.restore(&Default::default());
        let statuses = Arc::new(Mutex::new(vec![status, 500]));
        let left = Arc::clone(&statuses);
        registry.intercept(move |request, next| match left.lock().unwrap().pop_if(|_| request.is(method, part)) {
            Some(status) => Reply::error(status, "TOOMANYREQUESTS", "slow down").header("retry-after", 0),
            None => next(request),
        });
        round_trip(&project, &registry);
        assert!(statuses.lock().unwrap().is_empty(), "{method} {part}");
    }
    registry.intercept(|_, _| Reply::new(429).header("retry-after", 0));
    try_publish(&project, &registry).fails(1, &["Retrying in 1.0 s", "Retrying in 2.0 s", "429", "limits requests"]);
}

#[test]
fn mounts_with_the_source_in_scope_and_uploads_when_refused() {
    let project = Project::base("");
    for refusal in [None, Some(202), Some(401), Some(403), Some(500)] {
        let registry = with_auth(BEARER);
        log_in(&project, &registry);
        registry.intercept(move |request, next| match refusal.filter(|_| request.is("POST", "mount=")) {
            Some(202) => next(&Request { target: request.path().to_owned(), ..request.clone() }),
            Some(status) => Reply::error(status, "DENIED", "no mounts"),
            None => next(request),
        });
        let run =
            project.run(&format!("--json publish --to {} --to {} --tag v1", registry.name("a"), registry.name("b")));
        let second = &run.ok().json()["repositories"][1];
        assert_eq!(
            (second["uploaded-blobs"] == 0, second["mounted-blobs"] == 0),
            (refusal.is_none(), refusal.is_some()),
            "{refusal:?}"
        );
        registry.assert_whole("b", "v1");
    }
}

#[test]
fn credentials_follow_a_redirect_within_the_registry_only() {
    let (project, registry) = (Project::base(""), with_auth(Auth::Basic));
    log_in(&project, &registry);
    let body = Arc::new(Mutex::new(Vec::new()));
    let stored = Arc::clone(&body);
    // Like a CDN, it redirects once more within itself.
    let storage = Server::http(move |request| match request.path().strip_prefix("/first/") {
        Some(at) => Reply::new(302).header("location", format!("/{at}")),
        None => {
            Reply::new(200).body(Vec::clone(&stored.lock().unwrap()[request.path()[1..].parse::<usize>().unwrap()]))
        }
    });
    let address = storage.address;
    registry.intercept(move |request, next| {
        let Some(target) = request.target.strip_prefix("/moved") else {
            return Reply::new(307).header("location", format!("/moved{}", request.target));
        };
        let reply = next(&Request { target: target.to_owned(), ..request.clone() });
        if reply.status != 200 || !target.contains("/blobs/") {
            return reply;
        }
        let mut bodies = body.lock().unwrap();
        bodies.push(reply.body);
        Reply::new(307)
            .header("location", format!("http://{address}/first/{}?signature=opaque-secret", bodies.len() - 1))
    });
    round_trip(&project, &registry);
    let seen = storage.requests("");
    assert!(!seen.is_empty() && seen.iter().all(|request| request.header("authorization").is_none()), "{seen:?}");
}

#[test]
fn another_host_gets_no_login_for_its_challenge_or_its_upload() {
    let project = Project::base("");
    for (method, status) in [("POST", 202), ("HEAD", 307)] {
        let (registry, other) = (with_auth(Auth::Basic), with_auth(BEARER));
        log_in(&project, &registry);
        other.intercept(
            |request, next| if request.header("authorization").is_some() { Reply::new(418) } else { next(request) },
        );
        let location = format!("http://{}", other.name("v2/node/blobs/uploads/0"));
        registry.intercept(move |request, next| match next(request) {
            reply if reply.status != 401 && request.is(method, "/blobs/") => {
                Reply::new(status).header("location", &location)
            }
            reply => reply,
        });
        try_publish(&project, &registry).fails(1, &["401"]);
        let requests = other.take_requests();
        assert!(!requests.is_empty() && count(&requests, "GET /token") == 0, "{requests:?}");
    }
}

#[test]
fn an_identity_token_does_not_follow_a_redirect() {
    let (project, registry, other) = (Project::base(""), with_auth(BEARER), with_auth(BEARER));
    project.write(
        "../home/.docker/config.json",
        json!({"auths": {registry.host(): {"identitytoken": IDENTITY_TOKEN}}}).to_string(),
    );
    let location = format!("http://{}", other.name("token"));
    registry.intercept(move |request, next| {
        if request.is("POST", "/token") { Reply::new(307).header("location", &location) } else { next(request) }
    });
    try_publish(&project, &registry).fails(1, &["307"]);
    assert_eq!(other.take_requests(), [""; 0]);
}

#[test]
fn takes_every_legal_form_of_a_reply() {
    let forms: [fn(&Request, Reply) -> Reply; 6] = [
        |request, reply| if request.is("GET", "/referrers/") { Reply::new(401) } else { reply },
        |_, reply| reply.without("docker-content-digest"),
        |request, reply| if request.is("HEAD", "/manifests/") { Reply::new(405) } else { reply },
        |request, reply| match reply.headers.get("location").cloned() {
            Some(path) => reply.header("location", format!("http://{}{path}", request.header("host").unwrap())),
            None => reply,
        },
        |request, reply| {
            if request.method == "HEAD" {
                reply.header("content-length", 0)
            } else {
                reply.header("content-type", "text/plain")
            }
        },
        |request, reply| if request.is("GET", "/referrers/") { Reply::new(200).body("<html>") } else { reply },
    ];
    let project = Project::base("");
    for form in forms {
        let registry = Registry::start();
        registry.intercept(move |request, next| form(request, next(request)));
        round_trip(&project, &registry);
    }
}

#[test]
fn a_login_page_is_neither_a_manifest_nor_a_receipt() {
    let (project, registry) = (Project::base(""), Registry::start());
    let page = || Reply::new(200).header("content-type", "text/html").body("<html>Sign in</html>");
    registry.intercept(move |request, next| if request.is("PUT", "/manifests/v1") { page() } else { next(request) });
    try_publish(&project, &registry).fails(1, &["does not hold those bytes"]);
    registry.intercept(move |_, _| page());
    project.run(&format!("inspect {}", registry.name("node:v1"))).fails(1, &["login page", &registry.name("node:v1")]);
}

#[test]
fn resumes_a_cut_download_with_or_without_ranges() {
    let project = Project::base("");
    for honours_range in [true, false] {
        let registry = Registry::start();
        let mut cut = std::collections::BTreeSet::new();
        registry.intercept(move |request, next| {
            let mut request = request.clone();
            request.headers.retain(|name, _| honours_range || name != "range");
            let reply = next(&request);
            let first = request.method == "GET" && reply.status == 200 && cut.insert(request.target.clone());
            if first { reply.cut_short() } else { reply }
        });
        round_trip(&project, &registry);
        assert!(registry.requests("").iter().any(|request| request.header("range").is_some()));
    }
}

fn project_with_a_large_layer() -> Project {
    let project = Project::base(r#"files = [{ path = "/large", source = { path = "large" } }]"#);
    project.write("large", noise(1, 9 << 20));
    project
}

#[test]
fn sends_a_large_blob_whole_and_survives_registries_that_mishandle_chunks() {
    let project = project_with_a_large_layer();
    for chunks in [Chunks::SecondRefused, Chunks::StuckRange, Chunks::LastKept] {
        let registry = Registry::with(Quirks { chunks, ..Quirks::default() });
        let mut dropped = false;
        registry.intercept(move |request, next| {
            match request.body.len() > 5 << 20 && !std::mem::replace(&mut dropped, true) {
                true => Reply::hang_up(),
                false => next(request),
            }
        });
        try_publish(&project, &registry).ok();
        registry.assert_whole("node", "v1");
        let requests = registry.take_requests();
        assert!(count(&requests, "PATCH") >= 2, "{chunks:?}: {requests:#?}");
    }
    let registry = Registry::start();
    try_publish(&project, &registry).ok();
    assert_eq!(count(&registry.take_requests(), "PATCH"), 0);
}

#[test]
fn goes_on_in_chunks_where_a_long_request_dies() {
    let project = project_with_a_large_layer();
    for refusal in [Reply::hang_up(), Reply::new(413)] {
        let registry = Registry::start();
        let mut patches = 0;
        registry.intercept(move |request, next| {
            patches += usize::from(request.method == "PATCH");
            match (request.method == "PATCH", patches) {
                _ if request.body.len() > 4 << 20 => refusal.clone(),
                // One chunk is lost on the way there, and the reply to another on the way back.
                (true, 1) => Reply::hang_up(),
                (true, 3) => Fault::LostReply.answer(request, next),
                _ => next(request),
            }
        });
        try_publish(&project, &registry).ok();
        registry.assert_whole("node", "v1");
        assert_eq!(count(&registry.take_requests(), "PATCH"), 4, "three chunks, one of them twice");
    }
}

#[test]
fn a_mirror_redirects_pulls_only_but_can_allow_plain_http() {
    let (mut project, registry, mirror) = (Project::base(""), Registry::start(), Registry::start());
    project.mirror(&registry.host(), &format!("http://{}", mirror.name("cache")));
    try_publish(&project, &registry).ok();
    assert_eq!(mirror.take_requests(), [""; 0]);
    project.run(&format!("inspect {}", registry.name("node:v1"))).fails(1, &["no such tag"]);
    assert_eq!(mirror.take_requests(), ["GET /v2/cache/node/manifests/v1"]);

    // The registry is the proxy here, and so answers for a name that is not loopback.
    project.set_env("http_proxy", &format!("http://{}", registry.host()));
    project.mirror("plain.test", "http://plain.test");
    registry.intercept(|request, next| {
        next(&Request { target: request.target.replace("http://plain.test", ""), ..request.clone() })
    });
    project.run("publish --to plain.test/other --tag v1").ok();
    registry.assert_whole("other", "v1");
}
