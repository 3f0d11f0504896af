//! This module models a cluster's nodes, Pods and related objects as compact summaries.
//! A Pod's spec is never kept, because its environment may hold secrets.

mod admission;
mod allowance;
mod amounts;
mod blueprint;
mod census;
mod compute_class;
mod fit;
mod impact;
mod kubelet;
mod node;
mod pace;
mod pending;
mod placement;
mod pod;
mod prospect;
mod relabelling;
mod resource_limits;
mod shape;
mod strength;
mod upkeep;
mod volume;
mod whole;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use admission::{Blockade, Outage, PodWebhook};
pub use allowance::{Allowance, Share};
pub use amounts::{Amounts, ResourceName};
pub use census::{Census, Load, Usage};
pub use compute_class::{ComputeClass, Priority};
pub use fit::{Fit, Loss, Scene};
pub use impact::{Impact, Sizing};
pub use kubelet::Kubelet;
pub use node::{Node, Readiness};
pub use pace::{HoldKind, NODES_AT_ONCE};
pub use pending::{PendingGroup, Remedy};
pub use placement::{Labels, Needs, Requirement, Terms, Toleration};
pub use pod::{Claim, Event, Owner, Phase, Pod, Refusal, Unplaced};
pub use prospect::{Obstacle, Prospect};
pub use relabelling::shut_out_in_place;
pub use shape::{Peers, Role, Selector, Shape, Spread};
pub use strength::{Muster, Strength};
pub use upkeep::{Budget, DeprecatedApi, Hazard, Tally, Webhook};
pub use volume::{Disk, Volume, Volumes};
pub use whole::Whole;

use super::{Cluster, Entrance, Observed, Port, Problem, Taint};

/// A `Name` is a shared string, since many objects repeat the same names and labels.
pub type Name = Arc<str>;

/// Returns whether a namespace, or a name of the form `namespace/...`, belongs to GKE or Kubernetes.
pub fn is_system(name: &str) -> bool {
    let namespace = name.split('/').next().unwrap_or_default();
    namespace == "gmp-system" || ["kube-", "gke-"].iter().any(|start| namespace.starts_with(start))
}

/// Sorts the user's workloads before GKE's add-ons, so that a truncated list still shows them.
pub fn users_first<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| is_system(name.as_ref()));
    names
}

/// Holds what was read from one cluster's Kubernetes API. Each `Observed` field records its own freshness or failure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workloads {
    /// Why the last attempt to reach the cluster failed, if it did.
    pub failure: Option<Problem>,
    pub entrance: Option<Entrance>,
    pub nodes: Observed<Arc<[Arc<Node>]>>,
    /// The Pods that have no node yet.
    pub pending: Observed<Arc<[Arc<Pod>]>>,
    pub budgets: Observed<Arc<[Budget]>>,
    /// For each pool that lacks nodes, its running VMs that have not joined the cluster. `None` if they can't be listed.
    pub unjoined: BTreeMap<Name, Option<Vec<String>>>,
    /// The Pods' requests, summed by node. The sums are kept, marked stale, after `pods` is dropped.
    pub usage: Observed<Arc<Usage>>,
    pub pods: Observed<Arc<[Arc<Pod>]>>,
    /// Warnings, and the autoscaler's decisions, newest first.
    pub events: Observed<Arc<[Event]>>,
    /// Where the volumes of pending Pods can be attached.
    pub volumes: BTreeMap<Claim, Terms>,
    /// This and `pod_webhooks` are read only when planning a change.
    pub bound_volumes: Observed<Arc<Volumes>>,
    pub pod_webhooks: Observed<Arc<[PodWebhook]>>,
    pub classes: Observed<Arc<[ComputeClass]>>,
    /// The taints that pools put on new nodes and that an agent later removes, as of the last node list.
    pub lifted_taints: Vec<Taint>,
    /// The PDBs that cover no Pod that a drain would evict, as of the last Pod list.
    pub idle_budgets: BTreeSet<String>,
    /// Desired replicas by workload. A gate fetches them only for workloads that have fewer Ready Pods than before.
    pub replicas: BTreeMap<String, usize>,
    pub webhooks: Observed<Arc<[Webhook]>>,
    pub deprecated: Observed<Arc<[DeprecatedApi]>>,
    /// Whether Config Connector's CRDs exist, however they were installed.
    pub has_connector: Observed<bool>,
    /// Running kubelet configurations by node, for the nodes where they were requested.
    pub kubelets: BTreeMap<Name, Observed<Arc<Kubelet>>>,
    /// This and `totals_by_pool` are computed by [`Workloads::with_totals`].
    pub(super) cluster_totals: Census,
    pub(super) by_pool: BTreeMap<Name, Census>,
}

