//! Feeds damaged input to every parser here. Run it with `cargo test --lib debian::tests::fuzz -- --ignored`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::install::CERTIFICATE;
use super::{Draft, strings};
use crate::debian::*;
use crate::store::Store;
use crate::tree::Tree;

const FIELDS: &str =
    "Version: 1:2~a-3\nMulti-Arch: same\nDepends: a:any (>= 1) | b,\n c\nProvides: v (= 1)\nReplaces: q";
const SCRIPT: &str = r#"f() { for x in "$@"; do systemd-sysusers ${DPKG_ROOT:+--root} "$x"; done; }
case "$1" in configure|abort*) f p.conf; systemd-tmpfiles --create p.conf || true ;; esac
if [ -x "`which update-menus`" -o ! -n "$2" ] && dpkg --compare-versions "$2" lt 1:2; then
  update-alternatives --install /usr/bin/a a /opt/p 1 --slave /usr/bin/b b /opt/p >/dev/null
  deb-systemd-helper enable 'p@1.service'; update-rc.d p defaults
fi"#;
const FILES: [(&str, &str); 9] = [
    ("/usr/lib/sysusers.d/p.conf", "g g 5\nu! u 6:g \"A user\" /home\nm u g\n"),
    ("/usr/lib/tmpfiles.d/p.conf", "d /var/p :0750 u g\nL+ /etc/p - - - - ../opt/p\nf /var/p/f\n"),
    (
        "/lib/systemd/system/p@.service",
        "[Install]\nWantedBy=a.target \\\n b.target\nAlso=p@2.service\nDefaultInstance=1\n",
    ),
    ("/etc/init.d/p", "# Default-Start: 2 S\n# Default-Stop: 0\n"),
    ("/etc/ld.so.conf", "include ld.so.conf*\n/opt # x\n"),
    ("/etc/passwd", "root:x:0:0::/:/bin/sh\n"),
    ("/var/lib/dpkg/alternatives/a", "manual\n/usr/bin/a\nb\n/usr/bin/b\n\n/opt/q\n5\n/opt/q\n\n"),
    ("/var/lib/dpkg/diversions", "/opt/p\n/opt/p.real\nq\n"),
    ("/var/lib/dpkg/status", "Package: q\nStatus: install ok installed\nConffiles:\n /etc/q 0\n\n"),
];

fn damage(random: &mut ChaCha8Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.gen_range(0..4) {
        let at = random.gen_range(0..bytes.len());
        let byte = if random.gen_bool(0.8) { original[random.gen_range(0..original.len())] } else { random.r#gen() };
        match random.gen_range(0..3) {
            0 => bytes[at] = byte,
            1 => bytes.insert(at, byte),
            _ => drop(bytes.remove(at)),
        }
    }
    bytes
}

#[test]
#[ignore = "takes a minute"]
fn damaged_input_is_refused_or_installed_without_a_panic() {
    let (_directory, store) = Store::temporary();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let der =
        BASE64_STANDARD.decode(CERTIFICATE.lines().filter(|it| !it.starts_with('-')).collect::<String>()).unwrap();
    let mut installed = 0;
    for round in 0..3000 {
        let mut text = |original: &str| String::from_utf8_lossy(&damage(&mut random, original.as_bytes())).into_owned();
        let draft = Draft::new(&store, "p", &text(FIELDS)).postinst(&text(SCRIPT)).file("/opt/p", "");
        let draft = FILES.iter().fold(draft, |draft, (path, content)| draft.file(path, text(content)));
        let bytes = draft.bytes(<[u8]>::to_vec);
        let bytes = if round % 4 == 0 { damage(&mut random, &bytes) } else { bytes };
        let mut tree = Tree::new(&store);
        let mut install = || {
            let debs = [Deb::read(&store, &store.put(&bytes)?)?];
            unpack(&mut tree, &debs)?;
            configure(&mut tree, &debs, &[])?;
            refresh_loader_cache(&mut tree)?;
            remove(&mut tree, &strings("p"))
        };
        installed += usize::from(install().is_ok());
        let base64 = BASE64_STANDARD.encode(damage(&mut random, &der));
        drop(trust(&mut tree, "a", &format!("-----BEGIN CERTIFICATE-----{base64}-----END CERTIFICATE-----")));
    }
    assert!(installed > 1000, "only {installed} rounds got to the end");
}
