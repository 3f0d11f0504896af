//! A job as it is stored. docs/formats.md describes it.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::ops::Index;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::command::GateCommand;
use super::health::{Baseline, Watch};
use super::status::{Halt, Status};
use super::vitals::Vitals;
use crate::change::{Assignment, Change, ChangeId, Edit, Guard, Reason, RequiredData, Risk, Step};
use crate::fleet::cloud::Footprint;
use crate::fleet::workloads::Name;
use crate::fleet::{ClusterId, ResourceId, UniqueId, VersionPrefix};
use crate::poll::cloud::Wants;
use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobId(String);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub(super) version: u32,
    pub id: JobId,
    pub kind: Kind,
    pub title: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub created: Timestamp,
    pub(super) endpoint: String,
    /// Another context has another identity, and may not be read-only where this one is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) context: Option<String>,
    pub pace: Pace,
    pub status: Status,
    pub(super) stages: Vec<Stage>,
    pub(super) members: BTreeMap<ClusterId, Member>,
    pub(super) accepted: BTreeSet<Risk>,
    /// What someone took out of the job. The gate ignores these too.
    #[serde(default)]
    pub(super) skipped: BTreeSet<ResourceId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Rollout,
    #[strum(to_string = "replacement")]
    Replacement {
        old: ResourceId,
        new: ResourceId,
        edits: Vec<Assignment>,
    },
    /// With no nodes, all of the pool's.
    #[strum(to_string = "drain")]
    Drain {
        target: ResourceId,
        nodes: Vec<Name>,
    },
    /// It puts back the old pools of a replacement that was aborted, or that were skipped.
    #[strum(to_string = "restoration")]
    Restoration {
        of: JobId,
        pools: Vec<ResourceId>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    /// Clusters at once. A cluster's own steps always go one by one.
    pub max_parallel: NonZeroUsize,
    pub soak_seconds: u64,
    /// Start steps only inside each cluster's maintenance window.
    pub in_window: bool,
    pub approve_waves: bool,
    /// How many clusters may fail, and be left behind, without stopping the job.
    pub max_failures: usize,
    pub gate_command: Option<GateCommand>,
}

/// What the runner goes through, in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Apply(Wave),
    Gate {
        passed: bool,
    },
    Soak {
        since: Option<Timestamp>,
        over: bool,
    },
    Approve {
        given: bool,
        /// Format 2 did not record it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Approver>,
    },
}

/// Who approved a wave, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approver {
    /// `user@host`.
    pub user: String,
    pub at: Timestamp,
}

