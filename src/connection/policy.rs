//! Reads what the config's guards need to know about the rest of the fleet.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{Connection, Depth};
use crate::change::Discovered;
use crate::fleet::{Cluster, ProjectId, Scope};
use crate::poll::Store;

/// The entries under `[protected]` that match nothing.
#[derive(Clone, Debug, Default)]
pub struct Unmatched {
    pub entries: Vec<String>,
    /// Every project could be read, so the entries surely match nothing.
    pub is_certain: bool,
}

impl Connection {
    /// Lists the projects of each context that decides whether this one may be changed.
    pub(super) async fn locate(&self, project: &ProjectId) {
        let _one_at_a_time = self.listing_contexts.lock().await;
        while let Some(context) = self.terms.policy.boundary.next_to_list(project) {
            let (projects, scope) = (Mutex::new(Vec::new()), Scope { all: false, ..context.scope.clone() });
            let note = |found: crate::gcp::Found| {
                projects.lock().unwrap_or_else(PoisonError::into_inner).push(found.id)
            };
            let gap = self.reader.discover(&scope, &note).await.into_iter().next();
            let projects = projects.into_inner().unwrap_or_else(PoisonError::into_inner);
            context.discovered.set(Discovered { projects, gap }).ok();
        }
    }

    /// Looks once for entries that match nothing, for plans to report. A slow project doesn't hold a change up for long.
    pub(super) async fn note_unmatched_protection(&self, cluster: &Cluster) {
        let policy = &self.terms.policy;
        if policy.protected.unmatched(&[cluster]).is_empty() {
            return;
        }
        let search = async || self.unmatched_protection(&[cluster], self.reader.timeout() / 10).await.entries;
        policy.unmatched_protection.get_or_init(search).await;
    }

    /// Searches the projects of every context, since the one table serves them all.
    pub async fn unmatched_protection(&self, known: &[&Cluster], patience: Duration) -> Unmatched {
        let protected = &self.terms.policy.protected;
        if protected.unmatched(known).is_empty() {
            return Unmatched { entries: Vec::new(), is_certain: true };
        }
        let poller = Store::start(self.polling(self.terms.whole_fleet.clone(), Depth::Sizes, None), None);
        let mut snapshots = poller.subscribe();
        tokio::time::timeout(patience, async { drop(snapshots.wait_for(|fleet| !fleet.is_loading()).await) })
            .await
            .ok();
        let snapshot = snapshots.borrow().clone();
        let found =
            snapshot.projects.values().flat_map(|project| &project.clusters).map(|cluster| &**cluster);
        let clusters: Vec<&Cluster> = found.chain(known.iter().copied()).collect();
        Unmatched { entries: protected.unmatched(&clusters), is_certain: snapshot.lists_every_cluster() }
    }
}
