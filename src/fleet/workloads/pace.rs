//! This module estimates how many Pods are evicted at once, which PDBs block evictions, and how long a change takes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::{Budget, Loss, Muster, Name, Phase, Pod, Shape, Strength, Whole, users_first};
use crate::fleet::Strategy;

/// The number of nodes that fleetglass's own drain empties concurrently.
pub const NODES_AT_ONCE: usize = 3;

/// Describes a PDB that blocks or delays a change, or that the change would violate.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub budget: String,
    pub kind: HoldKind,
    /// Completes a sentence that starts with the PDB's name.
    pub standing: String,
}

/// Says how a PDB gets in the way of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    /// The PDB would allow no eviction even if all its Pods were healthy.
    Never,
    /// The API server refuses to evict a Pod that two PDBs cover.
    Overlap,
    /// The PDB allows no eviction at the moment.
    NotNow,
    /// The PDB allows some evictions, but a deletion that ignores PDBs will remove more of its Pods.
    TooFew,
    /// A topology spread keeps the evicted Pods' replacements pending while the node exists, which uses up the PDB.
    Spread,
}

/// Gives the range of time that a change is expected to take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub least: SignedDuration,
    /// `None` if a PDB blocks fleetglass's own drain, which never forces an eviction.
    pub most: Option<SignedDuration>,
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let length = |length: SignedDuration| match (length.as_hours(), length.as_mins() % 60) {
            (0, minutes) => format!("{minutes}m"),
            (hours, 0) => format!("{hours}h"),
            (hours, minutes) => format!("{hours}h{minutes:02}m"),
        };
        match self.most {
            None => write!(f, "as long as a budget holds it"),
            Some(most) if self.least.is_zero() => write!(f, "up to {}", length(most)),
            Some(most) => write!(f, "{} to {}", length(self.least), length(most)),
        }
    }
}

/// Decides which of the affected Pods may be down at the same time.
pub(super) struct Pace<'a> {
    pub at_stake: &'a [&'a Pod],
    pub budgeted: &'a Budgeted<'a>,
    pub loss: &'a Loss<'a>,
    pub nodes_at_once: usize,
}

impl Pace<'_> {
    /// Returns whether all of these Pods are affected, and nothing keeps one of them up while the others are rescheduled.
    pub(super) fn go_together(&self, pods: &[&Pod]) -> bool {
        pods.iter().all(|pod| self.at_stake.iter().any(|own| std::ptr::eq(*own, *pod)))
            && self.are_unpaced(pods)
    }

    /// Returns whether nothing staggers these Pods' evictions. A PDB does, and so does fleetglass's own drain,
    /// which never evicts a workload's last Ready Pod before another is Ready.
    fn are_unpaced(&self, pods: &[&Pod]) -> bool {
        let nodes: BTreeSet<_> = pods.iter().map(|pod| &pod.node).collect();
        let is_paced =
            matches!(self.loss, Loss::Drain { .. }) || pods.iter().any(|pod| self.budgeted.paces(pod));
        pods.len() == 1 || (!is_paced && nodes.len() <= self.nodes_at_once)
    }

    /// Returns the workloads that have several Ready Pods, and may have none for a while.
    pub(super) fn all_at_once(&self, ready: &Muster) -> Vec<String> {
        let mut by_owner = BTreeMap::<_, Vec<&Pod>>::new();
        for pod in self.at_stake.iter().filter(|pod| pod.is_ready) {
            by_owner.entry((&pod.namespace, pod.owner.as_ref())).or_default().push(pod);
        }
        let is_whole = |own: &Strength| {
            own.ready > 1
                && own.ready == ready.ready(own)
                && self.are_unpaced(&by_owner[&(&own.namespace, Some(&own.owner))])
        };
        users_first(
            Muster::of(self.at_stake.iter().copied()).strengths().filter(is_whole).map(|own| own.id()),
        )
    }
}

impl Loss<'_> {
    /// Returns how many nodes are taken down in one round, out of `nodes` in total.
    pub(super) fn at_once(&self, nodes: usize) -> usize {
        match self {
            Self::Drain { .. } => NODES_AT_ONCE,
            Self::Deletion { .. } | Self::Shrink { .. } => nodes,
            Self::Renewal(_) => 1,
            Self::Recreation { strategy: Strategy::Surge { surge, unavailable }, .. } => {
                surge.saturating_add(*unavailable) as usize
            }
            Self::Recreation { pool, .. } => pool.blue_green_pace(nodes).0,
        }
    }
}

/// Records which PDBs cover the affected Pods, and which of those PDBs block evictions.
#[derive(Default)]
pub(super) struct Budgeted<'a> {
    pub holds: BTreeMap<(HoldKind, String), Hold>,
    /// First the nodes that a PDB blocks now, then the nodes that a PDB will always block.
    held: [BTreeSet<&'a Name>; 2],
    /// The largest number of eviction rounds that any PDB needs to release all its Pods.
    turns: usize,
    /// The indices of the PDBs that cover the Pods of each shape.
    by_shape: rustc_hash::FxHashMap<*const Shape, Vec<usize>>,
    pub are_ignored: bool,
}

