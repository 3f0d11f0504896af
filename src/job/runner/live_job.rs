//! This module keeps a running job in memory, saves its changes, and applies commands from other processes.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::clock::Clock;
use crate::files::off_thread;
use crate::job::error::JobError;
use crate::job::model::Job;
use crate::job::status::StopReason;
use crate::job::store::{JobLock, PendingCommand};

/// Signals that the job is no longer running. The job's status gives the reason.
pub struct Stopped;

/// Lets `?` return from the runner as soon as the job stops.
pub type Flow<T = ()> = Result<T, Stopped>;

/// Shares a running job between the runner's concurrent futures, and keeps the stored copy up to date.
pub struct LiveJob<'a> {
    state: Mutex<RevisionedJob>,
    /// Shared with each write, so that one which outlives the driver keeps the lock until it finishes.
    lock: Arc<JobLock>,
    /// Serialises writes, so that the updates made during one are batched into the next.
    writing: tokio::sync::Mutex<()>,
    clock: &'a Clock,
    show: &'a (dyn Fn(&Job) + Sync),
}

struct RevisionedJob {
    job: Job,
    revision: u64,
    saved: u64,
}

impl<'a> LiveJob<'a> {
    pub async fn open(
        lock: JobLock,
        job: Job,
        taken: Vec<PendingCommand>,
        clock: &'a Clock,
        show: &'a (dyn Fn(&Job) + Sync),
    ) -> Result<Self, JobError> {
        let state = RevisionedJob { job, revision: 1, saved: 0 }.into();
        let live_job = Self { state, lock: lock.into(), writing: Default::default(), clock, show };
        live_job.write(taken).await?;
        live_job.read(show);
        Ok(live_job)
    }

    pub async fn close(self) -> Job {
        self.save(Vec::new()).await.ok();
        self.read(Job::clone)
    }

    fn state(&self) -> MutexGuard<'_, RevisionedJob> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Job) -> T) -> T {
        look(&self.state().job)
    }

    /// Updates the job in memory, for changes that may be lost in a crash. They are saved on the next clock beat.
    pub fn update<T>(&self, event: impl FnOnce(&mut Job) -> T) -> T {
        let mut state = self.state();
        let result = event(&mut state.job);
        state.revision += 1;
        (self.show)(&state.job);
        result
    }

    /// Updates the job and returns once that is saved. If saving fails, the job fails.
    pub async fn update_and_save<T>(&self, event: impl FnOnce(&mut Job) -> T) -> Flow<T> {
        let result = self.update(event);
        self.save(Vec::new()).await.map(|()| result)
    }

    async fn save(&self, taken: Vec<PendingCommand>) -> Flow {
        self.write(taken).await.map_err(|error| self.fail(&error))
    }

    pub fn fail(&self, error: &impl std::error::Error) -> Stopped {
        self.update(|job| job.fail(StopReason::Files(error.to_string())));
        Stopped
    }

    async fn write(&self, taken: Vec<PendingCommand>) -> Result<(), JobError> {
        let wanted = self.state().revision;
        let _alone = self.writing.lock().await;
        let (job, revision) = {
            let state = self.state();
            if state.saved >= wanted && taken.is_empty() {
                return Ok(());
            }
            (state.job.clone(), state.revision)
        };
        let lock = self.lock.clone();
        off_thread(move || lock.save(&job, revision, &taken)).await?;
        let mut state = self.state();
        state.saved = state.saved.max(revision);
        Ok(())
    }

    /// Applies pending commands from other processes, and saves any unsaved changes.
    pub async fn sync(&self) -> Flow {
        self.apply_commands(self.pending_commands().await.map_err(|error| self.fail(&error))?).await
    }

    async fn pending_commands(&self) -> Result<Vec<PendingCommand>, JobError> {
        let reader = self.lock.reader.clone();
        off_thread(move || reader.pending_commands()).await
    }

    async fn apply_commands(&self, commands: Vec<PendingCommand>) -> Flow {
        for PendingCommand { command: request, .. } in &commands {
            // The command was valid when it was posted, but may no longer apply.
            self.update(|job| job.apply_command(request).ok());
        }
        self.save(commands).await?;
        self.ensure_running()
    }

    pub async fn sync_forever(&self) -> Infallible {
        loop {
            self.clock.pause().await;
            self.tick().await.ok();
        }
    }

    /// Checks the lock and syncs. If commands can't be fetched, the next beat retries: no step begins without reading them.
    async fn tick(&self) -> Flow {
        let reader = self.lock.reader.clone();
        off_thread(move || reader.check_lock()).await.map_err(|error| self.fail(&error))?;
        match self.pending_commands().await {
            Err(error @ JobError::Request { .. }) => Err(self.fail(&error)),
            commands => self.apply_commands(commands.unwrap_or_default()).await,
        }
    }

    pub fn ensure_running(&self) -> Flow {
        if self.read(|job| job.status.is_running()) { Ok(()) } else { Err(Stopped) }
    }

    /// Waits for `beats` clock beats, or until `is_over` returns true or the job stops.
    pub async fn wait(&self, beats: u64, is_over: impl Fn() -> bool) -> Flow {
        for _ in 0..beats {
            self.ensure_running()?;
            if is_over() {
                break;
            }
            self.clock.pause().await;
        }
        self.ensure_running()
    }
}
