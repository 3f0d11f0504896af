//! This module holds the state transitions of a job. It does no I/O.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::health::{Baseline, Concern};
use super::model::{Approver, Job, JobId, Kind, Place, Stage, Task, TaskState};
use super::proposal::Needless;
use super::status::{Halt, Setback, Status, Wait};
use super::vitals::Vitals;
use crate::change::{Change, ChangeId, Guard, History, OutcomeKind, Step};
use crate::fleet::{ClusterId, ResourceId, UniqueId};

/// A `JobCommand` is a user's instruction to a job, which another process may be driving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    Pause,
    Abort,
    /// The command names its stage, so that it can never be applied to a later approval.
    Approve {
        stage: usize,
        by: Option<Approver>,
    },
    Skip(ResourceId),
}

/// Explains why a job's state doesn't allow a command or a resume.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("Job {0} is already {1}.")]
    Over(JobId, &'static str),
    #[error("Job {0} was aborted. Start a new one; it skips what is done.")]
    Aborted(JobId),
    #[error("Job {0} has no wave that waits for approval now.")]
    NothingToApprove(JobId),
    #[error("Job {0} has failed, so its next wave can't be approved. {resume} checks it again first.", resume = .0.command("resume"))]
    ApprovalOfFailed(JobId),
    #[error("Job {0} does not change {1}.")]
    NotInIt(JobId, ResourceId),
    #[error("Skipping the new pool would leave only the deletion of the old one. {} ends it.", .0.command("abort"))]
    NeedsNewPool(JobId),
    #[error("Job {id} {state}, and --due leaves that to a person. {why} {} goes on.", id.command("resume"))]
    NeedsPerson { id: JobId, state: String, why: String },
}

impl Job {
    /// Returns the command with which this user approves the next wave.
    pub fn approval(&self, now: Timestamp) -> Result<Request, Refusal> {
        Ok(Request::Approve { stage: self.stage_to_approve()?, by: Some(Approver::this_user(now)) })
    }

    fn stage_to_approve(&self) -> Result<usize, Refusal> {
        if matches!(self.status, Status::Failed(_)) {
            return Err(Refusal::ApprovalOfFailed(self.id.clone()));
        }
        self.open_approval().ok_or_else(|| Refusal::NothingToApprove(self.id.clone()))
    }

    pub(super) fn grant(&mut self, request: &Request) -> Result<(), Refusal> {
        if self.status.is_over() {
            return Err(Refusal::Over(self.id.clone(), self.status.word()));
        }
        match request {
            Request::Abort => self.status = Status::Aborted,
            // A failure keeps its reason. It needs a person to resume it anyway.
            Request::Pause if matches!(self.status, Status::Failed(_)) => {}
            Request::Pause => self.status = Status::Paused(Halt::Asked),
            Request::Approve { stage, by } => self.approve(*stage, by.clone())?,
            Request::Skip(id) => self.skip(id)?,
        }
        Ok(())
    }

    fn approve(&mut self, stage: usize, by: Option<Approver>) -> Result<(), Refusal> {
        if self.stage_to_approve()? != stage {
            return Err(Refusal::NothingToApprove(self.id.clone()));
        }
        self.stages[stage] = Stage::Approve { given: true, by };
        if matches!(self.status, Status::Parked(Wait::Approval { .. })) {
            self.status = Status::Parked(Wait::Driver);
        }
        Ok(())
    }

    fn skip(&mut self, id: &ResourceId) -> Result<(), Refusal> {
        if !self.members.contains_key(&id.cluster) {
            return Err(Refusal::NotInIt(self.id.clone(), id.clone()));
        }
        if self.tasks().any(|task| task.product() == *id && task.resource != *id) {
            return Err(Refusal::NeedsNewPool(self.id.clone()));
        }
        self.skipped.insert(id.clone());
        self.drop_skipped_tasks();
        // Without its old pool, a single replacement has nothing left to do.
        if matches!(&self.kind, Kind::Replacement { old, .. } if id.covers(old)) {
            self.status = Status::Aborted;
        }
        // With no step left there is nothing to approve.
        if self.tasks().all(|task| matches!(task.state, TaskState::Done | TaskState::Skipped)) {
            for stage in &mut self.stages {
                if let Stage::Approve { given, .. } = stage {
                    *given = true;
                }
            }
            if matches!(self.status, Status::Parked(Wait::Approval { .. })) {
                self.status = Status::Parked(Wait::Driver);
            }
        }
        Ok(())
    }

