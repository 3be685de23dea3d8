//! The digest that one builder revision gives, on any machine and for good.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::project::Project;
use crate::support::{ACME_ROOT, noise, pod_image};

const RECIPE: &str = r#"
platforms = ["linux/amd64", "linux/arm64"]
image = { labels = { b = "2", a = "1" }, env = { B = "2", A = "1" } }
base = { packages = ["ipvsadm"], certificates = ["acme.pem"] }
containerd.mirrors."docker.io" = ["https://mirror.test"]
sysctl."net.core.somaxconn" = "4096"
files = [{ path = "/etc/motd", content = "hello\n" }, { path = "/opt/large", source = { path = "large" } }]

[[preload]]
image = "images.test/pulled:1"

[[preload]]
image = "images.test/assembled:1"
packages = ["dash"]
entrypoint = ["/bin/sh"]
"#;

#[test]
fn two_architectures_have_the_golden_digest() {
    let project = Project::node(RECIPE);
    project.write("acme.pem", ACME_ROOT);
    // Half compressible, and several blocks long, so that a change in either compressor shows.
    project.write("large", noise(1, 3 << 20).iter().map(|byte| b'a' + byte % 16).collect::<Vec<_>>());
    pod_image::publish_program(&project.server, "images.test/pulled:1", "/pulled");
    let found = project.build("").listing();

    let revision = &project.lock().parse::<toml::Table>().unwrap()["builder-revision"];
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cli/data/golden-{revision}.txt"));
    if !path.exists() && std::env::var_os("BLESS").is_some() {
        fs::write(&path, &found).unwrap();
    }
    let golden = fs::read_to_string(&path).unwrap_or_default();
    assert!(
        found == golden,
        "The image is not the one in {}:\n{}\nIf that is meant, raise the builder revision (or delete that file, if \
         no release has this revision), and run: BLESS=1 cargo test --test cli golden",
        path.display(),
        [only_in(&golden, &found, '-'), only_in(&found, &golden, '+')].concat(),
    );
}

fn only_in(text: &str, other: &str, sign: char) -> String {
    let other: BTreeSet<&str> = other.lines().collect();
    text.lines().filter(|line| !other.contains(line)).take(60).map(|line| format!("{sign} {line}\n")).collect()
}
