//! A Pod, and what is said about it.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Amounts, Name, Needs, Node, Role, Shape};

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub namespace: Name,
    pub name: Name,
    pub node: Option<Name>,
    pub phase: Phase,
    /// What kubectl would show in place of the phase, such as `Unschedulable` or `CrashLoopBackOff`.
    pub reason: Option<Name>,
    pub owner: Option<Owner>,
    pub created: Option<Timestamp>,
    pub is_ready: bool,
    pub restarts: u32,
    pub is_terminating: bool,
    pub shape: Arc<Shape>,
    /// Only while it waits for a node.
    pub unplaced: Option<Box<Unplaced>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    Unknown,
}

/// The workload that a Pod belongs to. For a Deployment's Pod that is the Deployment, not its ReplicaSet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Owner {
    pub kind: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unplaced {
    pub needs: Needs,
    pub claims: Vec<Claim>,
    /// `None` if it is gated, or has not had its turn.
    pub refusal: Option<Refusal>,
    pub scheduler_says: Option<String>,
}

/// Why the scheduler found no node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// Some nodes, at least, were too full.
    Room,
    /// A volume claim is missing, going or unbound, so no node was looked at.
    Claim,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub namespace: Name,
    pub name: Name,
}

/// Its text is anyone's who can write to the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: Name,
    pub namespace: Name,
    pub name: Name,
    pub reason: Name,
    pub message: String,
    pub is_warning: bool,
    pub count: u32,
    pub at: Option<Timestamp>,
}

impl Pod {
    /// A finished Pod holds nothing. A terminating one still does.
    pub fn holds_room(&self) -> bool {
        !matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn workload_name(&self) -> &str {
        self.owner.as_ref().map_or(&self.name, |owner| &owner.name)
    }

    /// Such as `shop/Deployment/cart`, or `shop/Pod/debug` for one without a controller.
    pub fn workload_id(&self) -> String {
        let kind = self.owner.as_ref().map_or("Pod", |owner| &owner.kind);
        format!("{}/{kind}/{}", self.namespace, self.workload_name())
    }

    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// As the scheduler counts them.
    pub fn requests(&self) -> &Amounts {
        &self.shape.requests
    }

    pub fn is_daemon(&self) -> bool {
        self.shape.role == Role::Daemon
    }

    /// Whether a drain of its node would have to evict it.
    pub fn is_evictable(&self) -> bool {
        self.holds_room() && !self.is_daemon() && !self.is_terminating
    }

    /// Whether its node is not drained while it is there. An evicted Pod never ends where the kubelet is dead.
    pub fn lingers_on(&self, node: &Node) -> bool {
        self.holds_room() && !self.is_daemon() && (!self.is_terminating || node.is_ready())
    }

    /// Its controller keeps a number of such Pods running, as a Job's doesn't, and they are there to serve.
    pub fn is_long_running(&self) -> bool {
        self.shape.role == Role::Replica && !self.shape.runs_to_completion && !self.shape.is_placeholder()
    }

    pub fn is_in_trouble(&self) -> bool {
        self.phase != Phase::Succeeded && (self.phase != Phase::Running || !self.is_ready)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Event {
    pub const AUTOSCALER_REASONS: [&str; 2] = ["NotTriggerScaleUp", "TriggeredScaleUp"];

    pub fn is_about(&self, pod: &Pod) -> bool {
        self.name == pod.name && self.namespace == pod.namespace && &*self.kind == "Pod"
    }

    pub fn is_autoscalers(&self) -> bool {
        Self::AUTOSCALER_REASONS.contains(&&*self.reason) || &*self.reason == "FailedScaleUp"
    }
}
