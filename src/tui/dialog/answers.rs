//! What a form's fields add up to.

use jiff::Timestamp;

use super::field::{Field, Name};
use super::form::{ALL_NODES, Form, IGNORE, NodeWork, ON_APPROVAL, WayOut};
use super::offer::Offered;
use crate::change::{
    Amount, Assignment, Change, Count, Draining, Guard, Misuse, NotAReason, NotAnAssignment, Plan, Policy,
};
use crate::fleet::maintenance::{Exclusion, NotATime};
use crate::fleet::{self, ClusterView, NotAVersion, Problem, ResourceId};
use crate::job::rollout::{self, NotAGoal};
use crate::job::{Deletion, Refusal, Replacement, Substitution};

/// Why a dialog has nothing to confirm.
#[derive(Debug, thiserror::Error)]
pub enum NoOffer {
    #[error("Reading it afresh…")]
    Reading,
    #[error("This can affect Pods, so the cluster is being read…")]
    ReadingWorkloads,
    #[error("No plan can be made. {0}")]
    Unreadable(#[from] Problem),
    #[error("Change a value, and its plan appears here.")]
    Unchanged,
    #[error("The cluster has no exclusion.")]
    NoExclusion,
    #[error("Type the number of nodes for each zone, or a difference such as +3, -2 or +50%.")]
    NotASize,
    #[error("Type how many clusters may change at once.")]
    NotAtOnce,
    #[error("Type how many clusters may fail.")]
    NotFailures,
    #[error("Type the soak as a length, such as 0s, 30m or 24h.")]
    NotASoak,
    #[error("Type when to give up as a length, such as 90s or 30m, or leave it empty.")]
    NotAPatience,
    #[error("The budgets can't be read. {0}")]
    Unseen(Problem),
    #[error("No disruption budget is known here.")]
    NoBudget,
    #[error(
        "The budget has no rule, or its Pods are not counted. `fleetglass set-budget` takes a rule as it is."
    )]
    Uncounted,
    #[error(
        "Type how many evictions it should allow: over the {0} that it does, and at most its {1} healthy Pods."
    )]
    NotEvictions(u32, u32),
    #[error("Shorten it: {0}.")]
    Reason(NotAReason),
    #[error(transparent)]
    Assignment(#[from] NotAnAssignment),
    #[error(transparent)]
    Goal(#[from] NotAGoal),
    #[error(transparent)]
    Version(#[from] NotAVersion),
    #[error(transparent)]
    Time(#[from] NotATime),
    #[error(transparent)]
    Misuse(#[from] Misuse),
    #[error(transparent)]
    Job(#[from] Refusal),
}

pub struct Answers<'a> {
    pub fields: &'a [Field],
    pub policy: &'a Policy,
}

impl Answers<'_> {
    pub fn get(&self, name: Name) -> Option<&str> {
        self.fields.iter().find(|field| field.name == name).map(|field| field.value().trim())
    }

    pub fn text(&self, name: Name) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn edits(&self) -> Vec<Assignment> {
        self.fields.iter().filter_map(Field::assignment).collect()
    }

    pub fn some_edits(&self) -> Result<Vec<Assignment>, NoOffer> {
        Some(self.edits()).filter(|edits| !edits.is_empty()).ok_or(NoOffer::Unchanged)
    }

    pub fn per_zone(&self) -> Result<Count, NoOffer> {
        self.text(Name::PerZone).parse().map(Amount::per_zone).map_err(|_| NoOffer::NotASize)
    }

    /// `views` are fresh. Only a rollout has more than one.
    pub fn offer(&self, form: &Form, target: &ResourceId, views: &[ClusterView]) -> Result<Offered, NoOffer> {
        let view = views.first().ok_or(NoOffer::Reading)?;
        // Autopilot's refusal comes first, even for a form that can't be filled in.
        self.offer_on(form, target, view, views).or_else(|why| match form {
            Form::Rollout(..) | Form::Budget(_) => Err(why),
            _ => self.autopilots_refusal(target, view).ok_or(why),
        })
    }

    fn autopilots_refusal(&self, target: &ResourceId, view: &ClusterView) -> Option<Offered> {
        let plan = Plan::new(target, &Change::Set(Vec::new()), view, self.policy).ok()?;
        plan.verdicts()
            .iter()
            .any(|verdict| verdict.guard == Guard::Autopilot)
            .then_some(Offered::Plan(plan.into()))
    }

    fn offer_on(
        &self,
        form: &Form,
        target: &ResourceId,
        view: &ClusterView,
        views: &[ClusterView],
    ) -> Result<Offered, NoOffer> {
        let change = match form {
            Form::Rollout(selection, aim) => {
                let (goal, pace) = (aim.goal(self, view.read_at())?, aim.pace(self)?);
                return Ok(Offered::rollout(rollout::propose(&goal, selection, views, self.policy, pace)?));
            }
            Form::Budget(_) => self.loosened_budget(view)?,
            Form::Replace(_) => return self.replacement(target, view),
            Form::Nodes(work, _) => return self.node_work(*work, target, view),
            Form::Resize => Change::Resize(self.per_zone()?),
            Form::Upgrade => Change::Upgrade(self.get(Name::Version).map(str::parse).transpose()?),
            Form::Settings(..) | Form::Escape(WayOut::Zone | WayOut::OwnMachines) | Form::WaysOut => {
                Change::Set(self.some_edits()?)
            }
            Form::ClosePort => Change::ClosePort,
            Form::AddExclusion => self.exclusion(view.read_at())?,
            Form::RemoveExclusion(_) => self.lifted_exclusion()?,
            Form::CopyPool | Form::CopySandboxed | Form::Escape(_) => Change::CopyPool {
                name: self.text(Name::Called).into(),
                count: Some(self.per_zone()?),
                edits: self.edits(),
            },
            Form::DeletePool => Change::DeletePool,
            Form::Cancel => Change::CancelUpgrade,
            Form::Resume => Change::ResumeUpgrade,
            Form::RollBack => Change::RollBack { respect_budgets: self.text(Name::Budgets) != IGNORE },
            Form::EndSoak => Change::EndSoak,
            Form::Fixed(_, change) => change.clone(),
        };
        Ok(Offered::Plan(Plan::new(target, &change, view, self.policy)?.into()))
    }

    pub fn seconds(&self, name: Name) -> Option<u64> {
        let typed = self.text(name);
        Some(fleet::duration(typed).or_else(|| fleet::length(typed))?.as_secs().unsigned_abs())
    }

    fn node_work(&self, work: NodeWork, target: &ResourceId, view: &ClusterView) -> Result<Offered, NoOffer> {
        let nodes = Vec::from_iter(self.get(Name::Nodes).filter(|name| *name != ALL_NODES).map(Into::into));
        let give_up_seconds = match self.text(Name::GiveUp) {
            "" => None,
            _ => Some(self.seconds(Name::GiveUp).ok_or(NoOffer::NotAPatience)?),
        };
        let asked = Draining { nodes: nodes.clone(), give_up_seconds, ..Draining::default() };
        let plan = |change| Plan::new(target, &change, view, self.policy);
        Ok(match work {
            NodeWork::Cordon => Offered::Plan(plan(Change::Cordon(nodes))?.into()),
            NodeWork::Uncordon => Offered::Plan(plan(Change::Uncordon(nodes))?.into()),
            NodeWork::Drain => Offered::drain(&plan(Change::Drain(asked.clone()))?, &asked, view),
            NodeWork::Remove => Offered::drain(&plan(Change::RemoveNodes(asked.clone()))?, &asked, view),
        })
    }

    pub fn exclusion(&self, now: Timestamp) -> Result<Change, NoOffer> {
        let (name, scope) =
            (self.text(Name::Called).into(), self.text(Name::Scope).parse().unwrap_or_default());
        Ok(Change::AddExclusion(Exclusion::typed(name, None, self.text(Name::Until), scope, now)?))
    }

    pub fn lifted_exclusion(&self) -> Result<Change, NoOffer> {
        Ok(Change::RemoveExclusion(self.get(Name::Exclusion).ok_or(NoOffer::NoExclusion)?.into()))
    }

    fn loosened_budget(&self, view: &ClusterView) -> Result<Change, NoOffer> {
        let (id, budgets) = (
            self.text(Name::Budget),
            view.workloads().ok_or(NoOffer::NoBudget)?.whole().map_err(NoOffer::Unseen)?.budgets,
        );
        let budget = budgets.iter().find(|budget| budget.id() == id).ok_or(NoOffer::NoBudget)?;
        let (rule, tally) = budget.allowance.zip(budget.tally).ok_or(NoOffer::Uncounted)?;
        let evictions = self.text(Name::Evictions).parse().ok().filter(|count| *count > tally.allowed);
        let wanted = evictions
            .and_then(|count| tally.healthy.checked_sub(count))
            .filter(|wanted| *wanted < tally.wanted);
        let wanted = wanted.ok_or(NoOffer::NotEvictions(tally.allowed, tally.healthy))?;
        Ok(Change::SetBudget(id.into(), rule.wanting(wanted, tally.expected)))
    }

    fn replacement(&self, old: &ResourceId, view: &ClusterView) -> Result<Offered, NoOffer> {
        let name = Some(self.text(Name::Called).into());
        let asked = Substitution { old: old.clone(), name, edits: self.some_edits()? };
        let deletion =
            if self.text(Name::Deletion) == ON_APPROVAL { Deletion::AfterApproval } else { Deletion::Agreed };
        let replacement = Replacement::new(asked, view, self.policy)?;
        let soak = match self.get(Name::Soak) {
            Some(_) => self.seconds(Name::Soak).ok_or(NoOffer::NotASoak)?,
            None => replacement.default_soak_seconds(),
        };
        Ok(Offered::replacement(&replacement, deletion, soak))
    }
}
