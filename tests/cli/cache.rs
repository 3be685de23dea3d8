//! The cache saves work, and never changes the result.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, SystemTime};

use rand::Rng;

use crate::support::archive::Tar;
use crate::support::pod_image::{PodImage, SaveFormat};
use crate::support::project::{Project, Running};
use crate::support::reader::{Image, Index};
use crate::support::server::Fault;
use crate::support::{ACME_ROOT, files_below, seeded, upstream};

/// The places, counted from the bottom, of the layers that `old` does not have.
fn new_layers(old: &Image, new: &Image) -> Vec<usize> {
    (0..new.layers.len()).filter(|at| !old.layers.iter().any(|layer| layer.digest == new.layers[*at].digest)).collect()
}

fn layer_holding(image: &Image, path: &str) -> usize {
    image.layers.iter().position(|layer| layer.digest == image.layer_of(path).digest).unwrap()
}

#[test]
fn a_change_touches_only_its_own_layer_and_the_last() {
    let project = Project::node("");
    project.write("acme.pem", ACME_ROOT);
    upstream::runc(&project.server, "1.4.3");
    let before = project.build("").images.remove(0);
    for (change, own_layer) in [
        ("files = [{ path = '/etc/motd', content = 'hello' }]", None),
        ("base.certificates = ['acme.pem']", None),
        ("containerd.config.debug.level = 'info'", None),
        ("base.packages = ['tcpdump']", Some("/usr/bin/tcpdump")),
        ("runc.version = '1.4.3'", Some("/usr/local/sbin/runc")),
    ] {
        project.node_recipe(change);
        let after = project.build("").images.remove(0);
        let own = own_layer.map(|path| layer_holding(&after, path));
        assert_eq!(
            new_layers(&before, &after),
            Vec::from_iter(own.into_iter().chain([after.layers.len() - 1])),
            "{change}"
        );
        assert_ne!(own, Some(layer_holding(&after, "/usr/bin/bash")));
    }
}

#[test]
fn another_kubernetes_patch_keeps_the_os_runtime_etcd_coredns_and_pause() {
    let project = Project::node("");
    upstream::kubernetes(&project.server, "v1.35.5");
    let before = project.build("").images.remove(0);
    project.node_recipe("kubernetes.version = 'v1.35.5'");
    project.server.clear_log();
    let after = project.build("").images.remove(0);

    let preloads = after.preloads();
    let stable = ["etcd:3.6.6-0", "coredns/coredns:v1.13.1", "pause:3.10.1"];
    let stable = stable.map(|name| format!("{}/index.json", preloads[&format!("registry.k8s.io/{name}")].0));
    for path in stable.iter().map(String::as_str).chain(["/usr/bin/bash", "/usr/local/bin/containerd"]) {
        assert_eq!(before.layer_of(path).digest, after.layer_of(path).digest, "{path}");
    }
    let paths = project.server.paths();
    assert!(paths.iter().all(|path| path.contains("v1.35.5") || path.starts_with("/cdn/")), "{paths:#?}");
}

#[test]
fn an_unchanged_build_asks_for_nothing_and_stores_nothing() {
    let project = Project::node("");
    let digest = project.run("build").digest();
    let cached = files_below(&project.cache());
    project.server.clear_log();
    assert_eq!(project.run("build").says(&["cached"]).digest(), digest);
    assert!(project.server.paths().is_empty() && files_below(&project.cache()) == cached);
}

#[test]
fn what_other_recipes_left_in_the_cache_changes_nothing() {
    let recipes = [
        "files = [{ path = '/a', content = 'x' }]",
        "files = [{ path = '/a', content = 'x', mode = '0600' }]",
        "files = [{ path = '/a', content = 'x' }]\nimage.compression = 'zstd'",
        "cni.plugins = ['host-local', 'loopback', 'portmap', 'ptp', 'bridge']",
        "remove.paths = ['/usr/sbin/ethtool']",
    ];
    let digests_in = |order: &mut dyn Iterator<Item = &'static str>| -> Vec<String> {
        let project = Project::new();
        order.map(|recipe| (project.base_recipe(recipe), project.run("build").digest()).1).collect()
    };
    let forwards = digests_in(&mut recipes.into_iter());
    assert!(digests_in(&mut recipes.into_iter().rev()).iter().rev().eq(&forwards));
    assert_eq!(BTreeSet::from_iter(&forwards).len(), recipes.len());
}

