//! This module runs the gate: it decides when to check health, and how long to wait for an issue to clear.

use std::collections::BTreeSet;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};

use super::ledger::{Flow, Stopped};
use super::{Extent, Runner};
use crate::fleet::{ClusterId, ProjectId, Scope};
use crate::job::health::{self, Concern, Examination, Watch, Weight};
use crate::job::model::Stage;
use crate::job::status::{Halt, Wait};
use crate::poll::{self, Depth};
use crate::text;

/// How long a resource may be unsettled, or unreadable, while a step or a wave waits for it.
const TO_SETTLE: SignedDuration = SignedDuration::from_mins(2);
/// The limit during a soak is longer, because the autoscaler makes a healthy pool unstable now and then.
const TO_SETTLE_IN_SOAK: SignedDuration = SignedDuration::from_mins(10);
/// The limit for workloads is longer, because Pods must pull images and pass readiness probes.
const TO_SETTLE_INSIDE: SignedDuration = SignedDuration::from_mins(10);
/// How many clusters' workloads are read concurrently.
const CLUSTERS_AT_ONCE: usize = 8;
/// How long a `--due` run waits for a busy cluster.
const TO_STAY_IF_DUE: SignedDuration = SignedDuration::from_secs(15);
/// The most beats between health checks in a soak, unless the job has more projects than that.
const SLOWEST_WATCH: u64 = 30;
/// How often the gate command is rerun while the job waits.
const COMMAND_AGAIN: SignedDuration = SignedDuration::from_mins(5);
/// Beats between checks of a cluster that is busy with someone else's operation.
pub const BUSY_BEATS: u64 = 5;

/// Times how long an issue has lasted. It never expires before a few checks, so that one slow read can't end it.
#[derive(Default)]
pub struct Patience {
    since: Option<Timestamp>,
    looks: i64,
}

impl Patience {
    const FEWEST_LOOKS: i64 = 4;

    pub fn is_spent(&mut self, now: Timestamp) -> bool {
        self.is_spent_after(TO_SETTLE, now)
    }

    fn is_spent_after(&mut self, allowed: SignedDuration, now: Timestamp) -> bool {
        self.looks += 1;
        let waited = now.duration_since(*self.since.get_or_insert(now));
        // Checks are at least a beat apart, so their count also ends the wait if the clock stands still.
        (self.looks >= Self::FEWEST_LOOKS && waited >= allowed) || self.looks > allowed.as_secs()
    }
}

/// Tracks health issues across checks, and says when one has lasted too long.
struct Vigil {
    to_settle: SignedDuration,
    unknown: Patience,
    unsettled: Patience,
    inside: Patience,
}

impl Vigil {
    fn new(to_settle: SignedDuration) -> Self {
        Self {
            to_settle,
            unknown: Patience::default(),
            unsettled: Patience::default(),
            inside: Patience::default(),
        }
    }

