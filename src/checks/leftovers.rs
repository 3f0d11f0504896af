//! These rules find temporary changes that were never reverted: cordons, disabled autoscalers and loosened PDBs.

use super::rule::Severity::{Critical, Warning};
use super::rule::{Answer, Fix, On, QUIET, Rule, Subject, hit};
use super::workloads::own_nodes;
use crate::fleet::workloads::{Name, Node};
use crate::fleet::{Pool, ResourceId};
use crate::text::{self, count, some_of};

/// A `Leftover` is a temporary change that, according to the stored jobs and the journal, has not been reverted.
#[derive(Clone, Debug, PartialEq)]
pub struct Leftover {
    pub resource: ResourceId,
    pub kind: LeftoverKind,
    /// The job or the change that left it, such as `job 3fa9c21e`.
    pub left_by: String,
    /// The command that restores it, in backticks.
    pub command: String,
}

/// Describes which temporary change is still in place.
#[derive(Clone, Debug, PartialEq)]
pub enum LeftoverKind {
    Cordons(Vec<Name>),
    AutoscalerOff,
    LoosenedBudget { budget: String, rule: String },
}

impl std::fmt::Display for Leftover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (it, Self { left_by, command, .. }) = (self.resource.short(), self);
        let what = match &self.kind {
            LeftoverKind::Cordons(nodes) => format!("{} of {it} cordoned", count(nodes.len(), "node")),
            LeftoverKind::AutoscalerOff => format!("the autoscaler of {it} off"),
            LeftoverKind::LoosenedBudget { budget, rule } => {
                format!("the budget {budget} of {it} loosened to {rule}")
            }
        };
        write!(f, "The {left_by} has left {what}. {command} restores that.")
    }
}

pub static RULES: &[Rule] = &[
    Rule {
        id: "nodes-cordoned",
        severity: Warning,
        about: "Nodes are cordoned, and neither GKE nor the autoscaler is at work on them. Critical when all of a cluster's are.",
        fix: "Uncordon them once the work on them is done, or remove them.",
        on: On::Both(nodes_cordoned),
    },
    Rule {
        id: "autoscaler-left-off",
        severity: Warning,
        about: "A replacement turned a pool's autoscaler off, and has stopped before deleting the pool.",
        fix: "Resume the job, or abort it to restore the pool.",
        on: On::Pools(autoscaler_left_off),
    },
    Rule {
        id: "budget-loosened",
        severity: Warning,
        about: "A PodDisruptionBudget still has the looser rule that set-budget gave it.",
        fix: "Undo that change once the work is done. If the rule is meant to stay, mute this.",
        on: On::Clusters(budget_loosened),
    },
];

fn nodes_cordoned(s: &Subject) -> Answer {
    // GKE cordons the nodes that it upgrades, repairs or deletes.
    let id = s.resource.id();
    let explains = |on: &ResourceId| on.covers(&id) || id.covers(on);
    if s.resource.active_operations().any(|operation| operation.target.as_ref().is_some_and(explains)) {
        return QUIET;
    }
    let nodes = own_nodes(s);
    let cordoned: Vec<&Node> =
        nodes.iter().copied().filter(|node| node.cordoned && !node.is_leaving()).collect();
    if cordoned.is_empty() {
        return QUIET;
    }
    let is_cause = |leftover: &&Leftover| {
        matches!(&leftover.kind, LeftoverKind::Cordons(names) if cordoned.iter().any(|node| names.contains(&node.name)))
            && leftover.resource.cluster == id.cluster
    };
    let said = format!(
        "{} of {} cordoned: {}. {}",
        cordoned.len(),
        count(nodes.len(), "node"),
        some_of(cordoned.iter().map(|node| &node.name)),
        text::join(s.leftovers.iter().filter(is_cause), " ")
    );
    let found = hit(said.trim_end()).of(cordoned.len()).fixed_by(id.pool.is_some().then_some(Fix::Uncordon));
    let census = s.resource.workloads().and_then(|workloads| workloads.census(None));
    Ok(Some(if census.is_some_and(|all| all.cordoned == all.nodes) { found.ranked(Critical) } else { found }))
}

fn autoscaler_left_off(s: &Subject, pool: &Pool) -> Answer {
    let applies = |leftover: &&Leftover| {
        leftover.kind == LeftoverKind::AutoscalerOff
            && leftover.resource == s.resource.id()
            && pool.limits().is_none()
    };
    Ok(s.leftovers.iter().find(applies).map(|leftover| hit(leftover.to_string()).fixed_by(Fix::Autoscaling)))
}

fn budget_loosened(s: &Subject) -> Answer {
    let live = s.resource.workloads().and_then(|workloads| workloads.budgets.as_ref().current());
    let applies = |leftover: &&Leftover| {
        let LeftoverKind::LoosenedBudget { budget, rule } = &leftover.kind else { return false };
        // If the PDBs can't be read, trust the journal.
        let still_has_it =
            live.is_none_or(|all| all.iter().any(|one| one.id() == *budget && one.has_rule(rule)));
        leftover.resource.cluster == s.cluster().id && still_has_it
    };
    let loosened: Vec<&Leftover> = s.leftovers.iter().filter(applies).collect();
    if loosened.is_empty() {
        return QUIET;
    }
    Ok(Some(hit(text::join(&loosened, " ")).of(loosened.len())))
}
