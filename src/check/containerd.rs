//! containerd's configuration leaves CRI able to run pods.

use anyhow::Result;
use serde_json::Value;

use super::knowledge::{KIND, KNOWN_BAD};
use super::node::{Declared, Node};
use super::{Finding, Release, patch, versions};
use crate::debian;
use crate::image::Reference;
use crate::places::CONTAINERD_CONFIG;
use crate::tree::{Tree, path};

pub const WHOLE_CRI: &str = "io.containerd.grpc.v1.cri";
/// containerd 2 moved most of CRI's settings to these two.
pub const CRI_IMAGES: &str = "io.containerd.cri.v1.images";
pub const CRI_RUNTIME: &str = "io.containerd.cri.v1.runtime";
/// Our entrypoint writes it.
const SPEC_MADE_AT_BOOT: &str = "/etc/containerd/cri-base.json";
const RUNC_TYPE: &str = "io.containerd.runc.v2";

/// The configuration as one release of containerd reads it.
pub struct Settings {
    document: Value,
    release: Option<Release>,
}

/// The file as it is written, or why containerd could not read it.
pub fn read(tree: &Tree, file: &str) -> Result<Result<Value, Finding>> {
    let Some(text) = tree.read_text(file)? else {
        return Ok(Err(
            Finding::new("containerd-config", file, "it is missing").with_fix("stop removing it: kind reads it too")
        ));
    };
    let malformed = |error: toml::de::Error| {
        Finding::new("containerd-config", file, format!("it is not TOML: {}", error.message()))
    };
    Ok(toml::from_str(&text).map_err(malformed))
}

pub fn check(node: &Node) -> Result<Vec<Finding>> {
    match read(node.tree, CONTAINERD_CONFIG)? {
        Ok(document) => check_document(node, document, &[]),
        Err(finding) => Ok(vec![finding]),
    }
}

/// `mounted` are paths that a cluster supplies, so that the image need not have them.
pub fn check_document(node: &Node, document: Value, mounted: &[&str]) -> Result<Vec<Finding>> {
    let settings = match Settings::with_imports(node.tree, document, node.release("containerd"))? {
        Ok(settings) => settings,
        Err(finding) => return Ok(vec![finding]),
    };
    let mut findings = Vec::from_iter(settings.unreadable_version());
    findings.extend(settings.plugins());
    findings.extend(settings.snapshotter());
    findings.extend(settings.mirrors());
    findings.extend(settings.sandbox_name());
    findings.extend(settings.handlers(node, mounted)?);
    Ok(findings)
}

/// `None` if containerd could not read them, which [`check`] reports.
pub fn settings(tree: &Tree, declared: &Declared) -> Result<Option<Settings>> {
    let release = versions::releases(tree, declared)?.get("containerd").copied();
    let Ok(document) = read(tree, CONTAINERD_CONFIG)? else { return Ok(None) };
    Ok(Settings::with_imports(tree, document, release)?.ok())
}

pub fn version_of(document: &Value) -> Option<i64> {
    document.get("version")?.as_i64()
}

/// Whether containerd reads the settings of a CRI plugin from a file of this version.
pub fn reads_plugin(plugin: &str, version: i64, release: Option<Release>) -> bool {
    match plugin {
        "cri" => version == 1,
        WHOLE_CRI => version <= 2,
        _ => release.is_none_or(|release| KNOWN_BAD.containerd.split_cri_plugin.contains(release)),
    }
}

impl Settings {
    pub fn with_imports(tree: &Tree, mut document: Value, release: Option<Release>) -> Result<Result<Self, Finding>> {
        let absolute = |pattern: &str| {
            if pattern.starts_with('/') {
                pattern.to_owned()
            } else {
                path::join(path::parent(CONTAINERD_CONFIG), pattern)
            }
        };
        let imports: Vec<&str> =
            strings(document.get("imports")).flat_map(|pattern| tree.glob(&absolute(pattern))).collect();
        for file in imports {
            match read(tree, file)? {
                Ok(imported) => patch::merge(&mut document, imported),
                Err(finding) => return Ok(Err(finding)),
            }
        }
        // Judging the keys of a file that containerd refuses whole would only bury the cause.
        let settings = Self { document, release };
        Ok(settings.unreadable_version().filter(Finding::is_error).map_or(Ok(settings), Err))
    }

    fn version(&self) -> i64 {
        version_of(&self.document).unwrap_or(1)
    }

    /// The tables that hold a setting of CRI, by its JSON pointer in the whole plugin and in the one it moved to.
    /// The last wins.
    fn places<'a>(&'a self, whole: &'a str, (plugin, moved): (&'a str, &'a str)) -> impl Iterator<Item = &'a Value> {
        let places = [(plugin, moved), (WHOLE_CRI, whole), ("cri", whole)].into_iter();
        let read = places.filter(|(plugin, _)| reads_plugin(plugin, self.version(), self.release));
        read.filter_map(|(plugin, pointer)| self.document.get("plugins")?.get(plugin)?.pointer(pointer))
    }

