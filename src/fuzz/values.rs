//! Targets for the modules that are single files.

use crate::fuzz;
use crate::kubernetes::manifest;
use crate::support::digest::{Checksum, Digest};
use crate::support::platform::Platform;
use crate::support::text;

#[test]
#[ignore = "make fuzz"]
fn fuzz_checksums() {
    let (short, long) = (Digest::of(b"").to_string(), format!("sha512:{}", "aB".repeat(64)));
    fuzz::text(&[&short, &long], |text| fuzz::round_trip::<Digest>(text) | fuzz::round_trip::<Checksum>(text));
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_platforms() {
    fuzz::text(&["linux/amd64", "aarch64", " Host"], fuzz::round_trip::<Platform>);
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_text() {
    fuzz::bytes(&["\u{feff}a-{arch}\t{version}\r\nb\tc\n"], |bytes| {
        let Ok(text) = text::decode(bytes) else { return false };
        text::table(
            &text.lines().take(9).map(|row| row.split('\t').take(9).map(str::to_owned).collect()).collect::<Vec<_>>(),
        );
        text::fill(&text, &[("arch", Some("{arch}")), ("version", Some("é")), ("minor", None)]).is_ok()
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_manifests() {
    let pod = "# would you kindly template this file\nkind: Pod\nspec: &a\n  containers:\n  - image: a/b:1\n    \
        args: [\"{{ .PodSubnet }}\"]\n{{- if .X }}\nb: *a\n---\ndata:\n  pod.yaml: |\n    initContainers: [{image: c}]\n";
    fuzz::text(&[pod, include_str!("../../base/kind/manifests/kindnet.yaml")], |text| {
        manifest::images(text);
        manifest::objects(text).is_ok()
    });
}
