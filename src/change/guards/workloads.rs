//! These guards check a step against the cluster's workloads, or report that the workloads were not read.

use super::Case;
use super::impact::{self, namespaces};
use crate::change::step::Effect;
use crate::change::{Guard, Verdict, WorkloadNeed, preflight};
use crate::fleet::workloads::{Whole, Workloads, shut_out_in_place, users_first};
use crate::fleet::{Problem, Size};
use crate::text::{count, some_of};

const NOT_CHECKED: &str = "The workloads were not checked, so nothing here says what happens to Pods.";

pub(super) fn judge(case: &Case) -> Vec<Verdict> {
    if !case.step.required.needs_workloads() {
        return Vec::new();
    }
    let whole = match case.subject.view.workloads().map(Workloads::whole) {
        Some(Ok(whole)) => whole,
        // Drafting has already blocked an in-cluster change that lacks the data it needs.
        _ if case.step.required.workloads == WorkloadNeed::ToPlan => return Vec::new(),
        Some(Err(problem)) => return vec![unreadable(&problem)],
        None => return vec![Guard::WorkloadsUnchecked.says(NOT_CHECKED, "")],
    };
    let mut verdicts = Vec::from_iter(missing_nodes(case, whole).into_iter().chain(shut_out(case, whole)));
    verdicts.extend(case.step.impact.iter().flat_map(|found| impact::judge(case, found)));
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
    let named =
        some_of(users_first(workloads.iter().map(|(workload, why)| format!("{workload} {why}"))).into_iter());
    let reason = format!("No node would take a new Pod of some workloads: {named}.");
    Some(Guard::NoRoom.says(reason, "Change their manifests first.").about(namespaces(workloads.keys())))
}
