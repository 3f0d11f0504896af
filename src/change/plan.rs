//! A change worked out against fresh facts, and judged.

use std::collections::BTreeSet;

use super::draft::{self, Stop, Subject};
use super::{Change, Facts, Guard, Level, Policy, Step, Undoing, Verdict, guards};
use crate::fleet::ResourceId;

#[derive(Clone, Debug)]
pub struct Plan {
    target: ResourceId,
    /// GKE's own id of the cluster: a name can be reused.
    pub(super) incarnation: Option<String>,
    pub(super) undoes: Option<super::ChangeId>,
    steps: Vec<Step>,
    verdicts: Vec<Verdict>,
}

/// A plan with no block, whose every risk someone has accepted. There is no other way to get one.
#[derive(Debug)]
pub struct Confirmed(Plan);

impl Plan {
    /// An error means that the change makes no sense as asked. One that is merely unsafe gives a blocked plan.
    pub fn new(target: &ResourceId, change: &Change, facts: &Facts, policy: &Policy) -> Result<Self, String> {
        if let Change::Undo { undoing, inverse } = change {
            return Self::undo(target, undoing, inverse, facts, policy);
        }
        let incarnation = facts.cluster.document.text("id").map(str::to_owned);
        let mut plan = Self {
            target: target.clone(),
            incarnation,
            undoes: None,
            steps: Vec::new(),
            verdicts: Vec::new(),
        };
        plan.verdicts.extend(guards::read_only(policy));
        match plan.add_steps(change, facts.clone(), policy) {
            Err(Stop::Usage(misuse)) => return Err(misuse.to_string()),
            Err(Stop::Blocked(verdict)) => plan.verdicts.push(verdict),
            Ok(()) => {}
        }
        plan.verdicts.sort_by_key(|verdict| verdict.guard);
        plan.verdicts.dedup();
        Ok(plan)
    }

    fn undo(
        target: &ResourceId,
        undoing: &Undoing,
        inverse: &Change,
        facts: &Facts,
        policy: &Policy,
    ) -> Result<Self, String> {
        let mut plan = Self::new(target, inverse, facts, policy)?;
        // A setting reads as changed from the start, so a failed undo of one leaves only nodes to recreate.
        let pool = target.pool.as_ref().and_then(|name| facts.cluster.pool(name));
        let is_half_done = pool.is_some_and(|pool| pool.is_half_upgraded(facts.known_operations()));
        if undoing.is_retry && is_half_done && plan.steps.is_empty() && !plan.is_blocked() {
            plan = Self::new(target, &Change::ResumeUpgrade, facts, policy)?;
        }
        let id = &undoing.of;
        plan.undoes = Some(id.clone());
        for step in &mut plan.steps {
            step.title = format!("Undo {id}: {}", step.title);
        }
        if let Some(unmet) = undoing.disturbance(&facts.cluster).filter(|_| !plan.steps.is_empty()) {
            let reason = format!("It is no longer as change {id} left it: {unmet}.");
            plan.verdicts.insert(0, Guard::Changed.says(reason, "Make the change that you want directly."));
        }
        Ok(plan)
    }

    pub fn undoes(&self) -> Option<&super::ChangeId> {
        self.undoes.as_ref()
    }

    /// Each step is planned on the cluster as the steps before it will leave it.
    fn add_steps(&mut self, change: &Change, mut facts: Facts, policy: &Policy) -> Result<(), Stop> {
        guards::autopilot(&Subject::new(&self.target, &facts)?, change).map_or(Ok(()), Err)?;
        for part in draft::split(&Subject::new(&self.target, &facts)?, change)? {
            let subject = Subject::new(&self.target, &facts)?;
            let Some(step) = draft::step(&subject, &part)? else { continue };
            self.verdicts.extend(guards::judge(&subject, &step, policy));
            facts.cluster = step.after.clone();
            self.steps.push(step);
        }
        Ok(())
    }

    /// The facts as this plan will leave them.
    pub fn after(&self, facts: &Facts) -> Facts {
        let cluster = self.steps.last().map_or(&facts.cluster, |step| &step.after).clone();
        Facts { cluster, ..facts.clone() }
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

    /// The blocks, and the risks that are not among `accepted`.
    pub fn objections(&self, accepted: &BTreeSet<Guard>) -> Vec<Verdict> {
        let objects = |v: &&Verdict| {
            v.level == Level::Block || (v.level == Level::Risk && !accepted.contains(&v.guard))
        };
        self.verdicts.iter().filter(objects).cloned().collect()
    }

    pub fn confirm(self, accepted: &BTreeSet<Guard>) -> Result<Confirmed, Vec<Verdict>> {
        let objections = self.objections(accepted);
        if objections.is_empty() { Ok(Confirmed(self)) } else { Err(objections) }
    }
}

impl Confirmed {
    pub fn plan(&self) -> &Plan {
        &self.0
    }
}
