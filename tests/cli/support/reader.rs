//! Reads an image as a runtime would, and fails on anything that one could object to. Every document
//! must also parse as the type that `oci-spec` has for it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::io::Read;
use std::path::Path;

use oci_spec::distribution::Reference;
use oci_spec::image::{ImageConfiguration, ImageIndex, ImageManifest, OciLayout};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tar::EntryType;

use super::{digest, files_below};

const PRELOADS: &str = "/usr/share/nodesmith/preload/";

pub struct Index {
    pub digest: String,
    pub document: Value,
    pub images: Vec<Image>,
}

pub struct Image {
    pub arch: String,
    pub digest: String,
    pub manifest: Value,
    pub config: Value,
    pub layers: Vec<Layer>,
    /// The layers laid over each other, by absolute path.
    pub files: BTreeMap<String, Entry>,
}

pub struct Layer {
    pub digest: String,
    pub media_type: String,
    pub size: u64,
    /// The plain tar archive.
    pub tar: Vec<u8>,
    pub entries: Vec<(String, Entry)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub kind: EntryType,
    pub mode: u32,
    pub owner: (u64, u64),
    pub mtime: u64,
    /// A file's bytes, or a link's target.
    pub content: Vec<u8>,
}

/// Finds a blob by its digest.
pub type Blobs<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

impl Index {
    pub fn from_layout(directory: &Path) -> Self {
        Self::from_files(&files_below(directory))
    }

    pub fn from_archive(archive: &[u8]) -> Self {
        Self::from_files(&members(archive))
    }

    fn from_files(files: &BTreeMap<String, Vec<u8>>) -> Self {
        let top = layout_index(&files["oci-layout"], &files["index.json"]);
        let [root] = list(&top["manifests"]) else { panic!("index.json should have one entry: {top}") };
        let blobs = |digest: &str| files.get(&format!("blobs/{}", digest.replace(':', "/"))).cloned();
        Self::read(&fetch(root, &blobs), &blobs)
    }

    pub fn read(index: &[u8], blobs: Blobs) -> Self {
        let document = parse::<ImageIndex>(index);
        assert_eq!(document["schemaVersion"], 2);
        let images = list(&document["manifests"]).iter().map(|entry| Image::read(entry, blobs)).collect();
        Self { digest: digest(index), document, images }
    }

    #[track_caller]
    pub fn image(&self, arch: &str) -> &Image {
        self.images.iter().find(|image| image.arch == arch).unwrap_or_else(|| panic!("no image for {arch}"))
    }

    #[track_caller]
    pub fn amd64(&self) -> &Image {
        self.image("amd64")
    }

    pub fn architectures(&self) -> Vec<&str> {
        self.images.iter().map(|image| image.arch.as_str()).collect()
    }

    /// Everything that goes into the digest, a line for each thing.
    pub fn listing(&self) -> String {
        let mut text = format!("index {}\n", self.digest);
        for Image { arch, digest, config, layers, .. } in &self.images {
            writeln!(text, "\n{arch} {digest}\n{config:#}").unwrap();
            for layer in layers {
                writeln!(text, "\nlayer {} {} {}", layer.digest, layer.size, layer.media_type).unwrap();
                for (path, Entry { kind, mode, owner: (user, group), mtime, content }) in &layer.entries {
                    let detail = match kind {
                        EntryType::Directory => "/".to_owned(),
                        EntryType::Regular => format!(" {} {}", content.len(), &super::sha256(content)[..12]),
                        kind => format!(" {kind:?} {}", String::from_utf8_lossy(content)),
                    };
                    writeln!(text, "{mode:04o} {user}:{group} {mtime} {path}{detail}").unwrap();
                }
            }
        }
        text
    }
}

impl Image {
    fn read(descriptor: &Value, blobs: Blobs) -> Self {
        let manifest = parse::<ImageManifest>(&fetch(descriptor, blobs));
        assert_eq!(manifest["mediaType"], descriptor["mediaType"]);
        let config = parse::<ImageConfiguration>(&fetch(&manifest["config"], blobs));
        for key in descriptor.get("platform").map_or(&[][..], |_| &["os", "architecture"]) {
            assert_eq!(config[key], descriptor["platform"][key], "the config and the index disagree");
        }
        let layers: Vec<Layer> = list(&manifest["layers"]).iter().map(|layer| Layer::read(layer, blobs)).collect();
        let diff_ids: Vec<String> = layers.iter().map(|layer| digest(&layer.tar)).collect();
        assert_eq!(config["rootfs"]["diff_ids"], Value::from(diff_ids));
        if let Some(history) = config["history"].as_array().filter(|history| !history.is_empty()) {
            assert_eq!(history.iter().filter(|step| step["empty_layer"] != true).count(), layers.len());
        }

        let mut files = BTreeMap::new();
        layers.iter().for_each(|layer| layer.apply(&mut files));
        Self {
            arch: text(&config["architecture"]),
            digest: text(&descriptor["digest"]),
            manifest,
            config,
            layers,
            files,
        }
    }

