//! Mistakes in recipes, and what `extends` means.

use crate::support::project::Project;
use crate::support::{assert_contains, sha256, upstream};

#[test]
fn every_mistake_is_reported_in_one_run_with_its_place() {
    let project = Project::new();
    project.write("parent.toml", "extends = \"base.toml\"\n\n[iptables]\nbackend = \"nftt\"\n");
    let lines = [
        "extends = \"parent.toml\"",
        "platforms = [\"linux/amd65\"]",
        "[base]",
        "pakages = [\"jq\"]",
        "[runc]",
        "checksum = \"sha256:abc\"",
        "version = 1.3.6",
        "[[files]]",
        "path = \"etc/motd\"",
        "content = \"x\"",
        "mode = \"0999\"",
    ];
    project.write("nodesmith.toml", lines.join("\n"));
    let run = project.run("build");
    run.fails(2, &["nodesmith.toml:2:14", "`linux/amd64`", "nodesmith.toml:4:1", "`packages`", "nodesmith.toml:6:12"]);
    run.says(&["nodesmith.toml:7:", "nodesmith.toml:9:8", "nodesmith.toml:11:8", "parent.toml:4:11", "`nft`"]);
    assert_eq!(run.stderr.matches("error:").count(), 7, "{}", run.stderr);
    assert!(project.server.paths().is_empty() && !project.path("nodesmith.lock").exists());
}

#[test]
fn ambiguous_and_misspelt_forms_get_their_cause() {
    let project = Project::new();
    for (recipe, parts) in [
        ("kubernetes.version = 1.30", &["number", "\"1.30\""][..]),
        (r#"files = [{ path = "/a", content = "", mode = 644 }]"#, &["octal", "\"0644\""]),
        (r#"files = [{ path = "/a", content = "", source = { path = "a" } }]"#, &["exactly one"]),
        (r#"files = [{ path = "/a/../../b", content = "" }]"#, &["`..`"]),
        (r#"runc.source = { url = "https://files.test/runc", deb = "runc" }"#, &["exactly one"]),
        (r#"runc.source = { url = "https://files.test/{architecture}" }"#, &["{architecture}", "arch"]),
        (r#"containerd.verison = "2.2.7""#, &["did you mean `version`"]),
        (r#"network.manifest = "kindent""#, &["did you mean `kindnet`"]),
        (r#"check.allow = ["missing-crictrl"]"#, &["did you mean `missing-crictl`"]),
        (r#"image.tags = ["{kuberentes}"]"#, &["did you mean `kubernetes`"]),
        ("sysctl = { net.core.somaxconn = 1 }", &["quote it"]),
        ("[preload]\nimage = \"nginx\"", &["[[preload]]"]),
        ("format = 2", &["upgrade"]),
    ] {
        project.base_recipe(recipe);
        project.run("lock").fails(2, parts).says(&["nodesmith.toml:3:"]);
    }
    project.run("lock nod.toml").fails(2, &["did you mean `node.toml`"]);
    project.run("lock distro-bsae").fails(2, &["did you mean `distro-base`"]);
}

#[test]
fn a_utf_16_recipe_gives_the_same_image() {
    let project = Project::base("files = [{ path = '/etc/motd', content = 'grüße' }]");
    let digest = project.run("build").digest();
    let text = format!("\u{feff}{}", project.read("nodesmith.toml"));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        project.write("nodesmith.toml", text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>());
        assert_eq!(project.run("build --locked").digest(), digest);
    }
}

#[test]
fn a_missing_recipe_points_to_init() {
    Project::new().run("build").fails(2, &["nodesmith.toml", "nodesmith init"]);
}

#[test]
fn a_recipe_without_a_parent_must_name_its_runtime() {
    let project = Project::new();
    project.write("nodesmith.toml", "base.debian = \"trixie\"\n");
    project.run("lock").fails(2, &["`containerd`", "`runc`", "`cni`", "extends"]);
}

#[test]
fn a_loop_of_parents_is_a_mistake() {
    let project = Project::new();
    project.write("nodesmith.toml", "extends = \"other.toml\"\n");
    project.write("other.toml", "extends = \"./nodesmith.toml\"\n");
    project.run("lock").fails(2, &["loop", "other.toml:1:"]);
}

#[test]
fn a_password_in_a_url_is_refused_and_not_repeated() {
    let project = Project::base(r#"runc.source.url = "https://me:hunter2@files.test/runc""#);
    let run = project.run("lock");
    assert!(!run.fails(2, &["credentials"]).stderr.contains("hunter2"), "{}", run.stderr);
}

#[test]
fn lists_add_tables_merge_and_paths_belong_to_their_own_file() {
    let project = Project::new();
    project.write("team/greeting", "from the team's directory");
    project.write("greeting", "from the child's directory");
    project.write(
        "team/parent.toml",
        r#"extends = "../base.toml"
        platforms = ["amd64"]
        base.packages = ["tcpdump"]
        image.labels = { kept = "parent", replaced = "parent" }
        cni.plugins = ["host-local", "loopback", "portmap", "ptp", "bridge"]
        files = [{ path = "/etc/greeting", source.path = "greeting" }, { path = "/etc/motd", content = "parent" }]"#,
    );
    project.write(
        "nodesmith.toml",
        r#"extends = "team/parent.toml"
        base.packages = ["crun"]
        image.labels.replaced = "child"
        cni.plugins = ["host-local", "loopback", "portmap", "ptp", "macvlan"]
        files = [{ path = "/etc/motd", content = "child" }]"#,
    );
    let index = project.build("");
    let image = index.amd64();
    assert!(image.has("/usr/bin/tcpdump") && image.has("/usr/bin/crun"));
    assert_eq!(image.names_in("/opt/cni/bin"), ["host-local", "loopback", "macvlan", "portmap", "ptp"]);
    assert_eq!([image.text("/etc/greeting"), image.text("/etc/motd")], ["from the team's directory", "child"]);
    assert_contains(&image.config["config"]["Labels"].to_string(), &[r#""kept":"parent""#, r#""replaced":"child""#]);
}

#[test]
fn a_new_version_drops_the_inherited_checksum() {
    let project = Project::new();
    upstream::runc(&project.server, "1.4.3");
    let [old, new] = ["1.3.6", "1.4.3"].map(|version| sha256(&upstream::runc_program("amd64", version)));
    project.write("parent.toml", format!("extends = 'base.toml'\nplatforms = ['amd64']\nrunc.checksum = '{old}'"));
    project.write("nodesmith.toml", "extends = 'parent.toml'\nrunc.version = '1.4.3'");
    project.run("lock").ok();
    assert!(project.lock().contains(&new) && !project.lock().contains(&old));
}
