//! This module estimates a whole rollout's quota needs in each region, and its cost.

use std::collections::BTreeMap;
use std::fmt;

use super::cluster_plan::ClusterPlan;
use crate::change::{Guard, Verdict};
use crate::fleet::cloud::{QuotaFootprint, QuotaNeed};
use crate::fleet::{ClusterView, Location, ProjectId, ResourceId};
use crate::job::model::Wave;
use crate::text::{self, count};

/// Holds the quota that a rollout needs in one region of one project.
pub struct RegionQuota {
    /// The resource of the first step in the region.
    first: ResourceId,
    needs: Vec<QuotaNeed>,
}

fn project_and_region(id: &ResourceId) -> (ProjectId, Location) {
    (id.cluster.project.clone(), id.cluster.location.region())
}

impl RegionQuota {
    /// Returns the regions in which the rollout needs any quota.
    pub fn all(waves: &[Wave], views: &[ClusterView], at_once: usize) -> Vec<Self> {
        let mut totals = BTreeMap::<_, (&ResourceId, QuotaFootprint)>::new();
        for wave in waves {
            let mut clusters = BTreeMap::<_, (&ResourceId, Vec<QuotaFootprint>)>::new();
            for tasks in wave.clusters() {
                let in_turn =
                    tasks.iter().fold(QuotaFootprint::default(), |sum, task| sum.then(&task.footprint));
                let first = &tasks[0].resource;
                clusters.entry(project_and_region(first)).or_insert((first, Vec::new())).1.push(in_turn);
            }
            for (region_key, (first, each)) in clusters {
                let (_, total) = totals.entry(region_key).or_insert((first, QuotaFootprint::default()));
                *total = total.then(&QuotaFootprint::concurrent(&each, at_once));
            }
        }
        let region = |(first, total): (&ResourceId, QuotaFootprint)| {
            let view = views.iter().find(|view| view.cluster.id == first.cluster)?;
            let needs = view.quotas().current()?.needs(&total.peak);
            (!needs.is_empty()).then(|| Self { first: first.clone(), needs })
        };
        totals.into_values().filter_map(region).collect()
    }

    /// Returns a quota verdict, unless there is enough quota or `verdicts` already has one for a step in this region.
    pub fn shortfall(&self, verdicts: &[(ResourceId, Verdict)]) -> Option<(ResourceId, Verdict)> {
        let is_said = verdicts.iter().any(|(id, one)| {
            one.guard == Guard::Quota && project_and_region(id) == project_and_region(&self.first)
        });
        let unmet =
            text::join(self.needs.iter().filter(|need| need.is_unmet()).map(QuotaNeed::in_words), "; ");
        let reason =
            format!("With the other steps in {}, it needs {unmet}.", project_and_region(&self.first).1);
        let verdict = Guard::Quota.verdict(reason, "Ask for more quota, or change fewer clusters at once.");
        (!is_said && !unmet.is_empty()).then(|| (self.first.clone(), verdict))
    }
}

impl fmt::Display for RegionQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (project, region) = project_and_region(&self.first);
        write!(
            f,
            "{project} needs in {region}: {}.",
            text::join(self.needs.iter().map(QuotaNeed::in_words), "; ")
        )
    }
}

/// Returns one note on the cost, and one on each thing that could not be checked.
pub fn notes(paths: &[&ClusterPlan]) -> Vec<String> {
    [unknown_quota(paths), unknown_insights(paths), shared_capacity(paths), cost(paths)]
        .into_iter()
        .flatten()
        .collect()
}

/// Warns if several pools of a cluster shrink, since planning can't know where the first pool's Pods will be rescheduled.
fn shared_capacity(paths: &[&ClusterPlan]) -> Option<String> {
    let crowded: Vec<_> =
        paths.iter().filter(|path| path.shrinks > 1).map(|path| &path.start.cluster.id.name).collect();
    (!crowded.is_empty()).then(|| {
        format!(
            "Several pools lose nodes in {}, and their Pods may want the same room. Each is judged again in its turn, and stops the rollout if they no longer fit.",
            text::short_list(crowded.iter())
        )
    })
}

fn unknown_quota(paths: &[&ClusterPlan]) -> Option<String> {
    let problems: Vec<_> = paths.iter().filter_map(|path| path.quota_problem.as_ref()).collect();
    Some(format!("The quota of {} isn't known. {}", count(problems.len(), "cluster"), problems.first()?))
}

fn unknown_insights(paths: &[&ClusterPlan]) -> Option<String> {
    let upgraded = paths.iter().filter(|path| path.required.deprecations).map(|path| path.start.insights());
    let unread: Vec<_> = upgraded.filter(|insights| insights.as_ref().latest().is_none()).collect();
    let why = unread.first()?.problem()?;
    Some(format!("GKE's deprecation insights on {} are not read. {why}", count(unread.len(), "cluster")))
}

/// Describes the change in monthly cost. An unknown price gives no note, since most upgrades don't change the cost.
fn cost(paths: &[&ClusterPlan]) -> Option<String> {
    let change: f64 = paths.iter().flat_map(|path| path.cost_changes.clone()).sum::<Option<f64>>()?;
    let currency = &paths.first()?.start.cloud().prices().latest()?.currency;
    let (amount, direction) =
        (text::money(change.abs(), currency), if change > 0.0 { "more" } else { "less" });
    (change.abs() >= 0.5)
        .then(|| format!("At list prices, the fleet then costs about {amount} a month {direction}."))
}
