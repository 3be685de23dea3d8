//! Writes containerd's configuration.

use anyhow::{Context, Result};
use toml::{Table, Value, toml};

use crate::kubernetes::Version;
use crate::parts;
use crate::plan::Description;
use crate::plan::description::{Mirror, Runtime};
use crate::recipe::merge_tables;
use crate::support::places::CONTAINERD_CONFIG;
use crate::tree::Tree;

const HOSTS: &str = "/etc/containerd/certs.d";
/// From this release containerd reads `HOSTS` without being told to.
const READS_HOSTS_BY_DEFAULT: (u64, u64) = (2, 2);

/// Where a version of the file keeps the settings that we write.
struct Keys {
    sandbox_image: &'static [&'static str],
    runtimes: &'static [&'static str],
    config_path: &'static [&'static str],
}

const VERSION_2: Keys = Keys {
    sandbox_image: &["plugins", "io.containerd.grpc.v1.cri", "sandbox_image"],
    runtimes: &["plugins", "io.containerd.grpc.v1.cri", "containerd", "runtimes"],
    config_path: &["plugins", "io.containerd.grpc.v1.cri", "registry", "config_path"],
};
const VERSION_3: Keys = Keys {
    sandbox_image: &["plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox"],
    runtimes: &["plugins", "io.containerd.cri.v1.runtime", "containerd", "runtimes"],
    config_path: &["plugins", "io.containerd.cri.v1.images", "registry", "config_path"],
};

/// Edits the base image's file, or else ours. A base image's file is left as it is unless a setting changes.
pub fn configure(tree: &mut Tree, description: &Description) -> Result<()> {
    let wanted = &description.containerd;
    let inherited = if description.base.image.is_some() { tree.read(CONTAINERD_CONFIG)? } else { None };
    let before: Table = toml::from_slice(inherited.as_deref().unwrap_or(parts::CONTAINERD_CONFIG.as_bytes()))
        .with_context(|| format!("the base's {CONTAINERD_CONFIG} is not TOML"))?;
    let keys = if before.get("version").and_then(Value::as_integer) > Some(2) { VERSION_3 } else { VERSION_2 };

    let mut config = before.clone();
    if let Some(image) = &wanted.sandbox_image {
        set(&mut config, keys.sandbox_image, image.to_string().into());
    }
    let runc = get(&before, keys.runtimes).and_then(|runtimes| runtimes.get("runc"));
    let handlers =
        wanted.runtimes.iter().map(|(name, runtime)| (name.clone(), handler(runtime, runc).into())).collect::<Table>();
    if !handlers.is_empty() {
        set(&mut config, keys.runtimes, handlers.into());
    }
    for (registry, mirrors) in &wanted.mirrors {
        write_hosts(tree, &format!("{HOSTS}/{registry}"), mirrors)?;
    }
    // The key is left out wherever it can be: beside it, a cluster's `registry.mirrors` patch stops CRI.
    let version = description
        .all_components()
        .get("containerd")
        .and_then(|found| found.version.as_ref()?.parse::<Version>().ok());
    if !wanted.mirrors.is_empty()
        && version.is_none_or(|version| (version.major, version.minor) < READS_HOSTS_BY_DEFAULT)
    {
        set(&mut config, keys.config_path, HOSTS.into());
    }
    merge_tables(&mut config, wanted.config.parse()?);

    if config != before || description.base.image.is_none() {
        tree.write(CONTAINERD_CONFIG, toml::to_string(&config)?, 0o644)?;
    }
    Ok(())
}

fn handler(runtime: &Runtime, runc: Option<&Value>) -> Table {
    let shim = runtime.shim.as_deref().unwrap_or("io.containerd.runc.v2");
    let mut handler = toml! { runtime_type = shim };
    if let Some(binary) = runtime.binary.as_deref() {
        merge_tables(&mut handler, toml! { options = { BinaryName = binary, SystemdCgroup = true } });
        handler.extend(
            runc.and_then(|runc| runc.get("base_runtime_spec"))
                .map(|spec| ("base_runtime_spec".to_owned(), spec.clone())),
        );
    }
    handler
}

/// Not written as one table, which would be sorted: containerd tries the hosts in the order of the file.
fn write_hosts(tree: &mut Tree, directory: &str, mirrors: &[Mirror]) -> Result<()> {
    let (mut seen, mut hosts) = (std::collections::BTreeSet::new(), Vec::new());
    for mirror in mirrors {
        let (url, override_path, ca) = match mirror {
            Mirror::Url(url) => (url, false, None),
            Mirror::Table { url, override_path, ca } => (url, *override_path, ca.as_ref()),
        };
        if !seen.insert(url) {
            continue;
        }
        let mut host = format!("[host.{}]\ncapabilities = [\"pull\", \"resolve\"]\n", Value::from(url.as_str()));
        host += if override_path { "override_path = true\n" } else { "" };
        if let Some(pem) = ca {
            let file = format!("{directory}/mirror-{}.crt", seen.len());
            tree.write(&file, pem, 0o644)?;
            host += &format!("ca = {}\n", Value::from(file));
        }
        hosts.push(host);
    }
    tree.write(&format!("{directory}/hosts.toml"), hosts.join("\n"), 0o644)
}

fn get<'a>(config: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(config.get(*first)?, |value, key| value.get(key))
}

fn set(config: &mut Table, keys: &[&str], value: Value) {
    if let Value::Table(nested) =
        keys.iter().rev().fold(value, |inner, key| Table::from_iter([((*key).to_owned(), inner)]).into())
    {
        merge_tables(config, nested);
    }
}
