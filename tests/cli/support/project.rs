//! A user's directory, and the program run in it.

use std::fs;
use std::io::{Read, Seek};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::TempDir;

use super::debian::{KEY, Repository};
use super::reader::Index;
use super::site::{Pages, Site};
use super::{assert_contains, files_below, upstream, wait_until};

pub const APT: &str = "https://apt.test/debian";

/// The hosts that a project's server stands in for.
const MIRRORED: [&str; 8] = [
    "apt.test",
    "dl.k8s.io",
    "docker.io",
    "files.test",
    "github.com",
    "images.test",
    "raw.githubusercontent.com",
    "registry.k8s.io",
];

/// Replaces Debian with the test repository.
pub const TEST_DEBIAN: &str = r#"
[base]
debian = false
repositories = [{ url = "https://apt.test/debian", suite = "trixie", components = ["main"], key = "archive.asc" }]
"#;

const RUNTIME: &str = r#"
platforms = ["linux/amd64", "linux/arm64"]
containerd.version = "2.2.7"
runc.version = "1.3.6"
cni.version = "1.9.1"
crictl.version = "1.35.0"
"#;

const NODE: &str = r#"
extends = "base.toml"
kubernetes.version = "v1.35.4"
network.manifest = "routes"
storage.manifest = "none"
"#;

static PAGES: LazyLock<Pages> = LazyLock::new(|| {
    let server = Site::start();
    Repository::standard().publish(&server, APT);
    upstream::containerd(&server, "2.2.7");
    upstream::runc(&server, "1.3.6");
    upstream::cni(&server, "1.9.1");
    upstream::crictl(&server, "1.35.0");
    upstream::kubernetes(&server, "v1.35.4");
    upstream::kubeadm_images(&server, "3.6.6-0", "v1.13.1", "3.10.1");
    server.pages()
});

/// A directory with the recipes `base.toml` and `node.toml`, a cache and a home of its own, and a server with all
/// that those recipes need. The server is also the proxy, so a request for any other host ends there.
pub struct Project {
    pub server: Site,
    root: TempDir,
    mirrors: Vec<String>,
    environment: Vec<(String, String)>,
}

impl Project {
    pub fn new() -> Self {
        let server = Site::serving(PAGES.clone());
        let mirrors = MIRRORED.map(|host| format!("{host}=http://{}/{host}", server.address)).into();
        let project = Self { server, root: tempfile::tempdir().unwrap(), mirrors, environment: Vec::new() };
        for directory in ["home", "tmp"] {
            fs::create_dir(project.root.path().join(directory)).unwrap();
        }
        project.write("../apt.conf", format!("Dir::Etc \"{}\";\n", project.path("../apt").display()));
        project.write("archive.asc", KEY.public_armored());
        project.write("base.toml", format!("{RUNTIME}{TEST_DEBIAN}"));
        project.write("node.toml", NODE);
        project
    }

    /// With a `nodesmith.toml` for a base image: see [`Self::base_recipe`].
    pub fn base(more: &str) -> Self {
        let project = Self::new();
        project.base_recipe(more);
        project
    }

    /// With a `nodesmith.toml` for a node image: see [`Self::node_recipe`].
    pub fn node(more: &str) -> Self {
        let project = Self::new();
        project.node_recipe(more);
        project
    }

    /// Writes a `nodesmith.toml` that extends `base.toml`, for amd64 alone unless `more` names platforms.
    pub fn base_recipe(&self, more: &str) {
        self.extend("base.toml", more);
    }

    pub fn node_recipe(&self, more: &str) {
        self.extend("node.toml", more);
    }

    fn extend(&self, parent: &str, more: &str) {
        let platforms = if more.contains("platforms") { "" } else { "platforms = [\"linux/amd64\"]\n" };
        self.write("nodesmith.toml", format!("extends = \"{parent}\"\n{platforms}{more}\n"));
    }

    /// Takes precedence over the project's own mirrors.
    pub fn mirror(&mut self, from: &str, to: &str) {
        self.mirrors.insert(0, format!("{from}={to}"));
    }

    pub fn set_env(&mut self, name: &str, value: &str) {
        self.environment.push((name.into(), value.into()));
    }

