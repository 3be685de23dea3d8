//! The cluster of `nodesmith up`: one that stays if it works, and otherwise leaves only its logs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use serde::{Serialize, Serializer};

use super::doctor::Diagnosis;
use super::kind::{self, Cluster};
use super::probes::Probes;
use super::{ClusterConfig, KindArguments, manifests, preloads};
use crate::image::engine::Engine;
use crate::support::error::{self, fail};
use crate::support::progress::Progress;

pub struct Plan<'a> {
    pub name: &'a str,
    /// By its name in the engine.
    pub image: &'a str,
    pub arguments: &'a KindArguments,
    pub config: Option<&'a ClusterConfig>,
    /// Where the directory of a failed run's logs is made.
    pub logs_in: &'a Path,
    pub limit: Duration,
}

#[derive(Default, Serialize)]
pub struct Launch {
    /// Whether the cluster is there now. One that failed is, if kind was told to retain it.
    pub exists: bool,
    /// False too for a cluster that waits for its user's pod network.
    pub ready: bool,
    pub nodes: Vec<String>,
    #[serde(serialize_with = "as_text")]
    pub error: Option<Error>,
    pub logs: Option<PathBuf>,
    pub diagnosis: Option<Diagnosis>,
}

fn as_text<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| format!("{error:#}")).serialize(serializer)
}

fn warn(progress: &dyn Progress, error: &Error) {
    progress.warn(&(error::cause(error) + &error::hint_lines(&error::hints(error))));
}

/// Fails if the engine has a node of such a cluster, running or not.
pub fn check_name_is_free(engine: &Engine, name: &str) -> Result<()> {
    if kind::exists(engine, name)? {
        fail!(
            "a cluster named {name} exists already",
            hint = "choose another name with `-- --name NAME`, or delete it with `{} delete cluster --name {name}`",
            engine.kind_for_user()
        );
    }
    Ok(())
}

pub fn run(engine: &Engine, plan: &Plan, progress: &Arc<dyn Progress>) -> Result<Launch> {
    // Checked again, since the build took time and from here on a cluster of this name may be deleted.
    check_name_is_free(engine, plan.name)?;
    progress.note(&format!("Creating the cluster {}", plan.name));
    let mut cluster = Cluster::reserve(engine, plan.name, plan.limit, Arc::clone(progress))?;
    let error = match start(&mut cluster, plan, &**progress) {
        Ok(launch) => {
            let exported = cluster.keep_and_export_kubeconfig(plan.arguments.kubeconfig.as_deref());
            return Ok(Launch { error: exported.err(), ..launch });
        }
        Err(error) if !cluster.is_ours() => return Err(error),
        Err(error) => error,
    };

    let mut launch = Launch { error: Some(error), ..Launch::default() };
    progress.note("Collecting the logs");
    match cluster.explain(&plan.logs_in.join(format!("{}-logs", kind::unique_name()?))) {
        Ok((logs, diagnosis)) => (launch.logs, launch.diagnosis) = (Some(logs), Some(diagnosis)),
        Err(error) => warn(&**progress, &error.context("cannot keep the logs")),
    }
    if plan.arguments.retain {
        launch.nodes = cluster.nodes()?;
        launch.exists = !launch.nodes.is_empty();
        cluster.keep();
    }
    Ok(launch)
}

fn start(cluster: &mut Cluster, plan: &Plan, progress: &dyn Progress) -> Result<Launch> {
    cluster.create(plan.image, plan.config.map(ClusterConfig::path), &plan.arguments.passed_on)?;
    let nodes = cluster.nodes()?;
    let mut probes = Probes::new(cluster)?;
    progress.note("Waiting for the nodes");
    probes.cri()?;
    let ready = plan.config.is_none_or(ClusterConfig::has_pod_network) && probes.has_pod_network()?;
    if ready {
        probes.nodes_ready()?;
        manifests::wait(cluster)?;
    }
    // The cluster works all the same, but would not without a network.
    if let Err(error) = preloads::check(cluster) {
        warn(progress, &error);
    }
    Ok(Launch { exists: true, ready, nodes, ..Launch::default() })
}
