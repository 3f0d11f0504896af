//! This module renders Nodes, Pods, PDBs and Events as Kubernetes serves them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use json_patch::merge;
use serde_json::{Value, json};

use super::scheduler::{Machine, PODS_A_NODE, Pod, Schedule, template_hash};
use super::spec::{InsideSpec, Kind, NodeState, Workload};
use crate::sim::documents::digest;
use crate::sim::reply::{list, text, tidy};

static POD: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../../assets/demo/pod.json")).unwrap_or_default());

/// Holds a serialised Kubernetes object, with the fields and labels that selectors can match.
pub struct Object {
    pub json: String,
    /// The path and value of each field that a field selector can use.
    pub fields: Vec<(&'static str, String)>,
    pub labels: Value,
}

impl Object {
    fn new(value: &Value) -> Self {
        let of_kind: &[&str] = match text(&value["kind"]) {
            "Pod" => &["spec.nodeName", "status.phase"],
            "Event" => &["type", "reason", "involvedObject.name"],
            _ => &[],
        };
        let field = |path: &&'static str| {
            (*path, text(path.split('.').fold(value, |value, key| &value[key])).to_owned())
        };
        let fields = ["metadata.namespace", "metadata.name"].iter().chain(of_kind).map(field).collect();
        Self { json: value.to_string(), fields, labels: value["metadata"]["labels"].clone() }
    }

    pub fn field(&self, path: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| *own == path).map(|(_, value)| value.as_str())
    }

    pub fn key(&self) -> [Option<&str>; 2] {
        ["metadata.namespace", "metadata.name"].map(|path| self.field(path))
    }
}

/// Builds every object, grouped by resource name and sorted by namespace and name.
pub fn all(
    spec: &InsideSpec,
    schedule: &Schedule,
    project: &str,
    started: Timestamp,
) -> BTreeMap<String, Vec<Object>> {
    let (maker, mut lists) = (Maker { schedule, project, started }, BTreeMap::<String, Vec<Object>>::new());
    let nodes = schedule
        .machines
        .iter()
        .flat_map(|machine| [maker.node(machine)].into_iter().chain(maker.node_event(machine)));
    let pods = schedule.pods.iter().flat_map(|pod| [vec![maker.pod(pod)], maker.events(pod)].concat());
    let budgets = spec.workloads.iter().filter_map(|workload| maker.budget(workload));
    let namespaces: BTreeSet<&str> =
        spec.workloads.iter().map(|one| &*one.namespace).chain(["default"]).collect();
    let namespace = |name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    for object in nodes
        .chain(namespaces.into_iter().map(namespace))
        .chain(pods)
        .chain(budgets)
        .chain(spec.objects.iter().cloned())
    {
        lists.entry(super::api::plural(text(&object["kind"]))).or_default().push(Object::new(&object));
    }
    for objects in lists.values_mut() {
        objects.sort_by(|a, b| a.key().cmp(&b.key()));
    }
    lists
}

struct Maker<'a> {
    schedule: &'a Schedule<'a>,
    project: &'a str,
    started: Timestamp,
}

fn taint(key: &str, effect: &str) -> Value {
    json!({"key": format!("node.kubernetes.io/{key}"), "effect": effect})
}

fn is_ready(pod: &Pod) -> bool {
    !pod.is_crashing
        && pod.node.is_some_and(|node| !matches!(node.state, NodeState::NotReady | NodeState::Silent))
}

