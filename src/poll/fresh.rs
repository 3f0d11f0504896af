//! Reading one cluster now, for a plan.

use std::sync::Arc;

use jiff::Timestamp;

use crate::fleet::{ClusterId, ClusterView, Observed, Operation, Problem, Project, ResourceId};
use crate::gcp::Reader;

/// Fails only if the cluster itself can't be read. The view says what else could not be.
pub async fn read_view(reader: &Reader, id: &ClusterId, now: Timestamp) -> Result<ClusterView, Problem> {
    let whole = ResourceId::from(id.clone());
    let (cluster, operations, offer, info) = tokio::join!(
        reader.cluster(id),
        operations_on(reader, id),
        reader.offer(id),
        reader.upgrade_info(&whole)
    );
    let cluster = Arc::new(cluster?);
    let project = Project {
        clusters: vec![cluster.clone()],
        operations: Observed::of(operations.map(Arc::from), now),
        offers: [(id.location.clone(), Observed::of(offer.map(Arc::new), now))].into(),
        upgrade_info: [(whole, Observed::of(info, now))].into(),
        read_at: Some(now),
        ..Project::new(id.project.clone())
    };
    Ok(ClusterView { project: Arc::new(project), cluster })
}

/// All of a cluster's operations, or a problem: a list without its zone proves nothing.
pub async fn operations_on(reader: &Reader, id: &ClusterId) -> Result<Vec<Operation>, Problem> {
    let mut listed = reader.operations(&id.project).await?;
    let location = id.location.as_str();
    listed.missing_zones.retain(|zone| zone.starts_with(location) || location.starts_with(zone));
    if let Some(problem) = Problem::missing_zones("operations", &listed.missing_zones) {
        return Err(problem);
    }
    listed.items.retain(|operation| operation.target.as_ref().is_some_and(|target| target.cluster == *id));
    Ok(listed.items)
}
