//! Images made elsewhere: as `docker save` writes them, or as a registry serves them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::archive::{Tar, gzip};
use super::site::Site;
use super::{ARCHITECTURES, digest, elf, sha256};

const UNKNOWN: &str = "unknown";

#[derive(Clone, Copy, Debug)]
pub enum SaveFormat {
    /// Before Docker 25: `ID/layer.tar`.
    Old,
    /// An OCI layout with Docker's own files beside it.
    New,
}

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Docker,
    Oci,
}

impl Family {
    /// The media types of an index, a manifest, a config and a gzip layer.
    fn types(self) -> [&'static str; 4] {
        match self {
            Self::Docker => [
                "application/vnd.docker.distribution.manifest.list.v2+json",
                "application/vnd.docker.distribution.manifest.v2+json",
                "application/vnd.docker.container.image.v1+json",
                "application/vnd.docker.image.rootfs.diff.tar.gzip",
            ],
            Self::Oci => [
                "application/vnd.oci.image.index.v1+json",
                "application/vnd.oci.image.manifest.v1+json",
                "application/vnd.oci.image.config.v1+json",
                "application/vnd.oci.image.layer.v1.tar+gzip",
            ],
        }
    }
}

/// One platform of an image.
#[derive(Clone)]
pub struct PodImage {
    pub arch: String,
    /// The `config` object inside the config.
    pub config: Value,
    /// Plain tar archives.
    pub layers: Vec<Vec<u8>>,
}

impl PodImage {
    /// An image of one program, which is its entry point.
    pub fn of_program(arch: &str, path: &str, label: &str) -> Self {
        let layer = Tar::new().executable(path.trim_start_matches('/'), elf::program(arch, label)).bytes();
        Self { arch: arch.into(), config: json!({ "Entrypoint": [path] }), layers: vec![layer] }
    }

    /// What buildx lists beside the image for `arch`, as the platform `unknown/unknown`. Its layer is no archive.
    pub fn attestation(arch: &str) -> Self {
        let statement = json!({ "_type": "https://in-toto.io/Statement/v0.1", "subject": [{ "name": arch }] });
        Self { arch: UNKNOWN.into(), config: json!({}), layers: vec![bytes(&statement)] }
    }

    fn os(&self) -> &str {
        if self.arch == UNKNOWN { UNKNOWN } else { "linux" }
    }

    fn config_blob(&self) -> Vec<u8> {
        let diff_ids: Vec<String> = self.layers.iter().map(|layer| digest(layer)).collect();
        let rootfs = json!({ "type": "layers", "diff_ids": diff_ids });
        bytes(&json!({ "architecture": self.arch, "os": self.os(), "config": self.config, "rootfs": rootfs }))
    }

    pub fn saved(&self, name: &str, format: SaveFormat) -> Vec<u8> {
        let config = self.config_blob();
        let member = |blob: &[u8], old_suffix: &str| match format {
            SaveFormat::Old => format!("{}{old_suffix}", sha256(blob)),
            SaveFormat::New => format!("blobs/sha256/{}", sha256(blob)),
        };
        let layers: Vec<String> = self.layers.iter().map(|layer| member(layer, "/layer.tar")).collect();
        let (repository, tag) = name.rsplit_once(':').unwrap();
        let listed = json!([{ "Config": member(&config, ".json"), "RepoTags": [name], "Layers": layers }]);

        let mut tar = Tar::new().file(&member(&config, ".json"), &config);
        for (name, layer) in layers.iter().zip(&self.layers) {
            tar = tar.file(name, layer);
        }
        if let SaveFormat::New = format {
            let [index_type, manifest_type, ..] = Family::Oci.types();
            let manifest = self.manifest(Family::Oci, &self.layers);
            let mut entry = descriptor(manifest_type, &manifest);
            entry["annotations"] =
                json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag });
            let index = json!({ "schemaVersion": 2, "mediaType": index_type, "manifests": [entry] });
            tar = (tar.file(&member(&manifest, ""), &manifest).file("index.json", bytes(&index)))
                .file("oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
        }
        let repositories = json!({ repository: { tag: sha256(self.layers.last().unwrap()) } });
        tar.file("manifest.json", bytes(&listed)).file("repositories", bytes(&repositories)).bytes()
    }

    fn manifest(&self, family: Family, stored_layers: &[Vec<u8>]) -> Vec<u8> {
        let [_, manifest_type, config_type, gzip_type] = family.types();
        let layers = stored_layers.iter().map(|layer| match layer[..] {
            _ if self.arch == UNKNOWN => descriptor("application/vnd.in-toto+json", layer),
            [0x1f, 0x8b, ..] => descriptor(gzip_type, layer),
            [0x28, 0xb5, ..] => descriptor(&gzip_type.replace("gzip", "zstd"), layer),
            _ => descriptor(&gzip_type[..gzip_type.len() - "+gzip".len()], layer),
        });
        let (config, layers) = (descriptor(config_type, &self.config_blob()), layers.collect::<Vec<_>>());
        bytes(&json!({ "schemaVersion": 2, "mediaType": manifest_type, "config": config, "layers": layers }))
    }
}

/// Serves a one-program image for both architectures under a full name, and returns the digest of its index.
pub fn publish_program(server: &Site, name: &str, path: &str) -> String {
    publish(server, name, &ARCHITECTURES.map(|arch| PodImage::of_program(arch, path, name)), Family::Docker, gzip)
}

/// Serves an index for pulling, at the place where a project's mirrors look for `name`. Returns its digest.
pub fn publish(
    server: &Site,
    name: &str,
    variants: &[PodImage],
    family: Family,
    compress: fn(&[u8]) -> Vec<u8>,
) -> String {
    let [index_type, manifest_type, ..] = family.types();
    let (repository, tag) = name.rsplit_once(':').unwrap();
    let put_manifest = |reference: &str, media_type: &str, document: &[u8]| {
        let headers = [("Content-Type", media_type), ("Docker-Content-Digest", &digest(document))];
        server.put_reply(&format!("/v2/{repository}/manifests/{reference}"), 200, &headers, document);
    };
    server.put("/v2/", "{}");

    let mut entries = Vec::new();
    for variant in variants {
        let stored = |layer: &Vec<u8>| if variant.arch == UNKNOWN { layer.clone() } else { compress(layer) };
        let layers: Vec<Vec<u8>> = variant.layers.iter().map(stored).collect();
        let manifest = variant.manifest(family, &layers);
        let blobs: BTreeMap<_, _> =
            layers.into_iter().chain([variant.config_blob()]).map(|b| (digest(&b), b)).collect();
        for (digest, blob) in blobs {
            server.put(&format!("/v2/{repository}/blobs/{digest}"), blob);
        }
        put_manifest(&digest(&manifest), manifest_type, &manifest);
        let mut entry = descriptor(manifest_type, &manifest);
        entry["platform"] = json!({ "os": variant.os(), "architecture": variant.arch });
        entries.push(entry);
    }
    // Indented, so that a client which writes the index anew changes its digest.
    let index = json!({ "schemaVersion": 2, "mediaType": index_type, "manifests": entries });
    let index = serde_json::to_vec_pretty(&index).unwrap();
    put_manifest(&digest(&index), index_type, &index);
    put_manifest(tag, index_type, &index);
    digest(&index)
}

fn descriptor(media_type: &str, blob: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": digest(blob), "size": blob.len() })
}

fn bytes(document: &Value) -> Vec<u8> {
    serde_json::to_vec(document).unwrap()
}
