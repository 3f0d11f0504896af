//! This module plans one cluster's steps to a goal. Each step is planned on the state that the earlier steps will leave.

use super::{Goal, Selection};
use crate::change::{Assignment, Change, Guard, Misuse, Plan, Policy, RequiredData, Verdict, WorkloadNeed};
use crate::fleet::maintenance::Exclusion;
use crate::fleet::{
    Cluster, ClusterView, MAX_SKEW, Minor, Pool, Port, Problem, ResourceId, Size, Version, VersionPrefix,
    catalogue,
};
use crate::job::model::Task;
use crate::job::proposal::{self, LeftOut, Needless};
use crate::job::{Replacement, Substitution};

/// Accumulates one cluster's steps, verdicts and estimates for a rollout.
pub struct Path<'a> {
    pub start: &'a ClusterView,
    pub tasks: Vec<Task>,
    /// The steps that delete the pools which `tasks` replace.
    pub deletions: Vec<Task>,
    pub verdicts: Vec<(ResourceId, Verdict)>,
    /// Each plan's change in monthly cost, if prices were requested. `None` means unknown.
    pub cost_changes: Vec<Option<f64>>,
    /// Why the quota that some step needs isn't known.
    pub quota_problem: Option<Problem>,
    /// How many plans permanently remove nodes from a pool.
    pub shrinks: usize,
    /// The data needed to check the plans.
    pub required: RequiredData,
    /// The plans' notes that the preview must show.
    pub notes: Vec<String>,
    /// The reason that the cluster gets no step, where "it is already so" would mislead.
    excuse: Option<Misuse>,
    /// The cluster as the tasks so far will leave it.
    view: ClusterView,
    selected: Vec<&'a ResourceId>,
    may_widen: bool,
    policy: &'a Policy,
}

/// Says whether planning can continue after the steps that were just added.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Open,
    Blocked,
}

fn autoscales(view: &ClusterView, id: &ResourceId) -> bool {
    id.pool.as_ref().and_then(|name| view.cluster.pool(name)).is_some_and(|pool| pool.limits().is_some())
}

impl<'a> Path<'a> {
    pub fn to(
        goal: &Goal,
        selection: &'a Selection,
        start: &'a ClusterView,
        policy: &'a Policy,
    ) -> Result<Self, Misuse> {
        let mut path = Self {
            start,
            tasks: Vec::new(),
            deletions: Vec::new(),
            verdicts: Vec::new(),
            cost_changes: Vec::new(),
            quota_problem: None,
            shrinks: 0,
            required: RequiredData::workloads(if goal.is_inside() {
                WorkloadNeed::ToPlan
            } else {
                WorkloadNeed::None
            }),
            notes: Vec::new(),
            excuse: None,
            // Active operations are ignored, because the runner waits for them.
            view: start.without_operations(|operation| operation.is_active()),
            selected: selection.resources.iter().filter(|id| id.cluster == start.cluster.id).collect(),
            may_widen: selection.may_widen,
            policy,
        };
        let own: Vec<_> = path.selected.iter().copied().filter(|id| !path.is_autopilots(id)).collect();
        match goal {
            Goal::Upgrade(to) => path.upgrade(to.as_ref())?,
            Goal::Apply(Change::RemoveExclusion(name)) if !Exclusion::is_on(&start.cluster, name) => {}
            // Exclusions are set on the cluster, even if only a pool was selected.
            Goal::Apply(change) if goal.is_about_exclusions() => drop(path.add(&path.cluster_id(), change)?),
            Goal::Apply(change @ (Change::DeletePool | Change::Drain(_))) => path.empty_all(own, change)?,
            Goal::Apply(change) if goal.closes_port() => {
                for id in own {
                    match id.pool {
                        Some(_) => drop(path.add(id, change)?),
                        None => path.close_port(id)?,
                    }
                }
                path.note_open_default();
            }
            Goal::Limits(limits) => {
                for id in own.into_iter().filter(|id| autoscales(start, id)) {
                    path.add(id, &Change::Set(limits.clone()))?;
                }
            }
            Goal::Apply(change) => {
                // A setting on the wrong kind of resource is planned anyway, so that the plan reports the mistake.
                let is_meant = |id: &&ResourceId| matches!(change, Change::Set(_)) || goal.applies_to(id);
                for id in own.into_iter().filter(is_meant) {
                    path.add(id, change)?;
                }
            }
            Goal::Restore(ways) => {
                for (id, way) in own.into_iter().filter_map(|id| Some((id, ways.get(id)?))) {
                    for change in way.changes() {
                        path.add(id, &change)?;
                    }
                }
            }
            Goal::Replace(edits) => path.replace_all(own, edits)?,
        }
        Ok(path)
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.verdicts.is_empty()
    }

