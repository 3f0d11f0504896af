//! This module turns a change into a plan: it drafts the steps against a fresh view of the cluster, and runs the guards on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::draft::{self, Stop, Subject};
use super::step::Effect;
use super::{
    Change, Cost, Guard, Level, Misuse, Policy, Reason, RequiredData, Risk, Room, Step, Undoing, Verdict,
    WorkloadNeed, guards, preflight,
};
use crate::drift::Amendment;
use crate::fleet::cloud::{Cloud, NoPrice};
use crate::fleet::workloads::{Impact, Name};
use crate::fleet::{ClusterView, ResourceId, UniqueId, catalogue};

/// A `Plan` holds the steps that would carry out a change, and the guards' verdicts on them.
#[derive(Clone, Debug)]
pub struct Plan {
    target: ResourceId,
    pub(super) unique_id: Option<UniqueId>,
    undoing: Option<Box<Undoing>>,
    /// The nodes that an undo leaves cordoned, because someone else has cordoned or drained them since.
    others_cordons: Vec<Name>,
    reason: Option<Reason>,
    saw_workloads: bool,
    required: RequiredData,
    is_inside: bool,
    steps: Vec<Step>,
    verdicts: Vec<Verdict>,
    amendment: Option<Box<Amendment>>,
    room: Option<Room>,
    cost: Option<Result<Cost, NoPrice>>,
    /// The optional cloud data that the plan was made with. The recheck before sending reuses it.
    pub(super) cloud: Arc<Cloud>,
}

/// Proves that a plan has no block and that all its risks were accepted. Only `Plan::confirm` and `Plan::confirm_risks` create one.
#[derive(Debug)]
pub struct Confirmed(Plan);

impl Plan {
    /// Returns an error if the change makes no sense as asked. A change that is merely unsafe gives a blocked plan.
    pub fn new(
        target: &ResourceId,
        change: &Change,
        view: &ClusterView,
        policy: &Policy,
    ) -> Result<Self, Misuse> {
        if let Change::Undo { undoing, inverse } = change {
            return Self::undo(target, undoing, inverse, view, policy);
        }
        let mut plan = Self {
            target: target.clone(),
            unique_id: view.cluster.unique_id(),
            undoing: None,
            others_cordons: Vec::new(),
            reason: policy.reason.clone(),
            saw_workloads: view.sees_workloads(),
            required: RequiredData::workloads(if change.is_inside() {
                WorkloadNeed::ToPlan
            } else {
                WorkloadNeed::None
            }),
            is_inside: change.is_inside(),
            steps: Vec::new(),
            verdicts: Vec::new(),
            amendment: None,
            room: None,
            cost: None,
            cloud: view.project.cloud.clone(),
        };
        plan.verdicts.extend(guards::read_only(policy));
        plan.verdicts.extend(policy.boundary.objection(&target.cluster.project));
        match plan.add_steps(change, view.clone(), policy) {
            Err(Stop::Usage(misuse)) => return Err(misuse),
            Err(Stop::Blocked(verdict)) => plan.verdicts.push(verdict),
            Ok(()) => plan.cost = Cost::of(target, view, &plan.steps),
        }
        plan.verdicts.sort_by_key(|verdict| (verdict.level, verdict.guard, verdict.about.clone()));
        plan.verdicts.dedup();
        Ok(plan)
    }

    fn undo(
        target: &ResourceId,
        undoing: &Undoing,
        inverse: &Change,
        view: &ClusterView,
        policy: &Policy,
    ) -> Result<Self, Misuse> {
        let mut plan = match inverse {
            Change::Release(nodes) => Self {
                others_cordons: undoing.cordons.others(nodes, view),
                ..Self::new(target, &Change::Release(undoing.cordons.own(nodes, view)), view, policy)?
            },
            _ => Self::new(target, inverse, view, policy)?,
        };
        // GKE reports a new setting before it recreates the nodes, so retrying a failed undo may only need to resume the recreation.
        let pool = target.pool.as_ref().and_then(|name| view.cluster.pool(name));
        let is_half_done = pool.is_some_and(|pool| view.is_half_upgraded(pool));
        if undoing.is_retry && is_half_done && plan.steps.is_empty() && !plan.is_blocked() {
            plan = Self::new(target, &Change::ResumeUpgrade, view, policy)?;
        }
        plan.verdicts.retain(|verdict| !verdict.guard.is_about_a_list());
        let id = &undoing.of;
        plan.undoing = Some(undoing.clone().into());
        for step in &mut plan.steps {
            step.title = format!("Undo {id}: {}", step.title);
        }
        if let Some(unmet) = undoing.disturbance(view).filter(|_| !plan.steps.is_empty()) {
            let reason = format!("It is no longer as change {id} left it: {unmet}.");
            plan.verdicts.insert(0, Guard::Changed.says(reason, "Make the change that you want directly."));
        }
        Ok(plan)
    }

    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    pub fn undoes(&self) -> Option<&super::ChangeId> {
        self.undoing().map(|undoing| &undoing.of)
    }

    pub fn undoing(&self) -> Option<&Undoing> {
        self.undoing.as_deref()
    }

    /// Returns the nodes that an undo leaves cordoned, because someone else has cordoned or drained them since.
    pub fn others_cordons(&self) -> &[Name] {
        &self.others_cordons
    }

