//! This module starts the test control plane, and builds objects to put in it.

use base64::Engine;
use serde_json::{Value, json};

use super::api::{ALL_PODS, Api, NODES};
use crate::harness::{Home, Output, Sim, eventually};

pub const VERSION: &str = "1.35.8-gke.1225000";
pub const POOL: &str = "cloud.google.com/gke-nodepool";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
pub const SANDBOX: &str = "sandbox.gke.io/runtime";

/// A `ControlPlane` is a real Kubernetes control plane on loopback, which runs until it is dropped.
pub struct ControlPlane {
    home: Home,
}

impl ControlPlane {
    pub fn start() -> Self {
        let bed = Self {
            home: Home::new().with("PATH", std::env::var_os("PATH").unwrap()).with("NO_PROXY", "127.0.0.1"),
        };
        bed.script("up").exits(0);
        bed
    }

    fn script(&self, name: &str) -> Output {
        Output::from_command(
            self.home
                .program("bash")
                .arg(format!("{}/tests/kubebed/{name}", env!("CARGO_MANIFEST_DIR")))
                .arg("bed"),
        )
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.path().join("bed").join(name)).unwrap()
    }

    pub fn api(&self) -> Api {
        Api::new(self.file("url").trim(), &self.file("ca.crt"))
    }

    pub fn kubectl(&self, arguments: &str) -> Output {
        Output::from_command(
            self.home
                .program("kubectl")
                .args(["--kubeconfig", "bed/kubeconfig"])
                .args(shlex::split(arguments).unwrap()),
        )
        .exits(0)
    }

    pub fn create(&self, objects: &[Value]) {
        self.home
            .write("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
        self.kubectl("create --validate=false -f objects.json");
    }

    pub fn list(&self, what: &str) -> Vec<Value> {
        self.kubectl(&format!("get {what} -A -o json")).json()["items"].as_array().unwrap().clone()
    }

    pub fn set_status(&self, what: &str, status: Value) {
        self.kubectl(&format!(
            "patch {what} --subresource=status --type=merge -p '{}'",
            json!({"status": status})
        ));
    }

    pub fn wait_for_all(&self, path: &str, holds: impl Fn(&Value) -> bool) {
        let api = self.api();
        eventually(|| format!("{:#?}", api.list(path)), || api.list(path).iter().all(&holds));
    }

    /// Starts a simulated GKE whose cluster `c` is this control plane.
    pub fn gke(&self, pools: Value) -> Sim {
        let with = json!({
            "endpoint": self.file("url").trim().trim_start_matches("https://"),
            "masterAuth": {"clusterCaCertificate": base64::engine::general_purpose::STANDARD.encode(self.file("ca.crt"))},
        });
        let cluster = json!({"name": "c", "location": "us-east1", "version": VERSION, "pools": pools, "with": with, "inside": null});
        Sim::start(&json!({"speed": 100, "projects": [{"id": "p", "clusters": [cluster]}]}))
    }

    /// Makes a node of each VM, and returns their names.
    pub fn join(&self, pool: &str, vms: &[Value]) -> Vec<String> {
        let taints = Vec::from_iter(
            (pool == "db").then(|| json!({"key": "team", "value": "db", "effect": "NoSchedule"})),
        );
        let node = |vm| node(pool, vm, json!({"spec": {"taints": taints}}));
        self.create(&vms.iter().map(node).collect::<Vec<_>>());
        self.wait_for_all(NODES, |node| !node["spec"]["taints"].to_string().contains("not-ready"));
        vms.iter().map(|vm| vm["name"].as_str().unwrap().into()).collect()
    }

    /// Waits for the scheduler's verdict on every Pod, and starts those that got a node.
    pub fn schedule_and_start_pods(&self, pods: usize) {
        let api = self.api();
        eventually(|| format!("{pods} Pods"), || api.list(ALL_PODS).len() == pods);
        self.wait_for_all(ALL_PODS, |pod| {
            pod["spec"]["nodeName"].is_string() || pod["status"]["conditions"].is_array()
        });
        for pod in api
            .list(ALL_PODS)
            .iter()
            .filter(|pod| pod["spec"]["nodeName"].is_string() && pod["status"]["phase"] == "Pending")
        {
            assert!(api.start(pod).is_object(), "{} is gone", name(pod));
        }
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        self.script("down");
    }
}

