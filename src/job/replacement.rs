//! This module plans `replace`: create a new pool, drain the old one if workloads are read, pass the gate, and delete the old pool.

use super::model::{Approver, Job, JobId, Kind, Member, Pace, Stage, Task, TaskState, Wave};
use super::proposal::{self, Proposal};
use crate::change::{Assignment, Change, Confirmed, Draining, Misuse, Plan, Policy, RequiredData};
use crate::fleet::{ClusterView, ResourceId};

/// Names the pool to replace and the settings that differ in the new pool.
#[derive(Clone, Debug)]
pub struct Substitution {
    pub old: ResourceId,
    /// The new pool's name. The default is the old name with a number.
    pub name: Option<String>,
    pub edits: Vec<Assignment>,
}

/// Holds the plans for a whole replacement. The deletion is planned up front, so that a block shows before the new pool exists.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub creation: Plan,
    /// The plans that turn off the old pool's autoscaler and drain it. Empty if workloads are not read.
    pub migration: Vec<Plan>,
    /// The plan that deletes the old pool. GKE ignores PDBs when deleting, unless the pool is first set to respect them.
    pub retirement: Plan,
    kind: Kind,
    view: ClusterView,
}

/// Says whether confirming a replacement also confirms the deletion of the old pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Agreed,
    /// The deletion's risks are accepted, but it waits for an approval.
    AfterApproval,
    /// The deletion will be reviewed separately.
    Undecided,
}

/// Says how an unfinished replacement of the same pool relates to a new request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    /// The earlier job is the same request, and can be resumed.
    GoesOn,
    /// The earlier job has left nothing in the cluster, or has nothing left to do.
    Obsolete,
    /// The earlier job has created a pool that differs from the one requested now.
    InTheWay,
}

impl Replacement {
    /// The wave that deletes the old pool.
    pub const LAST_WAVE: usize = 2;
    /// The soak after a drain, unless the user gives another.
    pub const DEFAULT_SOAK_SECONDS: u64 = 10 * 60;

    pub fn new(asked: Substitution, view: &ClusterView, policy: &Policy) -> Result<Self, Misuse> {
        let Substitution { old, name, edits } = asked;
        let name = name.unwrap_or_else(|| view.cluster.free_pool_name(old.name()));
        let new = ResourceId { cluster: old.cluster.clone(), pool: Some(name.as_str().into()) };
        let creation =
            Plan::new(&old, &Change::CopyPool { name, count: None, edits: edits.clone() }, view, policy)?;
        let (mut after, mut migration) = (creation.after(view), Vec::new());
        if view.sees_workloads() && !creation.is_blocked() {
            let is_autoscaled = view.cluster.pool(old.name()).is_some_and(|pool| pool.limits().is_some());
            let drain = Change::Drain(Draining { is_migration: true, ..Draining::default() });
            for change in is_autoscaled.then(hold).into_iter().chain([drain]) {
                let plan = Plan::new(&old, &change, &after, policy)?;
                after = plan.after(&after);
                if plan.is_blocked() || !plan.steps().is_empty() {
                    migration.push(plan);
                }
            }
        }
        let retirement = Self::retirement(&old, &after, policy)?;
        Ok(Self {
            creation,
            migration,
            retirement,
            kind: Kind::Replacement { old, new, edits },
            view: view.clone(),
        })
    }

    /// Returns what the view must hold for all of its steps to be judged in full.
    pub fn required_data(&self) -> RequiredData {
        self.first_half().map(Plan::required_data).fold(self.retirement.required_data(), RequiredData::and)
    }

    /// Without a drain no Pod has moved yet, so a soak would show nothing.
    pub fn default_soak_seconds(&self) -> u64 {
        if self.migration.is_empty() { 0 } else { Self::DEFAULT_SOAK_SECONDS }
    }

    /// Returns the plans that run before the old pool is deleted.
    pub fn first_half(&self) -> impl Iterator<Item = &Plan> {
        [&self.creation].into_iter().chain(&self.migration)
    }

    /// Plans the old pool's deletion. Active operations are ignored, because the runner waits for them.
    pub fn retirement(old: &ResourceId, view: &ClusterView, policy: &Policy) -> Result<Plan, Misuse> {
        Plan::new(old, &Change::RetirePool, &view.without_operations(|op| op.is_active()), policy)
    }

