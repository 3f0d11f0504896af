//! This module builds the Overview's "Running" and "Changed in the last hour" sections.

use std::sync::Arc;

use jiff::Timestamp;

use super::outline::{FOLD_AFTER, Outline, Row, Target};
use crate::fleet::{Operation, OperationId, ResourceId, Sighting, Trail};
use crate::job::Job;
use crate::report::activity::{self, OperationRow};
use crate::report::{self, Tone, who};
use crate::text;
use crate::tui::views::{Data, jobs};

/// Holds the jobs and operations that match the filter.
pub struct Activity {
    /// The unfinished jobs, newest first.
    pub jobs: Vec<Arc<Job>>,
    pub running: Vec<Operation>,
    ended: Vec<Operation>,
}

impl Activity {
    pub fn of(data: &Data) -> Self {
        let operations =
            OperationRow::all(&data.fleet.snapshot, &data.filter).into_iter().map(|row| row.operation);
        let (running, ended) = operations.partition(Operation::is_active);
        let jobs = data.jobs.iter().rev().filter(|job| !job.status.is_over() && jobs::passes(job, data));
        Self { jobs: jobs.cloned().collect(), running, ended }
    }

    /// Returns the time, resource and description of each recent change, newest first. It skips the operations in `told`.
    fn recent<'a>(
        &'a self,
        told: &[&OperationId],
        data: &'a Data,
    ) -> Vec<(Timestamp, &'a ResourceId, String)> {
        let is_recent = |at: &Timestamp| data.now.duration_since(*at) < Trail::RECENT;
        let ended = self.ended.iter().filter(|op| !told.contains(&&op.id)).filter_map(|op| {
            let (at, on) = (op.ended.filter(is_recent)?, op.target.as_ref()?);
            let how = op.failure().map_or(op.state.to_string(), |failure| format!("{}. {failure}", op.state));
            Some((at, on, format!("{}{}: {how}", op.kind.in_words(), by(op, data))))
        });
        let snapshot = &data.fleet.snapshot;
        let sightings = snapshot.projects.values().flat_map(|project| &project.trail.sightings);
        let passes = |seen: &&Sighting| {
            is_recent(&seen.at) && data.filter.matches_target(snapshot, Some(&seen.resource), &seen.what)
        };
        let seen = sightings.filter(passes).map(|seen| {
            let by = who::by(who::call_of_sighting(snapshot, seen).as_ref().map(|call| &call.caller));
            (seen.at, &seen.resource, format!("{}{by}", seen.what))
        });
        let mut recent: Vec<_> = ended.chain(seen).collect();
        recent.sort_by_key(|(at, ..)| std::cmp::Reverse(*at));
        recent
    }
}

fn by(op: &Operation, data: &Data) -> String {
    let caller = op
        .target
        .as_ref()
        .and_then(|on| who::of_operation(&data.fleet.snapshot, &on.cluster.project, op).latest());
    who::by(caller.as_ref())
}

fn job_row(job: &Job) -> Row {
    let (state, (done, steps)) = (report::job::state(&job.status), job.progress());
    let why = job.status.reason().unwrap_or_default();
    let text = format!("{}, {}: {}. {why}", report::bar(done, steps, 10), state.text, job.title);
    let mut row = Row::event(job.id.to_string(), state.tone.mark(), job.kind.to_string(), None, text);
    (row.place, row.about.0) = (job.id.to_string(), report::job::name(job));
    Row { target: Target::Job(job.id.clone(), jobs::row_key(job, 1)), ..row }
}

impl Outline {
    pub fn add_running(&mut self, activity: &Activity, data: &Data) {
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
            let progress = activity::operation_progress(op, data.now) + &by(op, data);
            Row::event(op.id.to_string(), Tone::Busy.mark(), op.kind.in_words(), op.target.as_ref(), progress)
        });
    }

    /// Adds the recent changes, except for the operations in `told`, which a finding's row already reports.
    pub fn add_changed(&mut self, activity: &Activity, told: &[&OperationId], data: &Data) {
        let recent = activity.recent(told, data);
        if !recent.is_empty() {
            self.heading("Changed in the last hour");
        }
        self.group(
            "changes",
            "Operations that ended, and what was seen to change.",
            &recent,
            FOLD_AFTER,
            |(at, on, what)| {
                Row::event(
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
