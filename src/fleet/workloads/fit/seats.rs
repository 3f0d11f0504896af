//! This module lists the nodes that Pods could be rescheduled on: existing nodes, and nodes that would be created.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{Loss, Scene};
use crate::fleet::workloads::resource_limits::{NodeCost, ResourceLimits};
use crate::fleet::workloads::{Amounts, ComputeClass, Labels, Name, Node, Pod, Shape, Whole, blueprint};
use crate::fleet::{Location, Machine, Pool, Size, Strategy, Taint};

/// Represents an existing or future node in the scheduling simulation.
pub struct Seat<'a> {
    pub node: Option<&'a Node>,
    /// For a future node, the pool that would create it.
    pub maker: Option<&'a Pool>,
    pub standing: Standing,
    pub labels: Cow<'a, Labels>,
    pub taints: Cow<'a, [Taint]>,
    /// `None` for a machine type of unknown size. It counts as unlimited, so a Pod that still doesn't fit certainly won't.
    pub room: Option<Cow<'a, Amounts>>,
    /// For a future node, the DaemonSet and mirror Pods that it will run.
    pub daemons: Vec<&'a Shape>,
    pub cost: NodeCost,
}

/// Says whether a `CandidateNode` exists and accepts Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// The node accepts no Pods, but still counts as a topology spread domain.
    Closed,
    /// The autoscaler would add the node for a Pod that fits nowhere else.
    Spare,
    /// An upgrade would add the node while it works on the node's zone.
    Surge,
    Gone,
}

impl Seat<'_> {
    pub fn zone(&self) -> Option<&str> {
        self.labels.get(Node::ZONE_LABEL)
    }

    pub fn machine(&self) -> Option<Machine<'_>> {
        self.labels.get(Node::MACHINE_LABEL).map(Machine)
    }
}

/// Collects the candidate nodes for one change.
pub struct Seats<'a> {
    pub all: Vec<Seat<'a>>,
    /// Descriptions of what is unknown about the future nodes.
    pub doubts: BTreeSet<String>,
    pub limits: ResourceLimits,
    /// The recreated pool's nodes differ from its current ones, so one round of the upgrade doesn't represent all rounds.
    pub ends_otherwise: bool,
    scene: Scene<'a>,
    /// The Pods that may be evicted, each with its node.
    at_stake: Vec<(&'a Pod, &'a Node)>,
}

impl<'a> Seats<'a> {
    pub fn new(scene: Scene<'a>, loss: &Loss<'a>) -> Self {
        let Scene { whole, after, .. } = scene;
        let mut seats = Self {
            all: whole.nodes().map(present).collect(),
            doubts: BTreeSet::new(),
            limits: ResourceLimits::of(after, whole.nodes()),
            ends_otherwise: false,
            at_stake: whole.evictable_with_nodes(&loss.candidates(whole.nodes())),
            scene,
        };
        for pool in after.pools.iter().filter(|pool| pool.size != Size::Managed) {
            if pool.is_only_planned() {
                seats.add(pool, Standing::Open, pool.per_zone().unwrap_or_default());
            }
            seats.add(pool, Standing::Spare, headroom(scene, pool));
        }
        if let Loss::Recreation { pool, strategy } = loss {
            seats.add_replacements(pool, strategy);
        }
        seats
    }

    fn add_replacements(&mut self, pool: &'a Pool, strategy: &Strategy) {
        let Scene { whole, before, .. } = self.scene;
        // With `maxUnavailable` 0, an upgrade that can't create a new node doesn't delete an old one either.
        let deletes_first = matches!(strategy, Strategy::Surge { unavailable: 1.., .. });
        let (lost, kept): (Vec<_>, Vec<_>) =
            pool.zones().into_iter().partition(|zone| deletes_first && before.is_out_of_stock(pool, zone));
        self.ends_otherwise = !lost.is_empty() || self.makes_other_nodes(pool);
        let count = |zone: Location| {
            let nodes =
                whole.nodes_of(&pool.id.name).filter(|node| node.zone() == Some(zone.as_str())).count()
                    as u32;
            match strategy {
                Strategy::Surge { surge, .. } if !self.ends_otherwise => (zone, nodes.min(*surge)),
                _ => (zone, nodes),
            }
        };
        let counts = kept.into_iter().map(count).collect();
        self.add(pool, Standing::Surge, counts);
    }

    /// Returns whether the pool's new nodes have another machine type or less capacity, or would reject a Pod that runs there now.
    fn makes_other_nodes(&self, pool: &Pool) -> bool {
        let Scene { whole, after, .. } = self.scene;
        let (like, taints) = (whole.node_like(pool), blueprint::taints(pool, after, whole.lifted_taints));
        let room = blueprint::room(pool, like, whole.nodes()).unwrap_or_default();
        let zones = pool.zones();
        let labels: BTreeMap<&str, Labels> = zones
            .iter()
            .map(|zone| (zone.as_str(), blueprint::labels(pool, like.map(|it| &it.labels), zone, "")))
            .collect();
        let is_shut_out = |(pod, node): &(&Pod, &Node)| {
            let needs = &pod.shape.needs;
            needs.untolerated(&taints).is_some()
                || node
                    .zone()
                    .and_then(|zone| labels.get(zone))
                    .is_some_and(|labels| !needs.are_met_by(labels))
        };
        whole.nodes_of(&pool.id.name).any(|node| !blueprint::is_made_by(node, pool))
            || like.is_some_and(|node| node.allocatable.beyond(&room).is_some())
            || self.at_stake.iter().any(is_shut_out)
    }

