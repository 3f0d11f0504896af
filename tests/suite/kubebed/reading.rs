//! These tests compare what fleetglass reads from a cluster with what kubectl and the scheduler report.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{BUDGETS, CLAIMS};
use super::control_plane::{
    ControlPlane, VERSION, container, object, pod, runtime_classes, vms, zonal_volume,
};
use crate::harness::Home;

/// Returns a Deployment of five Pods, of which three fit on the pool `web`, and its PDB.
fn deployment() -> [Value; 2] {
    let labels = json!({"app": "shop"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container("main", json!({"cpu": "2", "memory": "1.1Gi"}))]}});
    [
        object(
            "apps/v1",
            "Deployment",
            "shop",
            json!({"spec": {"replicas": 5, "selector": {"matchLabels": labels}, "template": template}}),
        ),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "shop",
            json!({"spec": {"minAvailable": "50%", "selector": {"matchLabels": labels}}}),
        ),
    ]
}

/// Returns Pods whose requests are not simply the sum of their containers' requests.
fn awkward_pods(node: &str) -> Vec<Value> {
    let mut sidecar = container("sidecar", json!({"cpu": "150m", "memory": "100M"}));
    sidecar["restartPolicy"] = json!("Always");
    let on_node = |name, mut patch: Value| {
        patch["nodeName"] = json!(node);
        pod(name, patch)
    };
    vec![
        on_node(
            "init",
            json!({"initContainers": [sidecar, container("setup", json!({"cpu": "0.4", "memory": "1e8"}))]}),
        ),
        on_node(
            "limits",
            json!({"containers": [{"name": "main", "image": "none", "resources": {"limits": {"cpu": "70m", "memory": "50Mi"}}}]}),
        ),
        on_node("overhead", json!({"runtimeClassName": "heavy"})),
        on_node("finished", json!({})),
        on_node("terminating", json!({})),
    ]
}

/// Returns unschedulable Pods, each with the reason that fleetglass gives and the one that the scheduler gives.
fn unschedulable() -> Vec<(Value, &'static str, &'static str)> {
    let gvisor = json!({"runtimeClassName": "gvisor"});
    let volume = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    vec![
        (
            pod("selective", json!({"nodeSelector": {"disk": "ssd"}})),
            "doesn't match its selector, disk=ssd",
            "node affinity/selector",
        ),
        (
            pod("intolerant", json!({"nodeSelector": {"cloud.google.com/gke-nodepool": "db"}})),
            "db has the taint team=db:NoSchedule",
            "untolerated taint",
        ),
        (
            pod("huge", json!({"containers": [container("main", json!({"memory": "14Gi"}))]})),
            "web is too small",
            "Insufficient memory",
        ),
        (pod("boxed", gvisor), "asks for gVisor, and no pool has that", "node affinity/selector"),
        (pod("tied", volume), "web can't reach its volume", "PersistentVolume's node affinity"),
    ]
}

fn create_objects(bed: &ControlPlane, home: &Home) -> Vec<String> {
    let (web, db) = (bed.join("web", &vms(home, "web")), bed.join("db", &vms(home, "db")[..1]));
    bed.create(
        &[&deployment()[..], &runtime_classes(), &zonal_volume("data", "us-east1-f"), &awkward_pods(&db[0])]
            .concat(),
    );
    bed.wait_for_all(CLAIMS, |claim| claim["status"]["phase"] == "Bound");
    bed.create(&unschedulable().into_iter().map(|(pod, ..)| pod).collect::<Vec<_>>());
    bed.schedule_and_start_pods(15);
    bed.set_status("pod finished", json!({"phase": "Succeeded"}));
    bed.kubectl("delete pod terminating --wait=false");
    bed.wait_for_all(BUDGETS, |budget| budget["status"]["currentHealthy"] == 3);
    [web, db].concat()
}

/// Returns, from `kubectl describe node`, the node's unfinished Pods and the millicores and bytes that they request.
fn allocated(bed: &ControlPlane, node: &str) -> (u64, f64, f64) {
    let described = bed.kubectl(&format!("describe node {node}")).stdout;
    let pods = described
        .split_once("Non-terminated Pods:")
        .unwrap()
        .1
        .split(['(', ' '])
        .find_map(|word| word.parse().ok());
    let table = described.split_once("Allocated resources:").unwrap().1;
    let amount = |name: &str| {
        let text = table.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap();
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let factors =
            BTreeMap::from([("", 1.0), ("m", 0.001), ("k", 1e3), ("Ki", 1024.0), ("Mi", 1024.0 * 1024.0)]);
        number.parse::<f64>().unwrap() * factors[suffix]
    };
    (pods.unwrap(), amount("cpu") * 1000.0, amount("memory"))
}

fn counts_and_requests_agree_with_kubectl(bed: &ControlPlane, home: &Home, nodes: &[String]) {
    let run = |command: &str| home.run(&format!("--project p -o json --workloads {command}")).exits(0);
    let rows = run("get nodes c").rows();
    for name in nodes {
        let (row, (pods, cpu, memory)) =
            (rows.iter().find(|row| row["name"] == *name).unwrap(), allocated(bed, name));
        let ours = |key: &str, room: f64| row[key].as_f64().unwrap() * room;
        assert_eq!((&row["pods"], &row["kubelet_version"]), (&json!(pods), &json!(VERSION)));
        assert!((ours("cpu_requested", 3920.0) - cpu).abs() < 0.5, "{row} {cpu}");
        assert!((ours("memory_requested", 13_591_676.0 * 1024.0) - memory).abs() < 2.0, "{row} {memory}");
    }
    let phases = |pods: Vec<Value>, name: &str, phase: &str| -> BTreeMap<String, Value> {
        pods.iter()
            .map(|pod| (pod.pointer(name).unwrap().to_string(), pod.pointer(phase).unwrap().clone()))
            .collect()
    };
    assert_eq!(
        phases(run("get pods c").rows(), "/name", "/phase"),
        phases(bed.list("pods"), "/metadata/name", "/status/phase")
    );
    assert_eq!(
        run("get clusters").column("pending_pods"),
        [bed.list("pods --field-selector status.phase=Pending").len()]
    );
    assert_eq!(
        run("get budgets c").column("allowed"),
        [bed.list("pdb")[0]["status"]["disruptionsAllowed"].clone()]
    );
    assert_eq!(run("get pools").column("unjoined"), [0, 1]);
}

