//! Keeps one project up to date.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::iter;
use tokio::sync::{Notify, Semaphore, watch};

use super::Plan;
use crate::fleet::{Cause, Cluster, Operation, Problem, Project, ResourceId, Size, Snapshot, Trail};

/// The pause between reads while an operation runs.
const BUSY: Duration = Duration::from_secs(3);
/// How long offered versions and upgrade info are kept.
const VERSIONS_LIFE: Duration = Duration::from_secs(1800);
/// How many of a project's small reads go at once.
const SIDE_READS: usize = 3;

/// How much to read. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Sizes,
    Operations,
    /// Offered versions, upgrade info, and the errors of groups that are short of nodes.
    Everything,
}

pub struct Follower {
    plan: Plan,
    project: Project,
    publish: watch::Sender<Snapshot>,
    permits: Arc<Semaphore>,
    operations_listed: Option<Instant>,
    operations_gap: Option<Problem>,
    /// When versions were last read, and for what in which state.
    versions_read: BTreeMap<ResourceId, (Instant, String)>,
    failures: u32,
}

impl Follower {
    pub fn new(
        plan: Plan,
        project: Project,
        publish: watch::Sender<Snapshot>,
        permits: Arc<Semaphore>,
    ) -> Self {
        let versions_read = BTreeMap::new();
        Self {
            plan,
            project,
            publish,
            permits,
            operations_listed: None,
            operations_gap: None,
            versions_read,
            failures: 0,
        }
    }

    pub async fn run(mut self, wake: Arc<Notify>) {
        loop {
            if let Ok(_permit) = self.permits.clone().acquire_owned().await {
                self.read().await;
                // A dashboard shows the rows at once; a single read waits for the whole answer.
                if self.plan.refresh.is_some() {
                    self.publish();
                }
                if self.read_versions().await || self.plan.refresh.is_none() {
                    self.publish();
                }
            }
            let Some(refresh) = self.plan.refresh else { return };
            let pause = self.pause(refresh).mul_f64(0.9 + 0.2 * fastrand::f64());
            if tokio::time::timeout(pause, wake.notified()).await.is_ok() {
                self.operations_listed = None;
            }
        }
    }

    fn pause(&self, refresh: Duration) -> Duration {
        match self.project.failure.as_ref().map(|problem| problem.cause) {
            Some(Cause::ApiOff) => refresh * 20,
            Some(Cause::RateLimit) => refresh * self.failures.min(8),
            Some(_) => refresh.min(BUSY * self.failures),
            None if self.project.operations().iter().any(Operation::is_active) => refresh.min(BUSY),
            None => refresh,
        }
    }

    fn publish(&self) {
        let project = Arc::new(self.project.clone());
        self.publish.send_modify(|snapshot| {
            if let Some(slot) = snapshot.projects.get_mut(&project.id) {
                *slot = project;
            }
        });
    }

    async fn read(&mut self) {
        let before: Vec<Problem> = self.project.problems().cloned().collect();
        let operations = async { Ok(self.read_operations().await) };
        match tokio::try_join!(self.plan.reader.clusters(&self.project.id), operations) {
            Err(problem) => {
                self.failures += 1;
                self.project.failure = Some(problem);
                self.project.gaps.clear();
            }
            Ok((mut listed, operations)) => {
                self.add_group_errors(&mut listed.items).await;
                self.take_operations(operations);
                let missing = Problem::missing_zones(
                    &format!("clusters in {}", self.project.id),
                    &listed.missing_zones,
                );
                self.project.hides_clusters = missing.is_some();
                self.project.gaps =
                    missing.into_iter().chain(listed.gaps).chain(self.operations_gap.clone()).collect();
                self.take_clusters(listed.items);
                (self.failures, self.project.failure) = (0, None);
            }
        }
        // Logged when it begins, not on every poll.
        for problem in self.project.problems().filter(|now| before.iter().all(|then| then.cause != now.cause))
        {
            tracing::warn!(project = %self.project.id, cause = %problem.cause, "{}", problem.message);
        }
    }

    fn take_clusters(&mut self, listed: Vec<Cluster>) {
        let (project, now) = (&mut self.project, self.plan.clock.now());
        let before = std::mem::take(&mut project.clusters);
        let shared =
            |new: Cluster| before.iter().find(|old| ***old == new).cloned().unwrap_or_else(|| Arc::new(new));
        project.clusters = listed.into_iter().map(shared).collect();
        let is_unheard = |old: &&Arc<Cluster>| {
            project.hides_clusters && project.clusters.iter().all(|new| new.id != old.id)
        };
        let unheard: Vec<Arc<Cluster>> = before.iter().filter(is_unheard).cloned().collect();
        project.unheard = unheard.iter().map(|cluster| cluster.id.clone()).collect();
        project.clusters.extend(unheard);
        project.clusters.sort_by(|a, b| a.id.cmp(&b.id));
        project.trail.record(project.read_at.map(|_| &before[..]), &project.clusters, now);
        project.read_at = Some(now);
    }

