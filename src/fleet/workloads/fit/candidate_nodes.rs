//! This module lists the nodes that Pods could be rescheduled on: existing nodes, and nodes that would be created.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{ChangeScenario, NodeLoss};
use crate::fleet::workloads::resource_limits::{NodeCost, ResourceLimits};
use crate::fleet::workloads::{
    CompleteWorkloads, ComputeClass, Labels, Name, Node, Pod, PodShape, ResourceList, node_template,
};
use crate::fleet::{Location, Machine, Pool, Size, Taint, UpgradeStrategy};

/// Represents an existing or future node in the scheduling simulation.
pub struct CandidateNode<'a> {
    pub node: Option<&'a Node>,
    /// For a future node, the pool that would create it.
    pub future_pool: Option<&'a Pool>,
    pub availability: NodeAvailability,
    pub labels: Cow<'a, Labels>,
    pub taints: Cow<'a, [Taint]>,
    /// `None` for a machine type of unknown size. It counts as unlimited, so a Pod that still doesn't fit certainly won't.
    pub allocatable: Option<Cow<'a, ResourceList>>,
    /// For a future node, the DaemonSet and mirror Pods that it will run.
    pub daemons: Vec<&'a PodShape>,
    pub cost: NodeCost,
}

/// Says whether a `CandidateNode` exists and accepts Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeAvailability {
    Schedulable,
    /// The node accepts no Pods, but still counts as a topology spread domain.
    Unschedulable,
    /// The autoscaler would add the node for a Pod that fits nowhere else.
    Autoscalable,
    /// An upgrade would add the node while it works on the node's zone.
    Surge,
    Absent,
}

impl CandidateNode<'_> {
    pub fn zone(&self) -> Option<&str> {
        self.labels.get(Node::ZONE_LABEL)
    }

    pub fn machine(&self) -> Option<Machine<'_>> {
        self.labels.get(Node::MACHINE_LABEL).map(Machine)
    }
}

/// Collects the candidate nodes for one change.
pub struct CandidateNodes<'a> {
    pub all: Vec<CandidateNode<'a>>,
    /// Descriptions of what is unknown about the future nodes.
    pub uncertainties: BTreeSet<String>,
    pub limits: ResourceLimits,
    /// The recreated pool's nodes differ from its current ones, so one round of the upgrade doesn't represent all rounds.
    pub final_nodes_differ: bool,
    scenario: ChangeScenario<'a>,
    /// The Pods that may be evicted, each with its node.
    affected: Vec<(&'a Pod, &'a Node)>,
}

impl<'a> CandidateNodes<'a> {
    pub fn new(scenario: ChangeScenario<'a>, loss: &NodeLoss<'a>) -> Self {
        let ChangeScenario { workloads, after, .. } = scenario;
        let mut candidates = Self {
            all: workloads.nodes().map(from_existing_node).collect(),
            uncertainties: BTreeSet::new(),
            limits: ResourceLimits::for_cluster(after, workloads.nodes()),
            final_nodes_differ: false,
            affected: workloads.evictable_with_nodes(&loss.candidates(workloads.nodes())),
            scenario,
        };
        for pool in after.pools.iter().filter(|pool| pool.size != Size::Managed) {
            if pool.is_only_planned() {
                candidates.add(pool, NodeAvailability::Schedulable, pool.size_per_zone().unwrap_or_default());
            }
            candidates.add(pool, NodeAvailability::Autoscalable, headroom(scenario, pool));
        }
        if let NodeLoss::Recreation { pool, strategy } = loss {
            candidates.add_replacements(pool, strategy);
        }
        candidates
    }

