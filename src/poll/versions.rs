//! This module reads a project's available versions and upgrade info. They rarely change, so they are cached.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::iter;

use crate::fleet::{Cluster, Observed, Problem, Project, ResourceId};
use crate::gcp::Reader;

const LIFE: Duration = Duration::from_secs(3600);
/// The limit on concurrent requests of each kind.
const SIDE_READS: usize = 3;

/// Records when each resource's version data was read, and the resource's state at that time.
#[derive(Default)]
pub struct Versions(BTreeMap<ResourceId, (Instant, String)>);

impl Versions {
    /// Reads the available versions and upgrade info that are out of date. Both are optional: without them, checks
    /// use a fallback or report an unknown result.
    pub async fn update(&mut self, reader: &Reader, project: &mut Project, now: jiff::Timestamp) {
        let wanted: BTreeMap<ResourceId, String> =
            project.clusters.iter().flat_map(|cluster| version_states(cluster)).collect();
        self.0.retain(|id, (at, was)| at.elapsed() < LIFE && wanted.get(id) == Some(was));
        project.upgrade_info.retain(|id, _| self.0.contains_key(id));
        let due: Vec<_> = wanted.into_iter().filter(|(id, _)| !self.0.contains_key(id)).collect();
        let places: BTreeMap<_, _> =
            due.iter().map(|(id, _)| (id.cluster.location.clone(), id.cluster.clone())).collect();

        let offers = iter(places).map(async |(place, id)| (place, reader.offer(&id).await));
        let infos = iter(due.clone()).map(async |(id, _)| (reader.upgrade_info(&id).await, id));
        let (offers, infos): (Vec<_>, Vec<_>) = tokio::join!(
            offers.buffer_unordered(SIDE_READS).collect(),
            infos.buffer_unordered(SIDE_READS).collect()
        );
        let try_again = offers.iter().any(|(_, offer)| offer.as_ref().is_err_and(Problem::is_passing));
        for (place, offer) in offers {
            project.offers.entry(place).or_default().renew(offer.map(Arc::new), now);
        }
        project.upgrade_info.extend(infos.into_iter().map(|(info, id)| (id, Observed::of(info, now))));
        if !try_again {
            self.0.extend(due.into_iter().map(|(id, state)| (id, (Instant::now(), state))));
        }
    }
}

/// Returns the resources that need their own upgrade info, each with a fingerprint that changes when that info goes out of date.
fn version_states(cluster: &Cluster) -> impl Iterator<Item = (ResourceId, String)> {
    let policy = cluster.document.text("maintenancePolicy.resourceVersion");
    let apart = cluster
        .pools
        .iter()
        .filter(|pool| !cluster.is_autopilot() && cluster.skew(pool).is_some_and(|skew| skew != 0));
    let pools = apart.map(|pool| (pool.id.clone().into(), format!("{:?}", pool.version)));
    pools.chain([(cluster.id.clone().into(), format!("{:?}", (cluster.version, cluster.channel(), policy)))])
}
