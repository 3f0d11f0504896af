//! This module predicts how draining, deleting or recreating nodes affects the workloads on them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::fit::{Rehearsal, Stage, by_workload};
use super::pace::{Budgeted, Hold, Pace, Span};
use super::{
    Blockade, Fit, Load, Loss, Muster, Name, Node, Phase, Pod, Role, Scene, blueprint, is_system, users_first,
};
use crate::fleet::{Location, Pool};
use crate::text::{self, count};

/// Describes what a loss of nodes does to the workloads, which are named as `namespace/Kind/name`. If GKE picks the nodes,
/// `nodes` and `evictions` describe a bad pick, and the other fields cover every node that it could pick.
#[derive(Clone, Debug, PartialEq)]
pub struct Impact {
    pub nodes: Vec<Name>,
    pub is_gkes_pick: bool,
    /// The number of Pods that are evicted and replaced, by workload.
    pub moves: BTreeMap<String, usize>,
    pub only_replicas: Vec<String>,
    /// The workloads with several Pods but only one Ready. fleetglass's own drain won't evict that Pod until another is Ready.
    pub never_let_go: Vec<String>,
    /// The workloads whose several Ready Pods could all be down together.
    pub all_at_once: Vec<String>,
    pub local_data: Vec<String>,
    /// The workloads with a volume on these nodes' local disks, and the claims on such volumes that no Pod there uses.
    pub local_volumes: Vec<String>,
    /// The workloads that may be rescheduled on a machine type that can't attach their disk, each with the reason.
    pub unattachable: BTreeMap<String, String>,
    pub bare: Vec<String>,
    /// The workloads that run to completion, each with the creation time of its oldest running Pod.
    pub jobs: BTreeMap<String, Option<Timestamp>>,
    pub unsafe_to_evict: Vec<String>,
    /// The workloads with a negative priority. Other Pods preempt them, and whether they fit is not checked.
    pub placeholders: Vec<String>,
    /// `None` if the webhooks can't be read.
    pub blockades: Option<Vec<Blockade>>,
    pub holds: Vec<Hold>,
    /// The workloads that can't run on the new nodes, each with the reason.
    pub shut_out: BTreeMap<String, String>,
    /// The `KEY=VALUE` labels that the `excluded_workloads` need, and that are set on a node but not on its pool.
    pub labels_set_by_hand: BTreeSet<String>,
    /// `None` where GKE adds whatever nodes are needed, as on Autopilot.
    pub fit: Option<Fit>,
    pub takes: Span,
}

/// Describes how a pool's size compares with the requests of its Pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizing {
    /// The requested fractions of CPU and memory, if all the Pods stay in the pool.
    pub shares: [Option<f64>; 2],
    /// The fewest nodes per zone with which all Pods fit. `None` for a pool with no nodes.
    pub smallest: Option<u32>,
}

impl Impact {
    /// Returns `None` if no node is affected.
    pub fn of(scene: Scene, loss: &Loss) -> Option<Self> {
        let whole = scene.whole;
        let candidates = loss.candidates(whole.nodes());
        if candidates.is_empty() {
            return None;
        }
        let is_googles = scene.after.is_autopilot() || matches!(loss, Loss::Renewal(_));
        let stage = (!is_googles).then(|| Stage::new(scene, loss));
        let (fit, victims) = match stage.as_ref().map(Stage::rehearse) {
            Some(Rehearsal { fit, victims }) if matches!(loss, Loss::Shrink { .. }) => (Some(fit), victims),
            rehearsal => (rehearsal.map(|rehearsal| rehearsal.fit), candidates.clone()),
        };
        let at_stake = whole.evictable(&candidates);
        let named = |is_it: &dyn Fn(&Pod) -> bool| {
            users_first(by_workload(at_stake.iter().copied().filter(|pod| is_it(pod))).into_keys())
        };
        let (ready, mut budgeted) = (Muster::of(whole.pods()), Budgeted::new(whole, &at_stake, loss));
        let may_stall =
            loss.deletes_nodes() && !budgeted.are_ignored && !matches!(fit, Some(Fit::Strands(_)));
        if may_stall && let Some(stage) = &stage {
            for budget in stage.stalled_budgets() {
                budgeted.note_stall(&whole.budgets[budget], &at_stake);
            }
        }
        let (exposed, moving) = (Muster::of(at_stake.iter().copied()), whole.evictable(&victims));
        let pace = Pace {
            at_stake: &at_stake,
            budgeted: &budgeted,
            loss,
            nodes_at_once: loss.at_once(victims.len()),
        };
        let is_lost = |pod: &Pod| {
            pod.shape.role == Role::Bare
                || matches!(&fit, Some(Fit::Strands(stranded)) if stranded.contains_key(&pod.workload_id()))
        };
        let blockade = |webhook: &super::PodWebhook| {
            webhook.blockade(whole, &at_stake, &|pods| pace.go_together(pods), &is_lost)
        };
        let is_idle = |claim: &&super::Claim| {
            loss.deletes_nodes() && at_stake.iter().all(|pod| !pod.shape.claims.contains(claim))
        };
        let idle_claims = whole
            .local_claims_on(&candidates)
            .filter(is_idle)
            .map(|it| format!("{}/PersistentVolumeClaim/{}", it.namespace, it.name));
        let only_ready = exposed.strengths().filter(|own| ready.ready(own) == 1).map(|own| own.id());
        let unready = by_workload(
            whole
                .pods()
                .filter(|pod| !pod.is_ready && pod.is_evictable() && matches!(loss, Loss::Drain { .. })),
        );
        let (never_let_go, only_ready): (Vec<_>, Vec<_>) =
            only_ready.partition(|workload| unready.contains_key(workload));
        let (shut_out, labels_set_by_hand) = shut_out(scene, loss, &candidates);
        Some(Self {
            is_gkes_pick: victims.len() < candidates.len(),
            only_replicas: users_first(only_ready),
            never_let_go: users_first(never_let_go),
            all_at_once: pace.all_at_once(&ready),
            local_data: named(&|pod| pod.shape.has_local_data && !is_system(&pod.namespace)),
            local_volumes: [named(&|pod| whole.has_local_volume(&pod.shape)), idle_claims.collect()].concat(),
            unattachable: match (&stage, &fit) {
                (Some(stage), Some(fit)) => stage.unattachable(fit),
                _ => BTreeMap::new(),
            },
            bare: named(&|pod| pod.shape.role == Role::Bare),
            jobs: running_jobs(&at_stake),
            unsafe_to_evict: named(&|pod| pod.shape.is_unsafe_to_evict && !is_system(&pod.namespace)),
            placeholders: named(&|pod| pod.shape.is_placeholder()),
            blockades: if at_stake.is_empty() {
                Some(Vec::new())
            } else {
                whole.webhooks.map(|all| all.iter().filter_map(blockade).collect())
            },
            takes: budgeted.span(loss, victims.len(), &moving),
            holds: budgeted.holds.values().cloned().collect(),
            moves: by_workload(moving.into_iter().filter(|pod| pod.shape.role == Role::Replica)),
            nodes: victims.iter().map(|node| node.name.clone()).collect(),
            shut_out,
            labels_set_by_hand,
            fit,
        })
    }

