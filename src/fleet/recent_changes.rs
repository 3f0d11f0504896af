//! This module records the differences between successive polls of a project since fleetglass started.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Pool, PoolId, ResourceId, catalogue};

const RETENTION: SignedDuration = SignedDuration::from_hours(24);
const MAX_CHANGES: usize = 500;

/// An `ObservedChange` is one difference in a cluster or pool between two polls.
#[derive(Clone, Debug, PartialEq)]
pub struct ObservedChange {
    pub at: Timestamp,
    pub resource: ResourceId,
    pub description: String,
    /// The API path of the changed field, or `None` if the cluster or pool was added or removed.
    pub field: Option<&'static str>,
}

/// Holds the recent changes that polling has seen in one project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecentChanges {
    /// The changes of the last 24 hours, oldest first.
    pub changes: Vec<ObservedChange>,
    /// For each pool that is below its target size, the time at which that was first seen.
    pub below_target_since: BTreeMap<PoolId, Timestamp>,
}

impl RecentChanges {
    pub const RECENT: SignedDuration = SignedDuration::from_hours(1);

    /// Records the differences between two polls. `before` is `None` on the first poll.
    pub fn record(&mut self, before: Option<&[Arc<Cluster>]>, after: &[Arc<Cluster>], now: Timestamp) {
        let short =
            after.iter().flat_map(|cluster| &cluster.pools).filter(|pool| pool.size.is_below_target());
        let since = |pool: &Arc<Pool>| {
            (pool.id.clone(), self.below_target_since.get(&pool.id).copied().unwrap_or(now))
        };
        self.below_target_since = short.map(since).collect();
        self.changes.retain(|change| now.duration_since(change.at) < RETENTION);
        self.changes.drain(..self.changes.len().saturating_sub(MAX_CHANGES));
        let mut note = |resource: ResourceId, field, what: String| {
            self.changes.push(ObservedChange { at: now, resource, description: what, field })
        };
        let Some(before) = before else { return };
        for gone in before.iter().filter(|old| after.iter().all(|new| new.id != old.id)) {
            note(gone.id.clone().into(), None, "cluster removed".into());
        }
        for new in after {
            match before.iter().find(|old| old.id == new.id) {
                Some(old) => compare(old, new, &mut note),
                None => note(new.id.clone().into(), None, "cluster appeared".into()),
            }
        }
    }
}

fn compare(old: &Cluster, new: &Cluster, note: &mut impl FnMut(ResourceId, Option<&'static str>, String)) {
    let settings = |settings: &'static [catalogue::Setting], old, new| {
        let shown = |text: String| if text.is_empty() { "unset".into() } else { text };
        let changed =
            settings.iter().filter(move |s| old != new && !s.kind.values_equal(&s.read(old), &s.read(new)));
        changed.map(move |s| (s.path, format!("{} {} → {}", s.alias, shown(s.read(old)), shown(s.read(new)))))
    };
    settings(catalogue::CLUSTER, &old.document, &new.document)
        .for_each(|(field, what)| note(new.id.clone().into(), Some(field), what));
    for gone in old.pools.iter().filter(|pool| new.pool(&pool.id.name).is_none()) {
        note(gone.id.clone().into(), None, "pool removed".into());
    }
    for pool in &new.pools {
        let mut note = |field, what| note(pool.id.clone().into(), field, what);
        let Some(was): Option<&Pool> = old.pool(&pool.id.name).map(|pool| &**pool) else {
            note(None, "pool appeared".into());
            continue;
        };
        if let Some((from, to)) = was.size.total().zip(pool.size.total()).filter(|(from, to)| from != to) {
            note(Some("nodeCount"), format!("nodes {from} → {to}"));
        }
        settings(catalogue::POOL, &was.document, &pool.document)
            .for_each(|(field, what)| note(Some(field), what));
    }
}
