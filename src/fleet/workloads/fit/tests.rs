//! These tests check that each scheduling constraint alone can make a Pod unschedulable, and that a near miss fits.

use serde_json::{Value, json};

use super::*;
use crate::change::{Change, Count, DrainSpec};
use crate::testing::{Rig, budget, running_pod, set, unschedulable_pod};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = Node::ZONE_LABEL;

/// Wraps a simulated cluster whose nodes have 3,920 allocatable millicores each.
struct Cluster {
    rig: Rig,
    web: Vec<Name>,
}

impl Cluster {
    /// Builds a cluster with the pool `web`, into which `patch` is merged, and the `others`.
    async fn new(patch: Value, others: &[Value]) -> Self {
        let mut web = json!({"name": "web", "machine": "n2-standard-4", "nodes": [1, 1]});
        json_patch::merge(&mut web, &patch);
        let rig = Rig::with_workloads(json!({"pools": ([&[web], others].concat())}), json!({})).await;
        Self { web: rig.nodes("web").await.0, rig }
    }

    async fn of_two_zones() -> Self {
        Self::new(json!({}), &[]).await
    }

    fn pod(&self, app: &str, node: usize, patch: Value) -> Value {
        running_pod(app, &self.web[node], patch)
    }

    async fn fit(&self, change: &Change, objects: &[Value]) -> FitResult {
        self.rig.set_workloads(json!({"objects": objects}));
        self.rig.plan_with_workloads("web", change).await.impact().unwrap().fit.clone().unwrap()
    }

    /// Returns the result for draining the first node.
    async fn drain(&self, objects: &[Value]) -> FitResult {
        self.fit(&Change::Drain(DrainSpec { nodes: self.web[..1].to_vec(), ..DrainSpec::default() }), objects)
            .await
    }
}

const FITS: FitResult = FitResult::Fits { nodes_added: 0 };

fn strands(app: &str) -> FitResult {
    FitResult::Unschedulable([(format!("default/StatefulSet/{app}"), 1)].into())
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

fn cpu(millicores: u32) -> Value {
    asking(json!({"cpu": format!("{millicores}m")}))
}

fn peers(kind: &str, app: &str, topology: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn spread(mut rule: Value) -> Value {
    let usual =
        json!({"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "mover"}}});
    json_patch::merge(&mut rule, &usual);
    json!({"topologySpreadConstraints": [rule]})
}

fn shrink(per_zone: u32) -> Change {
    Change::Resize(Count::PerZone(per_zone))
}

#[tokio::test]
async fn each_rule_strands_a_pod_and_its_near_miss_does_not() {
    let (cluster, none) = (Cluster::of_two_zones().await, json!({}));
    let port = |port: u32| json!({"containers": [{"name": "main", "ports": [{"containerPort": 1, "hostPort": port}]}]});
    let starting =
        |cpu: &str| json!({"initContainers": [{"name": "setup", "resources": {"requests": {"cpu": cpu}}}]});
    let on = |node: usize| json!({"nodeSelector": {HOST: cluster.web[node]}});
    let but = |node: usize| {
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [cluster.web[node]]}]});
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}})
    };
    // Each case has a spec for the evicted Pod that doesn't fit, one that fits, and the spec of the Pod on the other node.
    let cases = [
        (cpu(921), cpu(920), cpu(3000)),
        (starting("921m"), starting("920m"), cpu(3000)),
        (json!({"overhead": {"cpu": "821m"}}), json!({"overhead": {"cpu": "820m"}}), cpu(3000)),
        (
            asking(json!({"memory": "7Gi"})),
            asking(json!({"memory": "5Gi"})),
            asking(json!({"memory": "7Gi"})),
        ),
        (
            asking(json!({"example.com/dongle": "1"})),
            asking(json!({"example.com/dongle": "0"})),
            none.clone(),
        ),
        (port(443), port(444), port(443)),
        (on(0), on(1), none.clone()),
        (but(1), but(0), none.clone()),
        (peers("podAntiAffinity", "resident", HOST), peers("podAntiAffinity", "other", HOST), none.clone()),
        (peers("podAffinity", "other", ZONE), peers("podAffinity", "resident", ZONE), none.clone()),
        (peers("podAffinity", "other", ZONE), peers("podAffinity", "mover", ZONE), none.clone()),
    ];
    for (stranded, fitting, resident) in cases {
        for (spec, fit) in [(stranded, strands("mover")), (fitting, FITS)] {
            let pods = [cluster.pod("mover", 0, spec.clone()), cluster.pod("resident", 1, resident.clone())];
            assert_eq!(cluster.drain(&pods).await, fit, "{spec}");
        }
    }
}