    /// Returns whether some Pods won't run again for a reason other than capacity: a volume or a webhook.
    pub fn keeps_pods_down(&self) -> bool {
        let lasts = |blockade: &Blockade| !matches!(blockade.outage, super::Outage::Passing(_));
        self.local_volumes.iter().any(|workload| self.moves.contains_key(workload))
            || !self.unattachable.is_empty()
            || self.blockades.iter().flatten().any(lasts)
    }

    pub fn pods_moved(&self) -> usize {
        self.moves.values().sum()
    }

    /// Returns a one-line summary, for a list of steps.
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
            counted(&users_first(self.shut_out.keys().cloned()), "Shut out"),
            counted(&self.all_at_once, "All replicas at once"),
            counted(&self.only_replicas, "Only replica"),
            counted(&self.local_data, "Local data"),
        ];
        text::join(parts.into_iter().flatten(), ". ") + "."
    }
}

impl Sizing {
    pub fn of(scene: Scene, pool: &Pool) -> Self {
        let whole = scene.whole;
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
            smallest: Stage::new(scene, &loss).smallest(pool),
        }
    }
}

fn running_jobs(pods: &[&Pod]) -> BTreeMap<String, Option<Timestamp>> {
    let mut jobs = BTreeMap::<_, Option<Timestamp>>::new();
    let is_job = |pod: &&&Pod| {
        pod.shape.runs_to_completion && pod.shape.role == Role::Replica && !pod.shape.is_placeholder()
    };
    for pod in pods.iter().filter(is_job).filter(|pod| pod.phase == Phase::Running) {
        jobs.entry(pod.workload_id())
            .and_modify(|oldest| *oldest = pod.created.min(*oldest))
            .or_insert(pod.created);
    }
    jobs
}

/// Returns the workloads that can't run on a planned or recreated pool, and the labels they need that only existing nodes have.
fn shut_out(
    Scene { whole, after, .. }: Scene,
    loss: &Loss,
    nodes: &[&Node],
) -> (BTreeMap<String, String>, BTreeSet<String>) {
    let (mut workloads, mut by_hand) = (BTreeMap::new(), BTreeSet::new());
    let (pool, subject) = match (loss, after.pools.iter().rfind(|pool| pool.is_only_planned())) {
        (Loss::Recreation { pool, .. }, _) => (*pool, format!("a new node of {}", pool.id.name)),
        (_, Some(pool)) => (&**pool, pool.id.name.to_string()),
        _ => return (workloads, by_hand),
    };
    let (taints, like) = (blueprint::taints(pool, after, whole.lifted_taints), whole.node_like(pool));
    let mut unmet_by_needs = BTreeMap::new();
    for (pod, node) in
        whole.evictable_with_nodes(nodes).into_iter().filter(|(pod, _)| pod.shape.role == Role::Replica)
    {
        let (needs, known) = (&pod.shape.needs, &like.unwrap_or(node).labels);
        let in_zone = |zone: &Location| needs.unmet(&blueprint::labels(pool, Some(known), zone, ""));
        let unmet = unmet_by_needs
            .entry(needs)
            .or_insert_with(|| pool.zones().iter().map(in_zone).reduce(Option::and).flatten());
        let why = match (needs.untolerated(&taints), &*unmet) {
            (Some(taint), _) => format!("{subject} has the taint {taint}"),
            (None, Some(unmet)) => {
                let is_own =
                    unmet.key != super::Labels::NAME_FIELD && !blueprint::is_system_label(&unmet.key);
                if is_own && let Some(value) = node.labels.get(&unmet.key) {
                    by_hand.insert(format!("{}={value}", unmet.key));
                }
                format!("{subject} doesn't have {unmet}")
            }
            (None, None) => continue,
        };
        workloads.insert(pod.workload_id(), why);
    }
    (workloads, by_hand)
}
