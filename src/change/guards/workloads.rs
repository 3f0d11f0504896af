//! The guards on what a step does to the workloads that were read, and on not having read them.

use super::Case;
use crate::change::step::Effect;
use crate::change::{Guard, Verdict, WorkloadNeed, preflight};
use crate::fleet::workloads::{Fit, HoldKind, Impact, Whole, Workloads, shut_out_in_place};
use crate::fleet::{Problem, Size, Strategy};
use crate::text::{count, some_of};

const NOT_CHECKED: &str = "The workloads were not checked, so nothing here says what happens to Pods.";

pub(super) fn judge(case: &Case) -> Vec<Verdict> {
    if !case.step.required.needs_workloads() {
        return Vec::new();
    }
    let whole = match case.subject.view.workloads().map(Workloads::whole) {
        Some(Ok(whole)) => whole,
        // A change inside the cluster is blocked while it is drafted if it lacks what it needs.
        _ if case.step.required.workloads == WorkloadNeed::ToPlan => return Vec::new(),
        Some(Err(problem)) => return vec![unreadable(&problem)],
        None => return vec![Guard::WorkloadsUnchecked.says(NOT_CHECKED, "")],
    };
    let mut verdicts = Vec::from_iter(missing_nodes(case, whole).into_iter().chain(shut_out(case, whole)));
    if let Some(impact) = &case.step.impact {
        verdicts.extend(budgets(case, impact).into_iter().chain(fit(case, impact)).chain(losses(impact)));
    }
    verdicts
}

pub(super) fn loosens_budget(case: &Case) -> Option<Verdict> {
    (case.step.effect == Effect::Budget { may_loosen: true }).then(|| {
        Guard::LoosensBudget.says(
            "More of its Pods may be down at once than its owners asked for, and an eviction that waits goes ahead.",
            "Undo this once the work is done.",
        )
    })
}

fn unreadable(problem: &Problem) -> Verdict {
    let reason = format!("What this does to the workloads is not known. {}", problem.message);
    Guard::WorkloadsUnknown.says(reason, &problem.remedy).about(["unreadable"])
}

/// A VM that is missing from the list of nodes may still run Pods, and GKE may remove a healthy node in its place.
fn missing_nodes(case: &Case, whole: Whole) -> Option<Verdict> {
    let pool = case.subject.pool.filter(|_| preflight::takes_nodes(case.subject, case.step))?;
    let found = whole.nodes_of(&pool.id.name).count();
    if matches!(&case.step.effect, Effect::Drain(nodes) if nodes.len() < found) {
        return None;
    }
    let reason = match pool.size.running() {
        Some(running) if found < running as usize => format!(
            "The cluster lists {} for the {} of {}, so what this does to the workloads is not fully known.",
            count(found, "node"),
            count(running, "running VM"),
            pool.id.name
        ),
        None if found == 0 && pool.size == Size::Unknown => {
            format!("The cluster lists no node of {}, and its size can't be read.", pool.id.name)
        }
        _ => return None,
    };
    let remedy = format!(
        "`fleetglass get nodes {} --workloads` shows which have not joined.",
        case.subject.id.short()
    );
    Some(Guard::WorkloadsUnknown.says(reason, remedy).about(["missing nodes"]))
}

fn shut_out(case: &Case, whole: Whole) -> Option<Verdict> {
    let before = case.subject.pool.filter(|_| preflight::restricts_scheduling(case.subject, case.step))?;
    let workloads = shut_out_in_place(whole, before, case.pool_after()?, case.cluster);
    if workloads.is_empty() {
        return None;
    }
    let named = some_of(workloads.iter().map(|(workload, why)| format!("{workload} {why}")));
    let reason = format!("No node would take a new Pod of some workloads: {named}.");
    Some(Guard::NoRoom.says(reason, "Change their manifests first.").about(namespaces(workloads.keys())))
}

/// Consent to a risk for workloads goes by namespace, since Pods come and go while a job runs.
fn namespaces<'a>(workloads: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = &'a str> {
    workloads.into_iter().filter_map(|workload| workload.split('/').next())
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
        Guard::Budget.says(reason, remedy).about([&hold.budget])
    });
    verdicts.collect()
}

fn fit(case: &Case, impact: &Impact) -> Option<Verdict> {
    match impact.fit.as_ref()? {
        Fit::Fits { .. } => None,
        Fit::Unsure(doubts) => {
            let reason = format!("Whether the Pods fit is not known: {}.", some_of(doubts.iter()));
            Some(Guard::WorkloadsUnknown.says(reason, "Check those by hand.").about(["unmodelled rules"]))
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
            Some(Guard::NoRoom.says(reason, remedy).about(namespaces(stranded.keys())))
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
        guard.says(format!("{what}: {}.", some_of(workloads.iter())), remedy).about(namespaces(workloads))
    })
}