    fn text<'a>(&'a self, whole: &'a str, moved: (&'a str, &'a str)) -> Option<&'a str> {
        self.places(whole, moved).filter_map(Value::as_str).last()
    }

    fn table(&self, plugin: &str, pointer: &str) -> Value {
        let mut table = Value::Null;
        self.places(pointer, (plugin, pointer)).for_each(|part| patch::merge(&mut table, part.clone()));
        table
    }

    pub fn pause_image(&self) -> Option<String> {
        self.text("/sandbox_image", (CRI_IMAGES, "/pinned_images/sandbox")).map(str::to_owned)
    }

    fn sandbox_name(&self) -> Option<Finding> {
        let release = self.release.filter(|release| KNOWN_BAD.containerd.literal_sandbox_name.contains(*release))?;
        let written = self.pause_image()?;
        let stored = stored_name(&written.parse().ok()?)?.to_string();
        let cause = format!("no pod starts: containerd {release} looks for {written}, but stores it as {stored}");
        let fix = format!("use containerd 2.3.4 or later, or set sandbox_image to {stored}");
        (written != stored).then(|| Finding::new("known-bad-version", CONTAINERD_CONFIG, cause).with_fix(fix))
    }

    fn unreadable_version(&self) -> Option<Finding> {
        let version = self.version();
        let finding = |cause| Finding::new("containerd-config-version", CONTAINERD_CONFIG, cause);
        match (KNOWN_BAD.containerd.config_versions.get(&version.to_string()), self.release) {
            (Some(readers), Some(release)) if !readers.contains(release) => {
                Some(finding(format!("it has version {version}, which containerd {release} cannot read")))
            }
            (Some(_), None) if version > 2 => Some(
                finding(format!("it has version {version}, and containerd's own version is unknown"))
                    .unchecked("boot the image with `nodesmith test`"),
            ),
            (None, _) => Some(finding(format!("it has version {version}, which no known containerd reads"))),
            _ => None,
        }
    }

    fn plugins(&self) -> Vec<Finding> {
        let disabled = strings(self.document.get("disabled_plugins"));
        let needed = disabled.filter(|name| ["cri", WHOLE_CRI, CRI_IMAGES, CRI_RUNTIME].contains(name));
        let mut findings: Vec<Finding> = needed
            .map(|name| {
                Finding::new(
                    "cri-disabled",
                    CONTAINERD_CONFIG,
                    format!("it disables {name}, which the kubelet talks to"),
                )
            })
            .collect();
        let names =
            self.document.get("plugins").and_then(Value::as_object).into_iter().flat_map(|plugins| plugins.keys());
        for name in names.filter(|name| self.version() > 1 && !name.contains('.')) {
            let cause =
                format!("containerd exits on the short plugin name `{name}` in a file of version {}", self.version());
            let fix = format!("write the full name in quotes, as in plugins.\"{WHOLE_CRI}\"");
            findings.push(Finding::new("containerd-config", CONTAINERD_CONFIG, cause).with_fix(fix));
        }
        findings
    }

    fn snapshotter(&self) -> Option<Finding> {
        let name = self.text("/containerd/snapshotter", (CRI_IMAGES, "/snapshotter"))?;
        let exists = KNOWN_BAD.containerd.snapshotters.iter().any(|built_in| built_in == name)
            || self.document.get("proxy_plugins").is_some_and(|proxies| proxies.get(name).is_some());
        let cause =
            format!("CRI does not start, because the snapshotter `{name}` is neither built in nor among proxy_plugins");
        (!exists && !name.is_empty()).then(|| Finding::new("containerd-config", CONTAINERD_CONFIG, cause))
    }

    fn mirrors(&self) -> Option<Finding> {
        let registry = self.table(CRI_IMAGES, "/registry");
        registry.get("mirrors")?.as_object().filter(|mirrors| !mirrors.is_empty())?;
        let config_path = registry.get("config_path").and_then(Value::as_str);
        let has_default = self.release.filter(|release| KNOWN_BAD.containerd.default_config_path.contains(*release));
        let reason = match (config_path, has_default) {
            (Some(path), _) if !path.is_empty() => "registry.config_path is set too".to_owned(),
            // Migrating a version 2 file puts the default back even over an empty value.
            (path, Some(release)) if path.is_none() || self.version() <= 2 => {
                format!("containerd {release} gives registry.config_path a default")
            }
            _ => return None,
        };
        let cause =
            format!("registry.mirrors stops CRI (`unknown service runtime.v1.RuntimeService`), because {reason}");
        Some(Finding::new("mirrors-with-config-path", CONTAINERD_CONFIG, cause))
    }

