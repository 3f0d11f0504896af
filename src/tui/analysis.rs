//! A snapshot, and all that the dashboard derives from it.

use std::sync::Arc;

use crate::checks::{Finding, Findings};
use crate::drift::Drift;
use crate::fleet::past::Past;
use crate::fleet::workloads::Workloads;
use crate::fleet::{Cause, Problem, Snapshot};
use crate::report::{Cell, Tone};
use crate::text::count;

#[derive(Clone, Default)]
pub struct Analysis {
    pub snapshot: Snapshot,
    pub findings: Findings,
    pub critical: Vec<Finding>,
    pub drift: Arc<Drift>,
    pub past: Past,
    pub totals: Totals,
    /// Whether nodes are read, so that a pool whose nodes are not known to be Ready is not called healthy.
    pub reads_workloads: bool,
}

/// The fleet's totals, worked out once for each snapshot.
#[derive(Clone, Default)]
pub struct Totals {
    /// Clusters, pools, operations and Pods: a measure of what arranging a view costs.
    pub rows: usize,
    pub counts: Vec<String>,
    pub trouble: Vec<Cell>,
    /// The oldest read among the projects that are readable.
    pub oldest: Option<jiff::Timestamp>,
    /// It is every project's trouble, and so is said once.
    pub failed_login: Option<Problem>,
}

impl Totals {
    pub fn of(snapshot: &Snapshot) -> Self {
        let projects = || snapshot.projects.values().filter(|project| !project.has_no_gke());
        let clusters = || projects().flat_map(|project| &project.clusters);
        let nodes: u64 = clusters().filter_map(|cluster| cluster.nodes()).map(u64::from).sum();
        // A sum that leaves something out says so.
        let at_least =
            if !snapshot.lists_every_cluster() || clusters().any(|cluster| cluster.nodes().is_none()) {
                "≥"
            } else {
                ""
            };
        let counts = vec![
            count(projects().count(), "project"),
            count(clusters().count(), "cluster"),
            count(clusters().map(|cluster| cluster.pools.len()).sum::<usize>(), "pool"),
            format!("{at_least}{}", count(nodes, "node")),
        ];
        let in_state =
            |states: &[&str]| projects().filter(|project| states.contains(&project.state())).count();
        let states = [
            (in_state(&["unreadable", "stale"]), "unreadable", Tone::Bad),
            (in_state(&["partial"]) + snapshot.gaps.len(), "partial", Tone::Warn),
            (in_state(&["cached"]), "stale, from the cache", Tone::Warn),
            (in_state(&["indexed"]), "stale, from the inventory", Tone::Warn),
            (in_state(&["loading"]), "loading", Tone::Busy),
        ];
        let trouble = states
            .into_iter()
            .filter(|(n, ..)| *n > 0)
            .map(|(n, state, tone)| tone.of(format!("{n} {state}")));
        let trouble = pending_pods(snapshot)
            .into_iter()
            .chain(trouble)
            .chain(snapshot.notes.first().map(|_| Tone::Warn.of("no inventory")))
            .chain(snapshot.discovering.then(|| Tone::Busy.of("finding projects")))
            .collect();
        Self {
            rows: clusters()
                .map(|cluster| 1 + cluster.pools.len())
                .chain(projects().map(|p| p.operations().len()))
                .chain(
                    projects()
                        .flat_map(|project| project.workloads.values())
                        .map(|inside| rows_inside(inside)),
                )
                .sum(),
            counts,
            failed_login: snapshot.problems().find(|problem| problem.cause == Cause::Login).cloned(),
            trouble,
            oldest: projects()
                .filter(|project| project.failure.is_none())
                .filter_map(|project| project.read_at)
                .min(),
        }
    }
}

fn rows_inside(workloads: &Workloads) -> usize {
    workloads.pods.as_ref().latest().or(workloads.pending.as_ref().latest()).map_or(0, |pods| pods.len())
}

fn pending_pods(snapshot: &Snapshot) -> Option<Cell> {
    let each: Vec<Option<u64>> =
        snapshot.clusters().map(|cluster| cluster.fact("pending_pods").as_u64()).collect();
    let at_least = if each.contains(&None) || !snapshot.lists_every_cluster() { "≥" } else { "" };
    let pods: u64 = each.into_iter().flatten().sum();
    (pods > 0).then(|| Tone::Warn.of(format!("{at_least}{} pending", count(pods, "Pod"))))
}
