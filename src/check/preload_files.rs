//! The files of one preloaded image: whether what its pods run would start.

use anyhow::Result;

use super::knowledge::KIND;
use super::loader::Loader;
use super::pods::Need;
use super::{Finding, programs};
use crate::facts::Release;
use crate::image::spec::Container;
use crate::image::{Image, Reference, Variant};
use crate::kubernetes::manifest::Launch;
use crate::store::Memo;
use crate::support::platform::Platform;
use crate::support::text;
use crate::tree::{Tree, path};

pub const OTHER_SOURCE: &str = "preload an image that has this platform, or build for fewer platforms";

/// One platform of a preloaded image, with the node's uses of it.
pub struct Preload<'a> {
    pub image: &'a Image,
    pub variant: &'a Variant,
    pub platform: Platform,
    pub name: Option<&'a Reference>,
    pub needs: Vec<&'a Need>,
}

pub fn check(preload: &Preload) -> Result<Vec<Finding>> {
    let key = (preload.variant.descriptor.digest, preload.platform, preload.name, &preload.needs);
    preload.image.store().memo(Memo::PreloadFindings, &key, |_| true, || inspect(preload))
}

fn inspect(&Preload { image, variant, platform, name, ref needs }: &Preload) -> Result<Vec<Finding>> {
    let files = Files { tree: &image.tree(variant)?, platform, container: &variant.config.container };
    let mut findings = Vec::new();

    if variant.config.platform.known() != Some(platform) {
        // Some of upstream's images say amd64 on every platform and run all the same, so the programs decide.
        // https://github.com/kubernetes/kubernetes/issues/104085
        let cause = format!("it says {}, but the index says {}", variant.config.platform.architecture, platform.arch());
        findings.push(Finding::new("wrong-architecture", "the config", cause).with_fix(OTHER_SOURCE).warning_if(true));
    }
    let launches: Vec<_> = needs.iter().filter_map(|need| Some((need.user, need.launch.as_ref()?))).collect();
    for (user, launch) in &launches {
        findings.extend(files.launch(user, launch)?);
    }
    if launches.is_empty() {
        findings.extend(files.own_command()?);
    }
    findings.extend(name.map(|name| files.against_tag(name)).transpose()?.flatten());

    let mut others = programs::foreign_files(files.tree, platform);
    others.retain(|other| !findings.iter().any(|finding| finding.path == other.path));
    let count = others.len();
    findings.extend(others.into_iter().next().map(|first| {
        let more = if count > 1 { format!("; {} more files are foreign too", count - 1) } else { String::new() };
        Finding { cause: format!("{}{more}", first.cause), ..first }
    }));
    Ok(findings)
}

struct Files<'a> {
    tree: &'a Tree,
    platform: Platform,
    container: &'a Container,
}

impl Files<'_> {
    /// A pod's `command` replaces the image's entry point, and its `args` the image's `Cmd`.
    fn program(&self, launch: &Launch) -> Option<String> {
        let Container { entrypoint, cmd, working_dir, .. } = self.container;
        let first = launch.command.iter().chain(entrypoint).chain(&launch.argument).chain(cmd).next()?;
        let directory = launch.working_dir.as_ref().unwrap_or(working_dir);
        let is_relative = first.contains('/') && !first.starts_with('/');
        Some(if is_relative { path::join(directory, first) } else { first.clone() })
    }

    fn launch(&self, user: &str, launch: &Launch) -> Result<Vec<Finding>> {
        let Some(program) = self.program(launch) else {
            let cause = format!("the image has none, and {user} gives no command");
            return Ok(vec![Finding::new("missing-program", "Entrypoint", cause).with_fix("give the pod a command")]);
        };
        let loader = Loader::new(self.tree, self.platform, &[&self.container.env[..], &launch.env].concat())?;
        let is_mounted = |file: &str| launch.mounts.iter().any(|mount| path::is_at_or_below(file, mount));
        if is_mounted(&program) {
            let finding = Finding::new("missing-program", program, format!("{user} runs it from a volume"));
            return Ok(vec![finding.unchecked("boot the image with `nodesmith test`")]);
        }
        let may_be_supplied = launch.has_unknown_env || loader.directories().any(is_mounted);
        let found = loader.require(&program, "missing-program", &format!("{user} runs it"))?;
        Ok(found.into_iter().map(|finding| finding.warning_if(may_be_supplied)).collect())
    }

    /// Only a warning, since no known pod runs it: many images have an entry point that their pods always replace.
    fn own_command(&self) -> Result<Vec<Finding>> {
        let Some(program) = self.program(&Launch::default()) else { return Ok(Vec::new()) };
        let loader = Loader::new(self.tree, self.platform, &self.container.env)?;
        let found = loader.require(&program, "missing-program", "a pod without a command of its own would run it")?;
        Ok(found.into_iter().map(|finding| finding.warning_if(true)).collect())
    }

    fn against_tag(&self, name: &Reference) -> Result<Option<Finding>> {
        let pod = &name.repository.path;
        let is_released = name.repository.registry == "registry.k8s.io" && pod.starts_with("kube-");
        let tagged = name.tag.as_deref().and_then(Release::parse).filter(|_| is_released);
        let Some((tagged, command)) = tagged.zip(KIND.pod_commands.get(pod)) else { return Ok(None) };
        let loader = Loader::new(self.tree, self.platform, &self.container.env)?;
        let Some(program) = loader.find(command) else { return Ok(None) };
        let Some(file) = self.tree.file(&program).filter(|file| file.elf_machine.is_some()) else { return Ok(None) };
        let releases = loader.elf(file)?.releases();
        let cause = format!("it is version {}, but the image's tag says {tagged}", text::list(&releases));
        let differs = !releases.is_empty() && !releases.contains(&tagged);
        Ok(differs.then(|| Finding::new("version-mismatch", program, cause).warning_if(true)))
    }
}
