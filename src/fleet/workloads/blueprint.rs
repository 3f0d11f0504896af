//! What a node that a pool has yet to get will be like.

use super::{Amounts, Labels, Name, Node, Wanted};
use crate::fleet::{Cluster, Location, Pool, SANDBOX_KEYS, Taint};

const MACHINE_LABEL: &str = "node.kubernetes.io/instance-type";

const ZONE_LABELS: [&str; 3] =
    [Node::ZONE_LABEL, "topology.gke.io/zone", "failure-domain.beta.kubernetes.io/zone"];

type Foresee = fn(&Pool) -> Option<String>;

/// The labels that GKE is known to give a pool's nodes.
const FORESEEN: [(&str, Foresee); 8] = [
    (Node::POOL_LABEL, |pool| Some(pool.id.name.to_string())),
    (MACHINE_LABEL, |pool| Some(pool.machine()?.to_string())),
    ("cloud.google.com/machine-family", |pool| Some(pool.machine()?.series().into())),
    ("kubernetes.io/os", |pool| Some(if pool.is_windows() { "windows" } else { "linux" }.into())),
    ("kubernetes.io/arch", |pool| Some(if pool.machine()?.is_arm() { "arm64" } else { "amd64" }.into())),
    ("cloud.google.com/gke-spot", |pool| pool.document.flag("config.spot").then(|| "true".into())),
    ("cloud.google.com/gke-accelerator", |pool| pool.gpus().into_iter().next()),
    ("sandbox.gke.io/runtime", |pool| Some(pool.sandbox()?.to_string())),
];

fn sandbox_key() -> String {
    format!("{SANDBOX_KEYS}runtime")
}

pub fn is_foreseen(key: &str) -> bool {
    ZONE_LABELS.contains(&key) || FORESEEN.iter().any(|(known, _)| *known == key)
}

/// Returns the node labels that the pool's owner has set.
pub fn own_labels(pool: &Pool) -> impl Iterator<Item = (Name, Name)> {
    pool.document
        .entries("config.labels")
        .map(|(key, value)| (key.into(), crate::fleet::plain(&value).into()))
}

fn foreseen_labels(pool: &Pool) -> impl Iterator<Item = (Name, Name)> {
    own_labels(pool)
        .chain(FORESEEN.iter().filter_map(|(key, foresee)| Some(((*key).into(), foresee(pool)?.into()))))
}

/// `like` is a live node of the pool, which knows better than what is foreseen.
pub fn labels(pool: &Pool, like: Option<&Node>, zone: &Location, name: &str) -> Labels {
    let own = [Labels::NAME_FIELD, "kubernetes.io/hostname"].map(|key| (key.into(), name.into()));
    let placed = ZONE_LABELS.map(|key| (key.into(), zone.as_str().into()));
    let shared = like.into_iter().flat_map(|node| node.labels.iter());
    foreseen_labels(pool).chain(shared).chain(placed).chain(own).collect()
}

pub fn taints(pool: &Pool, cluster: &Cluster) -> Vec<Taint> {
    let from_gke = pool.taints_from_gke(cluster.pools.iter().map(|other| &**other));
    let sandbox = pool.sandbox().map(|sandbox| Taint::no_schedule(&sandbox_key(), &sandbox.to_string()));
    pool.taints().into_iter().chain(from_gke).chain(sandbox).collect()
}

/// Whether a node is the kind of machine that the pool makes now.
pub fn is_made_by(node: &Node, pool: &Pool) -> bool {
    node.pool.as_ref() == Some(&pool.id.name)
        && node.labels.get(MACHINE_LABEL).is_none_or(|own| is_machine_of(pool, own))
}

fn is_machine_of(pool: &Pool, name: &str) -> bool {
    pool.machine().is_some_and(|machine| machine.0 == name)
}

/// For a pool with no node to look at. It errs downwards. `None` for a machine whose size isn't known.
pub fn least_room<'a>(pool: &Pool, mut nodes: impl Iterator<Item = &'a Node>) -> Option<Amounts> {
    const USUAL_PODS: u32 = 110;
    const USUAL_DISK: u32 = 100;
    let twin =
        nodes.find(|node| node.labels.get(MACHINE_LABEL).is_some_and(|name| is_machine_of(pool, name)));
    let live = twin.map(|node| (node.allocatable.cpu, node.allocatable.memory));
    let mut room = Amounts::default();
    (room.cpu, room.memory) = live.or_else(|| pool.machine()?.least_allocatable())?;
    let count = |path: &str| pool.document.parse::<u32>(path).or(pool.document.count(path));
    room.set(Wanted::named("pods"), count("maxPodsConstraint.maxPodsPerNode").unwrap_or(USUAL_PODS).into());
    // GKE keeps over half of a boot disk for itself.
    let disk = u64::from(count("config.diskSizeGb").unwrap_or(USUAL_DISK).saturating_sub(20));
    room.set(Wanted::named("ephemeral-storage"), (disk << 30) * 2 / 5);
    let accelerators = pool.document.copy("config.accelerators");
    let gpus = crate::fleet::plain(&accelerators[0]["acceleratorCount"]).parse().unwrap_or(0);
    room.set(Wanted::named("nvidia.com/gpu"), gpus);
    Some(room)
}
