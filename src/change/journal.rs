//! The journal as it is stored: one JSON line for each event. docs/formats.md describes it.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expect::Expect;
use super::step::Undo;
use super::{Edit, Guard, History, Reason};
use crate::depot::{Depot, Lock};
use crate::files::Format;
use crate::fleet::workloads::Name;
use crate::fleet::{Cause, ClusterId, OperationId, OperationKind, ResourceId};

pub(super) const FORMAT: Format = Format { key: "version", migrations: &[] };

/// Names one confirmed plan. Its steps share it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ChangeId(String);

impl std::fmt::Display for ChangeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl ChangeId {
    pub fn random() -> Self {
        Self(format!("{:08x}", fastrand::u32(..)))
    }

    pub fn file_name(&self) -> String {
        crate::text::file_name(&self.0)
    }

    /// Returns the command that undoes this change, in backticks.
    pub fn undo_command(&self) -> String {
        format!("`{}`", crate::text::command_line(["fleetglass", "undo", &self.0]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Line {
    pub version: u32,
    pub id: ChangeId,
    /// Counted from 1.
    pub step: usize,
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(super) enum Event {
    /// On disk before the request leaves.
    Intent(Box<Intent>),
    /// GKE has the request.
    Sent {
        operation: Option<OperationId>,
    },
    Outcome(Outcome),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    /// `user@host`.
    pub user: String,
    pub account: String,
    /// Only an instance that talks to the same GKE takes an entry up again.
    pub(super) endpoint: String,
    pub resource: ResourceId,
    pub what: String,
    pub steps: usize,
    pub edits: Vec<Edit>,
    pub accepted: Vec<Guard>,
    /// It is absent for a step that can't hurt Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads_checked: Option<bool>,
    /// The nodes that a drain empties, whoever cordoned them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) drains: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undoes: Option<ChangeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub(super) trace: Trace,
    pub(super) expect: Vec<Expect>,
    pub(super) undo: Undo,
}

/// How to tell whether a request arrived, if its reply never does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Trace {
    /// It starts an operation, newer by GKE's own clock than the newest ones seen just before sending.
    NewOperation {
        on: ResourceId,
        kind: Option<OperationKind>,
        since: Option<Timestamp>,
        seen: Vec<OperationId>,
    },
    Cancels(OperationId),
    /// It shows only in the resource.
    Resource,
    /// It is work that we do inside the cluster, and so it ends when we do.
    Inside,
    /// This VM leaves the pool's groups.
    VmDeletion(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OutcomeKind {
    /// The operation ended well, and the resource reads as planned.
    Succeeded,
    /// The operation ended badly. Part of it may have been done.
    Failed,
    /// GKE turned the request down, or never got it. Nothing changed.
    NotApplied,
    /// It is over, but the resource does not show what was planned, or nothing shows what happened.
    Unconfirmed,
    /// Whoever was cordoning or draining stopped part way.
    Interrupted,
    /// A guard stopped it on the last read. Never journalled, like the two below.
    Blocked,
    /// GKE has it, and it was left running.
    Started,
    /// GKE could not be asked. The entry stays open.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(rename = "outcome")]
    pub kind: OutcomeKind,
    pub detail: String,
    /// Why a request was turned down, or never sent. It is not journalled.
    #[serde(skip)]
    pub cause: Option<Cause>,
}

impl OutcomeKind {
    pub(super) fn because(self, detail: impl ToString) -> Outcome {
        Outcome { kind: self, detail: detail.to_string(), cause: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("Can't read the journal {}: {source}.", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("Can't follow change {id}: {source}.")]
    Unclaimable { id: ChangeId, source: io::Error },
}

const LOG: &str = "journal";

/// Everything here blocks.
#[derive(Clone, Debug)]
pub struct Journal {
    depot: Depot,
}

impl Journal {
    pub fn new(depot: Depot) -> Self {
        Self { depot }
    }

    pub fn depot(&self) -> &Depot {
        &self.depot
    }

    pub fn path(&self) -> PathBuf {
        self.depot.log_path(LOG)
    }

    /// Returns once the line is stored.
    pub(super) fn append(&self, line: &Line) -> io::Result<()> {
        self.depot.append(LOG, &serde_json::to_string(line)?)
    }

    pub fn read(&self) -> Result<History, JournalError> {
        let bytes = self
            .depot
            .read_log(LOG)
            .map_err(|source| JournalError::Unreadable { path: self.path(), source })?;
        Ok(History::parse(&bytes))
    }

    /// Held from the last read of a cluster until its request is answered. `None` if another instance holds it.
    pub(super) fn right_to_send(&self, cluster: &ClusterId) -> io::Result<Option<Lock>> {
        self.depot.try_lock(&format!("sending/{}", cluster.file_name()))
    }

    /// Held by whoever follows a change. `None` if a running instance already does.
    pub(super) fn claim(&self, id: &ChangeId) -> io::Result<Option<Lock>> {
        self.depot.try_passing_lock(&format!("following/{}", id.file_name()))
    }
}
