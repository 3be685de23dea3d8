//! Pins the node images that text files name, and checks those pins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::file::ReleaseFile;
use super::inventory;
use super::mentions::{Mention, Scanner};
use crate::image::{Reference, Repository};
use crate::kubernetes::Version;
use crate::recipe::tags::Claim;
use crate::registry::Registries;
use crate::support::digest::Digest;
use crate::support::error::bad_input;
use crate::support::{files, parallel, text};

const UPSTREAM: &str = "docker.io/kindest/node";

pub struct Pinner<'a> {
    pub registries: &'a Registries,
    /// Consulted for the repositories that it lists, in place of their registries.
    pub release: Option<&'a ReleaseFile>,
    /// Further repositories of node images.
    pub repositories: &'a [Repository],
    /// Check the pins that are there, instead of finding new ones.
    pub check: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Current,
    Template,
    Unpinned,
    Moved,
    WrongVersion,
    UnknownTag,
}

#[derive(Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub reference: Reference,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Serialize)]
pub struct Verdict {
    pub state: State,
    /// What the tag points to.
    pub digest: Option<Digest>,
    pub message: String,
}

/// A file as it would be with every pin current.
pub struct Revision {
    path: PathBuf,
    content: Option<Vec<u8>>,
    pub findings: Vec<Finding>,
}

impl Revision {
    pub fn write(&self) -> Result<()> {
        self.content.iter().try_for_each(|content| files::replace(&self.path, content))
    }
}

impl Pinner<'_> {
    /// Looks everything up, and writes nothing.
    pub fn revise(&self, paths: &[PathBuf]) -> Result<Vec<Revision>> {
        let scanner = Scanner::new()?;
        let texts = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>>>()?;
        let mut mentions: Vec<Vec<Mention>> = texts.iter().map(|text| scanner.mentions(text)).collect();

        let evident = mentions.iter().flatten().filter(|mention| mention.is_node);
        let mut nodes: BTreeSet<Repository> = evident.map(|mention| mention.reference.repository.clone()).collect();
        nodes.extend(self.release.iter().flat_map(|release| release.repositories()).chain(self.repositories).cloned());
        nodes.insert(UPSTREAM.parse()?);
        mentions.iter_mut().for_each(|found| found.retain(|mention| nodes.contains(&mention.reference.repository)));

        let literal = mentions.iter().flatten().filter(|mention| !mention.is_template);
        let distinct = Vec::from_iter(literal.map(|mention| &mention.reference).collect::<BTreeSet<_>>());
        let verdicts = parallel::map(&distinct, |reference| Ok(((*reference).clone(), self.judge(reference)?)))?;
        let verdicts: BTreeMap<Reference, Verdict> = verdicts.into_iter().collect();
        let files = paths.iter().zip(&texts).zip(mentions);
        Ok(files.map(|((path, text), mentions)| revision(path, text, mentions, &verdicts)).collect())
    }

    fn judge(&self, reference: &Reference) -> Result<Verdict> {
        let Some(tag) = &reference.tag else {
            return Ok(match reference.digest {
                Some(_) => verdict(State::Current, None, "is pinned, and has no tag to compare"),
                None => verdict(State::UnknownTag, None, "has no tag; add one"),
            });
        };
        let name = reference.repository.tagged(tag);
        let release = self.release.filter(|release| release.repositories().any(|listed| *listed == name.repository));
        let current = match release {
            Some(release) => release.find(&name).map(|entry| entry.digest),
            None => self.registries.resolve(&name)?,
        };

        // Reading a version from a registry can mean pulling the image, so only a check does that.
        let judged = if self.check { reference.digest } else { current };
        if let (Some(digest), Some(claim)) = (judged, Claim::of(tag)) {
            let recorded = self.release.and_then(|release| release.images.iter().find(|entry| entry.digest == digest));
            let held = match recorded {
                Some(entry) => entry.facts.kubernetes.clone(),
                None if self.check && release.is_none() => match self.version_in(&name.repository.at(digest)) {
                    // The pin is at fault in any case.
                    Err(_) if current != Some(digest) => None,
                    held => held?,
                },
                None => None,
            };
            if let Some(held) = held.filter(|held| !claim.allows(held)) {
                let next =
                    if current == Some(digest) { "use another tag" } else { "correct the tag, or run `nodesmith pin`" };
                return Ok(verdict(
                    State::WrongVersion,
                    current,
                    &format!("holds Kubernetes {held}, not what its tag says; {next}"),
                ));
            }
        }
        Ok(match (current, reference.digest) {
            (None, _) => verdict(State::UnknownTag, None, &unknown_tag(&name, release)),
            (Some(_), None) => verdict(State::Unpinned, current, "is not pinned; run `nodesmith pin`"),
            (Some(now), Some(pinned)) if now == pinned => verdict(State::Current, current, "is pinned"),
            (Some(now), Some(_)) => {
                verdict(State::Moved, current, &format!("has moved to {now}; if that is expected, run `nodesmith pin`"))
            }
        })
    }

    fn version_in(&self, reference: &Reference) -> Result<Option<Version>> {
        inventory::kubernetes_of(&self.registries.open(reference)?).with_context(|| format!("cannot read {reference}"))
    }
}

fn verdict(state: State, digest: Option<Digest>, message: &str) -> Verdict {
    Verdict { state, digest, message: message.to_owned() }
}

fn unknown_tag(name: &Reference, release: Option<&ReleaseFile>) -> String {
    let Some(release) = release else { return "is not in its registry; check the tag".to_owned() };
    let listed =
        release.images.iter().map(|entry| &entry.reference).filter(|other| other.repository == name.repository);
    format!("is not in the release file; choose from {}", text::list(listed.filter_map(|other| other.tag.as_ref())))
}

/// Bytes, so that a byte order mark, line ends and any 8-bit encoding stay as they are.
fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes =
        files::read_document(fs_err::File::open(path)?).with_context(|| format!("cannot read {}", path.display()))?;
    if bytes.contains(&0) {
        return Err(bad_input!("cannot pin {}: it is UTF-16, or not text", path.display(), hint = "save it as UTF-8"));
    }
    Ok(bytes)
}

fn revision(path: &Path, text: &[u8], mentions: Vec<Mention>, verdicts: &BTreeMap<Reference, Verdict>) -> Revision {
    let (mut content, mut copied, mut findings) = (Vec::new(), 0, Vec::new());
    for Mention { reference, line, pin, is_template, .. } in mentions {
        let template = || verdict(State::Template, None, "is made of a variable, and is left alone");
        let verdict = verdicts.get(&reference).filter(|_| !is_template).cloned().unwrap_or_else(template);
        if let (State::Unpinned | State::Moved, Some(digest)) = (verdict.state, verdict.digest) {
            content.extend(&text[copied..pin.start]);
            content.extend(format!("@{digest}").bytes());
            copied = pin.end;
        }
        findings.push(Finding { file: path.display().to_string(), line, reference, verdict });
    }
    let content = (copied > 0).then(|| [&content, &text[copied..]].concat());
    Revision { path: path.to_owned(), content, findings }
}
