//! This module keeps the messages below the view: running changes, their results, new alerts and lasting errors.

use super::alerts::Alerts;
use super::tracker::ChangeTracker;
use super::views::ViewData;
use crate::drift::SourceError;
use crate::report::{Block, Cell, Line, Tone, lay_out};
use crate::text::count;

/// A `StatusBar` holds everything that is shown between the view and the key hints.
#[derive(Default)]
pub struct StatusBar {
    pub tracker: ChangeTracker,
    alerts: Alerts,
    /// These errors are shown until the declared state, or the snoozes, can be read again.
    pub source_error: Option<SourceError>,
    pub snooze_error: Option<String>,
}

impl StatusBar {
    /// Returns one sentence about the critical findings that are new in this data, if there are any.
    pub fn new_critical(&mut self, data: &ViewData) -> Option<String> {
        let mut new = self.alerts.new_findings(&data.fleet, data.now);
        new.retain(|finding| data.snoozes.hiding(finding, data.now).is_none());
        let (first, others) = new.split_first()?;
        let more =
            if others.is_empty() { String::new() } else { format!(" And {}.", count(others.len(), "other")) };
        Some(format!("New, and critical, on {}: {}{more}", first.resource.id().short(), first.message))
    }

    pub fn lines(&self, width: usize, notice: Option<Cell>, data: &ViewData) -> Vec<Line> {
        let mut lines = self.tracker.lines(width, data.now);
        lines.extend(notice.into_iter().flat_map(|notice| lay_out(&[Block::Text(notice)], width)).take(5));
        let errors = [
            data.totals.failed_login.as_ref().map(|why| format!("{why} What is shown is stale.")),
            self.source_error.as_ref().map(|why| format!("Drift is out of date. {why}")),
            self.snooze_error.clone(),
        ];
        for error in errors.into_iter().flatten() {
            lines.extend(
                lay_out(&[Block::Item(Tone::Bad.mark(), Tone::Bad.of(error))], width).into_iter().take(3),
            );
        }
        lines
    }
}
