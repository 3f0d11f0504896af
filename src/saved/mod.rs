//! This module loads fleets from files and saves them: exports, snapshots, the dashboard's cache and its size history.

mod archive;
mod cache;
mod provisional;
mod recognise;
mod snapshot;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use archive::SizeArchive;
pub use cache::Cache;
pub use provisional::ProvisionalProjects;
use recognise::{FoundClusters, UnrecognisedInput};
pub use snapshot::{from_snapshot, is_snapshot, to_snapshot};

use crate::files::documents::{self, Input};
use crate::fleet::{Cluster, ClusterId, Problem, Project, ProjectId, Snapshot};

const EXPECTED: &str = "Expected GKE clusters: a REST list or single cluster, the JSON or YAML of \
    `gcloud container clusters list` or `describe`, a Cloud Asset Inventory export, or a fleetglass snapshot.";

/// Explains why a fleet can't be loaded from files.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("Can't read {name}: {error}.")]
    Read { name: String, error: std::io::Error },
    #[error("Can't use {name}: {cause}. {EXPECTED}")]
    Unusable { name: String, cause: Box<UnrecognisedInput> },
    #[error("The saved fleet has no cluster in the project {0}.")]
    NoSuchProject(ProjectId),
}

/// Holds a fleet loaded from files, and warnings about clusters that differ between those files.
pub struct LoadedFleet {
    pub snapshot: Snapshot,
    pub warnings: Vec<String>,
}

/// Merges files into one fleet, limited to `projects` if any are given. A single project is also used for clusters with no `selfLink`.
pub fn load(paths: &[PathBuf], projects: &[ProjectId]) -> Result<LoadedFleet, LoadError> {
    let fallback = match projects {
        [only] => Some(only),
        _ => None,
    };
    let mut clusters: BTreeMap<ClusterId, (Cluster, &Path)> = BTreeMap::new();
    let mut loaded = LoadedFleet { snapshot: Snapshot::default(), warnings: Vec::new() };
    for path in paths {
        let name = documents::display_name(path);
        let found = clusters_in(path, fallback)?;
        loaded
            .snapshot
            .gaps
            .extend(Problem::missing_zones(&format!("clusters in {name}"), &found.missing_zones));
        loaded.snapshot.projects.extend(
            found.projects.into_iter().filter(|(id, _)| projects.is_empty() || projects.contains(id)),
        );
        for cluster in found.clusters {
            if let Some((_, earlier)) = clusters.get(&cluster.id).filter(|(other, _)| *other != cluster) {
                let earlier = documents::display_name(earlier);
                loaded.warnings.push(format!(
                    "{} differs between {earlier} and {name}; the later is shown.",
                    cluster.id
                ));
            }
            clusters.insert(cluster.id.clone(), (cluster, path));
        }
    }
    for (id, (cluster, _)) in clusters {
        if projects.is_empty() || projects.contains(&id.project) {
            let new = || Arc::new(Project { saved: true, ..Project::new(id.project.clone()) });
            let project = loaded.snapshot.projects.entry(id.project.clone()).or_insert_with(new);
            Arc::make_mut(project).clusters.push(Arc::new(cluster));
        }
    }
    match projects.iter().find(|id| !loaded.snapshot.projects.contains_key(id)) {
        Some(absent) => Err(LoadError::NoSuchProject(absent.clone())),
        None => Ok(loaded),
    }
}

fn clusters_in(path: &Path, fallback: Option<&ProjectId>) -> Result<FoundClusters, LoadError> {
    let name = documents::display_name(path);
    let input = match Input::open::<serde_json::Value>(path) {
        Ok(input) => input,
        Err(error) => return Err(LoadError::Read { name, error }),
    };
    let found = match input.documents {
        Ok(documents) => recognise::clusters(documents, fallback),
        Err(malformed) => Err(malformed.into()),
    };
    found.map_err(|cause| LoadError::Unusable { name, cause: cause.into() })
}
