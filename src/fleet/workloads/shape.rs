//! What a Pod's successor would ask of the scheduler. The replicas of a workload share one.

use super::{Amounts, Claim, Labels, Name, Needs, Requirement};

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
    /// Required affinity.
    pub near: Vec<Peers>,
    /// Required anti-affinity.
    pub apart: Vec<Peers>,
    pub spread: Vec<Spread>,
    /// It has an `emptyDir` on disk.
    pub has_local_data: bool,
    pub grace_seconds: u64,
    pub priority: i32,
    /// Its `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// It has a scheduling gate, so the scheduler doesn't try it.
    pub is_gated: bool,
    /// It isn't restarted once it has finished, as with a Job's Pod or a CI runner.
    pub runs_to_completion: bool,
    /// It is annotated `safe-to-evict: "false"`.
    pub is_unsafe_to_evict: bool,
    /// Its rules that can't be judged.
    pub unmodelled: Vec<&'static str>,
}

/// What becomes of a Pod when its node is drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Its controller makes another.
    #[default]
    Replica,
    /// It is lost.
    Bare,
    /// A DaemonSet's, a mirror or a balloon Pod. It stays.
    Daemon,
}

/// All of its requirements must hold. `None` selects nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(pub Option<Vec<Requirement>>);

/// Some Pods, counted for each value of a node label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peers {
    /// `None` for all.
    pub namespaces: Option<Vec<Name>>,
    pub selector: Selector,
    pub topology: String,
}

/// A topology spread that the scheduler enforces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spread {
    pub peers: Peers,
    pub max_skew: u32,
    pub min_domains: usize,
    pub heeds_affinity: bool,
    pub heeds_taints: bool,
}

impl Shape {
    /// Stands among the rules that can't be judged for a request that is no quantity, or an absurd one.
    pub const ODD_REQUEST: &str = "a request that can't be read";

    /// Pods with a negative priority hold spare room, and any ordinary Pod preempts them.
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
