//! The journal, the jobs and the snoozes of one state folder. Reading them, and asking a job to stop, needs no login.

use std::path::{Path, PathBuf};

use crate::change::{History, Journal, JournalError};
use crate::files::off_thread;
use crate::job::{self, Job, JobError, JobId, Listing, Request, Which};

#[derive(Clone, Debug)]
pub struct Records {
    pub(super) journal: Journal,
    pub(super) jobs: job::Store,
}

impl Records {
    pub fn new(state_folder: &Path) -> Self {
        Self { journal: Journal::new(state_folder), jobs: job::Store::new(state_folder) }
    }

    pub(super) fn folder(&self) -> &Path {
        self.journal.folder()
    }

    pub fn journal_path(&self) -> PathBuf {
        self.journal.path()
    }

    pub fn jobs_folder(&self) -> &Path {
        self.jobs.folder()
    }

    pub(super) async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> T {
        let records = self.clone();
        off_thread(move || work(&records)).await
    }

    pub async fn history(&self) -> Result<History, JournalError> {
        self.with(|records| records.journal.read()).await
    }

    fn known_history(&self) -> History {
        self.journal.read().unwrap_or_default()
    }

    pub async fn jobs(&self) -> Result<Listing, JobError> {
        self.with(|records| records.jobs.list(&|| records.known_history())).await
    }

    pub async fn job(&self, which: Which) -> Result<Job, JobError> {
        self.with(move |records| records.jobs.find(&which, &|| records.known_history())).await
    }

    /// Returns whether the job has a driver, which takes the request within a second.
    pub async fn request(&self, id: &JobId, request: Request) -> Result<bool, JobError> {
        let id = id.clone();
        self.with(move |records| records.jobs.request(&id, &request)).await
    }
}
