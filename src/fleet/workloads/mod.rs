//! What is inside a cluster, in summary. A Pod's spec is never kept: its environment may hold secrets.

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
pub use amounts::{Amounts, Resource as Wanted};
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

pub type Name = Arc<str>;

/// Whether a namespace, or a name that begins with its namespace and a slash, is one of GKE's or Kubernetes' own.
pub fn is_system(name: &str) -> bool {
    let namespace = name.split('/').next().unwrap_or_default();
    namespace == "gmp-system" || ["kube-", "gke-"].iter().any(|start| namespace.starts_with(start))
}

/// Puts the user's own workloads before GKE's add-ons, so that a list that is cut short shows them.
pub fn users_first<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut names = Vec::from_iter(names);
    names.sort_by_key(|name| is_system(name.as_ref()));
    names
}

/// Each part says for itself whether it was read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workloads {
    /// Why the cluster could not be asked at all, the last time.
    pub failure: Option<Problem>,
    pub entrance: Option<Entrance>,
    pub nodes: Observed<Arc<[Arc<Node>]>>,
    /// The Pods that have no node yet.
    pub pending: Observed<Arc<[Arc<Pod>]>>,
    pub budgets: Observed<Arc<[Budget]>>,
    /// For each pool that lacks nodes: its running VMs that are no node of the cluster, if they could be listed.
    pub unjoined: BTreeMap<Name, Option<Vec<String>>>,
    /// What the Pods on each node ask for. It outlasts `pods`, as stale.
    pub usage: Observed<Arc<Usage>>,
    pub pods: Observed<Arc<[Arc<Pod>]>>,
    /// Warnings, and the autoscaler's decisions, newest first.
    pub events: Observed<Arc<[Event]>>,
    /// Where the volumes of pending Pods can be attached.
    pub volumes: BTreeMap<Claim, Terms>,
    /// These two are read only for a plan.
    pub bound_volumes: Observed<Arc<Volumes>>,
    pub pod_webhooks: Observed<Arc<[PodWebhook]>>,
    pub classes: Observed<Arc<[ComputeClass]>>,
    /// The taints that pools give their nodes and that an agent then removes, as of the last list of nodes.
    pub lifted_taints: Vec<Taint>,
    /// The budgets that cover no Pod that a drain would evict, as of the last list of Pods.
    pub idle_budgets: BTreeSet<String>,
    /// How many Pods some workloads' controllers want. A gate asks about those that have fewer Ready than they had.
    pub replicas: BTreeMap<String, usize>,
    pub webhooks: Observed<Arc<[Webhook]>>,
    pub deprecated: Observed<Arc<[DeprecatedApi]>>,
    /// Whether Config Connector's types are there, however they were installed.
    pub has_connector: Observed<bool>,
    /// By node, for those that someone asked about.
    pub kubelets: BTreeMap<Name, Observed<Arc<Kubelet>>>,
    /// Worked out from the rest by [`Workloads::counted`].
    pub(super) whole: Census,
    pub(super) by_pool: BTreeMap<Name, Census>,
}

impl Workloads {
    /// What is known stays, as stale.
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

    /// Why the rows lack something. A cluster that can't be asked is one problem, not one for each part.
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

    /// Empty unless they were read.
    pub fn compute_classes(&self) -> &[ComputeClass] {
        self.classes.as_ref().latest().map_or(&[], |classes| classes)
    }

    /// Empty unless they are current.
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

    /// The running configurations that have been read of a pool's present nodes.
    pub fn kubelets_of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = (&'a Name, &'a Kubelet)> {
        let read =
            |node: &'a Arc<Node>| Some((&node.name, &**self.kubelets.get(&node.name)?.as_ref().current()?));
        let any = (!self.kubelets.is_empty()).then(|| self.nodes_of(pool).filter_map(read));
        any.into_iter().flatten()
    }

    /// Open if any node's is. Closed only once every Ready node has said so.
    pub fn running_port(&self, pool: &str) -> Option<Port> {
        let read: Vec<&Kubelet> = self.kubelets_of(pool).map(|(_, kubelet)| kubelet).collect();
        if read.iter().any(|kubelet| kubelet.is_port_open) {
            return Some(Port::Open);
        }
        let was_read = |node: &Arc<Node>| {
            self.kubelets.get(&node.name).is_some_and(|one| one.as_ref().current().is_some())
        };
        (!read.is_empty() && self.nodes_of(pool).filter(|node| node.is_ready()).all(was_read))
            .then_some(Port::Closed)
    }

    /// The nodes whose kubelets can be asked: one that isn't Ready has none to answer.
    pub fn askable(&self, pool: Option<&str>) -> Vec<Name> {
        let is_meant =
            |node: &&Arc<Node>| node.is_ready() && pool.is_none_or(|pool| node.pool.as_deref() == Some(pool));
        self.current_nodes().iter().filter(is_meant).map(|node| node.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests;
