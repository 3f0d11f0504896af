//! What a plan is built on: one cluster, read afresh.

use std::sync::Arc;

use jiff::Timestamp;

use crate::fleet::{Cause, Cluster, ClusterId, Offer, Operation, Problem, Resource, UpgradeInfo};
use crate::gcp::Reader;

#[derive(Clone, Debug)]
pub struct Facts {
    pub cluster: Arc<Cluster>,
    /// Those on this cluster, newest first.
    pub operations: Result<Vec<Operation>, Problem>,
    pub offer: Result<Arc<Offer>, Problem>,
    /// Of the control plane.
    pub upgrade_info: Option<UpgradeInfo>,
    pub now: Timestamp,
}

impl Facts {
    pub async fn read(reader: &Reader, id: &ClusterId, now: Timestamp) -> Result<Self, Problem> {
        let whole = id.clone().into();
        let (cluster, operations, offer, info) = tokio::join!(
            reader.cluster(id),
            operations_on(reader, id),
            reader.offer(id),
            reader.upgrade_info(&whole)
        );
        Ok(Self {
            cluster: Arc::new(cluster?),
            operations,
            offer: offer.map(Arc::new),
            upgrade_info: info.ok(),
            now,
        })
    }

    /// From a saved fleet, whose plans can be looked at but never sent.
    pub fn saved(resource: &Resource, now: Timestamp) -> Self {
        let offer =
            Err(Problem::new(Cause::Incomplete, "A saved fleet does not hold the offered versions.", ""));
        Self { cluster: resource.cluster.clone(), operations: Ok(Vec::new()), offer, upgrade_info: None, now }
    }

    pub fn known_operations(&self) -> &[Operation] {
        self.operations.as_deref().unwrap_or_default()
    }
}

/// All of a cluster's operations, or a problem: a list without its zone proves nothing.
pub(super) async fn operations_on(reader: &Reader, id: &ClusterId) -> Result<Vec<Operation>, Problem> {
    let mut listed = reader.operations(&id.project).await?;
    listed
        .missing_zones
        .retain(|zone| zone.starts_with(id.location.as_str()) || id.location.as_str().starts_with(zone));
    if let Some(problem) = Problem::missing_zones("operations", &listed.missing_zones) {
        return Err(problem);
    }
    listed.items.retain(|operation| operation.target.as_ref().is_some_and(|target| target.cluster == *id));
    Ok(listed.items)
}
