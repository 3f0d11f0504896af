//! This module simulates the scheduler to decide whether the Pods on some nodes would fit on the remaining nodes.
//!
//! Neither GKE's choice of nodes nor the scheduler's order is known in advance. So the simulation runs many trials,
//! the worst cases first, and the Pods fit only if they fit in every trial.

mod candidate_nodes;
mod model;
mod topology;
mod trial;

use std::collections::{BTreeMap, BTreeSet};

use model::SchedulingModel;
use trial::Trial;

use super::pod::count_by_workload;
use super::{CompleteWorkloads, Name, Node};
use crate::fleet::{Cluster, Pool, UpgradeStrategy};

const MIN_TRIALS: u64 = 4;
const MAX_TRIALS: u64 = 320;
/// No more trials start once the trials so far have examined this many nodes in total.
const WORK_LIMIT: usize = 1_500_000;

/// A stalled drain shows on the first few nodes, if at all, so only this many are simulated.
const STALL_CHECK_NODES: usize = 20;

/// Holds a cluster's configuration before and after a change, and its workloads.
#[derive(Clone, Copy)]
pub struct ChangeScenario<'a> {
    pub workloads: CompleteWorkloads<'a>,
    pub before: &'a Cluster,
    pub after: &'a Cluster,
}

/// Describes which nodes a change takes out of service, and how.
#[derive(Clone, Debug)]
pub enum NodeLoss<'a> {
    /// fleetglass evicts the nodes' Pods, and may then delete the nodes.
    Drain {
        nodes: Vec<Name>,
        is_removal: bool,
    },
    /// GKE deletes all the nodes at once.
    Deletion {
        nodes: Vec<Name>,
        respects_budgets: bool,
    },
    /// GKE replaces the nodes at its own pace, and chooses what to replace them with.
    ManagedReplacement(Vec<Name>),
    Shrink {
        pool: &'a Pool,
        per_zone: u32,
    },
    /// GKE recreates every node of the pool. `pool` has the new settings.
    Recreation {
        pool: &'a Pool,
        strategy: UpgradeStrategy,
    },
}

/// Says whether the evicted Pods can be rescheduled.
#[derive(Clone, Debug, PartialEq)]
pub enum FitResult {
    Fits {
        nodes_added: usize,
    },
    /// Holds the number of Pods of each workload that found no node.
    Unschedulable(BTreeMap<String, usize>),
    /// The Pods fit as far as modelled. Holds descriptions of what could not be modelled.
    Uncertain(BTreeSet<String>),
}

/// Holds the combined outcome of a simulation's trials.
pub(super) struct SimulationResult<'a> {
    pub fit: FitResult,
    /// The nodes removed in the first trial that failed or, if none did, the most loaded nodes.
    pub removed_nodes: Vec<&'a Node>,
}

/// Runs scheduling trials on a model of the cluster as a change will leave it.
pub(super) struct FitSimulation<'a> {
    model: SchedulingModel<'a>,
    loss: &'a NodeLoss<'a>,
}

impl NodeLoss<'_> {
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
            Self::Drain { nodes: names, .. }
            | Self::Deletion { nodes: names, .. }
            | Self::ManagedReplacement(names) => {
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

fn sorted_indices(zones: &[Vec<usize>]) -> Vec<usize> {
    let mut candidates = zones.concat();
    candidates.sort_unstable();
    candidates
}

fn by_zone<'z, T>(all: impl Iterator<Item = T>, zone: impl Fn(&T) -> Option<&'z str>) -> Vec<Vec<T>> {
    let mut zones = BTreeMap::<_, Vec<T>>::new();
    for one in all {
        zones.entry(zone(&one)).or_default().push(one);
    }
    zones.into_values().collect()
}

impl<'a> FitSimulation<'a> {
    pub fn new(scenario: ChangeScenario<'a>, loss: &'a NodeLoss<'a>) -> Self {
        Self { model: SchedulingModel::new(scenario, loss), loss }
    }

    /// Returns the workloads whose Pods the scheduler may put on a machine that can't attach their disk, each with the reason.
    pub fn unattachable(&self, fit: &FitResult) -> BTreeMap<String, String> {
        self.model.unattachable(
            &sorted_indices(&self.removable_by_zone(self.loss)),
            !matches!(fit, FitResult::Fits { nodes_added: 0 }),
        )
    }

