//! These tests cover quantity parsing and the explanations for pending Pods.

use serde_json::{Value, json};

use super::*;
use crate::change::{Change, Count};
use crate::testing::{ALL_WORKLOAD_DATA, Rig, unschedulable_pod};

#[test]
fn quantities_are_read_as_the_scheduler_reads_them() {
    let cases = [
        ("cpu", "100m", 100),
        ("cpu", "0.1", 100),
        ("cpu", "1.1", 1100),
        ("cpu", "2", 2000),
        ("cpu", "1500u", 2),
        ("memory", "1181116006400m", 1_181_116_007),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "129e6", 129_000_000),
        ("memory", "129E6", 129_000_000),
        ("memory", "1k", 1000),
    ];
    for (name, text, amount) in cases {
        assert_eq!(
            ResourceList::parse([(name, text)]).unwrap().get(&ResourceName::named(name)),
            amount,
            "{text}"
        );
    }
    for text in ["", "lots", "-1", "NaN", "inf", "1GB"] {
        assert_eq!(ResourceList::parse([("memory", text)]), None, "{text}");
    }
}

/// Returns a workload whose Pods each fill one node of the pool `web`.
fn filler(replicas: u32) -> Value {
    json!({"name": "filler", "replicas": replicas, "cpu": 3900, "pool": "web"})
}