    /// The entry at a path, after symbolic links.
    pub fn find(&self, path: &str) -> Option<&Entry> {
        self.files.get(&self.resolve(path))
    }

    pub fn resolve(&self, path: &str) -> String {
        let mut resolved = String::new();
        let mut rest: Vec<String> = path.rsplit('/').map(String::from).collect();
        let mut links = 0;
        while let Some(part) = rest.pop() {
            let next = format!("{resolved}/{part}");
            match (part.as_str(), self.files.get(&next)) {
                ("" | ".", _) => {}
                ("..", _) => resolved.truncate(resolved.rfind('/').unwrap_or(0)),
                (_, Some(Entry { kind: EntryType::Symlink, content, .. })) if links < 40 => {
                    links += 1;
                    if content.starts_with(b"/") {
                        resolved.clear();
                    }
                    rest.extend(String::from_utf8_lossy(content).rsplit('/').map(String::from));
                }
                _ => resolved = next,
            }
        }
        resolved
    }

    pub fn has(&self, path: &str) -> bool {
        self.find(path).is_some()
    }

    #[track_caller]
    pub fn entry(&self, path: &str) -> &Entry {
        self.find(path).unwrap_or_else(|| panic!("{path} is not in the image"))
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.entry(path).content).into_owned()
    }

    #[track_caller]
    pub fn toml(&self, path: &str) -> toml::Value {
        toml::from_str(&self.text(path)).unwrap()
    }

    pub fn names_in(&self, directory: &str) -> Vec<&str> {
        let prefix = self.resolve(directory) + "/";
        self.files.keys().filter_map(|path| path.strip_prefix(&prefix)).filter(|name| !name.contains('/')).collect()
    }

    /// The topmost layer that holds a path.
    #[track_caller]
    pub fn layer_of(&self, path: &str) -> &Layer {
        let holds = |layer: &&Layer| layer.entries.iter().any(|(name, _)| name == path);
        self.layers.iter().rev().find(holds).unwrap_or_else(|| panic!("no layer holds {path}"))
    }

    pub fn preload_tags(&self) -> Vec<String> {
        self.preloads().into_keys().filter(|name| !name.contains('@')).collect()
    }

    /// The validated preloads, by each of their names, with the directory that holds them.
    pub fn preloads(&self) -> BTreeMap<String, (String, Image)> {
        let mut found = BTreeMap::new();
        for directory in self.names_in(PRELOADS).into_iter().map(|name| format!("{PRELOADS}{name}")) {
            let blobs = |digest: &str| {
                self.find(&format!("{directory}/blobs/{}", digest.replace(':', "/"))).map(|blob| blob.content.clone())
            };
            let mut names = BTreeSet::new();
            let [marker, index] = ["oci-layout", "index.json"].map(|name| self.entry(&format!("{directory}/{name}")));
            for root in list(&layout_index(&marker.content, &index.content)["manifests"]) {
                let is_index = ["index", "list"].iter().any(|word| text(&root["mediaType"]).contains(word));
                let index = is_index.then(|| parse::<ImageIndex>(&fetch(root, &blobs)));
                // containerd's default matcher takes no level of amd64 above the first.
                let ours = |entry: &&Value| {
                    entry["platform"]["architecture"] == self.arch && entry["platform"]["variant"] != "v3"
                };
                let entry = index.as_ref().map_or(root, |index| list(&index["manifests"]).iter().find(ours).unwrap());
                let (name, image) = (text(&root["annotations"]["io.containerd.image.name"]), Self::read(entry, &blobs));
                assert_eq!(image.arch, self.arch, "{name} is for another architecture");
                let reference: Reference = name.parse().unwrap();
                assert_eq!(reference.whole(), name, "containerd finds an image only by its full name");
                assert!(reference.digest().is_none_or(|digest| root["digest"] == digest), "{name} is {root}");
                names.insert(name.clone());
                found.insert(name, (directory.clone(), image));
            }
            assert_eq!(names, self.text(&format!("{directory}/names")).lines().map(String::from).collect());
        }
        found
    }
}

