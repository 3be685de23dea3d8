//! What a Dockerfile would do to a node: users, owners, edits, packages from files, zips and the image's settings.

use std::io::{Cursor, Write};

use serde_json::json;

use crate::support::debian::{KEY, Package, Repository};
use crate::support::project::{APT, Project};
use crate::support::{assert_contains, files_below, noise, upstream};

pub const SSH_KEY: &str = include_str!("../../examples/company/ops.pub");

/// The mistake is on line 3.
#[track_caller]
pub fn assert_refused(project: &Project, recipe: &str, parts: &[&str]) {
    project.base_recipe(recipe);
    for command in ["build --out out", "lock"] {
        project.run(command).fails(2, parts).says(&["nodesmith.toml:3"]);
        assert!(!project.path("out").exists() && !project.path("nodesmith.lock").exists(), "{recipe}");
    }
}

#[test]
fn a_user_gets_a_home_groups_keys_and_files() {
    let project = Project::base(&format!(
        "base.packages = ['sudo']
        users = [
          {{ name = 'dev', groups = ['ops'], shell = '/bin/sh' }},
          {{ name = 'ops', uid = 1000, groups = ['sudo'], ssh-keys = ['ops.pub'] }},
          {{ name = 'root', ssh-keys = ['{}'] }},
        ]
        files = [
          {{ path = '/srv/data', directory = true, owner = 'ops:sudo', mode = '2770' }},
          {{ path = '/srv/tools', source.path = 'tools', owner = 'dev' }},
          {{ path = '/srv/number', content = '', owner = '7:8' }},
        ]",
        SSH_KEY.trim()
    ));
    project.write("ops.pub", format!("\u{feff}# mine\r\n{}\r\n", SSH_KEY.trim()));
    project.write("tools/large", noise(1, 300_000));
    let index = project.build("");
    let image = index.amd64();
    assert_contains(
        &image.text("/etc/passwd"),
        &["\nops:x:1000:1000::/home/ops:/bin/bash\ndev:x:1001:1001::/home/dev:/bin/sh\n"],
    );
    assert_contains(&image.text("/etc/group"), &["\nsudo:x:999:ops\n", "\nops:x:1000:dev\n"]);
    assert_contains(&image.text("/etc/shadow"), &["\nops:*:"]);
    for (path, mode, owner) in [
        ("/home/ops", 0o700, (1000, 1000)),
        ("/home/ops/.ssh", 0o700, (1000, 1000)),
        ("/home/ops/.ssh/authorized_keys", 0o600, (1000, 1000)),
        ("/srv", 0o755, (0, 0)),
        ("/srv/data", 0o2770, (1000, 999)),
        ("/srv/tools", 0o755, (1001, 1001)),
        ("/srv/tools/large", 0o644, (1001, 1001)),
        ("/srv/number", 0o644, (7, 8)),
    ] {
        assert_eq!((image.entry(path).mode, image.entry(path).owner), (mode, owner), "{path}");
    }
    assert_eq!(["/home/ops", "/root"].map(|home| image.text(&format!("{home}/.ssh/authorized_keys"))), [SSH_KEY; 2]);
    assert_ne!(image.layer_of("/srv/tools/large").digest, image.layer_of("/etc/passwd").digest);
}