    pub fn proposal(&self, deletion: Deletion, soak_seconds: u64) -> Proposal {
        let tasks = |plan| Task::all_of(plan, &self.view);
        let waves = vec![
            Wave { about: "the new pool".into(), tasks: self.first_half().flat_map(tasks).collect() },
            Wave { about: "the old pool".into(), tasks: tasks(&self.retirement) },
        ];
        let pace = Pace { approve_waves: deletion != Deletion::Agreed, soak_seconds, ..Pace::default() };
        let mut verdicts: Vec<_> = self.first_half().flat_map(proposal::verdicts_of).collect();
        if deletion != Deletion::Undecided || self.retirement.is_blocked() {
            verdicts.extend(proposal::verdicts_of(&self.retirement));
        }
        Proposal {
            id: JobId::random(),
            title: format!("Replace {} with {}", self.creation.target().short(), self.kind.new_pool_name()),
            kind: self.kind.clone(),
            reason: self.creation.reason().cloned(),
            stages: proposal::stages(waves, &pace),
            pace,
            verdicts,
            left_out: Vec::new(),
            order: None,
            outlook: Vec::new(),
            notes: Default::default(),
            unread: Vec::new(),
            thaw: None,
            members: [Member::of(&self.view, self.required_data())].into(),
        }
    }
}

/// Returns the change that turns off the old pool's autoscaler, which would otherwise add nodes for the evicted Pods.
pub(super) fn hold() -> Change {
    Change::Set(vec![Assignment::new("autoscaling", false)])
}

impl Kind {
    /// Returns an empty string unless the job is a replacement.
    pub fn new_pool_name(&self) -> &str {
        match self {
            Self::Replacement { new, .. } => new.name(),
            _ => "",
        }
    }
}

impl Job {
    /// Returns the old pool, if this job is an unfinished replacement at this endpoint.
    pub fn replacing(&self, endpoint: &str) -> Option<&ResourceId> {
        match &self.kind {
            Kind::Replacement { old, .. } if !self.status.is_over() && self.endpoint == endpoint => Some(old),
            _ => None,
        }
    }

    /// Compares this job with a new request. Its task states must already be up to date with the journal.
    pub fn as_earlier(&self, asked: &Substitution, view: &ClusterView) -> Earlier {
        let Kind::Replacement { old, new, edits } = &self.kind else { return Earlier::Obsolete };
        let exists = |id: &ResourceId| view.cluster.pool(id.name()).is_some();
        let is_under_way = self.tasks().any(|task| task.state == TaskState::Running);
        let has_deleted = self.tasks().last().is_some_and(|task| task.state == TaskState::Done);
        let has_created = self.tasks().next().is_some_and(|task| task.state != TaskState::Waiting);
        let is_same_cluster =
            self.members.get(&old.cluster).is_some_and(|member| member.unique_id == view.cluster.unique_id());
        let is_same_request = asked.name.as_deref().is_none_or(|name| name == new.name())
            && asked.edits.len() == edits.len()
            && asked.edits.iter().all(|edit| edits.contains(edit));
        if !is_same_cluster || (has_deleted && exists(old)) || !(is_under_way || (has_created && exists(new)))
        {
            Earlier::Obsolete
        } else if is_same_request {
            Earlier::GoesOn
        } else {
            Earlier::InTheWay
        }
    }

    /// Returns whether the old pool's deletion has begun, so that there is nothing left to review.
    pub fn is_retiring(&self) -> bool {
        self.waves().skip(1).flat_map(|wave| &wave.tasks).any(|task| task.state == TaskState::Running)
            || self.tasks().last().is_some_and(Task::is_over)
    }

    /// Approves the old pool's deletion, and replaces its remaining steps with those of the newly confirmed plan.
    pub(super) fn agree_to_retirement(&mut self, confirmed: &Confirmed, view: &ClusterView, by: Approver) {
        let plan = confirmed.plan();
        self.accepted.extend(plan.risks_by_subject());
        if let Some(stage) = self.open_approval() {
            self.stages[stage] = Stage::Approve { given: true, by: Some(by) };
        }
        if self.is_retiring() {
            return;
        }
        if let Some(Stage::Apply(wave)) = self.stages.iter_mut().rfind(|stage| stage.wave().is_some()) {
            wave.tasks.retain(Task::is_over);
            wave.tasks.extend(Task::all_of(plan, view));
        }
    }
}
