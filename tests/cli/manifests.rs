//! What a cluster gets from the image: manifests, the images of charts and lists, runtime classes and mirrors.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::dockerfile::assert_refused;
use crate::support::project::Project;
use crate::support::{ACME_ROOT, assert_contains, files_below, pod_image};

const MANIFESTS: &str = "/usr/share/nodesmith/manifests";

pub fn pod(image: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{containers: [{{name: c, image: '{image}'}}]}}\n")
}

#[test]
fn manifests_keep_their_order_and_text_and_definitions_come_first() {
    let project = Project::node(
        "containerd.runtimes.gvisor = { binary = '/usr/local/sbin/runc', runtime-class = 'sandboxed' }
        manifests = [{ source.path = 'z.yaml' }, { source.url = 'https://files.test/a' }, { source.path = 'more' }]",
    );
    let widget =
        "apiVersion: a.test/v1\nkind: Widget\nmetadata: {name: w}\nspec: {on: no, mode: 0644, text: \"a\\n---\"}\n";
    let definition =
        "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: widgets.a.test}";
    project.write("z.yaml", format!("\u{feff}# Widgets\n---\n{widget}").replace('\n', "\r\n"));
    project.server.put("https://files.test/a", format!("{}--- # next\n{definition}", pod("images.test/app:1")));
    project
        .write("more/2.json", json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" } }).to_string());
    project.write("more/README.md", "not: applied");
    pod_image::publish_program(&project.server, "images.test/app:1", "/app");

    let index = project.build("");
    let image = index.amd64();
    assert_eq!(image.names_in(MANIFESTS), ["0001-definitions.yaml", "0002-z.yaml", "0003-a.yaml", "0004-2.json.yaml"]);
    assert_eq!(image.text(&format!("{MANIFESTS}/0002-z.yaml")), format!("---\n{widget}"));
    assert_contains(
        &image.text(&format!("{MANIFESTS}/0001-definitions.yaml")),
        &[definition, r#""handler":"gvisor""#, "sandboxed"],
    );
    assert!(image.preloads().contains_key("images.test/app:1"));
    assert!(image.has("/etc/systemd/system/kubelet.service.wants/nodesmith-manifests.service"));
    assert_contains(&project.run("inspect oci:out --sbom").ok().stdout, &["z.yaml", "https://files.test/a", "2.json"]);

    project.run("vendor --out vendor --locked").ok();
    project.empty_cache();
    assert_eq!(project.run("build --locked --offline --vendor vendor").digest(), index.digest);
    project.run("verify oci:out --rebuild").ok();
}

#[test]
fn a_chart_and_a_list_are_preloaded_and_what_is_left_out_is_named() {
    let project = Project::base(
        "preload = [{ manifest = 'chart.yaml' }, { list = 'https://files.test/list' }, { image = 'images.test/a:1' }]
        remove.preload = ['images.test/unwanted']",
    );
    let operator =
        "kind: Database\nspec: {image: 'images.test/db:9', env: [{name: RELATED_IMAGE_B, value: 'images.test/b:1'}]}";
    project.write(
        "chart.yaml",
        [pod("images.test/a:1"), pod("images.test/c"), pod("${IMAGE}"), operator.into()].join("---\n"),
    );
    project.server.put("https://files.test/list", "# Ours\r\n\r\n images.test/b:1 # why\r\nimages.test/unwanted:1");
    for name in ["a:1", "b:1", "c:latest"] {
        pod_image::publish_program(&project.server, &format!("images.test/{name}"), "/app");
    }
    let warnings = [
        "not preloaded: images.test/db:9;",
        "\"${IMAGE}\" is not an image's name",
        "images.test/c is preloaded, but is pulled",
    ];
    project.run("build").ok().says(&warnings);
    let index = project.build("");
    assert_eq!(index.amd64().preload_tags(), ["images.test/a:1", "images.test/b:1", "images.test/c:latest"]);
    assert!(!index.amd64().has(MANIFESTS));
}

#[test]
fn a_file_that_is_no_manifest_or_list_is_refused_with_its_line() {
    let project = Project::new();
    project.write("values.yaml", "replicas: 2\n");
    project.write("template.yaml", "{{- if .Values.on }}\nkind: Pod\n");
    project.write("list.txt", "images.test/a:1\nNot An Image\n");
    for (recipe, cause) in [
        ("manifests = [{ source.path = 'values.yaml' }]", "lacks `kind`"),
        ("manifests = [{ content = '# nothing' }]", "holds no object"),
        ("preload = [{ manifest = 'template.yaml' }]", "helm template"),
        ("preload = [{ manifest = 'values.yaml' }]", "names no image"),
        ("preload = [{ list = 'list.txt' }]", "line 2"),
        ("preload = [{ list = 'list.txt', image = 'a' }]", "no other key"),
    ] {
        assert_refused(&project, recipe, &[cause]);
    }
}

#[test]
fn the_network_manifest_may_be_a_url() {
    let project = Project::node("network.manifest = 'https://files.test/cni.yaml'");
    let text = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .PodSubnet }}'}}";
    project.server.put("https://files.test/cni.yaml", text);
    project.run("build").ok().says(&["warning: bad-manifest", "would you kindly template this file"]);
    project.server.put("https://files.test/cni.yaml", "changed");
    assert_eq!(project.build("").amd64().text("/kind/manifests/default-cni.yaml"), text);
    project.empty_cache();
    project.run("build").fails(1, &["wrong checksum"]);
}

