use std::io::{Read, Write};

use super::{Compress, Draft, assert_fails, has_program, strings, target, text};
use crate::debian::*;
use crate::store::Store;
use crate::system::{enable_unit, mask_unit, refresh_loader_cache, trust};
use crate::tree::Tree;

const CERTIFICATE: &str = include_str!("certificate.pem");
/// From `openssl x509 -subject_hash`. The subject has capitals, double spaces and a letter outside ASCII.
const SUBJECT_HASH: &str = "c171b55f";

/// Installs a foundation and then `extras`, as a build does.
fn install(store: &Store, mut debs: Vec<Deb>, extras: Vec<Deb>) -> (Tree, Vec<String>) {
    let mut tree = Tree::new(store);
    let mut deferred = unpack(&mut tree, &debs).unwrap();
    let foundation = tree.clone();
    deferred.extend(unpack(&mut tree, &extras).unwrap());
    assert!(foundation.iter().all(|(path, _)| tree.entry(path).is_some()));
    debs.extend(extras);
    configure(&mut tree, &debs, &[]).unwrap();
    (tree, deferred)
}

fn add(tree: &mut Tree, debs: &[Deb]) -> anyhow::Result<Vec<String>> {
    let deferred = unpack(tree, debs)?;
    configure(tree, debs, &[]).map(|()| deferred)
}

fn names(tree: &Tree) -> Vec<String> {
    installed(tree).unwrap().into_iter().map(|package| package.name).collect()
}

#[test]
fn reads_members_of_any_compression_and_refuses_a_cut_file() {
    let (_directory, store) = Store::temporary();
    let draft = Draft::new(&store, "p", "").file("/usr/bin/p", "content");
    let gzip = |tar: &[u8]| {
        let mut bytes = Vec::new();
        flate2::read::GzEncoder::new(tar, flate2::Compression::fast()).read_to_end(&mut bytes).unwrap();
        bytes
    };
    let xz: Compress = |tar: &[u8]| {
        let (mut input, mut file) = (tempfile::NamedTempFile::new().unwrap(), std::process::Command::new("xz"));
        input.write_all(tar).unwrap();
        file.arg("--stdout").arg(input.path()).output().unwrap().stdout
    };
    let compressions: [Compress; 3] = [<[u8]>::to_vec, gzip, |tar| zstd::encode_all(tar, 1).unwrap()];
    for compress in compressions.into_iter().chain(has_program("xz").then_some(xz)) {
        let bytes = draft.bytes(compress);
        let read = |bytes: &[u8]| Deb::read(&store, &store.put(bytes).unwrap());
        assert_eq!(text(&read(&bytes).unwrap().files, "/usr/bin/p"), "content");
        assert!(read(&bytes[..bytes.len() / 3]).is_err());
    }
    let escaping = Draft::new(&store, "../../etc/p", "").bytes(<[u8]>::to_vec);
    assert_fails(Deb::read(&store, &store.put(&escaping).unwrap()), "no valid Package field");
}

#[test]
fn usr_stays_merged_and_documentation_stays_out() {
    let (_directory, store) = Store::temporary();
    let old = Draft::new(&store, "old", "Multi-Arch: same").file("/lib/x.so", "").file("/sbin/y", "");
    let old = old.file("/usr/share/doc/old/copyright", "").file("/usr/share/doc/old/README", "");
    let new = Draft::new(&store, "new", "").link("/usr/share/doc/new", "old").file("/usr/share/man/man1/new.1.gz", "");
    let (tree, _) = install(&store, vec![old.deb()], vec![new.deb()]);
    assert_eq!([target(&tree, "/lib"), target(&tree, "/sbin")], ["usr/lib", "usr/sbin"]);
    assert!(tree.exists("/usr/lib/x.so") && tree.exists("/usr/sbin/y") && !tree.exists("/usr/bin/y"));
    assert!(tree.exists("/usr/share/doc/new/copyright") && tree.exists("/usr/share/man/man1"));
    assert!(!tree.exists("/usr/share/doc/old/README") && !tree.exists("/usr/share/man/man1/new.1.gz"));
    assert!(text(&tree, "/var/lib/dpkg/info/old:amd64.list").contains("\n/usr/share/doc/old/README\n"));
}

