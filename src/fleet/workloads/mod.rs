//! What is inside a cluster, in summary. A Pod's spec is never kept: its environment may hold secrets.

mod allowance;
mod amounts;
mod blueprint;
mod census;
mod fit;
mod impact;
mod kubelet;
mod node;
mod pending;
mod placement;
mod pod;
mod prospect;
mod relabelling;
mod shape;
mod strength;
mod upkeep;
mod whole;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use allowance::{Allowance, Share};
pub use amounts::{Amounts, Resource as Wanted};
pub use census::{Census, Load, Usage};
pub use fit::{Fit, Loss};
pub use impact::{HoldKind, Impact, NODES_AT_ONCE, Sizing};
pub use kubelet::Kubelet;
pub use node::{Node, Readiness};
pub use pending::{PendingGroup, Remedy};
pub use placement::{Labels, Needs, Requirement, Terms, Toleration};
pub use pod::{Claim, Event, Owner, Phase, Pod, Refusal, Unplaced};
pub use prospect::{Obstacle, Prospect};
pub use relabelling::shut_out_in_place;
pub use shape::{Peers, Role, Selector, Shape, Spread};
pub use strength::{Muster, Strength};
pub use upkeep::{Budget, DeprecatedApi, Hazard, Tally, Webhook};
pub use whole::{Places, Whole};

use super::{Entrance, Observed, Port, Problem};

pub type Name = Arc<str>;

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
    /// Read only for a plan.
    pub places: Observed<Arc<Places>>,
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