    /// Plans each step against the cluster as the earlier steps will leave it.
    fn add_steps(&mut self, change: &Change, mut view: ClusterView, policy: &Policy) -> Result<(), Stop> {
        if let Some(stop) = guards::autopilot(&Subject::new(&self.target, &view)?, change) {
            return Err(stop);
        }
        let (began, start) = (std::time::Instant::now(), view.cluster.clone());
        for part in draft::split(&Subject::new(&self.target, &view)?, change)? {
            let subject = Subject::new(&self.target, &view)?;
            let Some(mut step) = draft::step(&subject, &part)? else { continue };
            step.required = preflight::required_data(&subject, &step);
            self.required = self.required.and(step.required);
            preflight::assess(&subject, &mut step);
            self.room = Room::assess(self.room.take(), &subject, &mut step);
            self.verdicts.extend(guards::judge(&subject, &step, policy));
            view = step.leave(&view);
            self.steps.push(step);
        }
        self.verdicts.extend(self.room.iter().flat_map(Room::verdicts));
        if matches!(change, Change::RemoveNodes(_)) && !self.risks().contains(&Guard::BigShrink) {
            self.verdicts.extend(guards::big_removal(&self.target, &start, &view.cluster));
        }
        if self.risks().contains(&Guard::Owned) {
            self.amendment = guards::amendment(&self.target, [&start, &view.cluster], policy).map(Box::new);
        }
        tracing::debug!(micros = began.elapsed().as_micros(), "planned");
        Ok(())
    }

    /// Returns the view as it will be once every step has run.
    pub fn after(&self, view: &ClusterView) -> ClusterView {
        self.steps.iter().fold(view.clone(), |view, step| step.leave(&view))
    }

    /// Returns the data that the view must hold for all guards to run.
    pub fn required_data(&self) -> RequiredData {
        self.required
    }

    /// Returns true if the plan resizes a pool, and so can show the pool's load if the workloads are read.
    pub fn is_resize(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.effect, Effect::Resize { .. }))
    }

    /// Returns true if quotas, machine types, prices or insights could add anything to the plan.
    pub fn would_use_cloud(&self) -> bool {
        let has_no_bearing = |step: &Step| {
            use Effect::*;
            matches!(
                step.effect,
                InPlace | Management | Cancel(_) | EndSoak | Cordon | Drain(_) | Budget { .. }
            ) && step.edits.iter().all(|edit| edit.field != catalogue::CHANNEL)
        };
        !self.steps.iter().all(has_no_bearing)
    }

    /// Returns the matching edit to the Terraform code or manifest that owns the target.
    pub fn amendment(&self) -> Option<&Amendment> {
        self.amendment.as_deref()
    }

    /// Returns the quota and Pod addresses needed, or `None` if the plan adds no node.
    pub fn room(&self) -> Option<&Room> {
        self.room.as_ref()
    }

    /// Returns `None` if prices were not requested.
    pub fn cost(&self) -> Option<&Result<Cost, NoPrice>> {
        self.cost.as_ref()
    }

    pub fn is_inside(&self) -> bool {
        self.is_inside
    }

    /// Returns the workload impact of the last step that removes nodes.
    pub fn impact(&self) -> Option<&Impact> {
        self.steps.iter().rev().find_map(|step| step.impact.as_deref())
    }

    /// Returns true if the step must be checked against the workloads again just before it is sent.
    pub(super) fn relies_on_workloads(&self, step: &Step) -> bool {
        step.change.is_inside() || (self.saw_workloads && step.required.needs_workloads())
    }

    pub fn target(&self) -> &ResourceId {
        &self.target
    }

    /// Returns no steps if nothing needs to change, or if the change was blocked before a step was drafted.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Returns blocks first, then risks, then notes.
    pub fn verdicts(&self) -> &[Verdict] {
        &self.verdicts
    }

    pub fn is_blocked(&self) -> bool {
        self.verdicts.iter().any(|verdict| verdict.level == Level::Block)
    }

    pub fn risks(&self) -> BTreeSet<Guard> {
        self.verdicts
            .iter()
            .filter(|verdict| verdict.level == Level::Risk)
            .map(|verdict| verdict.guard)
            .collect()
    }

    pub fn risks_by_subject(&self) -> BTreeSet<Risk> {
        let risks = self.verdicts.iter().filter(|verdict| verdict.level == Level::Risk);
        risks.flat_map(|verdict| verdict.risks_on(&self.target)).collect()
    }

    /// Returns the blocks, and the risks that are not accepted.
    fn unless(&self, is_accepted: impl Fn(&Verdict) -> bool) -> Vec<Verdict> {
        let objects = |verdict: &&Verdict| match verdict.level {
            Level::Block => true,
            Level::Risk => !is_accepted(verdict),
            Level::Note => false,
        };
        self.verdicts.iter().filter(objects).cloned().collect()
    }

    /// Returns the blocks and unaccepted risks. Accepting a guard covers all its risks, since the user is looking at this plan.
    pub fn objections(&self, accepted: &BTreeSet<Guard>) -> Vec<Verdict> {
        self.unless(|verdict| accepted.contains(&verdict.guard))
    }

    /// Like `objections`, but for consent that was given to an earlier plan, which covers only the same risks.
    pub(super) fn objections_beyond(&self, accepted: &BTreeSet<Risk>) -> Vec<Verdict> {
        self.unless(|verdict| verdict.risks_on(&self.target).iter().all(|risk| risk.is_among(accepted)))
    }

    pub fn confirm(self, accepted: &BTreeSet<Guard>) -> Result<Confirmed, Vec<Verdict>> {
        let objections = self.objections(accepted);
        if objections.is_empty() { Ok(Confirmed(self)) } else { Err(objections) }
    }

    pub fn confirm_risks(self, accepted: &BTreeSet<Risk>) -> Result<Confirmed, Vec<Verdict>> {
        let objections = self.objections_beyond(accepted);
        if objections.is_empty() { Ok(Confirmed(self)) } else { Err(objections) }
    }
}

impl Confirmed {
    pub fn plan(&self) -> &Plan {
        &self.0
    }
}
