//! This module drains cordoned nodes, a few at a time, using only the Eviction API.

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::evictions::{Evictions, Holder};
use super::{Phase, Show};
use crate::change::action::DrainOrder;
use crate::change::{Outcome, OutcomeKind};
use crate::clock::Clock;
use crate::depot::Depot;
use crate::files::off_thread;
use crate::fleet::workloads::{NODES_AT_ONCE, Name, users_first};
use crate::fleet::{Cause, Problem};
use crate::kubernetes::{Hands, Resident};
use crate::text::{self, count};

/// If the user set no timeout, the drain gives up after this long without progress.
const LONGEST_STANDSTILL: SignedDuration = SignedDuration::from_hours(1);
const TO_BE_READY: SignedDuration = SignedDuration::from_mins(10);
const MOST_FAILED_ROUNDS: u32 = 120;
/// Nodes whose Pods are all blocked don't count towards `NODES_AT_ONCE`. This limit includes them.
const MOST_NODES_BEGUN: usize = 4 * NODES_AT_ONCE;

/// Reports how far a drain has got.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Headway {
    done: usize,
    total: usize,
    nodes: Vec<NodeHeadway>,
    /// The evicted workloads whose Pods are not Ready again yet.
    unready: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct NodeHeadway {
    name: Name,
    pods_left: usize,
    /// How many of the remaining Pods can't be evicted yet. `blockers` says why.
    pods_held: usize,
    waits_for: BTreeSet<Holder>,
}

struct Emptying {
    headway: NodeHeadway,
    /// The UIDs of the Pods that were on the node when it was first read.
    first_seen: Option<BTreeSet<String>>,
}

enum Round {
    More,
    Last,
}

/// Explains why a drain can't continue.
#[derive(Debug, thiserror::Error)]
enum Stop {
    #[error("{0}")]
    Problem(#[from] Problem),
    #[error("It gave up after {}.", text::span(*.0))]
    GaveUp(SignedDuration),
    #[error("{0} has come to a drained node, in spite of its cordon.")]
    Returns(String),
    #[error("Someone has uncordoned {0}, so evicted Pods could come back to it.")]
    Uncordoned(Name),
    #[error("Moved Pods are not Ready after {}.", text::span(TO_BE_READY))]
    NotReady,
    #[error("No Pod has been let go for {}.", text::span(TO_BE_READY))]
    Refused,
    #[error("It stopped: {0}.")]
    Ousted(std::io::Error),
}

/// Holds the state of one running drain.
pub struct Drain<'a> {
    hands: &'a Hands,
    order: &'a DrainOrder,
    clock: &'a Clock,
    depot: &'a Depot,
    queue: VecDeque<Name>,
    active: Vec<Emptying>,
    /// The workloads that have fewer Ready Pods than before the drain.
    unready: Vec<String>,
    evictions: Evictions<'a>,
    last_moved: Timestamp,
}

pub fn interrupted() -> Outcome {
    OutcomeKind::Interrupted
        .because("It was stopped part way. What it cordoned stays so, until `fleetglass undo`.")
}

impl<'a> Drain<'a> {
    pub fn new(hands: &'a Hands, order: &'a DrainOrder, clock: &'a Clock, depot: &'a Depot) -> Self {
        let (active, unready) = Default::default();
        let (queue, evictions) =
            (order.nodes.iter().cloned().collect(), Evictions::new(hands, clock, &order.strengths));
        Self { hands, order, clock, depot, queue, active, unready, evictions, last_moved: clock.now() }
    }

    pub async fn run(mut self, show: Show<'_>) -> Outcome {
        let nodes = &self.order.nodes;
        match self.empty_all(show).await {
            Ok(()) => OutcomeKind::Succeeded.because(format!(
                "Evicted {} from {}. The cordon stays.",
                count(self.evictions.count(), "Pod"),
                count(nodes.len(), "node")
            )),
            Err(stop) => {
                let is_cordoned = |node: &&Name| !matches!(&stop, Stop::Uncordoned(open) if open == *node);
                let cordoned = text::join(nodes.iter().filter(is_cordoned), ", ");
                OutcomeKind::Failed.because(format!(
                    "{stop} {}. Still cordoned: {}. `fleetglass undo` uncordons those that it cordoned.",
                    self.headway(),
                    if cordoned.is_empty() { "none" } else { &cordoned }
                ))
            }
        }
    }

    async fn empty_all(&mut self, show: Show<'_>) -> Result<(), Stop> {
        let (began, mut failed_rounds) = (self.clock.now(), 0);
        loop {
            let depot = self.depot.clone();
            off_thread(move || depot.check_locks()).await.map_err(Stop::Ousted)?;
            match self.round().await {
                Ok(Round::Last) => return Ok(()),
                Ok(Round::More) => failed_rounds = 0,
                Err(Stop::Problem(problem)) if may_pass(&problem) && failed_rounds < MOST_FAILED_ROUNDS => {
                    failed_rounds += 1
                }
                Err(stop) => return Err(stop),
            }
            show(Phase::Draining(self.headway()));
            let (since, allowed) = match self.order.give_up_after {
                Some(allowed) => (began, allowed),
                None => (self.last_moved, LONGEST_STANDSTILL),
            };
            let left = allowed.saturating_sub(self.clock.now().duration_since(since));
            if !left.is_positive() {
                return Err(Stop::GaveUp(allowed));
            }
            tokio::time::sleep(self.evictions.end_round().min(left.unsigned_abs())).await;
            self.clock.pause().await;
        }
    }

