//! Plans model the nodes that GKE will actually create, and whether the autoscaler can add them.

use super::*;
use crate::fleet::workloads::FitResult;
use crate::testing::unschedulable_pod;

/// Returns a cluster with these pools and extra fields, and the names of the first pool's nodes.
pub(super) async fn cluster_of(pools: Value, with: Value) -> (Rig, Vec<Name>) {
    let rig = Rig::with_workloads(json!({"pools": pools, "with": with}), json!({})).await;
    let nodes = rig.nodes(pools[0]["name"].as_str().unwrap()).await.0;
    (rig, nodes)
}

fn web(config: Value) -> Value {
    json!({"name": "web", "machine": "n2-standard-4", "nodes": [2], "with": {"config": config}})
}

fn spec_with_requests(requests: Value) -> Value {
    json!({"containers": [{"name": "main", "resources": {"requests": requests}}]})
}

/// Serves the pool's nodes with a merge patch, and one Pod on each.
async fn with_nodes(rig: &Rig, nodes: &[Name], patch: Value, spec: Value) {
    let node = |name: &Name| {
        let labels = json!({"cloud.google.com/gke-nodepool": "web", "node.kubernetes.io/instance-type": "n2-standard-4", "topology.kubernetes.io/zone": "us-east1-b"});
        let status = json!({"allocatable": {"cpu": "3920m", "memory": "13Gi", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
        let mut node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status});
        json_patch::merge(&mut node, &patch);
        [node, running_pod("cart", name, spec.clone())]
    };
    let unjoined = Vec::from_iter(
        (0..nodes.len()).map(|index| json!({"pool": "web", "index": index, "state": "unjoined"})),
    );
    rig.set_workloads(json!({"nodes": unjoined, "objects": Vec::from_iter(nodes.iter().flat_map(node))}));
}

async fn replacement(rig: &Rig, edit: &str) -> Plan {
    let (old, view) = rig.view_with_workloads("web").await;
    let asked = crate::job::ReplacementSpec { old, name: None, edits: vec![edit.parse().unwrap()] };
    crate::job::Replacement::new(asked, &view, &rig.policy).unwrap().migration.pop().unwrap()
}

#[tokio::test]
async fn a_label_that_only_the_nodes_have_is_lost_with_them() {
    for (of_pool, is_lost) in [(json!(null), true), (json!({"role": "front"}), false)] {
        let (rig, nodes) = cluster_of(json!([web(json!({"labels": of_pool}))]), json!({})).await;
        let role = json!({"role": "front"});
        with_nodes(&rig, &nodes, json!({"metadata": {"labels": role}}), json!({"nodeSelector": role})).await;
        for plan in [
            rig.plan_with_workloads("web", &set("pids-limit=2048")).await,
            replacement(&rig, "spot=true").await,
        ] {
            let message = verdict(&plan, Guard::NoRoom).map(|(_, message)| message);
            assert_eq!(
                message.as_ref().map(|message| message.contains("set c/web labels.role=front")),
                is_lost.then_some(true),
                "{message:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_label_of_gkes_is_foreseen_or_else_not_known_and_never_taken_for_absent() {
    let config = json!({"imageType": "COS_CONTAINERD", "workloadMetadataConfig": {"mode": "GKE_METADATA"}});
    let (rig, nodes) = cluster_of(json!([web(config)]), json!({})).await;
    for (key, value, edit, risk) in [
        ("iam.gke.io/gke-metadata-server-enabled", "true", "spot=true", None),
        ("beta.kubernetes.io/os", "linux", "spot=true", None),
        ("topology.kubernetes.io/region", "us-east1", "spot=true", None),
        ("cloud.google.com/gke-os-distribution", "cos", "spot=true", None),
        ("cloud.google.com/gke-os-distribution", "cos", "image-type=UBUNTU_CONTAINERD", Some(Guard::NoRoom)),
        ("cloud.google.com/gke-provisioning", "standard", "spot=true", Some(Guard::NoRoom)),
        ("cloud.google.com/gke-something-new", "true", "spot=true", Some(Guard::WorkloadsUnknown)),
    ] {
        let label = json!({key: value});
        with_nodes(&rig, &nodes, json!({"metadata": {"labels": label}}), json!({"nodeSelector": label}))
            .await;
        assert_eq!(
            Vec::from_iter(replacement(&rig, edit).await.risks()),
            Vec::from_iter(risk),
            "{key} {edit}"
        );
        if edit.starts_with("image") {
            assert!(rig.plan_with_workloads("web", &set(edit)).await.risks().contains(&Guard::NoRoom));
        }
    }
}

#[tokio::test]
async fn a_smaller_disk_has_less_ephemeral_storage() {
    let (rig, nodes) = cluster_of(json!([web(json!({"diskSizeGb": 100}))]), json!({})).await;
    let allocatable = json!({"status": {"allocatable": {"ephemeral-storage": "47060071478"}}});
    with_nodes(&rig, &nodes, allocatable, spec_with_requests(json!({"ephemeral-storage": "40Gi"}))).await;
    for (edit, fits) in [("disk-size=50", false), ("disk-size=200", true), ("pids-limit=2048", true)] {
        assert_eq!(
            verdict(&rig.plan_with_workloads("web", &set(edit)).await, Guard::NoRoom).is_none(),
            fits,
            "{edit}"
        );
    }
}

#[tokio::test]
async fn a_copy_offers_each_share_of_its_gpus() {
    for (clients, fits) in [("4", true), ("2", false)] {
        let sharing = json!({"gpuSharingStrategy": "TIME_SHARING", "maxSharedClientsPerGpu": clients});
        let gpu = json!([{"acceleratorType": "nvidia-tesla-t4", "acceleratorCount": "1", "gpuSharingConfig": sharing}]);
        let mut pool = web(json!({"accelerators": gpu}));
        pool["machine"] = json!("n1-standard-4");
        let (rig, nodes) = cluster_of(json!([pool]), json!({})).await;
        let pods = (0..8).map(|index| {
            running_pod("model", &nodes[index % 2], spec_with_requests(json!({"nvidia.com/gpu": "1"})))
        });
        rig.set_workloads(json!({"objects": Vec::from_iter(pods)}));
        assert_eq!(verdict(&replacement(&rig, "spot=true").await, Guard::NoRoom).is_none(), fits);
    }
}

/// Returns whether a Pod can be rescheduled when `web` is deleted, given an empty autoscaled pool with this merge patch.
async fn fit_beside(patch: Value, with: Value, spec: Value, objects: &[Value]) -> FitResult {
    let mut spare = json!({"name": "spare", "machine": "n2-standard-16", "nodes": [0], "autoscale": [0, 5]});
    json_patch::merge(&mut spare, &patch);
    let (rig, nodes) = cluster_of(json!([web(json!({})), spare]), with).await;
    rig.set_workloads(json!({"objects": ([&[running_pod("cart", &nodes[0], spec)], objects].concat())}));
    rig.plan_with_workloads("web", &Change::DeletePool).await.impact().unwrap().fit.clone().unwrap()
}

#[tokio::test]
async fn the_autoscaler_is_counted_on_only_where_it_can_add_a_node() {
    let limit = |name: &str, most: &str| json!({"autoscaling": {"enableNodeAutoprovisioning": true, "resourceLimits": [{"resourceType": name, "maximum": most}]}});
    let config = |config: Value| json!({"with": {"config": config}});
    let tainted =
        |key: &str| config(json!({"taints": [{"key": key, "value": "true", "effect": "NO_EXECUTE"}]}));
    let stockout = |zone: &str| {
        let message = format!(
            "The zone 'projects/p/zones/{zone}' does not have enough resources available to fulfill the request."
        );
        json!({"conditions": [{"code": "GCE_STOCKOUT", "message": message}]})
    };
    let none = || json!({});
    for (pool, cluster, fits) in [
        (none(), none(), true),
        (none(), limit("cpu", "16"), true),
        (none(), limit("cpu", "15"), false),
        (none(), limit("memory", "63"), false),
        (none(), stockout("us-east1-b"), false),
        (none(), stockout("us-east1-c"), true),
        (tainted("startup-taint.cluster-autoscaler.kubernetes.io/network"), none(), true),
        (tainted("ignore-taint.cluster-autoscaler.kubernetes.io/network"), none(), true),
        (tainted("network"), none(), false),
    ] {
        let fit = fit_beside(pool.clone(), cluster.clone(), none(), &[]).await;
        assert_eq!(fit == FitResult::Fits { nodes_added: 1 }, fits, "{pool} {cluster}: {fit:?}");
    }
    let reserved = config(
        json!({"reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["batch"]}}),
    );
    let uncertainty = "they need room in the reservation batch".to_owned();
    assert_eq!(fit_beside(reserved, none(), none(), &[]).await, FitResult::Uncertain([uncertainty].into()));
}

#[tokio::test]
async fn a_pools_taint_that_its_ready_nodes_have_shed_does_not_last() {
    let taints = json!([{"key": "example.com/agent", "value": "", "effect": "NO_SCHEDULE"}]);
    let (rig, nodes) = cluster_of(json!([web(json!({"taints": taints}))]), json!({})).await;
    with_nodes(&rig, &nodes, json!({}), json!({})).await;
    assert_eq!(replacement(&rig, "spot=true").await.risks(), [].into());
    assert!(replacement(&rig, "taints.team=db:NoSchedule").await.risks().contains(&Guard::NoRoom));
}

fn class(spec: Value, status: Value) -> Value {
    json!({"apiVersion": "cloud.google.com/v1", "kind": "ComputeClass", "metadata": {"name": "render"}, "spec": spec, "status": status})
}

#[tokio::test]
async fn a_compute_class_decides_whether_a_pool_grows_or_is_created() {
    const LABEL: &str = "cloud.google.com/compute-class";
    let member = json!({"with": {"config": {"labels": {LABEL: "render"}, "taints": [{"key": LABEL, "value": "render", "effect": "NO_SCHEDULE"}]}}});
    let (family, creates) =
        (|name: &str| json!([{"machineFamily": name}]), json!({"nodePoolAutoCreation": {"enabled": true}}));
    let sick =
        json!({"conditions": [{"type": "CrdMisconfigured", "status": "True", "reason": "NodePoolNotExist"}]});
    for (pool, spec, status, fits) in [
        (member.clone(), json!({"priorities": family("n2")}), json!({}), true),
        (member.clone(), json!({"priorities": family("c3")}), json!({}), false),
        (member, json!({"priorities": family("c3"), "whenUnsatisfiable": "ScaleUpAnyway"}), json!({}), true),
        (json!({}), json!({}), json!({}), false),
        (json!({}), creates.clone(), json!({}), true),
        (json!({}), creates, sick, false),
    ] {
        let fit = fit_beside(
            pool,
            json!({}),
            json!({"nodeSelector": {LABEL: "render"}}),
            &[class(spec.clone(), status)],
        )
        .await;
        assert_eq!(matches!(fit, FitResult::Fits { .. }), fits, "{spec}: {fit:?}");
    }
}

#[tokio::test]
async fn gated_pods_take_no_room_and_placeholders_give_way() {
    let (rig, nodes) = cluster_of(json!([web(json!({}))]), json!({})).await;
    let large = |more: Value| {
        let mut spec = spec_with_requests(json!({"cpu": "3"}));
        json_patch::merge(&mut spec, &more);
        spec
    };
    let (low, none) = (json!({"priority": -10}), json!({}));
    for (mover, other, fits) in [
        (
            none.clone(),
            unschedulable_pod("queued", large(json!({"schedulingGates": [{"name": "queue"}]}))),
            true,
        ),
        (none.clone(), unschedulable_pod("waiting", large(none.clone())), false),
        (json!({"priority": 100}), unschedulable_pod("waiting", large(none.clone())), true),
        (none.clone(), running_pod("spare", &nodes[1], large(low.clone())), true),
        (json!({"preemptionPolicy": "Never"}), running_pod("spare", &nodes[1], large(low.clone())), false),
        (none.clone(), running_pod("resident", &nodes[1], large(none.clone())), false),
        (low, running_pod("resident", &nodes[1], large(none)), true),
    ] {
        rig.set_workloads(json!({"objects": [running_pod("mover", &nodes[0], large(mover.clone())), other]}));
        let plan = rig.plan_with_workloads("web", &drain(&nodes[..1])).await;
        assert_eq!(verdict(&plan, Guard::NoRoom).is_none(), fits, "{mover} {}", other["metadata"]["name"]);
    }
}

#[tokio::test]
async fn a_deleted_node_leaves_a_spread_and_a_cordoned_one_can_stall_an_upgrade() {
    let (rig, nodes) = cluster_of(json!([{"name": "web", "nodes": [3]}]), json!({})).await;
    let spread = |each: usize, policy: &str, has_budget: bool| {
        let rule = json!({"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": policy, "labelSelector": {"matchLabels": {"app": "cart"}}});
        let pods = (0..each * 3).map(|index| {
            running_pod("cart", &nodes[index % 3], json!({"topologySpreadConstraints": [rule]}))
        });
        let all = each as u32 * 3;
        rig.set_workloads(json!({"objects": Vec::from_iter(pods.chain(has_budget.then(|| budget("cart", "cart", [all - 1, all, all]))))}));
    };
    spread(1, "Ignore", false);
    let removal = Change::RemoveNodes(DrainSpec { nodes: nodes[..1].to_vec(), ..DrainSpec::default() });
    for (change, fits) in [(drain(&nodes[..1]), false), (removal, true), (resize(2), true)] {
        assert_eq!(
            verdict(&rig.plan_with_workloads("web", &change).await, Guard::NoRoom).is_none(),
            fits,
            "{change:?}"
        );
    }
    for (each, policy, has_budget, stalls) in [
        (4, "Ignore", true, true),
        (3, "Ignore", true, false),
        (4, "Ignore", false, false),
        (4, "Honor", true, false),
    ] {
        spread(each, policy, has_budget);
        let plan = rig.plan_with_workloads("web", &set("pids-limit=2048")).await;
        assert_eq!(
            Vec::from_iter(plan.risks()),
            Vec::from_iter(stalls.then_some(Guard::Budget)),
            "{each} {policy}"
        );
        assert_eq!(plan.impact().unwrap().duration.min.as_hours() >= 3, stalls);
    }
}

#[tokio::test]
async fn a_reservation_is_a_risk_where_it_is_full_or_for_other_machines() {
    let reserved = json!({"reservationAffinity": {"consumeReservationType": "SPECIFIC_RESERVATION", "values": ["batch"]}});
    let (rig, _) = cluster_of(json!([web(reserved), {"name": "plain", "nodes": [1]}]), json!({})).await;
    let level = async |pool, change: Change| {
        verdict(&rig.plan(pool, &change).await, Guard::Reservation).map(|(level, _)| level)
    };
    assert_eq!(level("web", copy("twin", "machine-type=n2d-standard-4")).await, Some(Level::Risk));
    assert_eq!(level("web", set("machine-type=n2-standard-8")).await, Some(Level::Risk));
    assert_eq!(level("web", resize(3)).await, Some(Level::Note));
    assert_eq!((level("web", resize(1)).await, level("plain", resize(2)).await), (None, None));
    let full = json!([{"canonicalCode": "RESOURCE_EXHAUSTED", "message": "Reservation does not have enough resources for the request."}]);
    rig.patch_resource("p/us-east1/c/web", json!({"conditions": full}));
    assert_eq!(level("web", resize(3)).await, Some(Level::Risk));
}

#[tokio::test]
async fn a_minimum_above_the_pools_size_is_said_to_add_no_node() {
    let rig = rig(with_web(json!({"autoscale": [1, 8]}))).await;
    assert_says(
        &rig.plan("web", &set("min=6")).await,
        Guard::BelowMinimum,
        Level::Note,
        "keeps its 12 nodes",
    );
    assert_eq!(verdict(&rig.plan("web", &set("min=4")).await, Guard::BelowMinimum), None);
}