#[tokio::test]
async fn a_residents_anti_affinity_repels_only_within_its_namespace() {
    let cluster = Cluster::of_two_zones().await;
    let mut pods = [
        cluster.pod("mover", 0, json!({})),
        cluster.pod("resident", 1, peers("podAntiAffinity", "mover", HOST)),
    ];
    assert_eq!(cluster.drain(&pods).await, strands("mover"));
    pods[1]["metadata"]["namespace"] = json!("other");
    assert_eq!(cluster.drain(&pods).await, FITS);
}

#[tokio::test]
async fn a_cordoned_node_is_still_a_spread_domain() {
    let cluster = Cluster::of_two_zones().await;
    for (rule, fit) in [
        (json!({"whenUnsatisfiable": "DoNotSchedule"}), strands("mover")),
        (json!({"whenUnsatisfiable": "ScheduleAnyway"}), FITS),
    ] {
        let pods = [0, 1].map(|node| cluster.pod("mover", node, spread(rule.clone())));
        assert_eq!(cluster.drain(&pods).await, fit, "{rule}");
    }
}

#[tokio::test]
async fn pod_slots_count_terminating_pods_and_not_finished_ones() {
    let cluster = Cluster::of_two_zones().await;
    let mut pods: Vec<Value> = (0..110).map(|_| cluster.pod("small", 1, cpu(1))).collect();
    pods.push(cluster.pod("mover", 0, cpu(1)));
    pods[0]["metadata"]["deletionTimestamp"] = json!("2026-11-04T10:00:00Z");
    assert_eq!(cluster.drain(&pods).await, strands("mover"));
    pods[0]["status"]["phase"] = json!("Succeeded");
    assert_eq!(cluster.drain(&pods).await, FITS);
}

#[tokio::test]
async fn a_pod_that_is_already_pending_may_take_the_room_first() {
    let cluster = Cluster::of_two_zones().await;
    let pods = [cluster.pod("mover", 0, cpu(2000)), unschedulable_pod("early", cpu(2000))];
    assert_eq!((cluster.drain(&pods).await, cluster.drain(&pods[..1]).await), (strands("mover"), FITS));
}

#[tokio::test]
async fn a_node_that_is_cordoned_or_not_ready_takes_nothing() {
    let cluster = Cluster::of_two_zones().await;
    for state in ["cordoned", "not-ready", "memory-pressure"] {
        let odd = json!([{"pool": "web", "index": 1, "state": state}]);
        cluster.rig.set_workloads(json!({"nodes": odd, "objects": [cluster.pod("mover", 0, json!({}))]}));
        let drain = Change::Drain(DrainSpec { nodes: cluster.web[..1].to_vec(), ..DrainSpec::default() });
        assert_eq!(
            cluster.rig.plan_with_workloads("web", &drain).await.impact().unwrap().fit,
            Some(strands("mover")),
            "{state}"
        );
    }
}

#[tokio::test]
async fn another_pool_takes_only_the_pods_that_tolerate_it() {
    let taints = json!([{"key": "team", "value": "db", "effect": "NO_SCHEDULE"}]);
    let cluster = Cluster::new(
        json!({}),
        &[json!({"name": "db", "nodes": [1], "with": {"config": {"taints": taints}}})],
    )
    .await;
    for (team, fit) in [("web", strands("mover")), ("db", FITS)] {
        let pod = cluster.pod("mover", 0, json!({"tolerations": [{"key": "team", "value": team}]}));
        assert_eq!(cluster.fit(&Change::DeletePool, &[pod]).await, fit);
    }
}

#[tokio::test]
async fn a_volume_keeps_its_pod_in_its_zone_and_one_that_cant_be_read_is_no_yes() {
    let cluster = Cluster::of_two_zones().await;
    let mover = cluster.pod(
        "mover",
        0,
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": "default", "name": "data"}, "spec": {"volumeName": "disk"}});
    let disk = |zones: &[&str]| {
        let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]}]);
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}})
    };
    for (zones, fit) in [(&["us-east1-b"][..], strands("mover")), (&["us-east1-b", "us-east1-c"], FITS)] {
        assert_eq!(cluster.drain(&[mover.clone(), claim.clone(), disk(zones)]).await, fit);
    }
    let uncertainty = "default/StatefulSet/mover has a volume that can't be read";
    assert_eq!(cluster.drain(&[mover]).await, FitResult::Uncertain([uncertainty.into()].into()));
}

