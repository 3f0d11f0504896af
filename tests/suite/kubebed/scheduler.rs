//! This module reschedules Pods with the real scheduler, and puts everything back afterwards.

use std::collections::BTreeMap;

use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::api::{Api, NODES, PODS};
use super::control_plane::{POOL, name, node_of, pod};
use super::random::{Cluster, PLACEHOLDER};
use crate::harness::{Home, eventually};

/// This names a node that is in no pool and no topology domain.
pub const MARKER: &str = "marker";

/// A Pod with a nominated node that isn't scheduled within this time never will be.
const PREEMPTION_TIMEOUT: Duration = Duration::from_secs(15);

/// A `Scheduler` submits Pods to the real scheduler, and observes where they go.
pub struct Scheduler {
    pub api: Api,
    pub random: Rng,
}

/// A `Scenario` is a cluster as it was built: each Pod as it was submitted, with the node that it got.
pub struct Scenario {
    pub web: Vec<Value>,
    pub pods: Vec<(Value, String)>,
}

/// `RescheduleOptions` say how the replacements of evicted Pods are submitted to the scheduler.
#[derive(Clone, Copy)]
pub struct RescheduleOptions {
    /// If this is false, the Pods are submitted in random order.
    pub is_smallest_first: bool,
    /// If this is true, each Pod prefers some nodes at random. That stands in for what influences only a real cluster's
    /// scheduler: images that a node already has, default spreading, and the autoscaler's soft taints.
    pub has_preferences: bool,
}

fn is_placeholder(pod: &Value) -> bool {
    pod["spec"]["priorityClassName"] == PLACEHOLDER
}

fn millicores(pod: &Value) -> u32 {
    let asked = pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap();
    asked.trim_end_matches('m').parse().unwrap()
}

impl Scheduler {
    /// Nodes and Pods reach the scheduler by separate watches. This waits until it knows the nodes as they are.
    fn catch_up(&mut self) {
        let turn = self.random.u64(..).to_string();
        self.api.patch(&format!("{NODES}/{MARKER}"), json!({"metadata": {"labels": {"turn": turn}}}));
        let probe =
            [pod("probe", json!({"nodeSelector": {"turn": turn}, "tolerations": [{"operator": "Exists"}]}))];
        eventually(|| "the probe's placement".into(), || !self.submit(&probe).is_empty());
        self.remove(&probe);
    }

    /// Submits the Pods. Returns the node of each Pod that gets one, and deletes the others.
    fn submit(&self, pods: &[Value]) -> BTreeMap<String, String> {
        pods.iter().for_each(|pod| drop(self.api.create(PODS, pod)));
        let is_offered = |listed: &Value| pods.iter().any(|pod| name(pod) == name(listed));
        let (mut refused, offered) = (Vec::new(), Instant::now());
        eventually(
            || {
                format!(
                    "the scheduler's verdict: {:#?}",
                    self.api.list(&format!("{PODS}?fieldSelector=spec.nodeName="))
                )
            },
            || {
                refused = self.api.list(&format!("{PODS}?fieldSelector=spec.nodeName="));
                refused.retain(is_offered);
                // One that has a nominated node is preempting others.
                let is_final = |status: &Value| {
                    status["conditions"][0]["reason"] == "Unschedulable"
                        && (status["nominatedNodeName"].is_null() || offered.elapsed() > PREEMPTION_TIMEOUT)
                };
                refused.iter().all(|pod| is_final(&pod["status"]))
            },
        );
        self.remove(&refused);
        let placed = self.api.list(PODS).into_iter().filter(is_offered);
        placed.map(|pod| (name(&pod).into(), node_of(&pod).unwrap().into())).collect()
    }

    /// Resubmits unscheduled Pods for as long as that places any, as the scheduler's own retries would. Returns the rest.
    fn place(&mut self, mut pods: Vec<Value>) -> Vec<Value> {
        self.catch_up();
        while !pods.is_empty() {
            let placed = self.submit(&pods);
            pods.retain(|pod| !placed.contains_key(name(pod)));
            if placed.is_empty() {
                break;
            }
        }
        pods
    }

