//! The images of kind's add-ons, in the shapes that `images/` in kubernetes-sigs/kind gives them.

use serde_json::{Value, json};

use crate::support::archive::{Tar, gzip};
use crate::support::pod_image::{self, Family, PodImage};
use crate::support::site::Site;
use crate::support::{ARCHITECTURES, elf};

const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Serves one of them, by its full name. `images/Makefile.common.in` pushes both architectures with buildx, which
/// adds an attestation for each.
pub fn serve(server: &Site, name: &str) {
    let shape = match name.trim_start_matches("docker.io/kindest/").split(':').next().unwrap() {
        "kindnetd" => kindnetd,
        "local-path-helper" => helper,
        "local-path-provisioner" => provisioner,
        other => panic!("kind has no image {other}"),
    };
    let variants = [ARCHITECTURES.map(shape), ARCHITECTURES.map(PodImage::attestation)].concat();
    pod_image::publish(server, name, &variants, Family::Oci, gzip);
}

fn image(arch: &str, mut config: Value, layers: Vec<Tar>) -> PodImage {
    config["Env"] = json!([PATH]);
    PodImage { arch: arch.into(), config, layers: layers.into_iter().map(Tar::bytes).collect() }
}

/// `gcr.io/distroless/static-debian13`, which has no program at all.
fn distroless() -> Tar {
    let directories = Tar::new().directory("usr/bin/").directory("usr/sbin/").directory("usr/lib/");
    let merged = directories.symlink("bin", "usr/bin").symlink("sbin", "usr/sbin").symlink("lib", "usr/lib");
    merged.file("etc/passwd", "root:x:0:0:root:/root:/sbin/nologin\n")
}

/// Both Go programs' Dockerfiles copy one file to `/LICENSES/*`, which makes a file of that very name.
fn licences() -> [Tar; 2] {
    [Tar::new().file("LICENSES/k8s.io/LICENSE", "A licence.\n"), Tar::new().file("LICENSES/*", "About these.\n")]
}

/// `images/local-path-provisioner/Dockerfile`. Its `ENTRYPOINT` is in shell form, and there is no shell.
fn provisioner(arch: &str) -> PodImage {
    let program = Tar::new().executable("usr/local/bin/local-path-provisioner", elf::program(arch, "provisioner"));
    let config = json!({ "Entrypoint": ["/bin/sh", "-c", "/usr/local/bin/local-path-provisioner"] });
    image(arch, config, [[distroless(), program], licences()].concat())
}

/// `images/local-path-helper/Dockerfile`: three commands, and neither an entry point nor a `Cmd`. The real programs
/// are dynamic, and come with their libraries.
fn helper(arch: &str) -> PodImage {
    let add = |tar: Tar, name: &str| tar.executable(&format!("usr/bin/{name}"), elf::program(arch, name));
    let staged = ["bash", "mkdir", "rm"].into_iter().fold(Tar::new(), add).symlink("usr/bin/sh", "/usr/bin/bash");
    image(arch, json!({}), vec![distroless(), staged])
}

/// `images/kindnetd/Dockerfile`, on `images/build/distroless-iptables/distroless-bookworm/Dockerfile` of
/// kubernetes/release. That base is one layer, with dash as its shell and a script as iptables.
fn kindnetd(arch: &str) -> PodImage {
    let base = (Tar::new().executable("go-runner", elf::program(arch, "go-runner")))
        .executable("bin/dash", elf::program(arch, "dash"))
        .symlink("bin/sh", "/bin/dash")
        .executable("usr/sbin/iptables-wrapper", "#!/bin/sh\n")
        .symlink("usr/sbin/iptables", "/usr/sbin/iptables-wrapper");
    let program = Tar::new().executable("bin/kindnetd", elf::program(arch, "kindnetd"));
    image(arch, json!({ "Cmd": ["/bin/kindnetd"] }), [[base, program], licences()].concat())
}
