//! This module runs the gate: it decides when to check health, and how long to wait for an issue to clear.

use std::collections::BTreeSet;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};

use super::live_job::{Flow, Stopped};
use super::{RunLimit, Runner};
use crate::fleet::{ClusterId, ProjectId, Scope};
use crate::job::health::{self, HealthCheck, HealthCriteria, HealthIssue, IssueSeverity};
use crate::job::model::Stage;
use crate::job::status::{StopReason, WaitReason};
use crate::poll::{self, PollDepth};
use crate::text;

/// How long a resource may be unsettled, or unreadable, while a step or a wave waits for it.
const SETTLE_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// The limit during a soak is longer, because the autoscaler makes a healthy pool unstable now and then.
const SOAK_SETTLE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The limit for workloads is longer, because Pods must pull images and pass readiness probes.
const WORKLOAD_SETTLE_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// How many clusters' workloads are read concurrently.
const CLUSTERS_AT_ONCE: usize = 8;
/// How long a `--due` run waits for a busy cluster.
const DUE_BUSY_TIMEOUT: SignedDuration = SignedDuration::from_secs(15);
/// The most beats between health checks in a soak, unless the job has more projects than that.
const MAX_SOAK_BEATS: u64 = 30;
/// How often the gate command is rerun while the job waits.
const COMMAND_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// Beats between checks of a cluster that is busy with someone else's operation.
pub const BUSY_BEATS: u64 = 5;

/// Times how long an issue has lasted. It never expires before a few checks, so that one slow read can't end it.
#[derive(Default)]
pub struct GracePeriod {
    since: Option<Timestamp>,
    checks: i64,
}

impl GracePeriod {
    const MIN_CHECKS: i64 = 4;

    pub fn has_expired(&mut self, now: Timestamp) -> bool {
        self.has_expired_after(SETTLE_TIMEOUT, now)
    }

    fn has_expired_after(&mut self, allowed: SignedDuration, now: Timestamp) -> bool {
        self.checks += 1;
        let waited = now.duration_since(*self.since.get_or_insert(now));
        // Checks are at least a beat apart, so their count also ends the wait if the clock stands still.
        (self.checks >= Self::MIN_CHECKS && waited >= allowed) || self.checks > allowed.as_secs()
    }
}

/// Tracks health issues across checks, and says when one has lasted too long.
struct IssueTracker {
    settle_timeout: SignedDuration,
    unknown: GracePeriod,
    unsettled: GracePeriod,
    workloads: GracePeriod,
}

impl IssueTracker {
    fn new(to_settle: SignedDuration) -> Self {
        Self {
            settle_timeout: to_settle,
            unknown: GracePeriod::default(),
            unsettled: GracePeriod::default(),
            workloads: GracePeriod::default(),
        }
    }

    fn gives_up_on(&mut self, issue: Option<&HealthIssue>, now: Timestamp) -> bool {
        match issue.map(HealthIssue::severity) {
            Some(IssueSeverity::Broken) => true,
            Some(IssueSeverity::Unknown) => self.unknown.has_expired(now),
            Some(IssueSeverity::Unsettled) => {
                self.unknown = GracePeriod::default();
                match issue.is_some_and(HealthIssue::is_about_workloads) {
                    true => self.workloads.has_expired_after(WORKLOAD_SETTLE_TIMEOUT, now),
                    false => self.unsettled.has_expired_after(self.settle_timeout, now),
                }
            }
            Some(IssueSeverity::Busy) | None => {
                *self = Self::new(self.settle_timeout);
                false
            }
        }
    }
}

/// Says whether a check passed at once, or took long enough that earlier reads may be stale.
#[derive(PartialEq, Eq)]
pub enum Passed {
    AtOnce,
    AfterWaiting,
}

