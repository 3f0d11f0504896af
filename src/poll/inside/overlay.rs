//! This module attaches workloads and optional cloud data to a snapshot of the fleet. The result is never written to the cache.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Insides;
use crate::fleet::{Project, ProjectId, Snapshot};
use crate::poll::cloud::Clouds;

/// An `Overlay` remembers each project before and after merging, so that an unchanged project keeps the same `Arc`.
#[derive(Default)]
pub struct Overlay(BTreeMap<ProjectId, (Arc<Project>, Arc<Project>)>);

impl Overlay {
    pub fn lay(&mut self, snapshot: &mut Snapshot, insides: &Insides, clouds: &Clouds) {
        let mut earlier = std::mem::take(&mut self.0);
        for (id, project) in &mut snapshot.projects {
            let own: Insides = project
                .clusters
                .iter()
                .filter_map(|cluster| Some((cluster.id.clone(), insides.get(&cluster.id)?.clone())))
                .collect();
            let cloud = clouds.of(id);
            if own.is_empty() && *cloud == project.cloud {
                continue;
            }
            let is_current = |(polled, laid): &(Arc<Project>, Arc<Project>)| {
                Arc::ptr_eq(polled, project)
                    && Arc::ptr_eq(&laid.cloud, cloud)
                    && laid.workloads.values().map(Arc::as_ptr).eq(own.values().map(Arc::as_ptr))
            };
            let laid = match earlier.remove(id).filter(is_current) {
                Some((_, laid)) => laid,
                None => Arc::new(Project { workloads: own, cloud: cloud.clone(), ..Project::clone(project) }),
            };
            self.0.insert(id.clone(), (std::mem::replace(project, laid.clone()), laid));
        }
    }
}
