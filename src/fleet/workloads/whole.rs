//! A cluster's workloads where nothing that a decision needs is missing or stale.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Budget, Claim, Name, Node, Pod, Terms, Workloads};
use crate::fleet::{Observed, Problem};

/// For each bound claim, where its volume can be attached. `None` for anywhere.
pub type Places = BTreeMap<Claim, Option<Terms>>;

#[derive(Clone, Copy)]
pub struct Whole<'a> {
    pub nodes: &'a [Arc<Node>],
    pods: &'a [Arc<Pod>],
    pub budgets: &'a [Budget],
    places: Option<&'a Places>,
}

impl<'a> Whole<'a> {
    pub fn nodes(self) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes.iter().map(|node| &**node)
    }

    pub fn nodes_of(self, pool: &str) -> impl Iterator<Item = &'a Node> + Clone {
        self.nodes().filter(move |node| node.pool.as_deref() == Some(pool))
    }

    /// Those that are not finished.
    pub fn pods(self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.pods.iter().map(|pod| &**pod).filter(|pod| pod.holds_room())
    }

    /// Those that a drain of the nodes would evict.
    pub fn evictable(self, nodes: &[&Node]) -> Vec<&'a Pod> {
        let names: rustc_hash::FxHashSet<&Name> = nodes.iter().map(|node| &node.name).collect();
        self.pods()
            .filter(|pod| pod.is_evictable() && pod.node.as_ref().is_some_and(|on| names.contains(on)))
            .collect()
    }

    /// `None` if it isn't known.
    pub fn place_of(self, claim: &Claim) -> Option<&'a Option<Terms>> {
        self.places?.get(claim)
    }
}

impl Workloads {
    pub fn fresh_nodes(&self) -> Result<&[Arc<Node>], Problem> {
        self.failure.clone().map_or(Ok(()), Err)?;
        Ok(self.nodes.as_ref().fresh("The nodes")?)
    }

    pub fn whole(&self) -> Result<Whole<'_>, Problem> {
        Ok(Whole {
            nodes: self.fresh_nodes()?,
            pods: self.pods.as_ref().fresh("The Pods")?,
            budgets: self.budgets.as_ref().fresh("The budgets")?,
            places: self.places.as_ref().current().map(|places| &**places),
        })
    }

    /// For planning the steps that follow a drain. Where the Pods will have gone is not known.
    pub fn after_draining(&self, nodes: &[Name]) -> Self {
        let drained: BTreeSet<&Name> = nodes.iter().collect();
        let stays =
            |pod: &&Arc<Pod>| !pod.is_evictable() || pod.node.as_ref().is_none_or(|on| !drained.contains(on));
        let cordon = |node: &Arc<Node>| match drained.contains(&node.name) {
            true => Arc::new(Node { cordoned: true, ..Node::clone(node) }),
            false => node.clone(),
        };
        let pods: Observed<Arc<[_]>> =
            self.pods.as_ref().map(|all| all.iter().filter(stays).cloned().collect());
        Self { nodes: self.nodes.as_ref().map(|all| all.iter().map(cordon).collect()), pods, ..self.clone() }
    }

    /// The budget that keeps a Pod on the node, if one does.
    pub fn holder_of(&self, node: &Node) -> Option<&Budget> {
        let (pods, budgets) = (self.pods.as_ref().current()?, self.budgets.as_ref().current()?);
        let mut own = pods.iter().filter(|pod| pod.is_evictable() && pod.node.as_ref() == Some(&node.name));
        own.find_map(|pod| budgets.iter().find(|budget| budget.covers(&pod.shape) && budget.holds(pod)))
    }

    /// In an upgrade, GKE cordons the nodes that it drains. It names the first, and a budget that holds it.
    pub fn drain_under_way(&self, pool: &str) -> Option<String> {
        let cordoned: Vec<&Arc<Node>> = self.nodes_of(pool).filter(|node| node.cordoned).collect();
        Some(match cordoned.iter().find_map(|node| Some((node, self.holder_of(node)?))) {
            Some((node, budget)) => format!("draining {}, held by the budget {}", node.name, budget.id()),
            None => format!("draining {}", cordoned.first()?.name),
        })
    }

    pub fn blocking_budgets(&self) -> impl Iterator<Item = &Budget> {
        self.budgets
            .as_ref()
            .current()
            .into_iter()
            .flat_map(|all| all.iter())
            .filter(|budget| budget.blocks())
    }
}
