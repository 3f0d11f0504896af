//! This module describes what must be read, besides the cluster's document, before the guards can check a plan.

/// Lists the data that the guards need for a plan or step. A front end plans once to learn this, reads the data, and plans again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequiredData {
    pub workloads: WorkloadNeed,
    /// The step moves to a new minor, so GKE's insights and the API server's metrics are read.
    pub deprecations: bool,
}

/// Describes how much a step depends on the cluster's nodes, Pods and PodDisruptionBudgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkloadNeed {
    /// The step can't disrupt a Pod.
    #[default]
    None,
    /// The step can evict Pods, or keep them from being rescheduled.
    ToJudge,
    /// The step uses the Kubernetes API, so it can't be planned without the workloads.
    ToPlan,
}

/// Records whether the user lets plans read workloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkloadAccess {
    #[default]
    Allowed,
    /// The config turns workloads off, so they are read only for a change that needs them, such as a drain.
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

    /// Returns the union of both requirements.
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
