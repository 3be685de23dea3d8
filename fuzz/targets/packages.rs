//! Debian packages, their scripts, and the files of a system that installing them reads.

use anyhow::Result;

use super::archives::{tar_of, with_checksums};
use super::parser::{Parser, Scratch};
use crate::debian::control::Paragraph;
use crate::debian::script::{self, Analysis, Sources};
use crate::debian::{self, Deb};
use crate::store::Store;
use crate::support::pem;
use crate::system::{refresh_loader_cache, trust};
use crate::tree::Tree;

pub const CONTROL: &str = "Package: p\nVersion: 1:2~a-3\nArchitecture: amd64\n# note\nMulti-Arch: same\n\
    Depends: a:any (>= 1) | b,\n c\nProvides: v (= 1)\nBreaks: p (<< 2)\n";
const POSTINST: &str = include_str!("../seeds/postinst");
const PROGRAM: (&str, &str) = ("/opt/p", "");
/// What `POSTINST` names.
const OWN_FILES: [(&str, &str); 4] = [
    ("/usr/lib/sysusers.d/p.conf", "g staff 5\nu! p 6:staff \"P's user\" /home /bin/sh\nm p staff\n"),
    ("/usr/lib/tmpfiles.d/p.conf", "d /var/p :0750 p staff\nL+ /etc/p - - - - '../opt/p'\nf /var/p/f\n"),
    (
        "/usr/lib/systemd/system/p@.service",
        "[Install]\nWantedBy=a.target \\\n b.target\nAlias=q@.service\nAlso=p@2.service\n",
    ),
    ("/etc/init.d/p", "# Default-Start: 2 3\n# Default-Stop: 0\n"),
];
const SYSTEM_FILES: [(&str, &str); 6] = [
    ("/etc/ld.so.conf", "include /etc/ld.so.*\n/opt # note\n"),
    ("/etc/passwd", "root:x:0:0::/:/bin/sh\n"),
    ("/etc/group", "root:x:0:\nstaff:x:50:root\n"),
    ("/var/lib/dpkg/alternatives/a", "auto\n/usr/bin/a\nb\n/usr/bin/b\n\n/opt/q\n50\n/opt/r\n\n"),
    ("/var/lib/dpkg/diversions", "/opt/q\n/opt/q.real\nq\n"),
    ("/var/lib/dpkg/status", "Package: q\nStatus: install ok installed\nVersion: 1\nDepends: r | s\n"),
];

pub fn script(scratch: &Scratch) -> Vec<Parser> {
    let files = Tree::new(&scratch.store());
    let [plain, modelled] = ["p", "systemd"].map(|name| Paragraph(vec![("Package".into(), name.into())]));
    vec![
        Parser::of_text(&[POSTINST], move |text| {
            let sources = Sources { postinst: text.to_owned(), ..Sources::default() };
            // A package with a model has its script read a second way, in snippets.
            script::read(&modelled, &sources, &files);
            matches!(script::read(&plain, &sources, &files), Analysis::Known(_))
        }),
        on_a_system(scratch),
    ]
}

fn on_a_system(scratch: &Scratch) -> Parser {
    let (mut base, control) = (Tree::new(&scratch.store()), Paragraph::default());
    SYSTEM_FILES.iter().chain(&[("/tmp/a", "")]).for_each(|(path, content)| base.write(path, content, 0o755).unwrap());
    Parser::of_text(&[include_str!("../seeds/commands")], move |text| {
        let scope = script::Scope::System { tree: &mut base.clone(), apply: &|_, _| Ok(()) };
        script::run(&mut script::Machine::new(&control, scope), "postinst", text, &["configure"]).is_ok()
    })
}

pub fn deb(scratch: &Scratch) -> Vec<Parser> {
    let (store, other) = (scratch.store(), scratch.store());
    let payload = [&[PROGRAM], &OWN_FILES[..]].concat();
    let whole = package(&store, POSTINST, &payload);
    vec![
        Parser::of_bytes(&[whole], move |bytes| installs(&store, &with_checksums(bytes))),
        // Within an archive a script cannot change its length, and this is where its effects are applied.
        Parser::of_text(&[POSTINST], move |postinst| installs(&other, &package(&other, postinst, &payload))),
    ]
}

pub fn system(scratch: &Scratch) -> Vec<Parser> {
    let store = scratch.store();
    let files = || OWN_FILES.into_iter().chain(SYSTEM_FILES);
    let mut base = Tree::new(&store);
    files().for_each(|(path, content)| base.write(path, content, 0o755).unwrap());
    let blob = store.put(&package(&store, POSTINST, &[PROGRAM])).unwrap();
    let file = |(path, seed): (&'static str, &str)| {
        let (base, debs) = (base.clone(), [Deb::read(&store, &blob).unwrap()]);
        Parser::of_bytes(&[seed], move |bytes| {
            let mut tree = base.clone();
            tree.write(path, bytes, 0o755).unwrap();
            install_and_remove(&mut tree, &debs).is_ok()
        })
    };
    files().map(file).chain([pam(&store), certificate(&store)]).collect()
}

fn pam(store: &Store) -> Parser {
    const TEMPLATE: &str =
        "# (the \"Primary\" block)\n# here's the fallback (the \"Additional\" block)\n# end of pam-auth-update\n";
    let mut base = Tree::new(store);
    base.write("/usr/share/pam/common-auth", TEMPLATE, 0o644).unwrap();
    Parser::of_bytes(
        &["Default: yes\nAuth-Type: Primary\nAuth-Initial:\n\t[success=end] pam_unix.so\n"],
        move |bytes| {
            let mut tree = base.clone();
            tree.write("/usr/share/pam-configs/unix", bytes, 0o644).unwrap();
            debian::configure::pam::write_common_stacks(&mut tree).is_ok()
        },
    )
}

fn certificate(store: &Store) -> Parser {
    let empty = Tree::new(store);
    let seeds = pem::decode(include_str!("../../core/src/debian/tests/certificate.pem")).unwrap();
    Parser::of_bytes(&seeds, move |der| trust(&mut empty.clone(), "a.pem", &pem::encode(der)).is_ok())
}

fn package(store: &Store, postinst: &str, payload: &[(&str, &str)]) -> Vec<u8> {
    let info = [("control", CONTROL), ("postinst", postinst), ("conffiles", "/opt/p\n"), ("triggers", "activate a\n")];
    let member = |name: &str, tar: Vec<u8>| [format!("{name:<48}{:<10}`\n", tar.len()).into_bytes(), tar].concat();
    [b"!<arch>\n".to_vec(), member("control.tar", tar_of(store, &info)), member("data.tar", tar_of(store, payload))]
        .concat()
}

/// Whether the package installs without leaving its scripts to dpkg.
fn installs(store: &Store, package: &[u8]) -> bool {
    let Ok(deb) = Deb::read(store, &store.put(package).unwrap()) else { return false };
    let is_known = matches!(deb.scripts, Analysis::Known(_));
    install_and_remove(&mut Tree::new(store), &[deb]).is_ok() && is_known
}

fn install_and_remove(tree: &mut Tree, debs: &[Deb]) -> Result<()> {
    debian::unpack(tree, debs)?;
    debian::configure(tree, debs, &[])?;
    refresh_loader_cache(tree)?;
    debian::remove(tree, &["p".to_owned()])
}