#[tokio::test]
async fn a_rule_that_is_not_modelled_is_named_and_is_never_a_yes() {
    let cluster = Cluster::of_two_zones().await;
    for (spec, rule) in [
        (json!({"resourceClaims": [{"name": "gpu"}]}), "device claims"),
        (json!({"schedulerName": "volcano"}), "a scheduler of its own"),
        (json!({"volumes": [{"name": "d", "gcePersistentDisk": {"pdName": "d"}}]}), "a disk without a claim"),
    ] {
        let unsure = FitResult::Uncertain([format!("default/StatefulSet/mover has {rule}")].into());
        assert_eq!(cluster.drain(&[cluster.pod("mover", 0, spec.clone())]).await, unsure);
        assert_eq!(
            cluster.drain(&[cluster.pod("mover", 0, json!({})), cluster.pod("stays", 1, spec)]).await,
            FITS
        );
    }
}

#[tokio::test]
async fn a_shrink_is_judged_by_the_worst_node_that_gke_could_pick() {
    let cluster = Cluster::new(json!({"nodes": [3]}), &[]).await;
    let pinned = cluster.pod("pinned", 2, json!({"nodeSelector": {HOST: cluster.web[2]}}));
    let pods = [cluster.pod("large", 0, cpu(3000)), cluster.pod("middling", 1, cpu(500)), pinned];
    assert_eq!(cluster.fit(&shrink(2), &pods[..2]).await, FITS);
    assert_eq!(cluster.fit(&shrink(2), &pods).await, strands("pinned"));
    assert_eq!(
        cluster.rig.plan_with_workloads("web", &shrink(2)).await.impact().unwrap().nodes,
        cluster.web[2..]
    );
}

#[tokio::test]
async fn room_that_suffices_only_in_a_lucky_order_is_no_yes() {
    let cluster = Cluster::new(json!({"nodes": [3]}), &[]).await;
    // The scheduler sends the small Pod to the emptier node, which is the only one that could hold the large one.
    let mut pods = [("small", 0, 900), ("large", 0, 2000), ("a", 1, 1900), ("b", 2, 2900)]
        .map(|(app, node, millicores)| cluster.pod(app, node, cpu(millicores)));
    assert_eq!(cluster.drain(&pods).await, strands("large"));
    pods[2] = cluster.pod("a", 1, cpu(1000));
    assert_eq!(cluster.drain(&pods).await, FITS);
}

#[tokio::test]
async fn the_autoscaler_adds_nodes_up_to_its_maximum_and_each_carries_the_daemons() {
    let cluster = Cluster::new(json!({"nodes": [1], "autoscale": [1, 2]}), &[]).await;
    let mut daemon = cluster.pod("logs", 0, cpu(920));
    daemon["metadata"]["ownerReferences"][0]["kind"] = json!("DaemonSet");
    let with = |sizes: &[u32]| {
        sizes
            .iter()
            .map(|size| cluster.pod("mover", 0, cpu(*size)))
            .chain([daemon.clone()])
            .collect::<Vec<_>>()
    };
    assert_eq!(cluster.drain(&with(&[3000])).await, FitResult::Fits { nodes_added: 1 });
    assert_eq!(cluster.drain(&with(&[3001])).await, strands("mover"));
    assert_eq!(cluster.drain(&with(&[2000, 2000])).await, strands("mover"));
}

#[tokio::test]
async fn an_upgrade_counts_its_surge_nodes_and_a_new_machine_type_its_own_size() {
    for (surge, fit) in [(1, FITS), (0, strands("full"))] {
        let settings = json!({"upgradeSettings": {"maxSurge": surge, "maxUnavailable": 1 - surge}});
        let cluster = Cluster::new(json!({"with": settings}), &[]).await;
        let pods = [0, 1].map(|node| cluster.pod("full", node, cpu(3000)));
        assert_eq!(cluster.fit(&set("pids-limit=2048"), &pods).await, fit);
    }
    let cluster = Cluster::of_two_zones().await;
    let pods = [cluster.pod("full", 0, cpu(3000)), budget("loose", "full", [0, 1, 1])];
    assert_eq!(cluster.fit(&set("machine-type=n2-standard-2"), &pods).await, strands("full"));
    assert_eq!(cluster.fit(&set("machine-type=n2-standard-8"), &pods).await, FITS);
}
