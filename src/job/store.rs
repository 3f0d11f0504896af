//! This module stores each job as one file, which is replaced whole, with a lock for its driver. All of its I/O is blocking.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::choice::{Which, choose};
use super::command::NotAllowed;
use super::events::{Refusal, Request};
use super::migration::{self, FORMAT};
use super::model::{Approver, Job, JobId};
use super::status::Status;
use crate::change::{Confirmed, History};
use crate::depot::{Depot, Found, Generation, Lock};
use crate::files::Unreadable;
use crate::fleet::{ClusterId, ClusterView};
use crate::text;

const FOLDER: &str = "rollouts";
/// Checking whether a job has a driver takes its lock briefly, so a driver tries more than once.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(25);

/// Reads, writes and locks the stored jobs, and passes commands to their drivers.
#[derive(Clone, Debug)]
pub struct Store {
    depot: Depot,
}

/// Explains why a job could not be found, read, stored or driven.
#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("Can't keep jobs in {}: {source}.", folder.display())]
    Folder { folder: PathBuf, source: io::Error },
    #[error("Can't read {}: {source}.", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("Can't read {}: {source}.", path.display())]
    Format { path: PathBuf, source: Unreadable },
    #[error(
        "Can't read the request {}: {source}. It may ask to skip a cluster. Move it away, and ask again.",
        path.display()
    )]
    Request { path: PathBuf, source: serde_json::Error },
    #[error("{0} It may be the newest, so name the one that you mean: `fleetglass rollout list` shows them.")]
    NewestUnreadable(Box<JobError>),
    #[error(
        "{0} It may be an unfinished replacement, whose new pool is already there. Look, and then move that file away."
    )]
    ReplacementUnreadable(Box<JobError>),
    #[error("There is no job{}. `fleetglass rollout list` shows them.", text::join(.0.iter().map(|id| format!(" {id}")), ""))]
    Missing(Option<JobId>),
    #[error("More than one job could be meant: {}. Give the id of the one that you mean.", text::join(.0, ", "))]
    Several(Vec<String>),
    #[error("Another process is driving job {0}.")]
    Driven(JobId),
    #[error("Another process has taken over job {0}.")]
    TakenOver(JobId),
    #[error("Job {id} was made for {endpoint}.")]
    OtherEndpoint { id: JobId, endpoint: String },
    #[error("Job {id} was made in the context {context}. Resume it with --context.")]
    OtherContext { id: JobId, context: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    GateCommand(#[from] NotAllowed),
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
pub(super) struct Held {
    pub lookout: Lookout,
    written: Mutex<Written>,
    _lock: Lock,
}

/// Performs a driver's reads. It doesn't keep the lock alive, so a slow read can't block the next driver.
#[derive(Clone)]
pub(super) struct Lookout {
    store: Store,
    id: JobId,
}

/// Tracks the last write, so that a slow write never replaces a later one from this process or another.
#[derive(Default)]
struct Written {
    revision: u64,
    generation: Generation,
}

/// Holds a stored command that has not yet been applied to its job.
pub(super) struct Posted {
    pub request: Request,
    name: String,
}

fn name(id: &JobId, extension: &str) -> String {
    format!("{FOLDER}/{}.{extension}", id.file_name())
}

impl Store {
    pub fn new(depot: Depot) -> Self {
        Self { depot }
    }

    pub fn folder(&self) -> PathBuf {
        self.depot.path(FOLDER)
    }

    fn failure(&self, source: io::Error) -> JobError {
        JobError::Folder { folder: self.folder(), source }
    }

    fn parse(&self, name: &str, contents: io::Result<impl AsRef<[u8]>>) -> Result<Job, JobError> {
        let stored = contents.and_then(|bytes| Ok(serde_json::from_slice(bytes.as_ref())?));
        let stored = stored.map_err(|source| JobError::File { path: self.depot.path(name), source })?;
        FORMAT.read(stored).map_err(|source| JobError::Format { path: self.depot.path(name), source })
    }

    fn load(&self, id: &JobId) -> Result<(Job, Generation), JobError> {
        let name = name(id, "json");
        let read = self
            .depot
            .read(&name)
            .map_err(|source| JobError::File { path: self.depot.path(&name), source })?;
        let (bytes, generation) = read.ok_or_else(|| JobError::Missing(Some(id.clone())))?;
        Ok((self.parse(&name, Ok(bytes))?, generation))
    }

    /// Loads the job and applies its pending commands. A command that can't be parsed stops only
    /// a driver, so that the job can still be shown, paused and aborted.
    fn load_as_asked(&self, id: &JobId) -> Result<(Job, Generation, Vec<Posted>), JobError> {
        let (mut job, generation) = self.load(id)?;
        let posted: Vec<Posted> = self.posted(id)?.into_iter().flatten().collect();
        for Posted { request, .. } in &posted {
            job.grant(request).ok();
        }
        Ok((job, generation, posted))
    }

    fn posted(&self, id: &JobId) -> Result<Vec<Result<Posted, JobError>>, JobError> {
        let inbox =
            self.depot.read_all(&name(id, "requests"), ".json").map_err(|error| self.failure(error))?;
        let mut posted = Vec::new();
        for Found { name, contents, .. } in inbox {
            let bytes = contents.map_err(|error| self.failure(error))?;
            posted.push(match migration::read_request(&bytes) {
                Ok(request) => Ok(Posted { request, name }),
                Err(source) => Err(JobError::Request { path: self.depot.path(&name), source }),
            });
        }
        for (name, request) in [(name(id, "pause"), Request::Pause), (name(id, "abort"), Request::Abort)] {
            if self.depot.read(&name).map_err(|error| self.failure(error))?.is_some() {
                posted.push(Ok(Posted { request, name }));
            }
        }
        Ok(posted)
    }

    /// Lists all jobs in their current state. `history` is called only if it is needed.
    pub fn list(&self, history: &dyn Fn() -> History) -> Result<Listing, JobError> {
        let mut listing = Listing::default();
        for Found { name, contents, written } in
            self.depot.read_all(FOLDER, ".json").map_err(|error| self.failure(error))?
        {
            match self.parse(&name, contents) {
                Ok(job) => listing.jobs.push(self.as_it_stands(job, history)),
                Err(error) => listing.unreadable.push((error, written)),
            }
        }
        listing.jobs.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        Ok(listing)
    }

    pub fn find(&self, which: &Which, history: &dyn Fn() -> History) -> Result<Job, JobError> {
        if let Which::Named(id) = which {
            return Ok(self.as_it_stands(self.load(id)?.0, history));
        }
        let Listing { jobs, unreadable } = self.list(history)?;
        let chosen = choose(jobs, which)?;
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
    fn as_it_stands(&self, stored: Job, history: &dyn Fn() -> History) -> Job {
        if stored.status == Status::Done {
            return stored;
        }
        let Ok(Some(glance)) = self.depot.glance(&name(&stored.id, "lock")) else { return stored };
        // Reload, because a driver may have advanced the job between the read and the lock.
        let mut job = self.load_as_asked(&stored.id.clone()).map_or(stored, |(job, ..)| job);
        drop(glance);
        let is_mid_step = job.tasks().any(|task| task.state == super::TaskState::Running);
        job.notice_undriven(&if is_mid_step { history() } else { History::default() });
        job
    }

    fn try_hold(&self, id: &JobId) -> Result<Option<Held>, JobError> {
        let lock = self.depot.try_lock(&name(id, "lock")).map_err(|error| self.failure(error))?;
        let lookout = Lookout { store: self.clone(), id: id.clone() };
        Ok(lock.map(|lock| Held { lookout, written: Mutex::default(), _lock: lock }))
    }

    pub fn is_driven(&self, id: &JobId) -> Result<bool, JobError> {
        Ok(self.depot.glance(&name(id, "lock")).map_err(|error| self.failure(error))?.is_none())
    }

    /// Returns whether the job has commands that no driver has applied yet.
    pub fn has_requests(&self, id: &JobId) -> Result<bool, JobError> {
        Ok(self.posted(id)?.iter().any(Result::is_ok))
    }

    /// Takes the lock for restoring the job's old pools. Returns `None` if another process holds it.
    pub fn right_to_restore(&self, id: &JobId) -> Result<Option<Lock>, JobError> {
        self.depot.try_passing_lock(&name(id, "restoring")).map_err(|error| self.failure(error))
    }

    pub(super) fn is_shared(&self) -> bool {
        self.depot.is_shared()
    }

    pub(super) fn hold(&self, id: &JobId) -> Result<Held, JobError> {
        for _ in 0..if self.depot.is_shared() { 2 } else { LOCK_TRIES } {
            if let Some(held) = self.try_hold(id)? {
                return Ok(held);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Err(JobError::Driven(id.clone()))
    }

    pub fn add(&self, job: &Job) -> Result<(), JobError> {
        self.hold(&job.id)?.save(job, 0, &[])
    }

    /// Applies a command, or posts it for the job's driver. Returns whether the job has a driver.
    pub fn request(&self, id: &JobId, request: &Request) -> Result<bool, JobError> {
        match self.hold(id) {
            Ok(held) => {
                let (mut job, posted) = held.load()?;
                job.grant(request)?;
                held.save(&job, 0, &posted).map(|()| false)
            }
            Err(JobError::Driven(_)) => {
                self.load(id)?.0.grant(request)?;
                self.post(id, request).map(|()| true).map_err(|error| self.failure(error))
            }
            Err(error) => Err(error),
        }
    }

    pub fn agree_to_retirement(
        &self,
        id: &JobId,
        plan: &Confirmed,
        view: &ClusterView,
        by: Approver,
    ) -> Result<(), JobError> {
        let held = self.hold(id)?;
        let (mut job, posted) = held.load()?;
        job.agree_to_retirement(plan, view, by);
        held.save(&job, 0, &posted)
    }

    fn post(&self, id: &JobId, request: &Request) -> io::Result<()> {
        let name = match request {
            Request::Pause => name(id, "pause"),
            Request::Abort => name(id, "abort"),
            Request::Approve { .. } | Request::Skip(_) => {
                format!("{}/{}.json", name(id, "requests"), JobId::random())
            }
        };
        // If the file already exists, it holds the same command.
        self.depot.replace(&name, serde_json::to_vec(request)?, Generation::ABSENT).map(drop)
    }

    /// Takes the lock that a job holds on a cluster during a step. Returns `None` if another job holds it.
    pub(super) fn take_turn(&self, cluster: &ClusterId) -> Result<Option<Lock>, JobError> {
        self.depot
            .try_lock(&format!("{FOLDER}/turns/{}", cluster.file_name()))
            .map_err(|error| self.failure(error))
    }
}

impl Lookout {
    pub fn posted(&self) -> Result<Vec<Posted>, JobError> {
        self.store.posted(&self.id)?.into_iter().collect()
    }

    /// Fails once another process may have taken over the job.
    pub fn check(&self) -> Result<(), JobError> {
        self.store.depot.check_locks().map_err(|error| self.store.failure(error))
    }
}

impl Held {
    fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loads the job, applies its pending commands, and returns them with it.
    pub fn load(&self) -> Result<(Job, Vec<Posted>), JobError> {
        let (job, generation, posted) = self.lookout.store.load_as_asked(&self.lookout.id)?;
        self.written().generation = generation;
        Ok((job, posted))
    }

    /// Saves the job, and only then deletes the commands in `taken`, which it has applied.
    pub fn save(&self, job: &Job, revision: u64, taken: &[Posted]) -> Result<(), JobError> {
        let (Lookout { store, id }, mut written) = (&self.lookout, self.written());
        if revision >= written.revision {
            self.lookout.check()?;
            let write =
                || store.depot.replace(&name(id, "json"), serde_json::to_vec(job)?, written.generation);
            let generation = write().map_err(|error| store.failure(error))?;
            *written =
                Written { revision, generation: generation.ok_or_else(|| JobError::TakenOver(id.clone()))? };
        }
        for posted in taken {
            store.depot.remove(&posted.name).ok();
        }
        Ok(())
    }
}
