//! This module attaches workloads and optional cloud data to a snapshot of the fleet. The result is never written to the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::WorkloadsByCluster;
use crate::fleet::{Project, ProjectId, Snapshot};
use crate::poll::cloud::CloudDataByProject;

/// An `Overlay` remembers each project before and after merging, so that an unchanged project keeps the same `Arc`.
#[derive(Default)]
pub struct Overlay(BTreeMap<ProjectId, (Arc<Project>, Arc<Project>)>);

impl Overlay {
    pub fn apply(
        &mut self,
        snapshot: &mut Snapshot,
        workloads: &WorkloadsByCluster,
        cloud_data: &CloudDataByProject,
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for (id, project) in &mut snapshot.projects {
            let own: WorkloadsByCluster = project
                .clusters
                .iter()
                .filter_map(|cluster| Some((cluster.id.clone(), workloads.get(&cluster.id)?.clone())))
                .collect();
            let cloud = cloud_data.for_project(id);
            if own.is_empty() && *cloud == project.cloud {
                continue;
            }
            let is_current = |(polled, merged): &(Arc<Project>, Arc<Project>)| {
                Arc::ptr_eq(polled, project)
                    && Arc::ptr_eq(&merged.cloud, cloud)
                    && merged.workloads.values().map(Arc::as_ptr).eq(own.values().map(Arc::as_ptr))
            };
            let merged = match earlier.remove(id).filter(is_current) {
                Some((_, merged)) => merged,
                None => Arc::new(Project { workloads: own, cloud: cloud.clone(), ..Project::clone(project) }),
            };
            self.0.insert(id.clone(), (std::mem::replace(project, merged.clone()), merged));
        }
    }
}
