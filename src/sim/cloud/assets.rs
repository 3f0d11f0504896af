//! This module simulates Cloud Asset Inventory, which lists the clusters under a folder or an organization.

use serde_json::{Value, json};

use crate::sim::reply::{ErrorResponse, Reply, SimRequest, omit_empty, require};
use crate::sim::world::{Cluster, Project, World, location_path};

const CLUSTER_ASSET_TYPE: &str = "container.googleapis.com/Cluster";

impl World {
    /// Returns `parent` followed by the folders and the organization above it.
    fn ancestors<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = &'a str> {
        let above = |name: &&str| self.folders.get(*name).map(String::as_str);
        std::iter::successors(Some(parent), above).take(self.folders.len() + 1)
    }

    pub(super) fn assets(&self, request: &SimRequest) -> Reply {
        let scope = request.path.trim_start_matches("/v1/").trim_end_matches("/assets");
        if !self.knows_parent(scope) {
            return Err(ErrorResponse::new(403, "PERMISSION_DENIED", "The caller does not have permission"));
        }
        let option = |name: &str| request.query.get(name).map_or("", String::as_str);
        require(option("assetTypes") == CLUSTER_ASSET_TYPE, || "Only clusters are simulated.".into())?;
        let is_under = |project: &&Project| self.ancestors(&project.parent).any(|above| above == scope);
        let projects = self.projects.values().filter(|project| !project.clusters.is_empty()).filter(is_under);
        let all: Vec<_> =
            projects.flat_map(|project| project.clusters.iter().map(move |one| (project, one))).collect();
        let (page, next) = request.page(&all, option("pageSize").parse().unwrap_or(100).clamp(1, 1000));
        let with_data = option("contentType") == "RESOURCE";
        let assets: Vec<Value> =
            page.iter().map(|(project, cluster)| self.asset(project, cluster, with_data)).collect();
        let mut reply = omit_empty(json!({"readTime": self.now, "nextPageToken": next}));
        if !assets.is_empty() {
            reply["assets"] = assets.into();
        }
        Ok(reply)
    }

    fn asset(&self, project: &Project, cluster: &Cluster, with_data: bool) -> Value {
        let own = format!("projects/{}", project.number);
        let name = format!(
            "//container.googleapis.com/projects/{}/{}/clusters/{}",
            project.id,
            location_path(cluster.location()),
            cluster.name()
        );
        let ancestors: Vec<&str> =
            [own.as_str()].into_iter().chain(self.ancestors(&project.parent)).collect();
        let mut asset = json!({"name": name, "assetType": CLUSTER_ASSET_TYPE, "ancestors": ancestors, "updateTime": self.started});
        if with_data {
            asset["resource"] = json!({"version": "v1", "discoveryName": "Cluster"});
            asset["resource"]["data"] = project.render_cluster(cluster);
        }
        asset
    }
}
