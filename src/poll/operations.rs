//! This module polls a project's GKE operations. The list covers twelve days, so it is read only when it may have changed.

use std::time::{Duration, Instant};

use crate::fleet::{Cluster, Document, Observed, Operation, Problem, Project};
use crate::gcp::Reader;

/// With no sign of an operation, the list is read once in this many refresh intervals.
const QUIET_INTERVALS: u32 = 20;

/// Holds the result of one poll of a project's operations.
pub enum OperationsUpdate {
    Listed(Vec<Operation>, Option<Problem>),
    /// The current state of the operations that were running, each fetched by its id.
    Refreshed(Vec<Operation>),
    Unreadable(Problem),
}

/// Tracks when a project's operations were last listed, and whether that list was complete.
#[derive(Default)]
pub struct OperationTracker {
    listed_at: Option<Instant>,
    pub gap: Option<Problem>,
}

/// Returns true if the clusters suggest an operation that is not yet known.
/// An operation changes its target's status or etag, though the autoscaler's resizes may not.
pub fn may_have_new_operation(project: &Project, clusters: &[Cluster]) -> bool {
    fn marks(cluster: &Cluster) -> impl Iterator<Item = [Option<&str>; 2]> {
        let documents =
            [&cluster.document].into_iter().chain(cluster.pools.iter().map(|pool| &pool.document));
        documents.map(|document: &Document| [document.text("status"), document.text("etag")])
    }
    let is_explained = |cluster: &Cluster| {
        let is_on_it = |op: &Operation| op.target.as_ref().is_some_and(|target| target.cluster == cluster.id);
        project.operations().iter().any(|op| op.is_active() && is_on_it(op))
            || project.clusters.iter().any(|old| old.id == cluster.id && marks(old).eq(marks(cluster)))
    };
    clusters.len() < project.clusters.len() - project.stale_clusters.len()
        || !clusters.iter().all(is_explained)
}

pub async fn list(reader: &Reader, project: &Project) -> OperationsUpdate {
    match reader.operations(&project.id).await {
        Ok(listed) => {
            let what = format!("operations in {}", project.id);
            OperationsUpdate::Listed(listed.items, Problem::missing_zones(&what, &listed.missing_zones))
        }
        Err(problem) => OperationsUpdate::Unreadable(problem),
    }
}

impl OperationTracker {
    pub fn invalidate(&mut self) {
        self.listed_at = None;
    }

    pub async fn read(&self, reader: &Reader, project: &Project, refresh: Duration) -> OperationsUpdate {
        let active: Vec<&Operation> = project.operations().iter().filter(|op| op.is_active()).collect();
        // A running operation would mask the status change of a second one, so list more often while one runs.
        let ttl = if active.is_empty() { refresh * QUIET_INTERVALS } else { refresh };
        if self.gap.is_some() || self.listed_at.is_none_or(|at| at.elapsed() >= ttl) {
            return list(reader, project).await;
        }
        let follow = async |op: &Operation| reader.operation(&op.target.as_ref()?.cluster, &op.id).await.ok();
        OperationsUpdate::Refreshed(
            futures::future::join_all(active.into_iter().map(follow)).await.into_iter().flatten().collect(),
        )
    }

    pub fn apply(&mut self, read: OperationsUpdate, project: &mut Project, now: jiff::Timestamp) {
        match read {
            OperationsUpdate::Listed(listed, gap) => {
                project.number =
                    project.number.take().or(listed.iter().find_map(|op| op.project_number.clone()));
                project.operations = Observed::known(listed.into(), now);
                (self.listed_at, self.gap) = (Some(Instant::now()), gap);
            }
            OperationsUpdate::Unreadable(problem) => {
                project.operations = Observed::Failed(problem.clone().into());
                self.gap = Some(problem);
            }
            OperationsUpdate::Refreshed(followed) if followed.is_empty() => {}
            OperationsUpdate::Refreshed(followed) => {
                // Another operation may have started as this one ended, so list them all next time.
                if followed.iter().any(|op| !op.is_active()) {
                    self.listed_at = None;
                }
                let latest =
                    |old: &Operation| followed.iter().find(|new| new.id == old.id).unwrap_or(old).clone();
                project.operations = Observed::known(project.operations().iter().map(latest).collect(), now);
            }
        }
    }
}