    /// Returns the selected resources that get no step. A pool's step also counts for its cluster.
    pub fn left_out(&self, goal: &Goal) -> Vec<LeftOut> {
        let touched =
            || self.tasks.iter().map(|task| &task.resource).chain(self.verdicts.iter().map(|(id, _)| id));
        let is_touched = |id: &ResourceId| {
            touched().any(|other| other == id || id.pool.is_none() || goal.is_about_exclusions())
        };
        let why = |id: &ResourceId| match (goal, self.version_at_start(id)) {
            (Goal::Apply(Change::RemoveExclusion(_)), _) => Needless::NoExclusion,
            _ if goal.is_about_exclusions() => Needless::AlreadySo,
            _ if self.is_autopilots(id) => Needless::Autopilot,
            (Goal::Apply(_) | Goal::Replace(_) | Goal::Limits(_), _) if !goal.applies_to(id) => {
                Needless::OtherKind
            }
            (Goal::Limits(_), _) if !autoscales(self.start, id) => Needless::FixedSize,
            (Goal::Upgrade(Some(to)), Some(version)) if to.locate(version).is_gt() => {
                Needless::Ahead(version)
            }
            _ => Needless::AlreadySo,
        };
        let stuck = |id: &ResourceId| match goal {
            Goal::Restore(ways) => ways.get(id).filter(|way| !way.stuck.is_empty()),
            _ => None,
        };
        let left_out = |id: &&ResourceId| {
            let why = match (stuck(id), &self.excuse) {
                (Some(way), _) => Needless::NoWayBack(crate::text::join(&way.stuck, ", ")),
                (_, Some(excuse)) if id.pool.is_none() => Needless::Senseless(excuse.clone()),
                _ if is_touched(id) => return None,
                _ => why(id),
            };
            Some(LeftOut { resource: (*id).clone(), why })
        };
        self.selected.iter().filter_map(left_out).collect()
    }

    fn version_at_start(&self, id: &ResourceId) -> Option<Version> {
        match &id.pool {
            Some(name) => self.start.cluster.pool(name)?.version,
            None => self.start.cluster.version,
        }
    }

    fn is_autopilots(&self, id: &ResourceId) -> bool {
        let pool = id.pool.as_ref().and_then(|name| self.start.cluster.pool(name));
        pool.is_some_and(|pool| pool.size == Size::Managed)
    }

    fn cluster_id(&self) -> ResourceId {
        self.view.cluster.id.clone().into()
    }

    fn selects_cluster(&self) -> bool {
        self.selected.contains(&&self.cluster_id())
    }

    /// Returns whether a pool is selected. Selecting a cluster without any of its pools selects them all.
    fn selects(&self, pool: &Pool) -> bool {
        self.selected == [&self.cluster_id()] || self.selected.contains(&&pool.id.clone().into())
    }

