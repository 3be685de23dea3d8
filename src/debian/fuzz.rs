use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::script::{self, Reading, Sources};
use super::{Deb, configure, control, relation, remove, unpack, version};
use crate::fuzz;
use crate::store::Store;
use crate::system::{refresh_loader_cache, trust};
use crate::tree::Tree;
use crate::tree::fuzz::{tar_of, with_checksums};

const CONTROL: &str = "Package: p\nVersion: 1:2~a-3\nArchitecture: amd64\n# note\nMulti-Arch: same\n\
    Depends: a:any (>= 1) | b,\n c\nProvides: v (= 1)\nBreaks: p (<< 2)\n";
const POSTINST: &str = r#"#!/bin/sh
set -e
each() { for name in "$@"; do systemd-sysusers "$name"; systemd-tmpfiles --create "$name"; done; }
unit='p@1.service'
case "$1" in
  configure|abort*) each p.conf ;;
  *) exit 0 ;;
esac
if [ -z "${DPKG_ROOT:-}" ] && ! [ -n "$2" ]; then
  update-alternatives --install /usr/bin/a a /opt/p 1 --slave /usr/bin/b b /opt/p >/dev/null 2>&1
  deb-systemd-helper enable "$unit" || true
  update-rc.d p defaults
elif dpkg --compare-versions "$2" lt 1:2; then
  echo "$(date)" `id` | cat
fi
"#;
/// What `POSTINST` makes the builder read, from the package or from the image below it.
const FILES: [(&str, &str); 11] = [
    ("/opt/p", ""),
    ("/usr/lib/sysusers.d/p.conf", "g staff 5\nu! p 6:staff \"P's user\" /home /bin/sh\nm p staff\n"),
    ("/usr/lib/tmpfiles.d/p.conf", "d /var/p :0750 p staff\nL+ /etc/p - - - - '../opt/p'\nf /var/p/f\n"),
    (
        "/usr/lib/systemd/system/p@.service",
        "[Install]\nWantedBy=a.target \\\n b.target\nAlias=q@.service\nAlso=p@2.service\n",
    ),
    ("/etc/init.d/p", "# Default-Start: 2 3\n# Default-Stop: 0\n"),
    ("/etc/ld.so.conf", "include /etc/ld.so.*\n/opt # note\n"),
    ("/etc/passwd", "root:x:0:0::/:/bin/sh\n"),
    ("/etc/group", "root:x:0:\nstaff:x:50:root\n"),
    ("/var/lib/dpkg/alternatives/a", "auto\n/usr/bin/a\nb\n/usr/bin/b\n\n/opt/q\n50\n/opt/r\n\n"),
    ("/var/lib/dpkg/diversions", "/opt/q\n/opt/q.real\nq\n"),
    ("/var/lib/dpkg/status", "Package: q\nStatus: install ok installed\nVersion: 1\nDepends: r | s\n"),
];

fn deb(store: &Store, payload: &[(&str, &[u8])]) -> Vec<u8> {
    let info = [("control", CONTROL.as_bytes()), ("postinst", POSTINST.as_bytes()), ("conffiles", b"/opt/p\n")];
    let member = |name: &str, tar: Vec<u8>| [format!("{name:<48}{:<10}`\n", tar.len()).into_bytes(), tar].concat();
    [b"!<arch>\n".to_vec(), member("control.tar", tar_of(store, &info)), member("data.tar", tar_of(store, payload))]
        .concat()
}

fn install_and_remove(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    unpack(tree, debs)?;
    configure(tree, debs, &[])?;
    refresh_loader_cache(tree)?;
    remove(tree, &["p".to_owned()])
}

/// Fuzzes each of `FILES` whose path holds `part`.
fn configuration(part: &str) {
    let (_directory, store) = Store::temporary();
    let debs = [Deb::read(&store, &store.put(&deb(&store, &[("/opt/p", b"")])).unwrap()).unwrap()];
    assert!(matches!(debs[0].scripts, Reading::Known(_)), "{:?}", debs[0].scripts);
    let mut base = Tree::new(&store);
    FILES[1..].iter().for_each(|(path, content)| base.write(path, content, 0o755).unwrap());
    for (path, seed) in FILES.iter().filter(|(path, _)| path.contains(part)) {
        fuzz::bytes(&[seed], |bytes| {
            let mut tree = base.clone();
            tree.write(path, bytes, 0o755).unwrap();
            install_and_remove(&mut tree, &debs).is_ok()
        });
    }
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_files_in_etc() {
    configuration("/etc/");
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_sysusers_tmpfiles_and_units() {
    configuration("/usr/lib/");
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_dpkg_databases() {
    configuration("/var/lib/dpkg/");
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_debs() {
    let (_directory, store) = Store::temporary();
    let payload: Vec<_> = FILES[..4].iter().map(|(path, content)| (*path, content.as_bytes())).collect();
    fuzz::bytes(&[deb(&store, &payload)], |bytes| {
        let deb = Deb::read(&store, &store.put(&with_checksums(bytes)).unwrap());
        deb.and_then(|deb| install_and_remove(&mut Tree::new(&store), &[deb])).is_ok()
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_paragraphs_and_relations() {
    fuzz::bytes(&[format!("{CONTROL}\nPackage: a\nDepends: v(=1)\n")], |bytes| {
        let Ok(packages) = control::paragraphs(bytes).take(4).collect::<Result<Vec<_>>>() else { return false };
        for package in &packages {
            for group in relation::needs(package).chain([relation::enemies(package).collect()]).take(20) {
                relation::show(&group);
                relation::meets(&packages[0], &group);
            }
        }
        true
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_versions() {
    fuzz::text(&["1:2.0~rc1-3+b1 2.00-3", "1.a 1.0"], |text| {
        let Some((left, right)) = text.split_once(' ') else { return false };
        assert_eq!(version::compare(left, right), version::compare(right, left).reverse());
        version::compare(left, left).is_eq()
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_scripts() {
    let (_directory, store) = Store::temporary();
    let files = Tree::new(&store);
    fuzz::text(&[POSTINST], |text| {
        let sources = Sources { postinst: text.to_owned(), ..Sources::default() };
        // A package with a model has its script read a second way, in snippets.
        script::read("systemd", &sources, &files);
        matches!(script::read("p", &sources, &files), Reading::Known(_))
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_certificate_subjects() {
    let (_directory, store) = Store::temporary();
    let lines = include_str!("tests/certificate.pem").lines().filter(|line| !line.starts_with('-'));
    fuzz::bytes(&[BASE64_STANDARD.decode(lines.collect::<String>()).unwrap()], |der| {
        let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----", BASE64_STANDARD.encode(der));
        trust(&mut Tree::new(&store), "a.pem", &pem).is_ok()
    });
}
