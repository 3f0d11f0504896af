//! Jobs on disk: one file each, replaced whole, with a lock for whoever drives it. Everything here blocks.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::events::{Refusal, Request};
use super::migration::FORMAT;
use super::model::{Job, JobId, Kind};
use super::status::Status;
use crate::change::{Confirmed, History};
use crate::files::Unreadable;
use crate::files::private::{self, Durability};
use crate::fleet::{ClusterId, ClusterView};
use crate::text;

/// Looking whether a job is driven takes its lock for a moment, so a driver tries more than once.
const LOCK_TRIES: u32 = 10;
const LOCK_PAUSE: Duration = Duration::from_millis(25);

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
}

/// Which job a command means.
#[derive(Clone, Debug)]
pub enum Which {
    Named(JobId),
    Latest,
    /// The one that is being driven; else the latest, unless that is over and one other is under way.
    Running,
    /// As `Running`, and never a replacement: a scheduler must not finish one that a person has stopped.
    Due,
}

#[derive(Debug, thiserror::Error)]
pub enum JobError {
    #[error("Can't keep rollouts in {}: {source}.", folder.display())]
    Folder { folder: PathBuf, source: io::Error },
    #[error("Can't read {}: {source}.", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("Can't read {}: {source}.", path.display())]
    Format { path: PathBuf, source: Unreadable },
    #[error("{0} It may be the newest, so name the one that you mean: `fleetglass rollout list` shows them.")]
    NewestUnreadable(Box<JobError>),
    #[error(
        "{0} It may be an unfinished replacement, whose new pool is already there. Look, and then move that file away."
    )]
    ReplacementUnreadable(Box<JobError>),
    #[error("There is no rollout{}. `fleetglass rollout list` shows them.", text::join(.0.iter().map(|id| format!(" {id}")), ""))]
    Missing(Option<JobId>),
    #[error("Several are running: {}. Name the one that you mean.", text::join(.0, ", "))]
    Several(Vec<JobId>),
    #[error("Another process is driving rollout {0}.")]
    Driven(JobId),
    #[error("Rollout {id} was made for {endpoint}.")]
    OtherEndpoint { id: JobId, endpoint: String },
    #[error("Rollout {id} was made in the context {context}. Resume it with --context.")]
    OtherContext { id: JobId, context: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
}

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub jobs: Vec<Job>,
    /// Each with the time that its file was last written, which is never before the job was made.
    pub unreadable: Vec<(JobError, Option<Timestamp>)>,
}

/// The right to write one job's file.
pub(super) struct Held {
    store: Store,
    id: JobId,
    /// The revision on disk, so that a slow write never replaces a later one.
    written: Mutex<u64>,
    _lock: File,
}

/// A request that its job has yet to take.
pub(super) struct Posted {
    pub request: Request,
    path: PathBuf,
}

