//! A change worked out against a fresh view, and judged.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::draft::{self, Stop, Subject};
use super::step::Effect;
use super::{
    Change, Cost, Guard, Level, Misuse, Policy, Reason, Risk, Room, Step, Undoing, Verdict, guards, preflight,
};
use crate::drift::Amendment;
use crate::fleet::cloud::{Cloud, NoPrice};
use crate::fleet::workloads::Impact;
use crate::fleet::{ClusterView, ResourceId, UniqueId, catalogue};

#[derive(Clone, Debug)]
pub struct Plan {
    target: ResourceId,
    pub(super) unique_id: Option<UniqueId>,
    pub(super) undoes: Option<super::ChangeId>,
    reason: Option<Reason>,
    saw_workloads: bool,
    takes_nodes: bool,
    is_inside: bool,
    steps: Vec<Step>,
    verdicts: Vec<Verdict>,
    amendment: Option<Box<Amendment>>,
    room: Option<Room>,
    cost: Option<Result<Cost, NoPrice>>,
    /// What it was told by the optional sources. The last look before sending goes by the same.
    pub(super) cloud: Arc<Cloud>,
}

/// A plan with no block, whose every risk someone has accepted. There is no other way to get one.
#[derive(Debug)]
pub struct Confirmed(Plan);

impl Plan {
    /// An error means that the change makes no sense as asked. One that is merely unsafe gives a blocked plan.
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
            undoes: None,
            reason: policy.reason.clone(),
            saw_workloads: view.sees_workloads(),
            takes_nodes: false,
            is_inside: change.is_inside(),
            steps: Vec::new(),
            verdicts: Vec::new(),
            amendment: None,
            room: None,
            cost: None,
            cloud: view.project.cloud.clone(),
        };
        plan.verdicts.extend(guards::read_only(policy));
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
        let mut plan = Self::new(target, inverse, view, policy)?;
        // A setting reads as changed from the start, so a failed undo of one leaves only nodes to recreate.
        let pool = target.pool.as_ref().and_then(|name| view.cluster.pool(name));
        let is_half_done = pool.is_some_and(|pool| view.is_half_upgraded(pool));
        if undoing.is_retry && is_half_done && plan.steps.is_empty() && !plan.is_blocked() {
            plan = Self::new(target, &Change::ResumeUpgrade, view, policy)?;
        }
        let id = &undoing.of;
        plan.undoes = Some(id.clone());
        for step in &mut plan.steps {
            step.title = format!("Undo {id}: {}", step.title);
        }
        if let Some(unmet) = undoing.disturbance(&view.cluster).filter(|_| !plan.steps.is_empty()) {
            let reason = format!("It is no longer as change {id} left it: {unmet}.");
            plan.verdicts.insert(0, Guard::Changed.says(reason, "Make the change that you want directly."));
        }
        Ok(plan)
    }

    pub fn reason(&self) -> Option<&Reason> {
        self.reason.as_ref()
    }

    pub fn undoes(&self) -> Option<&super::ChangeId> {
        self.undoes.as_ref()
    }

    /// Each step is planned on the cluster as the steps before it will leave it.
    fn add_steps(&mut self, change: &Change, mut view: ClusterView, policy: &Policy) -> Result<(), Stop> {
        guards::autopilot(&Subject::new(&self.target, &view)?, change).map_or(Ok(()), Err)?;
        let (began, start) = (std::time::Instant::now(), view.cluster.clone());
        for part in draft::split(&Subject::new(&self.target, &view)?, change)? {
            let subject = Subject::new(&self.target, &view)?;
            let Some(mut step) = draft::step(&subject, &part)? else { continue };
            self.takes_nodes |= preflight::takes_nodes(&subject, &step);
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

    /// The view as this plan will leave them.
    pub fn after(&self, view: &ClusterView) -> ClusterView {
        self.steps.iter().fold(view.clone(), |view, step| step.leave(&view))
    }

    /// Whether the plan would say more on a view that has workloads.
    pub fn would_use_workloads(&self) -> bool {
        self.takes_nodes
            || self.is_inside
            || self.steps.iter().any(|step| matches!(step.effect, Effect::Resize { .. }))
    }

    /// Whether it would say more with quotas, machine types, prices or insights.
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

    /// What to change in the Terraform code or the manifest that owns its target.
    pub fn amendment(&self) -> Option<&Amendment> {
        self.amendment.as_deref()
    }

    /// `None` if it adds no node.
    pub fn room(&self) -> Option<&Room> {
        self.room.as_ref()
    }

    /// `None` if nobody asked for the prices.
    pub fn cost(&self) -> Option<&Result<Cost, NoPrice>> {
        self.cost.as_ref()
    }

    pub fn is_inside(&self) -> bool {
        self.is_inside
    }

    /// That of its last step that takes nodes away.
    pub fn impact(&self) -> Option<&Impact> {
        self.steps.iter().rev().find_map(|step| step.impact.as_deref())
    }

    /// Whether a step must be checked against the workloads again, just before it is sent.
    pub(super) fn relies_on_workloads(&self, step: &Step) -> bool {
        step.change.is_inside() || (self.saw_workloads && self.takes_nodes)
    }

    pub fn target(&self) -> &ResourceId {
        &self.target
    }

    /// Empty when things are already as asked, or when a block left nothing to show.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Blocks first, then risks, then notes.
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
        risks.map(|verdict| verdict.risk_on(&self.target)).collect()
    }

    /// The blocks, and the risks that are not accepted.
    fn unless(&self, is_accepted: impl Fn(&Verdict) -> bool) -> Vec<Verdict> {
        let objects = |verdict: &&Verdict| match verdict.level {
            Level::Block => true,
            Level::Risk => !is_accepted(verdict),
            Level::Note => false,
        };
        self.verdicts.iter().filter(objects).cloned().collect()
    }

    /// For someone who is looking at this plan, a guard's name says which risks are meant.
    pub fn objections(&self, accepted: &BTreeSet<Guard>) -> Vec<Verdict> {
        self.unless(|verdict| accepted.contains(&verdict.guard))
    }

    /// For consent that was given earlier, to another plan.
    pub(super) fn objections_beyond(&self, accepted: &BTreeSet<Risk>) -> Vec<Verdict> {
        self.unless(|verdict| verdict.risk_on(&self.target).is_among(accepted))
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
