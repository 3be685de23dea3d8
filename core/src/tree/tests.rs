use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn listing_of(tree: &Tree) -> Listing {
    tree.iter().map(|(path, entry)| (path.to_owned(), entry.clone())).collect()
}

fn paths(tree: &Tree) -> Vec<&str> {
    tree.iter().map(|(path, _)| path).collect()
}

#[test]
fn hard_links_to_a_long_symbolic_link_count_towards_the_limit() {
    let (_directory, store) = Store::temporary();
    let link = |kind, name: &str, target: &str| {
        let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_entry_type(kind);
        header.set_mode(0o777);
        header.set_size(0);
        tar.append_link(&mut header, name, target).unwrap();
        tar.get_ref().clone()
    };
    let tar =
        [link(tar::EntryType::Symlink, "a", &"t".repeat(4096)), link(tar::EntryType::Link, "b", "a").repeat(17_000)];
    let error = archive::read(&store, &tar.concat()[..], |_| true).map(drop).unwrap_err();
    assert!(error.to_string().contains("MiB of names"), "{error}");
}

#[test]
fn a_directory_does_not_replace_a_link_to_one() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    tree.make_directory("/usr/lib").unwrap();
    tree.symlink("/lib", "usr/lib").unwrap();
    tree.make_directory("/lib").unwrap();
    tree.write("/lib/x.so", "x", 0o644).unwrap();
    assert_eq!(paths(&tree), ["/lib", "/usr", "/usr/lib", "/usr/lib/x.so"]);
}

#[test]
fn links_cannot_leave_the_tree_or_loop() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    tree.symlink("/up", "../../..").unwrap();
    tree.symlink("/loop", "loop").unwrap();
    assert_eq!(tree.resolve("/up/etc").as_deref(), Some("/etc"));
    assert!(tree.write("/loop/x", "", 0o644).unwrap_err().to_string().contains("loop of symbolic links"));
}

#[test]
fn an_opaque_whiteout_hides_only_lower_layers() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    tree.write("/a/b/old", "", 0o644).unwrap();
    let empty = tree.entry("/a/b/old").unwrap().clone();
    tree.apply(&vec![("/a/+new".into(), empty.clone()), ("/a/.wh..wh..opq".into(), empty)]).unwrap();
    assert_eq!(paths(&tree), ["/a", "/a/+new"]);
}

#[derive(Clone, Debug)]
enum Edit {
    Write { content: Vec<u8>, mode: u32, owner: u32, xattr: Option<Vec<u8>> },
    Link(String),
    Directory,
    Remove,
}

fn edits() -> impl Strategy<Value = Vec<(String, Edit)>> {
    let bytes = || prop::collection::vec(prop_oneof![Just(b'\n'), any::<u8>()], 0..600);
    let edit = prop_oneof![
        (bytes(), 0..0o10000u32, any::<u32>(), prop::option::of(bytes()))
            .prop_map(|(content, mode, owner, xattr)| Edit::Write { content, mode, owner, xattr }),
        "(a|b|\\.|\\.\\.|/|x{110}){1,4}".prop_map(Edit::Link),
        Just(Edit::Directory),
        Just(Edit::Remove),
    ];
    prop::collection::vec(("(/(a|b|é c|d{99})){1,3}", edit), 0..12)
}

fn edit(tree: &mut Tree, edits: Vec<(String, Edit)>) {
    for (path, edit) in edits {
        // A random edit may well be refused, say for a file below a file.
        let _ = match edit {
            Edit::Write { content, mode, owner, xattr } => {
                let mut entry = Entry::file(File::from_stream(tree.store(), &content[..]).unwrap(), mode);
                (entry.uid, entry.gid) = (owner, owner / 2);
                entry.xattrs.extend(xattr.map(|value| ("security.capability".to_owned(), value)));
                tree.insert(&path, entry)
            }
            Edit::Link(target) => tree.symlink(&path, &target),
            Edit::Directory => tree.replace(&path, Entry::directory(0o1777)),
            Edit::Remove => {
                tree.remove(&path);
                Ok(())
            }
        };
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn changes_survive_tar_and_rebuild_the_tree(first in edits(), second in edits()) {
        let (_directory, store) = Store::temporary();
        let mut lower = Tree::new(&store);
        edit(&mut lower, first);
        let mut upper = lower.clone();
        edit(&mut upper, second);

        let changes = upper.changes_since(&lower).unwrap();
        let mut packed = Vec::new();
        tar_writer::write(&store, &changes, &mut packed).unwrap();
        let unpacked = archive::read(&store, &packed[..], |_| true).unwrap();
        prop_assert_eq!(&unpacked, &changes);
        lower.apply(&unpacked).unwrap();
        prop_assert_eq!(listing_of(&lower), listing_of(&upper));
    }
}
