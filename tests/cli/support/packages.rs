//! A Debian small enough to build in an instant: the names of a node's packages, and the files that a node needs.

use super::debian::Package;

pub fn all() -> Vec<Package> {
    [essential(), defaults(), optional()].concat()
}

fn package(name: &str) -> Package {
    Package::new(name, "1.0-1")
}

fn essential() -> Vec<Package> {
    let base_files = package("base-files")
        .file("usr/lib/os-release", "ID=debian\nVERSION_ID=\"13\"\nVERSION_CODENAME=trixie\n")
        .link("etc/os-release", "../usr/lib/os-release")
        .directory("tmp", 0o1777)
        .link("bin", "usr/bin")
        .link("lib", "usr/lib")
        .link("sbin", "usr/sbin");
    let base_passwd = package("base-passwd")
        .file(
            "usr/share/base-passwd/passwd.master",
            "root:*:0:0:root:/root:/bin/bash\nnobody:*:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
        )
        .file("usr/share/base-passwd/group.master", "root:*:0:\nshadow:*:42:\nnogroup:*:65534:\n");
    let coreutils = "cat chmod comm cp env head install ln mkdir mv readlink rm sleep sort stat touch tr uname";
    [
        base_files,
        base_passwd,
        package("bash").programs("usr/bin/bash").field("Pre-Depends", "libc6 (>= 1.0)"),
        package("coreutils").programs(&coreutils.split(' ').map(|name| format!("usr/bin/{name} ")).collect::<String>()),
        package("dash").programs("usr/bin/dash").link("usr/bin/sh", "dash"),
        package("dpkg").programs("usr/bin/dpkg usr/bin/dpkg-deb usr/bin/dpkg-query usr/bin/update-alternatives"),
        package("grep").programs("usr/bin/grep"),
        package("sed").programs("usr/bin/sed"),
        package("tar").programs("usr/bin/tar"),
        package("util-linux").programs("usr/bin/findmnt usr/bin/flock usr/bin/mountpoint"),
    ]
    .map(|package| package.field("Essential", "yes").field("Priority", "required"))
    .into()
}

fn defaults() -> Vec<Package> {
    let mut iptables = package("iptables").programs("usr/sbin/xtables-legacy-multi usr/sbin/xtables-nft-multi");
    for family in ["iptables", "ip6tables"] {
        for backend in ["legacy", "nft"] {
            for suffix in ["", "-restore", "-save"] {
                let name = format!("usr/sbin/{family}-{backend}{suffix}");
                iptables = iptables.link(&name, &format!("xtables-{backend}-multi"));
            }
        }
    }
    vec![
        iptables,
        package("apt").programs("usr/bin/apt-get").field("Priority", "required"),
        package("ca-certificates")
            .field("Depends", "openssl")
            .file("usr/share/ca-certificates/mozilla/Public_Root.crt", include_str!("../data/public-root.pem")),
        package("conntrack").programs("usr/sbin/conntrack"),
        package("curl").programs("usr/bin/curl").field("Depends", "ca-certificates"),
        package("e2fsprogs").programs("usr/sbin/mke2fs"),
        package("ethtool").programs("usr/sbin/ethtool"),
        package("fuse-overlayfs").programs("usr/bin/fuse-overlayfs"),
        package("iproute2").programs("usr/bin/ip usr/bin/ss"),
        package("jq").programs("usr/bin/jq"),
        package("kmod").programs("usr/bin/kmod").link("usr/sbin/modprobe", "../bin/kmod"),
        package("libc6").file("etc/login.defs", "PASS_MAX_DAYS\t99999\nPASS_MIN_DAYS\t0\n"),
        package("libseccomp2"),
        package("mount").programs("usr/bin/mount usr/bin/umount"),
        package("nfs-common").programs("usr/sbin/mount.nfs"),
        package("nftables").programs("usr/sbin/nft"),
        package("open-iscsi").programs("usr/sbin/iscsiadm"),
        package("openssl").programs("usr/bin/openssl"),
        package("pigz").programs("usr/bin/pigz"),
        package("procps").programs("usr/bin/pgrep usr/bin/pkill"),
        package("systemd")
            .programs("usr/lib/systemd/systemd usr/bin/journalctl usr/bin/systemctl")
            .file("usr/lib/systemd/system/multi-user.target", "[Unit]\nDescription=Multi-User System\n"),
    ]
}

/// Packages that a recipe has to ask for.
fn optional() -> Vec<Package> {
    let plugins = ["bridge", "host-local", "loopback", "macvlan", "portmap", "ptp"];
    vec![
        Package::new("containerd", "2.1.9+ds1-1")
            .programs("usr/bin/containerd usr/bin/containerd-shim-runc-v2 usr/bin/ctr"),
        Package::new("containernetworking-plugins", "1.9.1-1")
            .programs(&plugins.map(|name| format!("usr/lib/cni/{name}")).join(" ")),
        Package::new("runc", "1.3.6+ds1-1").programs("usr/sbin/runc"),
        package("catatonit").programs("usr/bin/catatonit"),
        package("crun").programs("usr/bin/crun"),
        package("dbus")
            .programs("usr/bin/dbus-daemon")
            .file("usr/lib/systemd/system/dbus.socket", "[Socket]\nListenStream=/run/dbus/system_bus_socket\n"),
        package("etcd-server").programs("usr/bin/etcd"),
        package("ipvsadm").programs("usr/sbin/ipvsadm").field("Depends", "libnl-3-200"),
        package("ipset").programs("usr/sbin/ipset"),
        package("libnl-3-200"),
        package("openssh-server").programs("usr/sbin/sshd usr/bin/ssh-keygen"),
        package("sudo")
            .programs("usr/bin/sudo")
            .script("postinst", "#!/bin/sh\ngetent group sudo || groupadd -r sudo\n"),
        package("strace").programs("usr/bin/strace"),
        package("scripted").programs("usr/bin/scripted").script("postinst", "#!/bin/sh\nscripted --set-up\n"),
        package("tcpdump").programs("usr/bin/tcpdump"),
    ]
}
