//! The scheduler's rules between Pods, as counts of Pods in each domain.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::seats::Seat;
use crate::fleet::workloads::{Needs, Peers, Role, Shape, Spread};

/// Which Pods a tally counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Counted<'a> {
    /// Those that an anti-affinity keeps its holder from.
    Shunned(&'a Peers),
    /// Its holders. It repels newcomers too.
    Shunning(&'a Peers),
    /// Those that satisfy all of a Pod's affinity, by one term's topology.
    Sought(&'a [Peers], &'a str),
    /// One of a Pod's spreads. All of them, and its needs, decide which nodes count.
    Spread(&'a Spread, &'a [Spread], &'a Needs),
}

/// All that decides which domain a seat is in. Most tallies share one with many others.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Division<'a> {
    topology: &'a str,
    /// A seat is in no domain unless it has these labels, meets these needs, and has only taints that these tolerate.
    labels: Vec<&'a str>,
    meets: Option<&'a Needs>,
    tolerated_by: Option<&'a Needs>,
}

pub struct Domains {
    /// Its place among the board's.
    pub number: usize,
    /// For each seat. `None` where it is in no domain.
    pub of: Vec<Option<u32>>,
    pub count: usize,
}

pub struct Tally<'a> {
    counted: Counted<'a>,
    pub domains: Rc<Domains>,
}

/// What the tallies mean for Pods of one shape. Each number is a tally's place.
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

/// Every tally that the shapes need, and each shape's ties to them.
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
