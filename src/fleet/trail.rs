//! What was seen to change in a project since launch.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Cluster, Pool, PoolId, ResourceId, catalogue};

/// Sizes kept for each pool. When there are more, every second one of the older half goes.
const SAMPLES: usize = 240;
const KEPT: SignedDuration = SignedDuration::from_hours(24);
const MOST_SIGHTINGS: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub at: Timestamp,
    pub resource: ResourceId,
    pub what: String,
    /// The API path of what changed. `None` for a cluster or pool that came or went.
    pub field: Option<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trail {
    /// The last day's differences between one poll and the next, oldest first.
    pub sightings: Vec<Sighting>,
    /// Each pool's size when it was first seen, and at each change.
    pub sizes: BTreeMap<PoolId, Vec<(Timestamp, u32)>>,
    /// When each pool that is below its target was first seen so.
    pub short_since: BTreeMap<PoolId, Timestamp>,
}

impl Trail {
    pub const RECENT: SignedDuration = SignedDuration::from_hours(1);

    /// Adds a poll. `before` is `None` on the first one.
    pub fn record(&mut self, before: Option<&[Arc<Cluster>]>, after: &[Arc<Cluster>], now: Timestamp) {
        let (mut sizes, mut short_since) = (BTreeMap::new(), BTreeMap::new());
        for pool in after.iter().flat_map(|cluster| &cluster.pools) {
            let mut samples = self.sizes.remove(&pool.id).unwrap_or_default();
            if let Some(total) =
                pool.size.total().filter(|total| samples.last().is_none_or(|last| last.1 != *total))
            {
                samples.push((now, total));
            }
            if samples.len() > SAMPLES {
                let kept = samples.into_iter().enumerate().filter(|(i, _)| i % 2 == 0 || *i > SAMPLES / 2);
                samples = kept.map(|(_, sample)| sample).collect();
            }
            sizes.insert(pool.id.clone(), samples);
            if pool.size.is_short() {
                short_since.insert(pool.id.clone(), self.short_since.get(&pool.id).copied().unwrap_or(now));
            }
        }
        (self.sizes, self.short_since) = (sizes, short_since);

        self.sightings.retain(|sighting| now.duration_since(sighting.at) < KEPT);
        self.sightings.drain(..self.sightings.len().saturating_sub(MOST_SIGHTINGS));
        let mut note = |resource: ResourceId, field, what: String| {
            self.sightings.push(Sighting { at: now, resource, what, field })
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
        let changed = settings.iter().filter(move |s| old != new && !s.kind.same(&s.read(old), &s.read(new)));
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
