//! Names, link targets and text files that are not UTF-8 keep their bytes.

use crate::support::archive::{Tar, gzip};
use crate::support::debian::{Package, Repository};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::project::{APT, Project};

#[test]
fn a_link_keeps_its_target() {
    let long = b"caf\xe9/".repeat(40);
    let targets: [&[u8]; 3] = [b"caf\xe9", &long, "\u{fffd}\u{10ffff}".as_bytes()];
    let archive = (targets.iter().enumerate())
        .fold(Tar::new(), |tar, (number, target)| tar.pax("linkpath", target).symlink(&number.to_string(), "unused"));
    let project = Project::base("files = [{ path = '/links', source = { path = 'links.tar', member = '.' } }]");
    project.write("links.tar", archive.bytes());
    // The second build takes the archive's listing from the cache, and has to write the layer again.
    for more in ["", "image.compression = 'zstd'"] {
        project.write("nodesmith.toml", project.read("nodesmith.toml") + more);
        let index = project.build("");
        for (number, target) in targets.iter().enumerate() {
            assert_eq!(index.amd64().files[&format!("/links/{number}")].content, *target);
        }
    }
}

#[test]
fn a_base_images_accounts_keep_their_bytes_when_a_package_adds_one() {
    const PASSWD: &[u8] = b"root:x:0:0:root:/root:/bin/bash\nrene:x:1000:1000:Ren\xe9:/home/rene:/bin/sh\n";
    let project = Project::base("");
    let base = project.build("").images.remove(0);
    let on_top = Tar::new().file("etc/passwd", PASSWD).bytes();
    let layers = base.layers.iter().map(|layer| layer.tar.clone()).chain([on_top]).collect();
    let base = PodImage { arch: "amd64".into(), config: base.config["config"].clone(), layers };
    pod_image::publish(&project.server, "images.test/base:1", &[base], Family::Oci, gzip);
    let package = Package::new("greeter", "1.0-1")
        .file("usr/lib/sysusers.d/greeter.conf", "u greeter - -\n")
        .script("postinst", "#!/bin/sh\nsystemd-sysusers greeter.conf\n");
    Repository::standard().with(package).publish(&project.server, APT);

    project.base_recipe("base.image = 'images.test/base:1'\nbase.packages = ['greeter']");
    let index = project.build("");
    let passwd = &index.amd64().entry("/etc/passwd").content;
    assert!(passwd.starts_with(&[PASSWD, b"greeter:"].concat()), "{}", passwd.escape_ascii());
}
