//! Rollouts on disk: one file each, replaced whole, with a lock for whoever drives it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::Rollout;
use crate::change::ChangeId;
use crate::files::private;

pub(super) const FORMAT: u32 = 1;

/// What another process asks of the one that drives a rollout. It takes effect before the next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Request {
    Pause,
    Abort,
}

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(state_folder: &Path) -> Self {
        Self { folder: state_folder.join("rollouts") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, id: &ChangeId, extension: &str) -> PathBuf {
        self.folder.join(id.file_name()).with_extension(extension)
    }

    fn failure(&self, error: io::Error) -> String {
        format!("Can't keep rollouts in {}: {error}.", self.folder.display())
    }

    /// Only the holder of the lock may call this.
    pub fn save(&self, rollout: &Rollout) -> Result<(), String> {
        let path = self.path(&rollout.id, "json");
        let save = || private::replace(&path, &serde_json::to_vec(rollout)?, private::Durability::Synced);
        save().map_err(|error| self.failure(error))
    }

    /// Oldest first, and what could not be read.
    pub fn all(&self) -> (Vec<Rollout>, Vec<String>) {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let (mut rollouts, mut failures) = (Vec::new(), Vec::new());
        for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "json")) {
            match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Rollout>(&bytes)?)) {
                Ok(rollout) if rollout.version == FORMAT => rollouts.push(rollout),
                Ok(_) => failures.push(format!("{} is from a newer fleetglass.", path.display())),
                Err(error) => failures.push(format!("Can't read {}: {error}.", path.display())),
            }
        }
        rollouts.sort_by_key(|rollout| rollout.created);
        (rollouts, failures)
    }

    /// By id, or else the latest.
    pub fn find(&self, id: Option<&str>) -> Result<Rollout, String> {
        let (mut all, failures) = self.all();
        all.retain(|rollout| id.is_none_or(|id| rollout.id.as_str() == id));
        let missing = format!(
            "There is no rollout{}. `fleetglass rollout list` shows them.",
            id.map(|id| format!(" {id}")).unwrap_or_default()
        );
        all.pop().ok_or_else(|| [failures, vec![missing]].concat().join(" "))
    }

    /// `None` if another process drives it.
    pub fn lock(&self, id: &ChangeId) -> Result<Option<File>, String> {
        private::try_lock(&self.folder, &self.path(id, "lock")).map_err(|error| self.failure(error))
    }

    /// A rollout that says it runs, while nobody drives it, is shown as paused.
    pub fn notice_if_abandoned(&self, rollout: &mut Rollout) {
        let is_running = |rollout: &Rollout| rollout.state == super::State::Running;
        if is_running(rollout)
            && let Ok(Some(_lock)) = self.lock(&rollout.id)
        {
            // Its driver may have finished since it was read.
            self.find(Some(rollout.id.as_str())).into_iter().for_each(|latest| *rollout = latest);
            if is_running(rollout) {
                let reason = format!("Nothing drives it. {} does.", rollout.id.resume_command());
                (rollout.state, rollout.reason) = (super::State::Paused, reason);
            }
        }
    }

    /// Stops a rollout that nobody drives, or asks its driver to. Returns whether it has a driver.
    pub fn request(&self, id: &ChangeId, request: Request) -> Result<bool, String> {
        let (lock, mut rollout) = (self.lock(id)?, self.find(Some(id.as_str()))?);
        if matches!(rollout.state, super::State::Done | super::State::Aborted) {
            return Err(format!("Rollout {} is already {}.", id.as_str(), rollout.state));
        } else if lock.is_none() {
            return fs::write(self.path(id, &request.to_string()), "")
                .map(|()| true)
                .map_err(|error| self.failure(error));
        }
        (rollout.state, rollout.reason) = request.outcome();
        self.save(&rollout).map(|()| false)
    }

    pub(super) fn requested(&self, id: &ChangeId) -> Option<Request> {
        [Request::Abort, Request::Pause]
            .into_iter()
            .find(|request| self.path(id, &request.to_string()).exists())
    }

    /// An abort stays, even if its driver died before seeing it.
    pub(super) fn forget_pause(&self, id: &ChangeId) {
        fs::remove_file(self.path(id, &Request::Pause.to_string())).ok();
    }
}

impl Request {
    pub(super) fn outcome(self) -> (super::State, String) {
        (
            if self == Self::Pause { super::State::Paused } else { super::State::Aborted },
            format!("Someone asked it to {self}."),
        )
    }
}
