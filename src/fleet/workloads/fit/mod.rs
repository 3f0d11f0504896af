//! This module simulates the scheduler to decide whether the Pods on some nodes would fit on the remaining nodes.
//!
//! Neither GKE's choice of nodes nor the scheduler's order is known in advance. So the simulation runs many trials,
//! the worst cases first, and the Pods fit only if they fit in every trial.

mod board;
mod seats;
mod tallies;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use board::Board;
use trial::Trial;

use super::{Name, Node, Pod, Whole};
use crate::fleet::{Cluster, Pool, Strategy};

const FEWEST_TRIALS: u64 = 4;
const MOST_TRIALS: u64 = 320;
/// No more trials start once the trials so far have examined this many nodes in total.
const ENOUGH_WORK: usize = 1_500_000;

/// A stalled drain shows on the first few nodes, if at all, so only this many are simulated.
const NODES_TO_STALL: usize = 20;

/// Holds a cluster's configuration before and after a change, and its workloads.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub whole: Whole<'a>,
    pub before: &'a Cluster,
    pub after: &'a Cluster,
}

/// Describes which nodes a change takes out of service, and how.
#[derive(Clone, Debug)]
pub enum Loss<'a> {
    /// fleetglass evicts the nodes' Pods, and may then delete the nodes.
    Drain {
        nodes: Vec<Name>,
        is_removal: bool,
    },
    /// GKE deletes all the nodes at once.
    Deletion {
        nodes: Vec<Name>,
        heeds_budgets: bool,
    },
    /// GKE replaces the nodes at its own pace, and chooses what to replace them with.
    Renewal(Vec<Name>),
    Shrink {
        pool: &'a Pool,
        per_zone: u32,
    },
    /// GKE recreates every node of the pool. `pool` has the new settings.
    Recreation {
        pool: &'a Pool,
        strategy: Strategy,
    },
}

/// Says whether the evicted Pods can be rescheduled.
#[derive(Clone, Debug, PartialEq)]
pub enum Fit {
    Fits {
        nodes_added: usize,
    },
    /// Holds the number of Pods of each workload that found no node.
    Strands(BTreeMap<String, usize>),
    /// The Pods fit as far as modelled. Holds descriptions of what could not be modelled.
    Unsure(BTreeSet<String>),
}

/// Holds the combined outcome of a simulation's trials.
pub(super) struct Rehearsal<'a> {
    pub fit: Fit,
    /// The nodes removed in the first trial that failed or, if none did, the most loaded nodes.
    pub victims: Vec<&'a Node>,
}

/// Runs scheduling trials on a model of the cluster as a change will leave it.
pub(super) struct Stage<'a> {
    board: Board<'a>,
    loss: &'a Loss<'a>,
}

impl Loss<'_> {
    /// Returns whether the nodes' VMs are deleted, and not just drained.
    pub fn deletes_nodes(&self) -> bool {
        !matches!(self, Self::Drain { is_removal: false, .. })
    }
    /// Returns every node that the change may take out of service.
    pub(super) fn candidates<'n>(&self, nodes: impl Iterator<Item = &'n Node> + Clone) -> Vec<&'n Node> {
        let of_pool = |pool: &Pool| {
            let name = pool.id.name.clone();
            nodes.clone().filter(move |node| node.pool.as_ref() == Some(&name))
        };
        match self {
            Self::Drain { nodes: names, .. } | Self::Deletion { nodes: names, .. } | Self::Renewal(names) => {
                let names: BTreeSet<&Name> = names.iter().collect();
                nodes.clone().filter(|node| names.contains(&node.name)).collect()
            }
            Self::Recreation { pool, .. } => of_pool(pool).collect(),
            Self::Shrink { pool, per_zone } => {
                let zones = by_zone(of_pool(pool), |node| node.zone());
                zones.into_iter().filter(|zone| zone.len() > *per_zone as usize).flatten().collect()
            }
        }
    }
}

fn sorted(zones: &[Vec<usize>]) -> Vec<usize> {
    let mut seats = zones.concat();
    seats.sort_unstable();
    seats
}

fn by_zone<'z, T>(all: impl Iterator<Item = T>, zone: impl Fn(&T) -> Option<&'z str>) -> Vec<Vec<T>> {
    let mut zones = BTreeMap::<_, Vec<T>>::new();
    for one in all {
        zones.entry(zone(&one)).or_default().push(one);
    }
    zones.into_values().collect()
}

impl<'a> Stage<'a> {
    pub fn new(scene: Scene<'a>, loss: &'a Loss<'a>) -> Self {
        Self { board: Board::new(scene, loss), loss }
    }

