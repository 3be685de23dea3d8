//! `show`, `ls`, `cat` and `why`, and recipes and digests in place of images. The snapshots have their exact output.

use serde_json::json;

use crate::support::project::Project;
use crate::support::registry::Registry;
use crate::support::{assert_contains, elf, upstream};

#[test]
fn what_show_prints_is_a_recipe_for_the_same_image() {
    let project = Project::node(
        "vars.n = 'x'\nsysctl.'a.b' = 1\nusers = [{ name = '{n}' }]\nfiles = [{ path = '/{n}', content = \"a\\n# b\\n\" }]",
    );
    let digest = project.run("build").digest();
    project.write("shown.toml", &project.run("show").ok().stdout);
    assert_eq!(project.run("build shown.toml").digest(), digest);
    let origins = project.run("show --json").ok().json()["recipes"][0]["origins"].take();
    let origin =
        |key: &[&str]| origins.as_array().unwrap().iter().find(|it| it["key"] == json!(key)).unwrap()["origin"].clone();
    assert_eq!([origin(&["files"]), origin(&["runc", "version"])], ["nodesmith.toml:6", "base.toml:4"]);
    assert_contains(&project.run("show v1.35").ok().stdout, &["# built-in v1.35\n"]);
}

#[test]
fn cat_and_ls_read_an_image_a_recipe_or_a_digest() {
    let project =
        Project::base("platforms = ['amd64', 'arm64']\nfiles = [{ path = '/opt/link', link = '/usr/bin/jq' }]");
    let digest = project.build("").digest;
    for image in ["oci:out", "nodesmith.toml", &digest] {
        let printed = project.command(&format!("cat {image} opt/link --platform arm64")).output().unwrap().stdout;
        assert_eq!(printed, elf::program("arm64", "jq 1.0-1"), "{image}");
        let listed = project.run(&format!("ls {image} /opt/link --json")).ok().json();
        assert_eq!(listed["entries"][0]["target"], "/usr/bin/jq");
    }
    assert_eq!(project.run(&format!("inspect {digest} --json")).ok().json()["digest"], digest);
    project.run("cat oci:out /etc/paswd").fails(1, &["did you mean `passwd`"]);
    project.run("cat oci:out /etc").fails(1, &["is a directory"]);
    project.run(&format!("inspect {}", crate::support::digest(b""))).fails(1, &["the cache has no image"]);
}

#[test]
fn why_names_the_chain_the_component_or_the_line() {
    let project = Project::node(
        "base.packages = ['ipvsadm']\nfiles = [{ path = '/opt/a', content = 'a' }]\nedits = [{ path = '/etc/login.defs', append = 'a' }]",
    );
    let why = |subject: &str| project.run(&format!("why {subject} --json")).ok().json()["answers"][0].take();
    let package = why("libnl-3-200");
    assert_eq!([&package["chain"], &package["line"]], [&json!(["ipvsadm", "libnl-3-200"]), &json!("nodesmith.toml:3")]);
    assert_eq!(why("/opt/a")["from"]["line"], "nodesmith.toml:4");
    assert_eq!(why("/etc/login.defs")["edits"], json!(["nodesmith.toml:5"]));
    for (path, kind, name) in [
        ("/sbin/ipvsadm", "package", "ipvsadm"),
        ("/usr/bin/kubelet", "component", "kubernetes"),
        ("/usr/local/bin/entrypoint", "part", "common"),
    ] {
        assert_eq!(why(path)["from"], json!({ "kind": kind, "name": name, "line": null }));
    }
    assert_eq!(why("etcd")["reason"], "kubeadm runs it");
    let total: u64 =
        project.build("").amd64().files.values().filter(|it| it.kind.is_file()).map(|it| it.content.len() as u64).sum();
    assert_eq!(why("/")["size"], total);
    assert_contains(&project.run("why libnl-3-200 oci:out").ok().stdout, &["ipvsadm is in base.packages\n"]);
    project.run("why ipvsadn").fails(1, &["did you mean `ipvsadm`"]);
}

#[test]
fn diff_compares_recipes_and_release_files() {
    let (project, registry) = (Project::base(""), Registry::start());
    upstream::runc(&project.server, "1.4.3");
    project.write("next.toml", "extends = 'nodesmith.toml'\nrunc.version = '1.4.3'");
    assert_contains(&project.run("diff nodesmith.toml next.toml").ok().stdout, &["| runc | `1.3.6` | `1.4.3` |"]);
    for name in ["nodesmith", "next"] {
        project.run(&format!("publish {name}.toml --force --release {name}.json --to {}", registry.name("node"))).ok();
    }
    assert_contains(
        &project.run("diff nodesmith.json next.json").ok().stdout,
        &["/node:base runc | `1.3.6` | `1.4.3` |"],
    );
    project.run("diff nodesmith.lock next.json").fails(2, &["two of a kind"]);
}
