//! Progress on standard error: one live line on a terminal, and a line for each step forward in a pipe.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output;
use crate::change::{Phase, Progress};
use crate::clock::Clock;
use crate::fleet::OperationId;
use crate::report::activity;
use crate::text;

pub struct Meter {
    line: ProgressBar,
    clock: Clock,
    /// What was last said, less the time; and the operation last seen.
    last: Mutex<(String, Option<OperationId>)>,
}

impl Meter {
    pub fn new(clock: Clock) -> Self {
        let style =
            ProgressStyle::with_template("{spinner} {wide_msg}").unwrap_or(ProgressStyle::default_spinner());
        let line = ProgressBar::new_spinner()
            .with_style(style.tick_chars("|/-\\ "))
            .with_finish(ProgressFinish::AndClear);
        Self { line, clock, last: Mutex::default() }
    }

    pub fn show(&self, progress: &Progress) {
        let message = format!(
            "{}: {}",
            progress.resource.short(),
            activity::change_progress(progress, self.clock.now())
        );
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let gist = match &progress.phase {
            Phase::Following(operation) => {
                last.1 = Some(operation.id.clone());
                format!("{:?}", (&operation.id, operation.state, operation.progress, &operation.stage))
            }
            _ => message.clone(),
        };
        if !self.line.is_hidden() {
            self.line.enable_steady_tick(Duration::from_millis(120));
            self.line.set_message(output::for_people(&text::printable(&message)));
        } else if std::mem::replace(&mut last.0, gist) != last.0 {
            output::say(message);
        }
    }

    /// Clears the line, and gives the operation last seen.
    pub fn finish(&self) -> Option<OperationId> {
        self.line.finish_and_clear();
        self.last.lock().unwrap_or_else(PoisonError::into_inner).1.take()
    }
}
