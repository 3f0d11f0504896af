//! One context, opened: all that a front end may ask of Google, the journal and the jobs.

mod access;
mod inside;
mod jobs;
mod once;
mod policy;
mod records;
mod restoration;
mod snoozes;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, Probe, Who, default_project, variable};
use futures::{StreamExt, TryStreamExt};
pub use inside::Inquiry;
pub use jobs::NotStarted;
pub use once::NotFirst;
pub use records::Records;
pub use snoozes::SnoozeError;

use crate::change::{
    Author, Change, ChangeId, Confirmed, Executor, JournalError, NoUndo, Orphan, Outcome, Policy, Report,
    user_and_host,
};
use crate::checks::Checker;
use crate::clock::Clock;
use crate::config::WorkloadsConfig;
pub use crate::depot::{Depot, end_leases};
use crate::fleet::{ClusterId, ClusterView, Pool, Problem, ResourceId, Scope, Snapshot, Vms};
pub use crate::gcp::{Endpoints, LOG_READS_A_MINUTE, Storage};
use crate::gcp::{Reader, Writer};
use crate::kubernetes::Dialler;
use crate::poll;
use crate::poll::cloud::Shelf;
pub use crate::poll::cloud::{CloudStore, Clouds, Topic, Wants};
pub use crate::poll::inside::{InsideStore, Insides, Overlay, Reach};
pub use crate::poll::{Depth, Discovery, FirstRows, Store as Poller};
use crate::saved::Cache;

/// How many clusters are read at once for a rollout's preview.
const VIEWS_AT_ONCE: usize = 8;

/// What a connection goes by, and keeps, besides its way to Google.
#[derive(Clone)]
pub struct Terms {
    pub policy: Policy,
    pub checker: Checker,
    pub records: Records,
    pub routes: WorkloadsConfig,
    /// The projects that are watched, and those of every context.
    pub whole_fleet: Scope,
    pub discovery: Discovery,
    pub clock: Clock,
    /// `None` with the cache off.
    pub cache_folder: Option<PathBuf>,
}

pub struct Connection {
    reader: Reader,
    dialler: Dialler,
    executor: Executor,
    cloud: CloudStore,
    endpoints: Endpoints,
    /// GKE's, by which the journal and the jobs tell one fleet from another.
    endpoint: String,
    terms: Terms,
    listing_contexts: tokio::sync::Mutex<()>,
}

/// Where a dashboard's fleet comes from.
pub enum Source {
    Saved(Snapshot),
    Live { connection: Arc<Connection>, scope: Scope, refresh: Duration, cache: Option<Cache> },
}

#[derive(Debug, thiserror::Error)]
pub enum NoInverse {
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Undo(#[from] NoUndo),
    #[error(transparent)]
    Jobs(#[from] crate::job::JobError),
}

impl Connection {
    pub fn new((reader, writer): (Reader, Writer), endpoints: Endpoints, terms: Terms) -> Self {
        let endpoint = endpoints.container.to_string();
        let Terms { policy, records, clock, .. } = terms.clone();
        let dialler =
            Dialler { reader: reader.clone(), endpoints: endpoints.clone(), config: terms.routes.clone() };
        let shelves = [terms.cache_folder.as_deref(), Some(records.folder())]
            .map(|folder| Shelf::new(folder, &endpoint));
        let [cache, insights] = shelves;
        let cloud = CloudStore::new(reader.clone(), clock.clone(), cache, insights);
        let executor =
            Executor::new((dialler.clone(), writer), records.journal, policy, endpoint.clone(), clock);
        Self {
            reader,
            dialler,
            executor,
            cloud,
            endpoints,
            endpoint,
            terms,
            listing_contexts: Default::default(),
        }
    }

    /// The audit log, the autoscaler's log, quotas, machine types, prices and insights.
    pub fn cloud(&self) -> &CloudStore {
        &self.cloud
    }

    pub fn records(&self) -> &Records {
        &self.terms.records
    }

    fn polling(&self, scope: Scope, depth: Depth, refresh: Option<Duration>) -> poll::Plan {
        let Terms { discovery, clock, .. } = &self.terms;
        poll::Plan {
            reader: self.reader.clone(),
            scope,
            discovery: *discovery,
            depth,
            clock: clock.clone(),
            refresh,
        }
    }

    pub async fn read_fleet(&self, scope: Scope, depth: Depth) -> Snapshot {
        poll::read_once(self.polling(scope, depth, None)).await
    }

    pub fn watch_fleet(&self, scope: Scope, refresh: Duration, first_rows: FirstRows) -> Poller {
        Poller::start(self.polling(scope, Depth::Everything, Some(refresh)), Some(first_rows))
    }

    pub fn cache(&self, folder: &std::path::Path, scope: &Scope) -> Cache {
        Cache::new(folder, self.reader.identity(), &self.endpoint, scope)
    }

    /// A fresh read, to plan on.
    pub async fn view(&self, cluster: &ClusterId) -> Result<ClusterView, Problem> {
        let read = poll::read_view(&self.reader, cluster, self.terms.clock.now());
        let (view, ()) = tokio::join!(read, Box::pin(self.locate(&cluster.project)));
        let view = view?;
        Box::pin(self.note_unmatched_protection(&view.cluster)).await;
        Ok(view)
    }

    /// One for each cluster that the resources are in.
    pub async fn views(&self, resources: &[ResourceId]) -> Result<Vec<ClusterView>, Problem> {
        let clusters: BTreeSet<ClusterId> = resources.iter().map(|id| id.cluster.clone()).collect();
        let views = futures::stream::iter(clusters).map(|id| async move { self.view(&id).await });
        views.buffered(VIEWS_AT_ONCE).try_collect().await
    }

    pub async fn vms(&self, pool: &Pool) -> Vms {
        self.reader.vms(pool).await
    }

    /// Without `wait`, the last step is left running once GKE has it.
    pub async fn execute(
        &self,
        id: &ChangeId,
        confirmed: Confirmed,
        wait: bool,
        report: Report<'_>,
    ) -> Outcome {
        self.executor.run(id, confirmed, wait, report).await
    }

    /// The inverse of a journalled change, or of this user's latest.
    pub async fn inverse(&self, id: Option<&str>) -> Result<(ResourceId, Change), NoInverse> {
        let history = self.records().history().await?;
        let me =
            Author { user: crate::files::off_thread(user_and_host).await, account: self.account().into() };
        let jobs = if id.is_none() { self.records().jobs().await?.jobs } else { Vec::new() };
        let restored: Vec<ChangeId> = jobs.iter().flat_map(|job| job.cancelled_attempts(&jobs)).collect();
        Ok(history.undo(id, &me, &self.endpoint, &restored)?)
    }

    /// Takes over the changes that a crash or `--no-wait` left open.
    pub async fn adopt(&self) -> Result<Vec<Orphan>, JournalError> {
        self.executor.adopt().await
    }

    /// Finds out what became of an orphan. Without `wait`, one that still runs is left so.
    pub async fn follow(&self, orphan: Orphan, wait: bool, report: Report<'_>) -> Outcome {
        self.executor.resume(orphan, wait, report).await
    }
}
