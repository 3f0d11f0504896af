//! This module applies a wave. Clusters run concurrently, and each cluster's steps run in order.

use futures::future::join_all;
use tokio::sync::Semaphore;

use super::gate::{BUSY_BEATS, Passed, Patience};
use super::ledger::Flow;
use super::{Extent, Runner, Services};
use crate::change::{ChangeId, Confirmed, Outcome, OutcomeKind, Phase, Plan, Progress, WorkloadNeed};
use crate::files::off_thread;
use crate::fleet::Cause;
use crate::job::health::Concern;
use crate::job::model::{Place, Task, TaskState};
use crate::job::review::{Delay, Review, Turn};
use crate::job::status::{Setback, Wait};
use crate::poll;

/// Beats between reads of a cluster whose maintenance window is closed, in case someone moves the window.
const WINDOW_BEATS: u64 = 300;
/// How many times a step may be refused as busy or changed, with no visible operation, before the job pauses.
const MOST_REFUSALS: u32 = 60;

/// Says how an attempt at a step ended.
enum Attempt {
    /// The step has finished or failed, or the job has stopped. The job's state says which.
    Ended,
    Delayed(Delay),
    /// GKE or the final re-read rejected the step because the resource is busy or has changed. Nothing was applied.
    Refused(String),
}

/// Returns the delay for a cluster whose baseline can't be taken yet. It never counts as the cluster's failure.
fn hitch(concern: Concern) -> Delay {
    if concern.is_workloads_unknown() {
        Delay::Hitch(Setback::Gate(concern))
    } else {
        Delay::Hitch(Setback::OutOfTouch(concern.to_string()))
    }
}

