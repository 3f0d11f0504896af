//! This module is the only way to write to a cluster. A [`Change`] becomes a [`Plan`], the plan passes its guards and is confirmed,
//! and then the [`Executor`] sends it.

mod action;
mod boundary;
mod cordons;
mod cost;
mod count;
mod draft;
mod executor;
mod expect;
mod guards;
mod history;
mod journal;
mod plan;
mod preflight;
mod reason;
mod required;
mod room;
mod step;
mod verdict;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use action::Action;
pub use boundary::{Boundary, ContextProjects, Discovered, Restriction};
pub use cost::Cost;
pub use count::{Amount, Count, Delta};
pub use draft::{Misuse, own_document};
pub use executor::{Executor, Orphan, Phase, Progress, Report, user_and_host};
pub use guards::Policy;
pub use history::{Author, Entry, History, NoUndo, Undoing};
pub use journal::{ChangeId, Journal, JournalError, Outcome, OutcomeKind};
pub use plan::{Confirmed, Plan};
pub use reason::{NotAReason, Reason};
pub use required::{RequiredData, WorkloadAccess, WorkloadNeed};
pub use room::Room;
pub use step::{Edit, Step};
pub use verdict::{Guard, Level, Objections, Risk, Verdict};

use crate::drift::Restore;
use crate::fleet::maintenance::Exclusion;
use crate::fleet::workloads::{Allowance, Name, Strength};
use crate::fleet::{VersionPrefix, catalogue};
use crate::poll::cloud::Wants;

/// Describes what the user wants done to a cluster or pool.
/// The journal stores changes for undo, so the serialised form is part of its format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Resize(Count),
    /// Upgrades to the newest valid version that matches or, with `None`, to the default target.
    Upgrade(Option<VersionPrefix>),
    Set(Vec<Assignment>),
    /// Closes the kubelet read-only port at the level that governs the target.
    ClosePort,
    AddExclusion(Exclusion),
    RemoveExclusion(String),
    /// Adds a pool like the target. Without a count, it gets the target's size.
    CopyPool {
        name: String,
        count: Option<Count>,
        edits: Vec<Assignment>,
    },
    /// Recreates a deleted pool from its API document.
    RestorePool(Value),
    DeletePool,
    /// Sets a pool to respect PodDisruptionBudgets during deletion, and then deletes it.
    RetirePool,
    CancelUpgrade,
    ResumeUpgrade,
    RollBack {
        respect_budgets: bool,
    },
    EndSoak,
    /// Cordons the named nodes, or all of the pool's nodes if the list is empty.
    Cordon(Vec<Name>),
    Uncordon(Vec<Name>),
    /// Undoes a cordon or drain. Unlike `Uncordon`, it skips nodes that no longer exist.
    Release(Vec<Name>),
    Drain(Draining),
    /// Drains the nodes, and deletes their VMs.
    RemoveNodes(Draining),
    /// Deletes the VM of a drained node.
    DeleteVm(Name),
    /// Sets `minAvailable` or `maxUnavailable` on the PodDisruptionBudget named `NAMESPACE/NAME`.
    SetBudget(String, Allowance),
    /// Applies the inverse of a journalled change. This variant is never stored.
    #[serde(skip)]
    Undo {
        undoing: Box<Undoing>,
        inverse: Box<Change>,
    },
}

/// Describes a drain: which nodes to empty, and what to carry over from earlier attempts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Draining {
    /// An empty list means all of the pool's nodes.
    pub nodes: Vec<Name>,
    /// `nodes` is the list that the user reviewed: nodes that have since gone are skipped, and no others are added.
    pub is_pinned: bool,
    /// The nodes that this drain has cordoned, in any attempt.
    #[serde(rename = "ours")]
    pub ours: Vec<Name>,
    pub give_up_seconds: Option<u64>,
    /// The drain is part of a pool replacement, so it empties whichever nodes the pool has when it runs.
    #[serde(rename = "awaits_ready")]
    pub is_migration: bool,
    /// The nodes are deleted afterwards.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_removal: bool,
    /// Each evicted workload's Ready Pod count before the first attempt. The drain waits for these counts to recover.
    #[serde(rename = "strengths")]
    pub strengths: Vec<Strength>,
}

impl Change {
    /// Returns the optional data needed to plan this change.
    pub fn wants(&self) -> Wants {
        let sets = |edits: &[Assignment], paths: &[&str]| {
            let mut settings = edits.iter().filter_map(|edit| catalogue::find(catalogue::POOL, &edit.path));
            settings.any(|setting| paths.contains(&setting.path))
        };
        let usual = Wants { prices: true, ..Wants::default() };
        match self {
            Self::Undo { inverse, .. } => inverse.wants(),
            Self::Set(edits) | Self::CopyPool { edits, .. } => {
                Wants { offers: sets(edits, &[catalogue::MACHINE, catalogue::ZONES]), ..usual }
            }
            _ => usual,
        }
    }

    /// Returns true if the change acts on nodes or PDBs, and so can't be planned without reading the cluster's workloads.
    pub fn is_inside(&self) -> bool {
        match self {
            Self::Undo { inverse, .. } => inverse.is_inside(),
            Self::Cordon(_) | Self::Uncordon(_) | Self::Release(_) | Self::SetBudget(..) => true,
            Self::Drain(_) | Self::RemoveNodes(_) | Self::DeleteVm(_) => true,
            _ => false,
        }
    }
}

/// Holds a `PATH=VALUE` argument as typed. `PATH=null` has no value, and resets the setting to its default.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub path: String,
    pub value: Option<String>,
}

impl From<&Restore> for Change {
    fn from(restore: &Restore) -> Self {
        match restore {
            Restore::PerZone(count) => Self::Resize(Count::PerZone(*count)),
            Restore::Set(values) => {
                Self::Set(values.iter().cloned().map(|(path, value)| Assignment { path, value }).collect())
            }
        }
    }
}

impl Assignment {
    pub fn new(path: &str, value: impl ToString) -> Self {
        Self { path: path.into(), value: Some(value.to_string()) }
    }

    pub fn unset(path: &str) -> Self {
        Self { path: path.into(), value: None }
    }
}

/// Reports that an argument is not of the form `PATH=VALUE`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected PATH=VALUE, such as pids-limit=4096, or PATH=null for the default")]
pub struct NotAnAssignment;

impl FromStr for Assignment {
    type Err = NotAnAssignment;

    fn from_str(text: &str) -> Result<Self, NotAnAssignment> {
        match text.split_once('=').map(|(path, value)| (path.trim(), value.trim())) {
            Some(("", _)) | None => Err(NotAnAssignment),
            Some((path, "null")) => Ok(Self::unset(path)),
            Some((path, value)) => Ok(Self::new(path, value)),
        }
    }
}

impl fmt::Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.path, self.value.as_deref().unwrap_or("null"))
    }
}

#[cfg(test)]
mod tests;
