//! This module reduces a cluster to arrays of numbers, so that a trial is cheap: free capacity per node, and Pods in classes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::candidate_nodes::{CandidateNode, CandidateNodes, NodeAvailability};
use super::topology::{self, CounterLinks, TopologyCounter};
use super::{ChangeScenario, NodeLoss};
use crate::fleet::workloads::resource_limits::ResourceLimits;
use crate::fleet::workloads::{
    CompleteWorkloads, ComputeClass, Disk, Name, NodeSelectorTerms, Pod, PodRole, PodShape, ResourceName,
    UnschedulableReason,
};

pub const CPU: usize = 0;
pub const MEMORY: usize = 1;

/// Names something of which a node has a limited amount: a resource or a host port.
#[derive(Clone, PartialEq)]
enum NodeResource {
    Quantity(ResourceName),
    HostPort(Name),
}

/// Holds the precomputed scheduling data for all Pods of one shape.
pub struct PodClass<'a> {
    pub shape: &'a PodShape,
    /// The amount requested of each `NodeResource`, by its index.
    pub requests: Vec<(usize, i64)>,
    /// The indices of the nodes whose labels and taints admit these Pods.
    pub feasible_nodes: Rc<[usize]>,
    pub counter_links: CounterLinks<'a>,
    /// For Pods with a topology spread: the index of their PDB, and how many evictions it allows.
    pub budget: Option<(usize, u32)>,
    /// The Pods' ComputeClass would create a pool for them.
    pub may_get_pool: bool,
    /// The Pods are never reported as unschedulable: they are placeholders, or a local volume ties them to their node.
    pub is_exempt: bool,
}

/// Pairs a Pod with the index of its `PodClass`.
pub type ClassifiedPod<'a> = (usize, &'a Pod);

/// Holds the part of the model that changes as a trial places Pods.
#[derive(Clone, Default)]
pub struct SchedulingState {
    /// The free amount of each resource on each node, in row-major order by node.
    free: Vec<i64>,
    resource_count: usize,
    /// For each topology counter, the number of Pods in each domain.
    pub counts: Vec<Vec<u32>>,
}

/// Holds the nodes, Pod classes and initial state that all trials of a simulation share.
pub struct SchedulingModel<'a> {
    pub nodes: Vec<CandidateNode<'a>>,
    pub node_index: FxHashMap<&'a str, usize>,
    pub classes: Vec<PodClass<'a>>,
    pub counters: Vec<TopologyCounter<'a>>,
    /// For each node, the Pods that draining it would evict.
    pub evictable_pods: Vec<Vec<ClassifiedPod<'a>>>,
    /// The Pods that are already pending. They are placed before the evicted Pods.
    pub pending_pods: Vec<ClassifiedPod<'a>>,
    pub initial_state: SchedulingState,
    pub limits: ResourceLimits,
    final_nodes_differ: bool,
    uncertainties: BTreeSet<String>,
    workloads: CompleteWorkloads<'a>,
}

impl SchedulingState {
    pub fn free(&self, node: usize, resource: usize) -> i64 {
        self.free[node * self.resource_count + resource]
    }

    /// Adds a Pod to a node if `by` is 1, or removes it if `by` is -1.
    pub fn adjust(&mut self, class: &PodClass, node: usize, by: i32, counters: &[TopologyCounter]) {
        self.adjust_resources(class, node, by);
        for counter in &class.counter_links.counted_in {
            if let Some(domain) = counters[*counter].domains.by_node[node] {
                let count = &mut self.counts[*counter][domain as usize];
                *count = count.saturating_add_signed(by);
            }
        }
    }

    fn adjust_resources(&mut self, class: &PodClass, node: usize, by: i32) {
        for (resource, amount) in &class.requests {
            self.free[node * self.resource_count + resource] -= amount * i64::from(by);
        }
    }
}