    /// The whole list holds twelve days, so between listings only the running ones are read.
    async fn read_operations(&self) -> Operations {
        let (reader, project) = (&self.plan.reader, &self.project);
        if self.plan.depth < Depth::Operations {
            return Operations::Followed(Vec::new());
        }
        // The margin keeps the jitter of a quiet project's polls from skipping a listing.
        let recent = self
            .operations_listed
            .zip(self.plan.refresh)
            .is_some_and(|(at, every)| at.elapsed() < every.mul_f64(0.8));
        if !recent {
            return match reader.operations(&project.id).await {
                Ok(listed) => {
                    let gap = Problem::missing_zones(
                        &format!("operations in {}", project.id),
                        &listed.missing_zones,
                    );
                    Operations::Listed(listed.items, gap)
                }
                Err(problem) => Operations::Unreadable(problem),
            };
        }
        let mut followed = Vec::new();
        for operation in project.operations().iter().filter(|operation| operation.is_active()) {
            if let Some(target) = &operation.target {
                followed.extend(reader.operation(&target.cluster, &operation.id).await.ok());
            }
        }
        Operations::Followed(followed)
    }

    fn take_operations(&mut self, operations: Operations) {
        let project = &mut self.project;
        match operations {
            Operations::Listed(listed, gap) => {
                project.number =
                    project.number.take().or(listed.iter().find_map(|op| op.project_number.clone()));
                project.operations = Some(listed.into());
                (self.operations_listed, self.operations_gap) = (Some(Instant::now()), gap);
            }
            Operations::Unreadable(problem) => {
                (project.operations, self.operations_gap) = (None, Some(problem))
            }
            Operations::Followed(followed) if followed.is_empty() => {}
            Operations::Followed(followed) => {
                let latest =
                    |old: &Operation| followed.iter().find(|new| new.id == old.id).unwrap_or(old).clone();
                project.operations = Some(project.operations().iter().map(latest).collect());
            }
        }
    }

    /// The autoscaler's failures show nowhere in GKE, only in the groups that it can't fill.
    async fn add_group_errors(&self, clusters: &mut [Cluster]) {
        let now = self.plan.clock.now();
        let pools = clusters.iter_mut().flat_map(|cluster| &mut cluster.pools);
        for pool in pools.filter(|pool| self.plan.depth == Depth::Everything && pool.size.is_short()) {
            let Size::Live(groups) = &mut Arc::make_mut(pool).size else { continue };
            for group in groups.iter_mut().filter(|group| group.pending > 0) {
                group.errors = self.plan.reader.group_errors(&group.id).await.unwrap_or_default();
                group
                    .errors
                    .retain(|error| error.at.is_some_and(|at| now.duration_since(at) < Trail::RECENT));
            }
        }
    }

    /// Reads offers and upgrade info where they are old. They are extras: without them, checks fall
    /// back or say that they can't tell. Returns whether anything was read.
    async fn read_versions(&mut self) -> bool {
        if self.plan.depth < Depth::Everything || self.project.failure.is_some() {
            return false;
        }
        let wanted: BTreeMap<ResourceId, String> =
            self.project.clusters.iter().flat_map(|cluster| version_states(cluster)).collect();
        self.versions_read
            .retain(|id, (at, was)| at.elapsed() < VERSIONS_LIFE && wanted.get(id) == Some(was));
        self.project.upgrade_info.retain(|id, _| self.versions_read.contains_key(id));
        let due: Vec<_> = wanted.into_iter().filter(|(id, _)| !self.versions_read.contains_key(id)).collect();
        let places: BTreeMap<_, _> =
            due.iter().map(|(id, _)| (id.cluster.location.clone(), id.cluster.clone())).collect();

        let reader = &self.plan.reader;
        let offers = iter(places).map(async |(place, id)| (place, reader.offer(&id).await));
        let infos = iter(due.clone()).map(async |(id, _)| (reader.upgrade_info(&id).await, id));
        let (offers, infos): (Vec<_>, Vec<_>) = tokio::join!(
            offers.buffer_unordered(SIDE_READS).collect(),
            infos.buffer_unordered(SIDE_READS).collect()
        );
        let try_again = offers.iter().any(|(_, offer)| offer.as_ref().is_err_and(Problem::is_passing));
        self.project
            .offers
            .extend(offers.into_iter().filter_map(|(place, offer)| Some((place, Arc::new(offer.ok()?)))));
        self.project.upgrade_info.extend(infos.into_iter().filter_map(|(info, id)| Some((id, info.ok()?))));
        let read_any = !due.is_empty();
        if !try_again {
            self.versions_read.extend(due.into_iter().map(|(id, state)| (id, (Instant::now(), state))));
        }
        read_any
    }
}

/// What needs upgrade info of its own, each with what would outdate that info.
fn version_states(cluster: &Cluster) -> impl Iterator<Item = (ResourceId, String)> {
    let policy = cluster.document.text("maintenancePolicy.resourceVersion");
    let apart = cluster
        .pools
        .iter()
        .filter(|pool| !cluster.is_autopilot() && cluster.skew(pool).is_some_and(|skew| skew != 0));
    let pools = apart.map(|pool| (pool.id.clone().into(), format!("{:?}", pool.version)));
    pools.chain([(cluster.id.clone().into(), format!("{:?}", (cluster.version, cluster.channel(), policy)))])
}

enum Operations {
    Listed(Vec<Operation>, Option<Problem>),
    Followed(Vec<Operation>),
    Unreadable(Problem),
}
