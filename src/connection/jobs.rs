//! Starting and driving jobs.

use std::collections::BTreeSet;

use super::Connection;
use crate::change::{Confirmed, Entry, Guard, Objections};
use crate::fleet::{ClusterView, Problem, ResourceId};
use crate::job::{
    Earlier, Job, JobError, JobId, Kind, Orders, Origin, Proposal, Request, Runner, Services, Substitution,
};

#[derive(Debug, thiserror::Error)]
pub enum NotStarted {
    #[error(transparent)]
    Refused(#[from] Objections),
    #[error(
        "Replacing {old} with {new} is not finished. {} goes on with that, and {} ends it.",
        id.command("resume"), id.command("abort")
    )]
    Unfinished { id: JobId, old: String, new: String },
    #[error(transparent)]
    Unreadable(#[from] Problem),
    #[error(transparent)]
    Job(#[from] JobError),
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
        let origin = Origin {
            endpoint: self.endpoint.clone(),
            context: self.terms.policy.context.clone(),
            now: self.terms.clock.now(),
        };
        let job = proposal.confirm(accepted, origin)?;
        self.make_way_for(&job).await?;
        Ok(self.records().with(move |records| records.jobs.add(&job).map(|()| job)).await?)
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
        let id = id.clone();
        self.records().with(move |records| records.jobs.agree_to_retirement(&id, &plan, &view)).await
    }

    /// Drives a stored job until it ends, stops or parks. Dropping the future interrupts it safely.
    pub async fn drive(
        &self,
        id: &JobId,
        orders: &Orders,
        show: &(dyn Fn(&Job) + Sync),
    ) -> Result<Job, NotStarted> {
        Objections::check(self.terms.policy.read_only.map(|_| Guard::ReadOnly))?;
        let services = Services {
            reader: &self.reader,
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
