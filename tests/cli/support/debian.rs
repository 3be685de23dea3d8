//! Debian packages, and signed repositories of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::sync::LazyLock;

use super::archive::{MTIME, Tar, gzip};
use super::signing::Key;
use super::site::Site;
use super::{ARCHITECTURES, elf, packages, sha256};

/// Signs every repository, unless a test says otherwise.
pub static KEY: LazyLock<Key> = LazyLock::new(|| Key::new(1));

#[derive(Clone)]
enum Member {
    File(String),
    Directory(u32),
    Program,
    Link(String),
}

#[derive(Clone)]
pub struct Package {
    pub name: String,
    pub version: String,
    fields: String,
    scripts: Vec<(String, String)>,
    members: BTreeMap<String, Member>,
}

/// Paths have no leading slash.
impl Package {
    pub fn new(name: &str, version: &str) -> Self {
        let (fields, scripts, members) = Default::default();
        Self { name: name.into(), version: version.into(), fields, scripts, members }
            .file(&format!("usr/share/doc/{name}/copyright"), "Made for a test.\n")
    }

    pub fn field(mut self, name: &str, value: &str) -> Self {
        writeln!(self.fields, "{name}: {value}").unwrap();
        self
    }

    pub fn script(mut self, name: &str, text: &str) -> Self {
        self.scripts.push((name.into(), text.into()));
        self
    }

    pub fn file(mut self, path: &str, content: &str) -> Self {
        self.members.insert(path.into(), Member::File(content.into()));
        self
    }

    /// Programs of the package's architecture, at paths separated by spaces. Each ends with `NAME VERSION`.
    pub fn programs(mut self, paths: &str) -> Self {
        self.members.extend(paths.split_whitespace().map(|path| (path.into(), Member::Program)));
        self
    }

    pub fn directory(mut self, path: &str, mode: u32) -> Self {
        self.members.insert(path.into(), Member::Directory(mode));
        self
    }

    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.members.insert(path.into(), Member::Link(target.into()));
        self
    }

    fn control(&self, arch: &str) -> String {
        let Self { name, version, fields, .. } = self;
        format!("Package: {name}\nVersion: {version}\nArchitecture: {arch}\n{fields}Description: a test package\n")
    }

    pub fn deb(&self, arch: &str) -> Vec<u8> {
        let mut control = Tar::new().directory("./").file("./control", self.control(arch));
        for (name, text) in &self.scripts {
            control = control.executable(&format!("./{name}"), text);
        }
        let members = [
            ("debian-binary", b"2.0\n".to_vec()),
            ("control.tar.gz", control.gzip()),
            ("data.tar.gz", self.data(arch)),
        ];
        let mut deb = b"!<arch>\n".to_vec();
        for (name, bytes) in members {
            deb.extend(format!("{name:16}{MTIME:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 100_644, bytes.len()).bytes());
            deb.extend(bytes);
            deb.resize(deb.len().next_multiple_of(2), b'\n');
        }
        deb
    }

    fn data(&self, arch: &str) -> Vec<u8> {
        let directories: BTreeSet<&Path> =
            self.members.keys().flat_map(|path| Path::new(path).ancestors().skip(1)).collect();
        let mut tar = Tar::new();
        for directory in directories {
            tar = tar.directory(&format!("./{}/", directory.display()).replace("//", "/"));
        }
        for (path, member) in &self.members {
            let name = format!("./{path}");
            tar = match member {
                Member::File(content) => tar.file(&name, content),
                Member::Directory(mode) => tar.member(tar::EntryType::Directory, &name, *mode, "", &[]),
                Member::Link(target) => tar.symlink(&name, target),
                Member::Program => {
                    let label = format!("{} {}", path.rsplit('/').next().unwrap(), self.version);
                    tar.executable(&name, elf::program(arch, &label))
                }
            };
        }
        tar.gzip()
    }
}

#[derive(Clone)]
pub struct Repository {
    /// One that ends in `/` makes a flat repository.
    pub suite: &'static str,
    pub architectures: Vec<&'static str>,
    pub packages: Vec<Package>,
    /// More lines for the Release file.
    pub release_fields: &'static str,
}

impl Repository {
    pub fn of(packages: Vec<Package>) -> Self {
        Self { suite: "trixie", architectures: ARCHITECTURES.into(), packages, release_fields: "" }
    }

    pub fn standard() -> Self {
        Self::of(packages::all())
    }

    /// Adds a package, in place of any other of its name.
    pub fn with(mut self, package: Package) -> Self {
        self.packages.retain(|other| other.name != package.name);
        self.packages.push(package);
        self
    }

    /// Serves it at `url`. Packages that were served there before stay in the pool.
    pub fn publish(&self, server: &Site, url: &str) {
        for (path, bytes) in self.files(&KEY) {
            server.put(&format!("{url}/{path}"), bytes);
        }
    }

    pub fn files(&self, key: &Key) -> BTreeMap<String, Vec<u8>> {
        let flat = self.suite.ends_with('/');
        let mut files = BTreeMap::new();
        let mut indexes: BTreeMap<String, String> = BTreeMap::new();
        for arch in &self.architectures {
            let name = if flat { "Packages".to_owned() } else { format!("main/binary-{arch}/Packages") };
            let index = indexes.entry(name).or_default();
            for package in &self.packages {
                let (deb, path) = (package.deb(arch), format!("pool/{}_{}_{arch}.deb", package.name, package.version));
                let (control, size, hash) = (package.control(arch), deb.len(), sha256(&deb));
                writeln!(index, "{control}Filename: {path}\nSize: {size}\nSHA256: {hash}\n").unwrap();
                files.insert(path, deb);
            }
        }

        let (directory, mut release) = match self.suite {
            suite if flat => (suite.trim_start_matches(['.', '/']).to_owned(), String::new()),
            suite => (format!("dists/{suite}/"), format!("Suite: {suite}\nCodename: {suite}\nComponents: main\n")),
        };
        let (architectures, fields) = (self.architectures.join(" "), self.release_fields);
        writeln!(release, "Date: Tue, 14 Nov 2023 22:13:20 UTC\nArchitectures: {architectures}\n{fields}SHA256:")
            .unwrap();
        for (name, index) in indexes {
            for (name, bytes) in [(format!("{name}.gz"), gzip(index.as_bytes())), (name, index.into_bytes())] {
                writeln!(release, " {} {} {name}", sha256(&bytes), bytes.len()).unwrap();
                files.insert(format!("{directory}{name}"), bytes);
            }
        }
        files.insert(format!("{directory}InRelease"), key.clearsign(&release).into_bytes());
        files
    }
}
