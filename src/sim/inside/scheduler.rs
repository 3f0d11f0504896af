//! This module derives a cluster's nodes from its pools, and schedules Pods onto them.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use json_patch::merge;
use serde_json::{Value, json};

use super::spec::{Kind, NodeState, Workload};
use crate::sim::documents::digest;
use crate::sim::reply::{list, text, tidy};
use crate::sim::world::{Cluster, Pool, Project};

pub const PODS_A_NODE: usize = 110;

/// Describes a VM that has joined its cluster as a node.
#[derive(Debug)]
pub struct Machine {
    pub name: String,
    pub pool: String,
    pub zone: String,
    pub version: String,
    pub state: NodeState,
    pub is_cordoned: bool,
    pub cordoned_by: Option<String>,
    /// The parts of the pool's `config` that are visible on a node.
    pub config: Value,
    pub kubelet: Value,
    /// Allocatable millicores and MiB.
    pub room: (u64, u64),
    pub is_autoscaled: bool,
    /// True if the autoscaler could add another node to this node's pool.
    pub may_multiply: bool,
}

/// Describes one replica of a workload, and its node if it is scheduled.
pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub name: String,
    pub is_crashing: bool,
    pub node: Option<&'a Machine>,
}

/// Holds the assignment of a cluster's Pods to its nodes.
pub struct Schedule<'a> {
    pub machines: &'a [Machine],
    pub pods: Vec<Pod<'a>>,
    /// The requested millicores and MiB, and the number of Pods, on each node.
    taken: Vec<(u64, u64, usize)>,
    /// The millicores and MiB that DaemonSets request on every node.
    daemons: (u64, u64),
}

impl Machine {
    /// Returns the cluster's nodes, or `None` if the cluster has no simulated Kubernetes API.
    pub fn all(project: &Project, cluster: &Cluster, now: Timestamp) -> Option<Vec<Self>> {
        let inside = cluster.inside.as_ref()?;
        let of_pool = |pool: &Pool| {
            let job = project.active_jobs(cluster).find(|job| job.pool.as_deref() == Some(pool.name()));
            Self::of_pool(pool, job.map(|job| job.nodes_replaced(now)), inside)
        };
        Some(cluster.pools.iter().flat_map(of_pool).collect())
    }

    /// Returns a pool's nodes. If an operation is running on the pool, `replaced` is how many nodes it has recreated so far.
    fn of_pool(pool: &Pool, replaced: Option<usize>, inside: &super::Inside) -> Vec<Self> {
        let groups = pool.groups.iter().chain(&pool.green);
        let vms = groups.flat_map(|group| (0..group.running).map(move |index| (group, group.vm_name(index))));
        let may_multiply = replaced.is_none() && has_headroom(pool);
        let machine = |(index, (group, name)): (usize, (&crate::sim::world::Group, String))| {
            let odd = inside
                .spec
                .nodes
                .iter()
                .find(|odd| odd.pool == pool.name() && odd.index == index)
                .cloned()
                .unwrap_or_default();
            let made_from =
                pool.previous.as_ref().filter(|_| index >= replaced.unwrap_or(1)).unwrap_or(&pool.document);
            let config = &made_from["config"];
            // An upgrade cordons the node that it is draining.
            let is_next = pool.previous.is_some() && replaced == Some(index);
            Self {
                is_cordoned: is_next
                    || inside.cordons.get(&name).map_or(odd.state == NodeState::Cordoned, Option::is_some),
                cordoned_by: inside.cordons.get(&name).cloned().flatten(),
                name,
                pool: pool.name().into(),
                zone: group.zone.clone(),
                version: odd.version.unwrap_or_else(|| text(&made_from["version"]).into()),
                state: odd.state,
                config: json!({"machineType": config["machineType"], "labels": config["labels"], "taints": config["taints"], "workloadMetadataConfig": config["workloadMetadataConfig"]}),
                kubelet: running_kubelet(&config["kubeletConfig"], odd.kubelet.as_ref()),
                room: super::allocatable(&config["machineType"]),
                is_autoscaled: pool.document["autoscaling"]["enabled"] == true,
                may_multiply,
            }
        };
        vms.enumerate().map(machine).filter(|machine| machine.state != NodeState::Unjoined).collect()
    }

