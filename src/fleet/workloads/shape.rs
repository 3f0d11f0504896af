//! This module models the parts of a Pod's spec that matter when it is evicted and rescheduled.

use super::{ClaimRef, Labels, Name, NodeConstraints, Requirement, ResourceList};

/// Describes what a Pod's replacement would require of the scheduler. Identical replicas share one `PodShape`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodShape {
    pub namespace: Name,
    pub role: PodRole,
    pub requests: ResourceList,
    pub labels: Labels,
    pub constraints: NodeConstraints,
    /// Host ports, such as `TCP/443`.
    pub host_ports: Vec<Name>,
    pub claims: Vec<ClaimRef>,
    /// Required Pod affinity.
    pub pod_affinity: Vec<PodMatcher>,
    /// Required Pod anti-affinity.
    pub pod_anti_affinity: Vec<PodMatcher>,
    pub spread: Vec<TopologySpread>,
    /// The Pod has a disk-backed `emptyDir`.
    pub has_local_data: bool,
    pub grace_seconds: u64,
    pub priority: i32,
    /// The Pod's `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// The Pod has a scheduling gate, so the scheduler doesn't try to place it.
    pub is_gated: bool,
    /// The Pod isn't restarted once it has finished, as with a Job's Pod or a CI runner.
    pub runs_to_completion: bool,
    /// The Pod is annotated `safe-to-evict: "false"`.
    pub is_unsafe_to_evict: bool,
    /// Descriptions of the Pod's scheduling constraints that fleetglass can't evaluate.
    pub unmodelled: Vec<&'static str>,
}

/// Says what happens to a Pod when its node is drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodRole {
    /// The Pod's controller creates a replacement.
    #[default]
    Replica,
    /// The Pod has no controller, so it is lost.
    Bare,
    /// A DaemonSet, mirror or balloon Pod, which is not evicted.
    Daemon,
}

/// A label selector matches if all of its requirements do. `None` selects nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub Option<Vec<Requirement>>);

/// Selects the Pods that an affinity term or a topology spread counts, and the node label by which it groups them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodMatcher {
    /// `None` means all namespaces.
    pub namespaces: Option<Vec<Name>>,
    pub selector: Selector,
    pub topology_key: String,
}

/// Mirrors a topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TopologySpread {
    pub matcher: PodMatcher,
    pub max_skew: u32,
    pub min_domains: usize,
    pub honours_affinity: bool,
    pub honours_taints: bool,
}

impl PodShape {
    /// The entry in `unmodelled` for a request that is not a valid quantity, or is absurdly large.
    pub const INVALID_REQUEST: &str = "a request that can't be read";

    /// Returns whether the priority is negative. Such Pods reserve spare capacity, and any ordinary Pod preempts them.
    pub fn is_placeholder(&self) -> bool {
        self.priority < 0
    }
}

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.as_ref().is_some_and(|all| all.iter().all(|one| one.matches(labels)))
    }
}

impl PodMatcher {
    pub fn matches(&self, shape: &PodShape) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(&shape.namespace))
            && self.selector.selects(&shape.labels)
    }
}
