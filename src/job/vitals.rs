//! This module checks for the gate that a cluster's workloads are no worse than before its first step.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::fleet::workloads::{Muster, Name, Node, Phase, Pod, Strength, Whole, is_system, users_first};
use crate::fleet::{Pool, ResourceId};
use crate::text::{count, some_of};

/// Records the health of a cluster's nodes and Pods, for comparison after a change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pending: usize,
    crashing: usize,
    /// The number of unhealthy Pods under each PDB that has any.
    budgets: BTreeMap<String, u32>,
    /// The number of NotReady nodes in each pool that has any.
    unready: BTreeMap<Name, usize>,
    /// The workloads with Pods on the job's pools. `None` in a job of format 2, which counts every pending Pod.
    affected: Option<Vec<Strength>>,
}

/// Describes how the nodes or Pods have got worse. Its message follows the name of a pool or a cluster.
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

/// Returns the crash-looping Pods. Between two crashes a Pod shows no reason, only restarts and that it is not Ready.
fn crashing(whole: Whole<'_>) -> Vec<&Pod> {
    let is_crashing = |pod: &&Pod| {
        pod.reason.as_deref() == Some("CrashLoopBackOff")
            || (pod.restarts > 0 && !pod.is_ready && !pod.is_terminating)
    };
    whole.pods().filter(|pod| !pod.shape.runs_to_completion).filter(is_crashing).collect()
}

/// Returns the number of unhealthy Pods under each PDB that has any.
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

    /// Returns the pending Pods that the job may have caused: those of an affected workload, and those bound to the job's nodes.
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

    /// Describes the workloads that have fewer Ready Pods than before, unless their controller has scaled them down.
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

    /// Returns the first way in which the cluster's Pods are worse than in this record.
    pub fn decline(&self, whole: Whole, targets: &BTreeSet<ResourceId>) -> Option<Symptom> {
        let (pending, crashing, weaker) = (self.pending(whole, targets), crashing(whole), self.weaker(whole));
        if pending.len() > self.pending {
            return Some(Symptom::Pending {
                now: pending.len(),
                before: self.pending,
                named: named(pending),
            });
        }
        if crashing.len() > self.crashing {
            return Some(Symptom::Crashing {
                now: crashing.len(),
                before: self.crashing,
                named: named(crashing),
            });
        }
        if !weaker.is_empty() {
            return Some(Symptom::Weaker(some_of(weaker.into_iter())));
        }
        let worse = lacking(whole).into_iter().find(|(budget, lacks)| Some(lacks) > self.budgets.get(budget));
        worse.map(|(budget, _)| Symptom::Budget(budget))
    }

    /// Checks that a pool's nodes are Ready and, after an upgrade, on its version.
    /// Nodes that were NotReady before are excused, unless the upgrade has recreated them.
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
