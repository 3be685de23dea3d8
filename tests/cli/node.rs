//! The node's own files, where they can be tried without booting it. tests/e2e has the rest.

use std::process::Command;

use crate::support::debian::{Package, Repository};
use crate::support::project::{APT, Project};

#[test]
fn of_a_packages_sysctls_only_those_of_the_network_apply() {
    let own = "files = [{ path = '/usr/lib/sysctl.d/60-own.conf', content = 'vm.swappiness = 1' }]";
    let project = Project::base(&format!("base.packages = ['tuned']\n{own}"));
    let settings = "# net.a = 0\nkernel.core_pattern=core\n-net.ipv4.ping_group_range = 0 1\nnet/core/somaxconn = 9\n";
    let package = Package::new("tuned", "1.0-1").file("usr/lib/sysctl.d/50-tuned.conf", settings);
    Repository::standard().with(package).publish(&project.server, APT);
    let index = project.build("");
    let applied = index.amd64().text("/etc/sysctl.d/50-tuned.conf");
    assert_eq!(
        applied.lines().skip(1).collect::<Vec<_>>(),
        ["-net.ipv4.ping_group_range = 0 1", "net/core/somaxconn = 9"]
    );
    assert!(!index.amd64().has("/etc/sysctl.d/60-own.conf"), "the recipe's own file applies whole");
}

#[test]
fn kubeadm_waits_for_the_import_only_where_it_might_pull() {
    let project = Project::node("");
    let shim = project.build("").amd64().text("/usr/local/bin/kubeadm");
    let shim = shim.replace("/usr/lib/nodesmith/import-images", "echo waited").replace("exec /usr/bin/kubeadm", "echo");
    project.write("shim", shim.replace("EUID == 0", "1"));
    // As kind 0.33 writes it, in pkg/cluster/internal/kubeadm/config.go.
    project.write("kind.conf", "kind: InitConfiguration\nskipPhases:\n- preflight\n");
    project.write("quoted.conf", "skipPhases:\n  - \"preflight\"\n");
    project.write("cluster-api.yaml", "kind: InitConfiguration\nskipPhases:\n- addon/kube-proxy\n");
    for (arguments, waits) in [
        ("init --ignore-preflight-errors=Swap --config cluster-api.yaml", true),
        ("join --config=cluster-api.yaml", true),
        ("init phase preflight", true),
        ("config images pull", true),
        ("init --config=kind.conf --skip-token-print --v=6", false),
        ("join --config quoted.conf", false),
        ("init --skip-phases=addon/kube-proxy,preflight", false),
        ("init phase certs apiserver --config cluster-api.yaml", false),
        ("version", false),
    ] {
        let output = Command::new("bash").arg("shim").args(arguments.split(' ')).current_dir(project.path("")).output();
        let output = output.unwrap();
        assert_eq!(output.stdout, format!("{arguments}\n").as_bytes());
        assert_eq!(output.stderr, if waits { &b"waited\n"[..] } else { b"" }, "{arguments}");
    }
}

#[test]
fn the_shim_does_not_pass_for_kubeadm() {
    let project = Project::node("remove.paths = ['/usr/bin/kubeadm']");
    project.run("build").fails(1, &["missing-program", "kubeadm"]);
}
