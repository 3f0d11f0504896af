//! A node: what Kubernetes sees of a VM.

use jiff::Timestamp;

use super::{Amounts, Labels, Name};
use crate::fleet::{Machine, Taint, Version};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: Name,
    pub pool: Option<Name>,
    /// From its provider id. On GKE it is the node's name too.
    pub vm: Name,
    pub created: Option<Timestamp>,
    pub kubelet: Option<Version>,
    pub readiness: Readiness,
    /// The conditions that are bad and true, such as `MemoryPressure`.
    pub pressures: Vec<Name>,
    pub cordoned: bool,
    /// The field manager that set `spec.unschedulable`, such as `kubectl`.
    pub cordoned_by: Option<Name>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Amounts,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    NotReady {
        since: Option<Timestamp>,
        why: String,
    },
    /// Its kubelet has fallen silent. Its Pods still read as running.
    Silent {
        since: Option<Timestamp>,
    },
}

impl Node {
    pub const POOL_LABEL: &str = "cloud.google.com/gke-nodepool";
    pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

    pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
    pub const MACHINE_LABEL: &str = "node.kubernetes.io/instance-type";

    /// Whether an agent removes the taint once a new node is set up. The autoscaler ignores these too.
    pub fn is_startup_taint(taint: &Taint) -> bool {
        let kind = taint.key.split_once(".cluster-autoscaler.kubernetes.io/").map(|(kind, _)| kind);
        matches!(kind, Some("startup-taint" | "ignore-taint" | "status-taint"))
            || taint.key == "node.cilium.io/agent-not-ready"
    }

    pub fn machine(&self) -> Option<Machine<'_>> {
        self.labels.get(Self::MACHINE_LABEL).map(Machine)
    }

    /// Whether it is so new that it isn't expected to be Ready yet. A kubelet that has fallen silent is never excused.
    pub fn is_starting(&self, now: Timestamp) -> bool {
        const TO_START: jiff::SignedDuration = jiff::SignedDuration::from_mins(3);
        matches!(self.readiness, Readiness::NotReady { .. })
            && self.created.is_some_and(|created| now.duration_since(created) < TO_START)
    }

    /// A condition that isn't known to be a fault is not taken for one.
    pub fn is_pressure(condition: &str) -> bool {
        const FAULTS: [&str; 10] = [
            "MemoryPressure",
            "DiskPressure",
            "PIDPressure",
            "NetworkUnavailable",
            "KernelDeadlock",
            "ReadonlyFilesystem",
            "FrequentKubeletRestart",
            "FrequentContainerdRestart",
            "FrequentDockerRestart",
            "FrequentUnregisterNetDevice",
        ];
        FAULTS.contains(&condition)
    }

    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    /// The autoscaler is removing it, or has suspended it as a standby.
    pub fn is_leaving(&self) -> bool {
        const MARKS: [&str; 2] =
            ["ToBeDeletedByClusterAutoscaler", "buffer.gke.io/standby-capacity-node-suspended"];
        self.taints.iter().any(|taint| MARKS.contains(&taint.key.as_str()))
    }

    pub fn zone(&self) -> Option<&str> {
        self.labels.get(Self::ZONE_LABEL)
    }

    /// Those that come from its pool, and not from its state of the moment.
    pub fn lasting_taints(&self) -> impl Iterator<Item = &Taint> {
        let is_passing = |key: &str| {
            (key.starts_with("node.kubernetes.io/") && key != "node.kubernetes.io/os")
                || key.ends_with("ClusterAutoscaler")
                || key == "cloud.google.com/not-target-gke-version"
        };
        self.taints.iter().filter(move |taint| !is_passing(&taint.key) && !Self::is_startup_taint(taint))
    }

    /// As kubectl's STATUS column has it, with any pressure.
    pub fn conditions(&self) -> Vec<&str> {
        let ready = if self.is_ready() { "Ready" } else { "NotReady" };
        let pressures = self.pressures.iter().map(|name| &**name);
        [ready].into_iter().chain(self.cordoned.then_some("SchedulingDisabled")).chain(pressures).collect()
    }
}
