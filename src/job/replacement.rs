//! The planner for `replace`: a new pool, a drain where workloads are read, the gate, and then the old pool's deletion.

use super::model::{Approver, Job, JobId, Kind, Member, Pace, Stage, Task, TaskState, Wave};
use super::proposal::{self, Proposal};
use crate::change::{Assignment, Change, Confirmed, Draining, Misuse, Plan, Policy, RequiredData};
use crate::fleet::{ClusterView, ResourceId};

/// What is asked for.
#[derive(Clone, Debug)]
pub struct Substitution {
    pub old: ResourceId,
    /// Without one, it is the old name with a number.
    pub name: Option<String>,
    pub edits: Vec<Assignment>,
}

/// Both halves. If the old pool could never go, it is better to know before the new one exists.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub creation: Plan,
    /// Holding the old pool's autoscaler, and draining it. Empty where workloads are not read.
    pub migration: Vec<Plan>,
    /// Deleting ignores disruption budgets, unless the pool is first set to respect them.
    pub retirement: Plan,
    kind: Kind,
    view: ClusterView,
}

/// How far consent to the first half goes for the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Agreed,
    /// Its risks are accepted, and it waits for an approval.
    AfterApproval,
    /// It will be reviewed on its own.
    Undecided,
}

/// What an unfinished replacement of the same pool means for a new request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    GoesOn,
    /// Nothing of it is left in the cluster, or nothing is left for it to do.
    Obsolete,
    /// It has made a pool other than the one that is asked for now.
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
                migration.extend((plan.is_blocked() || !plan.steps().is_empty()).then_some(plan));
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

    /// All that comes before the deletion.
    pub fn first_half(&self) -> impl Iterator<Item = &Plan> {
        [&self.creation].into_iter().chain(&self.migration)
    }

    /// A busy cluster is waited for when the turn comes.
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

/// Otherwise the autoscaler would give the old pool new nodes, for the very Pods that leave it.
pub(super) fn hold() -> Change {
    Change::Set(vec![Assignment::new("autoscaling", false)])
}

impl Kind {
    /// Empty for a job that makes no pool.
    pub fn new_pool_name(&self) -> &str {
        match self {
            Self::Replacement { new, .. } => new.name(),
            _ => "",
        }
    }
}

impl Job {
    /// The pool that it has yet to finish replacing, at this endpoint.
    pub fn replacing(&self, endpoint: &str) -> Option<&ResourceId> {
        match &self.kind {
            Kind::Replacement { old, .. } if !self.status.is_over() && self.endpoint == endpoint => Some(old),
            _ => None,
        }
    }

    /// The job's steps must be as the journal knows them.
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

    /// Whether the old pool's deletion has been begun, so that there is nothing left to review.
    pub fn is_retiring(&self) -> bool {
        self.waves().skip(1).flat_map(|wave| &wave.tasks).any(|task| task.state == TaskState::Running)
            || self.tasks().last().is_some_and(Task::is_over)
    }

    /// Puts a freshly reviewed retirement in place of what is left of the foreseen one, and approves it.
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
