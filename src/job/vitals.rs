//! The gate's view of the workloads: no worse than before the cluster's first step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fleet::Pool;
use crate::fleet::workloads::{Name, Phase, Pod, Whole};
use crate::text::{count, some_of};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pending: usize,
    crashing: usize,
    /// For each budget that lacks some, how many of its Pods are not healthy.
    budgets: BTreeMap<String, u32>,
    /// For each pool that has some, how many of its nodes are not Ready.
    unready: BTreeMap<Name, usize>,
}

/// It reads on from the name of a pool or a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Symptom {
    #[error("has {ready} of {} Ready", count(*wanted, "node"))]
    Unready { ready: usize, wanted: usize },
    #[error("has {} on another version than {version}", count(*nodes, "node"))]
    Behind { nodes: usize, version: String },
    #[error("has {} pending, and had {before}: {named}", count(*now, "Pod"))]
    Pending { now: usize, before: usize, named: String },
    #[error("has {} crash-looping, and had {before}: {named}", count(*now, "Pod"))]
    Crashing { now: usize, before: usize, named: String },
    #[error("has fewer healthy Pods than before under the budget {0}")]
    Budget(String),
}

fn is_pending(pod: &Pod) -> bool {
    pod.phase == Phase::Pending && !pod.is_terminating
}

/// Between two crashes a Pod shows no reason, only that it has restarted and is not Ready.
fn is_crashing(pod: &Pod) -> bool {
    pod.reason.as_deref() == Some("CrashLoopBackOff")
        || (pod.restarts > 0 && !pod.is_ready && !pod.is_terminating)
}

impl Vitals {
    pub fn of(whole: Whole) -> Self {
        let lacking = whole.budgets.iter().filter_map(|budget| {
            let tally = budget.tally?;
            (tally.healthy < tally.expected).then(|| (budget.id(), tally.expected - tally.healthy))
        });
        let mut unready = BTreeMap::new();
        for pool in whole.nodes().filter(|node| !node.is_ready()).filter_map(|node| node.pool.clone()) {
            *unready.entry(pool).or_default() += 1;
        }
        let how_many = |is_so: fn(&Pod) -> bool| whole.pods().filter(|pod| is_so(pod)).count();
        Self {
            pending: how_many(is_pending),
            crashing: how_many(is_crashing),
            budgets: lacking.collect(),
            unready,
        }
    }

    /// How the cluster is worse now.
    pub fn decline(&self, whole: Whole) -> Option<Symptom> {
        let now = Self::of(whole);
        let named = |is_so: fn(&Pod) -> bool| {
            let mut pods: Vec<&Pod> = whole.pods().filter(|pod| is_so(pod)).collect();
            pods.sort_by_key(|pod| std::cmp::Reverse(pod.created));
            some_of(pods.into_iter().map(Pod::id))
        };
        if now.pending > self.pending {
            return Some(Symptom::Pending {
                now: now.pending,
                before: self.pending,
                named: named(is_pending),
            });
        } else if now.crashing > self.crashing {
            return Some(Symptom::Crashing {
                now: now.crashing,
                before: self.crashing,
                named: named(is_crashing),
            });
        }
        let worse = now.budgets.into_iter().find(|(budget, lacks)| Some(lacks) > self.budgets.get(budget));
        worse.map(|(budget, _)| Symptom::Budget(budget))
    }

    /// Nodes that were not Ready before are allowed for, unless the pool has had all its nodes made anew.
    pub fn shortfall(&self, whole: Whole, pool: &Pool, is_upgraded: bool) -> Option<Symptom> {
        let nodes = whole.nodes_of(&pool.id.name);
        let wanted = pool.size.total().map_or(nodes.clone().count(), |total| total as usize);
        let ready = nodes.clone().filter(|node| node.is_ready()).count();
        let excused = self.unready.get(&pool.id.name).filter(|_| !is_upgraded).unwrap_or(&0);
        if ready + excused < wanted {
            return Some(Symptom::Unready { ready, wanted });
        }
        let version = pool.version.filter(|_| is_upgraded)?;
        let behind = nodes.filter(|node| node.kubelet != Some(version)).count();
        (behind > 0).then(|| Symptom::Behind { nodes: behind, version: version.to_string() })
    }
}