    /// Marks the tasks on skipped resources as skipped. A running step is still followed to its end.
    fn drop_skipped_tasks(&mut self) {
        let is_dropped = |task: &Task| {
            matches!(task.state, TaskState::Waiting | TaskState::Failed) && self.is_skipped(&task.resource)
        };
        let dropped: Vec<bool> = self.tasks().map(is_dropped).collect();
        for (task, _) in self.tasks_mut().zip(dropped).filter(|(_, is_dropped)| *is_dropped) {
            task.state = TaskState::Skipped;
            task.detail = "Someone took it out.".into();
        }
    }

    /// Refuses a `--due` run of a job that has failed or that a user paused. Any other job may be retried unattended.
    pub(super) fn check_due(&self) -> Result<(), Refusal> {
        match &self.status {
            Status::Failed(halt) | Status::Paused(halt @ Halt::Asked) => Err(Refusal::NeedsPerson {
                id: self.id.clone(),
                state: self.status.predicate(),
                why: halt.to_string(),
            }),
            _ => Ok(()),
        }
    }

    /// Marks the job as running. `accept` counts only for the risks that the job stopped at, on the subjects that it named.
    pub(super) fn resume(&mut self, accept: &BTreeSet<Guard>) -> Result<(), Refusal> {
        match std::mem::replace(&mut self.status, Status::Running(None)) {
            Status::Aborted => {
                self.status = Status::Aborted;
                return Err(Refusal::Aborted(self.id.clone()));
            }
            Status::Paused(halt) => {
                self.accepted.extend(halt.risks().into_iter().filter(|risk| accept.contains(&risk.guard)));
                let unreadable =
                    halt.unreadable_cluster().filter(|_| accept.contains(&Guard::WorkloadsUnknown));
                if let Some(member) = unreadable.and_then(|id| self.members.get_mut(&id.cluster)) {
                    member.may_be_unreadable = true;
                }
            }
            Status::Failed(Halt::LeftBehind(_)) => self.take_back_those_left_behind(),
            _ => {}
        }
        Ok(())
    }

    fn take_back_those_left_behind(&mut self) {
        for member in self.members.values_mut() {
            member.left_behind = false;
        }
        if let Some(Stage::Gate { passed }) = self.stages.last_mut() {
            *passed = false;
        }
    }

    /// Restarts the soak if health was unreadable during it, or if the gate or its command failed before the next wave began.
    fn restart_soak(&mut self, halt: &Halt) {
        let has_broken = match halt {
            Halt::Gate(concern) => concern.is_failure(),
            Halt::Command(_) => true,
            _ => return,
        };
        let has_begun = |stage: &Stage| stage.tasks().iter().any(Task::is_watched);
        let latest_wave = self.stages.iter().rposition(has_begun).unwrap_or(0);
        for stage in &mut self.stages[latest_wave..] {
            if matches!(stage, Stage::Soak { over, .. } if has_broken || !*over) {
                *stage = Stage::Soak { since: None, over: false };
            }
        }
    }

    /// Withdraws the approvals of waves that have not begun, because the approver had not seen the failure.
    fn withdraw_approvals(&mut self) {
        let has_begun =
            |stage: &Stage| stage.tasks().iter().any(|task| task.is_watched() || task.attempt.is_some());
        let latest_wave = self.stages.iter().rposition(has_begun).unwrap_or(0);
        for stage in &mut self.stages[latest_wave..] {
            if let Stage::Approve { given, by } = stage {
                (*given, *by) = (false, None);
            }
        }
    }