    /// Returns the scheduler's message if taints or the node selector keep the workload off this node, whatever its free capacity.
    fn mismatch(&self, workload: &Workload) -> Option<&'static str> {
        let is_sandbox = self.config["labels"]["sandbox.gke.io/runtime"] == "gvisor";
        let is_selected =
            workload.pool.as_ref().is_none_or(|pool| *pool == self.pool) && (is_sandbox || !workload.gvisor);
        let is_tolerated = list(&self.config["taints"]).is_empty()
            || (is_selected && (workload.pool.is_some() || workload.gvisor));
        if !is_tolerated {
            Some("node(s) had untolerated taint(s)")
        } else if !is_selected {
            Some("node(s) didn't match Pod's node affinity/selector")
        } else {
            None
        }
    }
}

fn has_headroom(pool: &Pool) -> bool {
    let limit = |key: &str| pool.document["autoscaling"][key].as_u64().unwrap_or(0);
    let most = limit("totalMaxNodeCount").max(limit("maxNodeCount") * pool.groups.len() as u64);
    pool.document["autoscaling"]["enabled"] == true
        && u64::from(pool.nodes()) < most
        && pool.groups.iter().all(|group| group.running == group.target)
}

/// Builds a node's running kubelet configuration. The read-only port is open if unset, as on pools that predate GKE's closed default.
fn running_kubelet(of_pool: &Value, patch: Option<&Value>) -> Value {
    let number = |key: &str| text(&of_pool[key]).parse::<i64>().ok().or(of_pool[key].as_i64());
    let mut running = tidy(json!({
        "readOnlyPort": (of_pool["insecureKubeletReadonlyPortEnabled"] != false).then_some(10255),
        "podPidsLimit": number("podPidsLimit").unwrap_or(-1),
        "cpuManagerPolicy": of_pool["cpuManagerPolicy"].as_str().unwrap_or("none"),
        "cpuCFSQuota": of_pool["cpuCfsQuota"].as_bool().unwrap_or(true),
        "cpuCFSQuotaPeriod": of_pool["cpuCfsQuotaPeriod"].as_str().unwrap_or("100ms"),
        "containerLogMaxSize": of_pool["containerLogMaxSize"].as_str().unwrap_or("10Mi"),
        "containerLogMaxFiles": number("containerLogMaxFiles").unwrap_or(5),
        "imageGCHighThresholdPercent": number("imageGcHighThresholdPercent").unwrap_or(85),
        "imageGCLowThresholdPercent": number("imageGcLowThresholdPercent").unwrap_or(80),
        "allowedUnsafeSysctls": of_pool["allowedUnsafeSysctls"],
        "topologyManagerPolicy": of_pool["topologyManager"]["policy"].as_str().unwrap_or("none"),
        "topologyManagerScope": of_pool["topologyManager"]["scope"].as_str().unwrap_or("container"),
    }));
    if let Some(patch) = patch {
        merge(&mut running, patch);
    }
    running
}

impl<'a> Pod<'a> {
    fn new(workload: &'a Workload, index: usize, seed: &str) -> Self {
        let suffix = &digest((&workload.name, index, seed))[..7];
        let name = match workload.kind {
            Kind::StatefulSet => format!("{}-{index}", workload.name),
            Kind::Deployment => format!("{}-{}-{suffix}", workload.name, template_hash(workload)),
            Kind::DaemonSet | Kind::Job => format!("{}-{suffix}", workload.name),
        };
        Self { workload, name, is_crashing: index < workload.crashing as usize, node: None }
    }

    fn key(&self) -> String {
        format!("{}/{}", self.workload.namespace, self.name)
    }
}

pub fn template_hash(workload: &Workload) -> String {
    digest((&workload.namespace, &workload.name))[..9].into()
}

