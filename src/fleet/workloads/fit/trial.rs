//! This module runs one trial of the simulation: it picks the nodes to remove, orders their Pods, and schedules each Pod.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Loss;
use super::board::{Board, CPU, Class, MEMORY, Piece, Position};
use super::seats::Standing;
use crate::fleet::workloads::resource_limits::ResourceLimits;
use crate::fleet::workloads::{Pod, Role};
use crate::fleet::{Pool, Strategy};

/// Like the scheduler in a large cluster, a trial picks the best of the first few feasible nodes.
const SAMPLE: usize = 16;
/// Amounts of random noise added to node scores. They stand for unmodelled preferences that compete with that for empty nodes.
const WHIMS: [f32; 5] = [0.0, 0.1, 0.3, 1.0, 10.0];

/// Simulates one possible course of a change.
pub struct Trial<'b, 'a> {
    board: &'b Board<'a>,
    /// The trial's number, which selects its strategy and seeds its random choices.
    number: u64,
    random: fastrand::Rng,
    position: Position,
    standings: Vec<Standing>,
    /// Caches the topology domains that have a node, by `Domains::id`.
    domains: FxHashMap<usize, Vec<u32>>,
    limits: ResourceLimits,
    pub nodes_added: usize,
    /// The reservations that the added nodes would have to come from.
    pub reservations: BTreeSet<String>,
    pub work: usize,
}

/// Pairs a counter's index with the most Pods that a domain may already have for another Pod to join it.
type Ceiling = (usize, u32);

impl<'b, 'a> Trial<'b, 'a> {
    /// `held` is a pool to which the autoscaler may add no nodes in this trial.
    pub fn new(board: &'b Board<'a>, number: u64, held: Option<&Pool>) -> Self {
        let standings = board.seats.iter().map(|seat| match seat.standing {
            Standing::Spare if seat.maker.map(|pool| &pool.id) == held.map(|pool| &pool.id) => Standing::Gone,
            standing => standing,
        });
        Self {
            board,
            number,
            random: fastrand::Rng::with_seed(number),
            position: board.start.clone(),
            standings: standings.collect(),
            domains: FxHashMap::default(),
            limits: board.limits.clone(),
            nodes_added: 0,
            reservations: BTreeSet::new(),
            work: board.seats.len() * (1 + board.tallies.len() / 16),
        }
    }

    /// Chooses the nodes to remove and makes them unschedulable. `zones` holds the nodes that `loss` may remove, by zone.
    pub fn take_victims(&mut self, loss: &Loss, zones: &[Vec<usize>]) -> Vec<usize> {
        let mut zones: Vec<Vec<usize>> = zones.iter().map(|seats| self.worst_first(seats.clone())).collect();
        match loss {
            Loss::Drain { .. } | Loss::Deletion { .. } | Loss::Renewal(_) => {}
            Loss::Shrink { per_zone, .. } => {
                for seats in &mut zones {
                    seats.truncate(seats.len().saturating_sub(*per_zone as usize));
                }
            }
            Loss::Recreation { strategy, .. } => {
                let surge = self.keep_one_round(strategy, &mut zones);
                self.bring_surge(&zones, surge);
            }
        }
        let victims = zones.concat();
        for seat in &victims {
            self.standings[*seat] = Standing::Closed;
        }
        victims
    }

    /// Narrows `zones` to one round of a surge upgrade, which takes a few nodes of one zone at a time.
    /// Returns the most new nodes that exist during that round, or `usize::MAX` if the trial covers the whole upgrade.
    fn keep_one_round(&self, strategy: &Strategy, zones: &mut Vec<Vec<usize>>) -> usize {
        let Strategy::Surge { surge, unavailable } = strategy else { return usize::MAX };
        if self.board.is_of_the_end(self.number) {
            return usize::MAX;
        }
        let mut zone = zones.swap_remove((self.number / super::FEWEST_TRIALS) as usize % zones.len());
        zone.truncate(surge.saturating_add(*unavailable) as usize);
        *zones = vec![zone];
        *surge as usize
    }

    fn bring_surge(&mut self, zones: &[Vec<usize>], most: usize) {
        let seats = &self.board.seats;
        let at_work: Vec<_> = zones.iter().filter_map(|zone| Some(seats[*zone.first()?].zone())).collect();
        let all = self.standings.iter_mut().zip(seats);
        let coming =
            all.filter(|(standing, seat)| **standing == Standing::Surge && at_work.contains(&seat.zone()));
        for (standing, _) in coming.take(most) {
            *standing = Standing::Open;
        }
    }

