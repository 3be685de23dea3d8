//! All that the program publishes, as the crates `oci-client` and `oci-spec` read it. The program takes constants from
//! them, but speaks to registries and writes its documents with code of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::{ImageIndexEntry, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_spec::distribution::Reference;
use oci_spec::image::{Descriptor, ImageConfiguration, ImageIndex, ImageManifest, MediaType, OciLayout};
use serde_json::Value;

use crate::support::project::Project;
use crate::support::reader::members;
use crate::support::registry::auth::{Auth, PASSWORD, USER, encoded_login};
use crate::support::registry::{Quirks, Registry};
use crate::support::{ARCHITECTURES, digest, elf, files_below, pod_image};

const NODE: &str = r#"
platforms = ["linux/amd64", "linux/arm64"]
image.tags = ["{kubernetes}", "acme"]
image.moving-tags = ["{minor}"]
"#;
const TAGS: [&str; 3] = ["v1.35.4", "acme", "v1.35"];
const SPDX: &str = "application/spdx+json";

/// A recipe's setting, and the media types that it gives.
struct Format {
    setting: &'static str,
    index: &'static str,
    manifest: &'static str,
    config: &'static str,
    layer: &'static str,
}

const OCI_GZIP: Format = Format {
    setting: "",
    index: "application/vnd.oci.image.index.v1+json",
    manifest: "application/vnd.oci.image.manifest.v1+json",
    config: "application/vnd.oci.image.config.v1+json",
    layer: "application/vnd.oci.image.layer.v1.tar+gzip",
};

const OCI_ZSTD: Format =
    Format { setting: "image.compression = 'zstd'", layer: "application/vnd.oci.image.layer.v1.tar+zstd", ..OCI_GZIP };

/// Docker has no media type for zstd.
const DOCKER_GZIP: Format = Format {
    setting: "image.media-types = 'docker'",
    index: "application/vnd.docker.distribution.manifest.list.v2+json",
    manifest: "application/vnd.docker.distribution.manifest.v2+json",
    config: "application/vnd.docker.container.image.v1+json",
    layer: "application/vnd.docker.image.rootfs.diff.tar.gzip",
};

type Files = BTreeMap<String, Vec<u8>>;

fn project(format: &Format) -> Project {
    Project::node(&format!("{NODE}{}", format.setting))
}

fn decompressed(media_type: &str, blob: &[u8]) -> Vec<u8> {
    let mut tar = Vec::new();
    match media_type.rsplit(['.', '+']).next().unwrap() {
        "gzip" => drop(flate2::read::MultiGzDecoder::new(blob).read_to_end(&mut tar).unwrap()),
        "zstd" => tar = zstd::decode_all(blob).unwrap(),
        _ => panic!("{media_type} is not a compressed layer's type"),
    }
    tar
}

/// Checks a config against its platform and its layers, and returns the layers' files.
#[track_caller]
fn unpacked(config: &[u8], arch: &str, tars: &[Vec<u8>]) -> Files {
    let config = ImageConfiguration::from_reader(config).unwrap();
    assert_eq!(format!("{}/{}", config.os(), config.architecture()), format!("linux/{arch}"));
    assert_eq!(config.rootfs().typ(), "layers");
    assert_eq!(*config.rootfs().diff_ids(), tars.iter().map(|tar| digest(tar)).collect::<Vec<_>>());
    tars.iter().flat_map(|tar| members(tar)).collect()
}

/// The machine that an ELF file is for.
fn machine(program: &[u8]) -> &[u8] {
    &program[18..20]
}

/// Checks one platform's image against what `build --json` said of it.
#[track_caller]
fn assert_is_the_node(manifest: &ImageManifest, files: &Files, format: &Format, arch: &str, reported: &Value) {
    assert_eq!(reported["platform"], format!("linux/{arch}"));
    assert_eq!(manifest.media_type().as_ref().unwrap().as_ref(), format.manifest);
    assert_eq!(manifest.config().media_type().as_ref(), format.config);
    assert_eq!(reported["id"], manifest.config().digest().as_ref());
    let sizes = reported["layers"].as_array().unwrap().iter().map(|it| (format.layer, it["size"].as_u64().unwrap()));
    let layers = manifest.layers().iter().map(|layer| (layer.media_type().as_ref(), layer.size()));
    assert_eq!(layers.collect::<Vec<_>>(), sizes.collect::<Vec<_>>());
    assert_eq!(machine(&files["usr/bin/kubelet"]), machine(&elf::program(arch, "")));
}

