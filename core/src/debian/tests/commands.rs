//! The shell and its commands, beside the real ones.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::{Draft, strings, text};
use crate::debian::control::Paragraph;
use crate::debian::script::{Machine, Scope, run};
use crate::debian::{Deb, configure, rehearse, unpack};
use crate::store::Store;
use crate::support::progress::{Progress, Task};
use crate::tree::{Kind, Tree};

/// By relative path: the mode, and the content or the link's target.
type Files = BTreeMap<String, (u32, String)>;

fn of_the_real_shell(script: &str) -> Files {
    fn read(root: &Path, directory: &Path, files: &mut Files) {
        for path in std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let content = std::fs::read_link(&path).map(|target| target.display().to_string());
            let content = content.or_else(|_| std::fs::read_to_string(&path)).unwrap_or_default();
            let metadata = path.symlink_metadata().unwrap();
            let name = path.strip_prefix(root).unwrap().display().to_string();
            files.insert(name, (metadata.permissions().mode() & 0o7777, content));
            if metadata.is_dir() {
                read(root, &path, files);
            }
        }
    }
    let (directory, mut files) = (tempfile::tempdir().unwrap(), Files::new());
    let shell = Command::new("dash").args(["-ec", &format!("umask 022\n{script}")]).current_dir(&directory).output();
    assert!(shell.as_ref().unwrap().status.success(), "{script}\n{shell:?}");
    read(directory.path(), directory.path(), &mut files);
    files
}

