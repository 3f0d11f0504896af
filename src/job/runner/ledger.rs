//! The job while it is driven: in memory, on disk, and open to other processes' requests.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::clock::Clock;
use crate::files::off_thread;
use crate::job::model::Job;
use crate::job::status::Halt;
use crate::job::store::{Held, JobError, Posted};

/// The job is no longer running. Its status says why.
pub struct Stopped;

pub type Flow<T = ()> = Result<T, Stopped>;

pub struct Ledger<'a> {
    book: Mutex<Book>,
    /// A write that outlives its driver keeps the lock until it is done.
    held: Arc<Held>,
    /// One write at a time, so that the events which come meanwhile go together in the next.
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

    /// For what may be lost in a crash. It is on disk within a beat.
    pub fn note<T>(&self, event: impl FnOnce(&mut Job) -> T) -> T {
        let mut book = self.book();
        let result = event(&mut book.job);
        book.revision += 1;
        (self.show)(&book.job);
        result
    }

    /// Returns once the event is on disk. If it can't be, the job fails.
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

    /// Takes what other processes have asked, and saves what is unsaved.
    pub async fn catch_up(&self) -> Flow {
        self.take(self.posted().await.map_err(|error| self.fail(&error))?).await
    }

    async fn posted(&self) -> Result<Vec<Posted>, JobError> {
        let lookout = self.held.lookout.clone();
        off_thread(move || lookout.posted()).await
    }

    async fn take(&self, posted: Vec<Posted>) -> Flow {
        for Posted { request, .. } in &posted {
            // It was checked when it was posted, and may have been overtaken since.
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

    /// Requests that can't be fetched just now wait for the next beat. No step begins without reading them.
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

    /// Waits for so many beats, or until `is_over`, or until the job is stopped.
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