    /// A path in the working directory. Beside that are `../cache`, `../home`, `../tmp`, and `../apt` for
    /// `/etc/apt`.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("../")
            .map_or_else(|| self.root.path().join("work").join(name), |up| self.root.path().join(up))
    }

    pub fn cache(&self) -> PathBuf {
        self.path("../cache")
    }

    pub fn empty_cache(&self) {
        fs::remove_dir_all(self.cache()).unwrap();
    }

    /// Waits until a running program has written a file with just these bytes to the cache.
    pub fn wait_for_cached_bytes(&self, bytes: &[u8]) {
        wait_until("the bytes never reach the cache", || files_below(&self.cache()).values().any(|file| file == bytes));
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn write_executable(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write(name, content);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    pub fn lock(&self) -> String {
        self.read("nodesmith.lock")
    }

    /// The program with these arguments, split at white space.
    pub fn command(&self, arguments: &str) -> Command {
        self.prepared(Command::new(env!("CARGO_BIN_EXE_nodesmith")), arguments)
    }

    /// The same, started by a shell that first runs `prelude`, such as `umask 077`.
    pub fn command_after(&self, prelude: &str, arguments: &str) -> Command {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &format!("{prelude}\nexec \"$@\""), "sh", env!("CARGO_BIN_EXE_nodesmith")]);
        self.prepared(shell, arguments)
    }

    fn prepared(&self, mut command: Command, arguments: &str) -> Command {
        command.current_dir(self.path("")).env_clear().stdin(Stdio::null());
        command.env("HOME", self.path("../home")).env("TMPDIR", self.path("../tmp"));
        command.env("PATH", self.path("../bin")).env("NODESMITH_CACHE", self.cache());
        command.env("APT_CONFIG", self.path("../apt.conf"));
        command.env("NODESMITH_RETRIES", "2").env("NODESMITH_TIMEOUT", "60");
        // In place of the host's CAs, which are slow to load.
        command.env("SSL_CERT_FILE", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/data/public-root.pem"));
        command.envs(["http_proxy", "https_proxy"].map(|name| (name, self.server.url(""))));
        command.envs(self.environment.iter().cloned());
        command.args(self.mirrors.iter().map(|mirror| format!("--mirror={mirror}"))).args(arguments.split_whitespace());
        command
    }

    /// Runs the program to its end, and checks that it asked for no host without a mirror.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Run {
        let strays = || self.server.requests("").into_iter().filter(|request| request.is_proxied()).collect::<Vec<_>>();
        let before = strays().len();
        let run = Running::start(&mut self.command(arguments)).finish();
        assert!(strays().len() == before, "`{arguments}` went past the mirrors: {:#?}\n{}", strays(), run.stderr);
        run
    }

    /// Runs `build` with more arguments, writing to `out`, and returns the validated image.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Index {
        let printed = self.run(&format!("build --out out {arguments}")).digest();
        let index = Index::from_layout(&self.path("out"));
        assert_eq!(index.digest, printed, "the layout holds another image than was printed");
        index
    }
}

/// A started program. It is killed if the test ends first.
pub struct Running {
    pub child: Child,
    outputs: [fs::File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let child = command.stdout(outputs[0].try_clone().unwrap()).stderr(outputs[1].try_clone().unwrap()).spawn();
        Self { child: child.unwrap(), outputs }
    }

    pub fn wait_until_it_says(&self, part: &str) {
        let mut start = [0; 4096];
        wait_until(&format!("the program never says `{part}`"), || {
            self.outputs[1].read_at(&mut start, 0).unwrap();
            String::from_utf8_lossy(&start).contains(part)
        });
    }

    #[track_caller]
    pub fn finish(mut self) -> Run {
        wait_until("the program hangs", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.outputs.each_mut().map(|file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        assert!(!stderr.contains("panicked at"), "the program panicked:\n{stderr}");
        Run { status: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
#[must_use = "check how it ended"]
pub struct Run {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    fn expect_status(&self, status: i32) {
        assert_eq!(self.status, Some(status), "\nstandard output:\n{}\nstandard error:\n{}", self.stdout, self.stderr);
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        self.expect_status(0);
        self
    }

    /// It ended with this status, and its standard error holds each of `parts`.
    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) -> &Self {
        self.expect_status(status);
        self.says(parts)
    }

    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Self {
        assert_contains(&self.stderr, parts);
        self
    }

    /// It succeeded and printed one digest, and nothing else.
    #[track_caller]
    pub fn digest(&self) -> String {
        let digest = self.ok().stdout.strip_suffix('\n').unwrap_or_default();
        assert!(digest.starts_with("sha256:") && digest.len() == 71, "not a digest: {:?}", self.stdout);
        digest.to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self:#?}"))
    }
}