impl<'a> SchedulingModel<'a> {
    pub fn new(scenario: ChangeScenario<'a>, loss: &NodeLoss<'a>) -> Self {
        let (workloads, CandidateNodes { all: candidates, uncertainties, limits, final_nodes_differ, .. }) =
            (scenario.workloads, CandidateNodes::new(scenario, loss));
        // Every evicted Pod could preempt a Pod whose priority is below `preempts_below`.
        let moving = workloads
            .evictable(&loss.candidates(workloads.nodes()))
            .into_iter()
            .filter(|pod| !pod.shape.is_placeholder());
        let rank = |pod: &Pod| if pod.shape.never_preempts { i32::MIN } else { pod.shape.priority };
        let preempts_below = moving.map(rank).min().unwrap_or(0);
        let (mut class_of, mut shapes) = (FxHashMap::default(), Vec::new());
        for shape in workloads.pods().map(|pod| &*pod.shape) {
            class_of.entry(std::ptr::from_ref(shape)).or_insert_with(|| {
                shapes.push(shape);
                shapes.len() - 1
            });
        }
        let (counters, links) = topology::build_counters(&shapes, &candidates);
        let (classes, resources) = classes(workloads, &shapes, links, &candidates, preempts_below);
        let named =
            candidates.iter().enumerate().filter_map(|(index, node)| Some((&*node.node?.name, index)));
        let mut model = Self {
            node_index: named.collect(),
            initial_state: SchedulingState {
                free: candidates
                    .iter()
                    .flat_map(|node| resources.iter().map(|resource| resource.capacity_on(node)))
                    .collect(),
                resource_count: resources.len(),
                counts: counters.iter().map(|counter| vec![0; counter.domains.count]).collect(),
            },
            evictable_pods: vec![Vec::new(); candidates.len()],
            pending_pods: Vec::new(),
            limits,
            final_nodes_differ,
            uncertainties,
            nodes: candidates,
            classes,
            counters,
            workloads,
        };
        model.add_existing_pods(|shape| class_of[&std::ptr::from_ref(shape)]);
        model.pending_pods.retain(|(_, pod)| {
            let waits_for_claim = pod
                .pending_info
                .as_ref()
                .is_some_and(|it| it.unschedulable == Some(UnschedulableReason::VolumeClaim));
            !(pod.shape.is_gated || waits_for_claim || pod.shape.priority < preempts_below)
        });
        model
    }

    /// Returns whether a trial simulates the upgrade's final state. Every other trial does if the new nodes differ from the old.
    pub fn simulates_final_state(&self, trial: u64) -> bool {
        self.final_nodes_differ && trial.is_multiple_of(2)
    }

    /// Returns one Pod of each class that would be evicted from these nodes and recreated by its controller.
    fn displaced(&self, candidates: &[usize]) -> impl Iterator<Item = (&PodClass<'a>, &'a Pod)> {
        let one_of_each: BTreeMap<usize, &Pod> =
            candidates.iter().flat_map(|node| &self.evictable_pods[*node]).copied().collect();
        let all = one_of_each.into_iter().map(|(class, pod)| (&self.classes[class], pod));
        all.filter(|(class, pod)| pod.shape.role == PodRole::Replica && !class.is_exempt)
    }

    /// Returns the nodes that a class may be scheduled on, except those in `lost`, which must be sorted.
    fn nodes_for(&self, class: &PodClass, lost: &[usize], with_spares: bool) -> Vec<&CandidateNode<'a>> {
        let candidates = class
            .feasible_nodes
            .iter()
            .filter(|node| lost.binary_search(node).is_err())
            .map(|node| &self.nodes[*node]);
        candidates
            .filter(|node| {
                node.availability != NodeAvailability::Unschedulable
                    && (with_spares || node.availability != NodeAvailability::Autoscalable)
            })
            .collect()
    }

    pub fn unattachable(&self, lost: &[usize], with_spares: bool) -> BTreeMap<String, String> {
        let rejection = |(class, pod): (&PodClass, &Pod)| {
            let mut disks = self.workloads.volumes_of(class.shape).filter_map(|volume| match &volume.disk {
                Disk::OfType(disk) => Some(disk),
                Disk::None | Disk::OfUnknownType => None,
            });
            let why = disks.find_map(|disk| {
                let candidates = self.nodes_for(class, lost, with_spares);
                let machine = candidates
                    .into_iter()
                    .filter_map(CandidateNode::machine)
                    .find(|it| it.supports_disk(disk) == Some(false))?;
                Some(format!("{machine} can't attach its {disk} disk"))
            })?;
            Some((pod.workload_id(), why))
        };
        self.displaced(lost).filter_map(rejection).collect()
    }

    /// Returns whether the Pod may move to another machine series that isn't known to support its disks.
    fn may_not_attach(&self, class: &PodClass, pod: &Pod, lost: &[usize]) -> bool {
        let node_index =
            pod.node.as_deref().and_then(|node| self.nodes[*self.node_index.get(node)?].machine());
        self.workloads.volumes_of(class.shape).filter(|volume| volume.disk != Disk::None).any(|volume| {
            let machines = self.nodes_for(class, lost, false).into_iter().filter_map(CandidateNode::machine);
            machines.filter(|it| node_index.is_some_and(|node_index| node_index.series() != it.series())).any(
                |it| match &volume.disk {
                    Disk::OfType(disk) => it.supports_disk(disk).is_none(),
                    _ => it.supports_disk("pd-standard") != Some(true),
                },
            )
        })
    }

    fn add_existing_pods(&mut self, class_of: impl Fn(&PodShape) -> usize) {
        for (index, candidate) in self.nodes.iter().enumerate() {
            for daemon in &candidate.daemons {
                self.initial_state.adjust_resources(&self.classes[class_of(daemon)], index, 1);
            }
        }
        for pod in self.workloads.pods() {
            let class = class_of(&pod.shape);
            match pod.node.as_deref().map(|node| self.node_index.get(node).copied()) {
                Some(Some(candidate)) if pod.is_terminating => {
                    self.initial_state.adjust_resources(&self.classes[class], candidate, 1)
                }
                // The node's free capacity is unknown, so nothing more is scheduled on it.
                Some(Some(candidate)) if pod.shape.unmodelled.contains(&PodShape::INVALID_REQUEST) => {
                    self.nodes[candidate].availability = NodeAvailability::Unschedulable;
                    if pod.is_evictable() {
                        self.evictable_pods[candidate].push((class, pod));
                    }
                }
                Some(Some(candidate)) => {
                    self.initial_state.adjust(&self.classes[class], candidate, 1, &self.counters);
                    if pod.is_evictable() {
                        self.evictable_pods[candidate].push((class, pod));
                    }
                }
                None if pod.is_evictable() => self.pending_pods.push((class, pod)),
                _ => {}
            }
        }
    }

    /// Describes the unmodelled constraints that could keep a Pod from these nodes from being rescheduled.
    pub fn uncertainties(&self, candidates: &[usize]) -> BTreeSet<String> {
        let mut uncertainties = self.uncertainties.clone();
        for (class, pod) in self.displaced(candidates) {
            let mut rules = pod.shape.unmodelled.clone();
            if self.workloads.volumes_of(class.shape).count() < class.shape.claims.len() {
                rules.push("a volume that can't be read");
            }
            if self.may_not_attach(class, pod, candidates) {
                rules.push("a disk that another machine series may not attach");
            }
            uncertainties.extend(rules.into_iter().map(|rule| format!("{} has {rule}", pod.workload_id())));
        }
        uncertainties
    }
}