impl<'a> Schedule<'a> {
    /// Schedules all Pods, keeping `earlier` placements. Without any, node state is ignored, as if the Pods predated every node problem.
    pub fn of(
        workloads: &'a [Workload],
        machines: &'a [Machine],
        earlier: Option<&HashMap<String, String>>,
    ) -> Self {
        let (daemons, others): (Vec<_>, Vec<_>) =
            workloads.iter().partition(|one| one.kind == Kind::DaemonSet);
        let of_daemons =
            daemons.iter().fold((0, 0), |(cpu, memory), one| (cpu + one.cpu, memory + one.memory));
        let mut schedule =
            Self { machines, pods: Vec::new(), taken: vec![(0, 0, 0); machines.len()], daemons: of_daemons };
        for workload in daemons {
            for (place, machine) in machines.iter().enumerate() {
                schedule.bind(Pod::new(workload, workload.crashing as usize, &machine.name), Some(place));
            }
        }
        let places: HashMap<&str, usize> =
            machines.iter().enumerate().map(|(place, one)| (&*one.name, place)).collect();
        let mut homeless = Vec::new();
        for pod in others
            .into_iter()
            .flat_map(|one| (0..one.replicas as usize).map(move |index| Pod::new(one, index, "")))
        {
            match earlier
                .and_then(|earlier| earlier.get(&pod.key()))
                .and_then(|node| places.get(node.as_str()))
            {
                Some(place) => schedule.bind(pod, Some(*place)),
                None => homeless.push(pod),
            }
        }
        let mut next = 0;
        for pod in homeless {
            let mut in_turn = (next..machines.len()).chain(0..next);
            let place =
                in_turn.find(|place| schedule.objection(pod.workload, *place, earlier.is_none()).is_none());
            next = place.map_or(next, |place| place + 1);
            schedule.bind(pod, place);
        }
        schedule
    }

    fn bind(&mut self, pod: Pod<'a>, place: Option<usize>) {
        if let Some(place) = place {
            let (cpu, memory, pods) = self.taken[place];
            self.taken[place] = (cpu + pod.workload.cpu, memory + pod.workload.memory, pods + 1);
        }
        self.pods.push(Pod { node: place.map(|place| &self.machines[place]), ..pod });
    }

    fn objection(&self, workload: &Workload, place: usize, ignores_state: bool) -> Option<&'static str> {
        let (machine, (cpu, memory, pods)) = (&self.machines[place], self.taken[place]);
        if !ignores_state && machine.is_cordoned {
            Some("node(s) were unschedulable")
        } else if !ignores_state && !matches!(machine.state, NodeState::Ready | NodeState::Cordoned) {
            Some("node(s) had untolerated taint(s)")
        } else if let Some(mismatch) = machine.mismatch(workload) {
            Some(mismatch)
        } else if pods >= PODS_A_NODE {
            Some("Too many pods")
        } else if cpu + workload.cpu > machine.room.0 {
            Some("Insufficient cpu")
        } else if memory + workload.memory > machine.room.1 {
            Some("Insufficient memory")
        } else {
            None
        }
    }

    pub fn placements(&self) -> HashMap<String, String> {
        self.pods.iter().filter_map(|pod| Some((pod.key(), pod.node?.name.clone()))).collect()
    }

    /// Returns the scheduler's message for an unschedulable Pod of this workload.
    pub fn refusal(&self, workload: &Workload) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for objection in (0..self.machines.len()).filter_map(|place| self.objection(workload, place, false)) {
            *counts.entry(objection).or_default() += 1;
        }
        let reasons = crate::text::join(counts.iter().map(|(why, nodes)| format!("{nodes} {why}")), ", ");
        format!("0/{} nodes are available: {reasons}.", self.machines.len())
    }

    /// Returns the nodes that could run one of the workload's Pods if they held only DaemonSets, as a new node would.
    pub fn suitable(&self, workload: &Workload) -> impl Iterator<Item = &'a Machine> {
        let (cpu, memory) = (workload.cpu + self.daemons.0, workload.memory + self.daemons.1);
        let has_room = move |machine: &Machine| cpu <= machine.room.0 && memory <= machine.room.1;
        self.machines.iter().filter(move |machine| machine.mismatch(workload).is_none() && has_room(machine))
    }

    pub fn pool_to_grow(&self) -> Option<String> {
        let mut waiting: Vec<&Workload> =
            self.pods.iter().filter(|pod| pod.node.is_none()).map(|pod| pod.workload).collect();
        waiting.dedup_by(|a, b| std::ptr::eq(*a, *b));
        waiting
            .into_iter()
            .find_map(|one| self.suitable(one).find(|machine| machine.may_multiply))
            .map(|one| one.pool.clone())
    }
}