impl Runner<'_> {
    /// Reads the clusters by project, as the poller does, so that three requests cover all of a project's clusters.
    async fn read_health(&self, all_criteria: &[HealthCriteria]) -> HealthCheck<'_> {
        let projects: BTreeSet<ProjectId> =
            all_criteria.iter().map(|criteria| criteria.cluster.project.clone()).collect();
        let options = poll::PollOptions {
            reader: self.services.reader.clone(),
            scope: Scope { projects: projects.into_iter().collect(), ..Scope::default() },
            discovery: Default::default(),
            depth: PollDepth::Health,
            clock: self.services.clock.clone(),
            refresh: None,
        };
        let snapshot = poll::read_once(options).await;
        let to_read = |criteria: &HealthCriteria| {
            Some((
                snapshot.get(&criteria.cluster.clone().into())?,
                criteria.workload_baseline.as_ref()?.ready_replicas().to_vec(),
            ))
        };
        let views: Vec<_> = all_criteria.iter().filter_map(to_read).collect();
        let reads = futures::stream::iter(views).map(|(found, before)| async move {
            let view =
                poll::workloads::with_workloads_since(self.services.connector, found.view, &before).await;
            view.project.workloads.clone()
        });
        let workloads = reads
            .buffer_unordered(CLUSTERS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect();
        HealthCheck { snapshot, workloads, checker: self.services.checker, now: self.services.clock.now() }
    }

    /// Checks every cluster changed so far once, and returns the worst issue.
    async fn check_health(&self) -> Option<HealthIssue> {
        let all_criteria = self.live_job.read(|job| job.all_health_criteria());
        let check = self.read_health(&all_criteria).await;
        // Leave out clusters whose next step began during the read, since they would look unhealthy.
        let still: BTreeSet<ClusterId> =
            self.live_job.read(|job| job.all_health_criteria()).into_iter().map(|w| w.cluster).collect();
        let watched = all_criteria.iter().filter(|criteria| still.contains(&criteria.cluster));
        health::worst(watched.filter_map(|criteria| check.worst_issue(criteria)))
    }

    /// Takes a cluster's baseline, unless it has one.
    pub(super) async fn take_baseline(&self, cluster: &ClusterId) -> Flow<Result<(), HealthIssue>> {
        let has_one = self.live_job.read(|job| {
            job.cluster_states.get(cluster).is_some_and(|cluster_state| cluster_state.baseline.is_some())
        });
        let Some(criteria) = self.live_job.read(|job| job.health_criteria(cluster)).filter(|_| !has_one)
        else {
            return Ok(Ok(()));
        };
        let check = self.read_health(std::slice::from_ref(&criteria)).await;
        match check.baseline(&criteria).and_then(|baseline| Ok((baseline, check.workload_health(&criteria)?)))
        {
            Ok((baseline, health)) => {
                self.live_job.update_and_save(|job| job.set_baseline(cluster, baseline, health)).await.map(Ok)
            }
            Err(issue) => Ok(Err(issue)),
        }
    }

    /// Waits for a cluster to become healthy after its step. If the job stops meanwhile, only a wait for an operation or for
    /// workloads is cut short.
    pub(super) async fn wait_until_healthy(
        &self,
        cluster: &ClusterId,
        tell: impl Fn(&HealthIssue),
    ) -> Flow<Result<(), HealthIssue>> {
        let (mut tracker, mut busy) = (IssueTracker::new(SETTLE_TIMEOUT), GracePeriod::default());
        while let Some(criteria) = self.live_job.read(|job| job.health_criteria(cluster)) {
            let check = self.read_health(std::slice::from_ref(&criteria)).await;
            let Some(issue) = check.worst_issue(&criteria) else { break };
            if tracker.gives_up_on(Some(&issue), check.now) {
                return Ok(Err(issue));
            }
            tell(&issue);
            self.park_if_long_busy(&issue, &mut busy).await?;
            match issue.severity() {
                IssueSeverity::Busy => self.live_job.wait(BUSY_BEATS, || false).await?,
                _ if issue.is_about_workloads() => self.live_job.wait(BUSY_BEATS, || false).await?,
                _ => self.services.clock.pause().await,
            }
        }
        Ok(Ok(()))
    }

    /// Passes only when a single check finds all clusters changed so far healthy.
    pub(super) async fn gate(&self) -> Flow<Passed> {
        let (mut tracker, mut busy, mut passed) =
            (IssueTracker::new(SETTLE_TIMEOUT), GracePeriod::default(), Passed::AtOnce);
        while let Some(issue) = self.check_health().await {
            passed = Passed::AfterWaiting;
            if tracker.gives_up_on(Some(&issue), self.services.clock.now()) {
                self.fail_gate(issue).await?;
                tracker = IssueTracker::new(SETTLE_TIMEOUT);
                continue;
            }
            self.park_if_long_busy(&issue, &mut busy).await?;
            let beats = if issue.severity() == IssueSeverity::Busy || issue.is_about_workloads() {
                BUSY_BEATS
            } else {
                1
            };
            self.live_job.update(|job| job.wait_for(Some(WaitReason::Gate(issue))));
            self.live_job.wait(beats, || false).await?;
        }
        if passed == Passed::AfterWaiting {
            self.live_job.update(|job| job.wait_for(None));
        }
        Ok(passed)
    }

    /// Returns whether a `--due` run should stop waiting for someone else's operation, which may take hours.
    pub(super) fn busy_wait_expired(&self, busy: &mut GracePeriod) -> bool {
        self.limit == RunLimit::WhatIsDue
            && busy.has_expired_after(DUE_BUSY_TIMEOUT, self.services.clock.now())
    }

    async fn park_if_long_busy(&self, issue: &HealthIssue, busy: &mut GracePeriod) -> Flow {
        match issue.severity() == IssueSeverity::Busy && self.busy_wait_expired(busy) {
            true => self.park(WaitReason::Gate(issue.clone())).await,
            false => Ok(()),
        }
    }

    /// Records that the gate refused. The job continues only if `max_failures` lets the cluster be left behind.
    async fn fail_gate(&self, issue: HealthIssue) -> Flow {
        self.live_job.update_and_save(|job| job.fail_gate(issue)).await?;
        self.live_job.ensure_running()
    }

    /// Runs the gate, and then the gate command for the latest wave up to `stage`.
    pub(super) async fn gate_and_command(&self, stage: usize) -> Flow {
        self.gate().await?;
        self.run_command(stage).await.map(drop)
    }

    pub(super) async fn gate_after_wave(&self, stage: usize) -> Flow {
        self.mark_command_stale().await;
        let is_last = self.live_job.read(|job| stage + 1 == job.stages.len());
        if !(is_last && self.limit == RunLimit::UntilAllIsSent) {
            self.gate_and_command(stage).await?;
        }
        self.live_job.update_and_save(|job| job.pass_gate(stage)).await
    }

    /// Checks health repeatedly until `is_over`. The caller or the next step must still run the gate afterwards.
    pub(super) async fn monitor_health(
        &self,
        stage: usize,
        wait: WaitReason,
        is_over: impl Fn() -> bool,
    ) -> Flow {
        let (clock, mut tracker) = (self.services.clock, IssueTracker::new(SOAK_SETTLE_TIMEOUT));
        let mut command_ran = clock.now();
        self.live_job.update_and_save(|job| job.wait_for(Some(wait.clone()))).await?;
        while !is_over() {
            let issue = self.check_health().await;
            let is_in_doubt = issue.is_some();
            let has_timed_out = tracker.gives_up_on(issue.as_ref(), clock.now());
            if has_timed_out && let Some(issue) = issue {
                self.fail_gate(issue).await?;
                tracker = IssueTracker::new(SOAK_SETTLE_TIMEOUT);
            }
            if clock.now().duration_since(command_ran) >= COMMAND_INTERVAL {
                self.mark_command_stale().await;
                command_ran = clock.now();
            }
            if self.run_command(stage).await? == Passed::AfterWaiting {
                self.live_job.update(|job| job.wait_for(Some(wait.clone())));
            }
            let beats = self.beats_between_checks();
            self.live_job.wait(if is_in_doubt { beats.min(BUSY_BEATS) } else { beats }, &is_over).await?;
        }
        self.mark_command_stale().await;
        Ok(())
    }

    /// A short soak gets about ten checks. A large fleet is read at no more than about one project per beat.
    fn beats_between_checks(&self) -> u64 {
        self.live_job.read(|job| {
            let projects: BTreeSet<ProjectId> =
                job.all_health_criteria().into_iter().map(|w| w.cluster.project).collect();
            let usual = match job.options.soak_seconds {
                0 => BUSY_BEATS,
                seconds => (seconds / 10).clamp(1, MAX_SOAK_BEATS),
            };
            usual.max(projects.len() as u64)
        })
    }

    pub(super) async fn mark_command_stale(&self) {
        *self.command_is_fresh.lock().await = false;
    }

    /// Runs the gate command for the latest wave up to `stage`, unless it has just passed.
    pub(super) async fn run_command(&self, stage: usize) -> Flow<Passed> {
        let mut is_fresh = self.command_is_fresh.lock().await;
        let command = self.command.as_ref().filter(|_| !*is_fresh);
        let Some((command, variables)) = command.zip(self.command_env(stage)) else {
            return Ok(Passed::AtOnce);
        };
        self.live_job.ensure_running()?;
        self.live_job.update(|job| job.wait_for(Some(WaitReason::Command)));
        if let Err(failure) = command.run(variables).await {
            self.live_job.update_and_save(|job| job.fail(StopReason::Command(failure))).await?;
            return Err(Stopped);
        }
        *is_fresh = true;
        self.live_job.update(|job| job.wait_for(None));
        Ok(Passed::AfterWaiting)
    }

    /// Returns the gate command's environment variables, or `None` before the first wave.
    fn command_env(&self, stage: usize) -> Option<Vec<(&'static str, String)>> {
        self.live_job.read(|job| {
            let wave = job.stages[..=stage].iter().rev().find_map(Stage::wave)?;
            let clusters = wave.clusters().map(|tasks| &tasks[0].resource.cluster);
            let changed = job.all_health_criteria().into_iter().map(|criteria| criteria.cluster);
            Some(vec![
                ("FLEETGLASS_ROLLOUT", job.id.to_string()),
                ("FLEETGLASS_WAVE", job.wave_number(stage).to_string()),
                (
                    "FLEETGLASS_CLUSTERS",
                    text::join(clusters.filter(|id| job.health_criteria(id).is_some()), " "),
                ),
                ("FLEETGLASS_CHANGED_CLUSTERS", text::join(changed, " ")),
            ])
        })
    }
}
