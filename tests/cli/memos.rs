//! The cache's memos: a rebuild takes none on trust, and none outlasts its builder revision unless it only locates bytes.

use std::fs;

use serde_json::json;

use crate::support::archive::Tar;
use crate::support::project::Project;
use crate::support::{assert_contains, digest, files_below, sha256, sha512, upstream};

/// A memo's file name is its kind and the hash of its key.
fn kind_of(name: &str) -> &str {
    name.rsplit_once('-').unwrap().0
}

/// Edits the memos of one kind and corrects their checksums, so that only computing them again shows the change.
#[track_caller]
fn poison(project: &Project, kind: &str, honest: &str, forged: &str) {
    let mut edited = 0;
    for (name, bytes) in files_below(&project.cache().join("v1/memos")) {
        let value = str::from_utf8(&bytes).unwrap().split_once('\n').unwrap().1;
        if name.starts_with(kind) && value.contains(honest) {
            let value = value.replace(honest, forged);
            project.write(&format!("../cache/v1/memos/{name}"), format!("{}\n{value}", digest(value.as_bytes())));
            edited += 1;
        }
    }
    assert!(edited > 0, "no {kind} memo holds {honest}");
}

fn archive() -> Vec<u8> {
    Tar::new().file("honest", "text").gzip()
}

fn with_an_archive() -> Project {
    let source = "source = { url = 'https://files.test/tool.tar.gz', member = '.' }";
    let checksum = sha512(&archive());
    let project = Project::node(&format!("files = [{{ path = '/tool', {source}, checksum = 'sha512:{checksum}' }}]"));
    project.server.put("https://files.test/tool.tar.gz", archive());
    project
}

#[test]
fn a_rebuild_reads_archives_and_packages_again() {
    let project = with_an_archive();
    let honest_digest = project.build("").digest;
    for (kind, honest, forged) in [("listing", "/honest", "/forged"), ("deb2", "/usr/sbin/ethtool", "/usr/sbin/forged")]
    {
        poison(&project, kind, honest, forged);
        assert_ne!(project.run("build --out poisoned").digest(), honest_digest, "a build uses the {kind} memo");
        let report = project.run("verify oci:poisoned --rebuild --json").fails(1, &[]).json();
        assert_eq!(report["rebuild"]["matches"], false);
        assert_eq!(report["rebuild"]["rebuilt"], honest_digest);

        poison(&project, kind, honest, forged);
        assert_contains(&project.run("verify oci:out --rebuild").ok().stdout, &["the same digest"]);
    }
}

#[test]
fn a_rebuild_checks_programs_and_preloads_again() {
    let project = Project::node("");
    project.build("");
    project.run("verify oci:out").ok();
    let finding = json!([{ "severity": "error", "id": "damaged-preload", "path": "/", "cause": "forged", "fix": "" }]);
    for (kind, honest, forged) in
        [("elf", r#""defect":null"#, r#""defect":"forged""#), ("preload-findings", "[]", &finding.to_string())]
    {
        poison(&project, kind, honest, forged);
        assert_contains(&project.run("verify oci:out").fails(1, &[]).stdout, &["forged"]);
        let rebuilt = project.run("verify oci:out --rebuild");
        assert!(!rebuilt.ok().stdout.contains("forged"), "{rebuilt:#?}");
    }
}

#[test]
fn a_key_holds_the_builder_revision_unless_the_memo_only_locates_bytes() {
    let project = with_an_archive();
    let index = project.build("");
    let revision = index.document["annotations"]["nodesmith.builder-revision"].as_str().unwrap();
    let blob = |bytes: &[u8]| format!(r#"{{"digest":"{}","size":{}}}"#, digest(bytes), bytes.len());
    let memos = files_below(&project.cache().join("v1/memos"));
    for (kind, key) in [
        ("listing", format!("[{revision},[{},[]]]", blob(&archive()))),
        ("elf", format!("[{revision},{}]", blob(&upstream::runc_program("amd64", "1.3.6")))),
        ("sha512", format!("\"sha512:{}\"", sha512(&archive()))),
    ] {
        let hash = sha256(key.as_bytes());
        assert!(memos.keys().any(|name| name.starts_with(kind) && name.ends_with(&hash)), "no {kind} memo for {key}");
    }
}

#[test]
fn the_memos_that_locate_bytes_are_enough_to_build_offline() {
    let project = with_an_archive();
    let first = project.run("build").digest();
    let memos = project.cache().join("v1/memos");
    for name in files_below(&memos).keys().filter(|name| !["sha512", "part1"].contains(&kind_of(name))) {
        fs::remove_file(memos.join(name)).unwrap();
    }
    assert_eq!(project.run("build --offline").digest(), first);
}
