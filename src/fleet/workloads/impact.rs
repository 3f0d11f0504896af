//! What the loss of some nodes does to the workloads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use super::fit::{Rehearsal, Stage, by_workload};
use super::{
    Budget, Fit, Load, Loss, Muster, Name, Node, Phase, Pod, Role, Shape, Strength, Whole, blueprint,
};
use crate::fleet::{Cluster, Pool, Strategy};
use crate::text::{self, count};

/// How many nodes our own drain empties at once.
pub const NODES_AT_ONCE: usize = 3;

/// Workloads are named as `namespace/Kind/name`. Where GKE picks the nodes, `nodes` and `moves` are
/// for a bad pick, and the rest for every node that it could pick.
#[derive(Clone, Debug, PartialEq)]
pub struct Impact {
    pub nodes: Vec<Name>,
    pub is_gkes_pick: bool,
    /// How many Pods of each workload.
    pub moves: BTreeMap<String, usize>,
    pub only_replicas: Vec<String>,
    /// The workloads whose several Ready Pods could all be down together.
    pub all_at_once: Vec<String>,
    pub local_data: Vec<String>,
    pub bare: Vec<String>,
    pub holds: Vec<Hold>,
    /// The workloads that a planned pool won't take, each with the reason.
    pub shut_out: BTreeMap<String, String>,
    /// `None` where GKE adds whatever nodes are needed, as on Autopilot.
    pub fit: Option<Fit>,
    pub takes: Span,
}

/// A budget that stands in the way.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub budget: String,
    pub kind: HoldKind,
    /// It reads on from the budget's name.
    pub standing: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HoldKind {
    Never,
    /// The cluster evicts no Pod that is under two budgets.
    Overlap,
    NotNow,
    /// It allows some evictions, but fewer than a deletion that ignores it will take.
    TooFew,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub least: SignedDuration,
    /// `None` if a budget holds a drain, which is never forced.
    pub most: Option<SignedDuration>,
}

/// What a pool's size means for its Pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    /// Of CPU and of memory, if its Pods all stay in it.
    pub shares: [Option<f64>; 2],
    /// For each zone. `None` for a pool with no nodes.
    pub smallest: Option<u32>,
}

impl Impact {
    /// `None` if no node is lost. `after` is the cluster as the change leaves it.
    pub fn of(whole: Whole, after: &Cluster, loss: &Loss) -> Option<Self> {
        let candidates = Some(loss.candidates(whole.nodes())).filter(|nodes| !nodes.is_empty())?;
        let is_googles = after.is_autopilot() || matches!(loss, Loss::Renewal(_));
        let rehearsal = (!is_googles).then(|| Stage::new(whole, after, loss).rehearse());
        let (fit, victims) = match rehearsal {
            Some(Rehearsal { fit, victims }) if matches!(loss, Loss::Shrink { .. }) => (Some(fit), victims),
            rehearsal => (rehearsal.map(|rehearsal| rehearsal.fit), candidates.clone()),
        };
        let at_stake = whole.evictable(&candidates);
        let named = |is_it: &dyn Fn(&Pod) -> bool| {
            by_workload(at_stake.iter().copied().filter(|pod| is_it(pod))).into_keys().collect()
        };
        let (ready, budgeted) = (Muster::of(whole.pods()), Budgeted::new(whole, &at_stake, loss));
        let exposed = Muster::of(at_stake.iter().copied());
        let moving = whole.evictable(&victims);
        Some(Self {
            is_gkes_pick: victims.len() < candidates.len(),
            only_replicas: exposed
                .strengths()
                .filter(|own| ready.ready(own) == 1)
                .map(|own| own.id())
                .collect(),
            all_at_once: all_at_once(&at_stake, &budgeted, &ready, loss.at_once(victims.len())),
            local_data: named(&|pod| pod.shape.has_local_data),
            bare: named(&|pod| pod.shape.role == Role::Bare),
            shut_out: shut_out(after, &at_stake),
            takes: budgeted.span(loss, victims.len(), &moving),
            holds: budgeted.holds.into_values().collect(),
            moves: by_workload(moving.into_iter().filter(|pod| pod.shape.role == Role::Replica)),
            nodes: victims.iter().map(|node| node.name.clone()).collect(),
            fit,
        })
    }

    pub fn pods_moved(&self) -> usize {
        self.moves.values().sum()
    }

