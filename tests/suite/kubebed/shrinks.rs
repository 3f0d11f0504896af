//! Preflight's verdict on a shrink, against what the real scheduler then does.
//!
//! `FLEETGLASS_SHRINKS` is the number of random clusters, and `FLEETGLASS_SEED` the first one's seed.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::api::{Api, CLAIMS, NODES, PODS};
use super::bed::{
    Bed, POOL, ZONE, admin, name, node, node_of, object, pod, runtime_classes, vms, zonal_volume,
};
use super::random::{Cluster, ZONES};
use crate::harness::{Home, WEB, eventually};

const SAMPLE: u64 = 20;
/// The first half take the nodes that the plan names, and the rest take random ones.
const TRIES: usize = 12;
/// A node that is in no pool and no domain.
const MARKER: &str = "marker";

struct Scheduler {
    api: Api,
    random: Rng,
}

/// A cluster as it was made: each Pod as it was sent, with the node that it got.
struct Scene {
    web: Vec<Value>,
    pods: Vec<(Value, String)>,
}

impl Scheduler {
    /// Nodes and Pods reach the scheduler by separate watches. This waits until it knows the nodes as they are.
    fn catch_up(&mut self) {
        let turn = self.random.u64(..).to_string();
        self.api.patch(&format!("{NODES}/{MARKER}"), json!({"metadata": {"labels": {"turn": turn}}}));
        let probe =
            [pod("probe", json!({"nodeSelector": {"turn": turn}, "tolerations": [{"operator": "Exists"}]}))];
        eventually(|| "the probe's placement".into(), || !self.offer(&probe).is_empty());
        self.remove(&probe);
    }

    /// Returns the node of each Pod that gets one, and takes the others back.
    fn offer(&self, pods: &[Value]) -> BTreeMap<String, String> {
        pods.iter().for_each(|pod| drop(self.api.create(PODS, pod)));
        let mut refused = Vec::new();
        eventually(
            || "the scheduler's verdict".into(),
            || {
                refused = self.api.list(&format!("{PODS}?fieldSelector=spec.nodeName="));
                refused.iter().all(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable")
            },
        );
        self.remove(&refused);
        let is_offered = |placed: &Value| pods.iter().any(|pod| name(pod) == name(placed));
        let placed = self.api.list(PODS).into_iter().filter(is_offered);
        placed.map(|pod| (name(&pod).into(), node_of(&pod).unwrap().into())).collect()
    }

    /// Offers the refused again for as long as that places any, as the scheduler's own retries would.
    fn place(&mut self, mut pods: Vec<Value>) -> BTreeMap<String, String> {
        let mut nodes = BTreeMap::new();
        self.random.shuffle(&mut pods);
        self.catch_up();
        loop {
            let placed = self.offer(&pods);
            pods.retain(|pod| !placed.contains_key(name(pod)));
            let is_over = pods.is_empty() || placed.is_empty();
            nodes.extend(placed);
            if is_over {
                return nodes;
            }
        }
    }

    fn remove(&self, pods: &[Value]) {
        pods.iter().for_each(|pod| self.api.delete(&format!("{PODS}/{}", name(pod))));
    }

    fn build(&mut self, cluster: &mut Cluster, home: &Home, owner: &Value) -> Scene {
        self.api.delete(PODS);
        self.api.delete(&format!("{NODES}?labelSelector={POOL}"));
        let mut web = Vec::new();
        for pool in 0..cluster.pools.len() {
            for vm in vms(home, cluster.pools[pool].name) {
                let node = cluster.node(pool, &vm);
                self.api.create(NODES, &node);
                // This lifts the taint that a new node gets, sooner than its controller would.
                self.api.patch(&format!("{NODES}/{}", name(&node)), json!({"spec": node["spec"]}));
                self.api.create(PODS, &cluster.daemon(name(&node)));
                web.extend((pool == 0).then_some(node));
            }
        }
        let pods = cluster.pods(owner);
        let mut nodes = self.place(pods.clone());
        let with_node = |pod: Value| nodes.remove(name(&pod)).map(|node| (pod, node));
        Scene { web, pods: pods.into_iter().filter_map(with_node).collect() }
    }

    /// Drains the victims, and then puts everything back.
    fn strands_any(&mut self, scene: &Scene, victims: &[String]) -> bool {
        let residents = || scene.pods.iter().filter(|(_, node)| victims.contains(node));
        let displaced: Vec<Value> = residents().map(|(pod, _)| pod.clone()).collect();
        let open = scene.web.iter().filter(|node| node["spec"]["unschedulable"] == false).map(name);
        let open: Vec<&str> = open.filter(|node| victims.iter().any(|victim| victim == node)).collect();
        open.iter().for_each(|node| self.api.cordon(node, true));
        self.remove(&displaced);
        let placed = self.place(displaced.clone()).len();

        self.remove(&displaced);
        for (mut pod, node) in residents().cloned() {
            pod["spec"]["nodeName"] = json!(node);
            self.api.create(PODS, &pod);
        }
        open.iter().for_each(|node| self.api.cordon(node, false));
        placed < displaced.len()
    }

    fn random_victims(&mut self, scene: &Scene, per_zone: usize) -> Vec<String> {
        let of_zone = |zone| {
            let mut nodes: Vec<&Value> =
                scene.web.iter().filter(|node| node["metadata"]["labels"][ZONE] == zone).collect();
            self.random.shuffle(&mut nodes);
            nodes.into_iter().skip(per_zone).map(|node| name(node).to_owned())
        };
        ZONES.into_iter().flat_map(of_zone).collect()
    }
}

/// Returns a reference to an owner that exists, and that makes no Pods of its own.
fn furnish(bed: &Bed) -> Value {
    let taints = json!([{"key": MARKER, "effect": "NoSchedule"}]);
    let mut marker = node("", &json!({"name": MARKER}), json!({"spec": {"taints": taints}}));
    marker["metadata"]["labels"] = json!({});
    let volumes = ZONES.map(|zone| zonal_volume(zone, zone)).concat();
    bed.create(&[&[marker][..], &runtime_classes(), &volumes].concat());
    bed.until(CLAIMS, |claim| claim["status"]["phase"] == "Bound");
    let owner = bed
        .api()
        .create("/api/v1/namespaces/default/configmaps", &object("v1", "ConfigMap", "apps", json!({})));
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "apps", "uid": owner["metadata"]["uid"], "controller": true})
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Fits,
    RightWarning,
    NeedlessWarning,
    WronglyFits,
}

