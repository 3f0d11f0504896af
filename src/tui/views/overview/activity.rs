//! This module builds the Overview's "Running" and "Changed in the last hour" sections.

use std::sync::Arc;

use jiff::Timestamp;

use super::list_builder::{FOLD_AFTER, ListBuilder, ListRow, RowTarget};
use crate::fleet::{ObservedChange, Operation, OperationId, RecentChanges, ResourceId};
use crate::job::Job;
use crate::report::activity::{self, OperationRow};
use crate::report::{self, Tone, attribution};
use crate::text;
use crate::tui::views::{ViewData, rollouts};

/// Holds the jobs and operations that match the filter.
pub struct Activity {
    /// The unfinished jobs, newest first.
    pub jobs: Vec<Arc<Job>>,
    pub running: Vec<Operation>,
    ended: Vec<Operation>,
}

impl Activity {
    pub fn new(data: &ViewData) -> Self {
        let operations =
            OperationRow::all(&data.fleet.snapshot, &data.filter).into_iter().map(|row| row.operation);
        let (running, ended) = operations.partition(Operation::is_active);
        let jobs = data
            .jobs
            .iter()
            .rev()
            .filter(|job| !job.status.is_finished() && rollouts::matches_filter(job, data));
        Self { jobs: jobs.cloned().collect(), running, ended }
    }

    /// Returns the time, resource and description of each recent change, newest first. It skips the operations in `told`.
    fn recent<'a>(
        &'a self,
        already_shown: &[&OperationId],
        data: &'a ViewData,
    ) -> Vec<(Timestamp, &'a ResourceId, String)> {
        let is_recent = |at: &Timestamp| data.now.duration_since(*at) < RecentChanges::RECENT;
        let ended = self.ended.iter().filter(|op| !already_shown.contains(&&op.id)).filter_map(|op| {
            let (at, on) = (op.ended.filter(is_recent)?, op.target.as_ref()?);
            let how = op.failure().map_or(op.state.to_string(), |failure| format!("{}. {failure}", op.state));
            Some((at, on, format!("{}{}: {how}", op.kind.describe(), caller_suffix(op, data))))
        });
        let snapshot = &data.fleet.snapshot;
        let changes = snapshot.projects.values().flat_map(|project| &project.recent_changes.changes);
        let passes = |seen: &&ObservedChange| {
            is_recent(&seen.at)
                && data.filter.matches_target(snapshot, Some(&seen.resource), &seen.description)
        };
        let seen = changes.filter(passes).map(|seen| {
            let by = attribution::caller_suffix(
                attribution::call_for_observed_change(snapshot, seen).as_ref().map(|call| &call.caller),
            );
            (seen.at, &seen.resource, format!("{}{by}", seen.description))
        });
        let mut recent: Vec<_> = ended.chain(seen).collect();
        recent.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        recent
    }
}

fn caller_suffix(op: &Operation, data: &ViewData) -> String {
    let caller = op
        .target
        .as_ref()
        .and_then(|on| attribution::operation_caller(&data.fleet.snapshot, &on.cluster.project, op).latest());
    attribution::caller_suffix(caller.as_ref())
}

fn job_row(job: &Job) -> ListRow {
    let (state, (done, steps)) = (report::job::state(&job.status), job.progress());
    let why = job.status.reason().unwrap_or_default();
    let text = format!("{}, {}: {}. {why}", report::progress_bar(done, steps, 10), state.text, job.title);
    let mut row = ListRow::event(job.id.to_string(), state.tone.mark(), job.kind.to_string(), None, text);
    (row.resource_label, row.preview.0) = (job.id.to_string(), job.name());
    ListRow { target: RowTarget::Job(job.id.clone(), rollouts::row_key(job, 1)), ..row }
}

impl ListBuilder {
    pub fn add_running(&mut self, activity: &Activity, data: &ViewData) {
        if !activity.jobs.is_empty() || !activity.running.is_empty() {
            self.heading("Running");
        }
        self.group(
            "jobs",
            "Rollouts, replacements and drains that are not over.",
            &activity.jobs,
            FOLD_AFTER,
            |job| job_row(job),
        );
        self.group("running", "Operations under way.", &activity.running, FOLD_AFTER, |op| {
            let progress = activity::operation_progress(op, data.now) + &caller_suffix(op, data);
            ListRow::event(
                op.id.to_string(),
                Tone::Busy.mark(),
                op.kind.describe(),
                op.target.as_ref(),
                progress,
            )
        });
    }

    /// Adds the recent changes, except for the operations in `told`, which a finding's row already reports.
    pub fn add_changed(&mut self, activity: &Activity, already_shown: &[&OperationId], data: &ViewData) {
        let recent = activity.recent(already_shown, data);
        if !recent.is_empty() {
            self.heading("Changed in the last hour");
        }
        self.group(
            "changes",
            "Operations that ended, and what was seen to change.",
            &recent,
            FOLD_AFTER,
            |(at, on, what)| {
                ListRow::event(
                    format!("{at} {on} {what}"),
                    Tone::Dim.mark(),
                    text::ago(*at, data.now),
                    Some(on),
                    what.clone(),
                )
            },
        );
    }
}
