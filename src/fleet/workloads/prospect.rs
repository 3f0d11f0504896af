//! This module decides whether one pool could schedule a pending Pod and, if not, finds the first obstacle.

use std::fmt;

use super::resource_limits::ResourceLimits;
use super::{
    Amounts, ComputeClass, Labels, Name, Needs, Node, Pod, Refusal, Requirement, ResourceName, Terms,
    Workloads, blueprint,
};
use crate::fleet::{ClusterView, Limits, Location, Pool, PoolId, Sandbox, Shortage, Taint};
use crate::text::{self, count};

/// Holds the result of checking one pool against a pending Pod.
#[derive(Clone, Debug, PartialEq)]
pub struct Prospect {
    pub pool: PoolId,
    pub obstacle: Obstacle,
    /// How many such Pods would fit on a new node. `None` if the pool has no node to take the size from.
    pub pods_a_node: Option<u64>,
}

/// Says whether a pool can schedule a pending Pod, or why not. Its text completes a sentence that starts with the pool's name.
#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// A node has enough free capacity, and no modelled constraint excludes it.
    HasRoom,
    Shortage(Shortage),
    CanGrow,
    /// Another node would exceed the cluster's limit on this resource.
    ClusterLimit(String),
    /// The pool matches no priority of its ComputeClass, so the autoscaler doesn't grow it.
    Class(Name),
    /// The pool's VMs have GPUs, but its nodes advertise none.
    NoDevicePlugin,
    AtMaximum {
        limits: Limits,
        only_in: Vec<Location>,
        out_of_service: usize,
    },
    Fixed {
        out_of_service: usize,
    },
    SizeUnknown,
    /// The pool's Pods were not read, and the scheduler's message doesn't show that it is full.
    RoomUnknown,
    /// The Pod selects specific nodes, and they can't take it.
    Pinned,
    /// The pool has no node to inspect, and GKE may or may not give its nodes this label.
    MayLack(Requirement),
    TooLarge {
        resource: ResourceName,
        asked: u64,
        room: u64,
    },
    Volume(Requirement),
    Taint(Taint),
    Selector(Requirement),
    NoSandbox,
}

impl Obstacle {
    /// Ranks how far the pool is from scheduling the Pod. Lower is closer.
    pub(super) fn distance(&self) -> u8 {
        match self {
            Self::HasRoom | Self::RoomUnknown => 0,
            Self::CanGrow => 1,
            Self::Shortage(_) | Self::ClusterLimit(_) | Self::Class(_) | Self::NoDevicePlugin => 2,
            Self::AtMaximum { .. } => 3,
            Self::Fixed { .. } => 4,
            Self::SizeUnknown => 5,
            Self::Pinned => 6,
            Self::MayLack(_) => 7,
            Self::TooLarge { .. } => 8,
            Self::Volume(_) => 9,
            Self::Taint(_) => 10,
            Self::Selector(_) => 11,
            Self::NoSandbox => 12,
        }
    }

    /// Returns whether a node of this pool could run the Pod if it had free capacity.
    pub fn suits(&self) -> bool {
        self.distance() <= Self::Pinned.distance()
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let besides = |nodes: usize| match nodes {
            0 => String::new(),
            _ => format!(", with {} cordoned or unwell", count(nodes, "node")),
        };
        match self {
            Self::HasRoom => {
                write!(f, "has room for it, so another rule holds it back, or it is about to be placed")
            }
            Self::CanGrow => write!(f, "suits it, and the autoscaler can add a node"),
            Self::ClusterLimit(resource) => {
                write!(f, "suits it, but another node would pass the cluster's resource limit for {resource}")
            }
            Self::Class(class) => {
                write!(f, "suits it, but matches no priority of the ComputeClass {class}, so it doesn't grow")
            }
            Self::NoDevicePlugin => write!(
                f,
                "has GPUs, but its nodes offer none, so the driver or the device plugin isn't running"
            ),
            Self::Shortage(shortage) => {
                write!(f, "can't get nodes. {}", shortage.to_string().trim_end_matches('.'))
            }
            Self::AtMaximum { limits, only_in, out_of_service } => {
                let place = if only_in.is_empty() {
                    String::new()
                } else {
                    format!(" in {}", text::join(only_in, ", "))
                };
                write!(f, "is at its maximum{place} ({limits}){}", besides(*out_of_service))
            }
            Self::Fixed { out_of_service } => {
                write!(f, "suits it, but doesn't autoscale{}", besides(*out_of_service))
            }
            Self::SizeUnknown => write!(f, "suits it, but its size can't be read"),
            Self::RoomUnknown => write!(f, "suits it, and whether it has room shows once its Pods are read"),
            Self::Pinned => write!(f, "has the node that it asks for, but that is full, cordoned or unwell"),
            Self::MayLack(requirement) => write!(f, "has no node to show whether it has {requirement}"),
            Self::TooLarge { resource, room: 0, .. } => write!(f, "has no {resource}"),
            Self::TooLarge { resource, asked, room } => {
                write!(
                    f,
                    "is too small: it asks for {}, and a node has {}",
                    resource.show(*asked),
                    resource.show(*room)
                )
            }
            Self::Volume(requirement) => write!(f, "can't reach its volume, which needs {requirement}"),
            Self::Taint(taint) => write!(f, "has the taint {taint}"),
            Self::Selector(requirement) => write!(f, "doesn't match its selector, {requirement}"),
            Self::NoSandbox => write!(f, "has no gVisor"),
        }
    }
}

