use super::decompress::decompress;
use super::{Entry, Kind, Tree, archive, tar_writer};
use crate::fuzz;
use crate::store::Store;

pub fn tar_of(store: &Store, files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tree = Tree::new(store);
    files.iter().for_each(|(path, content)| tree.write(path, content, 0o755).unwrap());
    pack(&tree).unwrap()
}

/// Repairs every tar header's checksum, or no damage to a header would get past it.
pub fn with_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut repaired = bytes.to_vec();
    for (start, block) in
        bytes.windows(512).enumerate().filter(|(_, block)| block[257] == b'u' && block[258..262] == *b"star")
    {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        repaired[start..start + 512].copy_from_slice(header.as_bytes());
    }
    repaired
}

fn pack(tree: &Tree) -> anyhow::Result<Vec<u8>> {
    let mut tar = Vec::new();
    tar_writer::write(tree.store(), &tree.changes_since(&Tree::new(tree.store()))?, &mut tar).map(|()| tar)
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_tar() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    let file = super::File { hard_linked: true, ..super::File::data(store.put(b"content").unwrap()) };
    let entry = Entry { xattrs: [("user.a".to_owned(), b"b\n".to_vec())].into(), ..Entry::file(file, 0o644) };
    for path in ["/a/b", "/c", &format!("/{}", "n".repeat(101))] {
        tree.insert(path, entry.clone()).unwrap();
    }
    tree.symlink("/l", "../a").unwrap();
    tree.insert("/d", Entry { kind: Kind::Character { major: 1, minor: 3 }, ..Entry::directory(0o666) }).unwrap();
    let mut gnu = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Symlink);
    header.set_mode(0o777);
    header.set_size(0);
    gnu.append_link(&mut header, "n".repeat(101), "t".repeat(101)).unwrap();
    for whiteout in ["a/.wh.b", "l/.wh..wh..opq"] {
        gnu.append_link(&mut header, whiteout, "t").unwrap();
    }

    fuzz::bytes(&[pack(&tree).unwrap(), gnu.into_inner().unwrap()], |bytes| {
        let bytes = with_checksums(bytes);
        let read = || {
            let mut upper = tree.clone();
            upper.apply(&archive::read(&store, decompress(&bytes[..], bytes.len() as u64)?, |_| true)?)?;
            pack(&upper)
        };
        read().is_ok()
    });
}
