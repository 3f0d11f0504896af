//! The journal on disk: one JSON line for each event. docs/formats.md describes it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expect::Expect;
use super::step::Undo;
use super::{Edit, Guard, History, Reason};
use crate::files::{Format, private};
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

    pub(super) fn file_name(&self) -> String {
        self.0.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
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

/// Everything here blocks.
#[derive(Clone, Debug)]
pub struct Journal {
    folder: PathBuf,
}

/// Held by whoever follows a change. The system lets go of it when that process dies.
pub(super) struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Drop for Claim {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

impl Journal {
    pub fn new(state_folder: &Path) -> Self {
        Self { folder: state_folder.into() }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join("journal.jsonl")
    }

    /// Returns once the line is on disk.
    pub(super) fn append(&self, line: &Line) -> io::Result<()> {
        private::create_folder(&self.folder)?;
        let mut file = private::file().open(self.path())?;
        file.lock()?;
        // A torn last line gets an end first, so that it spoils only itself.
        let (is_new, mut last) = (file.metadata()?.len() == 0, [b'\n']);
        if !is_new {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        let lead = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{lead}{}\n", serde_json::to_string(line)?).as_bytes())?;
        file.sync_data()?;
        if is_new && cfg!(unix) {
            File::open(&self.folder)?.sync_all()?;
        }
        Ok(())
    }

    pub fn read(&self) -> Result<History, JournalError> {
        let read = || {
            let (mut file, mut bytes) = (File::open(self.path())?, Vec::new());
            file.lock_shared()?;
            file.read_to_end(&mut bytes).map(|_| bytes)
        };
        match read() {
            Ok(bytes) => Ok(History::parse(&bytes)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(History::default()),
            Err(source) => Err(JournalError::Unreadable { path: self.path(), source }),
        }
    }

    /// Held from the last read of a cluster until its request is answered. `None` if another instance holds it.
    pub(super) fn right_to_send(&self, cluster: &ClusterId) -> io::Result<Option<File>> {
        let folder = self.folder.join("sending");
        private::try_lock(&folder, &folder.join(cluster.file_name()))
    }

    /// `None` if a running instance already follows the change.
    pub(super) fn claim(&self, id: &ChangeId) -> io::Result<Option<Claim>> {
        let folder = self.folder.join("following");
        let path = folder.join(id.file_name());
        Ok(private::try_lock(&folder, &path)?.map(|file| Claim { path, _lock: file }))
    }
}
