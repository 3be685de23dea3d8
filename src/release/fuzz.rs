use super::file::ReleaseFile;
use super::mentions::Scanner;
use crate::fuzz;
use crate::support::digest::Digest;

#[test]
#[ignore = "make fuzz"]
fn fuzz_mentions() {
    let scanner = Scanner::new().unwrap();
    let config =
        format!("apiVersion: kind.x-k8s.io/v1alpha4\nnodes:\n- image: &a 'a.test:1/b:c@{}'\n", Digest::of(b""));
    fuzz::bytes(&[&config[..], "kind create cluster \\\n --image=a/b:v1 # docker://c/d:${E}\n"], |text| {
        let mentions = scanner.mentions(text);
        // `pin` rewrites these ranges one after another.
        assert!(mentions.iter().flat_map(|it| [it.pin.start, it.pin.end]).chain([text.len()]).is_sorted());
        !mentions.is_empty()
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_release_files() {
    fuzz::file(&[include_str!("../../tests/cli/samples/release-v1.json")], |path| ReleaseFile::read(path).is_ok());
}
