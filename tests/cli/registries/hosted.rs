//! Hosted registries, each as a bug report or its own documentation shows it.

use super::{BEARER, count, log_in, round_trip, try_publish, with_auth};
use crate::support::project::Project;
use crate::support::registry::auth::{Auth, encoded_login};
use crate::support::registry::{Quirks, Registry};
use crate::support::server::{CERTIFICATE, Reply, Request, Server};

const CHANGE: &str = r#"files = [{ path = "/etc/motd", content = "new" }]"#;

fn sboms(registry: &Registry) -> usize {
    let platform = registry.manifest("node", "v1").unwrap()["manifests"][0]["digest"].clone();
    registry.referrers("node", platform.as_str().unwrap()).len()
}

/// <https://github.com/artifacthub/hub/issues/4785>
#[test]
fn ghcrs_rationed_referrers_hold_no_tag_back() {
    let (project, registry, other) = (Project::base(""), Registry::start(), Registry::start());
    let website = Server::http(|_| Reply::new(429));
    let location = format!("http://{}/-/v2/packages/container/package/node%2Freferrers%2Fsha256", website.address);
    registry.intercept(move |request, next| match request.is("GET", "/referrers/") {
        true => Reply::new(303).header("location", &location),
        false => next(request),
    });
    let to = format!("--to {} --to {}", registry.name("node"), other.name("node"));
    let publish = format!("publish {to} --tag v1 --moving-tag latest --release release.json --retries 0");
    let run = project.run(&publish);
    let reference = format!("{}@{}", registry.name("node:v1"), registry.tags("node")["latest"]);
    run.fails(1, &["cannot attach an SBOM", "429", &reference]);
    registry.assert_whole("node", "v1");
    assert!(project.read("release.json").contains(&reference));
    assert_eq!((sboms(&registry), sboms(&other)), (0, 1));

    registry.clear_faults();
    project.run(&publish).ok();
    assert_eq!(sboms(&registry), 1);
}

/// <https://github.com/oras-project/oras/issues/2148>, which does not say what happens once the tag exists.
#[test]
fn gitlabs_answer_to_a_referrers_tag_means_no_referrers_yet() {
    let project = Project::base("");
    for even_if_it_exists in [false, true] {
        let registry = Registry::start();
        registry.intercept(move |request, next| match next(request) {
            reply if request.method != "PUT" && (reply.status == 404 || even_if_it_exists) => {
                let target = request.target.replace("/manifests/sha256-", "/manifests/sha256:");
                if target == request.target { reply } else { next(&Request { target, ..request.clone() }) }
            }
            reply => reply,
        });
        round_trip(&project, &registry);
        round_trip(&project, &registry);
        assert_eq!(sboms(&registry), 1);
    }
}

/// The reply in <https://github.com/sigstore/cosign/issues/2973>.
fn forbidden() -> Reply {
    Reply::error(403, "UNAUTHORIZED", "The client does not have permission for manifest")
}

/// <https://github.com/google/go-containerregistry/pull/1691>, which speaks of manifests alone. So this is tried with
/// and without a 403 for missing blobs, and for the tags of a missing repository.
#[test]
fn artifactorys_403_for_what_is_missing_lets_a_first_publish_through() {
    for paths in [&["/manifests/"][..], &["/manifests/", "/blobs/", "/tags/"]] {
        let (project, registry) = (Project::base(""), with_auth(BEARER));
        log_in(&project, &registry);
        let mut exists = false;
        registry.intercept(move |request, next| {
            let reply = next(request);
            exists |= request.is("PUT", "/manifests/") && reply.status == 201;
            let hidden =
                paths.iter().any(|path| request.target.contains(path)) && !(exists && request.is("GET", "/tags/"));
            if reply.status == 404 && hidden { forbidden() } else { reply }
        });
        round_trip(&project, &registry);
        assert_eq!(sboms(&registry), 1);

        let old = registry.tags("node");
        project.base_recipe(CHANGE);
        try_publish(&project, &registry).fails(1, &["points elsewhere"]);
        project.run(&format!("publish --to {} --tag v2", registry.name("node"))).ok();
        assert_eq!(registry.tags("node")["v1"], old["v1"]);
    }
}

