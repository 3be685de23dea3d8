use proptest::prelude::*;

use super::seeded;
use crate::debian::control::Paragraph;
use crate::debian::effect::Effect;
use crate::debian::script::{Analysis, Sources, read};
use crate::store::Store;
use crate::tree::Tree;

/// A command with one effect that is easy to see.
const MARK: &str = "systemd-sysusers mark";

fn analysis_of(package: &str, postinst: &str) -> Analysis {
    let (_directory, store) = Store::temporary();
    let mut files = Tree::new(&store);
    files.write("/usr/bin/own", "", 0o755).unwrap();
    read(
        &Paragraph(vec![("Package".into(), package.into())]),
        &Sources { postinst: format!("#!/bin/sh\n{}\n", postinst.replace("MARK", MARK)), ..Sources::default() },
        &files,
    )
}

#[test]
fn follows_the_path_of_a_first_installation() {
    let reached = [
        "MARK >/dev/null 2>&1 || true",
        "if [ \"$1\" = configure -a -z \"$2\" ]; then MARK; fi",
        "if [ -d /run/systemd/system ]; then reboot; elif [ -x \"$DPKG_ROOT/usr/bin/own\" ]; then MARK; else reboot; fi",
        "case \"${1}\" in\n abort-*|triggered) reboot ;;\n (configure) MARK ;;\n *) exit 1\nesac",
        "add() {\n  systemd-sysusers ${DPKG_ROOT:+--root=\"$DPKG_ROOT\"} \"$1\"\n  return 0\n  reboot\n}\nadd mark",
        "x=ar; for y in k; do systemd-sysusers \\\n m${x}$y; done # reboot",
        "dpkg --compare-versions \"$2\" lt 1.0 && MARK",
        "case $1 in c?nfig[u]re) [ -n \"$UNSET\" ] || MARK; esac",
        "cat <<-END | while read a b; do systemd-sysusers $b; done\n\tx ${1:+m}ark\n\tEND",
        "! dpkg --compare-versions \"$2\" lt-nl 1.0 && MARK; exit 0; reboot",
        "if [ -x \"`which update-menus 2>/dev/null`\" ]; then cat x | while read y; do (reboot); done; fi; MARK",
    ];
    for script in reached {
        assert_eq!(analysis_of("p", script), Analysis::Known(vec![Effect::Sysusers("mark".into())]), "{script}");
    }
}

#[test]
fn gives_up_on_whatever_is_not_certain() {
    let uncertain = [
        "touch /x",
        "echo a >/x",
        "{ echo a; } >>/x",
        "echo $(touch /x)",
        "echo a | tee /x",
        "cat <<END >/x\nEND",
        "if [ -e /etc/other ]; then MARK; fi",
        "set -e; false; MARK",
        "for f in /etc/*; do MARK; done",
        "while :; do :; done",
        &"${a:-".repeat(100_000),
        ". /usr/share/debconf/confmodule; db_get p/question",
        "dpkg-divert --rename --divert /bin/ls.real /bin/ls",
        "update-alternatives --install /a ../../x /b 1",
        "exit 1",
        "again() { again; again; }; again",
        "x=a; grow() { x=$x$x; grow; }; grow",
        &"(".repeat(100_000),
        &"case $(".repeat(100_000),
    ];
    for script in uncertain {
        assert!(matches!(analysis_of("p", script), Analysis::Unknown(_)), "{script:.40}");
    }
}

#[test]
fn a_model_stands_in_for_the_hand_written_part_and_says_when_that_has_changed() {
    let script =
        |by_hand: &str| format!("{by_hand}\n# Automatically added by dh\nMARK\n# End automatically added section");
    let fingerprint = |by_hand: &str| match analysis_of("rpcbind", &script(by_hand)) {
        Analysis::Changed { effects, fingerprint } => {
            assert!(matches!(&effects[..], [Effect::User { .. }, Effect::Sysusers(_)]));
            fingerprint
        }
        other => panic!("{other:?}"),
    };
    assert_eq!(fingerprint("migrate 1.0-1"), fingerprint("# A comment.\n  migrate  1.0-2"));
    assert_ne!(fingerprint("migrate 1.0-1"), fingerprint("migrate --all 1.0-1"));
}

#[test]
fn any_text_is_read_without_a_panic_or_a_hang() {
    let pieces =
        "(if |then |fi|case |in |esac|for |do |done|f\\(\\)|f|\\$\\(|\\$\\{|[ \n;&|()<>{}\"'`$\\\\#=!é1\\[\\]]){0,30}";
    proptest!(seeded(1000), |(script in pieces)| {
        prop_assert!(analysis_of("p", &script).effects().is_empty());
    });
}