    /// Returns the workloads whose Pods the scheduler may put on a machine that can't attach their disk, each with the reason.
    pub fn unattachable(&self, fit: &Fit) -> BTreeMap<String, String> {
        self.board.unattachable(&sorted(&self.zones(self.loss)), !matches!(fit, Fit::Fits { nodes_added: 0 }))
    }

    /// Returns the indices of the PDBs that would block a node's drain until GKE overrides them. That happens when the
    /// evicted Pods' replacements stay pending for as long as the node counts in a topology spread.
    pub fn stalled_budgets(&self) -> BTreeSet<usize> {
        if self.board.classes.iter().all(|class| class.budget.is_none()) {
            return BTreeSet::new();
        }
        let (zones, trials) = (self.zones(self.loss), FEWEST_TRIALS * 3);
        let of_trial = |number| {
            let mut trial = Trial::new(&self.board, number, None);
            let victims = trial.take_victims(self.loss, &zones);
            trial.stalls(&victims[..victims.len().min(NODES_TO_STALL)])
        };
        (0..trials).filter(|number| !self.board.is_of_the_end(*number)).flat_map(of_trial).collect()
    }

    pub fn rehearse(&self) -> Rehearsal<'a> {
        self.rehearse_loss(self.loss, None)
    }

    /// Returns the fewest nodes per zone with which all Pods fit, assuming that the pool doesn't scale up again.
    pub fn smallest(&self, pool: &'a Pool) -> Option<u32> {
        let fits = |per_zone| {
            matches!(self.rehearse_loss(&Loss::Shrink { pool, per_zone }, Some(pool)).fit, Fit::Fits { .. })
        };
        let zones = self.zones(&Loss::Shrink { pool, per_zone: 0 });
        let (mut least, mut enough) = (0, zones.iter().map(Vec::len).max()? as u32);
        while least < enough {
            let middle = least.midpoint(enough);
            if fits(middle) { enough = middle } else { least = middle + 1 }
        }
        Some(enough)
    }

    /// Returns the indices of the nodes that `loss` may remove, grouped by zone.
    fn zones(&self, loss: &Loss) -> Vec<Vec<usize>> {
        let nodes = loss.candidates(self.board.seats.iter().filter_map(|seat| seat.node));
        let seats = nodes.into_iter().map(|node| self.board.seat_of[&*node.name]);
        by_zone(seats, |seat| self.board.seats[*seat].zone())
    }

    fn rehearse_loss(&self, loss: &Loss, held: Option<&Pool>) -> Rehearsal<'a> {
        let (board, zones) = (&self.board, self.zones(loss));
        let nodes = |seats: &[usize]| seats.iter().filter_map(|seat| board.seats[*seat].node).collect();
        let most = match loss {
            Loss::Recreation { .. } => MOST_TRIALS.min(FEWEST_TRIALS * zones.concat().len() as u64),
            _ => MOST_TRIALS,
        };
        let (mut fullest, mut nodes_added, mut work) = (None, 0, 0);
        let mut doubts = board.doubts(&sorted(&zones));
        for number in 0..most {
            let mut trial = Trial::new(board, number, held);
            let victims = trial.take_victims(loss, &zones);
            let stranded = trial.place_pods_of(&victims, loss.deletes_nodes());
            if !stranded.is_empty() {
                return Rehearsal { fit: Fit::Strands(by_workload(stranded)), victims: nodes(&victims) };
            }
            fullest.get_or_insert(victims);
            nodes_added = nodes_added.max(trial.nodes_added);
            work += trial.work;
            doubts.extend(
                trial.reservations.iter().map(|name| format!("they need room in the reservation {name}")),
            );
            if number + 1 >= FEWEST_TRIALS && work > ENOUGH_WORK {
                break;
            }
        }
        let fit = if doubts.is_empty() { Fit::Fits { nodes_added } } else { Fit::Unsure(doubts) };
        Rehearsal { fit, victims: nodes(&fullest.unwrap_or_default()) }
    }
}

pub(super) fn by_workload<'p>(pods: impl IntoIterator<Item = &'p Pod>) -> BTreeMap<String, usize> {
    let mut owners = BTreeMap::new();
    for pod in pods {
        owners.entry((&pod.namespace, pod.workload_name(), &pod.owner)).or_insert((pod, 0)).1 += 1;
    }
    owners.into_values().map(|(pod, count)| (pod.workload_id(), count)).collect()
}

#[cfg(test)]
mod tests;
