//! `nodesmith publish`

mod attachments;
mod expected;

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use serde_json::json;

use self::attachments::Attachments;
use self::expected::Expected;
use super::selection::{self, Selection, names_an_image};
use super::{Context, Outcome};
use crate::build::{self, Built, Target};
use crate::check::{self, Finding, Opened, Subject};
use crate::image::Image;
use crate::kubernetes::Version;
use crate::recipe::tags::{self, Series};
use crate::registry::Destination;
use crate::release::file::{ImageFacts, ReleaseFile};
use crate::release::inventory;
use crate::release::publish::{self, Candidate, Plan, Step};
use crate::support::digest::{Blob, Digest};
use crate::support::error::{Annotate, bad_input, fail};
use crate::support::progress::Progress;
use crate::support::{parallel, text};

/// Build recipes or take finished images, push them, and print each repository:tag@digest
#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodesmith publish v1.34.toml v1.35.toml --to ghcr.io/acme/node --release release.json
  nodesmith publish oci:out/image --to ghcr.io/acme/node --tag '{kubernetes}' --moving-tag '{minor}'")]
pub struct Args {
    /// Recipes, and images: oci:DIR, archive:FILE, docker:NAME or a reference [default: nodesmith.toml]
    #[arg(value_name = "RECIPE|IMAGE")]
    sources: Vec<String>,
    #[command(flatten)]
    selection: Selection,
    /// Push to this repository; repeat it for several
    #[arg(long, value_name = "REPOSITORY", required = true)]
    to: Vec<String>,
    /// A tag in place of all of the recipe's; may hold {kubernetes}, {minor}, {digest} and {revision}
    #[arg(long, value_name = "TAG")]
    tag: Vec<String>,
    /// The same, for a tag that may move
    #[arg(long, value_name = "TAG")]
    moving_tag: Vec<String>,
    /// Record what was published in this JSON file
    #[arg(long, value_name = "FILE")]
    release: Option<PathBuf>,
    /// Fail, and push nothing, unless the image has this digest
    #[arg(long, value_name = "DIGEST")]
    expect: Option<Digest>,
    /// Take the image from this repository, unchecked, if it has one of the same recipe and lock
    #[arg(long, value_name = "REPOSITORY")]
    cache_from: Vec<String>,
    /// Move a tag that points to another image
    #[arg(long)]
    force: bool,
    /// Accept this rule's findings in a finished image or its tags; a recipe has `check.allow`
    #[arg(long, value_name = "ID", hide_possible_values = true, value_parser = check::rule_ids())]
    allow: Vec<String>,
    /// Say what would be pushed, and push nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    attachments: Attachments,
}

enum Source<'a> {
    /// The images that share one lock.
    Recipe(Vec<Target>),
    Image(&'a str),
}

