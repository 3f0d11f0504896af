//! This module stores each job as one file, which is replaced whole, with a lock for its driver. All of its I/O is blocking.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::error::JobError;
use super::events::JobCommand;
use super::format_migration::{self, FORMAT};
use super::model::{Approver, Job, JobId};
use super::selector::{JobSelector, choose};
use super::status::Status;
use crate::change::{Confirmed, History};
use crate::fleet::{ClusterId, ClusterView};
use crate::storage::{Generation, ListedFile, Lock, StateStore};

const FOLDER: &str = "rollouts";
/// Checking whether a job has a driver takes its lock briefly, so a driver tries more than once.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(25);

/// Reads, writes and locks the stored jobs, and passes commands to their drivers.
#[derive(Clone, Debug)]
pub struct Store {
    storage: StateStore,
}

/// Holds all stored jobs, and the errors for the files that could not be read.
#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub jobs: Vec<Job>,
    /// Each error comes with its file's modification time, which is never before the job was created.
    pub unreadable: Vec<(JobError, Option<Timestamp>)>,
}

/// Holds one job's lock, and with it the right to write the job's file.
pub(super) struct JobLock {
    pub reader: JobReader,
    written: Mutex<LastWrite>,
    _lock: Lock,
}

/// Performs a driver's reads. It doesn't keep the lock alive, so a slow read can't block the next driver.
#[derive(Clone)]
pub(super) struct JobReader {
    store: Store,
    id: JobId,
}

/// Tracks the last write, so that a slow write never replaces a later one from this process or another.
#[derive(Default)]
struct LastWrite {
    revision: u64,
    generation: Generation,
}

/// Holds a stored command that has not yet been applied to its job.
pub(super) struct PendingCommand {
    pub command: JobCommand,
    name: String,
}

fn name(id: &JobId, extension: &str) -> String {
    format!("{FOLDER}/{}.{extension}", id.file_name())
}

impl Store {
    pub fn new(storage: StateStore) -> Self {
        Self { storage }
    }

    pub fn folder(&self) -> PathBuf {
        self.storage.path(FOLDER)
    }

    fn failure(&self, source: io::Error) -> JobError {
        JobError::Folder { folder: self.folder(), source }
    }

    fn parse(&self, name: &str, contents: io::Result<impl AsRef<[u8]>>) -> Result<Job, JobError> {
        let stored = contents.and_then(|bytes| Ok(serde_json::from_slice(bytes.as_ref())?));
        let stored = stored.map_err(|source| JobError::File { path: self.storage.path(name), source })?;
        FORMAT.read(stored).map_err(|source| JobError::Format { path: self.storage.path(name), source })
    }

    fn load(&self, id: &JobId) -> Result<(Job, Generation), JobError> {
        let name = name(id, "json");
        let read = self
            .storage
            .read(&name)
            .map_err(|source| JobError::File { path: self.storage.path(&name), source })?;
        let (bytes, generation) = read.ok_or_else(|| JobError::Missing(Some(id.clone())))?;
        Ok((self.parse(&name, Ok(bytes))?, generation))
    }

    /// Loads the job and applies its pending commands. A command that can't be parsed stops only
    /// a driver, so that the job can still be shown, paused and aborted.
    fn load_with_commands(&self, id: &JobId) -> Result<(Job, Generation, Vec<PendingCommand>), JobError> {
        let (mut job, generation) = self.load(id)?;
        let commands: Vec<PendingCommand> = self.pending_commands(id)?.into_iter().flatten().collect();
        for PendingCommand { command: request, .. } in &commands {
            job.apply_command(request).ok();
        }
        Ok((job, generation, commands))
    }