    fn take_note_of(&mut self, plan: &Plan) {
        self.verdicts.extend(proposal::verdicts_of(plan));
        self.required = self.required.and(plan.required_data());
        let is_for_all = |verdict: &&Verdict| {
            matches!(
                verdict.guard,
                Guard::WorkloadsUnchecked | Guard::UnmatchedProtection | Guard::BelowMinimum
            )
        };
        self.notes.extend(plan.verdicts().iter().filter(is_for_all).map(Verdict::to_string));
        self.cost_changes
            .extend(plan.cost().map(|cost| cost.as_ref().ok().map(|cost| cost.after - cost.before)));
        let problem = plan.room().and_then(|room| room.quota.clone()?.err());
        self.quota_problem = self.quota_problem.take().or(problem);
    }

    fn add(&mut self, resource: &ResourceId, change: &Change) -> Result<Way, Misuse> {
        let plan = Plan::new(resource, change, &self.view, self.policy)?;
        self.tasks.extend(Task::all_of(&plan, &self.view));
        self.take_note_of(&plan);
        self.shrinks +=
            usize::from(plan.impact().is_some() && plan.steps().iter().all(|step| !step.replaces_nodes()));
        self.view = plan.after(&self.view);
        if matches!(change, Change::Upgrade(_)) {
            // An upgrade that stopped part way is finished by this one.
            self.view = self.view.without_operations(|operation| operation.is_on(resource));
        }
        Ok(if plan.is_blocked() { Way::Blocked } else { Way::Open })
    }

    /// Closes the port for a cluster's future pools. If that is already so, records the open pools that are not selected.
    fn close_port(&mut self, id: &ResourceId) -> Result<(), Misuse> {
        match self.add(id, &Change::ClosePort) {
            Err(Misuse::PortStillOpen { mut pools }) => {
                pools.retain(|(name, _)| self.selected.iter().all(|id| id.pool.as_ref() != Some(name)));
                self.excuse = (!pools.is_empty()).then_some(Misuse::PortStillOpen { pools });
                Ok(())
            }
            added => added.map(drop),
        }
    }

    /// Adds a note if the cluster's default stays open, because its next pool would have the port open again.
    fn note_open_default(&mut self) {
        let cluster = &self.view.cluster;
        if !cluster.is_autopilot() && Port::at(&cluster.document, catalogue::DEFAULT_PORT) != Port::Closed {
            let note = "The port is not closed for future pools of the clusters that are not selected themselves. \
                        `fleetglass rollout close-port` closes it everywhere.";
            self.notes.push(note.into());
        }
    }

    /// Drains or deletes each pool. Each is planned without the others, since its Pods can't be rescheduled there.
    fn empty_all(&mut self, mut selected: Vec<&ResourceId>, change: &Change) -> Result<(), Misuse> {
        selected.retain(|id| id.pool.is_some());
        let whole = self.view.clone();
        for id in &selected {
            let others: Vec<&str> =
                selected.iter().filter(|other| *other != id).map(|other| other.name()).collect();
            self.view = whole.without_pools(&others);
            self.add(id, change)?;
        }
        Ok(())
    }

    fn replace_all(&mut self, selected: Vec<&ResourceId>, edits: &[Assignment]) -> Result<(), Misuse> {
        let mut retiring = Vec::new();
        for id in selected.into_iter().filter(|id| id.pool.is_some()) {
            let in_place = Plan::new(id, &Change::Set(edits.to_vec()), &self.view, self.policy)?;
            if !in_place.steps().is_empty() || in_place.is_blocked() {
                retiring.push(id);
            }
        }
        retiring.iter().try_for_each(|old| self.replace(old, &retiring, edits))
    }

