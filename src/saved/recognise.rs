//! Finds the clusters in whatever a tool printed.

use std::sync::Arc;

use serde_json::Value;

use crate::fleet::{Cluster, Project, ProjectId, ResourceId, Size, plain};
use crate::text;

const ASSET_TYPE: &str = "container.googleapis.com/Cluster";

/// Fields that tell a cluster from any other object with a name.
const MARKS: [&str; 5] =
    ["currentMasterVersion", "nodePools", "addonsConfig", "masterAuth", "initialClusterVersion"];

#[derive(Default)]
pub struct Found {
    pub clusters: Vec<Cluster>,
    pub missing_zones: Vec<String>,
    /// A snapshot's projects, without their clusters.
    pub projects: Vec<(ProjectId, Arc<Project>)>,
    other_assets: usize,
}

pub fn clusters(documents: Vec<Value>, fallback: Option<&ProjectId>) -> Result<Found, String> {
    let mut found = Found::default();
    documents.into_iter().try_for_each(|document| found.take(document, fallback))?;
    if found.clusters.is_empty() && found.other_assets > 0 {
        return Err(format!("none of its assets is a {ASSET_TYPE}"));
    }
    Ok(found)
}

impl Found {
    fn take(&mut self, mut value: Value, fallback: Option<&ProjectId>) -> Result<(), String> {
        if super::is_snapshot(&value) {
            for (id, mut project) in super::from_snapshot(value)?.projects {
                self.clusters
                    .extend(Arc::make_mut(&mut project).clusters.drain(..).map(Arc::unwrap_or_clone));
                self.projects.push((id, project));
            }
            return Ok(());
        }
        if let Value::Array(items) = value {
            return items.into_iter().try_for_each(|item| self.take(item, fallback));
        }
        let Some(fields) = value.as_object() else { return Err("it holds plain text or a table".into()) };
        let has = |key: &&str| fields.contains_key(*key);
        let link = |value: &Value| value.as_str().and_then(ResourceId::from_link);

        if let Some(kind) = fields.get("asset_type").or(fields.get("assetType")) {
            if kind != ASSET_TYPE {
                self.other_assets += 1;
                return Ok(());
            }
            let named = link(&value["name"]).map(|id| id.cluster.project);
            let data = value.pointer_mut("/resource/data").map(Value::take);
            let data =
                data.ok_or("its assets have no resource data; export them with --content-type=resource")?;
            self.take(data, named.as_ref().or(fallback))
        } else if link(&value["selfLink"]).is_some_and(|id| id.pool.is_some()) {
            Err("it holds node pools without their cluster".into())
        } else if has(&"name") && (MARKS.iter().any(has) || link(&value["selfLink"]).is_some()) {
            let project = link(&value["selfLink"])
                .map(|id| id.cluster.project)
                .or(fallback.cloned())
                .ok_or_else(|| {
                    format!(
                        "cluster {} has no selfLink to tell its project; name one with --project",
                        plain(&value["name"])
                    )
                })?;
            self.clusters.push(Cluster::new(project, &value, |_| Size::NotSaved)?);
            Ok(())
        } else if let Some(message) = value.pointer("/error/message") {
            Err(format!("it holds an error reply ({})", text::hearsay(&plain(message))))
        } else if let Some(key) = ["clusters", "assets"].into_iter().find(has).filter(|_| !has(&"contexts")) {
            self.missing_zones.extend(value["missingZones"].as_array().into_iter().flatten().map(plain));
            self.take(value[key].take(), fallback)
        } else if fields.keys().all(|key| key == "missingZones") {
            // A project with no clusters answers `{}`.
            self.missing_zones.extend(value["missingZones"].as_array().into_iter().flatten().map(plain));
            Ok(())
        } else {
            let keys: Vec<&str> = fields.keys().take(4).map(String::as_str).collect();
            Err(format!("it holds something else, with the keys {}", text::excerpt(&keys.join(", "))))
        }
    }
}