    fn gives_up_on(&mut self, concern: Option<&Concern>, now: Timestamp) -> bool {
        match concern.map(Concern::weight) {
            Some(Weight::Broken) => true,
            Some(Weight::Unknown) => self.unknown.is_spent(now),
            Some(Weight::Unsettled) => {
                self.unknown = Patience::default();
                match concern.is_some_and(Concern::is_about_workloads) {
                    true => self.inside.is_spent_after(TO_SETTLE_INSIDE, now),
                    false => self.unsettled.is_spent_after(self.to_settle, now),
                }
            }
            Some(Weight::Busy) | None => {
                *self = Self::new(self.to_settle);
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
    async fn examine(&self, watches: &[Watch]) -> Examination<'_> {
        let projects: BTreeSet<ProjectId> =
            watches.iter().map(|watch| watch.cluster.project.clone()).collect();
        let plan = poll::Plan {
            reader: self.services.reader.clone(),
            scope: Scope { projects: projects.into_iter().collect(), ..Scope::default() },
            discovery: Default::default(),
            depth: Depth::Health,
            clock: self.services.clock.clone(),
            refresh: None,
        };
        let snapshot = poll::read_once(plan).await;
        let to_read = |watch: &Watch| {
            Some((snapshot.get(&watch.cluster.clone().into())?, watch.vitals.as_ref()?.strengths().to_vec()))
        };
        let views: Vec<_> = watches.iter().filter_map(to_read).collect();
        let reads = futures::stream::iter(views).map(|(found, before)| async move {
            let view = poll::inside::with_workloads_since(self.services.dialler, found.view, &before).await;
            view.project.workloads.clone()
        });
        let insides = reads
            .buffer_unordered(CLUSTERS_AT_ONCE)
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .flatten()
            .collect();
        Examination { snapshot, insides, checker: self.services.checker, now: self.services.clock.now() }
    }

    /// Checks every cluster changed so far once, and returns the worst issue.
    async fn look(&self) -> Option<Concern> {
        let watches = self.ledger.read(|job| job.watches());
        let examination = self.examine(&watches).await;
        // Leave out clusters whose next step began during the read, since they would look unhealthy.
        let still: BTreeSet<ClusterId> =
            self.ledger.read(|job| job.watches()).into_iter().map(|w| w.cluster).collect();
        let watched = watches.iter().filter(|watch| still.contains(&watch.cluster));
        health::worst(watched.filter_map(|watch| examination.concern(watch)))
    }

    /// Takes a cluster's baseline, unless it has one.
    pub(super) async fn take_baseline(&self, cluster: &ClusterId) -> Flow<Result<(), Concern>> {
        let has_one =
            self.ledger.read(|job| job.members.get(cluster).is_some_and(|member| member.baseline.is_some()));
        let Some(watch) = self.ledger.read(|job| job.watch(cluster)).filter(|_| !has_one) else {
            return Ok(Ok(()));
        };
        let examination = self.examine(std::slice::from_ref(&watch)).await;
        match examination.baseline(&watch).and_then(|baseline| Ok((baseline, examination.vitals(&watch)?))) {
            Ok((baseline, vitals)) => {
                self.ledger.record(|job| job.set_baseline(cluster, baseline, vitals)).await.map(Ok)
            }
            Err(concern) => Ok(Err(concern)),
        }
    }

    /// Waits for a cluster to become healthy after its step. If the job stops meanwhile, only a wait for an operation or for
    /// workloads is cut short.
    pub(super) async fn settle(
        &self,
        cluster: &ClusterId,
        tell: impl Fn(&Concern),
    ) -> Flow<Result<(), Concern>> {
        let (mut vigil, mut busy) = (Vigil::new(TO_SETTLE), Patience::default());
        while let Some(watch) = self.ledger.read(|job| job.watch(cluster)) {
            let examination = self.examine(std::slice::from_ref(&watch)).await;
            let Some(concern) = examination.concern(&watch) else { break };
            if vigil.gives_up_on(Some(&concern), examination.now) {
                return Ok(Err(concern));
            }
            tell(&concern);
            self.park_if_long_busy(&concern, &mut busy).await?;
            match concern.weight() {
                Weight::Busy => self.ledger.rest(BUSY_BEATS, || false).await?,
                _ if concern.is_about_workloads() => self.ledger.rest(BUSY_BEATS, || false).await?,
                _ => self.services.clock.pause().await,
            }
        }
        Ok(Ok(()))
    }

    /// Passes only when a single check finds all clusters changed so far healthy.
    pub(super) async fn gate(&self) -> Flow<Passed> {
        let (mut vigil, mut busy, mut passed) = (Vigil::new(TO_SETTLE), Patience::default(), Passed::AtOnce);
        while let Some(concern) = self.look().await {
            passed = Passed::AfterWaiting;
            if vigil.gives_up_on(Some(&concern), self.services.clock.now()) {
                self.say_no(concern).await?;
                vigil = Vigil::new(TO_SETTLE);
                continue;
            }
            self.park_if_long_busy(&concern, &mut busy).await?;
            let beats =
                if concern.weight() == Weight::Busy || concern.is_about_workloads() { BUSY_BEATS } else { 1 };
            self.ledger.note(|job| job.wait_for(Some(Wait::Gate(concern))));
            self.ledger.rest(beats, || false).await?;
        }
        if passed == Passed::AfterWaiting {
            self.ledger.note(|job| job.wait_for(None));
        }
        Ok(passed)
    }

    /// Returns whether a `--due` run should stop waiting for someone else's operation, which may take hours.
    pub(super) fn has_outstayed(&self, busy: &mut Patience) -> bool {
        self.extent == Extent::WhatIsDue && busy.is_spent_after(TO_STAY_IF_DUE, self.services.clock.now())
    }

    async fn park_if_long_busy(&self, concern: &Concern, busy: &mut Patience) -> Flow {
        match concern.weight() == Weight::Busy && self.has_outstayed(busy) {
            true => self.park(Wait::Gate(concern.clone())).await,
            false => Ok(()),
        }
    }

    /// Records that the gate refused. The job continues only if `max_failures` lets the cluster be left behind.
    async fn say_no(&self, concern: Concern) -> Flow {
        self.ledger.record(|job| job.fail_gate(concern)).await?;
        self.ledger.check()
    }

    /// Runs the gate, and then the gate command for the latest wave up to `stage`.
    pub(super) async fn gate_in_full(&self, stage: usize) -> Flow {
        self.gate().await?;
        self.run_command(stage).await.map(drop)
    }

    pub(super) async fn gate_after_wave(&self, stage: usize) -> Flow {
        self.outdate_command().await;
        let is_last = self.ledger.read(|job| stage + 1 == job.stages.len());
        if !(is_last && self.extent == Extent::UntilAllIsSent) {
            self.gate_in_full(stage).await?;
        }
        self.ledger.record(|job| job.pass_gate(stage)).await
    }

    /// Checks health repeatedly until `is_over`. The caller or the next step must still run the gate afterwards.
    pub(super) async fn keep_watch(&self, stage: usize, wait: Wait, is_over: impl Fn() -> bool) -> Flow {
        let (clock, mut vigil) = (self.services.clock, Vigil::new(TO_SETTLE_IN_SOAK));
        let mut command_ran = clock.now();
        self.ledger.record(|job| job.wait_for(Some(wait.clone()))).await?;
        while !is_over() {
            let concern = self.look().await;
            let is_in_doubt = concern.is_some();
            let has_timed_out = vigil.gives_up_on(concern.as_ref(), clock.now());
            if has_timed_out && let Some(concern) = concern {
                self.say_no(concern).await?;
                vigil = Vigil::new(TO_SETTLE_IN_SOAK);
            }
            if clock.now().duration_since(command_ran) >= COMMAND_AGAIN {
                self.outdate_command().await;
                command_ran = clock.now();
            }
            if self.run_command(stage).await? == Passed::AfterWaiting {
                self.ledger.note(|job| job.wait_for(Some(wait.clone())));
            }
            let beats = self.beats_between_looks();
            self.ledger.rest(if is_in_doubt { beats.min(BUSY_BEATS) } else { beats }, &is_over).await?;
        }
        self.outdate_command().await;
        Ok(())
    }

    /// A short soak gets about ten checks. A large fleet is read at no more than about one project per beat.
    fn beats_between_looks(&self) -> u64 {
        self.ledger.read(|job| {
            let projects: BTreeSet<ProjectId> =
                job.watches().into_iter().map(|w| w.cluster.project).collect();
            let usual = match job.pace.soak_seconds {
                0 => BUSY_BEATS,
                seconds => (seconds / 10).clamp(1, SLOWEST_WATCH),
            };
            usual.max(projects.len() as u64)
        })
    }

    pub(super) async fn outdate_command(&self) {
        *self.command_is_fresh.lock().await = false;
    }

    /// Runs the gate command for the latest wave up to `stage`, unless it has just passed.
    pub(super) async fn run_command(&self, stage: usize) -> Flow<Passed> {
        let mut is_fresh = self.command_is_fresh.lock().await;
        let command = self.command.as_ref().filter(|_| !*is_fresh);
        let Some((command, variables)) = command.zip(self.variables(stage)) else {
            return Ok(Passed::AtOnce);
        };
        self.ledger.check()?;
        self.ledger.note(|job| job.wait_for(Some(Wait::Command)));
        if let Err(failure) = command.run(variables).await {
            self.ledger.record(|job| job.fail(Halt::Command(failure))).await?;
            return Err(Stopped);
        }
        *is_fresh = true;
        self.ledger.note(|job| job.wait_for(None));
        Ok(Passed::AfterWaiting)
    }

    /// Returns the gate command's environment variables, or `None` before the first wave.
    fn variables(&self, stage: usize) -> Option<Vec<(&'static str, String)>> {
        self.ledger.read(|job| {
            let wave = job.stages[..=stage].iter().rev().find_map(Stage::wave)?;
            let clusters = wave.clusters().map(|tasks| &tasks[0].resource.cluster);
            let changed = job.watches().into_iter().map(|watch| watch.cluster);
            Some(vec![
                ("FLEETGLASS_ROLLOUT", job.id.to_string()),
                ("FLEETGLASS_WAVE", job.wave_number(stage).to_string()),
                ("FLEETGLASS_CLUSTERS", text::join(clusters.filter(|id| job.watch(id).is_some()), " ")),
                ("FLEETGLASS_CHANGED_CLUSTERS", text::join(changed, " ")),
            ])
        })
    }
}
