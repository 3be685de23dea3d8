//! What a recipe can add to a node, or change in it.

use serde_json::json;

use crate::support::archive::{Tar, zstd};
use crate::support::debian::{Package, Repository};
use crate::support::project::{APT, Project};
use crate::support::{ACME_ROOT, assert_contains, elf, pod_image, upstream};

const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";

#[test]
fn files_come_from_text_paths_urls_packages_and_images() {
    let project = Project::base(
        r#"platforms = ["amd64", "arm64"]
        files = [
          { path = "/etc/crictl.yaml", content = "replaced\n", mode = "0600" },
          { path = "/bin/setuid", content = "", mode = "4755" },
          { path = "/etc/shortcut", link = "crictl.yaml" },
          { path = "/opt/tree", source.path = "tree" },
          { path = "/opt/from-url", source = { url = "https://files.test/{arch}.tar.zst", member = "bin/tool" } },
          { path = "/opt/from-deb", source = { deb = "crun", member = "usr/bin/crun" } },
          { path = "/opt/from-image", source = { image = "images.test/tool:1", member = "tool" } },
          { path = "/opt/by-arch", source = { amd64.path = "tree/a", arm64.path = "tree/sub/run" } },
        ]"#,
    );
    project.write("tree/a", "a");
    project.write_executable("tree/sub/run", "#!/bin/sh\n");
    std::os::unix::fs::symlink("../a", project.path("tree/sub/link")).unwrap();
    pod_image::publish_program(&project.server, "images.test/tool:1", "/tool");
    for arch in ["amd64", "arm64"] {
        let archive = Tar::new().executable("bin/tool", elf::program(arch, "tool")).bytes();
        project.server.put(&format!("https://files.test/{arch}.tar.zst"), zstd(&archive));
    }

    for image in project.build("").images {
        let modes = ["/etc/crictl.yaml", "/usr/bin/setuid", "/opt/tree/a", "/opt/tree/sub/run", "/opt/from-url"];
        assert_eq!(modes.map(|path| image.entry(path).mode), [0o600, 0o4755, 0o644, 0o755, 0o755]);
        assert!(image.files["/bin"].kind.is_symlink(), "/usr stays merged");
        assert_eq!([image.text("/etc/shortcut"), image.text("/opt/tree/sub/link")], ["replaced\n", "a"]);
        for (origin, label) in [("url", "tool"), ("deb", "crun 1.0-1"), ("image", "images.test/tool:1")] {
            assert_eq!(image.entry(&format!("/opt/from-{origin}")).content, elf::program(&image.arch, label));
        }
        assert_eq!(image.text("/opt/by-arch") == "a", image.arch == "amd64");
        assert!(!image.has("/usr/bin/crun"), "a source is not installed");
    }
}

#[test]
fn components_come_from_paths_urls_packages_and_images() {
    let project = Project::base(
        r#"containerd.source.path = "containerd.tar.gz"
        runc = { version = "9.0.0", source.url = "https://files.test/runc-{version}-{arch}" }
        cni.source.deb = "containernetworking-plugins"
        crictl.source.image = "images.test/crictl:1""#,
    );
    project.write("containerd.tar.gz", upstream::containerd_tarball("amd64", "patched"));
    project.server.put("https://files.test/runc-9.0.0-amd64", upstream::runc_program("amd64", "9.0.0"));
    pod_image::publish_program(&project.server, "images.test/crictl:1", "/usr/bin/crictl");
    let index = project.build("");
    for (path, label) in [
        ("/usr/local/bin/ctr", "ctr patched"),
        ("/usr/local/sbin/runc", "runc 9.0.0"),
        ("/opt/cni/bin/ptp", "ptp 1.9.1-1"),
        ("/usr/local/bin/crictl", "images.test/crictl:1"),
    ] {
        assert_eq!(index.amd64().entry(path).content, elf::program("amd64", label));
    }
    assert!(project.server.requests("github.com").is_empty());
}

