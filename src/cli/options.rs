//! The options that every command takes, and the user's config file.

use std::collections::BTreeMap;
use std::env;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use crate::net::{self, Mirrors};
use crate::support::error::{Annotate, bad_input};
use crate::support::files;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Fail if the lock is missing or would change
    #[arg(long, global = true)]
    pub locked: bool,
    /// Use only the cache and the vendor directory
    #[arg(long, global = true)]
    offline: bool,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Take the images of a matrix that have this value; repeat it to narrow or widen the choice
    #[arg(long, global = true, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = variable_and_value)]
    pub only: Vec<(String, String)>,
    /// How many cores to use [default: all, up to 8]
    #[arg(long, short, global = true, value_name = "N")]
    pub jobs: Option<NonZeroU16>,
    /// Where to keep downloads and layers [env: NODESMITH_CACHE]
    #[arg(long, global = true, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Fetch from TO what is under FROM: a URL or registry prefix, or `debian` [env: NODESMITH_MIRRORS]
    // Parsed later, since clap would echo a bad value with its password.
    #[arg(long, global = true, value_name = "FROM=TO")]
    mirror: Vec<String>,
    /// Take inputs from a directory that `nodesmith vendor` wrote
    #[arg(long, global = true, value_name = "DIR")]
    pub vendor: Option<PathBuf>,
    /// Trust the CAs in this PEM file, beside the system's
    #[arg(long, global = true, value_name = "FILE", env = "NODESMITH_CA_FILE")]
    ca_file: Vec<PathBuf>,
    /// How long a server may stay silent
    #[arg(long, global = true, value_name = "SECONDS", env = "NODESMITH_TIMEOUT", default_value = "60")]
    timeout: NonZeroU32,
    /// How often to repeat a failed request
    #[arg(long, global = true, value_name = "N", env = "NODESMITH_RETRIES", default_value = "5")]
    retries: u32,
    /// Print only the result, warnings and errors
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Also print every request and step
    #[arg(long, short, global = true)]
    pub verbose: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    mirrors: BTreeMap<String, String>,
}

impl Global {
    pub fn cache_dir(&self) -> Result<PathBuf> {
        let usual = || Some(user_directory("XDG_CACHE_HOME", ".cache")?.join("nodesmith"));
        (self.cache_dir.clone().or_else(|| variable("NODESMITH_CACHE")).or_else(usual)).ok_or_else(|| {
            bad_input!("there is no home directory to keep the cache in", hint = "name one with --cache-dir")
        })
    }

    pub fn net_settings(&self) -> Result<net::Settings> {
        let from_variable = env::var("NODESMITH_MIRRORS").unwrap_or_default();
        let from_variable =
            from_variable.split([',', ' ', '\n']).filter(|mirror| !mirror.trim().is_empty()).map(str::to_owned);
        let from_file = config_file()?.mirrors.into_iter().map(|(from, to)| format!("{from}={to}"));
        let mirrors = self.mirror.iter().cloned().chain(from_variable).chain(from_file).map(|mirror| mirror.parse());
        let certificates = self.ca_file.iter().map(|path| net::certificates(path));
        Ok(net::Settings {
            offline: self.offline,
            mirrors: Mirrors(mirrors.collect::<Result<_>>().bad_input()?),
            certificates: certificates.collect::<Result<Vec<_>>>().bad_input()?.concat(),
            timeout: Duration::from_secs(self.timeout.get().into()),
            retries: self.retries,
        })
    }
}

fn variable_and_value(written: &str) -> Result<(String, String), &'static str> {
    let pair = written.split_once('=').ok_or("write a variable of the matrix and its value, as in flavour=debug")?;
    Ok((pair.0.trim().to_owned(), pair.1.trim().to_owned()))
}

fn config_file() -> Result<ConfigFile> {
    let path = user_directory("XDG_CONFIG_HOME", ".config").map(|directory| directory.join("nodesmith/config.toml"));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(ConfigFile::default()) };
    toml::from_str(&files::read_text(&path)?).map_err(|error| {
        bad_input!("{}: {}", path.display(), error.message(), hint = "it takes a [mirrors] table of \"FROM\" = \"TO\"")
    })
}

fn user_directory(name: &str, in_home: &str) -> Option<PathBuf> {
    variable(name).or_else(|| Some(env::home_dir()?.join(in_home)))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