fn asking(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

/// Builds a cluster with one pool, `web`, that has one four-core node per zone. `patch` is merged into the pool.
async fn rig(patch: Value, kubernetes: Value) -> Rig {
    let mut web = json!({"name": "web", "machine": "n2-standard-4", "nodes": [1, 1, 1]});
    json_patch::merge(&mut web, &patch);
    Rig::with_workloads(json!({"pools": [web]}), kubernetes).await
}

async fn groups(rig: &Rig) -> Vec<PendingGroup> {
    let cluster = rig.read_workloads("c", ALL_WORKLOAD_DATA).await;
    cluster.workloads().unwrap().pending_groups(&cluster.cluster)
}

async fn answer(rig: &Rig) -> (String, Option<Remedy>) {
    let [group] = &groups(rig).await[..] else { panic!("one workload is pending") };
    (group.explanation(), group.remedy().map(|(_, remedy)| remedy))
}

#[tokio::test]
async fn each_thing_that_stops_a_pool_is_named_with_its_remedy() {
    let tainted =
        json!({"with": {"config": {"taints": [{"key": "team", "value": "db", "effect": "NO_SCHEDULE"}]}}});
    let tolerating = |toleration: Value| json!({"tolerations": [toleration]});
    let zone = |operator: &str| json!([{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": operator, "values": ["us-east1-f"]}]}]);
    let (empty, none) = (json!({"nodes": [0, 0, 0], "autoscale": [0, 3]}), json!({}));
    let fixed = ("web suits it, but doesn't autoscale. About 1 more node would", Some(Remedy::Resize));
    let cases = [
        (
            json!({"autoscale": [0, 1]}),
            none.clone(),
            ("web is at its maximum (0–1 per zone). About 1 more", Some(Remedy::RaiseMaximum)),
        ),
        (json!({"autoscale": [0, 2]}), none.clone(), ("the autoscaler can add a node", None)),
        (none.clone(), none.clone(), fixed),
        (tainted.clone(), none.clone(), ("web has the taint team=db:NoSchedule", None)),
        (tainted.clone(), tolerating(json!({"key": "team", "value": "web"})), ("has the taint", None)),
        (
            tainted.clone(),
            tolerating(json!({"key": "team", "value": "db", "effect": "NoExecute"})),
            ("has the taint", None),
        ),
        (tainted.clone(), tolerating(json!({"key": "team", "value": "db"})), fixed),
        (tainted, tolerating(json!({"operator": "Exists"})), fixed),
        (
            none.clone(),
            json!({"nodeSelector": {"disk": "ssd"}}),
            ("doesn't match its selector, disk=ssd", None),
        ),
        (none.clone(), requiring(zone("In")), ("topology.kubernetes.io/zone=us-east1-f", None)),
        (none.clone(), requiring(zone("NotIn")), fixed),
        (none.clone(), requiring(json!([{}])), ("doesn't match its selector", None)),
        (
            none.clone(),
            asking(json!({"cpu": "4"})),
            ("it asks for 4 CPU, and a node has 3.92 CPU", Some(Remedy::AddPoolWithOtherMachines)),
        ),
        (
            none.clone(),
            asking(json!({"nvidia.com/gpu": "1"})),
            ("has no nvidia.com/gpu", Some(Remedy::AddPoolWithOtherMachines)),
        ),
        (
            none.clone(),
            json!({"runtimeClassName": "gvisor"}),
            ("no pool has that", Some(Remedy::AddSandboxPool)),
        ),
        (json!({"sandbox": true}), none.clone(), ("has the taint sandbox.gke.io/runtime=gvisor", None)),
        (empty.clone(), none.clone(), ("the autoscaler can add a node", None)),
        (
            empty.clone(),
            asking(json!({"memory": "17Gi"})),
            ("is too small", Some(Remedy::AddPoolWithOtherMachines)),
        ),
        (
            empty,
            json!({"nodeSelector": {"cloud.google.com/gke-local-ssd": "true"}}),
            ("has no node to show whether", None),
        ),
    ];
    for (pool, spec, (words, remedy)) in cases {
        let nodes = if pool["nodes"].is_null() { 3 } else { 0 };
        let rig = rig(
            pool,
            json!({"workloads": [filler(nodes)], "objects": [unschedulable_pod("late", spec.clone())]}),
        )
        .await;
        let (why, found) = answer(&rig).await;
        assert!(why.contains(words) && found == remedy, "{spec}: {why} {found:?}");
    }
}

#[tokio::test]
async fn a_zonal_volume_rules_out_a_pool_elsewhere_and_makes_only_its_own_zones_maximum_count() {
    let objects = |zone: &str| {
        let terms = json!([{"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]}]);
        json!([
            unschedulable_pod("db", json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]})),
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": "default", "name": "data"}, "spec": {"volumeName": "disk"}},
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}},
        ])
    };
    let cases = [
        ("us-east1-f", "can't reach its volume"),
        ("us-east1-b", "at its maximum in us-east1-b"),
        ("us-east1-c", "can add a node"),
    ];
    for (zone, words) in cases {
        let rig = rig(
            json!({"nodes": [2, 1, 1], "autoscale": [0, 2]}),
            json!({"workloads": [filler(4)], "objects": objects(zone)}),
        )
        .await;
        let (why, _) = answer(&rig).await;
        assert!(why.contains(words), "{why}");
    }
}

#[tokio::test]
async fn a_stockout_is_named_in_place_of_the_pools_size() {
    let rig = rig(json!({}), json!({"workloads": [filler(6)]})).await;
    rig.auto_advance(10);
    rig.set_faults("p", json!({"shortages": [{"zone": "us-east1-c", "kind": "stockout"}]}));
    rig.send(rig.plan("web", &Change::Resize(Count::PerZone(2))).await, true).await;
    let (why, remedy) = answer(&rig).await;
    assert!(why.contains("Stockout: us-east1-c") && remedy == Some(Remedy::AvoidStockout), "{why}");
}

#[tokio::test]
async fn room_is_claimed_only_on_a_well_node_and_never_without_its_pods() {
    let spread = json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]});
    let mut kubernetes = json!({"objects": [unschedulable_pod("late", spread)]});
    let rig = rig(json!({"nodes": [1]}), kubernetes.clone()).await;
    let [group] = &groups(&rig).await[..] else { panic!("one workload is pending") };
    assert!(group.explanation().contains("has room for it, so another rule"));
    assert_eq!((group.unevaluated_constraints(), group.remedy()), (&["topology spread"][..], None));

    let rows = crate::session::WorkloadQuery::Overview {
        level: crate::session::FetchLevel::Summary,
        kubelets: false,
    };
    let cluster = rig.read_workloads("c", rows).await;
    assert!(
        !cluster.workloads().unwrap().pending_groups(&cluster.cluster)[0]
            .explanation()
            .contains("has room for it")
    );

    kubernetes["nodes"] = json!([{"pool": "web", "state": "cordoned"}]);
    rig.set_workloads(kubernetes);
    assert!(answer(&rig).await.0.ends_with("with 1 node cordoned or unwell."));
}

#[tokio::test]
async fn pods_are_grouped_by_workload_and_a_gated_one_is_not_blamed_on_a_pool() {
    let mut gated = unschedulable_pod("held", json!({}));
    gated["status"]["conditions"][0]["reason"] = json!("SchedulingGated");
    let rig = rig(json!({"autoscale": [0, 1]}), json!({"workloads": [filler(8)], "objects": [gated]})).await;
    let [full, held] = &groups(&rig).await[..] else { panic!("two workloads are pending") };
    assert_eq!((full.workload().as_str(), full.pods.len()), ("Deployment/filler", 5));
    assert!(full.explanation().ends_with("About 5 more nodes would make room."));
    assert!(full.scheduler_message().unwrap().contains("3 Insufficient cpu"));
    assert!(full.autoscaler_event.as_ref().unwrap().message.contains("max node group size reached"));
    assert_eq!((held.explanation().as_str(), held.remedy()), ("A scheduling gate holds it back.", None));
}

