//! This module models Pod affinity, anti-affinity and topology spread as counts of Pods in each topology domain.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::seats::Seat;
use crate::fleet::workloads::{Needs, Peers, Role, Shape, Spread};

/// Says which Pods a `TopologyCounter` counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Counted<'a> {
    /// The Pods that an anti-affinity term selects.
    Shunned(&'a Peers),
    /// The Pods that have the anti-affinity term. It also keeps the selected Pods from being scheduled beside them.
    Shunning(&'a Peers),
    /// The Pods that match all of a Pod's affinity terms, grouped by one term's topology key.
    Sought(&'a [Peers], &'a str),
    /// The Pods that one topology spread selects. All of the Pod's spreads, and its node constraints, decide which nodes count.
    Spread(&'a Spread, &'a [Spread], &'a Needs),
}

/// Holds everything that decides which domain a node is in. Many counters share one `DomainRule`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Division<'a> {
    topology: &'a str,
    /// A node is in a domain only if it has these labels, matches `meets`, and has only taints that `tolerated_by` tolerates.
    labels: Vec<&'a str>,
    meets: Option<&'a Needs>,
    tolerated_by: Option<&'a Needs>,
}

/// Assigns each candidate node to a topology domain.
pub struct Domains {
    /// Identifies this assignment among those of the `SchedulingModel`.
    pub number: usize,
    /// The domain of each candidate node, or `None` if it is in no domain.
    pub of: Vec<Option<u32>>,
    pub count: usize,
}

/// Defines one count of Pods per topology domain. The counts themselves are in `SchedulingState`.
pub struct Tally<'a> {
    counted: Counted<'a>,
    pub domains: Rc<Domains>,
}

/// Links the Pods of one shape to the counters that count or constrain them. Each number is a counter's index.
#[derive(Default)]
pub struct Ties<'a> {
    pub counted_in: Vec<usize>,
    pub avoids: Vec<usize>,
    pub seeks: Vec<usize>,
    pub spreads: Vec<(usize, &'a Spread)>,
}

impl<'a> Counted<'a> {
    fn all_of(shape: &'a Shape) -> impl Iterator<Item = Self> {
        let apart = shape.apart.iter().flat_map(|peers| [Self::Shunned(peers), Self::Shunning(peers)]);
        let near = shape.near.iter().map(|peers| Self::Sought(&shape.near, &peers.topology));
        let spread = shape.spread.iter().map(|own| Self::Spread(own, &shape.spread, &shape.needs));
        apart.chain(near.chain(spread).filter(|_| shape.role == Role::Replica))
    }

    fn includes(self, shape: &Shape) -> bool {
        match self {
            Self::Shunned(peers) | Self::Spread(Spread { peers, .. }, ..) => peers.include(shape),
            Self::Shunning(peers) => shape.apart.contains(peers),
            Self::Sought(all, _) => all.iter().all(|peers| peers.include(shape)),
        }
    }

    fn division(self) -> Division<'a> {
        match self {
            Self::Shunned(peers) | Self::Shunning(peers) => {
                Division { topology: &peers.topology, ..Division::default() }
            }
            Self::Sought(_, topology) => Division { topology, ..Division::default() },
            Self::Spread(own, all, needs) => Division {
                topology: &own.peers.topology,
                labels: all.iter().map(|one| &*one.peers.topology).collect(),
                meets: own.heeds_affinity.then_some(needs),
                tolerated_by: own.heeds_taints.then_some(needs),
            },
        }
    }
}

impl Division<'_> {
    fn domain<'s>(&self, seat: &'s Seat) -> Option<&'s str> {
        let counts = self.labels.iter().all(|key| seat.labels.get(key).is_some())
            && self.meets.is_none_or(|needs| needs.are_met_by(&seat.labels))
            && self.tolerated_by.is_none_or(|needs| needs.untolerated(&*seat.taints).is_none());
        seat.labels.get(self.topology).filter(|_| counts)
    }

    fn over(&self, seats: &[Seat], number: usize) -> Domains {
        let mut places = HashMap::with_hasher(rustc_hash::FxBuildHasher);
        let place = |seat| {
            let next = places.len() as u32;
            Some(*places.entry(self.domain(seat)?).or_insert(next))
        };
        Domains { number, of: seats.iter().map(place).collect(), count: places.len() }
    }
}

/// Builds every counter that the shapes need, and each shape's links to the counters.
pub fn tie<'a>(shapes: &[&'a Shape], seats: &[Seat]) -> (Vec<Tally<'a>>, Vec<Ties<'a>>) {
    let (mut places, mut tallies, mut divisions) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
    for counted in shapes.iter().flat_map(|shape| Counted::all_of(shape)) {
        places.entry(counted).or_insert_with(|| {
            let number = divisions.len();
            let domains = divisions
                .entry(counted.division())
                .or_insert_with_key(|own| Rc::new(own.over(seats, number)));
            tallies.push(Tally { counted, domains: domains.clone() });
            tallies.len() - 1
        });
    }
    let ties_of = |shape: &&'a Shape| {
        let mut ties = Ties::default();
        for (place, tally) in tallies.iter().enumerate().filter(|(_, tally)| tally.counted.includes(shape)) {
            ties.counted_in.push(place);
            match tally.counted {
                Counted::Shunned(peers) => ties.avoids.push(places[&Counted::Shunning(peers)]),
                Counted::Shunning(peers) => ties.avoids.push(places[&Counted::Shunned(peers)]),
                Counted::Sought(..) | Counted::Spread(..) => {}
            }
        }
        for counted in Counted::all_of(shape) {
            match counted {
                Counted::Sought(..) => ties.seeks.push(places[&counted]),
                Counted::Spread(own, ..) => ties.spreads.push((places[&counted], own)),
                Counted::Shunned(_) | Counted::Shunning(_) => {}
            }
        }
        ties
    };
    let ties = shapes.iter().map(ties_of).collect();
    (tallies, ties)
}
