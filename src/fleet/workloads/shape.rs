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
    /// A DaemonSet's or a mirror Pod. It stays.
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
