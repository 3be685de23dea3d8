//! The last step of `test`, on clusters without a pod network, for which it skips the four before.

use serde_json::Value;

use super::machine::{HEADER, Machine, SANDBOX_LINE};
use crate::support::assert_contains;
use crate::support::project::Project;

const PAUSE: &str = "registry.k8s.io/pause:3.10";
const NGINX: &str = "docker.io/library/nginx:1.27";

fn machine() -> Machine {
    let machine = Machine::new(Project::new());
    machine.set("loaded.tar", "");
    machine.write("kind.yaml", format!("{HEADER}networking: {{disableDefaultCNI: true}}"));
    machine
}

/// The step has this result, and its detail is returned.
#[track_caller]
fn step(machine: &Machine, result: &str) -> String {
    let run = machine.run("test docker:node --kind-config kind.yaml --json");
    let report = run.fails(i32::from(result == "failed"), &[]).json();
    let of_each =
        |key: &str| -> Vec<Value> { report["steps"].as_array().unwrap().iter().map(|it| it[key].clone()).collect() };
    assert_eq!(of_each("id"), ["boot", "cri", "nodes", "pods", "dns", "service", "preloads"]);
    assert_eq!(of_each("result"), ["passed", "passed", "skipped", "skipped", "skipped", "skipped", result]);
    report["steps"][6]["detail"].as_str().unwrap().to_owned()
}

fn logs(machine: &Machine, message: &str, image: &str) {
    machine.set("journal", format!("{SANDBOX_LINE}level=info msg=\"{message} \\\"{image}\\\"\"\n"));
}

#[test]
fn a_preload_must_be_imported_and_not_pulled() {
    let machine = machine();
    machine.set("node/usr/share/nodesmith/preload/10-pause/names", PAUSE);
    machine.set("node/usr/share/nodesmith/preload/50-nginx/names", format!("{NGINX}\n"));
    machine.set("imported", format!("{PAUSE}\n"));
    assert_contains(&step(&machine, "failed"), &[&format!("did not import {NGINX}")]);

    machine.set("imported", format!("{NGINX}\n{PAUSE}\n"));
    logs(&machine, "PullImage", "nginx:1.28");
    step(&machine, "passed");
    logs(&machine, "PullImage", "nginx:1.27");
    assert_contains(&step(&machine, "failed"), &[&format!("asked a registry for {NGINX}")]);
    logs(&machine, "Pulled image", PAUSE);
    assert_contains(&step(&machine, "failed"), &[PAUSE]);
}

#[test]
fn another_tools_image_must_hold_what_kubeadm_and_its_manifests_run() {
    let machine = machine();
    assert_contains(&step(&machine, "skipped"), &["does not say"]);
    machine.set("kubeadm-images", format!("{PAUSE}\n"));
    machine.set("node/kind/manifests/default-storage.yaml", format!("spec: {{containers: [{{image: '{NGINX}'}}]}}"));
    step(&machine, "passed");
    machine.set("journal", "");
    assert_contains(&step(&machine, "skipped"), &["would not show a pull"]);
    for image in [PAUSE, NGINX] {
        logs(&machine, "PullImage", image);
        assert_contains(&step(&machine, "failed"), &[image]);
    }

    machine.set("node/usr/share/nodesmith/description.json", r#"{"allow": ["missing-image"]}"#);
    step(&machine, "skipped");
}

#[test]
fn up_only_warns() {
    let machine = machine();
    machine.set("node/usr/share/nodesmith/preload/50-nginx/names", NGINX);
    machine.run("up node.toml").ok().says(&[&format!("warning: kind-control-plane did not import {NGINX}")]);
}