pub fn container(name: &str, requests: Value) -> Value {
    json!({"name": name, "image": "none", "resources": {"requests": requests}})
}

pub fn pod(name: &str, patch: Value) -> Value {
    let mut spec = json!({"containers": [container("main", json!({"cpu": "100m"}))]});
    json_patch::merge(&mut spec, &patch);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

pub fn object(api: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    json_patch::merge(&mut rest, &json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}}));
    rest
}

/// Returns the Node object for a row of `get nodes`.
pub fn node(pool: &str, vm: &Value, patch: Value) -> Value {
    let capacity = json!({"cpu": "3920m", "memory": "13591676Ki", "pods": "110"});
    let mut node = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": vm["name"], "labels": {POOL: pool, ZONE: vm["zone"], HOST: vm["name"], "kubernetes.io/os": "linux", "beta.kubernetes.io/os": "linux"}},
        "status": {"capacity": capacity, "allocatable": capacity, "nodeInfo": {"kubeletVersion": format!("v{VERSION}")}, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    json_patch::merge(&mut node, &patch);
    node
}

/// Returns each of GKE's Deployments: its name, its replicas and its Pods' spec.
pub fn add_ons() -> Vec<(String, u64, Value)> {
    let all: Vec<Value> = serde_json::from_str(include_str!("../../../assets/demo/add-ons.json")).unwrap();
    let deployment = |one: &Value| {
        let mut spec = one["with"]["spec"].clone();
        spec["containers"] = json!([container(
            "main",
            json!({"cpu": format!("{}m", one["cpu"]), "memory": format!("{}Mi", one["memory"])})
        )]);
        (one["name"].as_str().unwrap().replace('.', "-"), one["replicas"].as_u64().unwrap(), spec)
    };
    all.iter().filter(|one| one["kind"].is_null()).map(deployment).collect()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// Returns a home whose token may do anything in the control plane.
pub fn admin(sim: &Sim) -> Home {
    Home::at(sim).with("CLOUDSDK_AUTH_ACCESS_TOKEN", "placeholder-token")
}

/// Returns the VMs of a pool of `c`, or none if the pool doesn't exist.
pub fn vms(home: &Home, pool: &str) -> Vec<Value> {
    let output = home.run(&format!("get nodes p/us-east1/c/{pool} -o json"));
    if output.code == 0 { output.rows() } else { Vec::new() }
}

/// Returns a volume that only the nodes of one zone can use, and its claim.
pub fn zonal_volume(name: &str, zone: &str) -> [Value; 2] {
    let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let volume = json!({"accessModes": modes, "capacity": size, "local": {"path": "/d"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": name});
    [
        object("v1", "PersistentVolume", name, json!({"spec": volume})),
        object("v1", "PersistentVolumeClaim", name, json!({"spec": claim})),
    ]
}

/// Returns two RuntimeClasses: `heavy` has an overhead, and `gvisor` is as on GKE.
pub fn runtime_classes() -> [Value; 2] {
    let sandboxed =
        json!({"nodeSelector": {SANDBOX: "gvisor"}, "tolerations": [{"key": SANDBOX, "value": "gvisor"}]});
    let class = |name, rest| object("node.k8s.io/v1", "RuntimeClass", name, rest);
    [
        class(
            "heavy",
            json!({"handler": "heavy", "overhead": {"podFixed": {"cpu": "130m", "memory": "64Mi"}}}),
        ),
        class("gvisor", json!({"handler": "gvisor", "scheduling": sandboxed})),
    ]
}
