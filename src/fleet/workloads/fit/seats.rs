//! The nodes that Pods could go to: those that are there, and those that would come.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::Loss;
use crate::fleet::workloads::{Amounts, Labels, Name, Node, Pod, Shape, Whole, blueprint};
use crate::fleet::{Cluster, Location, Pool, Size, Strategy, Taint};

pub struct Seat<'a> {
    pub node: Option<&'a Node>,
    pub pool: Option<&'a Name>,
    pub standing: Standing,
    pub labels: Cow<'a, Labels>,
    pub taints: Cow<'a, [Taint]>,
    /// `None` for a machine of unknown size. It is taken to be boundless, so that what strands even so is certain to.
    pub room: Option<Cow<'a, Amounts>>,
    /// Those that a node still to come will get.
    pub daemons: Vec<&'a Shape>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Open,
    /// It takes no Pod, but is still a domain for topology spread.
    Closed,
    /// The autoscaler would add it for a Pod that has no other place.
    Spare,
    /// An upgrade would add it, in the zone that it is at work in.
    Surge,
    Gone,
}

impl Seat<'_> {
    pub fn zone(&self) -> Option<&str> {
        self.labels.get(Node::ZONE_LABEL)
    }
}

pub struct Seats<'a> {
    pub all: Vec<Seat<'a>>,
    /// The pools that are to get nodes of a size that isn't known.
    pub unknown: Vec<&'a Pool>,
    whole: Whole<'a>,
    cluster: &'a Cluster,
}

impl<'a> Seats<'a> {
    pub fn new(whole: Whole<'a>, cluster: &'a Cluster, loss: &Loss<'a>) -> Self {
        let mut seats =
            Self { all: whole.nodes().map(present).collect(), unknown: Vec::new(), whole, cluster };
        for pool in cluster.pools.iter().filter(|pool| pool.size != Size::Managed) {
            if pool.is_only_planned() {
                seats.add(pool, Standing::Open, pool.per_zone().unwrap_or_default());
            }
            seats.add(pool, Standing::Spare, headroom(pool, whole.nodes.len()));
        }
        if let Loss::Recreation { pool, strategy } = loss {
            let in_zone = |zone: &Location| {
                whole.nodes_of(&pool.id.name).filter(|node| node.zone() == Some(zone.as_str())).count() as u32
            };
            let surge = |zone: Location| match strategy {
                Strategy::Surge { surge, .. } if !changes_machines(whole, pool) => {
                    (zone.clone(), in_zone(&zone).min(*surge))
                }
                _ => (zone.clone(), in_zone(&zone)),
            };
            seats.add(pool, Standing::Surge, pool.zones().into_iter().map(surge).collect());
        }
        seats
    }

    fn add(&mut self, pool: &'a Pool, standing: Standing, counts: Vec<(Location, u32)>) {
        let Some((any_zone, _)) = counts.iter().find(|(_, count)| *count > 0) else { return };
        let like = self.whole.nodes().find(|node| node.is_ready() && blueprint::is_made_by(node, pool));
        let room = match like {
            Some(node) => Some(Cow::Borrowed(&node.allocatable)),
            None => blueprint::least_room(pool, self.whole.nodes()).map(Cow::Owned),
        };
        match (&room, standing) {
            (None, Standing::Spare) => return,
            (None, _) => self.unknown.push(pool),
            (Some(_), _) => {}
        }
        let taints = blueprint::taints(pool, self.cluster);
        let daemons = self.daemons(like, &blueprint::labels(pool, like, any_zone, ""), &taints);
        for (zone, count) in &counts {
            for _ in 0..*count {
                let labels = blueprint::labels(pool, like, zone, &format!("new node {}", self.all.len()));
                self.all.push(Seat {
                    node: None,
                    pool: Some(&pool.id.name),
                    standing,
                    labels: Cow::Owned(labels),
                    taints: taints.clone().into(),
                    room: room.clone(),
                    daemons: daemons.clone(),
                });
            }
        }
    }

    /// Those on a node like it or, with none to look at, all that aren't known to stay away.
    fn daemons(&self, like: Option<&Node>, labels: &Labels, taints: &[Taint]) -> Vec<&'a Shape> {
        let would_come = |pod: &&Pod| match like {
            Some(node) => pod.node.as_ref() == Some(&node.name),
            None => {
                let mut known =
                    pod.shape.needs.selector.iter().filter(|one| blueprint::is_foreseen(&one.key));
                known.all(|one| one.holds(labels)) && pod.shape.needs.untolerated(taints).is_none()
            }
        };
        let daemons = self.whole.pods().filter(|pod| pod.is_daemon()).filter(would_come);
        // Each mirror Pod's owner is its own node, so those are told apart by their shapes.
        let set = |pod: &'a Pod| match &pod.owner {
            Some(owner) if &*owner.kind == "DaemonSet" => Ok((&pod.namespace, &owner.name)),
            _ => Err(&*pod.shape),
        };
        daemons.map(|pod| (set(pod), &*pod.shape)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
}

pub fn changes_machines(whole: Whole, pool: &Pool) -> bool {
    whole.nodes_of(&pool.id.name).any(|node| !blueprint::is_made_by(node, pool))
}

fn present(node: &Node) -> Seat<'_> {
    Seat {
        node: Some(node),
        pool: node.pool.as_ref(),
        standing: if node.is_ready() && !node.cordoned { Standing::Open } else { Standing::Closed },
        labels: Cow::Borrowed(&node.labels),
        taints: Cow::Borrowed(&node.taints),
        room: Some(Cow::Borrowed(&node.allocatable)),
        daemons: Vec::new(),
    }
}

/// What the autoscaler may add in each zone. A total is shared out evenly, and a pool that is short of nodes gets none.
fn headroom(pool: &Pool, cluster_nodes: usize) -> Vec<(Location, u32)> {
    const ENOUGH_FOR_A_SMALL_CLUSTER: usize = 64;
    let Some((limits, zones)) = pool.limits().zip(pool.per_zone()).filter(|_| pool.shortages().is_empty())
    else {
        return Vec::new();
    };
    let (total, count) = (zones.iter().map(|(_, size)| size).sum::<u32>(), zones.len() as u32);
    let enough = cluster_nodes.max(ENOUGH_FOR_A_SMALL_CLUSTER) as u32;
    let in_zone = |(place, (zone, size)): (u32, (Location, u32))| {
        let more = match limits.per_zone {
            true => limits.max.saturating_sub(size),
            false => limits.max.saturating_sub(total).saturating_add(place) / count,
        };
        (zone, more.min(enough))
    };
    (0..).zip(zones).map(in_zone).collect()
}
