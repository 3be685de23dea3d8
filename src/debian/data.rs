//! What is known about Debian, from `recipes/data/debian.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::effect::Effect;
use crate::digest::Digest;

const TEXT: &str = include_str!("../../recipes/data/debian.toml");

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Data {
    pub left_out: Vec<String>,
    pub preferred: Vec<String>,
    pub absent: Vec<String>,
    pub present: Vec<String>,
    pub loader: Vec<Loader>,
    pub model: BTreeMap<String, Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Loader {
    pub elf_machine: u16,
    pub flags: u32,
    #[serde(default)]
    pub big_endian: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub checked: Vec<String>,
    #[serde(default)]
    pub effects: Vec<Effect>,
    #[serde(default)]
    pub afterwards: Vec<Effect>,
}

pub fn data() -> &'static Data {
    static DATA: LazyLock<Data> = LazyLock::new(|| toml::from_str(TEXT).unwrap_or_default());
    &DATA
}

/// Part of the key of whatever is cached and depends on the data.
pub fn digest() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of(TEXT.as_bytes()));
    *DIGEST
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::Platform;

    #[test]
    fn parses_and_covers_every_platform() {
        let data: Data = toml::from_str(TEXT).unwrap();
        for platform in Platform::all() {
            assert!(data.loader.iter().any(|loader| loader.elf_machine == platform.elf_machine()), "{platform}");
        }
    }
}
