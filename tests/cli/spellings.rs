//! Files as people really write them give the same lock and image as the clean form.

use crate::support::project::{Project, Running};
use crate::support::reader::Index;
use crate::support::{ACME_ROOT, debian, sha256, upstream};

fn from_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn spelling_order_and_comments_change_neither_lock_nor_digest() {
    let hash = sha256(&upstream::runc_program("amd64", "1.3.6"));
    let clean = Project::node(&format!(
        r#"platforms = ["linux/amd64", "linux/arm64"]
        kubernetes.version = "v1.35.4"
        runc = {{ version = "1.3.6", checksum.amd64 = "sha256:{hash}" }}
        base.packages = ["crun", "tcpdump"]
        image.labels = {{ a = "1", b = "2" }}
        files = [{{ path = "/etc/motd", content = "one\ntwo\n", mode = "0644" }}]"#
    ));
    let untidy = Project::new();
    let upper = hash.to_uppercase();
    let recipe = format!(
        r#"# Our node.
platforms = [ "linux/arm64/v8", "x86_64", "aarch64", " amd64", ]
extends=" ./node.toml "

[[files]]
	mode = "644"   # read by all
	content = """
one
two
"""
	path = "/etc//motd"
[image.labels]
b = '2'
a = '1'
[base]
packages = ["tcpdump ", " crun", "crun"]
[runc]
checksum = {{ x86_64 = " {upper} " }}
version = "v1.3.6"
[kubernetes]
version = "1.35.4 ""#
    );
    untidy.write("nodesmith.toml", from_windows(&recipe));
    assert_eq!(untidy.run("build").digest(), clean.run("build").digest());
    assert_eq!(untidy.lock(), clean.lock());
}

#[test]
fn a_checkout_with_windows_line_ends_builds_the_same_image_from_the_same_lock() {
    let project = Project::base("base.certificates = ['acme.pem']");
    project.write("acme.pem", ACME_ROOT);
    let digest = project.run("build").digest();
    for name in ["nodesmith.toml", "base.toml", "nodesmith.lock", "acme.pem"] {
        project.write(name, from_windows(&project.read(name)));
    }
    project.write("archive.asc", from_windows(&debian::KEY.public_armored()));
    let lock = project.lock();
    project.empty_cache();
    assert_eq!(project.run("build --locked").digest(), digest);
    assert_eq!((project.run("build").digest(), project.lock()), (digest, lock));
}

#[test]
fn paths_may_hold_spaces_and_accents() {
    let project = Project::base("files = [{ path = '/a', source.path = 'plain' }]");
    project.write("plain", "content");
    let plain = project.build("");
    project.write("mes recettes/données brutes", "content");
    let recipe =
        "extends = '../base.toml'\nplatforms = ['amd64']\nfiles = [{ path = '/a', source.path = 'données brutes' }]";
    project.write("mes recettes/nœud un.toml", recipe);
    let mut command = project.command("build");
    command.args(["mes recettes/nœud un.toml", "--out", "sortie finale", "--cache-dir", "cache à part"]);
    let digest = Running::start(&mut command).finish().digest();
    assert!(project.path("mes recettes/nœud un.lock").exists() && project.path("cache à part").is_dir());
    let index = Index::from_layout(&project.path("sortie finale"));
    assert_eq!((&index.digest, index.amd64().entry("/a")), (&digest, plain.amd64().entry("/a")));
}
