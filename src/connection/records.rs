//! The journal, the jobs and the snoozes of one depot. In a folder, reading them and asking a job to stop needs no login.

use std::path::{Path, PathBuf};

use crate::change::{History, Journal, JournalError};
use crate::depot::Depot;
use crate::files::off_thread;
use crate::job::{self, Job, JobError, JobId, Listing, Request, Which};

#[derive(Clone, Debug)]
pub struct Records {
    pub(super) journal: Journal,
    pub(super) jobs: job::Store,
    /// For what is never shared.
    own_folder: PathBuf,
}

impl Records {
    pub fn new(state_folder: &Path) -> Self {
        Self::kept_in(Depot::folder(state_folder), state_folder)
    }

    pub fn kept_in(depot: Depot, own_folder: &Path) -> Self {
        Self {
            journal: Journal::new(depot.clone()),
            jobs: job::Store::new(depot),
            own_folder: own_folder.into(),
        }
    }

    pub(super) fn folder(&self) -> &Path {
        &self.own_folder
    }

    pub(super) fn depot(&self) -> &Depot {
        self.journal.depot()
    }

    pub fn is_shared(&self) -> bool {
        self.depot().is_shared()
    }

    pub fn journal_path(&self) -> PathBuf {
        self.journal.path()
    }

    pub fn jobs_folder(&self) -> PathBuf {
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

    /// Returns a sentence for each thing that a stopped job has left, and for each budget still loosened in its clusters.
    pub async fn left_by(&self, id: &JobId) -> Vec<String> {
        let (Ok(Listing { jobs, .. }), Ok(history)) = (self.jobs().await, self.history().await) else {
            return vec![
                "What it has left can't be read. `fleetglass check` reports it once the records can be."
                    .into(),
            ];
        };
        let Some(job) = jobs.iter().find(|job| job.id == *id) else { return Vec::new() };
        let left = job.leftovers(&jobs, &history).into_iter().chain(job.budgets_left_loose(&history));
        left.map(|leftover| leftover.to_string()).collect()
    }

    /// Returns whether the job has a driver, which takes the request within a second.
    pub async fn request(&self, id: &JobId, request: Request) -> Result<bool, JobError> {
        let id = id.clone();
        self.with(move |records| records.jobs.request(&id, &request)).await
    }
}