    /// Returns the indices of the PDBs that would block a node's drain until GKE overrides them. That happens when the
    /// evicted Pods' replacements stay pending for as long as the node counts in a topology spread.
    pub fn stalled_budgets(&self) -> BTreeSet<usize> {
        if self.model.classes.iter().all(|class| class.budget.is_none()) {
            return BTreeSet::new();
        }
        let (zones, trials) = (self.removable_by_zone(self.loss), MIN_TRIALS * 3);
        let of_trial = |number| {
            let mut trial = Trial::new(&self.model, number, None);
            let removed_nodes = trial.choose_nodes_to_remove(self.loss, &zones);
            trial.stalled_budgets(&removed_nodes[..removed_nodes.len().min(STALL_CHECK_NODES)])
        };
        (0..trials).filter(|number| !self.model.simulates_final_state(*number)).flat_map(of_trial).collect()
    }

    pub fn run(&self) -> SimulationResult<'a> {
        self.run_with_loss(self.loss, None)
    }

    /// Returns the fewest nodes per zone with which all Pods fit, assuming that the pool doesn't scale up again.
    pub fn min_per_zone(&self, pool: &'a Pool) -> Option<u32> {
        let fits = |per_zone| {
            matches!(
                self.run_with_loss(&NodeLoss::Shrink { pool, per_zone }, Some(pool)).fit,
                FitResult::Fits { .. }
            )
        };
        let zones = self.removable_by_zone(&NodeLoss::Shrink { pool, per_zone: 0 });
        let (mut least, mut enough) = (0, zones.iter().map(Vec::len).max()? as u32);
        while least < enough {
            let middle = least.midpoint(enough);
            if fits(middle) { enough = middle } else { least = middle + 1 }
        }
        Some(enough)
    }

    /// Returns the indices of the nodes that `loss` may remove, grouped by zone.
    fn removable_by_zone(&self, loss: &NodeLoss) -> Vec<Vec<usize>> {
        let nodes = loss.candidates(self.model.nodes.iter().filter_map(|candidate| candidate.node));
        let candidates = nodes.into_iter().map(|node| self.model.node_index[&*node.name]);
        by_zone(candidates, |candidate| self.model.nodes[*candidate].zone())
    }

    fn run_with_loss(&self, loss: &NodeLoss, held: Option<&Pool>) -> SimulationResult<'a> {
        let (model, zones) = (&self.model, self.removable_by_zone(loss));
        let nodes =
            |candidates: &[usize]| candidates.iter().filter_map(|node| model.nodes[*node].node).collect();
        let most = match loss {
            NodeLoss::Recreation { .. } => MAX_TRIALS.min(MIN_TRIALS * zones.concat().len() as u64),
            _ => MAX_TRIALS,
        };
        let (mut fullest, mut nodes_added, mut work) = (None, 0, 0);
        let mut uncertainties = model.uncertainties(&sorted_indices(&zones));
        for number in 0..most {
            let mut trial = Trial::new(model, number, held);
            let removed = trial.choose_nodes_to_remove(loss, &zones);
            let stranded = trial.place_pods_of(&removed, loss.deletes_nodes());
            if !stranded.is_empty() {
                return SimulationResult {
                    fit: FitResult::Unschedulable(count_by_workload(stranded)),
                    removed_nodes: nodes(&removed),
                };
            }
            fullest.get_or_insert(removed);
            nodes_added = nodes_added.max(trial.nodes_added);
            work += trial.work;
            uncertainties.extend(
                trial.reservations.iter().map(|name| format!("they need room in the reservation {name}")),
            );
            if number + 1 >= MIN_TRIALS && work > WORK_LIMIT {
                break;
            }
        }
        let fit = if uncertainties.is_empty() {
            FitResult::Fits { nodes_added }
        } else {
            FitResult::Uncertain(uncertainties)
        };
        SimulationResult { fit, removed_nodes: nodes(&fullest.unwrap_or_default()) }
    }
}

#[cfg(test)]
mod tests;
