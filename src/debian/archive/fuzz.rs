use super::host;
use super::index::Index;
use crate::fuzz;
use crate::store::Store;

#[test]
#[ignore = "make fuzz"]
fn fuzz_apt_sources() {
    let apt = tempfile::tempdir().unwrap();
    let parts = apt.path().join("sources.list.d");
    std::fs::create_dir(&parts).unwrap();
    let seeds = [
        "deb [arch=amd64 check-valid-until=no] http://a.test/debian trixie main # note\n",
        "Types: deb\nURIs: http://a.test/b\nSuites: trixie-security\nComponents: main\nSigned-By: /debian-archive.gpg\n",
    ];
    fuzz::bytes(&seeds, |bytes| {
        ["a.list", "a.sources"].iter().for_each(|name| std::fs::write(parts.join(name), bytes).unwrap());
        !host::mirrors(apt.path()).is_empty()
    });
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_indexes() {
    let (_directory, store) = Store::temporary();
    fuzz::bytes(&["Package: b\nEssential: yes\nProvides: a,\n\tc\n\nPackage: a\nVersion: 1\nSize: 2\n"], |bytes| {
        let index = Index::load(&store, &store.put(bytes).unwrap());
        index.is_ok_and(|index| {
            index.named("a").chain(index.likely_providers("a")).count() + index.essential().count() > 0
        })
    });
}
