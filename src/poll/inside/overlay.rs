//! Lays what was read inside clusters, and from the optional sources, over a snapshot of the fleet. The cache never sees the result.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Insides;
use crate::fleet::{Project, ProjectId, Snapshot};
use crate::poll::cloud::Clouds;

/// Remembers each project as it was polled and as it was given out, so that one with no news stays the same allocation.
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
