//! Putting back what a job has left, and saying what is still left.

use super::{Connection, NotStarted};
use crate::change::{Objections, OutcomeKind};
use crate::checks::Leftover;
use crate::fleet::ResourceId;
use crate::job::{self, Job, JobId, Orders, Request, Status, Which};
use crate::poll::inside::with_workloads;
use crate::{report, text};

impl Connection {
    /// Returns what stopped jobs and loosened budgets have left, by the records.
    pub async fn leftovers(&self) -> Result<Vec<Leftover>, NotStarted> {
        let (listing, history) = tokio::join!(self.records().jobs(), self.records().history());
        Ok(job::leftovers(&listing?.jobs, &history?, &self.endpoint))
    }

    /// Pauses a job whose driver a person has just stopped. Returns what it has left, and why it can't be paused, if so.
    pub async fn pause_interrupted(&self, job: &Job) -> Vec<String> {
        let said = match self.records().request(&job.id, Request::Pause).await {
            Ok(_) => format!("{} is paused, so no scheduler goes on with it.", report::job::name(job)),
            Err(why) => format!(
                "{} could not be paused, so a scheduler may go on with it. {why}",
                report::job::name(job)
            ),
        };
        [vec![said], self.records().left_by(&job.id).await].concat()
    }

    /// Restores the old pools that an aborted job, or a skip, has left changed. Returns the job that did so, if one was needed.
    pub async fn restore(&self, id: &JobId, show: &(dyn Fn(&Job) + Sync)) -> Result<Option<Job>, NotStarted> {
        let why = match Box::pin(self.try_restore(id, show)).await {
            Ok(Some(restoration)) if restoration.status != Status::Done => {
                report::job::standing(&restoration)
            }
            Ok(restoration) => return Ok(restoration),
            Err(why) => why.to_string(),
        };
        let left = self.records().left_by(id).await;
        Err(NotStarted::NotRestored { id: id.clone(), why, left: text::join(left, " ") })
    }

    async fn try_restore(&self, id: &JobId, show: &(dyn Fn(&Job) + Sync)) -> Result<Option<Job>, NotStarted> {
        if self.await_steps(id).await?.1.is_empty() {
            return Ok(None);
        } else if self.terms.policy.read_only.is_some() {
            return Err(Objections::read_only().into());
        }
        // The job's driver and whoever aborted it both come here.
        let _only_one = loop {
            let id = id.clone();
            match self.records().with(move |records| records.jobs.right_to_restore(&id)).await? {
                Some(right) => break right,
                None => self.terms.clock.pause().await,
            }
        };
        let mut last = None;
        loop {
            let (job, pools) = self.await_steps(id).await?;
            let Some(first) = pools.first() else { return Ok(last) };
            job.check_origin(&self.origin())?;
            let is_unfinished = |other: &Job| other.restores(&job, first) && !other.status.is_over();
            let restoration = match self.records().jobs().await?.jobs.into_iter().find(is_unfinished) {
                Some(earlier) => earlier,
                None => self.plan_restoration(&job, pools).await?,
            };
            let ended = self.run(&restoration.id, &Orders::default(), show).await?;
            if ended.status != Status::Done {
                return Ok(Some(ended));
            }
            last = Some(ended);
        }
    }

    /// Returns the job and its pools to restore, once its driver has no step under way on them.
    async fn await_steps(&self, id: &JobId) -> Result<(Job, Vec<ResourceId>), NotStarted> {
        loop {
            let job = self.records().job(Which::Named(id.clone())).await?;
            // Until a driver has taken the abort or the skip, the stored job doesn't show it.
            let (own, may_matter) = (id.clone(), job.replaces_pools());
            if !may_matter {
                return Ok((job, Vec::new()));
            }
            let (is_driven, has_requests) = self
                .records()
                .with(move |records| {
                    records.jobs.is_driven(&own).and_then(|is| Ok((is, records.jobs.has_requests(&own)?)))
                })
                .await?;
            let job = self.records().job(Which::Named(job.id)).await?;
            let pools = job.pools_to_restore(&self.records().jobs().await?.jobs);
            if !(is_driven && (has_requests || job.is_at_work_on(&pools))) {
                return Ok((job, pools));
            }
            self.terms.clock.pause().await;
        }
    }

    async fn plan_restoration(&self, job: &Job, pools: Vec<ResourceId>) -> Result<Job, NotStarted> {
        // A step that a killed driver left to GKE may still be running, and the pool doesn't show it yet.
        for attempt in job.attempts_on(&pools) {
            let outcome = self.executor.outcome_of(&attempt, &|_| {}).await?;
            if let Some(outcome) = outcome.filter(|outcome| outcome.kind == OutcomeKind::Unknown) {
                return Err(NotStarted::StepUnknown(outcome.detail));
            }
        }
        let (drained, mut views) = (job.drained_among(&pools), Vec::new());
        for mut view in self.views(&pools).await? {
            if drained.iter().any(|pool| pool.cluster == view.cluster.id) {
                view = with_workloads(&self.dialler, view).await;
                view.workloads().map(|workloads| workloads.fresh_nodes()).transpose()?;
            }
            views.push(view);
        }
        let proposal =
            job.restoration(pools, &views, &self.records().history().await?, &self.terms.policy)?;
        // The abort or the skip asked for this, and all that it does is to put back what was there.
        let risks = proposal.risks();
        Ok(self.store(proposal.confirm(&risks, self.origin())?).await?)
    }
}