    fn add(&mut self, pool: &'a Pool, standing: Standing, counts: Vec<(Location, u32)>) {
        let Some((any_zone, _)) = counts.iter().find(|(_, count)| *count > 0) else { return };
        let Scene { whole, after, .. } = self.scene;
        let like = whole.node_like(pool);
        let room = blueprint::room(pool, like, whole.nodes()).map(Cow::<Amounts>::Owned);
        if room.is_none() {
            if standing == Standing::Spare {
                return;
            }
            self.doubts.insert(format!("the size of a new node of {} isn't known", pool.id.name));
        }
        let known = match like {
            Some(node) => node.labels.clone(),
            // Assume no labels: the simulation must not rely on an autoscaled node that may not match the Pod.
            None if standing == Standing::Spare => Labels::default(),
            None => self.assume_labels(pool),
        };
        let taints = blueprint::taints(pool, after, whole.lifted_taints);
        let daemons =
            daemons(whole, pool, like, &blueprint::labels(pool, Some(&known), any_zone, ""), &taints);
        let cost = self.limits.cost(pool, whole.nodes_of(&pool.id.name));
        for (zone, count) in &counts {
            let shared = blueprint::labels(pool, Some(&known), zone, "");
            for _ in 0..*count {
                let labels = blueprint::named(&shared, &format!("new node {}", self.all.len()));
                self.all.push(Seat {
                    node: None,
                    maker: Some(pool),
                    standing,
                    labels: Cow::Owned(labels),
                    taints: taints.clone().into(),
                    room: room.clone(),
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
        for (pod, node) in &self.at_stake {
            let of_volumes =
                self.scene.whole.volumes_of(&pod.shape).filter_map(|volume| volume.place.as_ref());
            for key in pod.shape.needs.keys().chain(of_volumes.flat_map(|terms| terms.keys())) {
                if let Some(value) = node.labels.get(key).filter(|_| !assumed.contains_key(key))
                    && blueprint::is_unforeseen(pool, key)
                {
                    self.doubts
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
    whole: Whole<'a>,
    pool: &Pool,
    like: Option<&Node>,
    labels: &Labels,
    taints: &[Taint],
) -> Vec<&'a Shape> {
    let would_come = |pod: &&Pod| match like {
        Some(node) => pod.node.as_ref() == Some(&node.name),
        // A balloon Pod has no owner, and runs on only one kind of machine.
        None if pod.owner.is_none() => false,
        None => {
            let is_known =
                |key: &str| blueprint::is_system_label(key) && !blueprint::is_unforeseen(pool, key);
            let mut known = pod.shape.needs.selector.iter().filter(|one| is_known(&one.key));
            known.all(|one| one.holds(labels)) && pod.shape.needs.untolerated(taints).is_none()
        }
    };
    let daemons = whole.pods().filter(|pod| pod.is_daemon()).filter(would_come);
    // A mirror Pod's owner is its own node, so mirror Pods are deduplicated by shape instead.
    let set = |pod: &'a Pod| match &pod.owner {
        Some(owner) if &*owner.kind == "DaemonSet" => Ok((&pod.namespace, &owner.name)),
        _ => Err(&*pod.shape),
    };
    daemons.map(|pod| (set(pod), &*pod.shape)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn present(node: &Node) -> Seat<'_> {
    Seat {
        node: Some(node),
        maker: None,
        standing: if node.is_ready() && !node.cordoned { Standing::Open } else { Standing::Closed },
        labels: Cow::Borrowed(&node.labels),
        taints: Cow::Borrowed(&node.taints),
        room: Some(Cow::Borrowed(&node.allocatable)),
        daemons: Vec::new(),
        cost: NodeCost::new(),
    }
}

/// Returns how many nodes the autoscaler may add in each zone. A total limit is split evenly between zones.
/// A pool with a shortage gets none, and neither does a zone where its machine type is out of stock.
fn headroom(Scene { whole, before, .. }: Scene, pool: &Pool) -> Vec<(Location, u32)> {
    const ENOUGH_FOR_A_SMALL_CLUSTER: usize = 64;
    let is_short = before.pool(&pool.id.name).is_some_and(|live| !live.shortages().is_empty());
    let may_grow = !is_short && ComputeClass::holding_back(whole.classes, pool).is_none();
    let Some((limits, zones)) = pool.limits().zip(pool.per_zone()).filter(|_| may_grow) else {
        return Vec::new();
    };
    let (total, count) = (zones.iter().map(|(_, size)| size).sum::<u32>(), zones.len() as u32);
    let enough = whole.nodes.len().max(ENOUGH_FOR_A_SMALL_CLUSTER) as u32;
    let in_zone = |(place, (zone, size)): (u32, (Location, u32))| {
        let more = if before.is_out_of_stock(pool, &zone) {
            0
        } else if limits.per_zone {
            limits.max.saturating_sub(size)
        } else {
            limits.max.saturating_sub(total).saturating_add(place) / count
        };
        (zone, more.min(enough))
    };
    (0..).zip(zones).map(in_zone).collect()
}
