//! A lock keeps its pins when the built-in recipe behind it moves on, or is added.
//!
//! `data/kept-built-in/NAME.lock` is what the first release wrote for a recipe that extends `NAME`. It had Kubernetes
//! 1.36.2 and containerd 2.3.4 in `v1.36`, and took `v1.37` for the marker `stable-1.37`.

use std::fs;

use toml::Table;

use super::sample_path;
use crate::support::project::{APT, Project, TEST_DEBIAN};
use crate::support::{assert_contains, elf, pod_image, sha256, upstream};

const SAMPLES: [(&str, &str, [&str; 3]); 2] =
    [("v1.36", "v1.36.2", ["3.6.8-0", "v1.14.2", "3.10.2"]), ("v1.37", "v1.37.1", ["3.7.0-0", "v1.14.6", "3.10.2"])];
const RUNTIME: [(&str, &str); 4] =
    [("containerd", "2.3.4"), ("runc", "1.4.3"), ("crictl", "1.36.0"), ("fuse-snapshotter", "2.1.7")];
const ADDONS: [&str; 3] = [
    "kindnetd:v20260528-9350166c",
    "local-path-helper:v20260131-7181c60a",
    "local-path-provisioner:v20260521-9fb22683",
];
const MARKER: &str = "https://dl.k8s.io/release/stable-1.37.txt";

/// A project with the sample's recipe and a server of its inputs, and the sample with that server's checksums.
fn open((name, kubernetes, [etcd, coredns, pause]): (&str, &str, [&str; 3])) -> (Project, String) {
    let project = Project::new();
    let server = &project.server;
    project.write("nodesmith.toml", format!("extends = '{name}'\nplatforms = ['amd64']\n{TEST_DEBIAN}"));
    upstream::kubernetes(server, kubernetes);
    upstream::kubeadm_source(server, kubernetes, [etcd, coredns, pause]);
    upstream::kubeadm_images(server, etcd, coredns, pause);
    RUNTIME.iter().for_each(|(component, version)| upstream::serve(server, component, version));
    for addon in ADDONS {
        pod_image::publish_program(server, &format!("docker.io/kindest/{addon}"), "/usr/bin/local-path-provisioner");
    }
    let path = sample_path("kept-built-in", &format!("{name}.lock"));
    if !path.exists() && std::env::var_os("BLESS").is_some() {
        server.put(MARKER, kubernetes);
        project.run("lock").ok();
        fs::write(&path, project.lock()).unwrap();
    }
    let mut lock = fs::read_to_string(path).unwrap();
    let pins: Table = lock.parse().unwrap();
    for pin in pins["platforms"]["linux/amd64"]["downloads"].as_table().unwrap().values() {
        let served = sha256(&server.get(pin["url"].as_str().unwrap()));
        lock = lock.replace(pin["checksum"].as_str().unwrap(), &format!("sha256:{served}"));
    }
    // The test repository's packages gain files as the node comes to need them.
    let mut lock: Table = lock.parse().unwrap();
    for (_, set) in lock["platforms"]["linux/amd64"]["package-sets"].as_table_mut().unwrap() {
        for package in set["packages"].as_array_mut().unwrap() {
            let served = server.get(&format!("{APT}/{}", package["path"].as_str().unwrap()));
            package["checksum"] = format!("sha256:{}", sha256(&served)).into();
            package["size"] = (served.len() as i64).into();
        }
    }
    (project, lock.to_string())
}

/// All of a lock but the builder that wrote it.
fn pins(lock: &str) -> Table {
    let mut pins: Table = lock.parse().unwrap();
    pins.retain(|key, _| !["builder-revision", "iptables-wrapper"].contains(&key));
    pins
}

#[test]
fn a_recipe_that_extends_one_builds_what_it_did() {
    for sample @ (_, kubernetes, _) in SAMPLES {
        let (project, lock) = open(sample);
        project.write("nodesmith.lock", &lock);
        let index = project.build("--locked");
        assert_eq!(index.amd64().text("/kind/version").trim(), kubernetes);
        assert_eq!(index.amd64().entry("/usr/local/bin/ctr").content, elf::program("amd64", "ctr 2.3.4"));
        assert_contains(&index.amd64().preload_tags().join(" "), &ADDONS);
        assert_eq!(project.build("").digest, index.digest);
        project.run("lock").ok();
        assert_eq!(pins(&project.lock()), pins(&lock));
    }
}

#[test]
fn so_does_its_name_on_the_command_line() {
    for (sample @ (name, kubernetes, _), file) in SAMPLES.into_iter().zip(["v1.36.lock", "stable-1.37.lock"]) {
        let (project, lock) = open(sample);
        // With no recipe file to name the test repository, it has to be among what the lock inherited.
        let mut lock: Table = lock.parse().unwrap();
        let inherited = lock["inherited"]["recipe"].as_table_mut().unwrap();
        inherited.extend(format!("platforms = ['linux/amd64']\n{TEST_DEBIAN}").parse::<Table>().unwrap());
        project.write(file, lock.to_string());
        assert_eq!(project.build(&format!("{name} --locked")).amd64().text("/kind/version").trim(), kubernetes);
        project.run(&format!("lock {name}")).ok();
        assert_eq!(pins(&project.read(file)), pins(&lock.to_string()));
    }
}

#[test]
fn an_update_moves_only_what_it_names() {
    for (sample @ (name, _, tags), newer) in SAMPLES.into_iter().zip(["v1.36.3", "v1.37.3"]) {
        let (project, lock) = open(sample);
        project.write("nodesmith.lock", &lock);
        upstream::kubernetes(&project.server, newer);
        upstream::kubeadm_source(&project.server, newer, tags);
        project.server.put(MARKER, newer);
        let version = |component: &str| {
            let pinned = &pins(&project.lock())["platforms"]["linux/amd64"]["downloads"][component];
            pinned["version"].as_str().unwrap().to_owned()
        };
        project.run("lock --update kubernetes").ok();
        assert_eq!(["kubernetes", "containerd"].map(version), [newer, "2.3.4"]);
        project.run("lock --update containerd").ok();
        assert_eq!(["containerd", "crictl"].map(version), ["2.3.7", "1.36.0"]);

        crate::shipped::serve_addons(&project);
        project.run("lock --update").ok();
        assert_eq!(pins(&project.lock())["inherited"]["name"].as_str(), Some(name));
        assert!(!project.lock().contains(ADDONS[0]));
    }
}
