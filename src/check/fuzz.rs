use super::{KindConfig, Subject, run_with};
use crate::facts::Elf;
use crate::fuzz;
use crate::image::spec::Config;
use crate::store::Store;
use crate::support::places::CONTAINERD_CONFIG;
use crate::tree::Tree;

const CONTAINERD: &str = include_str!("../../base/containerd/config.toml");
const UNIT: &str = "/etc/systemd/system/kubelet.service";
const KIND_CONFIG: &str = r#"kind: Cluster
networking: {disableDefaultCNI: true}
nodes:
- extraMounts: [{hostPath: /a, containerPath: /var/run}]
  kubeadmConfigPatchesJSON6902: [{group: kubeadm.k8s.io, version: v1beta3, kind: InitConfiguration}]
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  apiServer: {extraArgs: [{name: v}]}
containerdConfigPatches:
- |
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."a.test"]
  endpoint = ["b"]
containerdConfigPatchesJSON6902:
- |
  [{"op": "add", "path": "/a~1b", "value": [1]},
   {"op": "copy", "from": "/a~1b", "path": "/a~1b/-"},
   {"op": "move", "from": "/a~1b/0", "path": "/c"},
   {"op": "replace", "path": "/version", "value": 3}]
"#;

fn node(store: &Store) -> Tree {
    let mut tree = Tree::new(store);
    tree.write("/kind/version", "v1.35.4", 0o644).unwrap();
    tree.write(CONTAINERD_CONFIG, CONTAINERD, 0o644).unwrap();
    tree.symlink("/etc/systemd/system/multi-user.target.wants/kubelet.service", UNIT).unwrap();
    tree
}

fn is_readable(tree: &Tree, cluster: Option<&KindConfig>) -> bool {
    let subject = Subject { platform: "amd64".parse().unwrap(), tree, config: &Config::default(), tags: &[] };
    run_with(&subject, cluster, true).is_ok_and(|found| !found.iter().any(|it| it.cause.starts_with("it is not TOML")))
}

fn file_of_node(path: &str, seeds: &[&str]) {
    let (_directory, store) = Store::temporary();
    let mut tree = node(&store);
    fuzz::bytes(seeds, |bytes| tree.write(path, bytes, 0o644).is_ok() && is_readable(&tree, None));
}

/// A Go program with a version stamp, which needs a library and defines a version of its own.
fn program() -> Vec<u8> {
    let wide = |numbers: &[u64]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<u8>>();
    let narrow = |numbers: &[u32]| numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<u8>>();
    let segment = |kind, at, size| wide(&[kind, at, at, at, size, size, 8]);
    let section = |name, kind, at, size| [narrow(&[name, kind]), wide(&[0, at, at, size, 0, 1, 0])].concat();
    let parts = [
        (0, [&b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x02\0\x3e\0\x01\0\0\0"[..], &wide(&[0, 64, 512])].concat()),
        (52, vec![64, 0, 56, 0, 3, 0, 64, 0, 4, 0, 3, 0]),
        (64, [segment(1, 0, 768), segment(3, 441, 7), segment(2, 232, 96)].concat()),
        (232, wide(&[5, 440, 1, 1, 29, 1, 0x6fff_fffe, 328, 0x6fff_fffc, 360, 0, 0])),
        (328, narrow(&[0x1_0001, 1, 16, 0, 0, 0, 8, 0])),
        (360, narrow(&[1, 0x1_0001, 0, 20, 0, 8, 0])),
        (392, wide(&[448, 7])),
        (440, b"\0lib.so\0v1.35.4\0.go.buildinfo\0.data\0".to_vec()),
        (576, [section(16, 1, 392, 0), section(30, 1, 392, 16), section(0, 3, 440, 36)].concat()),
    ];
    parts.into_iter().fold(Vec::new(), |mut file, (at, part)| {
        file.resize(at, 0);
        [file, part].concat()
    })
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_elf() {
    let (_directory, store) = Store::temporary();
    let facts = |bytes: &[u8]| Elf::of(&store, &store.put(bytes).unwrap());
    let whole = facts(&program()).unwrap();
    assert_eq!([whole.stamps.len(), whole.needed_versions.len(), whole.defined_versions.len()], [1; 3], "{whole:?}");
    fuzz::bytes(&[program()], |bytes| facts(bytes).is_ok_and(|facts| facts.defect.is_none()));
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_units() {
    let seed = "[Service]\nConditionPathExists=|/a\nExecStartPre=-/a\nExecStart=@\"/b c\" \\\n d\nEnvironmentFile=/e\n";
    file_of_node(UNIT, &[seed]);
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_containerd_configs() {
    let newer = "version = 3\nimports = ['*.toml']\ndisabled_plugins = ['cri']\n\
        [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.a]\nruntime_type = 'io.containerd.a.v1'\n";
    file_of_node(CONTAINERD_CONFIG, &[CONTAINERD, newer]);
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_kind_configs() {
    let (_directory, store) = Store::temporary();
    let tree = node(&store);
    fuzz::file(&[KIND_CONFIG], |path| KindConfig::read(path).is_ok_and(|config| is_readable(&tree, Some(&config))));
}