fn pending_reasons_agree_with_the_scheduler(home: &Home) {
    let pods = home.run("--project p -o json get pods c --filter phase=pending").exits(0).rows();
    let full = (
        json!({"metadata": {"name": "shop-"}}),
        "web is at its maximum (1–1 per zone). About 2 more nodes",
        "3 Insufficient cpu",
    );
    for (pod, ours, schedulers) in unschedulable().into_iter().chain([full]) {
        let says = |row: &Value, key: &str, words: &str| row[key].as_str().unwrap().contains(words);
        let row =
            pods.iter().find(|row| says(row, "name", pod["metadata"]["name"].as_str().unwrap())).unwrap();
        assert!(
            says(row, "why", ours) && says(row, "message", schedulers) && row["reason"] == "Unschedulable",
            "{row:#}"
        );
    }
}

/// `kubectl describe` leaves out requests that are made for a whole Pod, so here only the scheduler can judge.
fn the_scheduler_finds_just_the_room_that_we_count(bed: &ControlPlane, home: &Home, node: &str) {
    bed.create(&[pod("whole", json!({"nodeName": node, "resources": {"requests": {"cpu": "333m"}}}))]);
    let pools = home.run("--project p -o json get pools --workloads").exits(0).column("cpu_requested");
    let room = ((1.0 - pools[1].as_f64().unwrap()) * 3920.0).round() as u64;
    for (pods, name, millicores) in [(17, "over", room + 1), (18, "exact", room)] {
        let containers = [container("main", json!({"cpu": format!("{millicores}m")}))];
        let on_db = json!({"cloud.google.com/gke-nodepool": "db"});
        bed.create(&[pod(name, json!({"containers": containers, "nodeSelector": on_db, "tolerations": [{"key": "team", "value": "db"}]}))]);
        bed.schedule_and_start_pods(pods);
        let phase = bed.kubectl(&format!("get pod {name} -o json")).json()["status"]["phase"].take();
        assert_eq!(phase == "Running", name == "exact");
    }
}

fn break_things(bed: &ControlPlane, nodes: &[String]) {
    bed.set_status(
        &format!("node {}", nodes[0]),
        json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}),
    );
    let pressed = json!([{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]);
    bed.set_status(
        &format!("node {}", nodes[1]),
        json!({"conditions": pressed, "nodeInfo": {"kubeletVersion": "v1.34.9-gke.1655001"}}),
    );
    bed.kubectl(&format!("cordon {}", nodes[2]));
    let webhook = json!({
        "name": "guard.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "default", "name": "guard"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
    });
    bed.create(&[object(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "guard",
        json!({"webhooks": [webhook]}),
    )]);
}

#[test]
#[ignore = "needs a Kubernetes control plane"]
fn what_is_read_agrees_with_kubectl_and_the_scheduler_for_an_admin_and_for_a_viewer() {
    let bed = ControlPlane::start();
    let tainted = json!({"config": {"taints": [{"key": "team", "value": "db", "effect": "NO_SCHEDULE"}]}});
    let sim = bed.gke(
        json!([{"name": "web", "nodes": [1, 1, 1], "autoscale": [1, 1]}, {"name": "db", "nodes": [1, 1], "with": tainted}]),
    );
    let [admin, viewer] = ["placeholder-token", "viewer-token"]
        .map(|token| Home::at(&sim).with("CLOUDSDK_AUTH_ACCESS_TOKEN", token));
    let nodes = create_objects(&bed, &admin);
    for home in [&admin, &viewer] {
        counts_and_requests_agree_with_kubectl(&bed, home, &nodes);
        pending_reasons_agree_with_the_scheduler(home);
    }

    the_scheduler_finds_just_the_room_that_we_count(&bed, &viewer, &nodes[3]);
    break_things(&bed, &nodes);
    for (home, unknown) in [(&admin, vec![]), (&viewer, vec!["deprecated-api"])] {
        let findings = home.run("--project p -o json check --workloads").exits(3).rows();
        let rules = |severity: &str| -> Vec<&Value> {
            findings.iter().filter(|row| row["severity"] == severity).map(|row| &row["rule"]).collect()
        };
        let expected = [
            "pods-pending",
            "node-not-ready",
            "vm-not-joined",
            "node-pressure",
            "budget-blocks-drain",
            "node-version-mismatch",
            "webhook-blocks-upgrade",
        ];
        assert!(expected.iter().all(|rule| rules("warning").contains(&&json!(rule))), "{findings:#?}");
        assert_eq!(rules("unknown"), unknown);
        let web = &home.run("--project p -o json get pools --workloads").exits(0).rows()[0];
        assert_eq!(json!([web["ready"], web["cordoned"], web["pressured"]]), json!([2, 1, 1]));
    }
    viewer.run("--project p get pools --kubelets").exits(4).says("It needs nodes/proxy");
    viewer.run("--project p drift --connector c").exits(1).says("Config Connector is not installed there");
    Home::at(&sim).run("--project p get pods c").exits(4).says("it doesn't accept the token");
}