#[test]
fn a_403_never_lets_an_existing_tag_move() {
    let (project, registry) = (Project::base(""), Registry::start());
    // v1 is on the list's last page.
    project.run(&format!("publish --to {} --tag a --tag b --tag c --tag d --tag v1", registry.name("node"))).ok();
    let old = registry.tags("node");
    project.base_recipe(CHANGE);
    for (list, says) in [
        (None, "The tag exists"),
        (Some(forbidden()), "The tag may exist"),
        (Some(Reply::new(404).body("404 page not found")), "The tag may exist"),
        (Some(Reply::new(200).body("<html>Sign in</html>")), "The tag may exist"),
        (Some(Reply::new(200).body("{}")), "The tag may exist"),
    ] {
        registry.intercept(move |request, next| match &list {
            Some(list) if request.is("GET", "/tags/list") => list.clone(),
            _ if request.method != "PUT" && request.target.ends_with("/manifests/v1") => forbidden(),
            _ => next(request),
        });
        for flags in ["--dry-run", ""] {
            let publish = format!("publish --to {} --tag new --tag v1 {flags}", registry.name("node"));
            project.run(&publish).fails(1, &["403", says, "--force"]);
            assert_eq!(registry.tags("node"), old);
        }
    }
    project.run(&format!("publish --to {} --tag v1 --force", registry.name("node"))).ok();
    assert_ne!(registry.tags("node")["v1"], old["v1"]);
}

#[test]
fn a_host_behind_a_redirect_gives_an_anonymous_token_and_sees_no_login() {
    let (project, front, back) = (Project::base(""), with_auth(Auth::Basic), with_auth(BEARER));
    log_in(&project, &back);
    try_publish(&project, &back).ok();
    log_in(&project, &front);
    let host = back.host();
    front.intercept(move |request, next| match next(request) {
        reply if reply.status == 401 => reply,
        _ => {
            Reply::new(307).header("location", format!("http://{host}{}", request.target.replace("/alias/", "/node/")))
        }
    });
    back.take_requests();
    let run = project.run(&format!("--cache-dir pulled --json inspect {}", front.name("alias:v1")));
    assert_eq!(run.ok().json()["digest"], back.tags("node")["v1"]);
    assert!(!format!("{:?}", back.requests("")).contains(&encoded_login()));
    assert_eq!(count(&back.take_requests(), "GET /token"), 1);

    back.intercept(|request, next| if request.is("GET", "/token") { Reply::new(401) } else { next(request) });
    project
        .run(&format!("inspect {}", front.name("alias:v1")))
        .fails(1, &[&back.host(), "name the image by that host"]);
}

/// Docker's documentation tells the pull limit from its limit on bursts by the message: the latter is a bare 429.
#[test]
fn docker_hubs_pull_limit_is_named_and_not_retried() {
    let (mut project, hub) = (Project::base(""), Registry::start());
    project.mirror("docker.io", &format!("http://{}", hub.host()));
    let source = |reply: Reply| reply.header("docker-ratelimit-source", "192.0.2.1");
    let limit = source(Reply::error(429, "TOOMANYREQUESTS", "You have reached your pull rate limit."));
    hub.intercept(move |_, _| limit.clone());
    let run = project.run("inspect nginx:1");
    run.fails(1, &["Docker Hub's pull limit", "docker login", "--mirror docker.io="]);
    assert!(!run.stderr.contains("check the network") && hub.take_requests().len() == 1, "{}", run.stderr);
    log_in(&project, &hub);
    project.run("inspect nginx:1").fails(1, &["pull limit for your account"]);

    hub.intercept(move |_, _| source(Reply::new(429)));
    project.run("inspect nginx:1 --retries 1").fails(1, &["Retrying", "limits requests"]);
}

#[test]
fn an_upload_never_leaves_https() {
    let (mut project, plain) = (Project::base(""), Registry::start());
    project.set_env("NODESMITH_CA_FILE", CERTIFICATE);
    let sending_uploads_to = |host: Option<String>| {
        let registry = Registry::with(Quirks { tls: true, ..Quirks::default() });
        let host = host.unwrap_or(registry.host());
        registry.intercept(move |request, next| {
            let reply = next(request);
            let location = reply.headers.get("location").map(|path| format!("http://{host}{path}"));
            location.into_iter().fold(reply, |reply, location| reply.header("location", location))
        });
        registry
    };
    try_publish(&project, &sending_uploads_to(Some(plain.host()))).fails(1, &["not HTTPS"]);
    assert_eq!(plain.take_requests(), [""; 0]);
    // As a registry does whose proxy ends TLS and does not say so.
    round_trip(&project, &sending_uploads_to(None));
}