#[test]
fn an_entry_that_does_not_fit_the_image_is_refused_with_its_line() {
    let project = Project::new();
    project.write("id", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n");
    for (recipe, cause) in [
        (
            "edits = [{ path = '/etc/login.defs', replace = 'PASS_MAX_DAYS 99999', with = '' }]",
            r#""PASS_MAX_DAYS\t99999""#,
        ),
        ("edits = [{ path = '/etc/login.def', append = 'a' }]", "did you mean `/etc/login.defs`"),
        ("edits = [{ path = '/etc/login.defs', replace = 'a' }]", "both `replace` and `with`"),
        ("edits = [{ path = '/etc/login.defs', replace = '', with = 'a' }]", "is empty"),
        ("files = [{ path = '/a', content = '', owner = 'nobdy' }]", "did you mean `nobody`"),
        ("files = [{ path = '/a', directory = true, owner = 'root:absent' }]", "no group `absent`"),
        ("files = [{ path = '/a', directory = false }]", "can only be true"),
        ("users = [{ name = 'a', uid = 0 }]", "the uid 0 is that of the user root"),
        ("users = [{ name = 'a', uid = 1500 }, { name = 'b', uid = 1500 }]", "that of the user a"),
        ("users = [{ name = 'nobody', uid = 5 }]", "with the uid 65534 and not 5"),
        ("users = [{ name = 'a', groups = ['shadw'] }]", "did you mean `shadow`"),
        ("users = [{ name = 'a:0:0' }]", "not the name of an account"),
        ("users = [{ name = 'a', home = '/a:b' }]", "remove the colon"),
        ("users = [{ name = 'a', ssh-keys = ['id'] }]", "id is a private key"),
        ("users = [{ name = 'shadow' }]", "a group shadow already"),
        ("containerd.runtimes.a_b = { binary = '/bin/sh', runtime-class = 'a' }", "cannot have the handler `a_b`"),
        ("image.ports = [70000]", "not a port"),
    ] {
        assert_refused(&project, recipe, &[cause]);
    }
    assert!(files_below(&project.cache()).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("hunter2")));
}

#[test]
fn edits_apply_in_order_and_keep_the_mode_and_the_lower_layers() {
    let project = Project::base("base.packages = ['scripted']");
    let before = project.build("");
    project.base_recipe(
        r#"base.packages = ['scripted']
        edits = [
          { path = '/etc/login.defs', replace = 'DAYS', with = '$0 {x} \1' },
          { path = '/etc/login.defs', append = 'last' },
          { path = '/etc/login.defs', replace = "\t0\nlast", with = '' },
          { path = '/etc/shadow', append = 'x:*:1::::::' },
          { path = '/usr/share/doc/scripted/copyright', append = 'Edited.' },
        ]"#,
    );
    let index = project.build("");
    let image = index.amd64();
    assert_eq!(image.text("/etc/login.defs"), "PASS_MAX_$0 {x} \\1\t99999\nPASS_MIN_$0 {x} \\1\n");
    assert_eq!((image.entry("/etc/shadow").mode, image.entry("/etc/shadow").owner), (0o640, (0, 42)));
    assert_eq!(image.text("/usr/share/doc/scripted/copyright"), "Made for a test.\nEdited.\n");
    assert_eq!(image.layers[0].digest, before.amd64().layers[0].digest);
}

fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Every new kind of input: pinned, in the SBOM, vendored, and enough for a rebuild.
#[test]
fn packages_and_archives_come_from_files_and_urls() {
    let project = Project::base(
        "base.packages = [{ path = 'acme_{arch}.deb' }, { url = 'https://files.test/ethtool.deb' }, 'vendor-tool']
        base.repositories = ['...', { url = 'https://files.test/{arch}', suite = './', key = 'https://files.test/key' }]
        files = [
          { path = '/opt/tool', source = { url = 'https://files.test/tool.zip', member = 'bin/tool' } },
          { path = '/opt/member', source = { path = 'acme_amd64.deb', member = 'usr/bin/acme' } },
        ]",
    );
    project.write(
        "acme_amd64.deb",
        Package::new("acme", "2").programs("usr/bin/acme").field("Depends", "ipvsadm").deb("amd64"),
    );
    project
        .server
        .put("https://files.test/ethtool.deb", Package::new("ethtool", "0.1").file("opt/old", "").deb("amd64"));
    project.server.put("https://files.test/tool.zip", zip(&[("bin\\tool", b"#!/bin/sh\n")]));
    project.server.put("https://files.test/key", KEY.public_armored());
    Repository { suite: "./", ..Repository::of(vec![Package::new("vendor-tool", "1")]) }
        .publish(&project.server, "https://files.test/amd64");

    let index = project.build("");
    let image = index.amd64();
    assert_contains(
        &image.text("/var/lib/dpkg/status"),
        &["Package: acme\n", "Package: libnl-3-200\n", "Package: vendor-tool\n"],
    );
    assert!(image.has("/opt/old") && !image.has("/usr/sbin/ethtool"), "the file replaces the default package");
    assert_eq!((image.text("/opt/tool"), image.entry("/opt/tool").mode), ("#!/bin/sh\n".to_owned(), 0o755));
    assert_eq!(image.entry("/opt/member").content, image.entry("/usr/bin/acme").content);
    let sbom = project.run("inspect oci:out --sbom").ok().stdout.clone();
    assert_contains(
        &sbom,
        &["pkg:deb/debian/acme@2", "files.test/ethtool.deb", "files.test/tool.zip", "files.test/key"],
    );

    project.run("vendor --out vendor --locked").ok();
    project.empty_cache();
    project.run("verify oci:out --rebuild").fails(1, &["acme_amd64.deb", "--input"]);
    project.run("verify oci:out --rebuild --input acme_amd64.deb").ok();
    project.empty_cache();
    std::fs::remove_file(project.path("acme_amd64.deb")).unwrap();
    assert_eq!(project.run("build --locked --offline --vendor vendor").digest(), index.digest);

    project.write("acme_amd64.deb", Package::new("acme", "3").programs("usr/bin/acme").deb("amd64"));
    project.run("build --locked").fails(1, &["stale"]);
    project.write("acme_amd64.deb", Package::new("acme", "3").deb("arm64"));
    project.run("build").fails(2, &["is for arm64"]);
}

#[test]
fn a_damaged_or_escaping_zip_is_refused() {
    let project = Project::base("files = [{ path = '/opt', source = { path = 'a.zip', member = '.' } }]");
    let whole = zip(&[("a", &noise(1, 999))]);
    let mut flipped = whole.clone();
    flipped[500] ^= 1;
    for (archive, cause) in
        [(zip(&[("../a", b"")]), "`..`"), (whole[..600].to_vec(), "damaged"), (flipped, "cannot read /a")]
    {
        project.write("a.zip", archive);
        project.run("build").fails(1, &["a.zip", cause]);
    }
}

#[test]
fn an_older_version_of_a_default_package_is_held_back_with_what_it_needs() {
    let project = Project::base("");
    let mut repository = Repository::standard();
    for version in ["0.8", "2.0"] {
        let openssl = Package::new("openssl", version).programs("usr/bin/openssl");
        repository
            .packages
            .extend([openssl.field("Depends", &format!("libssl (= {version})")), Package::new("libssl", version)]);
    }
    repository.publish(&project.server, APT);
    project.run("lock").ok();
    project.base_recipe("base.packages = ['openssl=0.8']");
    let index = project.build("");
    assert!(index.amd64().entry("/usr/bin/openssl").content.ends_with(b"openssl 0.8"));
    assert!(!project.lock().contains("\"2.0\""));
    assert_eq!(project.run("build --locked --offline").digest(), index.digest);
}

#[test]
fn patterns_remove_files_and_directories_merge() {
    let project = Project::base(
        "remove.paths = ['/usr/share/doc/*', '/**/iscsi[a-z]dm', '/nothing/*']
        files = [{ path = '/opt/t', source.path = 'a' }, { path = '/opt/t', source.path = 'b' }]",
    );
    project.write("a/one", "1");
    project.write("b/two", "2");
    let run = project.run("build");
    assert_eq!(run.ok().says(&["`remove.paths` has /nothing/*"]).stderr.matches("warning").count(), 1);
    let index = project.build("--locked");
    let mut stored = index.amd64().layers.iter().flat_map(|layer| &layer.entries);
    assert!(!stored.any(|(path, _)| path.starts_with("/usr/share/doc/") || path.ends_with("iscsiadm")));
    assert_eq!(index.amd64().names_in("/opt/t"), ["one", "two"]);
    project.write("b/one", "clash");
    project.run("build").fails(2, &["nodesmith.toml:4", "both write /opt/t/one"]);
}