    fn add_replacements(&mut self, pool: &'a Pool, strategy: &UpgradeStrategy) {
        let ChangeScenario { workloads, before, .. } = self.scenario;
        // With `maxUnavailable` 0, an upgrade that can't create a new node doesn't delete an old one either.
        let deletes_first = matches!(strategy, UpgradeStrategy::Surge { unavailable: 1.., .. });
        let (lost, kept): (Vec<_>, Vec<_>) =
            pool.zones().into_iter().partition(|zone| deletes_first && before.is_out_of_stock(pool, zone));
        self.final_nodes_differ = !lost.is_empty() || self.new_nodes_differ(pool);
        let count = |zone: Location| {
            let nodes =
                workloads.nodes_of(&pool.id.name).filter(|node| node.zone() == Some(zone.as_str())).count()
                    as u32;
            match strategy {
                UpgradeStrategy::Surge { surge, .. } if !self.final_nodes_differ => (zone, nodes.min(*surge)),
                _ => (zone, nodes),
            }
        };
        let counts = kept.into_iter().map(count).collect();
        self.add(pool, NodeAvailability::Surge, counts);
    }

    /// Returns whether the pool's new nodes have another machine type or less capacity, or would reject a Pod that runs there now.
    fn new_nodes_differ(&self, pool: &Pool) -> bool {
        let ChangeScenario { workloads, after, .. } = self.scenario;
        let (like, taints) = (
            workloads.representative_node(pool),
            node_template::taints(pool, after, workloads.removed_taints),
        );
        let capacity = node_template::allocatable(pool, like, workloads.nodes()).unwrap_or_default();
        let zones = pool.zones();
        let labels: BTreeMap<&str, Labels> = zones
            .iter()
            .map(|zone| (zone.as_str(), node_template::labels(pool, like.map(|it| &it.labels), zone, "")))
            .collect();
        let is_excluded = |(pod, node): &(&Pod, &Node)| {
            let constraints = &pod.shape.constraints;
            constraints.untolerated(&taints).is_some()
                || node
                    .zone()
                    .and_then(|zone| labels.get(zone))
                    .is_some_and(|labels| !constraints.are_met_by(labels))
        };
        workloads.nodes_of(&pool.id.name).any(|node| !node_template::matches_pool(node, pool))
            || like.is_some_and(|node| node.allocatable.first_exceeding(&capacity).is_some())
            || self.affected.iter().any(is_excluded)
    }

    fn add(&mut self, pool: &'a Pool, availability: NodeAvailability, counts: Vec<(Location, u32)>) {
        let Some((any_zone, _)) = counts.iter().find(|(_, count)| *count > 0) else { return };
        let ChangeScenario { workloads, after, .. } = self.scenario;
        let like = workloads.representative_node(pool);
        let capacity =
            node_template::allocatable(pool, like, workloads.nodes()).map(Cow::<ResourceList>::Owned);
        if capacity.is_none() {
            if availability == NodeAvailability::Autoscalable {
                return;
            }
            self.uncertainties.insert(format!("the size of a new node of {} isn't known", pool.id.name));
        }
        let known = match like {
            Some(node) => node.labels.clone(),
            // Assume no labels: the simulation must not rely on an autoscaled node that may not match the Pod.
            None if availability == NodeAvailability::Autoscalable => Labels::default(),
            None => self.assume_labels(pool),
        };
        let taints = node_template::taints(pool, after, workloads.removed_taints);
        let daemons =
            daemons(workloads, pool, like, &node_template::labels(pool, Some(&known), any_zone, ""), &taints);
        let cost = self.limits.cost(pool, workloads.nodes_of(&pool.id.name));
        for (zone, count) in &counts {
            let shared = node_template::labels(pool, Some(&known), zone, "");
            for _ in 0..*count {
                let labels = node_template::with_node_name(&shared, &format!("new node {}", self.all.len()));
                self.all.push(CandidateNode {
                    node: None,
                    future_pool: Some(pool),
                    availability,
                    labels: Cow::Owned(labels),
                    taints: taints.clone().into(),
                    allocatable: capacity.clone(),
                    daemons: daemons.clone(),
                    cost: cost.clone(),
                });
            }
        }
    }

