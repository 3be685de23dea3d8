//! Linux platforms, from the table in `core/data/architectures.toml`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Error, Result};
use serde::Deserialize;

use super::embedded;
use super::error::failure;
use super::text;

#[derive(Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "kebab-case")]
struct Architecture {
    name: String,
    debian: String,
    elf_machine: u16,
    aliases: Vec<String>,
    #[serde(default)]
    baseline_variants: Vec<String>,
}

#[derive(Deserialize)]
struct Table {
    architecture: Vec<Architecture>,
}

static TABLE: LazyLock<Table> =
    LazyLock::new(|| embedded::parse("core/data/architectures.toml", include_str!("../../data/architectures.toml")));

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Platform(&'static Architecture);

impl Platform {
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.architecture.iter().map(Self)
    }

    /// The platform whose containers run on this machine without emulation.
    pub fn host() -> Result<Self> {
        std::env::consts::ARCH.parse()
    }

    pub fn of_elf_machine(machine: u16) -> Option<Self> {
        Self::all().find(|platform| platform.elf_machine() == machine)
    }

    /// The architecture as OCI and upstream's URLs spell it.
    pub fn arch(self) -> &'static str {
        &self.0.name
    }

    /// Whether an index's `variant` means every processor of the architecture.
    pub fn is_baseline(self, variant: &str) -> bool {
        variant.is_empty() || self.0.baseline_variants.iter().any(|known| known == variant)
    }

    pub fn debian_arch(self) -> &'static str {
        &self.0.debian
    }

    pub fn elf_machine(self) -> u16 {
        self.0.elf_machine
    }
}

impl FromStr for Platform {
    type Err = Error;

    fn from_str(written: &str) -> Result<Self> {
        let lower = written.trim().to_ascii_lowercase();
        if lower == "host" {
            return Self::host();
        }
        let arch = lower.strip_prefix("linux/").unwrap_or(&lower);
        Self::all().find(|known| known.arch() == arch || known.0.aliases.iter().any(|alias| alias == arch)).ok_or_else(
            || {
                let known: Vec<String> = Self::all().map(|platform| platform.to_string()).collect();
                failure!(
                    "unknown platform `{written}`",
                    hint = "{}",
                    text::choose_from(&format!("linux/{arch}"), &known)
                )
            },
        )
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "linux/{}", self.arch())
    }
}

text::serde_as_string!(Platform);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_common_spellings() {
        for (written, expected) in [
            ("x86_64", "linux/amd64"),
            (" AMD64 ", "linux/amd64"),
            ("aarch64", "linux/arm64"),
            ("linux/arm64/v8", "linux/arm64"),
        ] {
            assert_eq!(written.parse::<Platform>().unwrap().to_string(), expected);
        }
        assert!("windows/amd64".parse::<Platform>().unwrap_err().to_string().contains("unknown platform"));
    }
}
