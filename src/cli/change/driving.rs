//! Driving a job, with its progress on standard error: a bar on a terminal, and lines in a pipe.

use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::cli::exit::Failure;
use crate::cli::output;
use crate::cli::setup::Setup;
use crate::cli::signals::interruption;
use crate::connection::NotStarted;
use crate::job::{Halt, Job, JobError, Orders, Status, Task, TaskState};
use crate::{report, text};

/// Returns the job as it is left. Ctrl-C interrupts it.
pub async fn drive(setup: &Setup, job: Job, orders: &Orders) -> Result<Job, Failure> {
    let (connection, id) = (setup.connection().await?, job.id.clone());
    let meter = JobMeter::new(job);
    let show = |job: &Job| meter.show(job);
    let ended = tokio::select! {
        biased;
        exit = interruption() => return Err(exit.because(report::job::farewell(&meter.last()))),
        ended = connection.drive(&id, orders, &show) => ended,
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
