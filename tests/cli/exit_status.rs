//! A verdict keeps its exit status when nobody reads the output, as after `| head`.

use std::io;
use std::process::Stdio;

use crate::support::pod_image;
use crate::support::project::Project;
use crate::up::machine::Machine;

#[track_caller]
fn assert_status(project: &Project, arguments: &str, expected: i32) {
    let read = project.run(arguments);
    assert!(read.status == Some(expected) && !read.stdout.is_empty(), "it must print a verdict: {read:#?}");
    let closed = || Stdio::from(io::pipe().unwrap().1);

    let unread = project.command(arguments).stdout(closed()).output().unwrap();
    let said = String::from_utf8_lossy(&unread.stderr);
    assert_eq!(unread.status.code(), Some(expected), "{said}");
    assert!(!said.contains("standard output"), "{said}");
    let both_unread = project.command(arguments).stdout(closed()).stderr(closed()).status().unwrap();
    assert_eq!(both_unread.code(), Some(expected));
}

#[test]
fn of_verify() {
    let project = Project::base("");
    project.build("");
    assert_status(&project, "verify oci:out", 0);
    assert_status(&project, "verify registry.k8s.io/pause:3.10.1", 1);
    assert_status(&project, "verify registry.k8s.io/pause:3.10.1 --json", 1);
}

#[test]
fn of_test() {
    let machine = Machine::new(Project::new());
    machine.set("loaded.tar", "");
    machine.set("during-create", "echo 'ERROR: failed to create cluster' >&2; exit 1");
    assert_status(&machine, "test docker:mine:1", 1);
}

#[test]
fn of_doctor() {
    let project = Project::new();
    project.write("failed.log", "code = Unimplemented desc = unknown service runtime.v1.RuntimeService\n");
    assert_status(&project, "doctor failed.log", 1);
}

#[test]
fn of_checking_pins() {
    let project = Project::new();
    pod_image::publish_program(&project.server, "docker.io/kindest/node:mine", "/program");
    project.write("kind.yaml", "image: kindest/node:mine\n");
    assert_status(&project, "pin --check --json kind.yaml", 1);
    project.run("pin kind.yaml").ok();
    assert_status(&project, "pin --check --json kind.yaml", 0);
}
