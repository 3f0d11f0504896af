//! These tests use healthy clusters with GKE's default add-ons.

use serde_json::{Value, json};

use crate::defaults::{refusing_guards, with_workloads};
use crate::harness::{Home, Sim};

fn shop() -> Value {
    let selector = json!({"iam.gke.io/gke-metadata-server-enabled": "true", "topology.kubernetes.io/region": "us-east1"});
    json!({"name": "shop", "namespace": "shop", "replicas": 6, "min_available": 4, "with": {"spec": {"nodeSelector": selector}}})
}

fn start(cluster: Value) -> (Sim, Home) {
    let mut whole = json!({"name": "c", "location": "us-east1", "version": "1.35.8-gke.1225000"});
    json_patch::merge(&mut whole, &cluster);
    let sim = Sim::start(&json!({"speed": 1000, "projects": [{"id": "p", "clusters": [whole]}]}));
    let home = Home::at(&sim).with("CLOUDSDK_CORE_PROJECT", "p");
    (sim, home)
}

#[test]
fn on_a_standard_cluster_harmless_changes_need_no_consent_and_check_is_clean() {
    let identity = json!({"config": {"workloadMetadataConfig": {"mode": "GKE_METADATA"}}});
    let web = json!({"name": "web", "nodes": [3, 3, 3], "version": "1.34.9-gke.1655001", "with": identity});
    let (_sim, home) = start(json!({"pools": [web], "inside": {"stock": true, "workloads": [shop()]}}));
    home.run("check").exits(0);
    let plan = home.run("upgrade web --dry-run").exits(0).stdout;
    assert!(plan.contains("9 nodes: 6 of shop/Deployment/shop,"), "the user's workloads come first: {plan}");
    for command in ["resize web --per-zone 2", "upgrade web"] {
        home.run(&format!("{command} --yes")).exits(0);
    }
    let node = home.run("get nodes web -o json").column("name").remove(0);
    for command in
        [format!("drain web --node {node}"), "undo".into(), "replace web spot=true --soak 0s".into()]
    {
        home.run(&format!("{command} --yes")).exits(0);
    }
    home.run("check").exits(0);
}

#[test]
fn on_autopilot_balloon_pods_and_an_empty_clusters_system_pods_are_no_trouble() {
    let (sim, home) = start(json!({"autopilot": true, "inside": {"stock": true}}));
    assert!(!home.run("get pods c --filter phase=pending -o json").exits(0).rows().is_empty());
    home.run("check").exits(0);
    sim.set_workloads("p/us-east1/c", json!({"stock": true, "workloads": [shop()]}));
    home.run("check").exits(3);

    let (sim, home) =
        start(json!({"autopilot": true, "pools": [{"name": "pool-1", "nodes": [1, 1, 1]}], "inside": {}}));
    let node = home.run("get nodes c --workloads -o json").column("name").remove(0);
    let balloon = json!({
        "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": node, "containers": [{"name": "main"}]}, "status": {"phase": "Running"},
        "metadata": {"namespace": "kube-system", "name": "gke-system-balloon-pod-x", "annotations": {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}},
    });
    sim.set_workloads("p/us-east1/c", json!({"stock": true, "workloads": [shop()], "objects": [balloon]}));
    home.run("check").exits(0);
    for command in ["upgrade c", "set c auto-readonly-port=open"] {
        assert_eq!(refusing_guards(&home, command), [""; 0], "{command}");
    }
}

#[test]
fn a_user_with_rights_in_some_namespaces_sees_those_and_no_count_passes_for_the_whole() {
    let waiting = json!({"name": "large", "namespace": "shop", "cpu": 64_000});
    let (_sim, home) =
        with_workloads(json!({"stock": true, "namespaces": ["shop"], "workloads": [shop(), waiting]}));
    home.run("get pods c").exits(4).says("name them under [workloads]");
    home.write(".config/fleetglass/config.toml", "[workloads]\nnamespaces = ['shop', 'other']");
    for (list, rows) in [("pods", 7), ("budgets", 1)] {
        let listed = home.run(&format!("get {list} c -o json")).exits(4).says("rights only in shop.");
        assert_eq!(listed.column("namespace"), vec!["shop"; rows]);
    }
    assert_eq!(home.run("get clusters --workloads -o json").exits(4).column("pending_pods"), [Value::Null]);
    assert_eq!(refusing_guards(&home, "upgrade web"), ["workloads-unknown"]);
}