pub fn run(context: &Context, args: &Args) -> Result<Outcome> {
    let (sources, repositories) = (sources(context, args)?, selection::repositories(&args.to)?);
    let destinations = Vec::from_iter(repositories.iter().map(|repository| context.registries.destination(repository)));
    let (cache_from, given_tags) =
        (&selection::repositories(&args.cache_from)?, &[&args.tag[..], &args.moving_tag].concat());
    let options = build::Options { expected: args.expect.as_ref(), cache_from, given_tags };
    let is_matrix = |source: &Source| matches!(source, Source::Recipe(members) if members.len() > 1);
    let several = sources.len() > 1 || sources.iter().any(is_matrix);
    if args.expect.is_some() && several {
        return Err(bad_input!("--expect stands for one image", hint = "publish one at a time"));
    }
    for template in args.tag.iter().chain(&args.moving_tag) {
        tags::check(template).bad_input()?;
    }
    args.attachments.check(args.sources.iter().map(String::as_str).find(|written| names_an_image(written)), several)?;
    // A release file that cannot be updated must be reported before anything is pushed.
    let published = args.release.as_deref().map(ReleaseFile::read_or_new).transpose()?;

    // These two promise to write nothing, at least until the digest is known.
    let writes_early = !args.dry_run && args.expect.is_none();
    let known_tags = if writes_early { known_tags(args, &sources) } else { Vec::new() };
    parallel::map(&destinations, |destination| destination.check_login(&known_tags))?;

    let early = if writes_early { &destinations[..] } else { &[] };
    let mut candidates: Vec<Candidate> = publish::uploading_early(early, |on_packed| {
        let all = sources.iter().map(|source| candidates(context, args, source, options, on_packed));
        Ok(all.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })?;
    if args.release.is_some() || context.json {
        // Reading the files of an image from `--cache-from` would download it.
        add_facts(&mut candidates, published.as_ref().filter(|_| !cache_from.is_empty()))?;
    }
    let mut plan = Plan::new(&candidates, &destinations, published.as_ref(), args.force, args.dry_run)?;
    for Step { entry, .. } in &plan.steps {
        if let Some(newer) = published.as_ref().and_then(|file| file.replacement(&entry.reference)) {
            context.terminal.warn(&format!(
                "this image is {}, which {} replaces; to go back to it, make it a new image, as by changing a label",
                entry.name(),
                newer.name()
            ));
        }
    }
    args.attachments.write_provenance(&candidates, &destinations)?;
    if !args.dry_run {
        let failures = plan.execute(!args.attachments.no_sbom)?;
        if let Some(path) = &args.release {
            ReleaseFile::update(path, |_| Ok(plan.steps.iter().map(|step| step.entry.clone()).collect()))?;
        }
        if !failures.is_empty() {
            let failures: String = failures.iter().map(|error| format!("{error:#}\n")).collect();
            let references: String = plan.steps.iter().map(|step| format!("\n  {}", step.entry.reference)).collect();
            fail!(
                "{failures}These were published all the same",
                hint = "run this again to attach what they lack:{references}"
            );
        }
    }
    report(context, &plan, &destinations, args.dry_run)
}

fn sources<'a>(context: &Context, args: &'a Args) -> Result<Vec<Source<'a>>> {
    let recipes = |recipes: &[String]| {
        let targets = args.selection.targets(context, recipes)?;
        anyhow::Ok(Vec::from_iter(targets.chunk_by(Target::shares_lock_with).map(|all| Source::Recipe(all.to_vec()))))
    };
    if args.sources.is_empty() {
        return recipes(&[]);
    }
    let mut sources = Vec::new();
    for written in &args.sources {
        if !names_an_image(written) {
            sources.extend(recipes(std::slice::from_ref(written))?);
        } else if args.selection.kubernetes.is_empty() && args.selection.platform.is_empty() {
            sources.push(Source::Image(written));
        } else {
            return Err(bad_input!(
                "{written} is an image, which is published as it is",
                hint = "drop --kubernetes and --platform"
            ));
        }
    }
    Ok(sources)
}

/// The tags that are known before anything is built or pulled.
fn known_tags(args: &Args, sources: &[Source]) -> Vec<String> {
    let given = [&args.tag[..], &args.moving_tag].concat();
    let of_source = |source: &Source| match source {
        Source::Recipe(members) => {
            members.iter().flat_map(|it| Expected::of(it).unwrap_or_default().tags(&given)).collect()
        }
        Source::Image(_) => Expected::default().tags(&given),
    };
    sources.iter().flat_map(of_source).collect()
}

fn candidates(
    context: &Context,
    args: &Args,
    source: &Source,
    options: build::Options,
    on_packed: &(dyn Fn(&Blob) + Sync),
) -> Result<Vec<Candidate>> {
    match source {
        Source::Recipe(members) => {
            let built = build::build(&context.resolver(), members, options, on_packed)?;
            parallel::map(&Vec::from_iter(members.iter().zip(&built)), |(target, built)| {
                let Built { image, tag_templates: tags, kubernetes, .. } = built;
                let plain = candidate(context, args, source, image.clone(), Some(tags.clone()), kubernetes.clone())?;
                Ok(Candidate { provenance: args.attachments.provenance(target, built)?, ..plain })
            })
        }
        Source::Image(written) => {
            let image = context.open_image(written)?;
            build::expect(&image.root.digest, args.expect.as_ref())?;
            let kubernetes = inventory::kubernetes_of(&image).with_context(|| format!("cannot read {written}"))?;
            let plain = candidate(context, args, source, image, None, kubernetes)?;
            Ok(vec![Candidate { carried: args.attachments.carried(context, written, &plain.image)?, ..plain }])
        }
    }
}

/// `own_tags` are a recipe's fixed and moving tags.
fn candidate(
    context: &Context,
    args: &Args,
    source: &Source,
    image: Image,
    own_tags: Option<[Vec<String>; 2]>,
    kubernetes: Option<Version>,
) -> Result<Candidate> {
    let expand = |templates: &[String]| {
        let tags = templates.iter().map(|template| Series::new(template, kubernetes.as_ref(), &image.root.digest));
        tags.collect::<Result<Vec<_>>>().bad_input()
    };
    let overridden = !(args.tag.is_empty() && args.moving_tag.is_empty());
    let [tags, moving_tags] = match own_tags {
        _ if overridden => [args.tag.clone(), args.moving_tag.clone()],
        Some(own) => own,
        None => [vec![default_tag(&image, kubernetes.as_ref())?], Vec::new()],
    };
    let (tags, moving_tags) = (expand(&tags)?, expand(&moving_tags)?);
    let all_tags = tags.iter().chain(&moving_tags).map(|series| series.tag(1)).collect::<Result<Vec<_>>>()?;
    if let Source::Image(written) = source {
        run_checks(context, &image, &all_tags, &args.allow).with_context(|| format!("cannot publish {written}"))?;
    } else if overridden && all_tags.iter().any(|tag| kubernetes.as_ref().is_some_and(|it| tags::contradicts(tag, it)))
    {
        // The build's checks saw only the recipe's tags.
        run_checks(context, &image, &all_tags, &args.allow).context("cannot publish under these tags")?;
    }
    let facts = ImageFacts { kubernetes, ..ImageFacts::default() };
    Ok(Candidate { image, tags, moving_tags, facts, provenance: None, carried: Vec::new() })
}