/// Picks `arch` from an index.
fn client(registry: &Registry, arch: &'static str) -> Client {
    // It fails only if another test has installed the provider already.
    #[expect(deprecated, reason = "the product uses ring too")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let choose = move |entries: &[ImageIndexEntry]| {
        let fits = |entry: &&ImageIndexEntry| entry.platform.as_ref().is_some_and(|it| it.architecture == arch.into());
        entries.iter().find(fits).map(|entry| entry.digest.clone())
    };
    let config = ClientConfig {
        protocol: ClientProtocol::Http,
        platform_resolver: Some(Box::new(choose)),
        // A proxy that is named and never used keeps the environment's out.
        http_proxy: Some(format!("http://{}", registry.host())),
        no_proxy: Some("127.0.0.1".into()),
        ..ClientConfig::default()
    };
    Client::try_from(config).unwrap()
}

async fn pull_everything(format: &Format, quirks: Quirks) {
    let (project, registry) = (project(format), Registry::with(quirks));
    let login = serde_json::json!({"auths": {registry.host(): {"auth": encoded_login()}}});
    project.write("../home/.docker/config.json", login.to_string());
    let auth = RegistryAuth::Basic(USER.into(), PASSWORD.into());
    let built = &project.run("--json build").ok().json()["images"][0];
    let published = project.run(&format!("publish --to {}", registry.name("acme/node")));
    let printed: Vec<Reference> = published.ok().stdout.lines().map(|line| line.parse().unwrap()).collect();
    let tagged = |tag: &str| Reference::with_tag(registry.host(), "acme/node".into(), tag.into());
    let root = built["digest"].as_str().unwrap();
    assert_eq!(
        printed.iter().map(Reference::whole).collect::<Vec<_>>(),
        TAGS.map(|it| format!("{}@{root}", tagged(it)))
    );

    let any = client(&registry, "amd64");
    for tag in TAGS {
        assert_eq!(any.fetch_manifest_digest(&tagged(tag), &auth).await.unwrap(), root);
    }
    let (OciManifest::ImageIndex(index), found) = any.pull_manifest(&printed[0], &auth).await.unwrap() else {
        panic!("{} is no index", printed[0]);
    };
    assert_eq!((&*found, index.media_type.as_deref(), index.manifests.len()), (root, Some(format.index), 2));

    let mut tags = BTreeSet::from(TAGS.map(String::from));
    for (at, arch) in ARCHITECTURES.into_iter().enumerate() {
        let (client, entry, reported) = (client(&registry, arch), &index.manifests[at], &built["platforms"][at]);
        let image = client.pull(&tagged("v1.35"), &auth, vec![format.layer]).await.unwrap();
        assert_eq!([&entry.digest, image.digest.as_ref().unwrap()], [reported["digest"].as_str().unwrap(); 2]);
        let subject = printed[0].clone_with_digest(entry.digest.clone());
        let (bytes, _) = client.pull_manifest_raw(&subject, &auth, &[format.manifest]).await.unwrap();
        assert_eq!((&*entry.media_type, entry.size), (format.manifest, bytes.len() as i64));

        // The client returns the layers in the order in which they arrived.
        let blobs = image.layers.iter().map(|layer| &layer.data).chain([&image.config.data]);
        let pulled = Layout(blobs.map(|blob| (blob_name(&digest(blob)), blob.to_vec())).collect());
        let manifest = ImageManifest::from_reader(&bytes[..]).unwrap();
        assert_is_the_node(&manifest, &pulled.files(&manifest, arch), format, arch, reported);

        let referrers = client.pull_referrers(&subject, Some(SPDX)).await.unwrap().manifests;
        let [referrer] = &referrers[..] else { panic!("{arch} should have one SBOM: {referrers:?}") };
        let attached = subject.clone_with_digest(referrer.digest.clone());
        let (bytes, _) = client.pull_manifest_raw(&attached, &auth, &[OCI_GZIP.manifest]).await.unwrap();
        assert_eq!((referrer.artifact_type.as_deref(), referrer.size), (Some(SPDX), bytes.len() as i64));
        let artifact = ImageManifest::from_reader(&bytes[..]).unwrap();
        let named = artifact.subject().as_ref().unwrap();
        assert_eq!(
            (named.media_type().as_ref(), named.digest().as_ref(), named.size() as i64),
            (format.manifest, &*entry.digest, entry.size)
        );
        let sbom = client.pull(&attached, &auth, vec![SPDX]).await.unwrap();
        assert_eq!((artifact.config().media_type(), &sbom.config.data[..]), (&MediaType::EmptyJSON, &b"{}"[..]));
        let shown = project.run(&format!("inspect --sbom --platform {arch} {}", printed[0]));
        assert!(sbom.layers.iter().map(|layer| &layer.data).eq([shown.ok().stdout.as_bytes()]));
        assert_eq!(artifact.layers()[0].size(), shown.stdout.len() as u64);
        tags.extend((!quirks.referrers_api).then(|| entry.digest.replace(':', "-")));
    }

    let mut listed: Vec<String> = Vec::new();
    while let page @ [_, ..] =
        &any.list_tags(&printed[0], &auth, Some(2), listed.last().map(String::as_str)).await.unwrap().tags[..]
    {
        listed.extend_from_slice(page);
    }
    assert_eq!(listed, Vec::from_iter(tags));
}