    fn add_preferences(&mut self, pods: &mut [Value]) {
        let nodes = self.api.list(NODES);
        for pod in pods {
            let term = |node: &Value| {
                let is_it = json!([{"key": "metadata.name", "operator": "In", "values": [name(node)]}]);
                json!({"weight": self.random.u8(1..=100), "preference": {"matchFields": is_it}})
            };
            pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] =
                nodes.iter().map(term).collect();
        }
    }

    fn remove(&self, pods: &[Value]) {
        pods.iter().for_each(|pod| self.api.delete(&format!("{PODS}/{}", name(pod))));
    }

    fn placements(&self) -> BTreeMap<String, String> {
        self.api.list(PODS).iter().filter_map(|pod| Some((name(pod).into(), node_of(pod)?.into()))).collect()
    }

    pub fn join(&self, node: &Value) {
        self.api.create(NODES, node);
        // This lifts the taint that a new node gets, sooner than its controller would.
        self.api.patch(&format!("{NODES}/{}", name(node)), json!({"spec": node["spec"]}));
        self.api.delete(&format!("{PODS}/{}", name(&Cluster::daemon(name(node)))));
        self.api.create(PODS, &Cluster::daemon(name(node)));
    }

    pub fn build(&mut self, cluster: &mut Cluster, home: &Home, owner: &Value) -> Scenario {
        self.api.delete(PODS);
        self.api.delete(&format!("{NODES}?labelSelector={POOL}"));
        let mut web = Vec::new();
        for pool in 0..cluster.pools.len() {
            for vm in super::control_plane::vms(home, cluster.pools[pool].name) {
                let node = cluster.node(pool, &vm);
                self.join(&node);
                web.extend((pool == 0).then_some(node));
            }
        }
        // Those of a higher priority come first, so that none is preempted yet.
        let mut pods = Vec::new();
        for mut rank in cluster.pods(owner) {
            self.random.shuffle(&mut rank);
            self.place(rank.clone());
            pods.extend(rank);
        }
        cluster.queued(owner).iter().for_each(|pod| drop(self.api.create(PODS, pod)));
        let mut nodes = self.placements();
        Scenario {
            web,
            pods: pods
                .into_iter()
                .filter_map(|pod| nodes.remove(name(&pod)).map(|node| (pod, node)))
                .collect(),
        }
    }

    /// Drains the victims, deletes them if they are to be, and then puts everything back.
    /// Returns whether a Pod other than a placeholder was left with no node.
    pub fn leaves_pod_pending(
        &mut self,
        scene: &Scenario,
        victims: &[String],
        are_deleted: bool,
        manner: RescheduleOptions,
    ) -> bool {
        let lost: Vec<&Value> =
            scene.web.iter().filter(|node| victims.iter().any(|victim| victim == name(node))).collect();
        let open: Vec<&str> = lost
            .iter()
            .filter(|node| node["spec"]["unschedulable"] == false)
            .map(|node| name(node))
            .collect();
        open.iter().for_each(|node| self.api.cordon(node, true));
        let residents = scene.pods.iter().filter(|(_, node)| victims.contains(node));
        let mut displaced: Vec<Value> = residents.map(|(pod, _)| pod.clone()).collect();
        self.remove(&displaced);
        self.random.shuffle(&mut displaced);
        if manner.is_smallest_first {
            displaced.sort_by_key(millicores);
        }
        if manner.has_preferences {
            self.add_preferences(&mut displaced);
        }
        self.place(displaced);

        let homeless = |placements: BTreeMap<String, String>| -> Vec<Value> {
            let all = scene.pods.iter().map(|(pod, _)| pod);
            all.filter(|pod| !placements.contains_key(name(pod)) && !is_placeholder(pod)).cloned().collect()
        };
        let mut stranded = homeless(self.placements());
        let were_deleted = are_deleted && !stranded.is_empty();
        if were_deleted {
            lost.iter().for_each(|node| self.api.delete(&format!("{NODES}/{}", name(node))));
        }
        // A Pod that was preempted gets its turn too.
        if !stranded.is_empty() {
            self.place(stranded);
            stranded = homeless(self.placements());
        }

        match were_deleted {
            true => lost.iter().for_each(|node| self.join(node)),
            false => open.iter().for_each(|node| self.api.cordon(node, false)),
        }
        let now = self.placements();
        for (mut pod, node) in
            scene.pods.iter().filter(|(pod, node)| now.get(name(pod)) != Some(node)).cloned()
        {
            self.remove(std::slice::from_ref(&pod));
            pod["spec"]["nodeName"] = json!(node);
            self.api.create(PODS, &pod);
        }
        !stranded.is_empty()
    }
}