#[test]
fn two_packages_share_a_path_only_by_agreement() {
    let (_directory, store) = Store::temporary();
    let with = |name: &str, fields: &str, content: &str| Draft::new(&store, name, fields).file("/opt/f", content).deb();
    let (mut tree, _) =
        install(&store, vec![with("a", "Replaces: b", "a"), with("b", "", "b")], vec![with("c", "", "a")]);
    assert_eq!(text(&tree, "/opt/f"), "a");
    assert_fails(add(&mut tree.clone(), &[with("d", "", "d")]), "/opt/f is also in the package a");
    add(&mut tree, &[with("e", "Replaces: a", "e")]).unwrap();
    assert_eq!(text(&tree, "/opt/f"), "e");
    assert_eq!(text(&tree, "/var/lib/dpkg/info/a.list"), "/.\n/opt\n");
}

#[test]
fn unknown_scripts_wait_for_dpkg_with_all_that_needs_them() {
    let (_directory, store) = Store::temporary();
    let draft = |name: &str, fields: &str| Draft::new(&store, name, fields).file(&format!("/opt/{name}"), "");
    let foundation = vec![draft("core", "").postinst("touch /x").deb(), draft("shell", "Depends: core").deb()];
    let extras = vec![
        draft("odd", "Provides: oddity").postinst("touch /x").deb(),
        draft("direct", "Depends: oddity").deb(),
        draft("by-way", "Pre-Depends: direct").deb(),
        draft("either", "Depends: odd | shell, core").deb(),
        draft("rpcbind", "").postinst("changed since it was modelled").deb(),
    ];
    let (mut tree, deferred) = install(&store, foundation, extras);
    assert_eq!(deferred, strings("core by-way direct odd rpcbind"));
    assert_eq!(names(&tree), strings("core either shell"));
    assert!(text(&tree, "/var/lib/dpkg/status").starts_with("Package: core\nStatus: install ok unpacked\n"));
    assert!(tree.exists("/opt/core") && !tree.exists("/opt/odd") && with_deferred(&tree).unwrap().exists("/opt/odd"));
    assert_eq!(add(&mut tree, &[draft("later", "Depends: odd").deb()]).unwrap(), ["later"]);
}

#[test]
fn an_upgrade_keeps_edits_and_drops_old_files() {
    let (_directory, store) = Store::temporary();
    let version = |number: u32| {
        let draft = Draft::new(&store, "p", &format!("Version: {number}")).info("conffiles", "/etc/p\n/etc/q\n");
        let draft = draft.file("/etc/q", number.to_string());
        let draft = draft.file("/etc/p", "").file(&format!("/opt/{number}"), "").file("/opt/both", number.to_string());
        let draft = draft.file("/lib/systemd/system/p.service", "[Install]\nWantedBy=a.target\n");
        draft.postinst("deb-systemd-helper enable p.service").deb()
    };
    let (mut tree, _) = install(&store, vec![version(1)], vec![]);
    tree.write("/etc/p", "edited", 0o644).unwrap();
    assert!(tree.remove("/etc/systemd/system/a.target.wants/p.service"));
    add(&mut tree, &[version(2)]).unwrap();
    assert_eq!(["/etc/p", "/etc/q", "/opt/both"].map(|path| text(&tree, path)), ["edited", "2", "2"]);
    assert!(!tree.exists("/opt/1") && !tree.exists("/etc/systemd/system/a.target.wants/p.service"));
    assert_eq!(installed(&tree).unwrap().iter().map(|it| &it.version).collect::<Vec<_>>(), ["2"]);
    assert!(text(&tree, "/var/lib/dpkg/status").contains("Conffiles:\n /etc/p d41d8cd98f00b204e9800998ecf8427e\n"));
}