/// Holds a pending Pod's requirements and its cluster, for checking each pool against them.
pub(super) struct Seeker<'a> {
    view: &'a ClusterView,
    workloads: &'a Workloads,
    requests: &'a Amounts,
    needs: &'a Needs,
    volumes: Vec<&'a Terms>,
    /// The scheduler reports insufficient resources, and the Pod has no other constraint that could be the real cause.
    lacks_only_room: bool,
}

/// Represents an existing node of a pool, or the node that the pool would add in one zone.
struct Candidate<'a> {
    labels: Labels,
    zone: Option<Location>,
    node: Option<&'a Node>,
}

impl<'a> Seeker<'a> {
    pub fn new(view: &'a ClusterView, workloads: &'a Workloads, pod: &'a Pod) -> Option<Self> {
        let unplaced = pod.unplaced.as_deref().filter(|one| one.refusal != Some(Refusal::Claim))?;
        let lacks_only_room = unplaced.refusal == Some(Refusal::Room)
            && unplaced.needs.other_rules.is_empty()
            && unplaced.claims.is_empty();
        let volumes = unplaced.claims.iter().filter_map(|claim| workloads.volumes.get(claim)).collect();
        Some(Self {
            view,
            workloads,
            requests: pod.requests(),
            needs: &unplaced.needs,
            volumes,
            lacks_only_room,
        })
    }

    pub fn prospect(&self, pool: &'a Pool) -> Prospect {
        let nodes: Vec<&Node> = self.workloads.nodes_of(&pool.id.name).map(|node| &**node).collect();
        let obstacle = match self.suitable(pool, &nodes) {
            Ok(candidates) => self.want_of_room(pool, &candidates),
            Err(obstacle) => obstacle,
        };
        let pods_a_node = self.live_room(&nodes).and_then(|room| {
            let by_requests = self.requests.iter().map(|(resource, asked)| room.get(&resource) / asked);
            by_requests.chain([room.get(&ResourceName::named("pods"))]).min()
        });
        Prospect { pool: pool.id.clone(), obstacle, pods_a_node }
    }

