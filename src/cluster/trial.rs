//! One run of `nodesmith test`: boot, probe, and on failure keep the logs and explain them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;

use super::doctor::{Diagnosis, Doctor};
use super::engine::Engine;
use super::kind::{self, Cluster};
use super::probes::Probes;
use crate::image::{Image, Reference};
use crate::progress::Progress;

const STEPS: [&str; 6] = ["boot", "cri", "nodes", "pods", "dns", "service"];

pub struct Plan<'a> {
    pub engine: Engine,
    /// What to load into the engine, or else the name that it already has there.
    pub image: Result<Image, &'a str>,
    pub config: Option<&'a Path>,
    /// False if the configuration disables the image's pod network.
    pub has_pod_network: bool,
    /// Where the directory of a failed run's logs is made.
    pub logs_in: PathBuf,
    pub limit: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Serialize)]
pub struct Step {
    pub id: &'static str,
    pub result: Verdict,
    pub detail: String,
}

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub kind: String,
    pub engine: String,
    pub steps: Vec<Step>,
    pub logs: Option<PathBuf>,
    pub diagnosis: Option<Diagnosis>,
}

pub fn run(plan: &Plan, progress: &Arc<dyn Progress>) -> Result<Report> {
    let kind = kind::version()?;
    let name = unique_name()?;
    let (image, _loaded) = match &plan.image {
        Ok(image) => {
            progress.note(&format!("Loading the image into {}", plan.engine.name));
            let reference: Reference = format!("localhost/{name}:test").parse()?;
            (reference.to_string(), Some(plan.engine.load(image, &reference)?))
        }
        Err(name) => {
            // kind would try to pull it instead.
            plan.engine
                .run(&["image", "inspect", "--", name])
                .with_context(|| format!("{} has no image {name}", plan.engine.name))?;
            ((*name).to_owned(), None)
        }
    };
    progress.note(&format!("Creating the cluster {name} with kind {kind}"));
    let mut cluster = Cluster::reserve(&plan.engine, &name, plan.limit, Arc::clone(progress))?;

    let mut details = Vec::new();
    let ending = probe(&mut cluster, &image, plan, &mut |detail| {
        progress.detail(&detail);
        details.push((Verdict::Passed, detail));
    });
    let passed = ending.is_ok();
    let why_skipped = ending.unwrap_or_else(|error| {
        details.push((Verdict::Failed, format!("{error:#}")));
        "an earlier step failed"
    });
    details.resize(STEPS.len(), (Verdict::Skipped, why_skipped.to_owned()));
    let steps = STEPS.into_iter().zip(details).map(|(id, (result, detail))| Step { id, result, detail }).collect();

    let mut report = Report { passed, kind, engine: plan.engine.name.clone(), steps, logs: None, diagnosis: None };
    if !passed {
        progress.note("Collecting the logs");
        let logs = plan.logs_in.join(format!("{name}-logs"));
        cluster.export_logs(&logs)?;
        let mut doctor = Doctor::new()?;
        doctor.read_path(&logs)?;
        (report.logs, report.diagnosis) = (Some(logs), Some(doctor.diagnosis()));
    }
    Ok(report)
}

/// Takes the steps in order, and returns why any that are left do not apply.
fn probe(cluster: &mut Cluster, image: &str, plan: &Plan, passed: &mut dyn FnMut(String)) -> Result<&'static str> {
    cluster.create(image, plan.config)?;
    passed("kind created the cluster".to_owned());
    let mut probes = Probes::new(cluster)?;
    passed(probes.cri()?);
    if !plan.has_pod_network || !probes.has_pod_network()? {
        return Ok("the cluster has no pod network until you install one");
    }
    passed(probes.nodes_ready()?);
    passed(probes.pods()?);
    passed(probes.dns()?);
    if probes.has_several_nodes() {
        passed(probes.service()?);
    }
    Ok("the cluster has one node, so no traffic can cross")
}

/// A process id would not do: jobs in separate containers may share one engine.
fn unique_name() -> Result<String> {
    let directory = tempfile::Builder::new().prefix("nodesmith-").rand_bytes(8).tempdir()?;
    Ok(directory.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase())
}