#[test]
fn presets_decide_which_units_a_package_enables() {
    let (_directory, store) = Store::temporary();
    let mut draft = Draft::new(&store, "p", "")
        .file("/usr/lib/systemd/system-preset/90-p.preset", "# disable c.service\ndisable a*.service\n")
        .file("/usr/lib/systemd/system-preset/10-p.preset", "disable *\n")
        .file("/etc/systemd/system-preset/10-p.preset", "enable ab.service\n");
    for name in ["a", "ab", "c"] {
        draft = draft.file(&format!("/usr/lib/systemd/system/{name}.service"), "[Install]\nWantedBy=t.target\n");
    }
    let package = draft.postinst("for it in a ab c; do deb-systemd-helper enable $it.service; done").deb();
    let (tree, _) = install(&store, vec![package], vec![]);
    let is_enabled = |name| tree.exists(&format!("/etc/systemd/system/t.target.wants/{name}.service"));
    assert_eq!(["a", "ab", "c"].map(is_enabled), [false, true, true]);
}

#[test]
fn alternatives_follow_priority_selection_and_removal() {
    let (_directory, store) = Store::temporary();
    let awk = |name: &str, rest: &str| {
        let draft = Draft::new(&store, name, "Provides: awk").file(&format!("/usr/bin/{name}"), name);
        draft.postinst(&format!("update-alternatives --install /usr/bin/awk awk /usr/bin/{name} {rest}")).deb()
    };
    let user = Draft::new(&store, "user", "Depends: awk").deb();
    let (mut tree, _) = install(&store, vec![awk("mawk", "5 --slave /usr/bin/nawk nawk /usr/bin/mawk"), user], vec![]);
    assert_eq!(text(&tree, "/bin/nawk"), "mawk");
    add(&mut tree, &[awk("gawk", "10")]).unwrap();
    assert_eq!(text(&tree, "/bin/awk"), "gawk");
    assert!(tree.entry("/bin/nawk").is_none());

    assert_fails(remove(&mut tree, &strings("gawk mawk")), "`user` needs `gawk`");
    assert_fails(remove(&mut tree, &strings("usr")), "did you mean `user`?");
    remove(&mut tree, &strings("gawk")).unwrap();
    assert_eq!((text(&tree, "/bin/awk"), names(&tree)), ("mawk".to_owned(), strings("mawk user")));
    assert!(!tree.exists("/bin/gawk") && !tree.exists("/var/lib/dpkg/info/gawk.list"));

    tree.write("/opt/own", "own", 0o755).unwrap();
    select_alternative(&mut tree, "awk", "/opt/own", &[("nawk", "/opt/own")]).unwrap();
    add(&mut tree, &[awk("gawk", "9999")]).unwrap();
    assert_eq!([text(&tree, "/bin/awk"), text(&tree, "/bin/nawk")], ["own", "own"]);
}

#[test]
fn accounts_come_from_the_master_files_and_sysusers() {
    let (_directory, store) = Store::temporary();
    let masters = Draft::new(&store, "base-passwd", "")
        .file("/usr/share/base-passwd/passwd.master", "root:*:0:0:root:/root:/bin/bash\n")
        .file("/usr/share/base-passwd/group.master", "root:*:0:\nshadow:*:42:\ntaken:*:999:\n");
    let service = Draft::new(&store, "service", "")
        .file("/usr/lib/sysusers.d/s.conf", "m svc shadow\nu svc - \"A service\" /var/lib/svc\nu root 0\n")
        .file("/usr/lib/tmpfiles.d/s.conf", "d /var/lib/svc 0750 svc svc\nd /run/svc\n")
        .postinst("systemd-sysusers s.conf; systemd-tmpfiles --create s.conf");
    let (mut tree, _) = install(&store, vec![masters.deb()], vec![]);
    add(&mut tree, &[service.deb()]).unwrap();
    let passwd = "root:x:0:0:root:/root:/bin/bash\nsvc:x:998:998:A service:/var/lib/svc:/usr/sbin/nologin\n";
    assert_eq!(text(&tree, "/etc/passwd"), passwd);
    assert_eq!(text(&tree, "/etc/group"), "root:x:0:\nshadow:x:42:svc\ntaken:x:999:\nsvc:x:998:\n");
    let access = |path: &str| tree.entry(path).map(|entry| (entry.mode, entry.uid, entry.gid));
    assert_eq!(
        ["/etc/shadow", "/var/lib/svc", "/run/svc"].map(access),
        [Some((0o640, 0, 42)), Some((0o750, 998, 998)), None]
    );
}

