//! This module shows a change's progress on standard error.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output;
use crate::change::{Phase, Progress};
use crate::clock::Clock;
use crate::fleet::OperationId;
use crate::report::activity;
use crate::text;

/// A `ChangeSpinner` shows one live line on a terminal. In a pipe, it prints a line each time that the change advances.
pub struct ChangeSpinner {
    line: ProgressBar,
    clock: Clock,
    last: Mutex<LastProgress>,
}

#[derive(Default)]
struct LastProgress {
    /// This identifies the last line that was printed, without its elapsed time.
    key: String,
    operation: Option<OperationId>,
}

impl ChangeSpinner {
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
        let key = match &progress.phase {
            Phase::Following(operation) => {
                last.operation = Some(operation.id.clone());
                format!("{:?}", (&operation.id, operation.state, operation.progress, &operation.stage))
            }
            _ => message.clone(),
        };
        if !self.line.is_hidden() {
            self.line.enable_steady_tick(Duration::from_millis(120));
            self.line.set_message(output::display_text(&text::printable(&message)));
        } else if key != last.key {
            last.key = key;
            output::info(message);
        }
    }

    /// Clears the line, and returns the last GKE operation that was seen.
    pub fn finish(&self) -> Option<OperationId> {
        self.line.finish_and_clear();
        self.last.lock().unwrap_or_else(PoisonError::into_inner).operation.take()
    }
}