fn of_ours(script: &str) -> Files {
    let (_directory, store) = Store::temporary();
    let (mut tree, control) = (Tree::new(&store), Paragraph::default());
    tree.make_directory("/work").unwrap();
    let mut machine = Machine::new(&control, Scope::System { tree: &mut tree, apply: &|_, _| Ok(()) });
    run(&mut machine, "postinst", &format!("#!/bin/sh -e\ncd /work\n{script}\n"), &[]).unwrap();
    let describe = |(path, entry): (&str, &crate::tree::Entry)| {
        let content = match &entry.kind {
            Kind::Symlink(target) => target.clone(),
            _ => tree.read_text(path).unwrap().unwrap_or_default(),
        };
        (path.trim_start_matches("/work/").to_owned(), (entry.mode, content))
    };
    tree.below("/work").map(describe).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn scripts_leave_the_files_that_dash_and_coreutils_leave() {
    if !super::has_program("dash") {
        return;
    }
    for script in [
        r#"x="a  b"; for w in $x "$x" '' ${u:-c d} "${u:+no}" ${x#a}e "${x%% *}"; do echo "[$w]"; done >f"#,
        r#"f() { local x=$1; shift; echo $# "$@" $x; return 3; }; x=out; f a "b  c" >f || echo $? $x >>f"#,
        r#"p=/a/b.c.d; echo ${p##*/} ${p%.*} ${p%%.*} ${p#"/a"} ${v:=set} $v $(basename $p .d) `dirname $p` >f"#,
        "cat >a <<E; cat <<-'F' >b\n\"$((\nE\n\t$1 `x`\n\tF\necho after >c"
            .replace("\"$((", "\"q\" \\$ ${u-d}")
            .as_str(),
        "printf 'a b c\\nd\\n' | while read x y; do echo \"$y-$x\"; done >f; printf '%s=%s,' a b c >g",
        "(cd .; umask 077; x=1; touch a; mkdir d; exit 0; touch no); echo \"$x\" >b",
        "for n in 1 2 3 4; do [ $n -eq 2 ] && continue; [ $n -ge 4 ] && break; touch $n; done",
        "touch a.x b.x .h.x c; rm -f *.x n*; for f in * z?; do echo $f; done >l; case c in [!a-b]) touch k;; esac",
        "trap 'touch late' EXIT; if false; then :; elif ! (exit 2); then touch t; fi; false && touch no; true",
        "mkdir -p a/b/c; mkdir -m 2750 s; mkdir s/t; mkdir a || touch failed; rmdir a/b/c; rmdir a || rm -r a/b",
        "touch a b c; mkdir d; chmod u=rwx,g=rs,o= a; chmod +x,go-r b; chmod 4711 c; chmod g+s d; chmod 700 d",
        "echo 1 >a; chmod 751 a; cp a b; echo 2 >c; cp a c; cp -p a d; mkdir e; mv d e; echo 3 >n; mv -n n a || :",
        "mkdir d; ln -s d l; ln -s x l; ln -sfn y l; ln -s z l || readlink l >r; install -D -m 640 /dev/null p/q; install -d i",
        r"printf 'passwd: files\n#Port 22\nx+y\n' >f; sed -E -i -e '/^passwd:\s[^#]*$/ s/$/ more/' f; sed -i 's/^#*\(Port\) .*/\1 [&]/;/x+y/d' f",
        r"printf 'ab\nAB c\nb.\n' >i; { grep -ix ab i; grep -vw c i; grep -F . i; grep -qs x none || echo $?; sed -n 's/b/$/gp' i; cut -d' ' -f2 <i; } >o",
        "touch e; ln -s no l; for t in '-e l' '-L l' '-s e' '-f e -a ! -d e' '-x e -o a = b'; do [ $t ] && echo y || echo n; done >f",
    ] {
        let expected = of_the_real_shell(script);
        assert!(!expected.is_empty());
        assert_eq!(of_ours(script), expected, "{script}");
    }
}

struct Silent;

impl Progress for Silent {
    fn note(&self, _: &str) {}
    fn detail(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn alert(&self, _: &str) {}
    fn task(&self, _: &str, _: Option<u64>) -> Box<dyn Task> {
        unreachable!()
    }
}

/// The tree, and the packages that wait.
fn install(store: &Store, mut extras: Vec<Deb>) -> (Tree, Vec<String>) {
    let (mut tree, mut debs) = (Tree::new(store), vec![Draft::new(store, "base", "").file("/tmp/x", "").deb()]);
    unpack(&mut tree, &debs).unwrap();
    rehearse(&tree, &(), &debs, &mut extras, &Silent).unwrap();
    let waiting = unpack(&mut tree, &extras).unwrap();
    debs.extend(extras);
    configure(&mut tree, &debs, &[]).unwrap();
    (tree, waiting)
}

#[test]
fn scripts_see_the_system_as_dpkg_would_show_it() {
    let (_directory, store) = Store::temporary();
    let first =
        Draft::new(&store, "first", "").postinst("getent passwd svc || adduser --system --group --home /var/svc svc");
    let second = Draft::new(&store, "a-second", "Depends: first")
        .file("/etc/own", "")
        .info("preinst", "#!/bin/sh\nrm -f /etc/own*\n")
        .info("templates", "Template: a-second/a\nDefault: x\n\nTemplate: a-second/b\nDefault: y\n")
        .info("config", "#!/bin/sh\ndb_set a-second/b z\n")
        .postinst(
            "db_get a-second/a; a=$RET; db_get a-second/b; echo $a$RET >/etc/own; chown svc: /etc/own; touch /tmp/t",
        );
    let (tree, waiting) = install(&store, vec![second.deb(), first.deb()]);
    assert_eq!((waiting, text(&tree, "/etc/own")), (vec![], "xz\n".to_owned()));
    let owner = |path: &str| tree.entry(path).map(|entry| (entry.uid, entry.gid));
    assert_eq!(["/etc/own", "/var/svc", "/tmp/t"].map(owner), [Some((100, 100)), Some((100, 100)), None]);
}

#[test]
fn a_script_that_stops_half_way_leaves_nothing_and_its_dependants_wait() {
    let (_directory, store) = Store::temporary();
    for last in ["own-program", "false", "[ -e /proc/1 ]", "ls", "chown nobody-here /made", "cat /dev/urandom >/made"] {
        let odd = Draft::new(&store, "odd", "").file("/opt/odd", "").postinst(&format!("touch /made; {last}"));
        let user = Draft::new(&store, "user", "Depends: odd").postinst("touch /used");
        let curious = Draft::new(&store, "curious", "").postinst("[ -e /opt/odd ] || touch /alone");
        let (tree, waiting) = install(&store, vec![odd.deb(), user.deb(), curious.deb()]);
        assert_eq!(waiting, strings("odd user"), "{last}");
        assert_eq!(["/made", "/used", "/alone"].map(|path| tree.exists(path)), [false, false, true], "{last}");
    }
}

#[test]
fn a_diversion_applies_to_a_package_that_is_unpacked_beside_its_own() {
    let (_directory, store) = Store::temporary();
    let preinst = "#!/bin/sh\ndpkg-divert --package full --add --rename --divert /opt/help.tiny /opt/help\n";
    let full = Draft::new(&store, "full", "").file("/opt/help", "full").info("preinst", preinst).postinst("touch /x");
    let (tree, _) = install(&store, vec![full.deb(), Draft::new(&store, "tiny", "").file("/opt/help", "tiny").deb()]);
    assert_eq!(["/opt/help", "/opt/help.tiny"].map(|path| text(&tree, path)), ["full", "tiny"]);
    assert_eq!(text(&tree, "/var/lib/dpkg/diversions"), "/opt/help\n/opt/help.tiny\nfull\n");
}
