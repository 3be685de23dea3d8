use anyhow::Result;
use proptest::prelude::*;

use super::{assert_fails, seeded, strings};
use crate::debian::control::Paragraph;
use crate::debian::resolve::resolve;
use crate::debian::{Catalog, Package, Request, relation};
use crate::store::Store;
use crate::support::digest::Digest;
use crate::tree::Tree;

/// Each line is `NAME VERSION`, and then further fields after semicolons.
fn index(lines: &str) -> String {
    let paragraph = |line: &str| {
        let (head, fields) = line.trim().split_once("; ").unwrap_or((line.trim(), "Priority: optional"));
        let (name, version) = head.split_once(' ').unwrap();
        format!(
            "Package: {name}\nVersion: {version}\nArchitecture: amd64\nFilename: {name}.deb\nSize: 1\nSHA256: {}\n{}\n\n",
            Digest::of(head.as_bytes()).hex(),
            fields.replace("; ", "\n")
        )
    };
    lines.lines().map(paragraph).collect()
}

fn catalog_of(repositories: &[(&str, &str)]) -> Catalog {
    let (_directory, store) = Store::temporary();
    Catalog::of_indexes(&store, repositories.iter().map(|(url, lines)| (*url, index(lines))))
}

fn catalog(lines: &str) -> Catalog {
    catalog_of(&[("debian", lines)])
}

fn pins(catalog: &Catalog, packages: &str, request: Request) -> Result<Vec<Package>> {
    // A package that has left the index turns out to need nothing.
    let read = |package: &Package| Paragraph::parse(&index(&format!("{} {}", package.name, package.version)));
    resolve(catalog, &Request { packages: &strings(packages), ..request }, &read)
}

#[track_caller]
fn chosen(catalog: &Catalog, packages: &str, request: Request) -> String {
    let pins = pins(catalog, packages, request).unwrap();
    pins.iter().map(|pin| format!("{}={}", pin.name, pin.version)).collect::<Vec<_>>().join(" ")
}

fn plain() -> Request<'static> {
    Request::default()
}

#[test]
fn a_real_package_wins_over_its_providers() {
    let catalog = catalog("foo 1\nfoo-plus 2; Provides: foo\nuser 1; Depends: foo");
    assert_eq!(chosen(&catalog, "foo", plain()), "foo=1");
    assert_eq!(chosen(&catalog, "user", plain()), "foo=1 user=1");
    assert_eq!(chosen(&catalog, "foo foo-plus", plain()), "foo=1 foo-plus=2");
    assert_eq!(chosen(&catalog, "user foo-plus", plain()), "foo-plus=2 user=1");
}

#[test]
fn a_virtual_name_goes_to_the_most_important_provider_unless_one_comes_anyway() {
    let catalog = catalog(
        "gawk 1; Provides: awk
         mawk 1; Provides: awk; Priority: required
         a 1; Depends: awk
         z 1; Depends: y
         y 1; Depends: gawk",
    );
    assert_eq!(chosen(&catalog, "a", plain()), "a=1 mawk=1");
    assert_eq!(chosen(&catalog, "a z", plain()), "a=1 gawk=1 y=1 z=1");
    assert_fails(pins(&catalog, "awk", plain()), "name one that provides it: mawk, gawk");
}

#[test]
fn only_a_versioned_provide_meets_a_versioned_need() {
    let catalog = catalog("a 9; Provides: v\nb 1; Provides: v (= 2)\nuser 1; Depends: v:any (>= 2)");
    assert_eq!(chosen(&catalog, "user", plain()), "b=1 user=1");
}

#[test]
fn the_newest_version_wins_whatever_the_order_of_the_repositories() {
    let mut repositories = [
        ("debian", "p 1; Provides: a, b, c\nuser 1; Depends: b\nnew 1; Depends: p (>= 3)"),
        ("debian-security", "p 2; Provides: a, b, c"),
        ("backports", "p 3; Provides: a, b, c"),
    ];
    for _ in 0..3 {
        repositories.rotate_left(1);
        let catalog = catalog_of(&repositories);
        assert_eq!(chosen(&catalog, "user", plain()), "p=2 user=1");
        assert_eq!(chosen(&catalog, "user p=1", plain()), "p=1 user=1");
        assert_eq!(chosen(&catalog, "new", plain()), "new=1 p=3");
    }
}

