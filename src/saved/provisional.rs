//! This module shows projects from the cache or from Cloud Asset Inventory until their live data has been read.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fleet::{Project, ProjectId, ProvisionalSource, Snapshot};

struct Entry {
    cached: Project,
    /// The live project that `cached` was last merged with, and the result. Reusing that `Arc` avoids running the checks again.
    merged: Option<(Option<Arc<Project>>, Arc<Project>)>,
}

/// Holds provisional data for each project that has not yet been listed in full.
#[derive(Default)]
pub struct ProvisionalProjects(BTreeMap<ProjectId, Entry>);

/// Returns the cached project if the live one is unread. Otherwise returns the live one, plus the cached clusters that it lacks.
fn merge(cached: &Project, live: Option<&Project>) -> Project {
    let Some(live) = live.filter(|live| live.read_at.is_some()) else {
        return Project { failure: live.and_then(|live| live.failure.clone()), ..cached.clone() };
    };
    let mut project = live.clone();
    for cluster in cached.clusters.iter().filter(|old| live.clusters.iter().all(|new| new.id != old.id)) {
        project.stale_clusters.push(cluster.id.clone());
        project.clusters.push(cluster.clone());
    }
    project.clusters.sort_by(|a, b| a.id.cmp(&b.id));
    project
}

impl ProvisionalProjects {
    /// Prefers the cache to the inventory, because the cache has sizes. Inventory pages for the same project are merged.
    pub fn add(&mut self, mut cached: Project) {
        match self
            .0
            .get(&cached.id)
            .filter(|_| cached.provisional_source == Some(ProvisionalSource::Inventory))
        {
            Some(Entry { cached: earlier, .. })
                if earlier.provisional_source == Some(ProvisionalSource::Cache) =>
            {
                return;
            }
            Some(Entry { cached: earlier, .. }) => {
                cached.clusters.extend(earlier.clusters.iter().cloned());
                cached.read_at = cached.read_at.min(earlier.read_at);
            }
            None => {}
        }
        cached.clusters.sort_by(|a, b| a.id.cmp(&b.id));
        cached.clusters.dedup_by(|a, b| a.id == b.id);
        self.0.insert(cached.id.clone(), Entry { cached, merged: None });
    }

    /// Adds the provisional projects to a snapshot. Each is dropped once its project is listed in full, or is known to be gone.
    pub fn fill(&mut self, snapshot: &mut Snapshot) {
        let may_be_found = snapshot.discovering || !snapshot.gaps.is_empty();
        self.0.retain(|id, Entry { cached, merged }| {
            let live = snapshot.projects.get(id).cloned();
            let is_needed = match &live {
                Some(live) => (live.read_at.is_none() || live.may_miss_clusters) && !live.has_no_gke(),
                None => may_be_found,
            };
            if !is_needed {
                return false;
            }
            merged.take_if(|(over, _)| over.as_ref().map(Arc::as_ptr) != live.as_ref().map(Arc::as_ptr));
            let (_, shown) =
                merged.get_or_insert_with(|| (live.clone(), Arc::new(merge(cached, live.as_deref()))));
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
        rig.cache().save(&rig.snapshot().await);
        rig.set_faults(
            "p",
            json!({"faults": [{"kind": "missing-zones", "on": "clusters", "zones": ["asia-east1-b"]}]}),
        );
        let (mut partial, mut stand_ins) = (rig.snapshot().await, ProvisionalProjects::default());
        rig.cache().save(&partial);
        rig.cache().projects().for_each(|project| stand_ins.add(project));
        stand_ins.fill(&mut partial);
        let stale = |snapshot: &Snapshot| snapshot.clusters().map(|one| one.is_stale()).collect::<Vec<_>>();
        assert_eq!(stale(&partial), [true, false]);

        rig.set_faults("p", json!({"faults": []}));
        let mut complete = rig.snapshot().await;
        stand_ins.fill(&mut complete);
        assert_eq!((stale(&complete), stand_ins.0.len()), (vec![false, false], 0));
    }
}