    fn pending_commands(&self, id: &JobId) -> Result<Vec<Result<PendingCommand, JobError>>, JobError> {
        let inbox =
            self.storage.read_all(&name(id, "requests"), ".json").map_err(|error| self.failure(error))?;
        let mut commands = Vec::new();
        for ListedFile { name, contents, .. } in inbox {
            let bytes = contents.map_err(|error| self.failure(error))?;
            commands.push(match format_migration::read_command(&bytes) {
                Ok(request) => Ok(PendingCommand { command: request, name }),
                Err(source) => Err(JobError::Request { path: self.storage.path(&name), source }),
            });
        }
        for (name, request) in
            [(name(id, "pause"), JobCommand::Pause), (name(id, "abort"), JobCommand::Abort)]
        {
            if self.storage.read(&name).map_err(|error| self.failure(error))?.is_some() {
                commands.push(Ok(PendingCommand { command: request, name }));
            }
        }
        Ok(commands)
    }

    /// Lists all jobs in their current state. `history` is called only if it is needed.
    pub fn list(&self, history: &dyn Fn() -> History) -> Result<Listing, JobError> {
        let mut listing = Listing::default();
        for ListedFile { name, contents, modified: written } in
            self.storage.read_all(FOLDER, ".json").map_err(|error| self.failure(error))?
        {
            match self.parse(&name, contents) {
                Ok(job) => listing.jobs.push(self.with_current_state(job, history)),
                Err(error) => listing.unreadable.push((error, written)),
            }
        }
        listing.jobs.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        Ok(listing)
    }

    pub fn find(&self, selector: &JobSelector, history: &dyn Fn() -> History) -> Result<Job, JobError> {
        if let JobSelector::Named(id) = selector {
            return Ok(self.with_current_state(self.load(id)?.0, history));
        }
        let Listing { jobs, unreadable } = self.list(history)?;
        let chosen = choose(jobs, selector)?;
        let may_be_newer = |written: &Option<Timestamp>| match (written, &chosen) {
            (Some(written), Some(job)) => written.as_second() >= job.created.as_second(),
            _ => true,
        };
        match unreadable.into_iter().find(|(_, written)| may_be_newer(written)) {
            Some((error, _)) => Err(JobError::NewestUnreadable(error.into())),
            None => chosen.ok_or(JobError::Missing(None)),
        }
    }

    /// Brings a job without a driver up to date with its pending commands and with the journal.
    fn with_current_state(&self, stored: Job, history: &dyn Fn() -> History) -> Job {
        if stored.status == Status::Done {
            return stored;
        }
        let Ok(Some(probe)) = self.storage.probe_lock(&name(&stored.id, "lock")) else { return stored };
        // Reload, because a driver may have advanced the job between the read and the lock.
        let mut job = self.load_with_commands(&stored.id.clone()).map_or(stored, |(job, ..)| job);
        drop(probe);
        let is_mid_step = job.tasks().any(|task| task.state == super::TaskState::Running);
        job.update_from_journal(&if is_mid_step { history() } else { History::default() });
        job
    }

    fn try_lock(&self, id: &JobId) -> Result<Option<JobLock>, JobError> {
        let lock = self.storage.try_lock(&name(id, "lock")).map_err(|error| self.failure(error))?;
        let reader = JobReader { store: self.clone(), id: id.clone() };
        Ok(lock.map(|lock| JobLock { reader, written: Mutex::default(), _lock: lock }))
    }

    pub fn is_driven(&self, id: &JobId) -> Result<bool, JobError> {
        Ok(self.storage.probe_lock(&name(id, "lock")).map_err(|error| self.failure(error))?.is_none())
    }

    /// Returns whether the job has commands that no driver has applied yet.
    pub fn has_pending_commands(&self, id: &JobId) -> Result<bool, JobError> {
        Ok(self.pending_commands(id)?.iter().any(Result::is_ok))
    }

    /// Takes the lock for restoring the job's old pools. Returns `None` if another process holds it.
    pub fn try_lock_restoration(&self, id: &JobId) -> Result<Option<Lock>, JobError> {
        self.storage.try_temporary_lock(&name(id, "restoring")).map_err(|error| self.failure(error))
    }

    pub(super) fn is_shared(&self) -> bool {
        self.storage.is_shared()
    }

