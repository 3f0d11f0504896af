//! This module extracts clusters from REST responses, gcloud output, Cloud Asset Inventory exports and snapshots.

use std::sync::Arc;

use serde_json::Value;

use super::snapshot::{SnapshotError, from_snapshot, is_snapshot};
use crate::files::documents::Malformed;
use crate::fleet::{Cluster, InvalidCluster, Project, ProjectId, ResourceId, Size, plain_text};
use crate::text;

const ASSET_TYPE: &str = "container.googleapis.com/Cluster";

/// The fields that distinguish a cluster from any other object with a name.
const CLUSTER_FIELDS: [&str; 5] =
    ["currentMasterVersion", "nodePools", "addonsConfig", "masterAuth", "initialClusterVersion"];

/// Explains why an input holds no usable clusters.
#[derive(Debug, thiserror::Error)]
pub enum UnrecognisedInput {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error(transparent)]
    Cluster(#[from] InvalidCluster),
    #[error("none of its assets is a {ASSET_TYPE}")]
    OtherAssets,
    #[error("its assets have no resource data; export them with --content-type=resource")]
    AssetsWithoutData,
    #[error("it holds plain text or a table")]
    Text,
    #[error("it holds node pools without their cluster")]
    OnlyPools,
    #[error("cluster {cluster} has no selfLink to tell its project; name one with --project")]
    NoProject { cluster: String },
    #[error("it holds an error reply ({})", text::external_message(.message))]
    ErrorReply { message: String },
    #[error("it holds something else, with the keys {}", text::excerpt(&.keys.join(", ")))]
    SomethingElse { keys: Vec<String> },
}

/// Collects the clusters and missing zones found in one input.
#[derive(Default)]
pub struct FoundClusters {
    pub clusters: Vec<Cluster>,
    pub missing_zones: Vec<String>,
    /// A snapshot's projects, without their clusters.
    pub projects: Vec<(ProjectId, Arc<Project>)>,
    other_assets: usize,
}

pub fn clusters(
    documents: Vec<Value>,
    fallback: Option<&ProjectId>,
) -> Result<FoundClusters, UnrecognisedInput> {
    let mut found = FoundClusters::default();
    found.add(Value::Array(documents), fallback)?;
    if found.clusters.is_empty() && found.other_assets > 0 {
        return Err(UnrecognisedInput::OtherAssets);
    }
    Ok(found)
}

fn id_from_link(link: &Value) -> Option<ResourceId> {
    link.as_str().and_then(ResourceId::from_link)
}

impl FoundClusters {
    fn add(&mut self, mut value: Value, fallback: Option<&ProjectId>) -> Result<(), UnrecognisedInput> {
        if is_snapshot(&value) {
            return self.add_snapshot(value);
        }
        if let Value::Array(items) = value {
            return items.into_iter().try_for_each(|item| self.add(item, fallback));
        }
        let Some(fields) = value.as_object() else { return Err(UnrecognisedInput::Text) };
        let has = |key: &&str| fields.contains_key(*key);
        let own_id = id_from_link(&value["selfLink"]);
        if let Some(kind) = fields.get("asset_type").or(fields.get("assetType")) {
            if kind == ASSET_TYPE {
                return self.add_asset(value, fallback);
            }
            self.other_assets += 1;
            Ok(())
        } else if own_id.as_ref().is_some_and(|id| id.pool.is_some()) {
            Err(UnrecognisedInput::OnlyPools)
        } else if has(&"name") && (CLUSTER_FIELDS.iter().any(has) || own_id.is_some()) {
            let project = own_id.map(|id| id.cluster.project).or(fallback.cloned());
            let project = project
                .ok_or_else(|| UnrecognisedInput::NoProject { cluster: plain_text(&value["name"]) })?;
            self.clusters.push(Cluster::new(project, &value, |_| Size::NotSaved)?);
            Ok(())
        } else if let Some(message) = value.pointer("/error/message") {
            Err(UnrecognisedInput::ErrorReply { message: plain_text(message) })
        } else if let Some(key) = ["clusters", "assets"].into_iter().find(has).filter(|_| !has(&"contexts")) {
            self.add_missing_zones(&value);
            self.add(value[key].take(), fallback)
        } else if fields.keys().all(|key| key == "missingZones") {
            // GKE returns `{}` for a project with no clusters.
            self.add_missing_zones(&value);
            Ok(())
        } else {
            Err(UnrecognisedInput::SomethingElse { keys: fields.keys().take(4).cloned().collect() })
        }
    }

    fn add_snapshot(&mut self, snapshot: Value) -> Result<(), UnrecognisedInput> {
        for (id, mut project) in from_snapshot(snapshot)?.projects {
            let clusters = Arc::make_mut(&mut project).clusters.drain(..);
            self.clusters.extend(clusters.map(Arc::unwrap_or_clone));
            self.projects.push((id, project));
        }
        Ok(())
    }

    fn add_asset(&mut self, mut asset: Value, fallback: Option<&ProjectId>) -> Result<(), UnrecognisedInput> {
        let project = id_from_link(&asset["name"]).map(|id| id.cluster.project);
        let data = asset.pointer_mut("/resource/data").ok_or(UnrecognisedInput::AssetsWithoutData)?;
        self.add(data.take(), project.as_ref().or(fallback))
    }

    fn add_missing_zones(&mut self, list: &Value) {
        self.missing_zones.extend(list["missingZones"].as_array().into_iter().flatten().map(plain_text));
    }
}
