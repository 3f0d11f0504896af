//! One way that it could go: a choice of nodes, an order of Pods, and the scheduler's choice for each.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Loss;
use super::board::{Board, CPU, Class, MEMORY, Piece, Position};
use super::seats::Standing;
use crate::fleet::workloads::resource_limits::ResourceLimits;
use crate::fleet::workloads::{Pod, Role};
use crate::fleet::{Pool, Strategy};

/// As the scheduler does in a large cluster, it picks the best of the first nodes that will do.
const SAMPLE: usize = 16;
/// How far preferences that aren't modelled may outweigh the scheduler's liking for empty nodes.
const WHIMS: [f32; 5] = [0.0, 0.1, 0.3, 1.0, 10.0];

pub struct Trial<'b, 'a> {
    board: &'b Board<'a>,
    /// It decides all that is left to chance.
    number: u64,
    random: fastrand::Rng,
    position: Position,
    standings: Vec<Standing>,
    /// For each way in which spreads divide the seats, the domains that have a node.
    domains: FxHashMap<usize, Vec<u32>>,
    limits: ResourceLimits,
    pub nodes_added: usize,
    /// The reservations that the added nodes would have to come from.
    pub reservations: BTreeSet<String>,
    pub work: usize,
}

/// The most Pods that a domain of one tally may have, for another to join them.
type Ceiling = (usize, u32);

impl<'b, 'a> Trial<'b, 'a> {
    /// The autoscaler adds nothing to the pool that is `held`.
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

    /// `zones` hold the loss's candidates.
    pub fn take_victims(&mut self, loss: &Loss, zones: &[Vec<usize>]) -> Vec<usize> {
        let mut zones: Vec<Vec<usize>> = zones.iter().map(|seats| self.worst_first(seats.clone())).collect();
        match loss {
            Loss::Drain { .. } | Loss::Deletion { .. } | Loss::Renewal(_) => {}
            Loss::Shrink { per_zone, .. } => {
                zones
                    .iter_mut()
                    .for_each(|seats| seats.truncate(seats.len().saturating_sub(*per_zone as usize)));
            }
            Loss::Recreation { strategy, .. } => {
                let surge = self.keep_one_round(strategy, &mut zones);
                self.bring_surge(&zones, surge);
            }
        }
        let victims = zones.concat();
        victims.iter().for_each(|seat| self.standings[*seat] = Standing::Closed);
        victims
    }

    /// Surge takes a few nodes of one zone at a time. Returns the most new nodes that are there by then.
    fn keep_one_round(&self, strategy: &Strategy, zones: &mut Vec<Vec<usize>>) -> usize {
        let is_of_the_end = self.board.is_of_the_end(self.number);
        let (Strategy::Surge { surge, unavailable }, false) = (strategy, is_of_the_end) else {
            return usize::MAX;
        };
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
        coming.take(most).for_each(|(standing, _)| *standing = Standing::Open);
    }

    /// The first trials take the nodes with the most CPU, the most memory, the choosiest Pod and the largest.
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

    /// Small and easy Pods first leave the least room for the rest.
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

    /// Returns the Pods that find no place, even once the victims are deleted if they are to be.
    pub fn place_pods_of(&mut self, victims: &[usize], are_deleted: bool) -> Vec<&'a Pod> {
        let (board, mut homeless) = (self.board, Vec::new());
        for seat in victims {
            for (class, pod) in &board.residents[*seat] {
                self.position.shift(&board.classes[*class], *seat, -1, &board.tallies);
                homeless.extend((pod.shape.role == Role::Replica).then_some((*class, *pod)));
            }
        }
        self.order(&mut homeless);
        self.place_each(&mut board.rivals.clone());
        // One Pod's place can open a place for another: by affinity, or by evening out a spread.
        while self.place_each(&mut homeless) {}
        if are_deleted && !homeless.is_empty() {
            // A node that is gone no longer counts in a topology spread.
            victims.iter().for_each(|seat| self.standings[*seat] = Standing::Gone);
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

    /// Evicts the victims' Pods one by one, as far as budgets allow. Returns the budgets that are spent with a Pod still to go.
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
            pending.extend((pod.shape.role == Role::Replica).then_some((*class, *pod)));
            while self.place_each(&mut pending) {}
        }
        stalled
    }

    /// Keeps those that find no place. Returns whether any did.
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
        let mut seat = self.best_seat(class, &ceilings, Standing::Open);
        if seat.is_none() {
            seat = self.best_seat(class, &ceilings, Standing::Spare).inspect(|spare| {
                self.standings[*spare] = Standing::Open;
                self.nodes_added += 1;
                self.limits.take(&self.board.seats[*spare].cost);
                self.reservations.extend(self.board.seats[*spare].maker.and_then(Pool::reservation));
                self.domains.clear();
            });
        }
        seat.inspect(|seat| self.position.shift(class, *seat, 1, &self.board.tallies)).is_some()
    }

    fn ceilings(&mut self, class: &Class) -> Vec<Ceiling> {
        let mut ceilings = Vec::new();
        for (tally, spread) in &class.ties.spreads {
            let all = &self.board.tallies[*tally].domains;
            let domains = self.domains.entry(all.number).or_insert_with(|| {
                let seats = all.of.iter().zip(&self.standings);
                // A cordon is a taint, so a spread that honours taints leaves such a node out.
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

    /// The first of a group that seeks itself may go anywhere.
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

    /// From 0 to 1, once the Pod is there.
    fn emptiness(&self, class: &Class, seat: usize) -> f32 {
        let Some(room) = &self.board.seats[seat].room else { return 1.0 };
        let asked = &class.shape.requests;
        let share = |which, asked: u64, all: u64| {
            (self.position.free(seat, which) as f32 - asked as f32) / all.max(1) as f32
        };
        share(CPU, asked.cpu, room.cpu).midpoint(share(MEMORY, asked.memory, room.memory))
    }
}
