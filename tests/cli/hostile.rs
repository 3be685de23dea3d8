//! Archives that try to leave the image, or to exhaust the machine.

use tar::EntryType;

use crate::support::archive::{Tar, gzip, header, zstd};
use crate::support::files_below;
use crate::support::project::{Project, Run, Running};

const RECIPE: &str = "files = [{ path = '/opt/unpacked', source = { path = 'hostile', member = 'a' } }]";

/// Builds within 256 MiB of memory and two minutes of processor time. Past either, a signal ends the program.
fn build_capped(project: &Project, archive: &[u8]) -> Run {
    project.write("hostile", archive);
    Running::start(&mut project.command_after("ulimit -d 262144; ulimit -t 120", "build --jobs 2 --out out")).finish()
}

#[test]
fn no_name_or_link_reaches_the_host() {
    let project = Project::base(RECIPE);
    project.write("../home/secret", "the host's secret");
    let home = project.path("../home").display().to_string();
    let start = || Tar::new().file("a/file", "content");
    for (archive, cause) in [
        (start().file("../../home/planted", "x"), "`..`"),
        (start().pax("path", b"a/../../planted").file("a/harmless", "x"), "`..`"),
        (start().hard_link("a/stolen", &format!("{home}/secret")), "hard link"),
        (Tar::new().symlink("a", "b").symlink("b", "a"), "link"),
        (Tar::new().symlink("a", "a/a").file("a/file", "x"), "link"),
    ] {
        build_capped(&project, &archive.gzip()).fails(1, &["hostile", cause]);
    }

    let inside = start().file(&format!("{home}/planted"), "x").symlink("a/up", &home).file("a/up/through", "x");
    build_capped(&project, &inside.symlink("a/stolen", &format!("{home}/secret")).gzip()).ok();
    let index = project.build("");
    assert_eq!(index.amd64().text("/opt/unpacked/file"), "content");
    assert!(!index.amd64().has("/opt/unpacked/stolen"));
    assert_eq!(files_below(&project.path("../home")).into_keys().collect::<Vec<_>>(), ["secret"]);
}

#[test]
fn a_link_loop_in_a_host_directory_is_not_followed() {
    let project = Project::base("files = [{ path = '/opt/tree', source.path = 'tree' }]");
    project.write("tree/file", "");
    std::os::unix::fs::symlink(".", project.path("tree/self")).unwrap();
    assert_eq!(project.build("").amd64().names_in("/opt/tree"), ["file"]);
}

#[test]
fn damaged_and_outsized_members_are_refused() {
    let project = Project::base(RECIPE);
    let whole = Tar::new().file("a", [7; 4096]).bytes();
    let compressed = gzip(&whole);
    // A zstd frame that asks for a window of 1 GiB.
    let greedy = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 9, 0, 0, 0];
    for (archive, cause) in [
        (gzip(&whole[..2000]), "ends"),
        (compressed[..compressed.len() - 6].to_vec(), "unexpected end of file"),
        (gzip(&header(EntryType::Regular, "a", 0o644, "", 7 << 30)), "ends"),
        (gzip(&header(EntryType::GNULongName, "a", 0o644, "", 7 << 30)), "limit"),
        (Tar::new().file(&"a/".repeat(1000), "").gzip(), "limit"),
        (Tar::new().file(&"a".repeat(100_000), "").gzip(), "limit"),
        (greedy, "memory"),
    ] {
        build_capped(&project, &archive).fails(1, &["hostile", cause]);
    }
}

#[test]
fn endless_expansion_is_refused() {
    let project = Project::base(RECIPE);
    let bomb = [zstd(&header(EntryType::Regular, "a", 0o644, "", 7 << 30)), zstd(&vec![0; 1 << 20]).repeat(7 << 10)];
    build_capped(&project, &bomb.concat()).fails(1, &["hostile", "limit"]);
    assert!(files_below(&project.cache()).values().all(|bytes| bytes.len() < 1 << 20), "the expansion is kept");
}

#[test]
fn endless_entries_are_refused() {
    let project = Project::base(RECIPE);
    let directories = header(EntryType::Directory, "a/", 0o755, "", 0).repeat(10_000);
    let attributes = Tar::new().pax("SCHILY.xattr.user.a", &vec![1; 500_000]).directory("a/").unfinished();
    let links = Tar::new().pax("linkpath", &[b'b'; 4000]).symlink("a", "b").unfinished().repeat(100);
    for piece in [directories, attributes, links] {
        build_capped(&project, &zstd(&piece).repeat(10_000)).fails(1, &["hostile", "limit"]);
    }
}

#[test]
fn deep_or_self_repeating_documents_are_refused() {
    let project = Project::new();
    let deep = |open: &str, close: &str| format!("{}1{}", open.repeat(50_000), close.repeat(50_000));
    for value in [deep("[", "]"), deep("{a=", "}")] {
        project.base_recipe(&format!("containerd.config.a = {value}"));
        assert!(build_capped(&project, b"").fails(2, &["nodesmith.toml"]).stderr.len() < 10_000);
    }
    project.base_recipe(&format!("containerd.config{} = 1", ".a".repeat(50_000)));
    build_capped(&project, b"").fails(2, &["nodesmith.toml"]);

    project.node_recipe("network.manifest = './hostile'");
    let doubling = (0..60).map(|level| format!("a{next}: &a{next} [*a{level}, *a{level}]\n", next = level + 1));
    for manifest in
        [format!("kind: Pod\na0: &a0 x\n{}", doubling.collect::<String>()), format!("kind: {}", deep("[", "]"))]
    {
        let run = build_capped(&project, manifest.as_bytes());
        assert!(matches!(run.status, Some(1 | 2)), "{run:?}");
    }
}
