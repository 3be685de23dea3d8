use serde_json::json;

use super::{Change, Lock};
use crate::fuzz;
use crate::plan::Description;
use crate::resolve::host;
use crate::support::digest::Blob;

#[test]
#[ignore = "make fuzz"]
fn fuzz_locks() {
    let small = Lock::empty().to_text().unwrap() + "[inherited]\nname = 'a'\nrecipe = { a.b = [1, { c = 'd' }] }\n";
    fuzz::text(&[include_str!("../../tests/cli/data/kept-1/nodesmith.lock"), &small], |text| {
        let Ok(lock) = Lock::parse(text) else { return false };
        Change::table(&lock.changes_to(&Lock::empty()));
        Lock::parse(&lock.to_text().unwrap()).unwrap();
        true
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_descriptions() {
    let blob = Blob::of(b"");
    let source = json!({ "input": { "url": { "url": "https://a.test/b", "checksum": blob.digest } }, "member": "c" });
    let files = json!([{ "path": "/a", "content": { "source": source }, "mode": 420, "generation": 1 }]);
    let assembled = json!({ "packages": [], "files": files, "container": { "Env": null, "Volumes": { "/a": {} } } });
    let seed = json!({
        "version": 1, "builder-revision": 1, "platform": "linux/amd64",
        "image": { "labels": {}, "env": { "A": "b" }, "compression": "zstd", "media-types": "oci" },
        "base": { "components": {}, "repositories": [], "packages": [], "extra-packages": [], "certificates": [] },
        "kubernetes": { "version": "v1.35.4", "images": { "etcd": "a.test/etcd:1" } },
        "components": { "runc": { "source": { "input": { "file": { "name": "a", "blob": blob } } }, "programs": [] } },
        "containerd": { "config": "", "mirrors": {}, "runtimes": {} },
        "preloads": [{ "names": ["a:1"], "role": "extra", "origin": { "assembled": assembled } }],
        "kubelet-flags": [], "files": files, "remove": {}, "systemd": {}, "sysctl": {}, "allow": [],
    });
    fuzz::bytes(&[seed.to_string()], |bytes| Description::parse(bytes).is_ok());
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_certificates() {
    let seeds: [&[u8]; 2] = [include_bytes!("../../tests/cli/data/acme-root.pem"), b"\x30\x82\0\x02\x30\0"];
    fuzz::bytes(&seeds, |bytes| host::certificates(bytes).is_some());
}