    pub(super) fn lock(&self, id: &JobId) -> Result<JobLock, JobError> {
        for _ in 0..if self.storage.is_shared() { 2 } else { LOCK_TRIES } {
            if let Some(lock) = self.try_lock(id)? {
                return Ok(lock);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Err(JobError::Driven(id.clone()))
    }

    pub fn add(&self, job: &Job) -> Result<(), JobError> {
        self.lock(&job.id)?.save(job, 0, &[])
    }

    /// Applies a command, or posts it for the job's driver. Returns whether the job has a driver.
    pub fn send_command(&self, id: &JobId, request: &JobCommand) -> Result<bool, JobError> {
        match self.lock(id) {
            Ok(lock) => {
                let (mut job, commands) = lock.load()?;
                job.apply_command(request)?;
                lock.save(&job, 0, &commands).map(|()| false)
            }
            Err(JobError::Driven(_)) => {
                self.load(id)?.0.apply_command(request)?;
                self.post(id, request).map(|()| true).map_err(|error| self.failure(error))
            }
            Err(error) => Err(error),
        }
    }

    pub fn approve_retirement(
        &self,
        id: &JobId,
        plan: &Confirmed,
        view: &ClusterView,
        by: Approver,
    ) -> Result<(), JobError> {
        let lock = self.lock(id)?;
        let (mut job, commands) = lock.load()?;
        job.approve_retirement(plan, view, by);
        lock.save(&job, 0, &commands)
    }

    fn post(&self, id: &JobId, request: &JobCommand) -> io::Result<()> {
        let name = match request {
            JobCommand::Pause => name(id, "pause"),
            JobCommand::Abort => name(id, "abort"),
            JobCommand::Approve { .. } | JobCommand::Skip(_) => {
                format!("{}/{}.json", name(id, "requests"), JobId::random())
            }
        };
        // If the file already exists, it holds the same command.
        self.storage.replace(&name, serde_json::to_vec(request)?, Generation::ABSENT).map(drop)
    }

    /// Takes the lock that a job holds on a cluster during a step. Returns `None` if another job holds it.
    pub(super) fn try_lock_cluster(&self, cluster: &ClusterId) -> Result<Option<Lock>, JobError> {
        self.storage
            .try_lock(&format!("{FOLDER}/turns/{}", cluster.file_name()))
            .map_err(|error| self.failure(error))
    }
}

impl JobReader {
    pub fn pending_commands(&self) -> Result<Vec<PendingCommand>, JobError> {
        self.store.pending_commands(&self.id)?.into_iter().collect()
    }

    /// Fails once another process may have taken over the job.
    pub fn check_lock(&self) -> Result<(), JobError> {
        self.store.storage.check_locks().map_err(|error| self.store.failure(error))
    }
}

impl JobLock {
    fn written(&self) -> MutexGuard<'_, LastWrite> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loads the job, applies its pending commands, and returns them with it.
    pub fn load(&self) -> Result<(Job, Vec<PendingCommand>), JobError> {
        let (job, generation, commands) = self.reader.store.load_with_commands(&self.reader.id)?;
        self.written().generation = generation;
        Ok((job, commands))
    }

    /// Saves the job, and only then deletes the commands in `taken`, which it has applied.
    pub fn save(&self, job: &Job, revision: u64, taken: &[PendingCommand]) -> Result<(), JobError> {
        let (JobReader { store, id }, mut written) = (&self.reader, self.written());
        if revision >= written.revision {
            self.reader.check_lock()?;
            let write =
                || store.storage.replace(&name(id, "json"), serde_json::to_vec(job)?, written.generation);
            let generation = write().map_err(|error| store.failure(error))?;
            *written = LastWrite {
                revision,
                generation: generation.ok_or_else(|| JobError::TakenOver(id.clone()))?,
            };
        }
        for commands in taken {
            store.storage.remove(&commands.name).ok();
        }
        Ok(())
    }
}
