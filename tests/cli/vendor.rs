//! Building with no network, from a directory of inputs.

use crate::support::project::Project;
use crate::support::{files_below, pod_image, sha256, upstream};

const EVERY_KIND_OF_INPUT: &str = r#"
platforms = ["amd64", "arm64"]
base.packages = ["scripted"]
runc.source.deb = "runc"
files = [
  { path = "/from-url", source.url = "https://files.test/file" },
  { path = "/from-image", source = { image = "images.test/tool:1", member = "tool" } },
]
preload = [{ image = "images.test/assembled:1", packages = ["crun"] }]
"#;

#[test]
fn several_recipes_build_the_same_digests_offline_from_an_empty_cache() {
    let project = Project::node(EVERY_KIND_OF_INPUT);
    project.server.put("https://files.test/file", "content");
    pod_image::publish_program(&project.server, "images.test/tool:1", "/tool");
    // With everything built already, so that an input which only a cold build reads is at risk of being left out.
    let digests =
        ["nodesmith.toml", "base.toml"].map(|recipe| (recipe, project.run(&format!("build {recipe}")).digest()));
    project.run("vendor nodesmith.toml base.toml --out vendor").ok();

    project.server.clear_log();
    for (recipe, digest) in digests {
        project.empty_cache();
        assert_eq!(project.run(&format!("build {recipe} --vendor vendor --offline --locked")).digest(), digest);
    }
    assert_eq!(project.server.paths(), [""; 0]);
}

#[test]
fn a_damaged_or_missing_input_is_named_and_vendoring_again_mends_it() {
    let project = Project::base("");
    project.run("vendor --out vendor").ok();
    let whole = files_below(&project.path("vendor"));
    let runc = format!("vendor/sha256/{}", sha256(&upstream::runc_program("amd64", "1.3.6")));
    project.empty_cache();
    project.write(&runc, "damaged");
    project.run("build --vendor vendor --offline").fails(1, &[&runc, "damaged"]);
    std::fs::remove_file(project.path(&runc)).unwrap();
    project.run("build --vendor vendor --offline").fails(1, &["runc", "--offline"]);

    project.write(&runc, "damaged");
    project.run("vendor --out vendor").ok();
    assert!(files_below(&project.path("vendor")) == whole);
}

#[test]
fn another_directory_is_neither_filled_nor_trusted() {
    let project = Project::base("");
    project.write("thesis/chapter.txt", "years of work");
    for arguments in ["vendor --out thesis", "build --vendor thesis"] {
        project.run(arguments).fails(1, &["thesis", "not a vendor directory"]);
    }
    assert_eq!(files_below(&project.path("thesis")).len(), 1);
}