    /// Resets a pool's drain, and the gates, soaks and approvals after it, because Pods have returned to the pool.
    fn repeat_drain(&mut self, deletion: Place) {
        let pool = self[deletion].resource.clone();
        let drains = |task: &Task| task.is_drain() && task.resource == pool;
        let Some(first) = self.stages.iter().position(|stage| stage.tasks().iter().any(drains)) else {
            return;
        };
        for stage in &mut self.stages[first..deletion.stage] {
            match stage {
                Stage::Apply(wave) => {
                    for task in wave.tasks.iter_mut().filter(|task| drains(task)) {
                        task.state = TaskState::Failed;
                        task.detail = "Pods have come back since.".into();
                    }
                }
                Stage::Gate { passed } => *passed = false,
                Stage::Soak { since, over } => (*since, *over) = (None, false),
                Stage::Approve { given, by } => (*given, *by) = (false, None),
            }
        }
    }

    pub(super) fn wait_for(&mut self, wait: Option<Wait>) {
        if self.status.is_running() {
            self.status = Status::Running(wait);
        }
    }

    pub(super) fn park(&mut self, wait: Wait) {
        if self.status.is_running() {
            self.status = Status::Parked(wait);
        }
    }

    /// Pauses a running job. One that has already stopped keeps its first reason.
    pub(super) fn pause(&mut self, halt: Halt) {
        self.restart_soak(&halt);
        if self.status.is_running() {
            self.status = Status::Paused(halt);
        }
    }

    /// Fails the job, even if it is paused.
    pub(super) fn fail(&mut self, halt: Halt) {
        self.restart_soak(&halt);
        self.withdraw_approvals();
        if !self.status.is_over() && !matches!(self.status, Status::Failed(_)) {
            self.status = Status::Failed(halt);
        }
    }

    fn fail_cluster(&mut self, cluster: &ClusterId, halt: Halt) {
        let failures = self.left_behind().filter(|id| *id != cluster).count();
        match self.members.get_mut(cluster) {
            Some(member) if failures < self.pace.max_failures => {
                member.left_behind = true;
                self.withdraw_approvals();
            }
            _ => self.fail(halt),
        }
    }

    pub(super) fn fail_gate(&mut self, concern: Concern) {
        if !concern.is_failure() {
            return self.pause(Halt::Gate(concern));
        }
        let cluster = concern.resource.cluster.clone();
        let last_step =
            self.tasks_mut().filter(|task| task.applied && task.resource.cluster == cluster).last();
        if let Some(task) = last_step {
            task.detail = format!("Afterwards: {concern}");
        }
        self.fail_cluster(&cluster, Halt::Gate(concern));
    }

    pub(super) fn finish(&mut self) {
        let failed = self.left_behind().filter(|id| !self.is_skipped(&(*id).clone().into()));
        let failed: Vec<ClusterId> = failed.cloned().collect();
        if !failed.is_empty() {
            self.fail(Halt::LeftBehind(failed));
        } else if !matches!(self.status, Status::Failed(_) | Status::Aborted) {
            self.status = Status::Done;
        }
    }

    pub(super) fn pass_gate(&mut self, stage: usize) {
        self.stages[stage] = Stage::Gate { passed: true };
    }

    /// Returns when the soak ends.
    pub(super) fn begin_soak(&mut self, stage: usize, now: Timestamp) -> Timestamp {
        let since = match &mut self.stages[stage] {
            Stage::Soak { since, .. } => *since.get_or_insert(now),
            _ => now,
        };
        since.checked_add(self.pace.soak()).unwrap_or(Timestamp::MAX)
    }

    pub(super) fn end_soak(&mut self, stage: usize) {
        if let Stage::Soak { over, .. } = &mut self.stages[stage] {
            *over = true;
        }
        self.wait_for(None);
    }

    pub(super) fn set_baseline(&mut self, cluster: &ClusterId, baseline: Baseline, vitals: Option<Vitals>) {
        let member = self.members.entry(cluster.clone()).or_default();
        if member.baseline.is_none() {
            (member.baseline, member.vitals) = (Some(baseline), vitals);
        }
    }

    /// Makes the gate check the cluster's workloads, unless the baseline is already taken.
    /// A pool that was empty in the preview may have Pods by the time of its step.
    pub(super) fn watch_workloads(&mut self, cluster: &ClusterId) {
        let member = self.members.entry(cluster.clone()).or_default();
        member.sees_workloads |= member.baseline.is_none();
    }