#[test]
fn errors_name_the_package_and_the_way_to_it() {
    let catalog = catalog(
        "tcpdump 1; Depends: lib
         lib 1; Depends: gone (>= 2)
         one 1; Depends: left
         left 1; Conflicts: right
         right 1
         either 1; Depends: left | tolerant
         tolerant 1
         sh 1; Essential: yes",
    );
    assert_fails(pins(&catalog, "tcpdunp", plain()), "did you mean `tcpdump`?");
    assert_fails(catalog.find("tcpdump=2"), "they have 1");
    assert_fails(pins(&catalog, "tcpdump", plain()), "`lib` (needed by tcpdump) needs gone (>= 2)");
    assert_fails(pins(&catalog, "one right", plain()), "`left` (needed by one) cannot be installed beside `right`");
    assert_eq!(chosen(&catalog, "either right", plain()), "either=1 right=1 tolerant=1");

    let exclude = strings("left sh");
    let without = Request { exclude: &exclude, ..plain() };
    assert_fails(pins(&catalog, "one", without), "`one` needs `left`, which is in `remove.packages`");
    assert_eq!(chosen(&catalog, "either left", without), "either=1 tolerant=1");
    assert_fails(pins(&catalog, "", Request { essential: true, ..without }), "`sh` is essential");
}

#[test]
fn old_pins_stay_until_something_needs_more() {
    let old = pins(&catalog("lib 1\nunused 1"), "lib unused", plain()).unwrap();
    let catalog = catalog("lib 2\napp 1; Depends: lib\nnew 1; Depends: lib (>= 2)");
    let keeping = Request { keep: &old, ..plain() };
    assert_eq!(chosen(&catalog, "app", keeping), "app=1 lib=1");
    assert_eq!(chosen(&catalog, "app new", keeping), "app=1 lib=2 new=1");
    assert_eq!(chosen(&catalog, "app", Request { on_packages: &old, ..plain() }), "app=1");
}

#[test]
fn a_base_image_is_upgraded_only_as_far_as_it_must_be() {
    let (_directory, store) = Store::temporary();
    let mut tree = Tree::new(&store);
    let status =
        "lib 1\ntool 1; Depends: lib (= 1)\nother 1; Depends: lib, absent\nold 1; Status: deinstall ok config-files";
    tree.write("/var/lib/dpkg/status", index(status), 0o644).unwrap();
    let catalog =
        catalog("lib 2\ntool 2; Depends: lib (= 2)\nother 2\nold 1\napp 1; Depends: lib\nnew 1; Depends: lib (>= 2)");
    let on_base = Request { on_tree: Some(&tree), ..plain() };
    assert_eq!(chosen(&catalog, "app tool old", on_base), "app=1 old=1");
    assert_eq!(chosen(&catalog, "new", on_base), "lib=2 new=1 tool=2");
}

fn universes() -> impl Strategy<Value = Vec<String>> {
    let relation = "[a-gv]( \\((<<|>=|=) [12]\\))?";
    let fields = format!(
        "(; Depends: {relation}( \\| {relation})?(, {relation})?)?(; Provides: v)?(; Breaks: {relation}){{0,1}}"
    );
    let fields = prop::collection::vec(prop::string::string_regex(&fields).unwrap(), 14);
    let heads = || ('a'..='g').flat_map(|name| [1, 2].map(|version| format!("{name} {version}")));
    fields.prop_map(move |fields| heads().zip(fields).map(|(head, fields)| head + &fields).collect())
}

#[test]
fn whatever_is_chosen_is_whole_peaceful_and_stable() {
    let solved = std::cell::Cell::new(0);
    proptest!(seeded(300), |(mut lines in universes(), wanted in "[a-g]( [a-g])?")| {
        let forward = catalog(&lines.join("\n"));
        let result = pins(&forward, &wanted, plain()).ok();
        lines.reverse();
        prop_assert_eq!(&pins(&catalog(&lines.join("\n")), &wanted, plain()).ok(), &result);
        let Some(result) = result else { return Ok(()) };
        solved.set(solved.get() + 1);

        let offers = result.iter().flat_map(|pin| forward.named(&pin.name));
        let controls: Vec<Paragraph> = offers.filter(|it| result.contains(&it.package)).map(|it| it.control).collect();
        prop_assert!(wanted.split(' ').all(|name| controls.iter().any(|control| control.name() == name)));
        for control in &controls {
            prop_assert!(relation::needs(control).all(|group| controls.iter().any(|it| relation::meets(it, &group))));
            let others = || controls.iter().filter(|other| *other != control);
            prop_assert!(relation::conflicts(control).all(|relation| !others().any(|other| relation.accepts(other))));
        }
        prop_assert_eq!(pins(&forward, &wanted, Request { on_packages: &result, ..plain() }).unwrap(), []);
    });
    assert!(solved.get() > 150, "only {} universes had a solution", solved.get());
}
