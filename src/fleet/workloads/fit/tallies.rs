//! The scheduler's rules between Pods, as counts of Pods in each domain.

use std::collections::{BTreeMap, HashMap};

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

pub struct Tally<'a> {
    counted: Counted<'a>,
    /// For each seat. `None` where it is in no domain.
    pub domain_of: Vec<Option<u32>>,
    pub domains: usize,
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

    fn domain<'s>(self, seat: &'s Seat) -> Option<&'s str> {
        match self {
            Self::Shunned(peers) | Self::Shunning(peers) => seat.labels.get(&peers.topology),
            Self::Sought(_, topology) => seat.labels.get(topology),
            Self::Spread(own, all, needs) => {
                let counts = all.iter().all(|one| seat.labels.get(&one.peers.topology).is_some())
                    && (!own.heeds_affinity || needs.are_met_by(&seat.labels))
                    && (!own.heeds_taints || needs.untolerated(&*seat.taints).is_none());
                seat.labels.get(&own.peers.topology).filter(|_| counts)
            }
        }
    }

    fn over(self, seats: &[Seat]) -> Tally<'a> {
        let mut numbers = HashMap::with_hasher(rustc_hash::FxBuildHasher);
        let number = |seat| {
            let next = numbers.len() as u32;
            Some(*numbers.entry(self.domain(seat)?).or_insert(next))
        };
        Tally { counted: self, domain_of: seats.iter().map(number).collect(), domains: numbers.len() }
    }
}

/// Every tally that the shapes need, and each shape's ties to them.
pub fn tie<'a>(shapes: &[&'a Shape], seats: &[Seat]) -> (Vec<Tally<'a>>, Vec<Ties<'a>>) {
    let (mut places, mut tallies) = (BTreeMap::new(), Vec::new());
    for counted in shapes.iter().flat_map(|shape| Counted::all_of(shape)) {
        places.entry(counted).or_insert_with(|| {
            tallies.push(counted.over(seats));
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