    /// Records the cluster's unique id if the job has none, as in format 1.
    pub(super) fn bind(&mut self, cluster: &ClusterId, unique_id: Option<UniqueId>) {
        let member = self.members.entry(cluster.clone()).or_default();
        member.unique_id = member.unique_id.take().or(unique_id);
    }

    pub(super) fn tasks_mut(&mut self) -> impl Iterator<Item = &mut Task> {
        self.stages.iter_mut().flat_map(Stage::tasks_mut)
    }

    fn task_mut(&mut self, place: Place) -> &mut Task {
        &mut self.stages[place.stage].tasks_mut()[place.task]
    }

    pub(super) fn describe_task(&mut self, place: Place, detail: impl ToString) {
        self.task_mut(place).detail = detail.to_string();
    }

    /// Returns whether the attempt may be made.
    pub(super) fn begin_task(&mut self, place: Place, attempt: ChangeId, step: &Step) -> bool {
        let may_begin = self.status.is_running() && self.is_due(&self[place]);
        if may_begin {
            let may_be_restored = self.retires(&self[place].resource) && self[place].is_on_old_pool();
            let task = self.task_mut(place);
            task.attempt = Some(attempt);
            task.inverse = step.inverse().filter(|_| may_be_restored).cloned();
            // Store the nodes that this drain cordons, because a later attempt can't tell who cordoned them.
            if matches!(step.change(), Change::Drain(_)) {
                task.change = step.change().clone();
            }
            self.move_task(place, TaskState::Running, "");
        }
        may_begin
    }

    pub(super) fn mark_applied(&mut self, place: Place) {
        self.task_mut(place).applied = true;
    }

    pub(super) fn find_overtaken(&mut self, place: Place, why: &Needless) {
        self.task_mut(place).overtaken = true;
        self.move_task(place, TaskState::Skipped, why);
    }

    /// Requeues a task whose latest attempt changed nothing. It stays failed if an earlier attempt changed something.
    pub(super) fn requeue_task(&mut self, place: Place) {
        let state = if self[place].applied { TaskState::Failed } else { TaskState::Waiting };
        self.move_task(place, state, "");
    }

    pub(super) fn move_task(&mut self, place: Place, state: TaskState, detail: impl ToString) {
        self.task_mut(place).state = state;
        self.describe_task(place, detail);
        self.drop_skipped_tasks();
    }

    pub(super) fn set_back(&mut self, place: Place, setback: Setback) {
        let Task { resource, title, state, .. } = self[place].clone();
        let is_failure = setback.is_failure();
        self.move_task(place, if is_failure { TaskState::Failed } else { state }, &setback);
        if self[place].is_over() {
            return;
        }
        if matches!(setback, Setback::PodsReturned { .. }) {
            self.repeat_drain(place);
        }
        let halt = Halt::Step { resource: resource.clone(), title, setback };
        if is_failure { self.fail_cluster(&resource.cluster, halt) } else { self.pause(halt) }
    }

    /// Updates the task states of a job without a driver from the journal. The result is for display, and is never stored.
    pub(super) fn notice_undriven(&mut self, history: &History) {
        if self.status.is_running() {
            self.status = Status::Interrupted;
        }
        // Without a journal, a missing entry doesn't show that nothing was sent.
        if history.entries.is_empty() {
            return;
        }
        for task in self.tasks_mut().filter(|task| task.state == TaskState::Running) {
            let entry = task.attempt.as_ref().and_then(|attempt| history.last_step_of(attempt));
            let (state, detail) = match entry.map(|entry| entry.outcome.as_ref()) {
                None => (TaskState::Waiting, ""),
                Some(None) if task.is_drain() => (TaskState::Running, "It stopped part way."),
                Some(None) => (TaskState::Running, "GKE may still be at work on it."),
                Some(Some(outcome)) => match outcome.kind {
                    OutcomeKind::Succeeded => (TaskState::Done, "It has yet to pass the gate."),
                    OutcomeKind::NotApplied => (TaskState::Waiting, outcome.detail.as_str()),
                    _ => (TaskState::Failed, outcome.detail.as_str()),
                },
            };
            task.state = state;
            task.detail = detail.into();
        }
    }
}
