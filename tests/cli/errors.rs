//! An error keeps its cause, puts its hint on a line of its own, shows no password, and changes nothing.

use std::fs;

use serde_json::json;

use crate::support::project::Project;
use crate::support::registry::Registry;
use crate::support::server::{ALWAYS, Fault};
use crate::support::{assert_contains, digest};
use crate::up::machine::Machine;

const KIND_FAILS: &str = "echo 'ERROR: failed to create cluster' >&2; exit 1";

#[test]
fn a_failed_download_keeps_its_cause() {
    let project = Project::base("");
    project.run("lock").ok();
    for (path, name) in [("runc.amd64", "runc.amd64"), ("ethtool", "ethtool 1.0-1")] {
        for (fault, cause) in
            [(Fault::Status(503), "503"), (Fault::Status(403), "403"), (Fault::LostRequest, "connection closed")]
        {
            project.empty_cache();
            project.server.clear_faults();
            project.server.fault(path, fault, ALWAYS);
            let run = project.run("build --retries 0 --quiet");
            let error = run.fails(1, &[]).stderr.replace(&project.server.address.to_string(), "");
            assert_contains(error.lines().next().unwrap(), &[&format!("error: cannot download {name}"), cause]);
        }
    }
}

#[test]
fn a_mistake_in_a_recipe_shows_no_password() {
    let project = Project::new();
    for (mistake, cause) in [
        ("[[base.repositories]]\nulr = 'https://me:hunter2@apt.test/debian'", "unknown key `ulr`"),
        ("base.repositories = [{ url = 'https://me:hunter2@apt.test', siute = 'a' }]", "unknown key `siute`"),
        ("base.pasword = 'hunter2'", "unknown key `pasword`"),
        ("containerd.confg.registry.auth = { username = 'me', password = 'hunter2' }", "unknown key `confg`"),
        ("base.imgae = 'me:hunter2@images.test/base:1'", "unknown key `imgae`"),
        ("image.env.TOKEN = 'hunter2", "nodesmith.toml:3"),
    ] {
        project.base_recipe(mistake);
        let run = project.run("lock");
        assert!(!run.fails(2, &[cause, "*******"]).stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn pin_names_the_limit_on_a_files_size() {
    let project = Project::new();
    project.write("large.yaml", vec![b'#'; 33 << 20]);
    let expected = "error: cannot read large.yaml: it is larger than 32 MiB, the limit for a document\n  \
                    hint: check that it is the right file, or split it\n";
    assert_eq!(project.run("pin large.yaml").fails(1, &[]).stderr, expected);
}

#[test]
fn an_unexpected_digest_leaves_the_lock_as_it_was() {
    let (project, registry, other) = (Project::new(), Registry::start(), digest(b"another image"));
    for command in ["build --out out".to_owned(), format!("publish --to {}", registry.name("node"))] {
        let fails = || {
            project.run(&format!("{command} --expect {other}")).fails(1, &["not the expected one", &other]);
            assert!(!project.path("out").exists() && registry.tags("node").is_empty());
        };
        project.base_recipe("");
        fails();
        assert!(!project.path("nodesmith.lock").exists());

        project.run("lock").ok();
        let lock = project.lock();
        project.base_recipe("base.packages = ['ipvsadm']");
        fails();
        assert_eq!(project.lock(), lock);
        fs::remove_file(project.path("nodesmith.lock")).unwrap();
    }

    let (expected, lock) = (project.run("build").digest(), project.lock());
    fs::remove_file(project.path("nodesmith.lock")).unwrap();
    project.run(&format!("build --expect {expected}")).ok();
    assert_eq!(project.lock(), lock);
}

#[test]
fn an_image_in_a_manifest_that_does_not_parse_is_reported() {
    let project = Project::node("storage.manifest = 'storage.yaml'");
    let write = |kind: &str| {
        let spec = json!({ "containers": [{ "name": "a", "image": "images.test/Upper Case:1" }] });
        project.write("storage.yaml", json!({ "apiVersion": "v1", "kind": kind, "spec": spec }).to_string());
    };
    write("Pod");
    project.run("build").fails(1, &["error: bad-manifest", "default-storage.yaml", "images.test/Upper Case:1"]);
    // Nothing says that such an object ever starts a pod.
    write("Custom");
    project.run("build").ok().says(&["warning: bad-manifest", "images.test/Upper Case:1"]);
}

#[test]
fn a_hint_stands_on_its_own_line_after_up_has_created_a_cluster() {
    const TOO_SLOW: &str = "the time ran out\n  hint: a slow machine needs a larger --wait\n";
    let machine = Machine::node("");
    machine.node_is_ready("False");
    let report = machine.run("up --wait 0 --json").fails(1, &[TOO_SLOW]).json();
    assert_contains(report["error"].as_str().unwrap(), &["the time ran out; a slow machine needs a larger --wait"]);

    machine.node_is_ready("True");
    let run = machine.run("up -- --kubeconfig node.toml/config");
    run.fails(1, &["is in no kubeconfig", "\n  hint: run `kind export kubeconfig --name kind --kubeconfig FILE`\n"]);
}

#[test]
fn every_kind_command_that_is_advised_names_the_chosen_engine() {
    const KIND: &str = "KIND_EXPERIMENTAL_PROVIDER=podman kind";
    let mut machine = Machine::node("");
    machine.install("podman", "podman version 5.4.2");
    machine.0.set_env("KIND_EXPERIMENTAL_PROVIDER", "podman");
    let host = json!({
        "os": "linux", "arch": "amd64", "memTotal": 8_u64 << 30, "cgroupVersion": "v2",
        "cgroupControllers": ["cpu", "memory", "pids"], "security": { "rootless": false },
    });
    machine.set("info.json", json!({ "host": host }).to_string());

    let run = machine.run("up -- --kubeconfig node.toml/config");
    run.fails(1, &[&format!("`{KIND} export kubeconfig --name kind ")]);
    assert_contains(&run.stdout, &[&format!("Delete it: {KIND} delete cluster --name kind")]);
    machine.run("up").fails(1, &["exists already", &format!("`{KIND} delete cluster --name kind`")]);

    // The stand-in for kind cannot delete a directory.
    machine
        .set("during-create", format!("rm \"$STATE/clusters/$name\"; mkdir \"$STATE/clusters/$name\"; {KIND_FAILS}"));
    let warning = format!("warning: the cluster is still there; run `{KIND} delete cluster --name stuck`");
    machine.run("up -- --name stuck").fails(1, &[&warning]);
}
