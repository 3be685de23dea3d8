//! What is known about Debian, from `core/data/debian.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::effect::Effect;
use crate::support::digest::Digest;
use crate::support::embedded;

const TEXT: &str = include_str!("../../data/debian.toml");

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Data {
    pub left_out: Vec<String>,
    pub preferred: Vec<String>,
    pub absent: Vec<String>,
    pub present: Vec<String>,
    pub skipped: Vec<String>,
    pub indexers: BTreeMap<String, String>,
    pub failing: Vec<String>,
    pub model: BTreeMap<String, Model>,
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
    static DATA: LazyLock<Data> = LazyLock::new(|| embedded::parse("core/data/debian.toml", TEXT));
    &DATA
}

/// Part of the key of whatever is cached and depends on the data.
pub fn digest() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| Digest::of(TEXT.as_bytes()));
    *DIGEST
}