#[test]
fn a_trusted_certificate_is_in_the_bundle_and_found_by_hash() {
    let (_directory, store) = Store::temporary();
    let shipped = Draft::new(&store, "ca-certificates", "").file("/usr/share/ca-certificates/mozilla/A.crt", "first");
    let (mut tree, _) = install(&store, vec![shipped.deb()], vec![]);
    for pem in [CERTIFICATE.to_owned(), format!("Subject: Acme\r\n{}", CERTIFICATE.replace('\n', "\r\n"))] {
        trust(&mut tree, "certs/acme root.pem", &pem).unwrap();
    }
    assert_eq!(text(&tree, "/etc/ssl/certs/ca-certificates.crt"), format!("first\n{CERTIFICATE}"));
    assert_eq!(text(&tree, "/etc/ca-certificates.conf"), "mozilla/A.crt\n");
    let by_hash = tree.resolve(&format!("/etc/ssl/certs/{SUBJECT_HASH}.0"));
    assert_eq!(by_hash.as_deref(), Some("/usr/local/share/ca-certificates/acme_root.crt"));
    assert!(!tree.exists(&format!("/etc/ssl/certs/{SUBJECT_HASH}.1")));
    assert_fails(
        trust(&mut tree, "cut.pem", &CERTIFICATE.replacen("MII", "AAA", 1)),
        "cut.pem is not a PEM certificate",
    );
}

#[test]
fn units_are_enabled_by_their_install_section() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    let units = [
        (
            "acme.service",
            "[Unit]\nWantedBy=no.target\n[Install]\nWantedBy=a.target b.service\nAlias=x.service\nAlso=t@1.socket",
        ),
        ("t@.socket", "[Install]\nRequiredBy = c.target\nAlso=acme.service"),
        ("static.service", "[Service]"),
    ];
    for (name, content) in units {
        tree.write(&format!("/usr/lib/systemd/system/{name}"), content, 0o644).unwrap();
    }
    mask_unit(&mut tree, "acme").unwrap();
    enable_unit(&mut tree, "acme").unwrap();
    let links = tree.below("/etc/systemd/system").filter(|(_, entry)| !entry.is_directory());
    let links: Vec<&str> = links.map(|(path, _)| path.trim_start_matches("/etc/systemd/system/")).collect();
    assert_eq!(
        links,
        ["a.target.wants/acme.service", "b.service.wants/acme.service", "c.target.requires/t@1.socket", "x.service"]
    );
    assert_fails(enable_unit(&mut tree, "acne.service"), "did you mean `acme.service`?");
    assert_fails(enable_unit(&mut tree, "static"), "no [Install] section");
    assert_fails(mask_unit(&mut tree, "../../passwd"), "not the name of a unit");
}

#[test]
fn the_loaders_cache_covers_configured_directories_in_glibcs_order() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    let library = [b"\x7fELF\x02\x01".as_slice(), &[0; 10], &[3, 0, 183, 0]].concat();
    tree.write("/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n", 0o644).unwrap();
    tree.write("/etc/ld.so.conf.d/a.conf", "# A comment\n/opt/lib\n", 0o644).unwrap();
    let descending =
        ["/opt/lib/libyaml-0.so.2", "/usr/lib/libyaml-cpp.so.0.8", "/usr/lib/libx.so.10", "/usr/lib/libx.so.9"];
    for path in descending.iter().chain(&["/opt/elsewhere/liby.so"]) {
        tree.write(path, &library, 0o644).unwrap();
    }
    refresh_loader_cache(&mut tree).unwrap();
    let cache = tree.read("/etc/ld.so.cache").unwrap().unwrap();
    let word = |at: usize| u32::from_le_bytes(cache[at..at + 4].try_into().unwrap()) as usize;
    let string = |at: usize| std::ffi::CStr::from_bytes_until_nul(&cache[word(at)..]).unwrap().to_str().unwrap();
    let entries: Vec<_> =
        (0..word(20)).map(|n| 48 + 24 * n).map(|at| (word(at), string(at + 4), string(at + 8))).collect();
    assert_eq!(entries, descending.map(|path| (0x0a03, crate::tree::path::name(path), path)));
}
