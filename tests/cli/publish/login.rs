//! A login that will not do shows before the build.

use serde_json::json;

use super::{TAGS, writes};
use crate::support::project::Project;
use crate::support::registry::auth::{Auth, PASSWORD, USER};
use crate::support::registry::{Quirks, Registry};

/// Anyone may pull from it, and a token without the right to push is still granted, as on Docker Hub.
fn public_registry() -> Registry {
    Registry::with(Quirks { auth: Auth::Bearer { uses: usize::MAX, expired: 401 }, ..Quirks::default() })
}

fn log_in(project: &Project, registry: &Registry, password: &str) {
    let config = json!({"auths": {registry.host(): {"username": USER, "password": password}}});
    project.write("../home/.docker/config.json", config.to_string());
}

#[track_caller]
fn stops_early(project: &Project, registry: &Registry, flags: &str, says: &str) {
    project.server.clear_log();
    let run = project.run(&format!("publish --to {} {flags}", registry.name("node")));
    assert_eq!(run.fails(1, &[says, "docker login"]).stdout, "");
    assert_eq!(project.server.paths(), [""; 0], "the build had begun with `{flags}`");
}

#[test]
fn a_wrong_password_stops_it_before_any_download() {
    let (project, registry) = (Project::node(""), public_registry());
    log_in(&project, &registry, "wrong");
    for flags in ["", "--tag {digest}", "--dry-run", &format!("--expect {}", crate::support::digest(b""))] {
        stops_early(&project, &registry, flags, "was refused");
    }
    assert_eq!(writes(&registry), [""; 0]);
}

#[test]
fn so_does_a_missing_right_to_push_if_a_tag_is_missing() {
    let registry = public_registry();
    for (project, flags) in [
        (Project::base(""), ""),
        (Project::node(""), ""),
        (Project::node(TAGS), "--kubernetes v1.35.3"),
        (Project::node("image.tags = ['{digest}']"), "--moving-tag {minor}"),
    ] {
        stops_early(&project, &registry, flags, "no login is stored");
    }
    let project = Project::node("kubernetes.version = 'stable-1.35'");
    project.server.put("https://dl.k8s.io/release/stable-1.35.txt", "v1.35.4");
    project.run("lock").ok();
    project.empty_cache();
    stops_early(&project, &registry, "", "no login is stored");
}

#[test]
fn a_run_with_nothing_to_do_only_reads_and_needs_no_right_to_push() {
    let (project, registry) = (Project::node(TAGS), public_registry());
    for flags in ["", "--tag {digest}"] {
        let publish = format!("publish --to {} {flags}", registry.name("node"));
        log_in(&project, &registry, PASSWORD);
        let printed = project.run(&publish).ok().stdout.clone();
        project.write("../home/.docker/config.json", "{}");
        registry.take_requests();
        assert_eq!(project.run(&publish).ok().stdout, printed);
        assert_eq!(writes(&registry), [""; 0]);
    }
}
