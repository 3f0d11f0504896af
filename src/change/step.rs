//! One action of a plan, with everything needed to judge, show, verify and undo it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::expect::Expect;
use super::{Action, Change, RequiredData};
use crate::fleet::cloud::Footprint;
use crate::fleet::workloads::{Impact, Name, Sizing};
use crate::fleet::{Cluster, ClusterView, OperationId, Pool, PoolId, ResourceId, Version};

#[derive(Clone, Debug)]
pub struct Step {
    /// Plans to exactly this step, with nothing left to choose.
    pub(super) change: Change,
    pub title: String,
    pub edits: Vec<Edit>,
    /// What else the operator should know.
    pub remarks: Vec<String>,
    pub action: Action,
    /// Only where gcloud would do exactly the same.
    pub gcloud: Option<String>,
    /// Where the workloads were read, and it takes nodes away.
    pub impact: Option<Arc<Impact>>,
    /// Where they were read, for a resize.
    pub sizing: Option<Sizing>,
    /// Nothing where the quotas were not read.
    pub footprint: Footprint,
    pub required: RequiredData,
    pub(super) effect: Effect,
    /// What the step relies on. If a fresh read gives anything else, it is not sent.
    pub(super) basis: Vec<(&'static str, Value)>,
    /// The cluster as it will be.
    pub(super) after: Arc<Cluster>,
    pub(super) expect: Vec<Expect>,
    pub(super) undo: Undo,
}

impl Step {
    pub fn change(&self) -> &Change {
        &self.change
    }

    pub fn basis(&self) -> &[(&'static str, Value)] {
        &self.basis
    }

    pub fn replaces_nodes(&self) -> bool {
        self.effect.replaces_nodes(&self.after)
    }

    /// What puts its resource back, if anything can.
    pub fn inverse(&self) -> Option<&Change> {
        match &self.undo {
            Undo::By { change, .. } => Some(change),
            Undo::Impossible(_) => None,
        }
    }

    /// The pool that it adds or changes, as it is and as it will be.
    pub(super) fn pools<'a>(&'a self, target: &ResourceId, before: &'a Cluster) -> [Option<&'a Pool>; 2] {
        let name = match &self.effect {
            Effect::AddPool(id) => Some(&id.name),
            _ => target.pool.as_ref(),
        };
        [before, &self.after].map(|cluster| cluster.pool(name?).map(|pool| &**pool))
    }

    /// The view as the step will leave it.
    pub(super) fn leave(&self, view: &ClusterView) -> ClusterView {
        let after = view.with_cluster(self.after.clone());
        match (&self.effect, view.workloads()) {
            (Effect::Drain(nodes), Some(workloads)) => after.with_workloads(workloads.after_draining(nodes)),
            _ => after,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// The API path.
    pub field: String,
    pub label: String,
    pub before: String,
    pub after: String,
}

impl Edit {
    pub(super) fn new(field: &str, label: &str, before: impl ToString, after: impl ToString) -> Self {
        let shown = |text: String| if text.is_empty() { "unset".into() } else { text };
        Self {
            field: field.into(),
            label: label.into(),
            before: shown(before.to_string()),
            after: shown(after.to_string()),
        }
    }
}

/// What kind of thing a step does, which is what the guards go by.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Effect {
    InPlace,
    Resize {
        total: u32,
    },
    Limits,
    /// Adds zones to the pool, or takes some away.
    Zones,
    Management,
    PoolVersion(Version),
    ControlPlaneVersion(Version),
    /// Replaces the target's nodes, by the pool's own strategy or else by surge.
    Recreate {
        own_strategy: bool,
    },
    RollBack,
    AddPool(PoolId),
    DeletePool,
    Cancel(OperationId),
    EndSoak,
    /// Or an uncordon.
    Cordon,
    Drain(Vec<Name>),
    /// Changes a disruption budget's rule. It may loosen one whose Pods can't be counted.
    Budget {
        may_loosen: bool,
    },
    /// It leaves the pool with so many nodes.
    DeleteVm {
        total: u32,
    },
}

impl Effect {
    pub(super) fn replaces_nodes(&self, cluster: &Cluster) -> bool {
        match self {
            Self::PoolVersion(_) | Self::Recreate { .. } | Self::RollBack => true,
            Self::ControlPlaneVersion(_) => cluster.is_autopilot(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Undo {
    By {
        resource: ResourceId,
        change: Change,
    },
    /// With the reason.
    Impossible(String),
}
