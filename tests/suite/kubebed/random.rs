//! This module generates a random cluster, with every kind of scheduling rule that preflight claims to follow.

use fastrand::Rng;
use serde_json::{Value, json};

use super::control_plane::{HOST, POOL, SANDBOX, ZONE, add_ons, container, name, node, pod};

pub const ZONES: [&str; 3] = ["us-east1-b", "us-east1-c", "us-east1-d"];
/// This is the name of a PriorityClass whose value is -10.
pub const PLACEHOLDER: &str = "placeholder";
const GPU: &str = "nvidia.com/gpu";

/// A `Pool` describes the nodes of one randomly generated node pool.
pub struct Pool {
    pub name: &'static str,
    pub per_zone: usize,
    millicores: usize,
    slots: usize,
    gpus: usize,
    /// The pool's nodes have this key and value both as a taint and as a label.
    reserved_by: Option<(&'static str, &'static str)>,
}

/// A `Cluster` holds random pools, and generates nodes and Pods for them.
pub struct Cluster {
    random: Rng,
    zones: usize,
    /// The label `tier` was put on the nodes by hand, and is not their pool's.
    is_labelled_by_hand: bool,
    /// The first is `web`, which is changed.
    pub pools: Vec<Pool>,
}

impl Pool {
    fn machine(&self) -> String {
        format!("e2-standard-{}", self.millicores.div_ceil(1000))
    }
}

fn replicas(app: &str, count: usize, spec: &Value, owner: &Value) -> Vec<Value> {
    let replica = |number| {
        let mut pod = pod(&format!("{app}-{number}"), spec.clone());
        pod["metadata"]["labels"] = json!({"app": app});
        pod["metadata"]["ownerReferences"] = json!([owner]);
        // With no kubelet, a Pod that is preempted goes only if it has no grace.
        pod["spec"]["terminationGracePeriodSeconds"] = json!(0);
        pod
    };
    (0..count).map(replica).collect()
}

impl Cluster {
    pub fn new(mut random: Rng, web_may_have_gpus: bool) -> Self {
        let zones = random.usize(1..=3);
        let mut pools = Vec::new();
        for (name, odds, sizes, reserved_by) in [
            ("web", 1.0, 2..=8 - zones * 4 / 3, None),
            ("rest", 0.6, 1..=2, None),
            ("db", 0.3, 1..=1, Some(("team", "db"))),
            ("boxed", 0.2, 1..=1, Some((SANDBOX, "gvisor"))),
        ] {
            let pool = Pool {
                name,
                per_zone: random.usize(sizes),
                millicores: random.choice([1930, 3920, 3920, 7910]).unwrap(),
                slots: random.choice([8, 12, 110, 110]).unwrap(),
                gpus: random.choice([0, 0, if name != "web" || web_may_have_gpus { 2 } else { 0 }]).unwrap(),
                reserved_by,
            };
            pools.extend((random.f32() < odds).then_some(pool));
        }
        Self { is_labelled_by_hand: random.f32() < 0.3, random, zones, pools }
    }

    fn chance(&mut self, odds: f32) -> bool {
        self.random.f32() < odds
    }

    fn one_of<T, const N: usize>(&mut self, all: [T; N]) -> T {
        self.random.choice(all).unwrap()
    }

    /// Returns the pools as the simulator's fleet file describes them.
    pub fn pool_specs(&self) -> Value {
        let spec = |pool: &Pool| {
            let labels = (!self.is_labelled_by_hand).then(|| json!({"tier": pool.name}));
            let with = json!({"config": {"labels": labels}, "maxPodsConstraint": {"maxPodsPerNode": pool.slots.to_string()}});
            json!({"name": pool.name, "machine": pool.machine(), "nodes": vec![pool.per_zone; self.zones], "with": with})
        };
        self.pools.iter().map(spec).collect()
    }

    pub fn node(&mut self, pool: usize, vm: &Value) -> Value {
        let is_cordoned = self.chance(0.04);
        let Pool { name, millicores, slots, gpus, reserved_by, .. } = self.pools[pool];
        let capacity = json!({"cpu": format!("{millicores}m"), "memory": format!("{}Mi", millicores * 3), "pods": slots.to_string(), GPU: gpus.to_string()});
        let taints = Vec::from_iter(
            reserved_by.map(|(key, value)| json!({"key": key, "value": value, "effect": "NoSchedule"})),
        );
        let machine = self.pools[pool].machine();
        let labels = Value::from_iter(
            reserved_by.into_iter().chain([("tier", name), ("node.kubernetes.io/instance-type", &machine)]),
        );
        let patch = json!({
            "metadata": {"labels": labels}, "spec": {"taints": taints, "unschedulable": is_cordoned},
            "status": {"capacity": capacity, "allocatable": capacity},
        });
        node(name, vm, patch)
    }

    /// Returns the node that a copy of `web` has in place of one of its own.
    pub fn replacement_of(&self, old: &Value) -> Value {
        let (mut new, own) = (old.clone(), format!("{}-2", name(old)));
        let labels = json!({POOL: "web-2", HOST: own, "tier": (!self.is_labelled_by_hand).then_some("web")});
        json_patch::merge(
            &mut new,
            &json!({"metadata": {"name": own, "labels": labels}, "spec": {"unschedulable": false}}),
        );
        new
    }

