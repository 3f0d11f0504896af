//! This module drafts a change to a PodDisruptionBudget's `minAvailable` or `maxUnavailable`.

use serde_json::json;

use super::{Draft, Misuse, Stop, Subject, invalid};
use crate::change::step::Effect;
use crate::change::{Action, Change, Edit, Step};
use crate::fleet::workloads::{Allowance, Budget, Tally};
use crate::text::{Suggestion, count};

const OWNER: &str = "Whatever deployed the budget, such as Helm or Argo CD, may put its own rule back.";

fn find<'a>(subject: &Subject<'a>, id: &str) -> Result<&'a Budget, Stop> {
    let budgets = subject.whole()?.budgets;
    budgets.iter().find(|budget| budget.id() == id).ok_or_else(|| {
        let ids: Vec<String> = budgets.iter().map(Budget::id).collect();
        let suggestion = Suggestion::new(id, ids.iter().map(String::as_str));
        Stop::Usage(Misuse::NoSuchBudget { cluster: subject.id.short(), budget: id.into(), suggestion })
    })
}

pub fn set(subject: &Subject, id: &str, allowance: Allowance) -> Draft {
    subject.need_cluster("A disruption budget")?;
    let budget = find(subject, id)?;
    let before = budget.allowance.ok_or_else(|| {
        invalid(
            format!("The budget {id} has no rule that an undo could put back."),
            "Change it with kubectl.",
        )
    })?;
    if before == allowance {
        return Ok(None);
    }
    let may_loosen = budget.tally.is_none_or(|tally| allowance.wanted(tally.expected) < tally.wanted);
    let action =
        Action::SetBudget { namespace: budget.namespace.clone(), name: budget.name.clone(), allowance };
    let title = format!("Change the budget {id} of {}", subject.id.short());
    Ok(Some(Step {
        edits: vec![Edit::new("spec", "Rule", before, allowance)],
        remarks: vec![outlook(budget.tally, allowance), OWNER.into()],
        basis: vec![("rule", json!(before.to_string()))],
        undo: subject.undo(Change::SetBudget(id.into(), before)),
        ..subject.step_by(
            Change::SetBudget(id.into(), allowance),
            title,
            action,
            Effect::Budget { may_loosen },
        )
    }))
}

fn outlook(tally: Option<Tally>, allowance: Allowance) -> String {
    let Some(Tally { healthy, expected, .. }) = tally else {
        return "Its Pods are not counted, so what it will allow is not known.".into();
    };
    let allowed = count(healthy.saturating_sub(allowance.wanted(expected)), "eviction");
    format!("With {healthy} of {expected} Pods healthy, it then allows {allowed} at a time.")
}