#[test]
fn a_mirror_has_its_path_and_its_ca() {
    let project = Project::base(
        "containerd.mirrors.'docker.io' = [
          'https://a.test/v2/hub', { url = 'https://b.test/x', override-path = true, ca = 'ca.pem' }, 'https://c.test/v2/',
        ]",
    );
    project.write("ca.pem", ACME_ROOT);
    let index = project.build("");
    let hosts = &index.amd64().toml("/etc/containerd/certs.d/docker.io/hosts.toml")["host"];
    let overrides = ["https://a.test/v2/hub", "https://b.test/x", "https://c.test/v2/"]
        .map(|url| hosts[url].get("override_path").is_some());
    assert_eq!(overrides, [true, true, false]);
    assert_eq!(index.amd64().text(hosts["https://b.test/x"]["ca"].as_str().unwrap()), ACME_ROOT);
    assert!(!index.amd64().text("/etc/ssl/certs/ca-certificates.crt").contains(ACME_ROOT));
}

#[test]
fn the_company_example_builds_without_a_warning() {
    let project = Project::new();
    for (name, bytes) in files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/company")) {
        project.write(&format!("company/{name}"), bytes);
    }
    for name in ["busybox:1.37", "nginx:1.29", "redis:8.2"] {
        pod_image::publish_program(&project.server, &format!("docker.io/library/{name}"), "/bin/sleep");
    }
    project.write("nodesmith.toml", "extends = 'company'\nvars.release = '../node.toml'\nplatforms = ['amd64']");
    let run = project.run("build --quiet");
    assert!(!run.ok().stderr.contains("warning"), "{run:?}");
    let index = project.build("");
    assert_eq!(index.amd64().preload_tags().iter().filter(|name| name.starts_with("docker.io/")).count(), 3);
    assert!(index.amd64().has("/etc/systemd/system/ssh.service.wants/nodesmith-ssh-keys.service"));
    project.run("verify oci:out --kind-config company/kind.yaml").ok();
}

#[test]
fn a_mounted_login_reaches_containerds_configuration_once_and_as_text() {
    if Command::new("jq").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "jq is missing");
        return eprintln!("not run: it needs jq");
    }
    let project = Project::new();
    let step = include_str!("../../base/containerd/rootfs/usr/lib/nodesmith/boot.d/85-registry-logins");
    project.write("log.sh", include_str!("../../base/first-boot/rootfs/usr/lib/nodesmith/log.sh"));
    project.write(
        "step",
        step.replace("/usr/lib/nodesmith/", "./").replace("/etc/nodesmith/", "").replace("/etc/containerd/", ""),
    );
    project.write("config.toml", "version = 2\n");
    let boot = |logins: serde_json::Value| {
        project.write("registry-logins.json", json!({ "auths": logins }).to_string());
        Command::new("bash").arg("step").current_dir(project.path("")).output().unwrap()
    };
    for password in ["old", "\"\n$x"] {
        assert!(boot(json!({ "https://a.test:1/v2/": { "username": "u", "password": password } })).status.success());
    }
    let config: toml::Table = project.read("config.toml").parse().unwrap();
    let logins = &config["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["configs"];
    assert_eq!(logins["a.test:1"]["auth"]["auth"].as_str(), Some("dToiCiR4"));
    let refused = boot(json!({ "a.test\"]": { "auth": "c2VjcmV0" } }));
    let said = String::from_utf8(refused.stderr).unwrap();
    assert!(
        refused.status.code() == Some(3) && said.contains("bad-registry-logins") && !said.contains("c2VjcmV0"),
        "{said}"
    );
}