    /// Returns the pool's existing and potential nodes that could run the Pod if they were empty.
    fn suitable(&self, pool: &Pool, nodes: &[&'a Node]) -> Result<Vec<Candidate<'a>>, Obstacle> {
        if self.needs.wants_gvisor() && pool.sandbox() != Some(Sandbox::Gvisor) {
            return Err(Obstacle::NoSandbox);
        }
        let selected =
            keep(candidates(pool, nodes), |one| self.needs.unmet(&one.labels)).map_err(|unmet| {
                let is_unseen = nodes.is_empty() && blueprint::is_unforeseen(pool, &unmet.key);
                if is_unseen { Obstacle::MayLack(unmet) } else { Obstacle::Selector(unmet) }
            })?;
        let of_pool = blueprint::taints(pool, &self.view.cluster, &self.workloads.lifted_taints);
        let untolerated = |one: &Candidate| match one.node {
            Some(node) => self.needs.untolerated(node.lasting_taints()).cloned(),
            None => self.needs.untolerated(&of_pool).cloned(),
        };
        let tolerated = keep(selected, untolerated).map_err(Obstacle::Taint)?;
        let out_of_reach = |one: &Candidate| self.volumes.iter().find_map(|terms| terms.unmet(&one.labels));
        let in_reach = keep(tolerated, out_of_reach).map_err(Obstacle::Volume)?;
        match self.too_large(pool, nodes) {
            Some(obstacle) => Err(obstacle),
            None => Ok(in_reach),
        }
    }

    /// Returns the largest amount of each resource that any of the nodes has left after its DaemonSet Pods.
    fn live_room(&self, nodes: &[&Node]) -> Option<Amounts> {
        let of_node = |node: &&Node| {
            node.allocatable.less(&self.workloads.load_of(&node.name).unwrap_or_default().daemons)
        };
        nodes.iter().map(of_node).reduce(|mut most, one| {
            most.raise_to(&one);
            most
        })
    }

    fn too_large(&self, pool: &Pool, nodes: &[&Node]) -> Option<Obstacle> {
        let room = self.live_room(nodes).unwrap_or_else(|| self.foreseen_room(pool));
        let resource = self.requests.beyond(&room)?;
        if resource == ResourceName::named(Amounts::GPU) && room.get(&resource) == 0 && pool.has_gpus() {
            return Some(Obstacle::NoDevicePlugin);
        }
        Some(Obstacle::TooLarge { asked: self.requests.get(&resource), room: room.get(&resource), resource })
    }

    /// Predicts a new node's capacity from the pool's settings. A resource that can't be predicted is assumed to suffice.
    fn foreseen_room(&self, pool: &Pool) -> Amounts {
        let mut room = self.requests.clone();
        if let Some((cpu, memory)) = pool.machine().and_then(|machine| machine.allocatable()) {
            room.cpu = cpu;
            room.memory = memory;
        }
        if let gpus @ 1.. = blueprint::gpus(pool) {
            room.set(ResourceName::named(Amounts::GPU), gpus);
        } else if !pool.has_gpus() {
            room.set(ResourceName::named(Amounts::GPU), 0);
        }
        room
    }

    fn want_of_room(&self, pool: &Pool, candidates: &[Candidate]) -> Obstacle {
        let (open, closed): (Vec<&Node>, Vec<&Node>) =
            candidates.iter().filter_map(|one| one.node).partition(|node| {
                node.is_ready() && !node.cordoned && self.needs.untolerated(&node.taints).is_none()
            });
        if open.iter().any(|node| self.fits_on(node)) {
            return Obstacle::HasRoom;
        }
        if !open.is_empty() && self.workloads.usage.as_ref().current().is_none() && !self.lacks_only_room {
            return Obstacle::RoomUnknown;
        }
        let out_of_service = closed.len();
        let zones: Vec<Location> =
            candidates.iter().filter(|one| one.node.is_none()).filter_map(|one| one.zone.clone()).collect();
        // Only existing nodes match the Pod, so adding a node would not help.
        if zones.is_empty() {
            return Obstacle::Pinned;
        }
        let shortage = pool.shortages().into_iter().next().map(Obstacle::Shortage);
        if let Some(shortage) = shortage.clone().filter(|_| pool.size.is_short()) {
            return shortage;
        }
        let Some(limits) = pool.limits() else { return Obstacle::Fixed { out_of_service } };
        match pool.zones_at_maximum() {
            None => Obstacle::SizeUnknown,
            Some(full) if zones.iter().all(|zone| full.contains(zone)) => {
                let only_in = if full.len() < pool.zones().len() { zones } else { Vec::new() };
                Obstacle::AtMaximum { limits, only_in, out_of_service }
            }
            // A shortage can apply here too, because the autoscaler lowers a target size that it could not reach.
            Some(_) => shortage.or_else(|| self.brake_on(pool)).unwrap_or(Obstacle::CanGrow),
        }
    }

    /// Returns what keeps the autoscaler from growing a pool that is below its maximum.
    fn brake_on(&self, pool: &Pool) -> Option<Obstacle> {
        if let Some(class) = ComputeClass::holding_back(self.workloads.compute_classes(), pool) {
            return Some(Obstacle::Class(class.name.clone()));
        }
        let limits =
            ResourceLimits::of(&self.view.cluster, self.workloads.current_nodes().iter().map(|node| &**node));
        let cost = limits.cost(pool, self.workloads.nodes_of(&pool.id.name).map(|node| &**node));
        limits.passed_by(&cost).map(|resource| Obstacle::ClusterLimit(resource.into()))
    }

    /// Returns whether the node has free capacity for the Pod. Without current usage data the answer is always false.
    fn fits_on(&self, node: &Node) -> bool {
        let Some(load) = self.workloads.usage.as_ref().current().and(self.workloads.load_of(&node.name))
        else {
            return false;
        };
        u64::from(load.pods) < node.allocatable.get(&ResourceName::named("pods"))
            && self.requests.beyond(&node.allocatable.less(&load.requests)).is_none()
    }
}

/// Keeps the items for which `objection` returns `None`. If it rejects them all, returns the first objection.
fn keep<T, E>(all: Vec<T>, objection: impl Fn(&T) -> Option<E>) -> Result<Vec<T>, E> {
    let first = all.first().and_then(&objection);
    let kept: Vec<T> = all.into_iter().filter(|one| objection(one).is_none()).collect();
    match first {
        Some(objection) if kept.is_empty() => Err(objection),
        _ => Ok(kept),
    }
}

fn candidates<'a>(pool: &Pool, nodes: &[&'a Node]) -> Vec<Candidate<'a>> {
    let new = pool.zones().into_iter().map(|zone| Candidate {
        labels: blueprint::labels(pool, nodes.first().map(|node| &node.labels), &zone, "a new node"),
        zone: Some(zone),
        node: None,
    });
    let present =
        nodes.iter().map(|node| Candidate { labels: node.labels.clone(), zone: None, node: Some(*node) });
    new.chain(present).collect()
}
