//! This module decides, just before a step runs, whether it still matches its preview and may start. It does no I/O.

use jiff::Timestamp;

use super::model::{Job, Kind, Task};
use super::proposal::Needless;
use super::replacement::hold;
use super::status::Setback;
use crate::change::{Change, Confirmed, Count, Edit, Guard, Level, Plan, Policy, Risk, Step};
use crate::fleet::maintenance::{Exclusion, Window};
use crate::fleet::{ClusterView, Pool, Problem, Version};
use crate::text;

/// Tells the runner what to do with a step.
pub(super) enum Turn {
    Go(Box<Confirmed>),
    Needless(Needless),
    Wait(Delay),
    Stop(Setback),
}

/// Explains why a step can't start yet.
#[derive(Debug, thiserror::Error)]
pub(super) enum Delay {
    #[error("Waiting: {0}")]
    Busy(String),
    #[error("Waiting: another job is at work on its cluster.")]
    OtherJob,
    #[error("Waiting for its window: {words}.")]
    Window { opens: Option<Timestamp>, words: String },
    /// A read or a request failed with an error that may be transient. If it persists, the job stops with this error.
    #[error("Waiting: {0}")]
    Hitch(Setback),
}

impl Turn {
    pub fn unreadable(problem: &Problem) -> Self {
        Self::after(problem, Setback::OutOfTouch(problem.to_string()))
    }

    fn after(problem: &Problem, setback: Setback) -> Self {
        if problem.is_passing() { Self::Wait(Delay::Hitch(setback)) } else { Self::Stop(setback) }
    }
}

/// Replans one step on a fresh view, and compares the result with what was confirmed.
pub(super) struct Review<'a> {
    pub job: &'a Job,
    pub task: &'a Task,
    pub view: &'a ClusterView,
    pub policy: &'a Policy,
}