impl Maker<'_> {
    fn minutes_ago(&self, minutes: i64) -> String {
        format!("{:.0}", self.started - SignedDuration::from_mins(minutes))
    }

    fn node(&self, machine: &Machine) -> Value {
        let Machine { name, zone, state, config, room: (cpu, memory), .. } = machine;
        let mut labels = json!({
            "cloud.google.com/gke-nodepool": machine.pool, "topology.kubernetes.io/zone": zone, "kubernetes.io/hostname": name,
            "node.kubernetes.io/instance-type": config["machineType"], "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        });
        let machine_type = text(&config["machineType"]);
        let from_gke = json!({
            "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64",
            "topology.kubernetes.io/region": zone.rsplit_once('-').map(|(region, _)| region),
            "cloud.google.com/machine-family": machine_type.split('-').next(),
            "iam.gke.io/gke-metadata-server-enabled": (config["workloadMetadataConfig"]["mode"] == "GKE_METADATA").then_some("true"),
        });
        merge(&mut labels, &from_gke);
        merge(&mut labels, &json!(config["labels"].as_object().cloned().unwrap_or_default()));
        let (status, reason, message) = match state {
            NodeState::NotReady => ("False", "KubeletNotReady", "container runtime is down"),
            NodeState::Silent => ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."),
            _ => ("True", "KubeletReady", "kubelet is posting ready status"),
        };
        let since = self.minutes_ago(if status == "True" { 9 * 24 * 60 } else { 4 });
        let pressure = if *state == NodeState::MemoryPressure { "True" } else { "False" };
        let room = json!({"cpu": format!("{cpu}m"), "memory": format!("{}Ki", memory * 1024), "pods": PODS_A_NODE.to_string()});
        tidy(json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {
                "name": name, "uid": digest(name), "labels": labels, "creationTimestamp": self.minutes_ago(9 * 24 * 60),
                "managedFields": machine.cordoned_by.as_ref().map(|manager| json!([{
                    "manager": manager, "operation": "Update", "apiVersion": "v1",
                    "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:unschedulable": {}}},
                }])),
            },
            "spec": {
                "providerID": format!("gce://{}/{zone}/{name}", self.project),
                "unschedulable": machine.is_cordoned.then_some(true),
                "taints": taints(machine),
            },
            "status": {
                "allocatable": room, "capacity": room,
                "nodeInfo": {"kubeletVersion": format!("v{}", machine.version)},
                "conditions": [
                    {"type": "MemoryPressure", "status": pressure},
                    {"type": "Ready", "status": status, "reason": reason, "message": message, "lastTransitionTime": since},
                ],
            },
        }))
    }

    fn pod(&self, pod: &Pod) -> Value {
        let (workload, mut object) = (pod.workload, POD.clone());
        let hash = (workload.kind == Kind::Deployment).then(|| template_hash(workload));
        let (kind, owner) = match &hash {
            Some(hash) => ("ReplicaSet".into(), format!("{}-{hash}", workload.name)),
            None => (workload.kind.to_string(), workload.name.clone()),
        };
        let selector = json!({"cloud.google.com/gke-nodepool": workload.pool, "sandbox.gke.io/runtime": workload.gvisor.then_some("gvisor")});
        let own = json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {
                "name": pod.name, "namespace": workload.namespace, "uid": digest((&workload.namespace, &pod.name)),
                "creationTimestamp": self.minutes_ago(if pod.node.is_some() { 26 * 60 } else { 17 }),
                "labels": {"app": workload.name, "pod-template-hash": hash},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": digest(&owner), "controller": true}],
            },
            "spec": {
                "nodeName": pod.node.map(|node| &node.name), "nodeSelector": selector,
                "runtimeClassName": workload.gvisor.then_some("gvisor"), "tolerations": self.tolerations(workload),
            },
            "status": self.status(pod),
        });
        merge(&mut object, &own);
        let requests =
            json!({"cpu": format!("{}m", workload.cpu), "memory": format!("{}Mi", workload.memory)});
        object["spec"]["containers"][0]["resources"] = json!({"requests": requests});
        if let Some(patch) = &workload.with {
            merge(&mut object, patch);
        }
        object
    }

    fn tolerations(&self, workload: &Workload) -> Vec<Value> {
        if workload.kind == Kind::DaemonSet {
            return vec![json!({"operator": "Exists"})];
        }
        let own = workload
            .pool
            .as_ref()
            .and_then(|pool| self.schedule.machines.iter().find(|one| one.pool == *pool));
        let keys =
            own.into_iter().flat_map(|one| list(&one.config["taints"])).map(|taint| text(&taint["key"]));
        let keys = keys.chain(workload.gvisor.then_some("sandbox.gke.io/runtime"));
        let for_a_while = ["not-ready", "unreachable"].map(|key| {
            json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        keys.map(|key| json!({"key": key, "operator": "Exists"})).chain(for_a_while).collect()
    }

    fn status(&self, pod: &Pod) -> Value {
        if pod.node.is_none() {
            let message = self.schedule.refusal(pod.workload);
            let verdict = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
            return json!({"phase": "Pending", "conditions": [verdict]});
        }
        let since = self.minutes_ago(26 * 60);
        let state = match pod.is_crashing {
            true => json!({"waiting": {"reason": "CrashLoopBackOff"}}),
            false => json!({"running": {"startedAt": since}}),
        };
        let condition = |name, holds| json!({"type": name, "status": if holds { "True" } else { "False" }, "lastTransitionTime": since});
        json!({
            "phase": "Running", "startTime": since,
            "conditions": [condition("Initialized", true), condition("Ready", is_ready(pod)), condition("PodScheduled", true)],
            "containerStatuses": [{
                "name": "main", "image": POD["spec"]["containers"][0]["image"], "imageID": "", "state": state,
                "ready": is_ready(pod), "restartCount": if pod.is_crashing { 14 } else { 0 },
            }],
        })
    }

    fn node_event(&self, machine: &Machine) -> Option<Value> {
        (machine.state == NodeState::MemoryPressure).then(|| json!({
            "apiVersion": "v1", "kind": "Event", "type": "Warning", "reason": "EvictionThresholdMet",
            "message": "Attempting to reclaim memory", "metadata": {"namespace": "default", "name": machine.name},
            "involvedObject": {"kind": "Node", "name": machine.name}, "lastTimestamp": self.minutes_ago(6), "count": 3,
        }))
    }

    /// Returns a Pod's events. The scheduler's events have only the newer `eventTime` field, and no `lastTimestamp`.
    fn events(&self, pod: &Pod) -> Vec<Value> {
        let (namespace, at) = (&pod.workload.namespace, self.minutes_ago(1));
        let event = |kind: &str, reason: &str, message: String| {
            let is_schedulers = reason == "FailedScheduling";
            json!({
                "apiVersion": "v1", "kind": "Event", "type": kind, "reason": reason, "message": message,
                "metadata": {"namespace": namespace, "name": format!("{}.{}", pod.name, digest(reason))},
                "involvedObject": {"kind": "Pod", "namespace": namespace, "name": pod.name},
                "eventTime": is_schedulers.then(|| at.replace('Z', ".000000Z")),
                "lastTimestamp": (!is_schedulers).then_some(&at), "count": (!is_schedulers).then_some(14),
            })
        };
        if pod.node.is_some() {
            if !pod.is_crashing {
                return Vec::new();
            }
            let message = format!("Back-off restarting failed container main in pod {}", pod.name);
            return vec![event("Warning", "BackOff", message)];
        }
        let mut events = vec![event("Warning", "FailedScheduling", self.schedule.refusal(pod.workload))];
        if let Some(why) = self.why_no_scale_up(pod.workload) {
            events.push(event("Normal", "NotTriggerScaleUp", format!("pod didn't trigger scale-up: {why}")));
        }
        events
    }

    fn why_no_scale_up(&self, workload: &Workload) -> Option<&'static str> {
        let suitable: Vec<&Machine> = self.schedule.suitable(workload).collect();
        match suitable.iter().find(|machine| machine.is_autoscaled) {
            Some(machine) => (!machine.may_multiply).then_some("1 max node group size reached"),
            None => suitable.is_empty().then_some("1 node(s) didn't match Pod's node affinity/selector"),
        }
    }

    fn budget(&self, workload: &Workload) -> Option<Value> {
        let wanted = workload.min_available? as usize;
        let healthy = self
            .schedule
            .pods
            .iter()
            .filter(|pod| std::ptr::eq(pod.workload, workload) && is_ready(pod))
            .count();
        let at_first = json!({"minAvailable": wanted, "selector": {"matchLabels": {"app": workload.name}}});
        Some(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
            "metadata": {"namespace": workload.namespace, "name": workload.name, "generation": 1},
            "spec": workload.budget_spec.as_ref().unwrap_or(&at_first),
            "status": {
                "observedGeneration": 1, "currentHealthy": healthy, "desiredHealthy": wanted,
                "expectedPods": workload.replicas, "disruptionsAllowed": healthy.saturating_sub(wanted),
            },
        }))
    }
}

fn taints(machine: &Machine) -> Vec<Value> {
    let of_pool = list(&machine.config["taints"]).iter().map(|taint| {
        let effect = match text(&taint["effect"]) {
            "NO_EXECUTE" => "NoExecute",
            "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
            _ => "NoSchedule",
        };
        json!({"key": taint["key"], "value": taint["value"], "effect": effect})
    });
    let of_state = match machine.state {
        NodeState::NotReady => vec![taint("not-ready", "NoSchedule"), taint("not-ready", "NoExecute")],
        NodeState::Silent => vec![taint("unreachable", "NoSchedule"), taint("unreachable", "NoExecute")],
        NodeState::MemoryPressure => vec![taint("memory-pressure", "NoSchedule")],
        NodeState::Ready | NodeState::Cordoned | NodeState::Unjoined => Vec::new(),
    };
    of_pool.chain(of_state).chain(machine.is_cordoned.then(|| taint("unschedulable", "NoSchedule"))).collect()
}