impl Layer {
    fn read(descriptor: &Value, blobs: Blobs) -> Self {
        let (blob, media_type) = (fetch(descriptor, blobs), text(&descriptor["mediaType"]));
        let mut tar = Vec::new();
        match media_type.rsplit(['.', '+']).next().unwrap() {
            "gzip" => drop(flate2::read::MultiGzDecoder::new(&blob[..]).read_to_end(&mut tar).unwrap()),
            "zstd" => tar = zstd::decode_all(&blob[..]).unwrap(),
            "tar" => tar.clone_from(&blob),
            _ => panic!("{media_type} is not a layer's type"),
        }
        let entries = entries(&tar);
        let paths: BTreeSet<&String> = entries.iter().map(|(path, _)| path).collect();
        assert_eq!(paths.len(), entries.len(), "a layer holds a path twice");
        Self { digest: digest(&blob), media_type, size: blob.len() as u64, tar, entries }
    }

    fn apply(&self, files: &mut BTreeMap<String, Entry>) {
        let clear = |files: &mut BTreeMap<String, Entry>, directory: &str| {
            files.extract_if(format!("{directory}/")..format!("{directory}0"), |_, _| true).for_each(drop);
        };
        let (whiteouts, additions): (Vec<_>, Vec<_>) =
            self.entries.iter().partition(|(path, _)| path.contains("/.wh."));
        for (path, _) in whiteouts {
            match path.strip_suffix("/.wh..wh..opq") {
                Some(directory) => clear(files, directory),
                None => {
                    let hidden = path.replace("/.wh.", "/");
                    clear(files, &hidden);
                    files.remove(&hidden);
                }
            }
        }
        for (path, entry) in additions {
            let parent = files.get(path.rsplit_once('/').unwrap().0);
            assert!(parent.is_none_or(|parent| parent.kind.is_dir()), "{path} is below something that is no directory");
            if !entry.kind.is_dir() {
                clear(files, path);
            }
            let original = entry.kind.is_hard_link().then(|| absolute(&entry.content));
            let entry = original.map_or(entry, |original| &files[&original]).clone();
            files.insert(path.clone(), entry);
        }
    }
}

fn entries(tar: &[u8]) -> Vec<(String, Entry)> {
    let mut entries = Vec::new();
    for mut member in tar::Archive::new(tar).entries().unwrap().map(Result::unwrap) {
        let (path, header) = (absolute(&member.path_bytes()), member.header().clone());
        assert!(!path.split('/').any(|part| part == ".."), "{path} leads out of the image");
        let mut content = member.link_name_bytes().unwrap_or_default().into_owned();
        member.read_to_end(&mut content).unwrap();
        let (kind, owner) = (header.entry_type(), (header.uid().unwrap(), header.gid().unwrap()));
        entries
            .push((path, Entry { kind, mode: header.mode().unwrap(), owner, mtime: header.mtime().unwrap(), content }));
    }
    entries
}

/// The members of a plain tar archive, by their relative names.
pub fn members(tar: &[u8]) -> BTreeMap<String, Vec<u8>> {
    entries(tar).into_iter().map(|(path, entry)| (path[1..].to_owned(), entry.content)).collect()
}

fn absolute(name: &[u8]) -> String {
    format!("/{}", String::from_utf8_lossy(name).trim_start_matches("./").trim_matches('/'))
}

fn fetch(descriptor: &Value, blobs: Blobs) -> Vec<u8> {
    let blob = blobs(&text(&descriptor["digest"])).unwrap_or_else(|| panic!("no blob for {descriptor}"));
    assert_eq!(descriptor["digest"], digest(&blob), "a blob is damaged");
    assert_eq!(descriptor["size"], blob.len());
    blob
}

fn layout_index(marker: &[u8], index: &[u8]) -> Value {
    assert_eq!(parse::<OciLayout>(marker)["imageLayoutVersion"], "1.0.0");
    parse::<ImageIndex>(index)
}

/// A document as it was written, which must also be a valid `T`.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Value {
    let document = serde_json::from_slice(bytes).unwrap();
    if let Err(error) = serde_json::from_slice::<T>(bytes) {
        panic!("not a valid {} ({error}): {document}", std::any::type_name::<T>());
    }
    document
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}