    /// Returns the unpredictable system labels that the affected Pods need. New nodes are assumed to get them,
    /// and each assumption is recorded as an uncertainty.
    fn assume_labels(&mut self, pool: &Pool) -> Labels {
        let mut assumed = BTreeMap::<Name, Name>::new();
        for (pod, node) in &self.affected {
            let of_volumes = self
                .scenario
                .workloads
                .volumes_of(&pod.shape)
                .filter_map(|volume| volume.node_affinity.as_ref());
            for key in pod.shape.constraints.keys().chain(of_volumes.flat_map(|terms| terms.keys())) {
                if let Some(value) = node.labels.get(key).filter(|_| !assumed.contains_key(key))
                    && node_template::is_unpredictable(pool, key)
                {
                    self.uncertainties
                        .insert(format!("a new node of {} may or may not get the label {key}", pool.id.name));
                    assumed.insert(key.into(), value.into());
                }
            }
        }
        assumed.into_iter().collect()
    }
}

/// Returns the daemon Pods that a new node would run: those on `like` or, without it, all that aren't known to be excluded.
fn daemons<'a>(
    workloads: CompleteWorkloads<'a>,
    pool: &Pool,
    like: Option<&Node>,
    labels: &Labels,
    taints: &[Taint],
) -> Vec<&'a PodShape> {
    let would_come = |pod: &&Pod| match like {
        Some(node) => pod.node.as_ref() == Some(&node.name),
        // A balloon Pod has no owner, and runs on only one kind of machine.
        None if pod.owner.is_none() => false,
        None => {
            let is_known = |key: &str| {
                node_template::is_system_label(key) && !node_template::is_unpredictable(pool, key)
            };
            let mut known = pod.shape.constraints.selector.iter().filter(|one| is_known(&one.key));
            known.all(|one| one.matches(labels)) && pod.shape.constraints.untolerated(taints).is_none()
        }
    };
    let daemons = workloads.pods().filter(|pod| pod.is_daemon()).filter(would_come);
    // A mirror Pod's owner is its own node, so mirror Pods are deduplicated by shape instead.
    let set = |pod: &'a Pod| match &pod.owner {
        Some(owner) if &*owner.kind == "DaemonSet" => Ok((&pod.namespace, &owner.name)),
        _ => Err(&*pod.shape),
    };
    daemons.map(|pod| (set(pod), &*pod.shape)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn from_existing_node(node: &Node) -> CandidateNode<'_> {
    CandidateNode {
        node: Some(node),
        future_pool: None,
        availability: if node.is_ready() && !node.cordoned {
            NodeAvailability::Schedulable
        } else {
            NodeAvailability::Unschedulable
        },
        labels: Cow::Borrowed(&node.labels),
        taints: Cow::Borrowed(&node.taints),
        allocatable: Some(Cow::Borrowed(&node.allocatable)),
        daemons: Vec::new(),
        cost: NodeCost::new(),
    }
}

/// Returns how many nodes the autoscaler may add in each zone. A total limit is split evenly between zones.
/// A pool with a shortage gets none, and neither does a zone where its machine type is out of stock.
fn headroom(ChangeScenario { workloads, before, .. }: ChangeScenario, pool: &Pool) -> Vec<(Location, u32)> {
    const ENOUGH_FOR_A_SMALL_CLUSTER: usize = 64;
    let is_short = before.pool(&pool.id.name).is_some_and(|live| !live.shortages().is_empty());
    let may_grow = !is_short && ComputeClass::blocking_scale_up(workloads.classes, pool).is_none();
    let Some((limits, zones)) = pool.autoscaling_limits().zip(pool.size_per_zone()).filter(|_| may_grow)
    else {
        return Vec::new();
    };
    let (total, count) = (zones.iter().map(|(_, size)| size).sum::<u32>(), zones.len() as u32);
    let enough = workloads.nodes.len().max(ENOUGH_FOR_A_SMALL_CLUSTER) as u32;
    let in_zone = |(index, (zone, size)): (u32, (Location, u32))| {
        let more = if before.is_out_of_stock(pool, &zone) {
            0
        } else if limits.per_zone {
            limits.max.saturating_sub(size)
        } else {
            limits.max.saturating_sub(total).saturating_add(index) / count
        };
        (zone, more.min(enough))
    };
    (0..).zip(zones).map(in_zone).collect()
}
