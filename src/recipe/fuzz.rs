use std::path::Path;

use super::format::{Format, Surroundings};
use super::{Options, Origin, load, tags};
use crate::fuzz;
use crate::kubernetes::{Release, Version};

#[test]
#[ignore = "make fuzz"]
fn fuzz_recipes() {
    let seeds = [
        include_str!("../../tests/cli/data/kept-1/nodesmith.toml"),
        "extends = 'v1.35.4'\n[runc.source]\namd64.url = 'https://a.test/{version}'\narm64.path = \"\"\"b\"\"\"\n",
        "extends = 'base'\ncontainerd.config = { a.b = [1, 2.5, 2026-01-31], c = [{ d = true }] } # note\n",
    ];
    let options = Options { kubernetes: None, frozen: None, rule_ids: &["missing-crictl"] };
    fuzz::file(&seeds, |path| load(&Origin::File(path.to_owned()), &options).is_ok());
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_formats() {
    use Format::*;
    let formats = [
        Arch,
        Checksum,
        Flag,
        HostPath,
        Image,
        ImagePath,
        ImageTemplate,
        Member,
        Mode,
        Name,
        NetworkManifest,
        Package,
        PlatformName,
        PreloadName,
        RegistryHost,
        Release,
        RuleId,
        StorageManifest,
        Suite,
        SysctlName,
        Tag,
        TagTemplate,
        Time,
        Unit,
        Url,
        Value,
        VariableName,
        Version,
        Word,
    ];
    let seeds = [
        "--v=4",
        "/a/../b",
        "a.test/b:{arch}",
        "0o644",
        "2026-01-31T00:00:00+01:00",
        "https://a.test/{version}",
        "a@b",
    ];
    let surroundings = Surroundings { directory: Path::new("."), rule_ids: &["missing-crictl"] };
    fuzz::text(&seeds, |text| formats.iter().filter(|format| format.normalize(text, surroundings).is_ok()).count() > 3);
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_versions() {
    let seeds = ["v1.36.0-rc.1+abc", "1.35", "stable-1.35", "ci/latest", "release/latest-1", "ci/v1.2.3"];
    fuzz::text(&seeds, |text| fuzz::round_trip::<Version>(text) | fuzz::round_trip::<Release>(text));
}

#[test]
#[ignore = "make fuzz"]
fn fuzz_tags() {
    fuzz::text(&["{kubernetes}-a+b", "{minor}_{digest}"], |text| tags::check(text).is_ok());
}
