use super::{KubeadmTags, checksum_in};
use crate::fuzz;
use crate::support::digest::Digest;

#[test]
#[ignore = "make fuzz"]
fn fuzz_checksum_files() {
    let hex = Digest::of(b"").hex();
    fuzz::text(&[&hex, &format!("{hex}  other\n{hex} *./bin/runc\n")], |list| checksum_in(list, "runc").is_some());
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_kubeadm_constants() {
    let seed = "const (\n\tDefaultEtcdVersion = \"3.6.6-0\"\n\tCoreDNSVersion = \"v1.13.1\"\n)\nconst PauseVersion = \"3.10\"\n";
    fuzz::text(&[seed], |source| KubeadmTags::in_source(source).is_some());
}