impl Approver {
    pub fn this_user(at: Timestamp) -> Self {
        Self { user: crate::change::user_and_host(), at }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wave {
    /// Such as `staging, canary`. Empty if there is nothing to say.
    #[serde(default)]
    pub about: String,
    /// Each cluster's steps are together, and in order.
    pub tasks: Vec<Task>,
}

/// One step, which is one action.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub resource: ResourceId,
    pub(super) change: Change,
    pub title: String,
    /// The before and after that were shown. Format 1 did not keep them.
    pub edits: Option<Vec<Edit>>,
    /// The version that an upgrade was shown to start from.
    pub(super) from: Option<VersionPrefix>,
    pub(super) is_downgrade: bool,
    /// How many nodes it recreates, where that is known.
    pub recreates: Option<u32>,
    pub risks: BTreeSet<Guard>,
    /// What it does to the workloads, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub impact: Option<String>,
    /// The quota that it takes. Only a preview adds that up, so it is not stored.
    #[serde(skip)]
    pub(super) footprint: Footprint,
    /// As it was planned, for a saved plan to show. A stored job plans each step again.
    #[serde(skip)]
    pub(super) planned: Option<Arc<Step>>,
    /// What puts its resource back, once it has begun on a pool that is to be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) inverse: Option<Change>,
    pub state: TaskState,
    /// For people only.
    pub detail: String,
    /// Stored before the executor is called, so that the journal can say what became of it.
    pub attempt: Option<ChangeId>,
    /// Some attempt may have changed the cluster.
    pub(super) applied: bool,
    /// Someone else, such as auto-upgrade, made its change first. The gate watches it all the same.
    #[serde(default)]
    pub(super) overtaken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TaskState {
    Waiting,
    Running,
    Done,
    /// It was not needed when its turn came, or someone took it out.
    Skipped,
    Failed,
}

/// A cluster that the job changes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Member {
    pub unique_id: Option<UniqueId>,
    /// Taken once, before the cluster's first step.
    pub baseline: Option<Baseline>,
    /// Its workloads were read for the review, so each step and the gate need them too.
    pub sees_workloads: bool,
    /// It was confirmed without its workloads, though its steps can hurt Pods, so they are never read.
    pub skips_workloads: bool,
    /// Someone has since accepted that its workloads can't be read, so the job goes on when they can't.
    pub may_be_unreadable: bool,
    /// What its steps were judged on. Only a preview needs that, so it is not stored.
    #[serde(skip)]
    pub required: RequiredData,
    /// Taken with the baseline.
    pub vitals: Option<Vitals>,
    /// It failed, within `max_failures`. It gets no more steps, and the gate ignores it.
    pub left_behind: bool,
}

/// Where a task is in its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub stage: usize,
    pub task: usize,
}

impl JobId {
    pub(super) fn random() -> Self {
        Self(format!("{:08x}", fastrand::u32(..)))
    }

    /// A `rollout` command for this job, in backticks.
    pub fn command(&self, verb: &str) -> String {
        format!("`{}`", text::command_line(["fleetglass", "rollout", verb, &self.0]))
    }

    pub(super) fn file_name(&self) -> String {
        crate::text::file_name(&self.0)
    }
}

impl From<&str> for JobId {
    fn from(typed: &str) -> Self {
        Self(typed.trim().into())
    }
}

impl std::fmt::Display for JobId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            max_parallel: const { NonZeroUsize::MIN.saturating_add(3) },
            soak_seconds: 0,
            in_window: false,
            approve_waves: false,
            max_failures: 0,
            gate_command: None,
        }
    }
}

impl Pace {
    /// The soak between waves, unless the user gives another.
    pub const DEFAULT_SOAK_SECONDS: u64 = 30 * 60;

    pub fn soak(&self) -> SignedDuration {
        SignedDuration::from_secs(self.soak_seconds.try_into().unwrap_or(i64::MAX))
    }
}

impl Stage {
    pub fn wave(&self) -> Option<&Wave> {
        match self {
            Self::Apply(wave) => Some(wave),
            _ => None,
        }
    }

    pub fn tasks(&self) -> &[Task] {
        self.wave().map_or(&[], |wave| &wave.tasks)
    }

    pub fn tasks_mut(&mut self) -> &mut [Task] {
        match self {
            Self::Apply(wave) => &mut wave.tasks,
            _ => &mut [],
        }
    }
}

impl Wave {
    pub fn clusters(&self) -> impl Iterator<Item = &[Task]> {
        self.tasks.chunk_by(|a, b| a.resource.cluster == b.resource.cluster)
    }
}

impl Task {
    pub fn is_over(&self) -> bool {
        matches!(self.state, TaskState::Done | TaskState::Skipped)
    }

    pub(super) fn is_watched(&self) -> bool {
        self.applied || self.overtaken
    }

    /// What its review goes by, if it creates nodes. Quota may have been used up since the preview.
    pub(super) fn wants(&self) -> Option<Wants> {
        let offers = self.change.wants().offers;
        let adds_nodes = offers
            || self.recreates != Some(0)
            || matches!(self.change, Change::CopyPool { .. } | Change::Resize(_));
        adds_nodes.then_some(Wants { offers, ..Wants::default() })
    }