/// The facts that take reading an image's files, unless they are `recorded`.
fn add_facts(candidates: &mut [Candidate], recorded: Option<&ReleaseFile>) -> Result<()> {
    let facts = parallel::map(candidates, |Candidate { image, .. }| {
        let mut entries = recorded.iter().flat_map(|file| &file.images);
        match entries.find(|entry| entry.digest == image.root.digest && !entry.facts.platforms.is_empty()) {
            // What the user has added to one entry is not a fact of the image.
            Some(entry) => Ok(ImageFacts { unknown: Default::default(), ..entry.facts.clone() }),
            None => inventory::facts(image),
        }
    })?;
    candidates.iter_mut().zip(facts).for_each(|(candidate, facts)| candidate.facts = facts);
    Ok(())
}

fn default_tag(image: &Image, kubernetes: Option<&Version>) -> Result<String> {
    let own = image.names.iter().find_map(|name| name.tag.clone());
    own.or(kubernetes.map(Version::tag))
        .ok_or_else(|| bad_input!("the image has neither a tag nor a Kubernetes version", hint = "give it a --tag"))
}

fn run_checks(context: &Context, image: &Image, tags: &[String], allowed: &[String]) -> Result<()> {
    let (opened, mut findings) = check::open_platforms(image, &[])?;
    if opened.is_empty() && findings.is_empty() {
        bail!("it holds no image that a container could run");
    }
    for Opened { platform, variant, tree } in &opened {
        let found = check::run(&Subject { platform: *platform, tree, config: &variant.config, tags })?;
        findings.extend(found.into_iter().filter(|finding| !allowed.contains(&finding.id)));
    }
    findings.iter().for_each(|finding| context.terminal.alert(&finding.to_string()));
    if findings.iter().any(Finding::is_error) {
        fail!("the image failed its checks", hint = "fix the errors above, or accept one with --allow ID");
    }
    Ok(())
}

fn report(context: &Context, plan: &Plan, destinations: &[Destination], dry_run: bool) -> Result<Outcome> {
    let mut repositories = Vec::new();
    for destination in destinations {
        let (repository, sent) = (destination.repository(), destination.transfers());
        let mut result = json!(sent);
        result["repository"] = json!(repository);
        if dry_run {
            let missing = plan.missing(destination)?;
            let bytes = missing.iter().fold(0, |sum: u64, blob| sum.saturating_add(blob.size));
            context.terminal.note(&format!("{repository} lacks {} blobs ({})", missing.len(), text::size(bytes)));
            (result["missing-blobs"], result["missing-bytes"]) = (json!(missing.len()), json!(bytes));
        } else {
            let (uploaded, size, mounted) = (sent.uploaded_blobs, text::size(sent.uploaded_bytes), sent.mounted_blobs);
            context.terminal.note(&format!("{repository}: uploaded {uploaded} blobs ({size}), mounted {mounted}"));
        }
        repositories.push(result);
    }
    for step in plan.steps.iter().filter(|step| !step.is_done()) {
        let verb = if dry_run { "Would move" } else { "Moved" };
        step.previous
            .inspect(|previous| context.terminal.note(&format!("{verb} {} from {previous}", step.entry.name())));
        if let Some(tag) = step.entry.replaces.last().and_then(|old| old.tag.as_ref()) {
            let verb = if dry_run { "would replace" } else { "replaces" };
            context.terminal.note(&format!("{} {verb} {tag}", step.entry.name()));
        }
    }
    if let carried @ 1.. = plan.carried() {
        let verb = if dry_run { "would go" } else { "went" };
        context.terminal.note(&format!("{carried} signatures and attachments {verb} along"));
    }
    if dry_run {
        context.terminal.note("This was a dry run: nothing was pushed");
    } else if let Some(command) = plan.steps.iter().find_map(|step| step.entry.cluster_command()) {
        context.terminal.note(&format!("Next: {command}"));
    }
    let references: String = plan.steps.iter().map(|step| format!("{}\n", step.entry.reference)).collect();
    context.print(&json!({ "dry-run": dry_run, "images": plan.steps, "repositories": repositories }), &references)?;
    Ok(Outcome::Done)
}
