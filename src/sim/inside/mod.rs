//! This module simulates a cluster's Kubernetes API. Nodes are derived from the pools, and a small scheduler places the Pods.

mod api;
mod objects;
mod scheduler;
mod spec;
mod tls;
mod writes;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use api::through_gateway;
use objects::Object;
use scheduler::{Machine, Schedule};
pub use spec::{Access, InsideSpec, Workload};
pub use tls::open_doors;

use super::documents::digest;
use super::world::{Cluster, Project};

/// Holds the Kubernetes state of one simulated cluster.
pub struct Inside {
    pub spec: InsideSpec,
    /// Each Pod's node. A Pod stays on its node until it is evicted or the node is removed.
    placed: HashMap<String, String>,
    /// The nodes that a client has cordoned (`Some`, with the field manager) or uncordoned (`None`).
    cordons: HashMap<String, Option<String>>,
    evictions: u64,
    state: Arc<State>,
}

/// Holds every Kubernetes object at one resource version.
#[derive(Default)]
struct State {
    /// A digest of the inputs that the objects were built from.
    fingerprint: String,
    version: u64,
    machines: Vec<Machine>,
    /// The objects by resource name, such as `pods`.
    lists: BTreeMap<String, Vec<Object>>,
}

/// Identifies a cluster in the `World`.
#[derive(Clone)]
struct Whose {
    project: String,
    location: String,
    cluster: String,
}

impl Inside {
    pub fn new(spec: InsideSpec) -> Self {
        Self {
            spec: spec.furnished(),
            placed: HashMap::new(),
            cordons: HashMap::new(),
            evictions: 0,
            state: Arc::default(),
        }
    }

    /// Removes the node override for the deleted VM at this index in its pool, and renumbers the overrides after it.
    pub fn forget_vm(&mut self, pool: &str, place: usize) {
        self.spec.nodes.retain(|node| node.pool != pool || node.index != place);
        for node in &mut self.spec.nodes {
            if node.pool == pool && node.index > place {
                node.index -= 1;
            }
        }
    }

    /// Rebuilds the objects if the nodes or the workloads have changed. Returns the pool to scale up for Pending Pods, if any.
    fn rebuild(&mut self, machines: Vec<Machine>, project: &str, started: Timestamp) -> Option<String> {
        let fingerprint =
            digest(format!("{:?}", (&machines, &self.spec.workloads, &self.spec.objects, self.evictions)));
        if fingerprint == self.state.fingerprint {
            return None;
        }
        let schedule = Schedule::of(
            &self.spec.workloads,
            &machines,
            Some(&self.placed).filter(|_| self.state.version > 0),
        );
        self.placed = schedule.placements();
        let lists = objects::all(&self.spec, &schedule, project, started);
        let wanted = schedule.pool_to_grow();
        self.state = Arc::new(State { fingerprint, version: self.state.version + 1, machines, lists });
        wanted
    }
}

impl Project {
    /// Brings a cluster's objects up to date. The autoscaler adds one node each time that a rebuild leaves Pods Pending.
    fn state_inside(&mut self, place: usize, started: Timestamp, now: Timestamp) -> Option<Arc<State>> {
        let machines = Machine::all(self, &self.clusters[place], now)?;
        let cluster = &mut self.clusters[place];
        let inside = cluster.inside.as_mut()?;
        let wanted = inside.rebuild(machines, &self.id, started);
        let state = inside.state.clone();
        if let Some(pool) = wanted {
            cluster.add_node(&pool);
        }
        Some(state)
    }
}

impl Cluster {
    fn add_node(&mut self, pool: &str) {
        let pool = self.pools.iter_mut().find(|one| one.name() == pool);
        if let Some(smallest) = pool.and_then(|pool| pool.groups.iter_mut().min_by_key(|group| group.target))
        {
            smallest.target += 1;
            smallest.running += 1;
        }
    }

    fn is_at(&self, whose: &Whose) -> bool {
        self.name() == whose.cluster && self.location() == whose.location
    }
}

/// Returns a machine type's allocatable millicores and MiB, after GKE's reservations. `n2-standard-8` has 8 cores with 4 GiB each.
fn allocatable(machine: &Value) -> (u64, u64) {
    let name = super::reply::text(machine);
    let cores: u64 = name.split('-').filter_map(|part| part.parse().ok()).next().unwrap_or(2).clamp(1, 512);
    let gibibytes_per_core: u64 = if name.contains("highmem") {
        8
    } else if name.contains("highcpu") {
        1
    } else {
        4
    };
    let gibibytes = cores * gibibytes_per_core;
    let reserved_cpu: u64 = (0..cores as usize).map(|core| [600, 100, 50, 50].get(core).unwrap_or(&25)).sum();
    let percent = |gibibyte| match gibibyte {
        0..4 => 25,
        4..8 => 20,
        8..16 => 10,
        16..128 => 6,
        _ => 2,
    };
    let reserved_memory = (0..gibibytes).map(percent).sum::<u64>() * 1024 / 100 + 100;
    (cores * 1000 - reserved_cpu / 10, gibibytes * 1024 - reserved_memory)
}
