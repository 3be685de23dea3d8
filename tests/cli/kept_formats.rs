//! Files that an earlier nodesmith wrote must keep opening.
//!
//! `data/kept-N/` holds a recipe, with the lock, vendor directory and cache that came of it. Never change a released
//! sample: when a format changes, add the next one, with `BLESS=1 cargo test --test cli kept_formats`.

mod built_in;

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::support::archive::Tar;
use crate::support::project::Project;
use crate::support::reader::members;
use crate::support::{ACME_ROOT, assert_contains, elf, files_below, pod_image};

const SAMPLES: [&str; 1] = ["kept-1"];

fn sample_path(sample: &str, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/data").join(sample).join(name)
}

fn project_with_recipe(sample: &str) -> Project {
    let project = Project::new();
    project.write("nodesmith.toml", fs::read(sample_path(sample, "nodesmith.toml")).unwrap());
    project.write("acme.pem", ACME_ROOT);
    project.write("local.txt", "local\n");
    project
}

/// Makes all of a sample but its recipe.
fn record(sample: &str) {
    let project = project_with_recipe(sample);
    pod_image::publish_program(&project.server, "images.test/app:1", "/app");
    let description = project.build("").amd64().text("/usr/share/nodesmith/description.json");
    fs::write(sample_path(sample, "description.json"), description).unwrap();
    project.run("vendor --out vendor").ok();
    fs::write(sample_path(sample, "nodesmith.lock"), project.lock()).unwrap();
    for (name, directory) in [("cache.tar.gz", project.cache()), ("vendor.tar.gz", project.path("vendor"))] {
        let archive = files_below(&directory).iter().fold(Tar::new(), |tar, (name, bytes)| tar.file(name, bytes));
        fs::write(sample_path(sample, name), archive.gzip()).unwrap();
    }
}

#[test]
fn old_recipes_and_locks_build_offline_from_an_old_cache_or_vendor_directory() {
    for sample in SAMPLES {
        if !sample_path(sample, "nodesmith.lock").exists() && std::env::var_os("BLESS").is_some() {
            record(sample);
        }
        let lock = fs::read_to_string(sample_path(sample, "nodesmith.lock")).unwrap();
        let [from_cache, from_vendor] =
            [("cache", "../cache", ""), ("vendor", "vendor", "--vendor vendor")].map(|(name, place, flags)| {
                let project = project_with_recipe(sample);
                project.write("nodesmith.lock", &lock);
                let (packed, mut archive) =
                    (fs::File::open(sample_path(sample, &format!("{name}.tar.gz"))), Vec::new());
                flate2::read::GzDecoder::new(packed.unwrap()).read_to_end(&mut archive).unwrap();
                members(&archive).iter().for_each(|(name, bytes)| project.write(&format!("{place}/{name}"), bytes));
                project.build(&format!("--locked --offline {flags}"))
            });
        assert_eq!(from_cache.digest, from_vendor.digest);
        let image = from_cache.amd64();
        assert_eq!(image.entry("/usr/bin/kubelet").content, elf::program("amd64", "kubelet v1.35.4"));
        assert_contains(&image.text("/etc/ssl/certs/ca-certificates.crt"), &[ACME_ROOT]);
        assert!(
            image.has("/usr/bin/crun") && image.has("/opt/local") && image.preloads().contains_key("images.test/app:1")
        );
    }
}
