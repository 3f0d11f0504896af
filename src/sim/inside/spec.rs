//! A cluster's `inside`, in the fleet file.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InsideSpec {
    pub access: Access,
    /// It is reached through Connect Gateway, and has no listener of its own.
    pub gateway: bool,
    /// If there are any, the caller has rights only in these, as by a RoleBinding in each.
    pub namespaces: Vec<String>,
    /// It has the add-ons that GKE ships in `kube-system`.
    pub stock: bool,
    pub workloads: Vec<Workload>,
    pub nodes: Vec<Oddity>,
    /// Served as they are, such as webhook configurations and Config Connector's objects.
    pub objects: Vec<Value>,
    /// The labels of `apiserver_requested_deprecated_apis`, one text for each series.
    pub deprecated: Vec<String>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    #[default]
    Open,
    /// As `roles/container.viewer`: no proxy to nodes, and no metrics.
    Viewer,
    Denied,
    /// It never answers, as for a caller outside its authorized networks.
    Private,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workload {
    pub namespace: String,
    pub name: String,
    pub kind: Kind,
    pub replicas: u32,
    /// In millicores.
    pub cpu: u64,
    /// In MiB.
    pub memory: u64,
    /// Selects this pool, and tolerates its taints.
    pub pool: Option<String>,
    pub gvisor: bool,
    /// How many of its Pods crash again and again.
    pub crashing: u32,
    /// Gives it a disruption budget.
    pub min_available: Option<u32>,
    /// That budget's, as a client last left it.
    #[serde(skip)]
    pub budget_spec: Option<serde_json::Value>,
    /// A merge patch for each of its Pods as they are served. It has no say in where they go.
    pub with: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
}

/// One node that is not like the others.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Oddity {
    pub pool: String,
    /// Its place among the pool's VMs.
    pub index: usize,
    pub state: NodeState,
    pub version: Option<String>,
    /// A merge patch for its running kubelet configuration.
    pub kubelet: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeState {
    #[default]
    Ready,
    NotReady,
    Silent,
    Cordoned,
    MemoryPressure,
    Unjoined,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    pub status: u16,
    /// It hits requests whose path and query hold this text.
    #[serde(default)]
    pub on: String,
    pub times: Option<u32>,
    pub retry_after: Option<u32>,
    /// A merge patch for the Status that it answers with.
    pub body: Option<Value>,
}

impl InsideSpec {
    /// Returns it with the add-ons among its workloads, if it is to have them.
    pub fn furnished(mut self) -> Self {
        if std::mem::take(&mut self.stock) {
            self.workloads.extend(
                serde_json::from_str::<Vec<_>>(include_str!("../../../assets/demo/add-ons.json"))
                    .into_iter()
                    .flatten(),
            );
        }
        self
    }
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            namespace: "default".into(),
            name: String::new(),
            kind: Kind::Deployment,
            replicas: 1,
            cpu: 100,
            memory: 128,
            pool: None,
            gvisor: false,
            crashing: 0,
            min_available: None,
            budget_spec: None,
            with: None,
        }
    }
}