    /// In a line, for a step among many.
    pub fn summary(&self) -> String {
        let counted = |names: &[String], what: &str| {
            (!names.is_empty()).then(|| format!("{what}: {}", text::some_of(names.iter())))
        };
        let moves = format!(
            "Moves {} of {}, in {}",
            count(self.pods_moved(), "Pod"),
            count(self.moves.len(), "workload"),
            self.takes
        );
        let parts = [
            Some(moves),
            counted(&self.shut_out.keys().cloned().collect::<Vec<_>>(), "Shut out"),
            counted(&self.all_at_once, "All replicas at once"),
            counted(&self.only_replicas, "Only replica"),
            counted(&self.local_data, "Local data"),
        ];
        text::join(parts.into_iter().flatten(), ". ") + "."
    }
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

impl Sizing {
    pub fn of(whole: Whole, after: &Cluster, pool: &Pool) -> Self {
        let nodes: Vec<&Node> = whole.nodes_of(&pool.id.name).collect();
        let load = Load::of(whole, &nodes);
        let (now, then) = (nodes.len() as f64, f64::from(pool.size.total().unwrap_or(0)));
        let share = |of: fn(&super::Amounts) -> u64| {
            let room: f64 = nodes.iter().map(|node| of(&node.allocatable) as f64).sum();
            let (daemons, all) = (of(&load.daemons) as f64, of(&load.requests) as f64);
            (room * then > 0.0).then(|| ((all - daemons) * now / then + daemons) / room)
        };
        let loss = Loss::Shrink { pool, per_zone: 0 };
        Self {
            shares: [share(|all| all.cpu), share(|all| all.memory)],
            smallest: Stage::new(whole, after, &loss).smallest(pool),
        }
    }
}

/// Those with no budget to pace them, whose every Ready Pod is on so few of the nodes that those may go together.
fn all_at_once(pods: &[&Pod], budgeted: &Budgeted, ready: &Muster, nodes_at_once: usize) -> Vec<String> {
    let unpaced = || pods.iter().copied().filter(|pod| pod.is_ready && !budgeted.paces(pod));
    let mut nodes = BTreeMap::<_, BTreeSet<&Name>>::new();
    for pod in unpaced() {
        nodes.entry((&pod.namespace, pod.owner.as_ref())).or_default().extend(&pod.node);
    }
    let is_whole = |own: &Strength| {
        own.ready > 1
            && own.ready == ready.ready(own)
            && nodes[&(&own.namespace, Some(&own.owner))].len() <= nodes_at_once
    };
    Muster::of(unpaced()).strengths().filter(is_whole).map(|own| own.id()).collect()
}

impl Loss<'_> {
    /// How many of the nodes go in one round.
    fn at_once(&self, nodes: usize) -> usize {
        match self {
            Self::Drain(_) => NODES_AT_ONCE,
            Self::Deletion { .. } | Self::Shrink { .. } => nodes,
            Self::Renewal(_) => 1,
            Self::Recreation { strategy: Strategy::Surge { surge, unavailable }, .. } => {
                surge.saturating_add(*unavailable) as usize
            }
            Self::Recreation { pool, .. } => pool.blue_green_pace(nodes).0,
        }
    }
}

fn shut_out(after: &Cluster, pods: &[&Pod]) -> BTreeMap<String, String> {
    let Some(pool) = after.pools.iter().rfind(|pool| pool.is_only_planned()) else { return BTreeMap::new() };
    let taints = blueprint::taints(pool, after);
    let zones: Vec<_> = pool.zones().iter().map(|zone| blueprint::labels(pool, None, zone, "")).collect();
    let objection = |pod: &&Pod| {
        let needs = &pod.shape.needs;
        let by_taint =
            needs.untolerated(&taints).map(|taint| format!("{} has the taint {taint}", pool.id.name));
        let unmet = zones.iter().map(|labels| needs.unmet(labels)).reduce(Option::and).flatten();
        let why = by_taint.or_else(|| Some(format!("{} doesn't have {}", pool.id.name, unmet?)))?;
        Some((pod.workload_id(), why))
    };
    pods.iter().filter(|pod| pod.shape.role == Role::Replica).filter_map(objection).collect()
}

/// The budgets over some Pods.
#[derive(Default)]
struct Budgeted<'a> {
    holds: BTreeMap<(HoldKind, String), Hold>,
    /// The nodes that a budget holds now, and those that one will always hold.
    held: [BTreeSet<&'a Name>; 2],
    /// The most turns that any budget takes to let all its Pods go.
    turns: usize,
    /// The budgets over the Pods of each shape.
    by_shape: rustc_hash::FxHashMap<*const Shape, Vec<usize>>,
    are_ignored: bool,
}

impl<'a> Budgeted<'a> {
    fn new(whole: Whole<'a>, pods: &[&'a Pod], loss: &Loss) -> Self {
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

    /// `so_far` counts the budget's Pods that are lost, up to this one.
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

    fn note(&mut self, budget: &Budget, kind: HoldKind, pod: &'a Pod, standing: impl FnOnce() -> String) {
        self.holds.entry((kind, budget.id())).or_insert_with(|| Hold {
            budget: budget.id(),
            kind,
            standing: standing(),
        });
        self.held[0].extend(&pod.node);
        self.held[1].extend(pod.node.iter().filter(|_| kind != HoldKind::NotNow));
    }

    /// docs/preflight.md gives the reasoning.
    fn span(&self, loss: &Loss, nodes: usize, pods: &[&Pod]) -> Span {
        const HOUR: usize = 60;
        let at_once = loss.at_once(nodes);
        let ((quick, slow), soak) = match loss {
            Loss::Drain(_) => ((0, 1), 0),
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
            Loss::Drain(_) => Span { least: minutes(least), most: (now == 0).then(|| minutes(most)) },
            Loss::Recreation { strategy: Strategy::Surge { .. }, .. } => {
                let surely = self.held[1].len().div_ceil(at_once.max(1)).min(always);
                Span { least: minutes(least + surely * HOUR), most: Some(minutes(most + now * HOUR)) }
            }
            // GKE may pick other nodes, leave held Pods to the end of a soak, or not wait at all.
            _ => Span { least: minutes(least), most: Some(minutes(most + now * HOUR)) },
        }
    }
}
