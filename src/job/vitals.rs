//! The gate's view of the workloads: no worse than before the cluster's first step.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::fleet::workloads::{Muster, Name, Node, Phase, Pod, Strength, Whole, is_system, users_first};
use crate::fleet::{Pool, ResourceId};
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
    /// The workloads that have Pods on the job's pools. A job of format 2 has no such list, and counts every pending Pod.
    affected: Option<Vec<Strength>>,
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
    #[error("has workloads with fewer Ready Pods than before: {0}")]
    Weaker(String),
}

/// Returns the nodes of these pools, or all of them for a cluster.
fn nodes_of<'a>(whole: Whole<'a>, targets: &BTreeSet<ResourceId>) -> Vec<&'a Node> {
    whole.nodes().filter(|node| targets.iter().any(|id| id.pool.is_none() || id.pool == node.pool)).collect()
}

/// Between two crashes a Pod shows no reason, only that it has restarted and is not Ready.
fn crashing(whole: Whole<'_>) -> Vec<&Pod> {
    let is_crashing = |pod: &&Pod| {
        pod.reason.as_deref() == Some("CrashLoopBackOff")
            || (pod.restarts > 0 && !pod.is_ready && !pod.is_terminating)
    };
    whole.pods().filter(|pod| !pod.shape.runs_to_completion).filter(is_crashing).collect()
}

/// For each budget that lacks some, returns how many of its Pods are not healthy.
fn lacking(whole: Whole) -> BTreeMap<String, u32> {
    let lacks = whole.budgets.iter().filter_map(|budget| {
        let tally = budget.tally?;
        (tally.healthy < tally.expected).then(|| (budget.id(), tally.expected - tally.healthy))
    });
    lacks.collect()
}

fn named(mut pods: Vec<&Pod>) -> String {
    pods.sort_by_key(|pod| (is_system(&pod.namespace), std::cmp::Reverse(pod.created)));
    some_of(pods.into_iter().map(Pod::id))
}

impl Vitals {
    pub fn of(whole: Whole, targets: &BTreeSet<ResourceId>) -> Self {
        let mut unready = BTreeMap::new();
        for pool in whole.nodes().filter(|node| !node.is_ready()).filter_map(|node| node.pool.clone()) {
            *unready.entry(pool).or_default() += 1;
        }
        let (all, on_targets) =
            (Muster::of(whole.pods()), Muster::of(whole.evictable(&nodes_of(whole, targets))));
        let affected =
            on_targets.strengths().map(|part| Strength { ready: all.ready(&part), ..part }).collect();
        let vitals = Self {
            pending: 0,
            crashing: crashing(whole).len(),
            budgets: lacking(whole),
            unready,
            affected: Some(affected),
        };
        Self { pending: vitals.pending(whole, targets).len(), ..vitals }
    }

    pub fn strengths(&self) -> &[Strength] {
        self.affected.as_deref().unwrap_or_default()
    }

    /// Returns the pending Pods that the job may have to answer for: those of an affected workload, and those that don't start on its nodes.
    fn pending<'a>(&self, whole: Whole<'a>, targets: &BTreeSet<ResourceId>) -> Vec<&'a Pod> {
        let nodes: BTreeSet<&Name> = nodes_of(whole, targets).into_iter().map(|node| &node.name).collect();
        let affected: BTreeSet<_> =
            self.strengths().iter().map(|one| (&one.namespace, Some(&one.owner))).collect();
        let is_related = |pod: &&Pod| {
            self.affected.is_none()
                || affected.contains(&(&pod.namespace, pod.owner.as_ref()))
                || pod.node.as_ref().is_some_and(|node| nodes.contains(node))
        };
        let is_pending =
            |pod: &&Pod| pod.phase == Phase::Pending && !pod.is_terminating && !pod.shape.is_gated;
        whole
            .pods()
            .filter(|pod| pod.is_long_running() || pod.is_daemon())
            .filter(is_pending)
            .filter(is_related)
            .collect()
    }

    /// A workload may have fewer Ready Pods only if its controller now wants fewer.
    fn weaker(&self, whole: Whole) -> Vec<String> {
        let now = Muster::of(whole.pods());
        let describe = |before: &Strength| {
            let wanted =
                whole.replicas.get(&before.id()).map_or(before.ready, |wanted| before.ready.min(*wanted));
            (now.ready(before) < wanted)
                .then(|| format!("{} ({} of {wanted})", before.id(), now.ready(before)))
        };
        users_first(self.strengths().iter().filter_map(describe))
    }

    /// How the cluster is worse now.
    pub fn decline(&self, whole: Whole, targets: &BTreeSet<ResourceId>) -> Option<Symptom> {
        let (pending, crashing, weaker) = (self.pending(whole, targets), crashing(whole), self.weaker(whole));
        if pending.len() > self.pending {
            return Some(Symptom::Pending {
                now: pending.len(),
                before: self.pending,
                named: named(pending),
            });
        } else if crashing.len() > self.crashing {
            return Some(Symptom::Crashing {
                now: crashing.len(),
                before: self.crashing,
                named: named(crashing),
            });
        } else if !weaker.is_empty() {
            return Some(Symptom::Weaker(some_of(weaker.into_iter())));
        }
        let worse = lacking(whole).into_iter().find(|(budget, lacks)| Some(lacks) > self.budgets.get(budget));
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
