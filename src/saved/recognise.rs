//! This module extracts clusters from REST responses, gcloud output, Cloud Asset Inventory exports and snapshots.

use std::sync::Arc;

use serde_json::Value;

use super::snapshot::{BadSnapshot, from_snapshot, is_snapshot};
use crate::files::documents::Malformed;
use crate::fleet::{BadCluster, Cluster, Project, ProjectId, ResourceId, Size, plain};
use crate::text;

const ASSET_TYPE: &str = "container.googleapis.com/Cluster";

/// The fields that distinguish a cluster from any other object with a name.
const MARKS: [&str; 5] =
    ["currentMasterVersion", "nodePools", "addonsConfig", "masterAuth", "initialClusterVersion"];

/// Explains why an input holds no usable clusters.
#[derive(Debug, thiserror::Error)]
pub enum Unrecognised {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Snapshot(#[from] BadSnapshot),
    #[error(transparent)]
    Cluster(#[from] BadCluster),
    #[error("none of its assets is a {ASSET_TYPE}")]
    OtherAssets,
    #[error("its assets have no resource data; export them with --content-type=resource")]
    BareAssets,
    #[error("it holds plain text or a table")]
    Text,
    #[error("it holds node pools without their cluster")]
    OnlyPools,
    #[error("cluster {cluster} has no selfLink to tell its project; name one with --project")]
    NoProject { cluster: String },
    #[error("it holds an error reply ({})", text::hearsay(.message))]
    ErrorReply { message: String },
    #[error("it holds something else, with the keys {}", text::excerpt(&.keys.join(", ")))]
    SomethingElse { keys: Vec<String> },
}

/// Collects the clusters and missing zones found in one input.
#[derive(Default)]
pub struct Found {
    pub clusters: Vec<Cluster>,
    pub missing_zones: Vec<String>,
    /// A snapshot's projects, without their clusters.
    pub projects: Vec<(ProjectId, Arc<Project>)>,
    other_assets: usize,
}

pub fn clusters(documents: Vec<Value>, fallback: Option<&ProjectId>) -> Result<Found, Unrecognised> {
    let mut found = Found::default();
    found.take(Value::Array(documents), fallback)?;
    if found.clusters.is_empty() && found.other_assets > 0 {
        return Err(Unrecognised::OtherAssets);
    }
    Ok(found)
}

fn linked(link: &Value) -> Option<ResourceId> {
    link.as_str().and_then(ResourceId::from_link)
}

impl Found {
    fn take(&mut self, mut value: Value, fallback: Option<&ProjectId>) -> Result<(), Unrecognised> {
        if is_snapshot(&value) {
            return self.take_snapshot(value);
        }
        if let Value::Array(items) = value {
            return items.into_iter().try_for_each(|item| self.take(item, fallback));
        }
        let Some(fields) = value.as_object() else { return Err(Unrecognised::Text) };
        let has = |key: &&str| fields.contains_key(*key);
        let own_id = linked(&value["selfLink"]);
        if let Some(kind) = fields.get("asset_type").or(fields.get("assetType")) {
            if kind == ASSET_TYPE {
                return self.take_asset(value, fallback);
            }
            self.other_assets += 1;
            Ok(())
        } else if own_id.as_ref().is_some_and(|id| id.pool.is_some()) {
            Err(Unrecognised::OnlyPools)
        } else if has(&"name") && (MARKS.iter().any(has) || own_id.is_some()) {
            let project = own_id.map(|id| id.cluster.project).or(fallback.cloned());
            let project =
                project.ok_or_else(|| Unrecognised::NoProject { cluster: plain(&value["name"]) })?;
            self.clusters.push(Cluster::new(project, &value, |_| Size::NotSaved)?);
            Ok(())
        } else if let Some(message) = value.pointer("/error/message") {
            Err(Unrecognised::ErrorReply { message: plain(message) })
        } else if let Some(key) = ["clusters", "assets"].into_iter().find(has).filter(|_| !has(&"contexts")) {
            self.take_missing_zones(&value);
            self.take(value[key].take(), fallback)
        } else if fields.keys().all(|key| key == "missingZones") {
            // GKE returns `{}` for a project with no clusters.
            self.take_missing_zones(&value);
            Ok(())
        } else {
            Err(Unrecognised::SomethingElse { keys: fields.keys().take(4).cloned().collect() })
        }
    }

    fn take_snapshot(&mut self, snapshot: Value) -> Result<(), Unrecognised> {
        for (id, mut project) in from_snapshot(snapshot)?.projects {
            let clusters = Arc::make_mut(&mut project).clusters.drain(..);
            self.clusters.extend(clusters.map(Arc::unwrap_or_clone));
            self.projects.push((id, project));
        }
        Ok(())
    }

    fn take_asset(&mut self, mut asset: Value, fallback: Option<&ProjectId>) -> Result<(), Unrecognised> {
        let project = linked(&asset["name"]).map(|id| id.cluster.project);
        let data = asset.pointer_mut("/resource/data").ok_or(Unrecognised::BareAssets)?;
        self.take(data.take(), project.as_ref().or(fallback))
    }

    fn take_missing_zones(&mut self, list: &Value) {
        self.missing_zones.extend(list["missingZones"].as_array().into_iter().flatten().map(plain));
    }
}
