//! Starting and driving jobs.

use std::collections::BTreeSet;

use super::Connection;
use crate::change::{Confirmed, Entry, Guard, JournalError, Misuse, Objections};
use crate::fleet::{ClusterView, Problem, ResourceId};
use crate::job::{
    Approver, Earlier, Halt, Job, JobError, JobId, Kind, Orders, Origin, Proposal, Request, Runner, Services,
    Status, Substitution, Which,
};
use crate::text;

#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    #[error(transparent)]
    Refused(#[from] Objections),
    #[error(
        "Replacing {old} with {new} is not finished. {} goes on with that, and {} ends it.",
        id.command("resume"), id.command("abort")
    )]
    Unfinished { id: JobId, old: String, new: String },
    #[error(
        "Rollout {id} has yet to freeze {}, and would do that after this thaw. {} ends it; then thaw again.",
        text::some_of(clusters.iter().map(ResourceId::short)), id.command("abort")
    )]
    StillFreezing { id: JobId, clusters: Vec<ResourceId> },
    #[error("Refused by context. {0} Nothing was sent.")]
    OutsideContext(String),
    #[error("The old pool is not restored. {why} {}", if left.is_empty() { format!("{} tries again.", id.command("abort")) } else { left.clone() })]
    NotRestored { id: JobId, why: String, left: String },
    /// With the step's outcome.
    #[error("{0}")]
    StepUnknown(String),
    #[error(transparent)]
    Unreadable(#[from] Problem),
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Journal(#[from] JournalError),
    #[error(transparent)]
    Misuse(#[from] Misuse),
}

impl NotStarted {
    pub fn because_of(earlier: &Job, old: &ResourceId) -> Self {
        Self::Unfinished {
            id: earlier.id.clone(),
            old: old.short(),
            new: earlier.kind.new_pool_name().into(),
        }
    }
}

impl Connection {
    /// Stores a confirmed job. Nothing is sent until it is driven.
    pub async fn start(&self, proposal: Proposal, accepted: &BTreeSet<Guard>) -> Result<Job, NotStarted> {
        self.rule_out_a_late_freeze(&proposal).await?;
        let mut job = proposal.confirm(accepted, self.origin())?;
        self.make_way_for(&job).await?;
        let earlier = self.unfinished_drains(&job.kind).await?;
        if let Some(running) = earlier.iter().find(|earlier| earlier.status.is_running()) {
            return Err(JobError::Driven(running.id.clone()).into());
        }
        for earlier in &earlier {
            job.inherit_cordons(earlier, &self.records().history().await?);
        }
        let job = self.store(job).await?;
        for earlier in earlier {
            self.records().request(&earlier.id, Request::Abort).await?;
        }
        Ok(job)
    }

    pub async fn rule_out_a_late_freeze(&self, proposal: &Proposal) -> Result<(), NotStarted> {
        let Some(thaw) = &proposal.thaw else { return Ok(()) };
        for freeze in self.records().jobs().await?.jobs {
            let clusters = freeze.yet_to_freeze(thaw, &self.endpoint);
            if !clusters.is_empty() {
                return Err(NotStarted::StillFreezing { id: freeze.id, clusters });
            }
        }
        Ok(())
    }

    pub(super) fn origin(&self) -> Origin {
        let context = self.terms.policy.context.clone();
        Origin { endpoint: self.endpoint.clone(), context, now: self.terms.clock.now() }
    }

    pub(super) async fn store(&self, job: Job) -> Result<Job, JobError> {
        self.records().with(move |records| records.jobs.add(&job).map(|()| job)).await
    }

    /// Those of the same nodes, which a new drain takes over.
    pub async fn unfinished_drains(&self, kind: &Kind) -> Result<Vec<Job>, JobError> {
        if !matches!(kind, Kind::Drain { .. }) {
            return Ok(Vec::new());
        }
        let mut jobs = self.records().jobs().await?.jobs;
        jobs.retain(|job| job.is_unfinished_drain(kind, &self.endpoint));
        Ok(jobs)
    }

    /// A pool is replaced by one job at a time, or there would be two full-size copies of it.
    async fn make_way_for(&self, job: &Job) -> Result<(), NotStarted> {
        let Kind::Replacement { old, new, edits } = job.kind.clone() else { return Ok(()) };
        let asked = Substitution { old, name: Some(new.name().into()), edits };
        self.rule_out_a_lost_replacement(&asked.old).await?;
        for (_, earlier) in self.replacements().await?.into_iter().filter(|(old, _)| *old == asked.old) {
            let view = self.view(&asked.old.cluster).await?;
            if earlier.status.is_running() || earlier.as_earlier(&asked, &view) != Earlier::Obsolete {
                return Err(NotStarted::because_of(&earlier, &asked.old));
            }
            self.records().request(&earlier.id, Request::Abort).await?;
            self.restore(&earlier.id, &|_| {}).await?;
        }
        Ok(())
    }

    /// A job that can't be read matters unless the journal shows that this pool was never copied.
    async fn rule_out_a_lost_replacement(&self, old: &ResourceId) -> Result<(), JobError> {
        let Some((error, _)) = self.records().jobs().await?.unreadable.pop() else { return Ok(()) };
        let is_copy = |entry: &Entry| entry.intent.resource == *old && entry.may_have_added_a_pool();
        match self.records().history().await {
            Ok(history) if !history.entries.iter().any(is_copy) => Ok(()),
            _ => Err(JobError::ReplacementUnreadable(error.into())),
        }
    }

    /// The unfinished ones, oldest first, each with the pool that it replaces.
    pub async fn replacements(&self) -> Result<Vec<(ResourceId, Job)>, JobError> {
        let jobs = self.records().jobs().await?.jobs.into_iter();
        Ok(jobs.filter_map(|job| Some((job.replacing(&self.endpoint)?.clone(), job))).collect())
    }

    /// Lets a replacement go on to delete its old pool, as that was just reviewed on `view`.
    pub async fn agree_to_retirement(
        &self,
        id: &JobId,
        plan: Confirmed,
        view: ClusterView,
    ) -> Result<(), JobError> {
        let (id, by) = (id.clone(), Approver::this_user(self.terms.clock.now()));
        self.records().with(move |records| records.jobs.agree_to_retirement(&id, &plan, &view, by)).await
    }

    /// Drives a stored job until it ends, stops or parks, and then restores any old pool that it has given up on.
    /// Dropping the future interrupts it safely.
    pub async fn drive(
        &self,
        id: &JobId,
        orders: &Orders,
        show: &(dyn Fn(&Job) + Sync),
    ) -> Result<Job, NotStarted> {
        let ended = self.run(id, orders, show).await?;
        if ended.replaces_pools() && !matches!(ended.status, Status::Failed(Halt::Files(_))) {
            self.restore(id, show).await?;
        }
        Ok(ended)
    }

    pub(super) async fn run(
        &self,
        id: &JobId,
        orders: &Orders,
        show: &(dyn Fn(&Job) + Sync),
    ) -> Result<Job, NotStarted> {
        if self.terms.policy.read_only.is_some() {
            return Err(Objections::read_only().into());
        }
        let job = self.records().job(Which::Named(id.clone())).await?;
        job.check_origin(&self.origin())?;
        for project in BTreeSet::from_iter(job.resources().into_iter().map(|id| id.cluster.project)) {
            self.locate(&project).await;
            if let Some(objection) = self.terms.policy.boundary.objection(&project) {
                return Err(NotStarted::OutsideContext(objection.sentences()));
            }
        }
        let services = Services {
            reader: &self.reader,
            dialler: &self.dialler,
            cloud: &self.cloud,
            executor: &self.executor,
            store: &self.terms.records.jobs,
            policy: &self.terms.policy,
            checker: &self.terms.checker,
            clock: &self.terms.clock,
            endpoint: &self.endpoint,
        };
        Ok(Box::pin(Runner::take(services, id, orders, show).await?.run()).await)
    }
}
