//! Which nodes there are, and which Pod goes on which.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use json_patch::merge;
use serde_json::{Value, json};

use super::spec::{Kind, NodeState, Workload};
use crate::sim::documents::digest;
use crate::sim::reply::{list, text, tidy};
use crate::sim::world::{Cluster, Pool, Project};

pub const PODS_A_NODE: usize = 110;

/// A VM that has joined its cluster.
#[derive(Debug)]
pub struct Machine {
    pub name: String,
    pub pool: String,
    pub zone: String,
    pub version: String,
    pub state: NodeState,
    pub is_cordoned: bool,
    pub cordoned_by: Option<String>,
    /// What of its pool's `config` shows on a node.
    pub config: Value,
    pub kubelet: Value,
    pub room: (u64, u64),
    pub is_autoscaled: bool,
    /// Its pool's autoscaler could add another like it.
    pub may_multiply: bool,
}

pub struct Pod<'a> {
    pub workload: &'a Workload,
    pub name: String,
    pub is_crashing: bool,
    pub node: Option<&'a Machine>,
}

pub struct Schedule<'a> {
    pub machines: &'a [Machine],
    pub pods: Vec<Pod<'a>>,
    /// For each machine: millicores, MiB and Pods.
    taken: Vec<(u64, u64, usize)>,
    /// What DaemonSets take of each.
    daemons: (u64, u64),
}

impl Machine {
    /// `None` for a cluster with no inside.
    pub fn all(project: &Project, cluster: &Cluster, now: Timestamp) -> Option<Vec<Self>> {
        let inside = cluster.inside.as_ref()?;
        let of_pool = |pool: &Pool| {
            let job = project.active_jobs(cluster).find(|job| job.pool.as_deref() == Some(pool.name()));
            Self::of_pool(pool, job.map(|job| job.nodes_replaced(now)), inside)
        };
        Some(cluster.pools.iter().flat_map(of_pool).collect())
    }

    /// `replaced` is how many nodes an operation that is under way has made anew.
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

    /// Why it is no place for a workload, however empty, in the scheduler's words.
    fn mismatch(&self, workload: &Workload) -> Option<&'static str> {
        let is_sandbox = self.config["labels"]["sandbox.gke.io/runtime"] == "gvisor";
        let is_selected =
            workload.pool.as_ref().is_none_or(|pool| *pool == self.pool) && (is_sandbox || !workload.gvisor);
        let is_tolerated = list(&self.config["taints"]).is_empty()
            || (is_selected && (workload.pool.is_some() || workload.gvisor));
        match (is_tolerated, is_selected) {
            (false, _) => Some("node(s) had untolerated taint(s)"),
            (_, false) => Some("node(s) didn't match Pod's node affinity/selector"),
            _ => None,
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

/// A port that the pool leaves unset is open, as on a pool from before GKE closed it by default.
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
    /// With no earlier placements, the Pods were there before any node fell ill.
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
        let objections = [
            (machine.is_cordoned && !ignores_state).then_some("node(s) were unschedulable"),
            (!matches!(machine.state, NodeState::Ready | NodeState::Cordoned) && !ignores_state)
                .then_some("node(s) had untolerated taint(s)"),
            machine.mismatch(workload),
            (pods >= PODS_A_NODE).then_some("Too many pods"),
            (cpu + workload.cpu > machine.room.0).then_some("Insufficient cpu"),
            (memory + workload.memory > machine.room.1).then_some("Insufficient memory"),
        ];
        objections.into_iter().flatten().next()
    }

    pub fn placements(&self) -> HashMap<String, String> {
        self.pods.iter().filter_map(|pod| Some((pod.key(), pod.node?.name.clone()))).collect()
    }

    /// The scheduler's message for a Pod that has no node.
    pub fn refusal(&self, workload: &Workload) -> String {
        let mut counts = BTreeMap::<&str, usize>::new();
        for objection in (0..self.machines.len()).filter_map(|place| self.objection(workload, place, false)) {
            *counts.entry(objection).or_default() += 1;
        }
        let reasons = crate::text::join(counts.iter().map(|(why, nodes)| format!("{nodes} {why}")), ", ");
        format!("0/{} nodes are available: {reasons}.", self.machines.len())
    }

    /// The nodes of which another would take one of the workload's Pods.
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