    /// Returns a mirror Pod, which uses capacity and is never evicted.
    pub fn daemon(node: &str) -> Value {
        let mut daemon = pod(
            &format!("proxy-{node}"),
            json!({"nodeName": node, "priorityClassName": "system-node-critical"}),
        );
        daemon["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "1"});
        daemon
    }

    /// Returns the Pods by falling priority: GKE's add-ons in half of the clusters, the user's own, and placeholders in a third.
    pub fn pods(&mut self, owner: &Value) -> [Vec<Value>; 3] {
        let stock = if self.chance(0.5) { add_ons() } else { Vec::new() };
        let stock =
            stock.iter().flat_map(|(app, count, spec)| replicas(app, *count as usize, spec, owner)).collect();
        let spare = json!({"priorityClassName": PLACEHOLDER, "containers": [container("main", json!({"cpu": "900m"}))]});
        let spares = self.one_of([0, 0, 0, 0, 3, 6]);
        [stock, self.own_pods(owner), replicas("spare", spares, &spare, owner)]
    }

    /// Returns large Pods that a scheduling gate holds back, in a third of the clusters.
    pub fn queued(&mut self, owner: &Value) -> Vec<Value> {
        let spec = json!({"schedulingGates": [{"name": "example.com/queue"}], "containers": [container("main", json!({"cpu": "1200m"}))]});
        replicas("queued", self.one_of([0, 0, 4]), &spec, owner)
    }

    /// Returns Pods that together request between a tenth and two thirds of the cluster's CPU.
    fn own_pods(&mut self, owner: &Value) -> Vec<Value> {
        let all: usize = self.pools.iter().map(|pool| pool.per_zone * self.zones * pool.millicores).sum();
        let (mut left, mut pods) = (all * self.random.usize(10..66) / 100, Vec::new());
        for app in 0..12 {
            let (count, millicores) =
                (self.random.usize(1..=6), self.one_of([100, 250, 400, 600, 900, 1400]));
            pods.extend(replicas(&format!("app{app}"), count, &self.spec(app, millicores), owner));
            left = left.saturating_sub(count * millicores);
            if left == 0 {
                break;
            }
        }
        pods
    }

    fn spec(&mut self, app: usize, millicores: usize) -> Value {
        let mut spec = self.requests(millicores);
        json_patch::merge(&mut spec, &self.rule_about_nodes());
        for _ in 0..self.one_of([0, 0, 0, 1, 1, 2]) {
            json_patch::merge(&mut spec, &self.rule_about_pods(app));
        }
        spec
    }

    fn requests(&mut self, millicores: usize) -> Value {
        let memory = format!("{}Mi", millicores * self.one_of([1, 2, 3, 6]));
        let mut main = container("main", json!({"cpu": format!("{millicores}m"), "memory": memory}));
        if self.chance(0.08) {
            main["resources"]["limits"] = json!({GPU: "1"});
        }
        if self.chance(0.05) {
            main["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        }
        let mut sidecar = container("sidecar", json!({"cpu": "150m", "memory": "200Mi"}));
        sidecar["restartPolicy"] = json!("Always");
        let mut first = vec![sidecar, container("setup", json!({"cpu": format!("{}m", millicores * 3 / 2)}))];
        first.retain(|_| self.chance(0.2));
        self.random.shuffle(&mut first);
        json!({"containers": [main], "initContainers": first, "runtimeClassName": self.chance(0.15).then_some("heavy")})
    }

    fn rule_about_nodes(&mut self) -> Value {
        let zone = ZONES[self.random.usize(..self.zones)];
        let affinity = |key: &str, operator: &str, value: &str| {
            let terms =
                json!([{"matchExpressions": [{"key": key, "operator": operator, "values": [value]}]}]);
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
        };
        match self.random.usize(..20) {
            7 => json!({"nodeSelector": {"tier": "web"}}),
            0 => json!({"nodeSelector": {POOL: "web"}}),
            1 => affinity("tier", "NotIn", "rest"),
            2 => affinity(ZONE, "In", zone),
            3 => json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": zone}}]}),
            4 | 5 => json!({"tolerations": [{"key": "team", "operator": "Exists"}]}),
            6 => json!({"runtimeClassName": "gvisor"}),
            _ => json!({}),
        }
    }

    fn rule_about_pods(&mut self, app: usize) -> Value {
        let of = |app: usize| json!({"matchLabels": {"app": format!("app{app}")}});
        let (topology, any) = (self.one_of([HOST, ZONE]), self.random.usize(..=app));
        let required = |kind: &str, app, topology: &str| {
            let terms = json!([{"labelSelector": of(app), "topologyKey": topology}]);
            json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
        };
        match self.random.usize(..6) {
            0 => required("podAntiAffinity", app, HOST),
            1 => required("podAntiAffinity", any, topology),
            2 => required("podAffinity", any, topology),
            _ => json!({"topologySpreadConstraints": [{
                "labelSelector": of(app), "topologyKey": topology, "whenUnsatisfiable": "DoNotSchedule",
                "maxSkew": self.one_of([1, 1, 2]), "minDomains": self.one_of([None, None, None, Some(3)]),
                "nodeAffinityPolicy": self.one_of(["Honor", "Honor", "Ignore"]),
            }]}),
        }
    }
}
