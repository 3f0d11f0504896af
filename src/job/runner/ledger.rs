//! This module keeps a running job in memory, saves its changes, and applies commands from other processes.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::clock::Clock;
use crate::files::off_thread;
use crate::job::model::Job;
use crate::job::status::Halt;
use crate::job::store::{Held, JobError, Posted};

/// Signals that the job is no longer running. The job's status gives the reason.
pub struct Stopped;

/// Lets `?` return from the runner as soon as the job stops.
pub type Flow<T = ()> = Result<T, Stopped>;

/// Shares a running job between the runner's concurrent futures, and keeps the stored copy up to date.
pub struct Ledger<'a> {
    book: Mutex<Book>,
    /// Shared with each write, so that one which outlives the driver keeps the lock until it finishes.
    held: Arc<Held>,
    /// Serialises writes, so that the updates made during one are batched into the next.
    writing: tokio::sync::Mutex<()>,
    clock: &'a Clock,
    show: &'a (dyn Fn(&Job) + Sync),
}

struct Book {
    job: Job,
    revision: u64,
    saved: u64,
}

impl<'a> Ledger<'a> {
    pub async fn open(
        held: Held,
        job: Job,
        taken: Vec<Posted>,
        clock: &'a Clock,
        show: &'a (dyn Fn(&Job) + Sync),
    ) -> Result<Self, JobError> {
        let book = Book { job, revision: 1, saved: 0 }.into();
        let ledger = Self { book, held: held.into(), writing: Default::default(), clock, show };
        ledger.write(taken).await?;
        ledger.read(show);
        Ok(ledger)
    }

    pub async fn close(self) -> Job {
        self.save(Vec::new()).await.ok();
        self.read(Job::clone)
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read<T>(&self, look: impl FnOnce(&Job) -> T) -> T {
        look(&self.book().job)
    }

    /// Updates the job in memory, for changes that may be lost in a crash. They are saved on the next clock beat.
    pub fn note<T>(&self, event: impl FnOnce(&mut Job) -> T) -> T {
        let mut book = self.book();
        let result = event(&mut book.job);
        book.revision += 1;
        (self.show)(&book.job);
        result
    }

    /// Updates the job and returns once that is saved. If saving fails, the job fails.
    pub async fn record<T>(&self, event: impl FnOnce(&mut Job) -> T) -> Flow<T> {
        let result = self.note(event);
        self.save(Vec::new()).await.map(|()| result)
    }

    async fn save(&self, taken: Vec<Posted>) -> Flow {
        self.write(taken).await.map_err(|error| self.fail(&error))
    }

    pub fn fail(&self, error: &impl std::error::Error) -> Stopped {
        self.note(|job| job.fail(Halt::Files(error.to_string())));
        Stopped
    }

    async fn write(&self, taken: Vec<Posted>) -> Result<(), JobError> {
        let wanted = self.book().revision;
        let _alone = self.writing.lock().await;
        let (job, revision) = {
            let book = self.book();
            if book.saved >= wanted && taken.is_empty() {
                return Ok(());
            }
            (book.job.clone(), book.revision)
        };
        let held = self.held.clone();
        off_thread(move || held.save(&job, revision, &taken)).await?;
        let mut book = self.book();
        book.saved = book.saved.max(revision);
        Ok(())
    }

    /// Applies pending commands from other processes, and saves any unsaved changes.
    pub async fn catch_up(&self) -> Flow {
        self.take(self.posted().await.map_err(|error| self.fail(&error))?).await
    }

    async fn posted(&self) -> Result<Vec<Posted>, JobError> {
        let lookout = self.held.lookout.clone();
        off_thread(move || lookout.posted()).await
    }

    async fn take(&self, posted: Vec<Posted>) -> Flow {
        for Posted { request, .. } in &posted {
            // The command was valid when it was posted, but may no longer apply.
            self.note(|job| job.grant(request).ok());
        }
        self.save(posted).await?;
        self.check()
    }

    pub async fn keep_up(&self) -> Infallible {
        loop {
            self.clock.pause().await;
            self.beat().await.ok();
        }
    }

    /// Checks the lock and syncs. If commands can't be fetched, the next beat retries: no step begins without reading them.
    async fn beat(&self) -> Flow {
        let lookout = self.held.lookout.clone();
        off_thread(move || lookout.check()).await.map_err(|error| self.fail(&error))?;
        match self.posted().await {
            Err(error @ JobError::Request { .. }) => Err(self.fail(&error)),
            posted => self.take(posted.unwrap_or_default()).await,
        }
    }

    pub fn check(&self) -> Flow {
        if self.read(|job| job.status.is_running()) { Ok(()) } else { Err(Stopped) }
    }

    /// Waits for `beats` clock beats, or until `is_over` returns true or the job stops.
    pub async fn rest(&self, beats: u64, is_over: impl Fn() -> bool) -> Flow {
        for _ in 0..beats {
            self.check()?;
            if is_over() {
                break;
            }
            self.clock.pause().await;
        }
        self.check()
    }
}