#[test]
fn extra_packages_bring_their_dependencies_and_removed_ones_are_gone() {
    let project = Project::base(
        r#"base.packages = ["ipvsadm"]
        remove = { packages = ["open-iscsi"], paths = ["/usr/sbin/ethtool", "/usr/share/doc/bash"] }"#,
    );
    let index = project.build("");
    let status = index.amd64().text("/var/lib/dpkg/status");
    assert_contains(&status, &["Package: ipvsadm\n", "Package: libnl-3-200\n", "Package: apt\n"]);
    assert!(!status.contains("open-iscsi") && !status.contains("tcpdump"));
    for gone in ["/usr/sbin/iscsiadm", "/usr/sbin/ethtool", "/usr/share/doc/bash/copyright"] {
        let in_a_layer = index.amd64().layers.iter().flat_map(|layer| &layer.entries).any(|(path, _)| path == gone);
        assert!(!in_a_layer, "{gone} still takes up room");
    }
    project.base_recipe(r#"remove.packages = ["ca-certificates"]"#);
    project.run("lock").fails(1, &["ca-certificates", "curl"]);
}

#[test]
fn a_package_with_unknown_scripts_waits_for_first_boot_with_a_warning() {
    let project = Project::base(r#"base.packages = ["scripted"]"#);
    project.run("build").ok().says(&["warning", "unmodelled-package", "scripted"]);
    let index = project.build("");
    let [waiting] = index.amd64().names_in("/usr/share/nodesmith/packages")[..] else { panic!("one should wait") };
    let deb = project.server.get(&format!("{APT}/pool/scripted_1.0-1_amd64.deb"));
    assert_eq!(index.amd64().entry(&format!("/usr/share/nodesmith/packages/{waiting}")).content, deb);
}

#[test]
fn a_flat_repository_adds_and_upgrades_packages() {
    let project = Project::base(
        r#"base.packages = ["toolkit"]
        base.repositories = [
          { url = "https://apt.test/debian", suite = "trixie", key = "archive.asc" },
          { url = "https://apt.test/vendor", suite = "./", key = "archive.asc" },
        ]"#,
    );
    let toolkit = Package::new("toolkit", "3").programs("usr/bin/toolkit").field("Depends", "jq (>= 1.1), tcpdump");
    let packages = vec![toolkit, Package::new("jq", "1.1").programs("usr/bin/jq")];
    Repository { suite: "./", ..Repository::of(packages) }.publish(&project.server, "https://apt.test/vendor");
    let index = project.build("");
    assert!(index.amd64().has("/usr/bin/toolkit") && index.amd64().has("/usr/bin/tcpdump"));
    assert_eq!(index.amd64().entry("/usr/bin/jq").content, elf::program("amd64", "jq 1.1"));
}

#[test]
fn a_company_ca_joins_the_bundle_and_outlasts_an_update_of_it() {
    let project = Project::base(r#"base.certificates = ["acme.pem"]"#);
    project.write("acme.pem", ACME_ROOT);
    let index = project.build("");
    let (image, sources) = (index.amd64(), "/usr/local/share/ca-certificates");
    assert_contains(
        &image.text("/etc/ssl/certs/ca-certificates.crt"),
        &[ACME_ROOT, include_str!("data/public-root.pem")],
    );
    let [source] = image.names_in(sources)[..] else { panic!("{:?}", image.names_in(sources)) };
    assert!(source.ends_with(".crt") && image.text(&format!("{sources}/{source}")) == ACME_ROOT);

    project.write("acme.pem", "not a certificate");
    project.run("build").fails(2, &["acme.pem"]);
}

#[test]
fn a_private_key_beside_a_certificate_never_reaches_the_image() {
    let project = Project::base(r#"base.certificates = ["acme.pem"]"#);
    project.write("acme.pem", format!("-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n{ACME_ROOT}"));
    let index = project.build("");
    let layers: String = index.amd64().layers.iter().map(|layer| String::from_utf8_lossy(&layer.tar)).collect();
    assert!(layers.contains(ACME_ROOT) && !(layers + &project.lock()).contains("c2VjcmV0"));
}

#[test]
fn containerd_takes_settings_mirrors_and_runtimes() {
    let project = Project::base(
        r#"base.packages = ["crun", "dbus"]
        files = [{ path = "/usr/local/bin/containerd-shim-runsc-v1", source = { deb = "crun", member = "usr/bin/crun" } }]
        [containerd]
        config = { debug.level = "info", plugins."io.containerd.grpc.v1.cri".max_concurrent_downloads = 9 }
        mirrors = { "docker.io" = ["https://one.test", "http://two.test:5000"] }
        runtimes = { crun.binary = "/usr/bin/crun", gvisor.type = "io.containerd.runsc.v1" }"#,
    );
    let index = project.build("");
    let image = index.amd64();
    let config = image.toml(CONTAINERD_CONFIG);
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    let runtimes = &cri["containerd"]["runtimes"];
    assert_eq!(
        json!([config["debug"]["level"], cri["max_concurrent_downloads"], runtimes["gvisor"]["runtime_type"]]),
        json!(["info", 9, "io.containerd.runsc.v1"])
    );
    assert_eq!(runtimes["crun"]["options"]["BinaryName"].as_str(), Some("/usr/bin/crun"));
    for handler in ["runc", "crun"] {
        assert_eq!(runtimes[handler]["options"]["SystemdCgroup"].as_bool(), Some(true));
    }
    assert_contains(&image.text(CONTAINERD_CONFIG), &["snapshotter = \"overlayfs\""]);

    let hosts = image.text("/etc/containerd/certs.d/docker.io/hosts.toml");
    let [first, second] =
        ["[host.\"https://one.test\"]", "[host.\"http://two.test:5000\"]"].map(|host| hosts.find(host));
    assert!(first.is_some() && first < second, "containerd tries them in the file's order:\n{hosts}");
}

#[test]
fn only_a_recipe_with_mirrors_sets_the_path_that_breaks_mirror_patches() {
    let project = Project::base("containerd.source.deb = 'containerd'");
    assert!(!project.build("").amd64().text(CONTAINERD_CONFIG).contains("config_path"));
    project.base_recipe("containerd = { source.deb = 'containerd', mirrors.'docker.io' = ['https://one.test'] }");
    assert_contains(&project.build("").amd64().text(CONTAINERD_CONFIG), &["config_path = \"/etc/containerd/certs.d\""]);
}

#[test]
fn units_sysctls_flags_labels_and_variables_reach_their_places() {
    let project = Project::node(
        r#"files = [{ path = "/etc/systemd/system/acme.service", content = "[Service]\nExecStart=/bin/sleep 1\n[Install]\nWantedBy=multi-user.target\n" }]
        systemd = { enable = ["acme"], mask = ["rpcbind.socket"] }
        sysctl = { "net.core.somaxconn" = 4096 }
        kubernetes.kubelet-flags = ["--v=4", "--max-pods=200"]
        iptables.backend = "legacy"
        image = { labels.team = "platform", env.REGION = "north", created = "2026-01-31" }"#,
    );
    let index = project.build("");
    let image = index.amd64();
    let units = "/etc/systemd/system";
    assert_eq!(
        image.resolve(&format!("{units}/multi-user.target.wants/acme.service")),
        format!("{units}/acme.service")
    );
    assert_eq!(image.resolve(&format!("{units}/rpcbind.socket")), "/dev/null");
    let last = image.names_in("/etc/sysctl.d").pop().unwrap();
    assert_contains(&image.text(&format!("/etc/sysctl.d/{last}")).replace(' ', ""), &["net.core.somaxconn=4096\n"]);
    assert_contains(&image.text("/etc/default/kubelet"), &["KUBELET_EXTRA_ARGS=", "--v=4", "--max-pods=200"]);
    assert_eq!(image.text("/etc/nodesmith/iptables-backend").trim(), "legacy");
    assert_eq!(
        json!([image.config["config"]["Labels"]["team"], image.config["created"]]),
        json!(["platform", "2026-01-31T00:00:00Z"])
    );
    assert_contains(&image.config["config"]["Env"].to_string(), &["\"REGION=north\"", "\"container=docker\""]);

    project.node_recipe("systemd.enable = ['absent.service']");
    project.run("build").fails(1, &["absent.service"]);
}

#[test]
fn a_directory_of_files_joins_the_directory_that_is_there() {
    let project =
        Project::base("files = [{ path = '/bin', source.path = 'tree' }, { path = '/tmp', source.path = 'tree' }]");
    project.write("tree/added", "added");
    let index = project.build("");
    let image = index.amd64();
    assert!(image.has("/usr/bin/added") && image.has("/bin/bash") && image.files["/bin"].kind.is_symlink());
    assert_eq!(image.entry("/tmp").mode, 0o1777);
}

#[test]
fn entries_that_meet_at_one_path_are_named_however_they_get_there() {
    let project = Project::new();
    project.write("tree/file", "from the tree");
    for (files, parts) in [
        ("{ path = '/opt/a', source.path = 'tree' }, { path = '/opt/a/file', content = '' }", ["/opt/a/file", "both"]),
        ("{ path = '/bin/tool', content = 'a' }, { path = '/usr/bin/tool', content = 'b' }", ["/usr/bin/tool", "both"]),
        ("{ path = '/opt/a', content = '' }, { path = '/opt/a/b', content = '' }", ["/opt/a", "/opt/a/b"]),
        ("{ path = '/opt/a/b', content = '' }, { path = '/opt/a', content = '' }", ["/opt/a", "/opt/a/b"]),
    ] {
        project.base_recipe(&format!("files = [{files}]"));
        let run = project.run("build");
        assert_ne!(run.status, Some(0), "{files}");
        run.says(&parts);
    }
    project.base_recipe("files = [{ path = '/opt/a', source.path = 'tree' }]");
    project.write("child.toml", "extends = 'nodesmith.toml'\nfiles = [{ path = '/opt/a/file', content = 'child' }]");
    assert_eq!(project.build("child.toml").amd64().text("/opt/a/file"), "child");
}

#[test]
fn a_misspelt_package_to_remove_gets_a_suggestion() {
    Project::base("remove.packages = ['open-icsci']").run("lock").says(&["open-icsci", "did you mean `open-iscsi`"]);
}

#[test]
fn removing_what_is_not_there_does_not_pass_silently() {
    let project = Project::node("remove.paths = ['/usr/share/zoneinof']");
    project.run("build").says(&["/usr/share/zoneinof"]);
    project.node_recipe("remove.preload = ['images.test/never-there']");
    project.run("build").says(&["images.test/never-there"]);
}