    /// Plans one replacement without the other `retiring` pools, since its Pods can't be rescheduled there.
    fn replace(
        &mut self,
        old: &ResourceId,
        retiring: &[&ResourceId],
        edits: &[Assignment],
    ) -> Result<(), Misuse> {
        let others: Vec<&str> = retiring.iter().filter(|id| **id != old).map(|id| id.name()).collect();
        let view = self.view.without_pools(&others);
        let name = self.view.cluster.free_pool_name(old.name());
        let asked = Substitution { old: old.clone(), name: Some(name.clone()), edits: edits.to_vec() };
        let replacement = Replacement::new(asked, &view, self.policy)?;
        self.deletions.extend(Task::all_of(&replacement.retirement, &view));
        self.take_note_of(&replacement.retirement);
        for plan in replacement.first_half() {
            self.tasks.extend(Task::all_of(plan, &view));
            self.take_note_of(plan);
        }
        let mut cluster = Cluster::clone(&self.view.cluster);
        cluster.pools.extend(replacement.creation.after(&view).cluster.pool(&name).cloned());
        self.view = self.view.with_cluster(cluster.into());
        Ok(())
    }

    fn upgrade_pools(
        &mut self,
        to: &VersionPrefix,
        is_wanted: impl Fn(&Self, &Pool) -> bool,
    ) -> Result<Way, Misuse> {
        let cluster = self.view.cluster.clone();
        let mut way = Way::Open;
        for pool in cluster.pools.iter().filter(|_| !cluster.is_autopilot()) {
            if is_wanted(self, pool)
                && self.add(&pool.id.clone().into(), &Change::Upgrade(Some(to.clone())))? == Way::Blocked
            {
                way = Way::Blocked;
            }
        }
        Ok(way)
    }

    fn upgrade(&mut self, to: Option<&VersionPrefix>) -> Result<(), Misuse> {
        if let Some(goal) = self.control_plane_goal(to)
            && self.raise_control_plane(&goal)? == Way::Blocked
        {
            return Ok(());
        }
        let Some(control_plane) = self.view.cluster.version else {
            // The guards say why nothing can be planned.
            return self.add(&self.cluster_id(), &Change::Upgrade(None)).map(drop);
        };
        let goal = to.filter(|to| !to.matches(control_plane)).cloned().unwrap_or(control_plane.into());
        let falls_short = |path: &Self, pool: &Pool| match pool.version {
            Some(version) if goal.matches(version) => path.view.is_half_upgraded(pool),
            Some(version) => goal.locate(version).is_lt(),
            None => true,
        };
        self.upgrade_pools(&goal, |path, pool| path.selects(pool) && falls_short(path, pool)).map(drop)
    }

    fn control_plane_goal(&self, to: Option<&VersionPrefix>) -> Option<VersionPrefix> {
        match to {
            Some(to) => (self.may_widen || self.selects_cluster()).then(|| to.clone()),
            None if self.selects_cluster() => {
                self.view.offer().latest()?.channel_target(&self.view.cluster).map(VersionPrefix::from)
            }
            None => None,
        }
    }

    /// Upgrades the control plane one minor at a time, first upgrading any pools that would exceed the version skew limit.
    fn raise_control_plane(&mut self, goal: &VersionPrefix) -> Result<Way, Misuse> {
        while let Some(current) = self.view.cluster.version.filter(|current| goal.locate(*current).is_lt()) {
            let next = goal.minor().min(current.minor().next());
            let goes_first = |path: &Self, pool: &Pool| {
                (path.may_widen || path.selects(pool)) && path.is_in_the_way(pool, current.minor(), next)
            };
            let hop = if next == goal.minor() { goal.clone() } else { next.into() };
            if self.upgrade_pools(&current.into(), goes_first)? == Way::Blocked
                || self.add(&self.cluster_id(), &Change::Upgrade(Some(hop)))? == Way::Blocked
                || self.view.cluster.version == Some(current)
            {
                return Ok(Way::Blocked);
            }
        }
        Ok(Way::Open)
    }

    fn is_in_the_way(&self, pool: &Pool, current: Minor, next: Minor) -> bool {
        pool.version.is_some_and(|version| version.minor().behind(next) > MAX_SKEW)
            || (next > current && self.view.is_half_upgraded(pool))
    }
}