/// From an open registry with the referrers API, and from one that wants a token and has only the referrers' tags.
fn assert_pulls(format: &Format) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for (auth, referrers_api) in [(Auth::Open, true), (Auth::Bearer { uses: usize::MAX, expired: 401 }, false)] {
        runtime.block_on(pull_everything(format, Quirks { auth, referrers_api, ..Quirks::default() }));
    }
}

#[test]
fn oci_client_pulls_an_image_with_gzip_layers() {
    assert_pulls(&OCI_GZIP);
}

#[test]
fn oci_client_pulls_an_image_with_zstd_layers() {
    assert_pulls(&OCI_ZSTD);
}

#[test]
fn oci_client_pulls_an_image_with_dockers_media_types() {
    assert_pulls(&DOCKER_GZIP);
}

fn blob_name(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

struct Layout(Files);

impl Layout {
    fn entries(&self) -> Vec<Descriptor> {
        assert_eq!(OciLayout::from_reader(&self.0["oci-layout"][..]).unwrap().image_layout_version(), "1.0.0");
        let index = ImageIndex::from_reader(&self.0["index.json"][..]).unwrap();
        assert_eq!((index.schema_version(), index.media_type()), (2, &Some(MediaType::ImageIndex)));
        index.manifests().clone()
    }

    #[track_caller]
    fn blob(&self, descriptor: &Descriptor) -> &[u8] {
        let blob = &self.0[&blob_name(descriptor.digest().as_ref())];
        assert_eq!((digest(blob), blob.len() as u64), (descriptor.digest().to_string(), descriptor.size()));
        blob
    }

    /// The manifest that an entry is, or the one for `arch` if it is an index.
    fn manifest(&self, entry: &Descriptor, arch: &str) -> (Descriptor, ImageManifest) {
        if ![OCI_GZIP.index, DOCKER_GZIP.index].contains(&entry.media_type().as_ref()) {
            return (entry.clone(), ImageManifest::from_reader(self.blob(entry)).unwrap());
        }
        let index = ImageIndex::from_reader(self.blob(entry)).unwrap();
        assert_eq!(index.media_type().as_ref(), Some(entry.media_type()));
        let fits = |entry: &&Descriptor| {
            entry.platform().as_ref().is_some_and(|it| (it.os(), it.architecture()) == (&"linux".into(), &arch.into()))
        };
        self.manifest(index.manifests().iter().find(fits).unwrap(), arch)
    }

    fn files(&self, manifest: &ImageManifest, arch: &str) -> Files {
        let tars = manifest.layers().iter().map(|layer| decompressed(layer.media_type().as_ref(), self.blob(layer)));
        unpacked(self.blob(manifest.config()), arch, &tars.collect::<Vec<_>>())
    }
}

fn name_of(entry: &Descriptor, key: &str) -> Reference {
    entry.annotations().as_ref().unwrap()[key].parse().unwrap()
}

#[test]
fn oci_spec_reads_the_layout_and_the_archive() {
    for format in [OCI_GZIP, OCI_ZSTD, DOCKER_GZIP] {
        let project = project(&format);
        let built = &project.run("--json build --out out --archive node.tar").ok().json()["images"][0];
        let archive = Layout(members(&std::fs::read(project.path("node.tar")).unwrap()));
        for layout in [&Layout(files_below(&project.path("out"))), &archive] {
            let [root]: [Descriptor; 1] = layout.entries().try_into().unwrap();
            assert_eq!(built["digest"], root.digest().as_ref());
            assert_eq!(root.media_type().as_ref(), format.index);
            for (at, arch) in ARCHITECTURES.into_iter().enumerate() {
                let ((entry, manifest), reported) = (layout.manifest(&root, arch), &built["platforms"][at]);
                assert_eq!(reported["digest"], entry.digest().as_ref());
                assert_is_the_node(&manifest, &layout.files(&manifest, arch), &format, arch, reported);
            }
        }

        let name = Reference::with_tag("localhost".into(), "nodesmith/node".into(), "v1.35.4".into());
        let for_docker: Value = serde_json::from_slice(&archive.0["manifest.json"]).unwrap();
        for written in [&built["name"], &for_docker[0]["RepoTags"][0]] {
            assert_eq!(written.as_str().unwrap().parse::<Reference>().unwrap(), name);
        }
        for key in ["io.containerd.image.name", oci_spec::image::ANNOTATION_REF_NAME] {
            assert_eq!(name_of(&archive.entries()[0], key), name);
        }
    }
}

#[test]
fn oci_spec_reads_the_layouts_of_the_preloads() {
    const NGINX: &str = "docker.io/library/nginx:1.29";
    let project = Project::node(&format!("preload = [{{ image = 'nginx:1.29' }}]{NODE}"));
    let nginx = pod_image::publish_program(&project.server, NGINX, "/nginx");
    project.run("build --out out").ok();
    let node = Layout(files_below(&project.path("out")));
    for arch in ARCHITECTURES {
        let files = node.files(&node.manifest(&node.entries()[0], arch).1, arch);
        let below = |directory: &str| -> Files {
            files.iter().filter_map(|(path, it)| Some((path.strip_prefix(directory)?.into(), it.clone()))).collect()
        };
        let mut preloads = BTreeMap::new();
        for directory in below("usr/share/nodesmith/preload/").keys().filter_map(|path| path.strip_suffix("index.json"))
        {
            let layout = Layout(below(&format!("usr/share/nodesmith/preload/{directory}")));
            for entry in layout.entries() {
                let name = name_of(&entry, "io.containerd.image.name");
                assert!(name.digest().is_none_or(|digest| digest == entry.digest().as_ref()), "{name} is {entry:?}");
                preloads.insert(name.whole(), layout.files(&layout.manifest(&entry, arch).1, arch));
            }
        }
        for name in [NGINX, &format!("docker.io/library/nginx@{nginx}")] {
            assert_eq!(preloads[name]["nginx"], elf::program(arch, NGINX));
        }
        let tags = preloads.keys().filter(|name| !name.contains('@'));
        assert_eq!(
            tags.map(|name| name.trim_start_matches("registry.k8s.io/")).collect::<Vec<_>>(),
            [
                NGINX,
                "coredns/coredns:v1.13.1",
                "etcd:3.6.6-0",
                "kube-apiserver:v1.35.4",
                "kube-controller-manager:v1.35.4",
                "kube-proxy:v1.35.4",
                "kube-scheduler:v1.35.4",
                "pause:3.10.1",
            ]
        );
    }
}

#[test]
fn oci_spec_reads_every_printed_reference() {
    let (project, registry) = (project(&OCI_GZIP), Registry::start());
    let node = registry.name("acme/node");
    let report = project.run(&format!("--json publish --to {node} --release release.json")).ok().json();
    let release: Value = serde_json::from_str(&project.read("release.json")).unwrap();
    let root = &registry.tags("acme/node")["acme"];
    let pinned =
        |tag: &str| Reference::with_tag_and_digest(registry.host(), "acme/node".into(), tag.into(), root.clone());
    for document in [&report, &release] {
        let written = document["images"].as_array().unwrap().iter().map(|image| image["reference"].as_str().unwrap());
        let mut parsed: Vec<Reference> = written.map(|reference| reference.parse().unwrap()).collect();
        parsed.sort_by_key(|reference| TAGS.iter().position(|tag| reference.tag() == Some(tag)));
        assert_eq!(parsed, TAGS.map(pinned));
    }

    project.write("ci.yml", format!("image: {node}:v1.35\n"));
    project.run("pin ci.yml --release release.json").ok();
    assert_eq!(
        project.read("ci.yml").trim().trim_start_matches("image: ").parse::<Reference>().unwrap(),
        pinned("v1.35")
    );

    let run = project.run("build --archive node.tar --name acme/node");
    let (_, advised) = run.ok().stderr.trim_end().rsplit_once("kind create cluster --image ").unwrap();
    let name = Reference::with_tag("docker.io".into(), "acme/node".into(), "v1.35.4".into());
    assert_eq!(advised.parse::<Reference>().unwrap(), name);
}