    pub fn is_drain(&self) -> bool {
        matches!(self.change, Change::Drain(_))
    }

    /// Of a replacement's steps, those that change the old pool short of deleting it.
    pub(super) fn is_on_old_pool(&self) -> bool {
        !matches!(self.change, Change::CopyPool { .. } | Change::DeletePool)
    }

    /// What should be running afterwards.
    pub(super) fn product(&self) -> ResourceId {
        match &self.change {
            Change::CopyPool { name, .. } => {
                ResourceId { cluster: self.resource.cluster.clone(), pool: Some(name.as_str().into()) }
            }
            _ => self.resource.clone(),
        }
    }
}

impl Index<Place> for Job {
    type Output = Task;

    fn index(&self, place: Place) -> &Task {
        &self.stages[place.stage].tasks()[place.task]
    }
}

impl Job {
    pub fn waves(&self) -> impl Iterator<Item = &Wave> + Clone {
        self.stages.iter().filter_map(Stage::wave)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> + Clone {
        self.stages.iter().flat_map(Stage::tasks)
    }

    /// Steps that are over, and steps in all.
    pub fn progress(&self) -> (u32, u32) {
        (self.tasks().filter(|task| task.is_over()).count() as u32, self.tasks().count() as u32)
    }

    /// What `skip` can name: the job's resources, and one that only its gate has stopped at.
    pub fn skippable(&self) -> BTreeSet<ResourceId> {
        let stopped_at = self.status.halt().and_then(Halt::resource);
        self.resources().into_iter().chain(stopped_at).collect()
    }

    /// Each cluster, and each pool that has a step.
    pub fn resources(&self) -> BTreeSet<ResourceId> {
        self.tasks().flat_map(|task| [task.resource.cluster.clone().into(), task.resource.clone()]).collect()
    }

    /// The first stage that is not finished.
    pub(super) fn current_stage(&self) -> Option<usize> {
        self.stages.iter().position(|stage| match stage {
            Stage::Apply(wave) => wave.tasks.iter().any(|task| self.is_due(task)),
            Stage::Gate { passed: done }
            | Stage::Soak { over: done, .. }
            | Stage::Approve { given: done, .. } => !done,
        })
    }

    /// Whether there is still something to do about a task.
    pub(super) fn is_due(&self, task: &Task) -> bool {
        task.state == TaskState::Running || !(task.is_over() || self.is_left_behind(&task.resource.cluster))
    }

    /// The number, from 1, of the wave that a stage is or follows.
    pub(super) fn wave_number(&self, stage: usize) -> usize {
        self.stages[..=stage].iter().filter_map(Stage::wave).count()
    }

    /// The approval that can be given now: the next one, once the wave before it is through.
    pub(super) fn open_approval(&self) -> Option<usize> {
        let ahead = self.stages.iter().enumerate().skip(self.current_stage()?);
        let mut before_next_wave = ahead.take_while(|(_, stage)| stage.wave().is_none());
        before_next_wave
            .find(|(_, stage)| matches!(stage, Stage::Approve { given: false, .. }))
            .map(|(at, _)| at)
    }

    /// A job that has failed must be resumed, and pass its gate, before anyone can vouch for it.
    pub fn awaits_approval(&self) -> bool {
        !self.status.is_over() && !matches!(self.status, Status::Failed(_)) && self.open_approval().is_some()
    }

    /// Returns who approved each wave that has been approved, by the wave's number.
    pub fn approvers(&self) -> BTreeMap<usize, &Approver> {
        let approver = |(at, stage)| match stage {
            &Stage::Approve { by: Some(ref by), .. } => Some((self.wave_number(at) + 1, by)),
            _ => None,
        };
        self.stages.iter().enumerate().filter_map(approver).collect()
    }

    /// Whether it makes a new pool in order to delete an old one.
    pub fn replaces_pools(&self) -> bool {
        self.tasks().any(|task| matches!(task.change, Change::CopyPool { .. }))
    }

    pub(super) fn member(&self, cluster: &ClusterId) -> Member {
        self.members.get(cluster).cloned().unwrap_or_default()
    }

    pub(super) fn is_left_behind(&self, cluster: &ClusterId) -> bool {
        self.members.get(cluster).is_some_and(|member| member.left_behind)
    }

    pub fn left_behind(&self) -> impl Iterator<Item = &ClusterId> {
        self.members.iter().filter(|(_, member)| member.left_behind).map(|(id, _)| id)
    }

    pub fn is_skipped(&self, id: &ResourceId) -> bool {
        self.skipped.contains(id) || self.skipped.contains(&id.cluster.clone().into())
    }

    /// Whether the job is out to delete this pool, whose health then doesn't matter.
    pub(super) fn retires(&self, id: &ResourceId) -> bool {
        self.tasks().any(|task| task.change == Change::DeletePool && task.resource == *id)
            || matches!(&self.kind, Kind::Replacement { old, .. } if old == id)
    }

    /// What the gate holds a cluster to. `None` if it is no longer the job's concern.
    pub(super) fn watch(&self, cluster: &ClusterId) -> Option<Watch> {
        let member = self.members.get(cluster)?;
        // A drain, a restoration or a freeze is what people turn to when things are not well.
        let is_ungated = !self.stages.iter().any(|stage| matches!(stage, Stage::Gate { .. }));
        if is_ungated || member.left_behind || self.is_skipped(&cluster.clone().into()) {
            return None;
        }
        let own = self.tasks().filter(|task| task.resource.cluster == *cluster);
        let retired = own.clone().map(|task| &task.resource).filter(|id| self.retires(id));
        let ignored: BTreeSet<ResourceId> = self.skipped.iter().chain(retired).cloned().collect();
        let targets = own.clone().flat_map(|task| [task.resource.clone(), task.product()]).collect();
        let watched = own.filter(|task| task.is_watched());
        let sets_version = |task: &&Task| {
            matches!(task.change, Change::Upgrade(_) | Change::ResumeUpgrade | Change::CopyPool { .. })
        };
        let (upgraded, changed) =
            (watched.clone().filter(sets_version).map(Task::product), watched.map(Task::product));
        Some(Watch {
            cluster: cluster.clone(),
            unique_id: member.unique_id.clone(),
            baseline: member.baseline.clone().unwrap_or_default(),
            changed: changed.filter(|id| !ignored.contains(id)).collect(),
            upgraded: upgraded.collect(),
            vitals: member.sees_workloads.then(|| member.vitals.clone().unwrap_or_default()),
            may_be_unreadable: member.may_be_unreadable,
            targets,
            ignored,
        })
    }

    /// Every cluster changed so far. One whose step is under way is judged when that ends.
    pub(super) fn watches(&self) -> Vec<Watch> {
        let clusters = |is_it: fn(&Task) -> bool| -> BTreeSet<&ClusterId> {
            self.tasks().filter(|task| is_it(task)).map(|task| &task.resource.cluster).collect()
        };
        let mid_step = clusters(|task| task.state == TaskState::Running);
        let watches = clusters(Task::is_watched);
        let watches = watches.difference(&mid_step).filter_map(|id| self.watch(id));
        watches.map(|watch| self.excusing_failed_steps(watch)).collect()
    }

    /// What a failed step left behind is for its next attempt to mend. The rest of its cluster is still watched.
    fn excusing_failed_steps(&self, mut watch: Watch) -> Watch {
        let cluster = watch.cluster.clone();
        let own = self.tasks().filter(|task| task.resource.cluster == cluster);
        for task in own.filter(|task| task.state == TaskState::Failed && task.applied) {
            watch.ignored.extend([task.product(), cluster.clone().into()]);
        }
        watch.changed.retain(|id| !watch.ignored.contains(id));
        watch
    }
}