#[tokio::test]
async fn more_nodes_are_not_advised_where_they_would_not_help_or_room_is_unknown() {
    let rig = rig(json!({"nodes": [1], "autoscale": [0, 1]}), json!({"workloads": [filler(1)]})).await;
    let node =
        rig.read_workloads("c", ALL_WORKLOAD_DATA).await.workloads().unwrap().current_nodes()[0].name.clone();
    let rows = crate::session::WorkloadQuery::Overview {
        level: crate::session::FetchLevel::Summary,
        kubelets: false,
    };
    let cases = [
        (json!({}), "persistentvolumeclaim \"data\" not found", ALL_WORKLOAD_DATA, "no node would help"),
        (
            json!({"kubernetes.io/hostname": node}),
            "1 Insufficient cpu",
            ALL_WORKLOAD_DATA,
            "the node that it asks for",
        ),
        (json!({}), "1 node(s) had no available disk", rows, "once its Pods are read"),
        (json!({}), "1 Insufficient cpu", rows, "at its maximum"),
    ];
    for (selector, message, inquiry, words) in cases {
        let mut pod = unschedulable_pod("late", json!({"nodeSelector": selector}));
        pod["status"]["conditions"][0]["message"] = json!(message);
        rig.set_workloads(json!({"workloads": [filler(1)], "objects": [pod]}));
        let cluster = rig.read_workloads("c", inquiry).await;
        let group = &cluster.workloads().unwrap().pending_groups(&cluster.cluster)[0];
        assert!(group.explanation().contains(words), "{}", group.explanation());
        assert_eq!(group.remedy().is_some(), words == "at its maximum");
    }
}

#[tokio::test]
async fn the_real_cause_is_named_where_a_pool_that_seems_to_suit_gets_no_node() {
    let (empty, none) = (json!({"nodes": [0, 0, 0], "autoscale": [0, 3]}), json!({}));
    let gpus = json!({"with": {"config": {"accelerators": [{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": "1"}]}}});
    let limits = json!({"autoscaling": {"enableNodeAutoprovisioning": true, "resourceLimits": [{"resourceType": "cpu", "maximum": "2"}]}});
    let full = json!({"nodes": [0, 0, 0], "autoscale": [0, 3], "with": {"conditions": [{"message": "Reservation does not have enough resources for the request."}]}});
    let in_class = |name: &str| json!({"nodeSelector": {ComputeClass::LABEL: name}});
    let class = |name: &str, spec: Value| json!({"apiVersion": "cloud.google.com/v1", "kind": "ComputeClass", "metadata": {"name": name}, "spec": spec});
    let classes =
        [class("render", json!({"nodePoolAutoCreation": {"enabled": true}})), class("fixed", json!({}))];
    for (pool, cluster, spec, words) in [
        (gpus, none.clone(), asking(json!({"nvidia.com/gpu": "1"})), "the device plugin isn't running"),
        (empty.clone(), limits, none.clone(), "the cluster's resource limit for cpu"),
        (full, none.clone(), none.clone(), "Reservation full"),
        (empty.clone(), none.clone(), in_class("render"), "its ComputeClass render may create one"),
        (empty.clone(), none.clone(), in_class("fixed"), "the class creates none"),
        (empty, none, in_class("encode"), "ComputeClass encode, which doesn't exist"),
    ] {
        let rig =
            rig(pool, json!({"objects": [unschedulable_pod("late", spec), classes[0], classes[1]]})).await;
        rig.patch_resource("p/us-east1/c", cluster);
        let (why, remedy) = answer(&rig).await;
        assert!(why.contains(words) && remedy.is_none(), "{why} {remedy:?}");
    }
}

#[tokio::test]
async fn pods_that_select_their_pool_by_name_are_not_offered_a_copy() {
    let rig = rig(json!({}), json!({"workloads": [{"name": "large", "cpu": 6000, "pool": "web"}]})).await;
    assert_eq!(answer(&rig).await.1, Some(Remedy::ChangeMachineType));
}
