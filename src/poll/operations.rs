//! This module polls a project's GKE operations. The list covers twelve days, so it is read only when it may have changed.

use std::time::{Duration, Instant};

use crate::fleet::{Cluster, Document, Observed, Operation, Problem, Project};
use crate::gcp::Reader;

/// With no sign of an operation, the list is read once in this many refresh intervals.
const QUIET_INTERVALS: u32 = 20;

/// Holds the result of one poll of a project's operations.
pub enum Read {
    Listed(Vec<Operation>, Option<Problem>),
    /// The current state of the operations that were running, each fetched by its id.
    Followed(Vec<Operation>),
    Unreadable(Problem),
}

/// Tracks when a project's operations were last listed, and whether that list was complete.
#[derive(Default)]
pub struct Operations {
    listed: Option<Instant>,
    pub gap: Option<Problem>,
}

/// Returns true if the clusters suggest an operation that is not yet known.
/// An operation changes its target's status or etag, though the autoscaler's resizes may not.
pub fn may_be_new(project: &Project, clusters: &[Cluster]) -> bool {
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
    clusters.len() < project.clusters.len() - project.unheard.len() || !clusters.iter().all(is_explained)
}

pub async fn list(reader: &Reader, project: &Project) -> Read {
    match reader.operations(&project.id).await {
        Ok(listed) => {
            let what = format!("operations in {}", project.id);
            Read::Listed(listed.items, Problem::missing_zones(&what, &listed.missing_zones))
        }
        Err(problem) => Read::Unreadable(problem),
    }
}

impl Operations {
    pub fn forget(&mut self) {
        self.listed = None;
    }

    pub async fn read(&self, reader: &Reader, project: &Project, refresh: Duration) -> Read {
        let active: Vec<&Operation> = project.operations().iter().filter(|op| op.is_active()).collect();
        // A running operation would mask the status change of a second one, so list more often while one runs.
        let life = if active.is_empty() { refresh * QUIET_INTERVALS } else { refresh };
        if self.gap.is_some() || self.listed.is_none_or(|at| at.elapsed() >= life) {
            return list(reader, project).await;
        }
        let follow = async |op: &Operation| reader.operation(&op.target.as_ref()?.cluster, &op.id).await.ok();
        Read::Followed(
            futures::future::join_all(active.into_iter().map(follow)).await.into_iter().flatten().collect(),
        )
    }

    pub fn take(&mut self, read: Read, project: &mut Project, now: jiff::Timestamp) {
        match read {
            Read::Listed(listed, gap) => {
                project.number =
                    project.number.take().or(listed.iter().find_map(|op| op.project_number.clone()));
                project.operations = Observed::known(listed.into(), now);
                (self.listed, self.gap) = (Some(Instant::now()), gap);
            }
            Read::Unreadable(problem) => {
                project.operations = Observed::Failed(problem.clone().into());
                self.gap = Some(problem);
            }
            Read::Followed(followed) if followed.is_empty() => {}
            Read::Followed(followed) => {
                // Another operation may have started as this one ended, so list them all next time.
                if followed.iter().any(|op| !op.is_active()) {
                    self.listed = None;
                }
                let latest =
                    |old: &Operation| followed.iter().find(|new| new.id == old.id).unwrap_or(old).clone();
                project.operations = Observed::known(project.operations().iter().map(latest).collect(), now);
            }
        }
    }
}
