//! What must be read, besides a cluster's document, before a plan can be judged.

/// The data that a plan, or one of its steps, is judged on. A front end plans once to learn this,
/// reads it, and plans again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequiredData {
    pub workloads: WorkloadNeed,
    /// The step moves to a new minor, so GKE's insights and the API server's metrics are read.
    pub deprecations: bool,
}

/// How much a step depends on the cluster's nodes, Pods and PodDisruptionBudgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadNeed {
    /// The step can't hurt a Pod.
    #[default]
    None,
    /// The step can evict Pods, or keep them from returning.
    ToJudge,
    /// The step is made through the Kubernetes API, so it can't be planned without them.
    ToPlan,
}

/// Whether the user lets plans read workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkloadAccess {
    #[default]
    Allowed,
    /// The config turns them off, so only a change such as a drain reads them.
    OffByDefault,
    /// `--no-workloads` was given, or the fleet is a saved one.
    Forbidden,
}

impl WorkloadAccess {
    pub fn allows(self, need: WorkloadNeed) -> bool {
        match need {
            WorkloadNeed::None => false,
            WorkloadNeed::ToJudge => self == Self::Allowed,
            WorkloadNeed::ToPlan => self != Self::Forbidden,
        }
    }
}

impl RequiredData {
    pub fn workloads(workloads: WorkloadNeed) -> Self {
        Self { workloads, deprecations: false }
    }

    pub fn needs_workloads(self) -> bool {
        self.workloads != WorkloadNeed::None
    }

    /// Returns all that either of the two requires.
    pub fn and(self, other: Self) -> Self {
        Self {
            workloads: self.workloads.max(other.workloads),
            deprecations: self.deprecations || other.deprecations,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self.and(other) == self
    }
}
