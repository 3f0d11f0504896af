//! This module estimates how a plan changes the cost of its pool or cluster.

use super::Step;
use super::effect::Effect;
use crate::fleet::cloud::CostError;
use crate::fleet::{ClusterView, Observed, Pool, ResourceId};

/// Holds the monthly cost before and after a plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Cost {
    pub currency: String,
    pub before: f64,
    pub after: f64,
    /// The cost at the autoscaler's maximum as `[before, after]`, if the plan changes the limits.
    pub at_maximum: Option<[f64; 2]>,
}

impl Cost {
    /// Returns `None` if prices were not requested.
    pub(super) fn for_steps(
        target: &ResourceId,
        start: &ClusterView,
        steps: &[Step],
    ) -> Option<Result<Self, CostError>> {
        let last = steps.last().filter(|_| !matches!(start.cloud().prices(), Observed::NotRequested))?;
        Some(Self::estimate(target, start, last, steps.iter().any(|step| step.effect == Effect::Limits)))
    }

    fn estimate(
        target: &ResourceId,
        start: &ClusterView,
        last: &Step,
        sets_limits: bool,
    ) -> Result<Self, CostError> {
        let currency = start.cloud().prices().fresh("The prices")?.currency.clone();
        let pools = last.pool_before_and_after(target, &start.cluster);
        let [before, after] = match pools {
            [None, None] => {
                [start.clone(), view_after(start, last)].map(|view| view.cost_of_cluster(start.read_at()))
            }
            _ => pools.map(|pool| pool.map_or(Ok(0.0), |pool| start.cost_of_pool(pool))),
        };
        let at_most = |pool: Option<&Pool>| {
            let pool = pool.filter(|_| sets_limits)?;
            let most = pool.autoscaling_limits().map(|limits| limits.total(pool.zone_count()).1);
            start.cost_of_nodes(pool, most.or(pool.size.total())).ok()
        };
        Ok(Self {
            currency,
            before: before?,
            after: after?,
            at_maximum: at_most(pools[0]).zip(at_most(pools[1])).map(Into::into),
        })
    }
}

fn view_after(start: &ClusterView, last: &Step) -> ClusterView {
    let minor = |view: &ClusterView| view.cluster.version.map(|version| version.minor());
    let end = start.with_cluster(last.after.clone());
    if minor(&end) == minor(start) { end } else { end.without_upgrade_info() }
}