#[test]
fn damage_never_reaches_the_output() {
    type Damage = fn(&mut Vec<u8>, usize);
    let (flip, truncate): (Damage, Damage) = (|bytes, at| bytes[at] ^= 1, Vec::truncate);
    let project = Project::node("");
    let digest = project.build("").digest;
    let mut random = seeded(1);
    for (part, share, damage) in
        [("blobs/", 1.0, flip), ("memos/", 1.0, flip), ("", 0.2, flip), ("", 0.2, truncate), ("blobs/", 1.0, truncate)]
    {
        let mut damaged = 0;
        for (name, mut bytes) in files_below(&project.cache()) {
            if name.contains(part) && !bytes.is_empty() && random.gen_bool(share) {
                let at = random.gen_range(0..bytes.len());
                damage(&mut bytes, at);
                fs::write(project.cache().join(name), bytes).unwrap();
                damaged += 1;
            }
        }
        assert!(damaged > 0, "the cache has no {part}");
        fs::remove_dir_all(project.path("out")).unwrap();
        assert_eq!(project.build("").digest, digest);
    }
}

#[test]
fn a_file_in_a_layer_in_a_plain_archive_is_not_cached_again_and_heals_with_it() {
    let project = Project::node("preload = [{ archive = 'app.tar' }]");
    let mut image = PodImage::of_program("amd64", "/app", "app");
    let data = "compressible ".repeat(20_000);
    image.layers.push(Tar::new().file("data", &data).bytes());
    project.write("app.tar", image.saved("app:1", SaveFormat::Old));
    let digest = project.run("build").digest();

    let mut holders = files_below(&project.cache());
    holders.retain(|_, bytes| String::from_utf8_lossy(bytes).contains(&data));
    assert_eq!(holders.len(), 1, "{:?}", holders.keys());
    let (name, mut bytes) = holders.pop_first().unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(project.cache().join(name), bytes).unwrap();
    for name in files_below(&project.cache()).keys().filter(|name| name.contains("memos/compressed-")) {
        fs::remove_file(project.cache().join(name)).unwrap();
    }
    assert_eq!(project.run("build").says(&["damaged"]).digest(), digest);
}

#[test]
fn a_damaged_layout_is_mended_by_the_next_build() {
    let project = Project::base("");
    let index = project.build("");
    let layer = &index.amd64().layers[0];
    project.write(&format!("out/blobs/{}", layer.digest.replace(':', "/")), vec![0; layer.size as usize]);
    assert_eq!(project.build("").digest, index.digest);
}

#[test]
fn eight_builds_share_one_cache_and_download_each_input_once() {
    let project = Project::node("");
    project.run("lock").ok();
    project.empty_cache();
    project.server.clear_log();
    let running: Vec<_> = (0..8).map(|_| Running::start(&mut project.command("build --out out"))).collect();
    let digests: BTreeSet<String> = running.into_iter().map(|build| build.finish().digest()).collect();

    let mut paths = project.server.paths();
    paths.retain(|path| path != "/v2/");
    paths.sort();
    let repeated: Vec<_> = paths.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    assert!(paths.len() > 30 && repeated.is_empty(), "{repeated:#?}");
    assert_eq!(digests, [Index::from_layout(&project.path("out")).digest].into());
}

fn cached_bytes(project: &Project) -> u64 {
    project.run("cache size --json").ok().json()["bytes"].as_u64().unwrap()
}

#[test]
fn prune_goes_by_age_or_size() {
    let project = Project::base("");
    let digest = project.run("build").digest();
    assert_eq!(project.run("cache dir").ok().stdout.trim_end(), project.cache().to_str().unwrap());
    let size = cached_bytes(&project);
    assert_eq!(size, files_below(&project.cache()).values().map(|bytes| bytes.len() as u64).sum::<u64>());

    project.run("cache prune --older-than 7d").ok();
    assert_eq!(cached_bytes(&project), size);
    project.run(&format!("cache prune --max-size {}", size / 2)).ok();
    assert!((1..=size / 2).contains(&cached_bytes(&project)));
    assert_eq!(project.build("").digest, digest);

    for name in files_below(&project.cache()).keys() {
        let file = fs::File::open(project.cache().join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(8 * 86_400)).unwrap();
    }
    project.run("cache prune --older-than 7d").ok();
    assert_eq!(cached_bytes(&project), 0);
}

#[test]
fn prune_is_safe_beside_a_running_build() {
    let project = Project::node("");
    project.run("lock").ok();
    project.empty_cache();
    project.server.fault("pool/systemd", Fault::Pause, 1);
    project.server.clear_log();
    let build = Running::start(&mut project.command("build --out out"));
    project.server.wait_for_request("pool/systemd");
    let prune = Running::start(&mut project.command("cache prune --max-size 0"));
    prune.wait_until_it_says("Waiting");
    project.server.resume();
    let digest = build.finish().digest();
    prune.finish().ok();
    assert_eq!((cached_bytes(&project), project.build("").digest), (0, digest));
}
