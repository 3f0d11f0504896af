//! The guards on what a step does to the workloads that were read, and on not having read them.

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Level, Verdict, preflight};
use crate::fleet::workloads::{Fit, HoldKind, Impact};
use crate::fleet::{ClusterView, Strategy};
use crate::text::{count, some_of};

pub(super) fn judge(case: &Case) -> Vec<Verdict> {
    let Some(impact) = &case.step.impact else {
        let unseen = unseen_workloads(case.subject.view);
        return Vec::from_iter(unseen.filter(|_| preflight::takes_nodes(case.subject, case.step)));
    };
    budgets(case, impact).into_iter().chain(fit(case, impact)).chain(losses(impact)).collect()
}

pub(super) fn loosens_budget(case: &Case) -> Option<Verdict> {
    (case.step.effect == Effect::Budget { may_loosen: true }).then(|| {
        Guard::LoosensBudget.says(
            "More of its Pods may be down at once than its owners asked for, and an eviction that waits goes ahead.",
            "Undo this once the work is done.",
        )
    })
}

/// `None` if they were read, or nobody tried.
pub fn unseen_workloads(view: &ClusterView) -> Option<Verdict> {
    let problem = view.workloads()?.whole().err()?;
    Some(unknown(
        view,
        format!("What this does to the workloads is not known. {}", problem.message),
        &problem.remedy,
    ))
}

fn unknown(view: &ClusterView, reason: String, remedy: &str) -> Verdict {
    let is_required = view.workloads().is_some_and(|workloads| workloads.is_required);
    Verdict {
        level: if is_required { Level::Risk } else { Level::Note },
        ..Guard::WorkloadsUnknown.says(reason, remedy)
    }
}

/// One for each, so that consent to one is not consent to the next.
fn budgets(case: &Case, impact: &Impact) -> Vec<Verdict> {
    let is_blue_green = |pool| matches!(preflight::strategy(case.step, pool), Strategy::BlueGreen { .. });
    let then = match case.step.effect {
        Effect::Drain(_) => "The drain waits for it, and never breaks it.",
        _ if !preflight::heeds_budgets(case.subject, case.step) => "GKE will break it at once.",
        Effect::Recreate { .. } if case.subject.pool.is_some_and(is_blue_green) => {
            "GKE heeds it until the soak ends, and then breaks it."
        }
        _ => "GKE waits for it, usually an hour for each node, and then breaks it.",
    };
    let verdicts = impact.holds.iter().map(|hold| {
        let remedy = match hold.kind {
            HoldKind::Never => "Add a replica, or loosen the budget.",
            HoldKind::Overlap => "Narrow one of their selectors.",
            HoldKind::NotNow => "Mend its Pods first.",
            HoldKind::TooFew => "Drain the nodes first.",
        };
        let reason = format!("The budget {} {}. {then}", hold.budget, hold.standing);
        Verdict { about: Some(hold.budget.clone()), ..Guard::Budget.says(reason, remedy) }
    });
    verdicts.collect()
}

fn fit(case: &Case, impact: &Impact) -> Option<Verdict> {
    match impact.fit.as_ref()? {
        Fit::Fits { .. } => None,
        Fit::Unsure(doubts) => {
            let reason = format!("Whether the Pods fit is not known: {}.", some_of(doubts.iter()));
            Some(unknown(case.subject.view, reason, "Check those by hand."))
        }
        Fit::Strands(stranded) => {
            let named = some_of(stranded.iter().map(|(workload, pods)| format!("{pods} of {workload}")));
            let reason =
                format!("{} may find no node: {named}.", count(stranded.values().sum::<usize>(), "Pod"));
            let remedy = match case.step.sizing.and_then(|sizing| sizing.smallest) {
                _ if case.cluster.document.flag("autoscaling.enableNodeAutoprovisioning") => {
                    "Auto-provisioning may add a pool, which is not counted.".into()
                }
                Some(smallest) => format!("The smallest size that fits is {smallest} per zone."),
                None => "First make room in a pool that suits them.".into(),
            };
            Some(Guard::NoRoom.says(reason, remedy))
        }
    }
}

fn losses(impact: &Impact) -> impl Iterator<Item = Verdict> {
    let kinds = [
        (
            Guard::BarePods,
            &impact.bare,
            "Nothing will bring back a Pod that has no controller",
            "Save what it holds, or let it finish.",
        ),
        (Guard::LocalData, &impact.local_data, "What is in an emptyDir is lost", ""),
        (Guard::SingleReplica, &impact.only_replicas, "Down while its only Pod moves", ""),
        (
            Guard::SingleReplica,
            &impact.all_at_once,
            "All its Pods may be down at once",
            "A disruption budget would pace them.",
        ),
    ];
    let found = kinds.into_iter().filter(|(_, workloads, ..)| !workloads.is_empty());
    found.map(|(guard, workloads, what, remedy)| {
        guard.says(format!("{what}: {}.", some_of(workloads.iter())), remedy)
    })
}
