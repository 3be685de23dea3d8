//! Lists of parents, variables and matrices.

use std::path::Path;

use serde_json::json;

use crate::dockerfile::assert_refused;
use crate::support::debian::{Package, Repository};
use crate::support::project::{APT, Project};
use crate::support::reader::Index;
use crate::support::registry::Registry;
use crate::support::{assert_contains, files_below, upstream};

fn merged(project: &Project) -> serde_json::Value {
    project.run("show --json").ok().json()["recipes"][0]["recipe"].take()
}

#[test]
fn among_parents_lists_add_and_a_shared_ancestor_is_applied_once() {
    let project = Project::new();
    let parent = |name: &str, more: &str| {
        let lists = format!("systemd.enable = ['{name}']\nimage.tags = ['{name}']\nsysctl.x = '{name}'");
        project.write(&format!("{name}.toml"), format!("extends = 'base.toml'\n{lists}\n{more}"));
    };
    parent("a", "runc.version = '1.4.0'");
    parent("b", "crictl = false");
    project.write("nodesmith.toml", "extends = ['a.toml', 'b.toml']\nsystemd.enable = ['first', '...', 'a']");
    let recipe = merged(&project);
    assert_eq!(recipe["systemd"]["enable"], json!(["first.service", "a.service", "b.service"]));
    assert_eq!([&recipe["image"]["tags"][0], &recipe["sysctl"]["x"], &recipe["runc"]["version"]], ["b", "b", "1.4.0"]);
    assert_eq!((recipe["base"]["repositories"].as_array().unwrap().len(), recipe.get("crictl")), (1, None));
    assert_eq!(project.run("show").ok().stderr, "");

    project.write("nodesmith.toml", "extends = 'a.toml'\nplatforms = ['amd64']\nsystemd.enable = ['own']");
    assert_eq!(merged(&project)["systemd"]["enable"], json!(["own.service"]));
    let warning = "warning: nodesmith.toml:3: `systemd.enable` drops the inherited \"a.service\"; to keep what is \
                   inherited, put \"...\" in the list\n";
    assert_eq!(project.run("show").ok().stderr, warning);
}

#[test]
fn the_marker_stands_for_a_default_that_no_parent_has_changed() {
    let project = Project::base("cni.plugins = ['...', 'bridge']\nimage.tags = ['...', 'more']");
    let report = project.run("build --out out --json").ok().json();
    assert_eq!(report["images"][0]["tags"], json!(["base", "more"]));
    let index = Index::from_layout(&project.path("out"));
    assert_eq!(index.amd64().names_in("/opt/cni/bin"), ["bridge", "host-local", "loopback", "portmap", "ptp"]);
}

#[test]
fn variables_expand_only_where_declared_and_never_in_content() {
    let entries = "image.labels.l = '{tool} {\"a\": 1}'\nfiles = [{ path = '/opt/{tool}', content = '{tool}' }]";
    let project = Project::base(entries);
    assert_eq!(project.build("").amd64().text("/opt/{tool}"), "{tool}");

    project
        .write("parent.toml", format!("extends = 'base.toml'\nvars = {{ tool = 'old', runc = '1.3.6' }}\n{entries}"));
    project.write(
        "nodesmith.toml",
        "extends = 'parent.toml'\nplatforms = ['amd64']\nvars.tool = 'a\"b'\nrunc.version = '{runc}'",
    );
    let index = project.build("");
    assert_eq!(index.amd64().text("/opt/a\"b"), "{tool}");
    assert_eq!(index.amd64().config["config"]["Labels"]["l"], "a\"b {\"a\": 1}");
}

#[test]
fn a_mistake_in_variables_or_parents_is_refused_with_its_line() {
    let project = Project::new();
    for (recipe, cause) in [
        ("image.tags = ['{flavor}']\nvars.flavour = 'a'", "did you mean `flavour`"),
        ("vars.arch = 'a'", "fills in {arch} itself"),
        ("matrix.a = []", "is empty"),
        ("matrix.a = [1.30]", "quote it"),
        ("matrix.a = ['x']\nvars.a = 'y'", "in both"),
    ] {
        assert_refused(&project, recipe, &[cause]);
    }
    project.write("a.toml", "\nextends = ['base.toml', 'nodesmith.toml']");
    project.write("nodesmith.toml", "extends = ['base.toml', 'a.toml']");
    project.run("lock").fails(2, &["a.toml:2:25", "loop"]);
    let values = format!("{:?}", Vec::from_iter(0..20));
    project.base_recipe(&format!("matrix = {{ a = {values}, b = {values}, c = {values}, d = {values} }}"));
    project.run("lock").fails(2, &["limit of 256"]);
}

/// `examples/fleet`, with the built-in recipes' pins replaced by those of the test's server.
fn fleet() -> Project {
    let project = Project::new();
    for (name, bytes) in files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/fleet")) {
        project.write(&name, bytes);
    }
    for (minor, runc) in [(34, "1.3.6"), (35, "1.3.6"), (36, "1.4.3"), (37, "1.4.3")] {
        let version = format!("v1.{minor}.1");
        upstream::kubernetes(&project.server, &version);
        upstream::runc(&project.server, runc);
        let images = "images = { etcd = '3.6.6-0', coredns = 'v1.13.1', pause = '3.10.1' }";
        let release = format!("kubernetes = {{ version = '{version}', {images} }}\nrunc.version = '{runc}'");
        project.write(&format!("v1.{minor}.toml"), format!("extends = 'node.toml'\n{release}"));
    }
    project.write("nodesmith.toml", project.read("nodesmith.toml").replace("[\"{release}\"", "[\"{release}.toml\""));
    project
}

