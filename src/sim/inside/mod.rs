//! A cluster's own Kubernetes API. Its nodes follow from its pools, and its Pods from a small scheduler.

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

pub struct Inside {
    pub spec: InsideSpec,
    /// Each Pod's node. A Pod stays where it is for as long as that node does.
    placed: HashMap<String, String>,
    /// By node, where someone has cordoned or uncordoned it: the field manager of the cordon, if there is one.
    cordons: HashMap<String, Option<String>>,
    evictions: u64,
    state: Arc<State>,
}

/// Every object, at one resource version.
#[derive(Default)]
struct State {
    /// Of all that it was made from.
    fingerprint: String,
    version: u64,
    machines: Vec<Machine>,
    /// By resource, such as `pods`.
    lists: BTreeMap<String, Vec<Object>>,
}

/// Names a cluster of the world.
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

    /// The VM at this place in its pool is gone, and takes what was odd about it along.
    pub fn forget_vm(&mut self, pool: &str, place: usize) {
        self.spec.nodes.retain(|odd| odd.pool != pool || odd.index != place);
        self.spec
            .nodes
            .iter_mut()
            .filter(|odd| odd.pool == pool && odd.index > place)
            .for_each(|odd| odd.index -= 1);
    }

    /// Makes the objects anew if the nodes or the workloads have changed. Returns the pool that Pods wait for.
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
    /// Brings a cluster's objects up to date. Its autoscaler adds a node each time that Pods are found waiting.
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

/// `n2-standard-8` has 8 cores, of 4 GiB each. Returns what GKE leaves of that, in millicores and MiB.
fn allocatable(machine: &Value) -> (u64, u64) {
    let name = super::reply::text(machine);
    let cores: u64 = name.split('-').filter_map(|part| part.parse().ok()).next().unwrap_or(2).clamp(1, 512);
    let gibibytes = cores
        * if name.contains("highmem") {
            8
        } else if name.contains("highcpu") {
            1
        } else {
            4
        };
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
