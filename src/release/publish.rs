//! Publishes images to repositories. No tag moves until every image is in every repository and every tag is allowed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};

use anyhow::{Context, Error, Result};
use serde::Serialize;

use super::file::{self, Entry, ImageFacts};
use super::inventory::Inventory;
use super::sbom;
use crate::image::Image;
use crate::registry::{Destination, Unreadable};
use crate::support::digest::{Blob, Digest};
use crate::support::error::{self, Annotate, fail};
use crate::support::parallel;

const EARLY_UPLOADS: usize = 4;

/// An image that has passed its checks.
pub struct Candidate {
    pub image: Image,
    pub tags: Vec<String>,
    pub moving_tags: Vec<String>,
    pub facts: ImageFacts,
}

/// One tag to set.
#[derive(Serialize)]
pub struct Step<'a> {
    #[serde(flatten)]
    pub entry: Entry,
    /// What the tag pointed to before.
    pub previous: Option<Digest>,
    #[serde(skip)]
    destination: &'a Destination,
    #[serde(skip)]
    image: &'a Image,
}

impl Step<'_> {
    pub fn is_done(&self) -> bool {
        self.previous == Some(self.entry.digest)
    }

    fn tag(&self) -> &str {
        self.entry.reference.tag.as_deref().unwrap_or_default()
    }
}

/// What to do about a tag that the registry does not let us read.
#[derive(Clone, Copy, PartialEq)]
enum IfUnreadable {
    GoOn,
    Fail,
}

pub struct Plan<'a> {
    pub steps: Vec<Step<'a>>,
    destinations: &'a [Destination],
    candidates: &'a [Candidate],
    force: bool,
}

impl<'a> Plan<'a> {
    /// Looks at every tag, and fails if one would have to move that may not.
    pub fn new(
        candidates: &'a [Candidate],
        destinations: &'a [Destination],
        force: bool,
        dry_run: bool,
    ) -> Result<Self> {
        let mut steps = Vec::new();
        for destination in destinations {
            let claims = candidates.iter().flat_map(|candidate| candidate.claims(destination));
            for entry in file::deduplicate(claims).bad_input()? {
                let mut images = candidates.iter().map(|candidate| &candidate.image);
                let image = images.find(|image| image.root.digest == entry.digest);
                steps.extend(image.map(|image| Step { entry, previous: None, destination, image }));
            }
        }
        let mut plan = Self { steps, destinations, candidates, force };
        // A repository that does not exist yet may refuse every request. It is checked again before any tag is set.
        plan.look_at_tags(if dry_run { IfUnreadable::Fail } else { IfUnreadable::GoOn })?;
        Ok(plan)
    }

    fn look_at_tags(&mut self, if_unreadable: IfUnreadable) -> Result<()> {
        let resolve = |step: &Step| match step.destination.resolve(step.tag()) {
            Err(error) if error::is::<Unreadable>(&error) => match self.force || if_unreadable == IfUnreadable::GoOn {
                true => Ok(None),
                false => Err(error
                    .context("no tag was changed")
                    .hint("get the right to read it, or set it anyway with --force")),
            },
            found => found,
        };
        let look = |step: &Step| if step.is_done() { Ok(step.previous) } else { resolve(step) };
        let found = parallel::map(&self.steps, look)?;
        let mut refusals = String::new();
        for (step, previous) in self.steps.iter_mut().zip(found) {
            step.previous = previous;
            if let Some(previous) = previous.filter(|_| !(step.is_done() || step.entry.moving || self.force)) {
                refusals += &format!("\n  {} is {previous}, not {}", step.entry.name(), step.entry.digest);
            }
        }
        if !refusals.is_empty() {
            fail!(
                "a tag already points elsewhere, so no tag was changed:{refusals}",
                hint = "use a new tag, or move it with --force"
            );
        }
        Ok(())
    }

    /// The images that no tag shows to be in a repository already.
    fn absent(&self, destination: &Destination) -> impl Iterator<Item = &'a Image> {
        let done = self.steps.iter().filter(|step| step.is_done() && std::ptr::eq(step.destination, destination));
        let mut there: BTreeSet<Digest> = done.map(|step| step.entry.digest).collect();
        self.candidates.iter().map(|candidate| &candidate.image).filter(move |image| there.insert(image.root.digest))
    }

    /// The blobs that a repository lacks.
    pub fn missing(&self, destination: &Destination) -> Result<BTreeSet<Blob>> {
        let missing = self.absent(destination).map(|image| destination.missing(image));
        Ok(missing.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// Returns the failures to attach an SBOM. Those do not stop the tagging, since an image is complete without one.
    pub fn execute(&mut self, with_sbom: bool) -> Result<Vec<Error>> {
        let mut failures = Vec::new();
        // One repository after another, so that a later one can mount what an earlier one was sent.
        for destination in self.destinations {
            self.absent(destination).try_for_each(|image| destination.push(image))?;
            if with_sbom {
                let attach = |candidate: &Candidate| attach_sboms(&candidate.image, destination);
                failures.extend(self.candidates.iter().try_for_each(attach).err());
            }
        }
        // The uploads took time, in which someone else may have taken a tag.
        self.look_at_tags(IfUnreadable::Fail)?;
        // Whoever follows a moving tag must find the fixed one too.
        for moving in [false, true] {
            let due: Vec<&Step> =
                self.steps.iter().filter(|step| step.entry.moving == moving && !step.is_done()).collect();
            parallel::map(&due, |step| step.destination.tag(step.image, step.tag()))?;
        }
        Ok(failures)
    }
}

impl Candidate {
    fn claims<'a>(&'a self, destination: &'a Destination) -> impl Iterator<Item = Entry> + 'a {
        let digest = self.image.root.digest;
        let tags = self.tags.iter().map(|tag| (tag, false)).chain(self.moving_tags.iter().map(|tag| (tag, true)));
        tags.map(move |(tag, moving)| {
            let reference = destination.repository().tagged(tag).pinned(digest);
            Entry { reference, digest, moving, facts: self.facts.clone() }
        })
    }
}

fn attach_sboms(image: &Image, destination: &Destination) -> Result<()> {
    let attached = parallel::map(&image.variants()?, |variant| {
        let content = || image.store().put(sbom::render(variant, &Inventory::of_image(image, variant)?)?.as_bytes());
        destination.attach(&variant.descriptor, &sbom::ATTACHMENT, content)
    });
    attached.map(drop).with_context(|| {
        format!("cannot attach an SBOM in {} (if it takes no OCI artifacts, pass --no-sbom)", destination.repository())
    })
}

/// Runs `build`, and uploads each layer that it reports while it goes on with the next.
pub fn uploading_early<T>(
    destinations: &[Destination],
    build: impl FnOnce(&(dyn Fn(&Blob) + Sync)) -> Result<T>,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel::<Blob>();
    let (receiver, abandoned) = (Mutex::new(receiver), AtomicBool::new(false));
    let next = || receiver.lock().ok()?.recv().ok().filter(|_| !abandoned.load(Ordering::Relaxed));
    let upload = |_: &()| {
        std::iter::from_fn(next).try_for_each(|blob| destinations.iter().try_for_each(|to| to.push_blob(&blob)))
    };
    let built = || {
        let result = build(&|blob| sender.send(*blob).unwrap_or_default());
        abandoned.store(result.is_err(), Ordering::Relaxed);
        drop(sender);
        result
    };
    Ok(parallel::join(built, || parallel::map(&[(); EARLY_UPLOADS], upload))?.0)
}