    fn handlers(&self, node: &Node, mounted: &[&str]) -> Result<Vec<Finding>> {
        let mut table = serde_json::json!({ "runtimes": { "runc": { "runtime_type": RUNC_TYPE } } });
        patch::merge(
            &mut table,
            Some(self.table(CRI_RUNTIME, "/containerd")).filter(Value::is_object).unwrap_or(serde_json::json!({})),
        );
        let default = table.get("default_runtime_name").and_then(Value::as_str).unwrap_or("runc");
        let handlers = table.get("runtimes").and_then(Value::as_object).cloned().unwrap_or_default();
        let mut findings = Vec::new();
        if !handlers.contains_key(default) {
            let cause =
                format!("CRI does not start, because the default handler `{default}` is not among its runtimes");
            findings.push(
                Finding::new("missing-runtime", CONTAINERD_CONFIG, cause)
                    .with_fix("define the handler, or correct default_runtime_name"),
            );
        }
        for (name, settings) in &handlers {
            findings.extend(Handler { name, settings, is_default: name == default }.check(node, mounted)?);
        }
        Ok(findings)
    }
}

struct Handler<'a> {
    name: &'a str,
    settings: &'a Value,
    is_default: bool,
}

impl Handler<'_> {
    fn text(&self, pointer: &str) -> Option<&str> {
        self.settings.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    fn check(&self, node: &Node, mounted: &[&str]) -> Result<Vec<Finding>> {
        let name = self.name;
        let kind = self.text("/runtime_type").unwrap_or_default();
        let Some(shim) = self.text("/runtime_path").map(str::to_owned).or(shim_of(kind)) else {
            let cause = format!("the handler `{name}` has the runtime_type `{kind}`, which names no shim");
            return Ok(vec![
                Finding::new("missing-runtime", CONTAINERD_CONFIG, cause)
                    .with_fix(format!("write a type such as {RUNC_TYPE}")),
            ]);
        };
        let uses_runc = kind.starts_with("io.containerd.runc.");
        let runtime = uses_runc.then(|| self.text("/options/BinaryName").unwrap_or("runc"));
        let is_mounted =
            |file: &str| mounted.iter().any(|mount| is_at_or_below(file, mount) || path::name(mount) == file);

        let mut findings = Vec::new();
        for program in [Some(shim.as_str()), runtime].into_iter().flatten().filter(|program| !is_mounted(program)) {
            findings.extend(node.loader.require(program, "missing-runtime", "a runtime handler needs it")?);
        }
        let spec = self.text("/base_runtime_spec").filter(|spec| *spec != SPEC_MADE_AT_BOOT && !is_mounted(spec));
        if let Some(spec) = spec.filter(|spec| !node.tree.exists(spec)) {
            let cause = format!("CRI does not start, because {spec}, the base_runtime_spec of `{name}`, is missing");
            findings.push(Finding::new("containerd-config", CONTAINERD_CONFIG, cause));
        }
        let uses_systemd = self.settings.pointer("/options/SystemdCgroup") == Some(&Value::Bool(true));
        // runc falls back on systemd's private socket; crun does not.
        if uses_systemd
            && runtime.map(path::name) == Some("crun")
            && debian::unit_file(node.tree, "dbus.socket").is_none()
        {
            let cause = format!("the handler `{name}` runs crun, which needs D-Bus to ask systemd for a cgroup");
            findings
                .push(Finding::new("missing-runtime", CONTAINERD_CONFIG, cause).with_fix("add dbus to base.packages"));
        }
        let kubelet_uses_systemd =
            node.release("kubernetes").is_none_or(|release| KIND.systemd_cgroups.contains(release));
        if uses_runc && kubelet_uses_systemd && !uses_systemd {
            let cause = format!("the handler `{name}` uses the cgroupfs driver, but kind gives the kubelet systemd's");
            findings.push(Finding::new("cgroup-driver", CONTAINERD_CONFIG, cause).warning_if(!self.is_default));
        }
        Ok(findings)
    }
}

/// The name that containerd keeps an image under. With a digest, it pays no attention to the tag.
pub fn stored_name(image: &Reference) -> Option<Reference> {
    let by_digest = image.digest.map(|digest| image.repository.at(digest));
    by_digest.or_else(|| image.by_tag())
}

/// `io.containerd.runsc.v1` is run by `containerd-shim-runsc-v1`.
fn shim_of(runtime_type: &str) -> Option<String> {
    if runtime_type.starts_with('/') {
        return Some(runtime_type.to_owned());
    }
    let mut parts = runtime_type.rsplit('.');
    let (version, name) = (parts.next()?, parts.next()?);
    Some(format!("containerd-shim-{name}-{version}"))
}

pub fn is_at_or_below(file: &str, directory: &str) -> bool {
    file.strip_prefix(directory.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn strings(list: Option<&Value>) -> impl Iterator<Item = &str> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
}