impl Runner<'_> {
    pub(super) async fn apply(&self, stage: usize) -> Flow {
        // Finish the steps that an earlier driver left running or failed before starting new ones.
        let is_left_open = |task: &Task| matches!(task.state, TaskState::Running | TaskState::Failed);
        self.run_clusters(stage, is_left_open).await?;
        self.run_clusters(stage, |_| true).await
    }

    async fn run_clusters(&self, stage: usize, is_wanted: impl Fn(&Task) -> bool) -> Flow {
        let (wanted, slots) = self.ledger.read(|job| {
            let tasks = job.stages[stage].tasks().iter().enumerate().filter(|(_, task)| is_wanted(task));
            let wanted = tasks.map(|(task, own)| (own.resource.cluster.clone(), Place { stage, task }));
            (wanted.collect::<Vec<_>>(), job.pace.max_parallel.get().min(Semaphore::MAX_PERMITS))
        });
        let slots = Semaphore::new(slots);
        let clusters = wanted.chunk_by(|a, b| a.0 == b.0);
        let runs =
            clusters.map(|own| self.run_cluster(own.iter().map(|(_, place)| *place).collect(), &slots));
        let left_at: Vec<Delay> = join_all(runs).await.into_iter().flatten().flatten().collect();
        self.ledger.check()?;
        if left_at.is_empty() {
            return Ok(());
        }
        self.gate().await?;
        self.command_before_step(stage).await?;
        let wave = self.ledger.read(|job| job.wave_number(stage));
        let are_all_windows = left_at.iter().all(|delay| matches!(delay, Delay::Window { .. }));
        self.park(if are_all_windows { Wait::Windows { wave } } else { Wait::Busy { wave } }).await
    }

    fn is_due(&self, place: Place) -> bool {
        self.ledger.read(|job| job.is_due(&job[place]))
    }

    /// Runs one cluster's steps, releasing its slot while it waits. Returns any delay that is left to the next driver.
    async fn run_cluster(&self, places: Vec<Place>, slots: &Semaphore) -> Flow<Option<Delay>> {
        let mut slot = None;
        for place in places {
            let (mut hitches, mut busy, mut refusals) = (Patience::default(), Patience::default(), 0);
            while self.is_due(place) {
                if slot.is_none() {
                    slot = slots.acquire().await.ok();
                }
                let delay = match self.attempt(place).await? {
                    Attempt::Ended => {
                        self.ledger.check()?;
                        continue;
                    }
                    Attempt::Delayed(Delay::Hitch(setback))
                        if hitches.is_spent(self.services.clock.now()) =>
                    {
                        return self.stop_at(place, setback).await.map(|()| None);
                    }
                    Attempt::Delayed(delay) => delay,
                    Attempt::Refused(why) if refusals == MOST_REFUSALS => {
                        return self.stop_at(place, Setback::OutOfTouch(why)).await.map(|()| None);
                    }
                    Attempt::Refused(why) => {
                        refusals += 1;
                        Delay::Busy(why)
                    }
                };
                if !matches!(delay, Delay::Hitch(_)) {
                    hitches = Patience::default();
                }
                slot = None;
                self.ledger.note(|job| job.describe_task(place, &delay));
                let is_left = match delay {
                    Delay::Window { .. } => self.extent == Extent::WhatIsDue,
                    Delay::Busy(_) | Delay::OtherJob => self.has_outstayed(&mut busy),
                    Delay::Hitch(_) => false,
                };
                if is_left {
                    return Ok(Some(delay));
                }
                self.sit_out(place, &delay).await?;
            }
        }
        Ok(None)
    }

    async fn sit_out(&self, place: Place, delay: &Delay) -> Flow {
        match delay {
            Delay::Window { opens, .. } => {
                let is_open = || opens.is_some_and(|start| self.services.clock.now() >= start);
                self.ledger.rest(WINDOW_BEATS, || is_open() || !self.is_due(place)).await?;
            }
            _ => self.ledger.rest(BUSY_BEATS, || false).await?,
        }
        self.outdate_command().await;
        Ok(())
    }

    async fn stop_at(&self, place: Place, setback: Setback) -> Flow {
        self.ledger.record(|job| job.set_back(place, setback)).await?;
        self.ledger.check()
    }

    async fn attempt(&self, place: Place) -> Flow<Attempt> {
        let task = self.ledger.read(|job| job[place].clone());
        if let Some(outcome) = self.earlier_outcome(place, &task).await? {
            return self.conclude(place, outcome).await;
        }
        self.ledger.check()?;
        let (store, cluster) = (self.services.store.clone(), task.resource.cluster.clone());
        let turn =
            off_thread(move || store.take_turn(&cluster)).await.map_err(|error| self.ledger.fail(&error))?;
        let Some(_turn_on_the_cluster) = turn else { return Ok(Attempt::Delayed(Delay::OtherJob)) };
        match self.clear_to_start(place).await? {
            Turn::Go(confirmed) => self.send(place, *confirmed).await,
            Turn::Wait(delay) => Ok(Attempt::Delayed(delay)),
            Turn::Stop(setback) => self.stop_at(place, setback).await.map(|()| Attempt::Ended),
            Turn::Needless(_) if self.ledger.read(|job| job[place].applied) => self.judge(place).await,
            Turn::Needless(why) => match self.take_baseline(&task.resource.cluster).await? {
                Ok(()) => {
                    self.ledger.record(|job| job.find_overtaken(place, &why)).await.map(|()| Attempt::Ended)
                }
                Err(concern) => Ok(Attempt::Delayed(hitch(concern))),
            },
        }
    }

    /// Looks up the outcome of the task's last attempt in the journal, so that a step is never repeated blindly.
    async fn earlier_outcome(&self, place: Place, task: &Task) -> Flow<Option<Outcome>> {
        let Some(attempt) = &task.attempt else { return Ok(None) };
        let report = |progress| self.report(place, progress);
        let outcome = self.services.executor.outcome_of(attempt, &report).await;
        let outcome = outcome.map_err(|error| self.ledger.fail(&error))?;
        let applied = outcome.filter(|outcome| outcome.kind != OutcomeKind::NotApplied);
        match (task.state, applied) {
            (TaskState::Running, None) => {
                self.ledger.record(|job| job.requeue_task(place)).await.map(|()| None)
            }
            // Resuming a failed step means trying it anew.
            (TaskState::Failed, Some(outcome)) if outcome.kind != OutcomeKind::Unknown => {
                self.ledger.note(|job| job.mark_applied(place));
                Ok(None)
            }
            (_, outcome) => Ok(outcome),
        }
    }

    /// Reviews the step on a fresh read, and then requires every cluster changed so far to pass the gate.
    async fn clear_to_start(&self, place: Place) -> Flow<Turn> {
        let cluster = self.ledger.read(|job| job[place].resource.cluster.clone());
        let mut command_is_due = true;
        loop {
            let turn = self.review(place).await;
            if !matches!(turn, Turn::Go(_)) {
                return Ok(turn);
            }
            if let Err(concern) = self.take_baseline(&cluster).await? {
                return Ok(Turn::Wait(hitch(concern)));
            }
            let command =
                if command_is_due { self.command_before_step(place.stage).await? } else { Passed::AtOnce };
            command_is_due = false;
            // After a wait the step is reviewed again, because the maintenance window may have closed.
            if self.gate().await? == Passed::AtOnce && command == Passed::AtOnce {
                return Ok(turn);
            }
        }
    }

    /// Runs the gate command for the last complete wave. During the first wave, it checks the clusters changed so far.
    async fn command_before_step(&self, stage: usize) -> Flow<Passed> {
        let is_unmended = |task: &Task| task.applied && !task.is_over();
        let has_nothing_to_judge =
            self.ledger.read(|job| job.watches().is_empty() || job.tasks().any(is_unmended));
        match stage.checked_sub(1) {
            Some(before) => self.run_command(before).await,
            None if has_nothing_to_judge => Ok(Passed::AtOnce),
            None => self.run_command(stage).await,
        }
    }

    async fn review(&self, place: Place) -> Turn {
        let cluster = self.ledger.read(|job| job[place].resource.cluster.clone());
        let mut view = match poll::read_view(self.services.reader, &cluster, self.services.clock.now()).await
        {
            Ok(view) => view,
            Err(problem) => return Turn::unreadable(&problem),
        };
        let Services { dialler, cloud, policy, .. } = self.services;
        let (task, member) = self.ledger.read(|job| (job[place].clone(), job.member(&cluster)));
        let plan = Plan::new(&task.resource, &task.change, &view, policy);
        let mut required = plan.map(|plan| plan.required_data()).unwrap_or_default();
        // Workloads that the preview used are read again, whatever this driver's flags say.
        if member.sees_workloads || task.change.is_inside() {
            view = poll::inside::with_workloads(dialler, view).await;
        }
        if view.workloads().is_some() || member.skips_workloads {
            required.workloads = WorkloadNeed::None;
        }
        let wanted = vec![(view.clone(), required)];
        view = poll::read_required(dialler, cloud, policy.workloads, wanted).await.pop().unwrap_or(view);
        if required.needs_workloads() && view.sees_workloads() {
            self.ledger.note(|job| job.watch_workloads(&cluster));
        }
        if let Some(wants) = task.wants() {
            view = cloud.for_plan(view, wants).await;
        }
        self.ledger.note(|job| {
            job.bind(&cluster, view.cluster.unique_id());
            Review { job, task: &job[place], view: &view, policy }.turn()
        })
    }

    async fn send(&self, place: Place, confirmed: Confirmed) -> Flow<Attempt> {
        self.ledger.catch_up().await?;
        let attempt = ChangeId::random();
        let Some(step) = confirmed.plan().steps().first() else { return Ok(Attempt::Ended) };
        if !self.ledger.record(|job| job.begin_task(place, attempt.clone(), step)).await? {
            return Ok(Attempt::Ended);
        }
        let is_last = self.ledger.read(|job| job.tasks().filter(|task| !task.is_over()).count() == 1);
        let wait = !(is_last && self.extent == Extent::UntilAllIsSent);
        let report = |progress| self.report(place, progress);
        // GKE finishes an operation whatever we do, but this process performs a drain, so a drain stops with its job.
        let is_drain = self.ledger.read(|job| job[place].is_drain());
        let is_wanted = || self.ledger.check().is_ok();
        let is_skipped = || self.ledger.read(|job| job.is_skipped(&job[place].resource));
        let outcome = tokio::select! {
            outcome = self.services.executor.run_while(&is_wanted, &attempt, confirmed, wait, &report) => Some(outcome),
            _ = self.ledger.rest(u64::MAX, is_skipped), if is_drain => None,
        };
        let task = self.ledger.read(|job| job[place].clone());
        match outcome {
            Some(outcome) => self.conclude(place, outcome).await,
            None => match self.earlier_outcome(place, &task).await? {
                Some(outcome) => self.conclude(place, outcome).await,
                None => Ok(Attempt::Ended),
            },
        }
    }

    fn report(&self, place: Place, progress: Progress) {
        let detail = match progress.phase {
            Phase::Following(operation) => {
                let done = operation.progress.map(|(done, total)| format!("{done} of {total} done"));
                let parts = [done.unwrap_or(operation.state.to_string())].into_iter().chain(operation.stage);
                format!("{}.", crate::text::join(parts, ", "))
            }
            Phase::Draining(headway) => format!("{headway}."),
            _ => return,
        };
        if self.ledger.read(|job| job[place].detail != detail) {
            self.ledger.note(|job| job.describe_task(place, detail));
        }
    }

    async fn conclude(&self, place: Place, outcome: Outcome) -> Flow<Attempt> {
        let Outcome { kind, detail, cause } = outcome;
        self.ledger.note(|job| match kind {
            OutcomeKind::Blocked | OutcomeKind::NotApplied => job.requeue_task(place),
            OutcomeKind::Unknown => {}
            _ => job.mark_applied(place),
        });
        let setback = match (kind, cause) {
            (OutcomeKind::Succeeded, _) => return self.judge(place).await,
            (OutcomeKind::Interrupted, _) => {
                self.ledger.record(|job| job.move_task(place, TaskState::Failed, detail)).await?;
                return Ok(Attempt::Ended);
            }
            (OutcomeKind::Started, _) => {
                self.ledger.record(|job| job.move_task(place, TaskState::Done, detail)).await?;
                return Ok(Attempt::Ended);
            }
            (OutcomeKind::Blocked, _)
            | (OutcomeKind::NotApplied, Some(Cause::Conflict | Cause::StaleEtag)) => {
                return Ok(Attempt::Refused(detail));
            }
            (OutcomeKind::NotApplied, Some(cause)) if cause.is_passing() => {
                return Ok(Attempt::Delayed(Delay::Hitch(Setback::OutOfTouch(detail))));
            }
            (OutcomeKind::Unknown, _) | (OutcomeKind::NotApplied, Some(Cause::Login)) => {
                Setback::OutOfTouch(detail)
            }
            _ => Setback::WentWrong(detail),
        };
        self.stop_at(place, setback).await.map(|()| Attempt::Ended)
    }

    /// Marks a step as done once its cluster is healthy.
    async fn judge(&self, place: Place) -> Flow<Attempt> {
        let cluster = self.ledger.read(|job| job[place].resource.cluster.clone());
        let tell = |detail: String| self.ledger.note(|job| job.describe_task(place, detail));
        tell("Waiting for it to be healthy.".into());
        match self.settle(&cluster, |concern| tell(format!("Waiting: {concern}"))).await? {
            Ok(()) => self.ledger.record(|job| job.move_task(place, TaskState::Done, "")).await?,
            Err(concern) => self.stop_at(place, Setback::Gate(concern)).await?,
        }
        Ok(Attempt::Ended)
    }
}