impl NodeResource {
    fn capacity_on(&self, node: &CandidateNode) -> i64 {
        match self {
            Self::Quantity(resource) => node
                .allocatable
                .as_ref()
                .map_or(i64::MAX / 2, |allocatable| bounded(allocatable.get(resource))),
            Self::HostPort(_) => 1,
        }
    }
}

/// Caps an amount far above any node's capacity, but low enough that sums don't overflow.
fn bounded(amount: u64) -> i64 {
    amount.min(1 << 50) as i64
}

fn classes<'a>(
    workloads: CompleteWorkloads<'a>,
    shapes: &[&'a PodShape],
    links: Vec<CounterLinks<'a>>,
    candidates: &[CandidateNode],
    preempts_below: i32,
) -> (Vec<PodClass<'a>>, Vec<NodeResource>) {
    let mut resources =
        vec![NodeResource::Quantity(ResourceName::Cpu), NodeResource::Quantity(ResourceName::Memory)];
    let mut suitable = BTreeMap::new();
    let class = |(shape, links): (&&'a PodShape, CounterLinks<'a>)| {
        let requests = shape.requests.iter().chain([(ResourceName::named("pods"), 1)]);
        let wanted = requests.map(|(resource, amount)| (NodeResource::Quantity(resource), bounded(amount)));
        let wanted =
            wanted.chain(shape.host_ports.iter().map(|port| (NodeResource::HostPort(port.clone()), 1)));
        let gives_way = shape.is_placeholder() && shape.priority < preempts_below;
        let wants = wanted
            .filter(|_| !gives_way)
            .map(|(node_resource, amount)| (index_or_insert(&mut resources, node_resource), amount))
            .collect();
        let volumes: Vec<&NodeSelectorTerms> =
            workloads.volumes_of(shape).filter_map(|volume| volume.node_affinity.as_ref()).collect();
        let lets_in = |node: &CandidateNode| {
            shape.constraints.are_met_by(&node.labels)
                && shape.constraints.untolerated(&*node.taints).is_none()
                && volumes.iter().all(|terms| terms.matches(&node.labels))
        };
        let candidates = suitable.entry((&shape.constraints, volumes.clone())).or_insert_with(|| {
            (0..candidates.len()).filter(|node| lets_in(&candidates[*node])).collect::<Rc<[usize]>>()
        });
        let limits_eviction = |(index, budget): (usize, &crate::fleet::workloads::DisruptionBudget)| {
            Some((index, budget.allowed().filter(|allowed| *allowed > 0 && budget.covers(shape))?))
        };
        PodClass {
            budget: if shape.spread.is_empty() {
                None
            } else {
                workloads.budgets.iter().enumerate().find_map(limits_eviction)
            },
            may_get_pool: ComputeClass::creating_pool_for(workloads.classes, &shape.constraints).is_some(),
            is_exempt: shape.is_placeholder() || workloads.has_local_volume(shape),
            feasible_nodes: candidates.clone(),
            shape,
            requests: wants,
            counter_links: links,
        }
    };
    (shapes.iter().zip(links).map(class).collect(), resources)
}

fn index_or_insert(resources: &mut Vec<NodeResource>, resource: NodeResource) -> usize {
    resources.iter().position(|known| *known == resource).unwrap_or_else(|| {
        resources.push(resource);
        resources.len() - 1
    })
}
