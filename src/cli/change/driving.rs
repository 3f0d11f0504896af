//! Driving a job, with its progress on standard error: a bar on a terminal, and lines in a pipe.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::exit::{Exit, Failure};
use crate::cli::output;
use crate::cli::setup::Setup;
use crate::cli::signals::interruption;
use crate::connection::NotStarted;
use crate::job::{Halt, Job, JobError, JobId, Orders, Status, Task, TaskState};
use crate::{report, text};

/// Returns the job as it is left, having said what it has left behind.
pub async fn drive(setup: &Setup, job: Job, orders: &Orders) -> Result<Job, Failure> {
    let ended = drive_quietly(setup, job, orders).await?;
    say_what_is_left(setup, &ended.id).await;
    Ok(ended)
}

pub async fn say_what_is_left(setup: &Setup, id: &JobId) {
    setup.records().left_by(id).await.iter().for_each(output::warn);
}

/// Restores the old pools that an aborted job, or a skip, has left changed.
pub async fn restore(setup: &Setup, job: Job) -> Result<(), Failure> {
    let (connection, id) = (setup.connection().await?, job.id.clone());
    let meter = JobMeter::new(job);
    let show = |job: &Job| meter.show(job);
    let restoration = tokio::select! {
        biased;
        exit = interruption() => {
            return Err(exit.because(format!("The old pool may not be restored. {} tries again.", id.command("abort"))));
        }
        restored = connection.restore(&id, &show) => restored?,
    };
    restoration.iter().for_each(|job| meter.say(&report::job::standing(job)));
    Ok(())
}

/// Ctrl-C pauses a job, so that no scheduler goes on with what a person has stopped. SIGTERM only interrupts it.
pub async fn stop(setup: &Setup, job: &Job, exit: Exit, message: String) -> Failure {
    let said = match setup.connection().await {
        Ok(connection) if exit != Exit::Terminated => connection.pause_interrupted(job).await,
        _ => setup.records().left_by(&job.id).await,
    };
    said.into_iter().fold(exit.because(message), Failure::and)
}

/// Returns the job as it is left, for a caller that goes on with it.
pub async fn drive_quietly(setup: &Setup, job: Job, orders: &Orders) -> Result<Job, Failure> {
    let (connection, id) = (setup.connection().await?, job.id.clone());
    let meter = JobMeter::new(job);
    let show = |job: &Job| meter.show(job);
    let ended = tokio::select! {
        biased;
        exit = interruption() => Err(exit),
        ended = connection.drive(&id, orders, &show) => Ok(ended),
    };
    let ended = match ended {
        Ok(ended) => ended,
        Err(exit) => {
            let last = meter.last().clone();
            return Err(stop(setup, &last, exit, report::job::farewell(&last)).await);
        }
    };
    if !setup.records().is_shared() {
        return Ok(ended?);
    }
    match ended {
        Err(why @ NotStarted::Job(JobError::Driven(_))) => Err(Failure::from(why).and(
            "If that one has died, its lease lapses soon: after a minute, unless lease_seconds says otherwise.",
        )),
        // The bucket may never have heard of this failure, and a colleague may be driving the job now.
        Ok(Job { status: Status::Failed(Halt::Files(why)), .. }) => Err(Failure::failed(format!(
            "This process has stopped driving {id}. {why} {} shows where it stands.",
            id.command("status")
        ))),
        ended => Ok(ended?),
    }
}

struct JobMeter {
    bar: ProgressBar,
    last: Mutex<Job>,
}

impl JobMeter {
    fn new(job: Job) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")
            .unwrap_or(ProgressStyle::default_bar())
            .progress_chars(&output::for_people("█░"));
        let bar =
            ProgressBar::new(job.progress().1.into()).with_style(style).with_finish(ProgressFinish::AndClear);
        Self { bar, last: job.into() }
    }

    fn last(&self) -> MutexGuard<'_, Job> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn show(&self, job: &Job) {
        let before = std::mem::replace(&mut *self.last(), job.clone());
        if before.id != job.id {
            self.bar.set_length(job.progress().1.into());
            return self.say(&format!("{}: {}.", report::job::name(job), job.title));
        }
        for (was, task) in before.tasks().zip(job.tasks()) {
            if self.is_news(was, task) {
                self.say(format!("{}: {}. {}", task.state, task.title, task.detail).trim_end());
            }
        }
        let wait = report::job::reason(job).filter(|_| job.status.is_running());
        // What someone has to act on is said in full, and stays on the screen.
        if let Some(wait) = wait.as_ref().filter(|_| job.status != before.status)
            && (self.bar.is_hidden() || job.awaits_approval())
        {
            self.say(wait);
        }
        let is_busy =
            |task: &&Task| task.state == TaskState::Running || !(task.is_over() || task.detail.is_empty());
        let busy =
            job.tasks().filter(is_busy).map(|task| format!("{} {}", task.resource.short(), task.detail));
        self.bar.set_position(job.progress().0.into());
        self.bar.set_message(output::for_people(&text::printable(&text::join(
            wait.into_iter().chain(busy),
            " ",
        ))));
    }

    /// On a terminal, what is under way stays in the bar.
    fn is_news(&self, was: &Task, task: &Task) -> bool {
        let is_under_way = matches!(task.state, TaskState::Running | TaskState::Waiting);
        (was.state, &was.detail) != (task.state, &task.detail) && (self.bar.is_hidden() || !is_under_way)
    }

    fn say(&self, line: &str) {
        self.bar.suspend(|| output::say(line));
    }
}