    /// Orders nodes for removal. The first four trials start with the least free CPU, the least free memory,
    /// the most constrained Pod and the largest Pod. Later trials shuffle.
    fn worst_first(&mut self, mut seats: Vec<usize>) -> Vec<usize> {
        let board = self.board;
        let classes = |seat: &usize| board.residents[*seat].iter().map(|(class, _)| &board.classes[*class]);
        let cpu = |class: &Class| class.shape.requests.cpu;
        match self.number {
            0 => seats.sort_by_key(|seat| board.start.free(*seat, CPU)),
            1 => seats.sort_by_key(|seat| board.start.free(*seat, MEMORY)),
            2 => seats.sort_by_cached_key(|seat| {
                classes(seat).map(|one| one.seats.len()).min().unwrap_or(usize::MAX)
            }),
            3 => seats.sort_by_cached_key(|seat| Reverse(classes(seat).map(cpu).max())),
            _ => self.random.shuffle(&mut seats),
        }
        seats
    }

    /// Orders Pods for scheduling. Some trials put small or unconstrained Pods first, which leaves the least capacity for the rest.
    fn order(&mut self, pieces: &mut [Piece]) {
        let class = |(class, _): &Piece| &self.board.classes[*class];
        self.random.shuffle(pieces);
        match self.number % 8 {
            0 | 3 => pieces.sort_by_key(|piece| class(piece).shape.requests.cpu),
            1 => pieces.sort_by_key(|piece| class(piece).shape.requests.memory),
            2 => pieces.sort_by_key(|piece| Reverse(class(piece).seats.len())),
            _ => {}
        }
    }