#[test]
fn a_fleet_has_one_small_lock_and_publishes_every_image() {
    let (project, registry) = (fleet(), Registry::start());
    let matrix = project.run("show --matrix --json").ok().json();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 8);
    assert_eq!(matrix["include"][1], json!({ "release": "v1.34", "flavour": "debug" }));

    project.run(&format!("publish --to {}", registry.name("node"))).ok();
    let tags = registry.tags("node");
    assert_eq!(tags.keys().filter(|tag| tag.starts_with("v1.")).count(), 16);
    assert_eq!(project.lock().matches("pool/ethtool_").count(), 2, "once for each architecture");
    assert_eq!(project.lock().matches("pool/strace_").count(), 2);

    let lock = project.lock();
    project.run("vendor --out vendor --locked").ok();
    project.empty_cache();
    let share =
        "build --locked --offline --vendor vendor --only release=v1.35 --only release=v1.36,flavour=debug --out out";
    assert_eq!(project.run(share).ok().stdout, format!("{}\n{}\n", tags["v1.35.1-debug"], tags["v1.36.1-debug"]));
    let index = Index::from_layout(&project.path("out/v1.36-debug"));
    assert_eq!(index.image("arm64").entry("/usr/local/sbin/runc").content, upstream::runc_program("arm64", "1.4.3"));
    assert!(index.amd64().has("/usr/bin/strace") && index.amd64().has("/usr/sbin/ipvsadm"));
    assert_eq!(project.lock(), lock);
}

fn two_flavours() -> Project {
    let project = Project::base("matrix.tool = ['ipset', 'strace']\nbase.packages = ['{tool}']");
    project.run("lock").ok();
    project
}

#[test]
fn the_lock_follows_the_matrix_and_a_new_member_shares_its_pins() {
    let project = Project::base("");
    project.run("lock").ok();
    Repository::standard().with(Package::new("ethtool", "2.0")).publish(&project.server, APT);
    project.base_recipe("matrix.tool = ['ipset', 'strace']\nbase.packages = ['{tool}']");
    project.run("lock --check").fails(1, &["stale for tool=ipset"]);
    assert_contains(&project.run("lock").ok().stdout, &["| package strace (tool=strace) | none | `1.0-1` |"]);
    assert!(project.lock().contains("version = 2\n") && !project.lock().contains("ethtool_2.0"));

    let table = project.run("lock --update ethtool --update strace").ok().stdout.clone();
    assert_eq!(table.lines().skip(2).collect::<Vec<_>>(), ["| package ethtool | `1.0-1` | `2.0` | amd64 |"]);
    project.run("lock --update absent").fails(2, &["pins nothing called `absent`"]);

    project.base_recipe("matrix.tool = ['ipset']\nbase.packages = ['{tool}']");
    project.run("build --locked").fails(1, &["tool=strace, which the matrix no longer has"]);
    project.run("build").ok();
    assert!(!project.lock().contains("strace"));
}

#[test]
fn a_share_is_chosen_by_known_values_and_no_image_overwrites_another() {
    let project = two_flavours();
    project.run("build --only tool=ipsat").fails(2, &["did you mean `tool=ipset`"]);
    project.run("build base.toml --only tool=ipset").fails(2, &["base.toml has no matrix"]);
    project.run("ls nodesmith.toml").fails(2, &["2 images", "--only tool=ipset"]);
    project.run("build --archive {tag}.tar").fails(2, &["would both be base.tar"]);
    let registry = Registry::start();
    project.run(&format!("publish --to {}", registry.name("node"))).fails(2, &["two images claim"]);
    project.run("build --archive {tool}.tar").ok();
    assert!(project.path("strace.tar").exists() && !project.path("base.tar").exists());
}

#[test]
fn a_mistake_in_a_later_member_writes_nothing() {
    let project =
        Project::base("matrix.owner = ['root', 'absent']\nfiles = [{ path = '/a', content = '', owner = '{owner}' }]");
    project.run("build --out out").fails(2, &["nodesmith.toml:4", "no user `absent`"]);
    assert!(!project.path("out").exists() && !project.path("nodesmith.lock").exists());
}

#[test]
fn lock_and_build_take_several_recipes_in_any_order() {
    let project = Project::base("");
    project.write("other.toml", "extends = 'nodesmith.toml'\nbase.packages = ['ipset']");
    project.run("lock --update other.toml").ok();
    assert!(project.path("other.lock").exists() && !project.path("nodesmith.lock").exists());
    project.run("lock nodesmith.toml other.toml").ok();
    assert_eq!(project.run("build --locked nodesmith.toml other.toml --out out").ok().stdout.lines().count(), 2);
    assert!(Index::from_layout(&project.path("out/other")).amd64().has("/usr/sbin/ipset"));
}

/// Never record the sample again once a release has written it.
#[test]
fn a_lock_of_format_2_still_opens() {
    let (project, sample) =
        (two_flavours(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/data/kept-matrix.lock"));
    if !sample.exists() && std::env::var_os("BLESS").is_some() {
        std::fs::write(&sample, project.lock()).unwrap();
    }
    project.write("nodesmith.lock", std::fs::read(sample).unwrap());
    project.run("lock --check --offline").ok();
}

#[test]
fn variables_reach_commands_settings_and_the_names_of_labels() {
    let project = Project::base(
        "vars = { n = 4096, team = 'ops' }\nsysctl.'net.core.somaxconn' = '{n}'\n\
        image = { cmd = ['/opt/{team}', '${team}'], labels.'{team}.id' = '1' }",
    );
    let recipe = &project.run("--json show").ok().json()["recipes"][0]["recipe"];
    assert_eq!(recipe["sysctl"]["net.core.somaxconn"], "4096");
    assert_eq!(recipe["image"], serde_json::json!({ "cmd": ["/opt/ops", "${team}"], "labels": { "ops.id": "1" } }));
}