    async fn round(&mut self) -> Result<Round, Stop> {
        let at_work =
            self.active.iter().filter(|node| node.headway.pods_held < node.headway.pods_left).count();
        let room = NODES_AT_ONCE
            .saturating_sub(at_work)
            .min(MOST_NODES_BEGUN - self.active.len())
            .min(self.queue.len());
        if room > 0 || at_work == 0 {
            self.check_strengths().await?;
            self.check_refusals()?;
        }
        if self.unready.is_empty() && self.active.is_empty() && self.queue.is_empty() {
            return self.look_at_all_again().await;
        } else if self.unready.is_empty() {
            let begin = |name| Emptying {
                headway: NodeHeadway { name, pods_left: 1, ..Default::default() },
                first_seen: None,
            };
            self.active.extend(self.queue.drain(..room).map(begin));
        }
        for place in 0..self.active.len() {
            self.work_on(place).await?;
        }
        self.active.retain(|node| node.headway.pods_left > 0);
        Ok(Round::More)
    }

    /// Checks every node once more. A node that was drained early may since have been uncordoned, or given a Pod through `nodeName`.
    async fn look_at_all_again(&mut self) -> Result<Round, Stop> {
        for node in &self.order.nodes {
            if let Some(back) = self.lingering_on(node).await?.first() {
                return Err(Stop::Returns(back.pod.id()));
            }
        }
        Ok(Round::Last)
    }

    async fn lingering_on(&self, node: &Name) -> Result<Vec<Arc<Resident>>, Stop> {
        match self.hands.0.tenancy(node).await? {
            Some(tenancy) if !tenancy.is_cordoned => Err(Stop::Uncordoned(node.clone())),
            tenancy => Ok(tenancy.map(|tenancy| tenancy.lingering).unwrap_or_default()),
        }
    }

    async fn work_on(&mut self, place: usize) -> Result<(), Stop> {
        let residents = self.lingering_on(&self.active[place].headway.name).await?;
        let node = &mut self.active[place];
        let first_seen =
            node.first_seen.get_or_insert_with(|| residents.iter().map(|one| one.uid.clone()).collect());
        if let Some(back) = residents
            .iter()
            .find(|one| !first_seen.contains(&one.uid) && one.pod.shape.needs.tolerates_cordon())
        {
            return Err(Stop::Returns(back.pod.id()));
        }
        if residents.len() != node.headway.pods_left {
            node.headway.pods_left = residents.len();
            self.last_moved = self.clock.now();
        }
        let mut holders = Vec::new();
        for resident in residents.iter().filter(|one| !one.pod.is_terminating) {
            holders.extend(self.evictions.ask(resident).await?);
        }
        let headway = &mut self.active[place].headway;
        (headway.pods_held, headway.waits_for) = (holders.len(), holders.into_iter().collect());
        Ok(())
    }

    /// A PDB may block for an hour, but a webhook's refusal or a Pod that never becomes Ready fails the drain after `READY_TIMEOUT`.
    fn check_refusals(&self) -> Result<(), Stop> {
        let is_stuck = |node: &Emptying| {
            node.headway.pods_held == node.headway.pods_left
                && node.headway.waits_for.iter().all(Holder::is_a_fault)
        };
        let is_overdue = self.order.give_up_after.is_none()
            && self.clock.now().duration_since(self.last_moved) >= TO_BE_READY;
        if is_overdue && !self.active.is_empty() && self.active.iter().all(is_stuck) {
            Err(Stop::Refused)
        } else {
            Ok(())
        }
    }

    /// Updates `unready`. A workload may have fewer Ready Pods than before only if its controller now wants fewer.
    async fn check_strengths(&mut self) -> Result<(), Stop> {
        let mut unready = Vec::new();
        for before in &self.order.strengths {
            let ready = self.evictions.ready(before).await?;
            if ready < before.ready
                && self
                    .hands
                    .0
                    .replicas_wanted(&before.namespace, &before.owner)
                    .await
                    .is_none_or(|wanted| ready < wanted)
            {
                unready.push(before.id());
            }
        }
        self.unready = users_first(unready);
        match self.unready.is_empty() || self.clock.now().duration_since(self.last_moved) < TO_BE_READY {
            true => Ok(()),
            false => Err(Stop::NotReady),
        }
    }

    fn headway(&self) -> Headway {
        let total = self.order.nodes.len();
        Headway {
            done: total - self.queue.len() - self.active.len(),
            total,
            nodes: self.active.iter().map(|node| node.headway.clone()).collect(),
            unready: self.unready.clone(),
        }
    }
}

fn may_pass(problem: &Problem) -> bool {
    matches!(problem.cause, Cause::NoAnswer | Cause::RateLimit | Cause::Unreachable | Cause::Login)
}

impl fmt::Display for Headway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} drained", self.done, count(self.total, "node"))?;
        for NodeHeadway { name, pods_left, waits_for, .. } in &self.nodes {
            write!(f, "; {name} has {} left", count(*pods_left, "Pod"))?;
            if !waits_for.is_empty() {
                write!(f, ", waiting for {}", text::some_of(waits_for.iter()))?;
            }
        }
        if !self.unready.is_empty() {
            write!(f, "; waiting for {} to be Ready", text::some_of(self.unready.iter()))?;
        }
        Ok(())
    }
}