impl Workloads {
    /// Marks the node, Pod and PDB data as stale, but keeps its values.
    pub fn outdate(&mut self) {
        self.nodes.outdate();
        self.pending.outdate();
        self.budgets.outdate();
        self.usage.outdate();
        self.pods.outdate();
        self.unjoined.clear();
        self.entrance = None;
    }

    pub fn fail(&mut self, problem: Problem) {
        self.outdate();
        self.failure = Some(problem);
    }

    /// Returns the reasons why table rows lack data. An unreachable cluster gives one problem, not one per list.
    pub fn problems(&self) -> Vec<&Problem> {
        if let Some(failure) = &self.failure {
            return vec![failure];
        }
        let parts =
            [self.nodes.problem(), self.pending.problem(), self.budgets.problem(), self.usage.problem()];
        let mut problems = Vec::new();
        for problem in parts.into_iter().flatten().chain(self.kubelets.values().find_map(Observed::problem)) {
            if !problems.contains(&problem) {
                problems.push(problem);
            }
        }
        problems
    }

    pub fn note_lifted_taints(&mut self, cluster: &Cluster) {
        self.lifted_taints =
            blueprint::lifted_taints(cluster, self.current_nodes().iter().map(|node| &**node));
    }

    pub fn note_idle_budgets(&mut self, pods: &[Arc<Pod>]) {
        let blocking =
            self.budgets.as_ref().current().into_iter().flat_map(|all| all.iter()).filter(|one| one.blocks());
        let is_idle =
            |budget: &&Budget| !pods.iter().any(|pod| pod.is_evictable() && budget.covers(&pod.shape));
        self.idle_budgets = blocking.filter(is_idle).map(Budget::id).collect();
    }

    /// Returns the ComputeClasses, or nothing if they were not read.
    pub fn compute_classes(&self) -> &[ComputeClass] {
        self.classes.as_ref().latest().map_or(&[], |classes| classes)
    }

    /// Returns the nodes, or nothing if the list is stale or was not read.
    pub fn current_nodes(&self) -> &[Arc<Node>] {
        self.nodes.as_ref().current().map_or(&[], |nodes| nodes)
    }

    pub fn nodes_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Arc<Node>> + Clone {
        self.current_nodes().iter().filter(move |node| node.pool.as_deref() == Some(pool))
    }

    pub fn load_of(&self, node: &str) -> Option<Load> {
        Some(self.usage.as_ref().latest()?.get(node).cloned().unwrap_or_default())
    }

    pub fn events_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Event> {
        let all = self.events.as_ref().latest().into_iter().flat_map(|events| events.iter());
        all.filter(|event| event.is_about(pod))
    }

    /// Returns the kubelet configurations that were read from a pool's current nodes.
    pub fn kubelets_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = (&'a Name, &'a Kubelet)> {
        let read =
            |node: &'a Arc<Node>| Some((&node.name, &**self.kubelets.get(&node.name)?.as_ref().current()?));
        let any = (!self.kubelets.is_empty()).then(|| self.nodes_of(pool).filter_map(read));
        any.into_iter().flatten()
    }

    /// Returns the state of the kubelet read-only port: open if any node has it open, closed only if every Ready node confirms that.
    pub fn running_port(&self, pool: &str) -> Option<Port> {
        let read: Vec<&Kubelet> = self.kubelets_of(pool).map(|(_, kubelet)| kubelet).collect();
        if read.iter().any(|kubelet| kubelet.is_port_open) {
            return Some(Port::Open);
        }
        let was_read = |node: &Arc<Node>| {
            self.kubelets.get(&node.name).is_some_and(|one| one.as_ref().current().is_some())
        };
        let all_were_read = self.nodes_of(pool).filter(|node| node.is_ready()).all(was_read);
        if !read.is_empty() && all_were_read { Some(Port::Closed) } else { None }
    }

    /// Returns the Ready nodes of a pool or of the cluster. The kubelet of a NotReady node can't be queried.
    pub fn askable(&self, pool: Option<&str>) -> Vec<Name> {
        let is_meant =
            |node: &&Arc<Node>| node.is_ready() && pool.is_none_or(|pool| node.pool.as_deref() == Some(pool));
        self.current_nodes().iter().filter(is_meant).map(|node| node.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests;