impl Review<'_> {
    pub fn turn(&self) -> Turn {
        if self.is_another_cluster() {
            return Turn::Stop(Setback::Replaced);
        }
        if let Some(hindrance) = self.unreadable_workloads().or_else(|| self.hindrance()) {
            return hindrance;
        }
        if let Some(needless) = self.needless() {
            return Turn::Needless(needless);
        }
        if self.needs_offer()
            && let Err(problem) = self.view.offer().fresh("The offered versions")
        {
            return Turn::unreadable(&problem);
        }
        let policy = self.policy.as_confirmed(self.job.reason.as_ref().or(self.policy.reason.as_ref()));
        match Plan::new(&self.task.resource, &self.task.change, self.view, &policy) {
            Ok(plan) => self.judge(plan),
            Err(why) => Turn::Stop(Setback::Blocked(why.to_string())),
        }
    }

    fn unreadable_workloads(&self) -> Option<Turn> {
        let workloads = self.view.workloads()?;
        if !self.task.change.is_inside() {
            let member = self.job.member(&self.view.cluster.id);
            let problem =
                workloads.whole().err().filter(|_| member.sees_workloads && !member.may_be_unreadable)?;
            return Some(Turn::after(&problem, Setback::WorkloadsUnknown(problem.to_string())));
        }
        let problem = match self.job.kind {
            Kind::Restoration { .. } => workloads.fresh_nodes().err(),
            _ => workloads.whole().err(),
        };
        Some(Turn::unreadable(&problem?))
    }

    /// Holds the step up if operations are unreadable or one is running on its resource.
    /// A change through the Kubernetes API doesn't involve GKE, and needn't wait.
    fn hindrance(&self) -> Option<Turn> {
        if self.task.change.is_inside() {
            return None;
        }
        if let Err(problem) = self.view.cluster_operations().fresh("The operations") {
            return Some(Turn::unreadable(&problem));
        }
        let operation = self.view.active_operations().find(|op| op.is_on(&self.task.resource))?;
        Some(Turn::Wait(Delay::Busy(format!("{} is running.", operation.id))))
    }

    fn judge(&self, plan: Plan) -> Turn {
        if let Some(busy) = plan.verdicts().iter().find(|verdict| verdict.guard == Guard::Busy) {
            return Turn::Wait(Delay::Busy(busy.reason.clone()));
        }
        if plan.is_blocked() {
            let blocks = plan.verdicts().iter().filter(|verdict| verdict.level == Level::Block);
            return Turn::Stop(Setback::Blocked(text::join(blocks, " ")));
        }
        let Some(step) = plan.steps().first() else {
            return match self.task.recreates != Some(0) && self.is_half_upgraded() {
                true => Turn::Stop(Setback::HalfDone(self.task.resource.clone())),
                false => Turn::Needless(Needless::AlreadySo),
            };
        };
        if let Some(difference) =
            self.returned_pods().or_else(|| self.difference(step)).or_else(|| self.shrunken_successor())
        {
            return Turn::Stop(difference);
        }
        if let Some(closed) = self.closed_window() {
            return Turn::Wait(closed);
        }
        // A drain never violates a PDB, and its own earlier attempt may have used up the allowed disruptions.
        let of_drain = self.task.is_drain().then(|| Risk::whatever_about(Guard::Budget, &self.task.resource));
        let member = self.job.member(&self.view.cluster.id);
        let may_be_unread =
            (member.skips_workloads || member.may_be_unreadable) && !self.view.sees_workloads();
        let of_unread =
            may_be_unread.then(|| Risk::whatever_about(Guard::WorkloadsUnknown, &self.task.resource));
        let accepted = self.job.accepted.iter().cloned().chain(of_drain).chain(of_unread);
        match plan.confirm_risks(&accepted.collect()) {
            Ok(confirmed) => Turn::Go(confirmed.into()),
            Err(new) => {
                let risks = new.iter().flat_map(|verdict| verdict.risks_on(&self.task.resource)).collect();
                Turn::Stop(Setback::NewRisks { risks, said: text::join(new, " ") })
            }
        }
    }

    fn is_another_cluster(&self) -> bool {
        let reviewed =
            self.job.members.get(&self.view.cluster.id).and_then(|member| member.unique_id.clone());
        reviewed.is_some() && reviewed != self.view.cluster.unique_id()
    }

    fn needs_offer(&self) -> bool {
        matches!(self.task.change, Change::Upgrade(_) | Change::ResumeUpgrade | Change::CopyPool { .. })
    }

    fn pool(&self) -> Option<&Pool> {
        self.view.cluster.pool(self.task.resource.pool.as_ref()?).map(|pool| &**pool)
    }

    fn is_half_upgraded(&self) -> bool {
        self.pool().is_some_and(|pool| self.view.is_half_upgraded(pool))
    }

    fn version(&self) -> Option<Version> {
        match self.task.resource.pool {
            Some(_) => self.pool()?.version,
            None => self.view.cluster.version,
        }
    }

    /// Detects a step that is no longer needed, in the cases where replanning it would fail or do harm.
    fn needless(&self) -> Option<Needless> {
        match &self.task.change {
            Change::CopyPool { name, .. } => {
                (self.task.applied && self.view.cluster.pool(name).is_some()).then_some(Needless::AlreadySo)
            }
            _ if self.job.retires(&self.task.resource) => self.pool().is_none().then_some(Needless::Gone),
            Change::Upgrade(Some(to)) if !self.task.is_downgrade => {
                self.version().filter(|version| to.locate(*version).is_gt()).map(Needless::Ahead)
            }
            Change::RemoveExclusion(name) => {
                (!Exclusion::is_on(&self.view.cluster, name)).then_some(Needless::NoExclusion)
            }
            Change::ResumeUpgrade if self.pool().is_some() && !self.is_half_upgraded() => {
                Some(Needless::AlreadySo)
            }
            _ => None,
        }
    }

    /// Returns an error if the step's before and after values differ from those in the preview.
    fn difference(&self, step: &Step) -> Option<Setback> {
        let shown = self.task.edits.as_ref()?;
        if self.is_on_the_reviewed_way() || self.is_sized_by_autoscaler() || self.task.change.is_inside() {
            return None;
        }
        let unseen = step.edits.iter().find(|edit| !shown.contains(edit))?;
        let reviewed = shown.iter().find(|edit| edit.field == unseen.field);
        let describe = |edit: &Edit| format!("{} → {}", edit.before, edit.after);
        Some(Setback::Differs {
            label: unseen.label.clone(),
            shown: reviewed.map_or("no change".into(), describe),
            found: describe(unseen),
        })
    }

    /// Detects Pods on a drained pool that is about to be deleted. It may have been uncordoned, or gained a node, during the soak.
    fn returned_pods(&self) -> Option<Setback> {
        let was_drained = self.job.tasks().any(|task| task.is_drain() && task.resource == self.task.resource);
        if self.task.change != Change::DeletePool || !was_drained {
            return None;
        }
        let whole = self.view.workloads()?.whole().ok()?;
        let mut pods = whole.evictable(&whole.nodes_of(self.task.resource.name()).collect::<Vec<_>>());
        pods.retain(|pod| !pod.is_terminating);
        (!pods.is_empty())
            .then(|| Setback::PodsReturned { pods: text::some_of(pods.iter().map(|pod| pod.id())) })
    }

    /// Detects a new pool that has shrunk since its creation and has no autoscaler. The old pool's Pods need that capacity.
    fn shrunken_successor(&self) -> Option<Setback> {
        let old = Some(&self.task.resource).filter(|id| self.job.retires(id))?;
        let creation = self.job.tasks().find(|task| task.resource == *old)?;
        let Change::CopyPool { name, count: Some(Count::PerZone(per_zone)), .. } = &creation.change else {
            return None;
        };
        let successor = self.view.cluster.pool(name).filter(|pool| pool.limits().is_none())?;
        let (made, found) = (per_zone.saturating_mul(successor.zone_count()), successor.size.total()?);
        (found < made).then(|| Setback::Shrunk { pool: creation.product(), made, found })
    }

    /// Returns whether the version is within the previewed upgrade. Auto-upgrade or an earlier attempt may have moved it part way.
    fn is_on_the_reviewed_way(&self) -> bool {
        let (Change::Upgrade(Some(to)), Some(from), Some(now)) =
            (&self.task.change, &self.task.from, self.version())
        else {
            return false;
        };
        to.matches(now) || (from.locate(now).is_ge() && to.locate(now).is_lt())
    }

    fn is_sized_by_autoscaler(&self) -> bool {
        let was_held =
            || self.job.tasks().any(|task| task.resource == self.task.resource && task.change == hold());
        self.task.change == Change::DeletePool
            && (self.pool().is_some_and(|pool| pool.limits().is_some()) || was_held())
    }

    fn closed_window(&self) -> Option<Delay> {
        let now = self.view.read_at();
        let window = Window::of(&self.view.cluster, now).filter(|_| self.job.pace.in_window)?;
        let opens = window.next(now);
        opens
            .is_none_or(|start| start > now)
            .then(|| Delay::Window { opens, words: window.next_in_words(now) })
    }
}
