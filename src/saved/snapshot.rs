//! fleetglass's own saved form, which unlike the others holds live sizes. docs/formats.md describes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::{Cause, Cluster, Group, Pool, Problem, Project, ProjectId, Size, Snapshot, conceal};

const FORMAT: u32 = 1;
const MARK: &str = "fleetglass_snapshot";

#[derive(Serialize, Deserialize)]
struct File {
    fleetglass_snapshot: u32,
    taken_at: Timestamp,
    projects: Vec<SavedProject>,
}

#[derive(Serialize, Deserialize)]
struct SavedProject {
    id: ProjectId,
    /// Whether every cluster could be listed.
    whole: bool,
    clusters: Vec<SavedCluster>,
}

#[derive(Serialize, Deserialize)]
struct SavedCluster {
    document: Value,
    basic_auth: bool,
    client_certificate: bool,
    /// By pool: the target and the pending VMs of each group, in the order of its `instanceGroupUrls`.
    sizes: BTreeMap<String, Vec<(u32, u32)>>,
}

pub fn is_snapshot(document: &Value) -> bool {
    document.get(MARK).is_some()
}

/// Metadata is free-form and may hold secrets, so only a digest of each value is kept.
fn conceal_metadata(config: Option<&mut Value>) {
    let entries = config.and_then(|config| config.get_mut("metadata")?.as_object_mut());
    entries.into_iter().flatten().for_each(|(key, value)| *value = conceal(key, value));
}

pub fn to_snapshot(snapshot: &Snapshot, now: Timestamp) -> Value {
    let cluster = |cluster: &Arc<Cluster>| {
        let mut document = cluster.whole_document();
        conceal_metadata(document.get_mut("nodeConfig"));
        document
            .get_mut("nodePools")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(|pool| conceal_metadata(pool.get_mut("config")));
        let size = |pool: &Arc<Pool>| {
            Some((
                pool.id.name.to_string(),
                pool.size.groups()?.iter().map(|group| (group.target, group.pending)).collect(),
            ))
        };
        let sizes = cluster.pools.iter().filter_map(size).collect();
        SavedCluster {
            document,
            basic_auth: cluster.basic_auth,
            client_certificate: cluster.client_certificate,
            sizes,
        }
    };
    let project = |project: &Arc<Project>| SavedProject {
        id: project.id.clone(),
        whole: project.lists_every_cluster(),
        clusters: project.clusters.iter().map(cluster).collect(),
    };
    let projects = snapshot.projects.values().filter(|project| !project.has_no_gke()).map(project).collect();
    serde_json::to_value(File { fleetglass_snapshot: FORMAT, taken_at: now, projects }).unwrap_or_default()
}

pub fn from_snapshot(document: Value) -> Result<Snapshot, String> {
    if document[MARK] != FORMAT {
        return Err(format!(
            "it is a snapshot of version {}, and this fleetglass reads version {FORMAT}",
            document[MARK]
        ));
    }
    let file: File =
        serde_json::from_value(document).map_err(|error| format!("the snapshot is damaged: {error}"))?;
    let mut snapshot = Snapshot::default();
    for SavedProject { id, whole, clusters } in file.projects {
        let cluster = |saved: SavedCluster| {
            let size = |pool: &Pool| {
                let group = |(id, &(target, pending))| Group {
                    id,
                    target,
                    pending,
                    stable: pending == 0,
                    errors: Vec::new(),
                };
                saved.sizes.get(&*pool.id.name).map_or(Size::NotSaved, |sizes| {
                    Size::Live(pool.group_ids().zip(sizes).map(group).collect())
                })
            };
            let read = Cluster::new(id.clone(), &saved.document, size)?;
            Ok::<_, String>(Arc::new(Cluster {
                basic_auth: saved.basic_auth,
                client_certificate: saved.client_certificate,
                ..read
            }))
        };
        let gap = Problem::new(
            Cause::Incomplete,
            format!("{id} could not be read in full when the snapshot was taken."),
            "",
        );
        let clusters = clusters.into_iter().map(cluster).collect::<Result<_, _>>()?;
        let gaps = if whole { Vec::new() } else { vec![gap] };
        let project = Project {
            saved: true,
            read_at: Some(file.taken_at),
            clusters,
            gaps,
            hides_clusters: !whole,
            ..Project::new(id.clone())
        };
        snapshot.projects.insert(id, Arc::new(project));
    }
    Ok(snapshot)
}
