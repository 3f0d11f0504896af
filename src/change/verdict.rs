//! The guards by name, and what one says about a plan.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Can't be overridden.
    Block,
    /// Needs the resource's name typed, or `--accept`.
    Risk,
    Note,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::EnumMessage,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    /// Read-only mode, or a saved fleet.
    ReadOnly,
    /// Any pool change on Autopilot, and the Config Connector add-on there.
    Autopilot,
    /// A conflicting operation is pending or running, or the operations can't be read.
    Busy,
    /// The read just before sending differs, in what the plan relied on, from what was confirmed.
    Changed,
    /// Not offered; nodes newer than the control plane or over two minors behind; a control plane skipping or dropping a minor.
    Version,
    /// A cluster with sandbox pools would have no node outside the sandbox.
    LastSystemPool,
    /// Out of range, immutable, or otherwise certain to be refused.
    Invalid,
    /// A manual resize of an autoscaled pool.
    Autoscaled,
    /// To zero, by over half, or a deletion.
    BigShrink,
    /// Nodes would be left running, but none that is known to take system Pods such as DNS.
    SystemPods,
    /// A new `NoExecute` taint, which evicts Pods at once.
    EvictsPods,
    /// Max unavailable is, or may be, at or above the pool's size.
    AllUnavailable,
    /// Over double and by over 20 nodes (both configurable), or more than the Pod range can hold.
    BigGrowth,
    /// The change is about size, and the live size could not be read.
    SizeUnknown,
    /// An older version.
    Downgrade,
    /// A maintenance exclusion that covers this kind of change is in force. GKE would ignore it.
    Exclusion,
    /// Terraform or Config Connector owns the field, by `--against` or else by the cluster's labels; the next apply could replace the cluster; or a baseline would be broken.
    Owned,
    /// The config marks the cluster as protected.
    Protected,
    /// How many nodes are recreated, and how many at a time.
    RecreatesNodes,
    /// Disruptive work outside the maintenance window.
    OutsideWindow,
    /// The API server of a zonal cluster will be away.
    ZonalControlPlane,
}

impl Guard {
    /// The risks that only a person is asked about. Scripts rely on `--yes` alone making these changes.
    pub const ACCEPTED_BY_YES: [Self; 2] = [Self::EvictsPods, Self::AllUnavailable];

    pub fn level(self) -> Level {
        use Guard::*;
        match self {
            ReadOnly | Autopilot | Busy | Changed | Version | LastSystemPool | Invalid => Level::Block,
            Autoscaled | BigShrink | SystemPods | EvictsPods | AllUnavailable | BigGrowth | SizeUnknown
            | Downgrade | Exclusion | Owned | Protected => Level::Risk,
            RecreatesNodes | OutsideWindow | ZonalControlPlane => Level::Note,
        }
    }

    pub fn says(self, reason: impl Into<String>, remedy: impl Into<String>) -> Verdict {
        Verdict { guard: self, level: self.level(), reason: reason.into(), remedy: remedy.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub guard: Guard,
    pub level: Level,
    pub reason: String,
    /// What to do instead.
    pub remedy: String,
}

impl Verdict {
    pub fn sentences(&self) -> String {
        format!("{} {}", self.reason, self.remedy).trim_end().to_owned()
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.level, self.guard, self.sentences())
    }
}
