//! This module shows projects from the cache or from Cloud Asset Inventory until their live data has been read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::{Project, ProjectId, Snapshot, StandIn};

struct Held {
    cached: Project,
    /// The live project that `cached` was last merged with, and the result. Reusing that `Arc` avoids running the checks again.
    laid: Option<(Option<Arc<Project>>, Arc<Project>)>,
}

/// Holds provisional data for each project that has not yet been listed in full.
#[derive(Default)]
pub struct StandIns(BTreeMap<ProjectId, Held>);

/// Returns the cached project if the live one is unread. Otherwise returns the live one, plus the cached clusters that it lacks.
fn lay(cached: &Project, live: Option<&Project>) -> Project {
    let Some(live) = live.filter(|live| live.read_at.is_some()) else {
        return Project { failure: live.and_then(|live| live.failure.clone()), ..cached.clone() };
    };
    let mut project = live.clone();
    for cluster in cached.clusters.iter().filter(|old| live.clusters.iter().all(|new| new.id != old.id)) {
        project.unheard.push(cluster.id.clone());
        project.clusters.push(cluster.clone());
    }
    project.clusters.sort_by(|a, b| a.id.cmp(&b.id));
    project
}

impl StandIns {
    /// Prefers the cache to the inventory, because the cache has sizes. Inventory pages for the same project are merged.
    pub fn add(&mut self, mut cached: Project) {
        match self.0.get(&cached.id).filter(|_| cached.stand_in == Some(StandIn::Inventory)) {
            Some(Held { cached: earlier, .. }) if earlier.stand_in == Some(StandIn::Cache) => return,
            Some(Held { cached: earlier, .. }) => {
                cached.clusters.extend(earlier.clusters.iter().cloned());
                cached.read_at = cached.read_at.min(earlier.read_at);
            }
            None => {}
        }
        cached.clusters.sort_by(|a, b| a.id.cmp(&b.id));
        cached.clusters.dedup_by(|a, b| a.id == b.id);
        self.0.insert(cached.id.clone(), Held { cached, laid: None });
    }

    /// Adds the provisional projects to a snapshot. Each is dropped once its project is listed in full, or is known to be gone.
    pub fn fill(&mut self, snapshot: &mut Snapshot) {
        let may_be_found = snapshot.discovering || !snapshot.gaps.is_empty();
        self.0.retain(|id, Held { cached, laid }| {
            let live = snapshot.projects.get(id).cloned();
            let is_needed = match &live {
                Some(live) => (live.read_at.is_none() || live.hides_clusters) && !live.has_no_gke(),
                None => may_be_found,
            };
            if !is_needed {
                return false;
            }
            laid.take_if(|(over, _)| over.as_ref().map(Arc::as_ptr) != live.as_ref().map(Arc::as_ptr));
            let (_, shown) =
                laid.get_or_insert_with(|| (live.clone(), Arc::new(lay(cached, live.as_deref()))));
            snapshot.projects.insert(id.clone(), shown.clone());
            true
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{Rig, cluster};

    #[tokio::test]
    async fn a_start_during_a_zone_outage_keeps_that_zones_clusters_on_screen_and_on_disk() {
        let rig = Rig::project(json!({"clusters": [cluster(json!({})), cluster(json!({"name": "far", "location": "asia-east1"}))]})).await;
        rig.cache().keep(&rig.snapshot().await);
        rig.trouble(
            "p",
            json!({"faults": [{"kind": "missing-zones", "on": "clusters", "zones": ["asia-east1-b"]}]}),
        );
        let (mut partial, mut stand_ins) = (rig.snapshot().await, StandIns::default());
        rig.cache().keep(&partial);
        rig.cache().projects().for_each(|project| stand_ins.add(project));
        stand_ins.fill(&mut partial);
        let stale = |snapshot: &Snapshot| snapshot.clusters().map(|one| one.is_stale()).collect::<Vec<_>>();
        assert_eq!(stale(&partial), [true, false]);

        rig.trouble("p", json!({"faults": []}));
        let mut whole = rig.snapshot().await;
        stand_ins.fill(&mut whole);
        assert_eq!((stale(&whole), stand_ins.0.len()), (vec![false, false], 0));
    }
}