impl Store {
    pub fn new(state_folder: &Path) -> Self {
        Self { folder: state_folder.join("rollouts") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, id: &JobId, extension: &str) -> PathBuf {
        self.folder.join(id.file_name()).with_extension(extension)
    }

    fn failure(&self, source: io::Error) -> JobError {
        JobError::Folder { folder: self.folder.clone(), source }
    }

    fn read(path: &Path) -> Result<Job, JobError> {
        let stored = fs::read(path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
        let stored = stored.map_err(|source| JobError::File { path: path.into(), source })?;
        FORMAT.read(stored).map_err(|source| JobError::Format { path: path.into(), source })
    }

    fn load(&self, id: &JobId) -> Result<Job, JobError> {
        match Self::read(&self.path(id, "json")) {
            Err(JobError::File { source, .. }) if source.kind() == io::ErrorKind::NotFound => {
                Err(JobError::Missing(Some(id.clone())))
            }
            read => read,
        }
    }

    /// Every job as it stands. `history` is asked for only if it is needed.
    pub fn list(&self, history: &dyn Fn() -> History) -> Result<Listing, JobError> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Listing::default()),
            entries => entries.map_err(|error| self.failure(error))?,
        };
        let mut listing = Listing::default();
        for entry in entries {
            let path = entry.map_err(|error| self.failure(error))?.path();
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            }
            match Self::read(&path) {
                Ok(job) => listing.jobs.push(self.as_it_stands(job, history)),
                Err(error) => listing.unreadable.push((error, modified(&path))),
            }
        }
        listing.jobs.sort_by(|a, b| (a.created, &a.id).cmp(&(b.created, &b.id)));
        Ok(listing)
    }

    pub fn find(&self, which: &Which, history: &dyn Fn() -> History) -> Result<Job, JobError> {
        if let Which::Named(id) = which {
            return Ok(self.as_it_stands(self.load(id)?, history));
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

    /// With nothing to drive it, the stored job lacks what was asked of it since, and how its steps ended.
    fn as_it_stands(&self, stored: Job, history: &dyn Fn() -> History) -> Job {
        if stored.status == Status::Done {
            return stored;
        }
        let Ok(Some(held)) = self.try_hold(&stored.id) else { return stored };
        // Its driver may have moved it on between the read and the lock.
        let mut job = held.load().map_or(stored, |(job, _)| job);
        drop(held);
        let is_mid_step = job.tasks().any(|task| task.state == super::TaskState::Running);
        job.notice_undriven(&if is_mid_step { history() } else { History::default() });
        job
    }

    fn try_hold(&self, id: &JobId) -> Result<Option<Held>, JobError> {
        let lock =
            private::try_lock(&self.folder, &self.path(id, "lock")).map_err(|error| self.failure(error))?;
        Ok(lock.map(|lock| Held { store: self.clone(), id: id.clone(), written: Mutex::new(0), _lock: lock }))
    }

    pub fn is_driven(&self, id: &JobId) -> Result<bool, JobError> {
        Ok(self.try_hold(id)?.is_none())
    }

    pub(super) fn hold(&self, id: &JobId) -> Result<Held, JobError> {
        for _ in 0..LOCK_TRIES {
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

    /// Does what is asked, or leaves it for the job's driver. Returns whether it has one.
    pub fn request(&self, id: &JobId, request: &Request) -> Result<bool, JobError> {
        match self.hold(id) {
            Ok(held) => {
                let (mut job, posted) = held.load()?;
                job.grant(request)?;
                held.save(&job, 0, &posted).map(|()| false)
            }
            Err(JobError::Driven(_)) => {
                self.load(id)?.grant(request)?;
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
    ) -> Result<(), JobError> {
        let held = self.hold(id)?;
        let (mut job, posted) = held.load()?;
        job.agree_to_retirement(plan, view);
        held.save(&job, 0, &posted)
    }

    fn post(&self, id: &JobId, request: &Request) -> io::Result<()> {
        let path = match request {
            Request::Pause => self.path(id, "pause"),
            Request::Abort => self.path(id, "abort"),
            Request::Approve(_) | Request::Skip(_) => {
                let inbox = self.path(id, "requests");
                private::create_folder(&inbox)?;
                inbox.join(format!("{}.json", JobId::random()))
            }
        };
        private::replace(&path, &serde_json::to_vec(request)?, Durability::Synced)
    }

    /// Held for as long as a job's step is at work on the cluster. `None` if another job's is.
    pub(super) fn take_turn(&self, cluster: &ClusterId) -> Result<Option<File>, JobError> {
        let folder = self.folder.join("turns");
        private::try_lock(&folder, &folder.join(cluster.file_name())).map_err(|error| self.failure(error))
    }
}

fn modified(path: &Path) -> Option<Timestamp> {
    path.metadata().ok()?.modified().ok()?.try_into().ok()
}

/// Someone's replacement never stands between a script and its rollout.
fn may_mean_a_replacement(jobs: &[Job], which: &Which) -> bool {
    let mut rollouts = jobs.iter().filter(|job| job.kind == Kind::Rollout);
    match which {
        Which::Due => false,
        Which::Running if jobs.iter().any(|job| job.status.is_running()) => {
            rollouts.all(|job| job.status.is_over())
        }
        _ => rollouts.next().is_none(),
    }
}

/// `jobs` are oldest first.
fn choose(mut jobs: Vec<Job>, which: &Which) -> Result<Option<Job>, JobError> {
    if !may_mean_a_replacement(&jobs, which) {
        // Whoever wants a drain stopped must not pause some rollout in its place, and think it done.
        let is_draining = |job: &Job| matches!(job.kind, Kind::Drain { .. }) && job.status.is_running();
        if matches!(which, Which::Running) && jobs.iter().any(is_draining) {
            jobs.retain(|job| is_draining(job) || (job.kind == Kind::Rollout && !job.status.is_over()));
            return Err(JobError::Several(jobs.into_iter().map(|job| job.id).collect()));
        }
        jobs.retain(|job| job.kind == Kind::Rollout);
    }
    let wants_running = matches!(which, Which::Running | Which::Due);
    let is_under_way = |job: &Job| matches!(job.status, Status::Parked(_) | Status::Interrupted);
    if wants_running && jobs.iter().any(|job| job.status.is_running()) {
        jobs.retain(|job| job.status.is_running());
    } else if wants_running
        && jobs.last().is_some_and(|job| job.status.is_over())
        && jobs.iter().any(is_under_way)
    {
        jobs.retain(is_under_way);
    } else {
        return Ok(jobs.pop());
    }
    match jobs.len() {
        1 => Ok(jobs.pop()),
        _ => Err(JobError::Several(jobs.into_iter().map(|job| job.id).collect())),
    }
}

impl Held {
    /// The job, with the requests that no driver had taken.
    pub fn load(&self) -> Result<(Job, Vec<Posted>), JobError> {
        let (mut job, posted) = (self.store.load(&self.id)?, self.posted());
        for Posted { request, .. } in &posted {
            job.grant(request).ok();
        }
        Ok((job, posted))
    }

    pub fn posted(&self) -> Vec<Posted> {
        let inbox = fs::read_dir(self.store.path(&self.id, "requests")).into_iter().flatten().flatten();
        let written = inbox.filter_map(|entry| {
            let path = Some(entry.path()).filter(|path| path.extension().is_some_and(|end| end == "json"))?;
            Some(Posted { request: serde_json::from_slice(&fs::read(&path).ok()?).ok()?, path })
        });
        let marked = [("pause", Request::Pause), ("abort", Request::Abort)]
            .map(|(extension, request)| Posted { request, path: self.store.path(&self.id, extension) });
        written.chain(marked.into_iter().filter(|posted| posted.path.exists())).collect()
    }

    /// The requests that the job has `taken` go only once it is on disk.
    pub fn save(&self, job: &Job, revision: u64, taken: &[Posted]) -> Result<(), JobError> {
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        if revision >= *written {
            let path = self.store.path(&self.id, "json");
            let write = || private::replace(&path, &serde_json::to_vec(job)?, Durability::Synced);
            write().map_err(|error| self.store.failure(error))?;
            *written = revision;
        }
        for posted in taken {
            fs::remove_file(&posted.path).ok();
        }
        Ok(())
    }
}