fn judge(bed: &Bed, owner: &Value, seed: u64) -> Verdict {
    let mut scheduler = Scheduler { api: bed.api(), random: Rng::with_seed(seed) };
    let mut cluster = Cluster::new(scheduler.random.fork());
    let now = cluster.pools[0].per_zone;
    let per_zone = now - scheduler.random.choice([1, 1, 1, 2]).unwrap();
    let sim = bed.gke(cluster.pool_specs());
    let home = admin(&sim);
    let scene = scheduler.build(&mut cluster, &home, owner);

    let plan = home
        .run(&format!("resize {WEB} --per-zone {per_zone} --workloads --dry-run -o json"))
        .exits(0)
        .json();
    let impact = &plan["impact"];
    let named: Vec<String> = serde_json::from_value(impact["nodes"].clone()).unwrap();
    let strands = (0..TRIES).any(|turn| {
        let victims =
            if turn < TRIES / 2 { named.clone() } else { scheduler.random_victims(&scene, per_zone) };
        scheduler.strands_any(&scene, &victims)
    });
    let verdict = match (impact["fits"].as_bool().unwrap(), strands) {
        (true, false) => Verdict::Fits,
        (true, true) => Verdict::WronglyFits,
        (false, true) => Verdict::RightWarning,
        (false, false) => Verdict::NeedlessWarning,
    };
    println!("seed {seed}: {verdict:?}, with {} of {} Pods moved", impact["pods"], scene.pods.len());
    verdict
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn no_shrink_is_said_to_fit_where_the_scheduler_leaves_a_pod_pending() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (first, total) = (number("FLEETGLASS_SEED", 0), number("FLEETGLASS_SHRINKS", SAMPLE));
    let bed = Bed::start();
    let owner = furnish(&bed);
    let verdicts: Vec<Verdict> = (first..first + total).map(|seed| judge(&bed, &owner, seed)).collect();
    let [fits, right, needless, wrong] =
        [Verdict::Fits, Verdict::RightWarning, Verdict::NeedlessWarning, Verdict::WronglyFits]
            .map(|kind| verdicts.iter().filter(|verdict| **verdict == kind).count());
    println!(
        "{total} shrinks: {fits} fit, {right} right warnings, {needless} needless, {wrong} wrongly said to fit"
    );
    assert_eq!(wrong, 0);
    assert!(fits > needless && right > needless, "a verdict that is always the same would prove nothing");
}
