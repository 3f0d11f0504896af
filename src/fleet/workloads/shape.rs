//! This module models the parts of a Pod's spec that matter when it is evicted and rescheduled.

use super::{Amounts, Claim, Labels, Name, Needs, Requirement};

/// Describes what a Pod's replacement would require of the scheduler. Identical replicas share one `PodShape`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub namespace: Name,
    pub role: Role,
    pub requests: Amounts,
    pub labels: Labels,
    pub needs: Needs,
    /// Host ports, such as `TCP/443`.
    pub ports: Vec<Name>,
    pub claims: Vec<Claim>,
    /// Required Pod affinity.
    pub near: Vec<Peers>,
    /// Required Pod anti-affinity.
    pub apart: Vec<Peers>,
    pub spread: Vec<Spread>,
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
pub enum Role {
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
pub struct Peers {
    /// `None` means all namespaces.
    pub namespaces: Option<Vec<Name>>,
    pub selector: Selector,
    pub topology: String,
}

/// Mirrors a topology spread constraint with `whenUnsatisfiable: DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spread {
    pub peers: Peers,
    pub max_skew: u32,
    pub min_domains: usize,
    pub heeds_affinity: bool,
    pub heeds_taints: bool,
}

impl Shape {
    /// The entry in `unmodelled` for a request that is not a valid quantity, or is absurdly large.
    pub const ODD_REQUEST: &str = "a request that can't be read";

    /// Returns whether the priority is negative. Such Pods reserve spare capacity, and any ordinary Pod preempts them.
    pub fn is_placeholder(&self) -> bool {
        self.priority < 0
    }
}

impl Selector {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.as_ref().is_some_and(|all| all.iter().all(|one| one.holds(labels)))
    }
}

impl Peers {
    pub fn include(&self, shape: &Shape) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.contains(&shape.namespace))
            && self.selector.selects(&shape.labels)
    }
}