#[test]
fn the_images_settings_reach_its_config() {
    let project = Project::new();
    project.write("parent.toml", "extends = 'base.toml'\nimage.env.PATH = '/first:${PATH}'");
    project.write(
        "nodesmith.toml",
        "extends = 'parent.toml'\nplatforms = ['amd64']
        image = { entrypoint = ['/bin/env', '...'], cmd = ['a b'], ports = [22, '53/UDP'], volumes = ['/srv'] }",
    );
    project.write(
        "nodesmith.toml",
        project.read("nodesmith.toml").replace("cmd =", "env = { PATH = '$PATH:/last', A = '$A' }, cmd ="),
    );
    let index = project.build("");
    let config = &index.amd64().config["config"];
    assert_eq!(config["Entrypoint"], json!(["/bin/env", "/usr/local/bin/entrypoint", "/sbin/init"]));
    assert_eq!(config["Cmd"], json!(["a b"]));
    assert_eq!(
        [&config["ExposedPorts"], &config["Volumes"]],
        [&json!({"22/tcp": {}, "53/udp": {}}), &json!({"/srv": {}})]
    );
    let path = "PATH=/first:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/last";
    assert_contains(&config["Env"].to_string(), &[path, "A=$A"]);
    assert_contains(&index.amd64().text("/etc/systemd/system.conf.d/90-recipe.conf"), &[path]);
}

#[test]
fn a_program_that_a_file_replaces_is_gone_and_the_file_is_described() {
    let project = Project::base("files = [{ path = '/usr/local/sbin/runc', source.path = 'runc' }]");
    let program = upstream::runc_program("amd64", "1.4.3");
    project.write("runc", &program);
    let index = project.build("");
    let stored = index.amd64().layers.iter().flat_map(|layer| &layer.entries);
    assert_eq!(stored.filter(|(path, _)| path == "/usr/local/sbin/runc").count(), 1);
    let report = project.run("inspect oci:out --json").ok().json();
    let runc = report["platforms"][0]["components"].as_array().unwrap().iter().find(|it| it["name"] == "runc").unwrap();
    assert_eq!(runc["checksum"], crate::support::digest(&program));
    assert!(!project.run("inspect oci:out --sbom").ok().stdout.contains("1.3.6"));
    project.run("verify oci:out --rebuild").ok();
}

#[test]
fn a_child_adds_to_an_inherited_user() {
    let project = Project::base("users = [{ name = 'ops', uid = 1500, ssh-keys = ['ssh-ed25519 AAAA one'] }]");
    let again = "{ name = 'ops', groups = ['shadow'], ssh-keys = ['ssh-ed25519 AAAA two'] }";
    project.write("child.toml", format!("extends = 'nodesmith.toml'\nusers = [{again}]"));
    let read = |path| project.run(&format!("cat child.toml {path}")).ok().stdout.clone();
    assert_eq!(read("/home/ops/.ssh/authorized_keys"), "ssh-ed25519 AAAA one\nssh-ed25519 AAAA two\n");
    assert_contains(&read("/etc/group"), &["shadow:x:42:ops\n", "ops:x:1500:"]);
}

#[test]
fn a_recipe_that_does_not_build_leaves_no_vendor_directory() {
    let project = Project::base("edits = [{ path = '/absent', append = 'a' }]");
    project.run("vendor --out vendor").fails(2, &["cannot edit /absent"]);
    assert!(!project.path("vendor").exists());
}

#[test]
fn removing_a_file_that_the_recipe_adds_says_so() {
    let project = Project::base("files = [{ path = '/etc/a', content = '' }]\nremove.paths = ['/etc/a']");
    project.run("build").ok().says(&["has /etc/a, which the recipe itself adds later"]);
}
