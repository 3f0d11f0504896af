//! What a step does to the world. Each service that can be written to has its variants.

use jiff::SignedDuration;
use serde_json::Value;

use crate::fleet::workloads::{Allowance, Name, Strength};
use crate::gcp::{Request, VmDeletion};
use crate::kubernetes::Hands;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Gke(Request),
    DeleteVm(VmDeletion),
    /// One request for each node.
    Cordon {
        nodes: Vec<Name>,
        is_cordoned: bool,
    },
    Drain(DrainOrder),
    SetBudget {
        namespace: Name,
        name: Name,
        allowance: Allowance,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct DrainOrder {
    pub nodes: Vec<Name>,
    /// Those of them that are not cordoned yet.
    pub to_cordon: Vec<Name>,
    pub give_up_after: Option<SignedDuration>,
    /// No further node is begun, and the drain doesn't end, while one of these workloads is weaker.
    pub strengths: Vec<Strength>,
}

/// Where there are many requests, these describe them all, with a capital word for what differs.
impl Action {
    pub fn method(&self) -> &'static str {
        match self {
            Self::Gke(request) => request.method(),
            Self::DeleteVm(_) | Self::Drain(_) => "POST",
            Self::Cordon { .. } | Self::SetBudget { .. } => "PATCH",
        }
    }

    pub fn path(&self) -> String {
        match self {
            Self::Gke(request) => request.path(),
            Self::DeleteVm(deletion) => deletion.path(),
            Self::Cordon { nodes, .. } => {
                Hands::node_path(if let [only] = &nodes[..] { only } else { "NODE" })
            }
            Self::Drain(_) => Hands::eviction_path("NAMESPACE", "POD"),
            Self::SetBudget { namespace, name, .. } => Hands::budget_path(namespace, name),
        }
    }

    pub fn body(&self) -> Value {
        match self {
            Self::Gke(request) => request.body.clone(),
            Self::DeleteVm(deletion) => deletion.body(),
            Self::Cordon { is_cordoned, .. } => Hands::cordon_patch(*is_cordoned),
            Self::Drain(_) => Hands::eviction("POD", "UID"),
            Self::SetBudget { allowance, .. } => Hands::budget_patch(*allowance),
        }
    }
}