impl<'a> Budgeted<'a> {
    pub(super) fn new(whole: Whole<'a>, pods: &[&'a Pod], loss: &Loss) -> Self {
        let are_ignored = matches!(loss, Loss::Deletion { heeds_budgets: false, .. });
        let (mut found, mut by_shape) =
            (Self { are_ignored, ..Self::default() }, rustc_hash::FxHashMap::default());
        let mut covered = vec![0_usize; whole.budgets.len()];
        for pod in pods.iter().filter(|pod| pod.phase != Phase::Pending) {
            let over: &Vec<usize> = by_shape.entry(std::sync::Arc::as_ptr(&pod.shape)).or_insert_with(|| {
                (0..whole.budgets.len()).filter(|place| whole.budgets[*place].covers(&pod.shape)).collect()
            });
            match over[..] {
                [] => {}
                [only] => {
                    covered[only] += 1;
                    found.note_own(&whole.budgets[only], pod, covered[only]);
                }
                [first, second, ..] => found.note(&whole.budgets[first], HoldKind::Overlap, pod, || {
                    format!(
                        "shares Pods with {}, and a Pod under two budgets is never evicted",
                        whole.budgets[second].id()
                    )
                }),
            }
        }
        let turns =
            |(budget, pods): (&Budget, usize)| pods.div_ceil(budget.allowed().unwrap_or(1).max(1) as usize);
        found.turns = whole.budgets.iter().zip(covered).map(turns).max().unwrap_or(0);
        Self { by_shape, ..found }
    }

    fn paces(&self, pod: &Pod) -> bool {
        !self.are_ignored
            && self.by_shape.get(&std::sync::Arc::as_ptr(&pod.shape)).is_some_and(|over| !over.is_empty())
    }

    /// Records whether a Pod's only PDB blocks it. `so_far` counts the PDB's affected Pods, including this one.
    fn note_own(&mut self, budget: &Budget, pod: &'a Pod, so_far: usize) {
        if budget.holds(pod) {
            let kind = if budget.always_blocks() { HoldKind::Never } else { HoldKind::NotNow };
            self.note(budget, kind, pod, || budget.standing());
        } else if self.are_ignored
            && budget.allowed().is_some_and(|allowed| (1..so_far).contains(&(allowed as usize)))
        {
            self.note(budget, HoldKind::TooFew, pod, || {
                format!("{}, and more of its Pods than that would go", budget.standing())
            });
        }
    }

    pub(super) fn note_stall(&mut self, budget: &Budget, pods: &[&'a Pod]) {
        for pod in pods.iter().filter(|pod| budget.covers(&pod.shape)) {
            self.note(budget, HoldKind::Spread, pod, || {
            "will be spent, since a topology spread keeps the moved Pods pending for as long as their node exists".into()
        });
        }
    }

    fn note(&mut self, budget: &Budget, kind: HoldKind, pod: &'a Pod, standing: impl FnOnce() -> String) {
        self.holds.entry((kind, budget.id())).or_insert_with(|| Hold {
            budget: budget.id(),
            kind,
            standing: standing(),
        });
        self.held[0].extend(&pod.node);
        self.held[1].extend(pod.node.iter().filter(|_| kind != HoldKind::NotNow));
    }

    /// Estimates how long the change takes. docs/preflight.md explains the figures.
    pub(super) fn span(&self, loss: &Loss, nodes: usize, pods: &[&Pod]) -> Span {
        const HOUR: usize = 60;
        let at_once = loss.at_once(nodes);
        let ((quick, slow), soak) = match loss {
            Loss::Drain { .. } => ((0, 1), 0),
            Loss::Deletion { .. } | Loss::Shrink { .. } => ((1, 5), 0),
            Loss::Recreation { strategy: Strategy::Surge { .. }, .. } => ((3, 8), 0),
            Loss::Renewal(_) => ((0, 8), 0),
            Loss::Recreation { pool, .. } => {
                let (_, batch_soak, soak) = pool.blue_green_pace(nodes);
                ((1 + batch_soak, 4 + batch_soak), soak + 5)
            }
        };
        let rounds = nodes.div_ceil(at_once.max(1));
        let grace =
            pods.iter().map(|pod| pod.shape.grace_seconds.min(3600).div_ceil(60) as usize).max().unwrap_or(0);
        let [now, always] =
            self.held.each_ref().map(|held| if self.are_ignored { 0 } else { held.len().min(rounds) });
        let minutes = |count: usize| SignedDuration::from_mins(count as i64);
        let (least, most) = (rounds * quick + soak, rounds * (slow + grace) + soak + self.turns);
        match loss {
            Loss::Drain { .. } => Span { least: minutes(least), most: (now == 0).then(|| minutes(most)) },
            Loss::Recreation { strategy: Strategy::Surge { .. }, .. } => {
                let surely = self.held[1].len().div_ceil(at_once.max(1)).min(always);
                Span { least: minutes(least + surely * HOUR), most: Some(minutes(most + now * HOUR)) }
            }
            // GKE may pick other nodes, leave blocked Pods until the end of a soak, or not wait at all.
            _ => Span { least: minutes(least), most: Some(minutes(most + now * HOUR)) },
        }
    }
}
