//! A command gives the same result, or the same error, whether or not its inputs are in the cache.

use crate::support::project::{APT, Project};
use crate::support::{digest, sha256, sha512};

const TOOL: &[u8] = b"the tool";

#[track_caller]
fn assert_fails_alike(project: &Project, arguments: &str, parts: &[&str]) {
    let warm = project.run(&format!("{arguments} --quiet"));
    project.empty_cache();
    let cold = project.run(&format!("{arguments} --quiet"));
    assert_eq!(warm.fails(1, parts).stderr, cold.fails(1, parts).stderr);
}

fn pin_tool(project: &Project, source: &str, checksum: &str) {
    project.server.put("https://files.test/tool", TOOL);
    project.write("tool", TOOL);
    project.base_recipe(&format!("files = [{{ path = '/tool', source = {{ {source} }}, checksum = '{checksum}' }}]"));
}

#[test]
fn a_wrong_sha512_is_refused() {
    let project = Project::new();
    let [right, wrong] = [TOOL, b"another"].map(|bytes| format!("sha512:{}", sha512(bytes)));
    for source in ["url = 'https://files.test/tool'", "path = 'tool'"] {
        for cached_under in [&digest(TOOL), &right] {
            pin_tool(&project, source, cached_under);
            project.run("build").ok();
            pin_tool(&project, source, &wrong);
            assert_fails_alike(&project, "build", &["wrong checksum", &right, &wrong]);
        }
    }
}

#[test]
fn a_wrong_sha512_is_refused_even_if_a_memo_has_a_file_for_it() {
    let project = Project::new();
    let [right, wrong] = [TOOL, b"another"].map(|bytes| format!("sha512:{}", sha512(bytes)));
    pin_tool(&project, "url = 'https://files.test/tool'", &right);
    project.run("build").ok();
    let memo = |checksum: &str| format!("../cache/v1/memos/sha512-{}", sha256(format!("\"{checksum}\"").as_bytes()));
    project.write(&memo(&wrong), project.read(&memo(&right)));
    pin_tool(&project, "url = 'https://files.test/tool'", &wrong);
    assert_fails_alike(&project, "build", &["wrong checksum", &right, &wrong]);
}

#[test]
fn a_lock_that_takes_a_package_from_another_repository_is_refused() {
    let project = Project::base("");
    project.run("build").ok();
    let lock = project.lock();
    let edited = lock.replacen(&format!("repository = \"{APT}\""), "repository = \"https://files.test/debian\"", 1);
    assert_ne!(edited, lock);
    for arguments in ["build", "build --locked"] {
        project.write("nodesmith.lock", &lock);
        project.run("build").ok();
        project.write("nodesmith.lock", &edited);
        assert_fails_alike(&project, arguments, &["`https://files.test/debian`, which is none of its repositories"]);
    }
}
