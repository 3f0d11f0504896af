//! These tests use a real control plane with GKE's default add-ons.

use serde_json::{Value, json};

use super::api::{ALL_PODS, DEPLOYMENTS};
use super::control_plane::{ControlPlane, add_ons, admin, object, pod, vms};
use super::kubelets::Kubelets;
use crate::defaults::refusing_guards;
use crate::harness::{Home, Sim, WEB};

const ADD_ON_PODS: usize = 10;

/// The add-ons are all on `web`, since `rest` joins later.
fn stock_cluster() -> (ControlPlane, Sim, Home) {
    let bed = ControlPlane::start();
    let sim = bed.gke(json!([{"name": "web", "nodes": [2, 2, 2], "version": "1.34.9-gke.1655001"}, {"name": "rest", "nodes": [1, 1, 1]}]));
    let home = admin(&sim);
    bed.join("web", &vms(&home, "web"));
    let deployment = |(app, replicas, spec): (String, u64, Value)| {
        let labels = json!({"app": app});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
        object("apps/v1", "Deployment", &app, json!({"metadata": {"namespace": "kube-system"}, "spec": spec}))
    };
    bed.create(&Vec::from_iter(add_ons().into_iter().map(deployment)));
    bed.schedule_and_start_pods(ADD_ON_PODS);
    bed.wait_for_all(DEPLOYMENTS, |one| one["status"]["readyReplicas"] == one["spec"]["replicas"]);
    bed.join("rest", &vms(&home, "rest"));
    (bed, sim, home)
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn harmless_changes_raise_no_risk_and_a_drain_always_leaves_dns_and_the_tunnel_a_ready_pod() {
    let (bed, sim, home) = stock_cluster();
    let mut balloon = pod(
        "gke-system-balloon-pod-x",
        json!({"nodeName": vms(&home, "web")[0]["name"], "tolerations": [{"operator": "Exists"}]}),
    );
    balloon["metadata"]["annotations"] = json!({"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"});
    balloon["metadata"]["labels"] = json!({"app": "balloon"});
    bed.create(&[balloon]);
    bed.schedule_and_start_pods(ADD_ON_PODS + 1);
    for command in ["upgrade", "drain", "resize --per-zone 1"] {
        assert_eq!(refusing_guards(&home, &format!("{command} {WEB}")), [""; 0], "{command}");
    }
    assert_eq!(refusing_guards(&home, &format!("replace {WEB} spot=true")), [""; 0]);

    sim.patch_resource(WEB, json!({"version": super::control_plane::VERSION}));
    home.run("--project p check").exits(0);

    sim.patch_resource("p/us-east1/c", json!({"autopilot": {"enabled": true}}));
    home.run("--project p check").exits(0);
    assert_eq!(refusing_guards(&home, "set p/us-east1/c auto-readonly-port=open"), [""; 0]);
    sim.patch_resource("p/us-east1/c", json!({"autopilot": null}));

    let kubelets = Kubelets::start(bed.api());
    home.run(&format!("drain {WEB} --yes")).exits(0);
    let lowest = kubelets.finish();
    assert!(lowest["kube-dns"] >= 1 && lowest["konnectivity-agent"] >= 1, "{lowest:?}");
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_webhook_that_is_down_is_a_risk_and_stops_the_drain_before_a_workload_has_no_pod() {
    let (bed, _sim, home) = stock_cluster();
    let webhook = json!({
        "name": "pods.policy.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": "default", "name": "gate"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
    });
    bed.create(&[object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "policy",
        json!({"webhooks": [webhook]}),
    )]);
    let drain = format!("drain {WEB} --yes --give-up-after 8s");
    home.run(&drain).exits(5).says("pods.policy.example.com");

    let kubelets = Kubelets::start(bed.api());
    home.run(&format!("{drain} --accept webhook")).exits(1).says("to be Ready");
    drop(kubelets.finish());
    let ready = |app: &str| bed.api().list(&format!("/api/v1/pods?labelSelector=app={app}")).len();
    assert!(bed.api().list(ALL_PODS).len() < ADD_ON_PODS, "the evicted Pods have no successors");
    assert!(ready("kube-dns") >= 1 && ready("konnectivity-agent") >= 1);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn a_user_with_a_role_in_one_namespace_sees_its_pods_and_can_plan_nothing_on_them() {
    let (bed, sim, _) = stock_cluster();
    bed.kubectl("delete clusterrolebinding kubebed-viewer");
    bed.kubectl("create rolebinding own --namespace kube-system --clusterrole kubebed-viewer --user viewer");
    let home = Home::at(&sim).with("CLOUDSDK_AUTH_ACCESS_TOKEN", "viewer-token");
    home.write(".config/fleetglass/config.toml", "[workloads]\nnamespaces = ['kube-system', 'default']");
    let pods = home.run("get pods p/us-east1/c -o json").exits(4).says("rights only in kube-system.");
    assert_eq!(pods.rows().len(), ADD_ON_PODS);
    assert_eq!(refusing_guards(&home, &format!("upgrade {WEB}")), ["workloads-unknown"]);
}