    /// Reschedules the Pods of `victims`. Returns those that fit nowhere, even after the nodes are deleted if `are_deleted`.
    pub fn place_pods_of(&mut self, victims: &[usize], are_deleted: bool) -> Vec<&'a Pod> {
        let (board, mut homeless) = (self.board, Vec::new());
        for seat in victims {
            for (class, pod) in &board.residents[*seat] {
                self.position.shift(&board.classes[*class], *seat, -1, &board.tallies);
                if pod.shape.role == Role::Replica {
                    homeless.push((*class, *pod));
                }
            }
        }
        self.order(&mut homeless);
        self.place_each(&mut board.rivals.clone());
        // Repeat, because placing one Pod can make another schedulable, through affinity or by evening out a spread.
        while self.place_each(&mut homeless) {}
        if are_deleted && !homeless.is_empty() {
            // A deleted node no longer counts in a topology spread.
            for seat in victims {
                self.standings[*seat] = Standing::Gone;
            }
            self.domains.clear();
            while self.place_each(&mut homeless) {}
        }
        homeless.retain(|(class, _)| {
            !board.classes[*class].is_exempt && !self.create_pool_for(&board.classes[*class])
        });
        homeless.into_iter().map(|(_, pod)| pod).collect()
    }

    fn create_pool_for(&mut self, class: &Class) -> bool {
        let cost = self.limits.least_cost(&class.shape.requests);
        let is_created = class.may_get_pool && self.limits.passed_by(&cost).is_none();
        if is_created {
            self.limits.take(&cost);
            self.nodes_added += 1;
        }
        is_created
    }

    /// Evicts the Pods of `victims` one by one, as far as PDBs allow. Returns the PDBs that are used up with a Pod still to evict.
    pub fn stalls(&mut self, victims: &[usize]) -> BTreeSet<usize> {
        let (board, mut pending, mut stalled) = (self.board, Vec::<Piece>::new(), BTreeSet::new());
        for (seat, (class, pod)) in
            victims.iter().flat_map(|seat| board.residents[*seat].iter().map(move |it| (seat, it)))
        {
            if let Some((budget, allowed)) = board.classes[*class].budget {
                let is_under_it =
                    |(other, _): &&Piece| board.classes[*other].budget.is_some_and(|own| own.0 == budget);
                if pending.iter().filter(is_under_it).count() >= allowed as usize {
                    stalled.insert(budget);
                    continue;
                }
            }
            self.position.shift(&board.classes[*class], *seat, -1, &board.tallies);
            if pod.shape.role == Role::Replica {
                pending.push((*class, *pod));
            }
            while self.place_each(&mut pending) {}
        }
        stalled
    }

    /// Tries to schedule each Pod, and leaves those that fit nowhere in `pieces`. Returns whether any Pod was scheduled.
    fn place_each(&mut self, pieces: &mut Vec<Piece>) -> bool {
        let (before, mut is_refused) = (pieces.len(), vec![false; self.board.classes.len()]);
        pieces.retain(|(class, _)| {
            is_refused[*class] = is_refused[*class] || !self.place(&self.board.classes[*class]);
            is_refused[*class]
        });
        pieces.len() < before
    }

    fn place(&mut self, class: &Class) -> bool {
        let ceilings = self.ceilings(class);
        let seat = match self.best_seat(class, &ceilings, Standing::Open) {
            Some(seat) => seat,
            None => {
                let Some(spare) = self.best_seat(class, &ceilings, Standing::Spare) else { return false };
                self.standings[spare] = Standing::Open;
                self.nodes_added += 1;
                self.limits.take(&self.board.seats[spare].cost);
                self.reservations.extend(self.board.seats[spare].maker.and_then(Pool::reservation));
                self.domains.clear();
                spare
            }
        };
        self.position.shift(class, seat, 1, &self.board.tallies);
        true
    }

    fn ceilings(&mut self, class: &Class) -> Vec<Ceiling> {
        let mut ceilings = Vec::new();
        for (tally, spread) in &class.ties.spreads {
            let all = &self.board.tallies[*tally].domains;
            let domains = self.domains.entry(all.number).or_insert_with(|| {
                let seats = all.of.iter().zip(&self.standings);
                // A cordon is a taint, so a spread that honours taints doesn't count a cordoned node.
                let counts = |standing| {
                    standing == Standing::Open || (standing == Standing::Closed && !spread.heeds_taints)
                };
                let there = seats.filter(|(_, standing)| counts(**standing));
                let mut domains: Vec<u32> = there.filter_map(|(domain, _)| *domain).collect();
                domains.sort_unstable();
                domains.dedup();
                domains
            });
            let counts = domains.iter().map(|domain| self.position.counts[*tally][*domain as usize]);
            let lowest = counts.min().filter(|_| domains.len() >= spread.min_domains).unwrap_or(0);
            let own = u32::from(class.ties.counted_in.contains(tally));
            self.work += domains.len() / 8;
            ceilings.push((*tally, (lowest + spread.max_skew).saturating_sub(own)));
        }
        ceilings
    }

    fn best_seat(&mut self, class: &Class, ceilings: &[Ceiling], standing: Standing) -> Option<usize> {
        let (before, from) = class.seats.split_at(self.random.usize(..class.seats.len().max(1)));
        let (mut best, mut found) = (None, 0);
        let needs_peers = self.needs_peers(class);
        for seat in from.iter().chain(before).copied() {
            self.work += 1;
            let is_over_limit = || {
                standing == Standing::Spare && self.limits.passed_by(&self.board.seats[seat].cost).is_some()
            };
            if self.standings[seat] != standing
                || is_over_limit()
                || !self.admits(class, ceilings, needs_peers, seat)
            {
                continue;
            }
            let score =
                self.emptiness(class, seat) + self.random.f32() * WHIMS[self.number as usize % WHIMS.len()];
            best = best.filter(|(_, best)| *best >= score).or(Some((seat, score)));
            found += 1;
            if found == SAMPLE {
                break;
            }
        }
        best.map(|(seat, _)| seat)
    }

    /// Returns whether the Pod must join Pods that match its affinity. The first Pod of a group with self-affinity need not.
    fn needs_peers(&self, class: &Class) -> bool {
        class.ties.seeks.iter().any(|tally| {
            !class.ties.counted_in.contains(tally)
                || self.position.counts[*tally].iter().any(|count| *count > 0)
        })
    }

    fn admits(&self, class: &Class, ceilings: &[Ceiling], needs_peers: bool, seat: usize) -> bool {
        let count = |tally: &usize| {
            Some(self.position.counts[*tally][self.board.tallies[*tally].domains.of[seat]? as usize])
        };
        class.wants.iter().all(|(room, amount)| self.position.free(seat, *room) >= *amount)
            && class.ties.avoids.iter().all(|tally| count(tally).is_none_or(|count| count == 0))
            && class
                .ties
                .seeks
                .iter()
                .all(|tally| count(tally).is_some_and(|count| count > 0 || !needs_peers))
            && ceilings.iter().all(|(tally, most)| count(tally).is_some_and(|count| count <= *most))
    }

    /// Returns the node's mean free fraction of CPU and memory, from 0 to 1, after adding the Pod.
    fn emptiness(&self, class: &Class, seat: usize) -> f32 {
        let Some(room) = &self.board.seats[seat].room else { return 1.0 };
        let asked = &class.shape.requests;
        let share = |which, asked: u64, all: u64| {
            (self.position.free(seat, which) as f32 - asked as f32) / all.max(1) as f32
        };
        share(CPU, asked.cpu, room.cpu).midpoint(share(MEMORY, asked.memory, room.memory))
    }
}
