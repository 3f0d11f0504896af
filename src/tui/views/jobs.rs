//! This module defines the Rollouts view, which lists each job wave by wave.

use std::sync::Arc;

use serde_json::json;

use super::pane::{Data, Selection};
use super::preview::Height;
use super::table::Table;
use crate::job::{Job, Task, TaskState, Wave};
use crate::report::{Block, Cell, Column, Tone, job};
use crate::text;
use crate::tui::actions::Action;

/// Holds one wave of a job, as a table row.
#[derive(Clone)]
pub struct Row {
    job: Arc<Job>,
    /// The wave's number, counted from 1.
    number: usize,
    wave: Wave,
}

impl Row {
    fn state(&self) -> TaskState {
        let has = |state: &TaskState| self.wave.tasks.iter().any(|task| task.state == *state);
        [TaskState::Failed, TaskState::Running, TaskState::Waiting, TaskState::Done]
            .into_iter()
            .find(has)
            .unwrap_or(TaskState::Skipped)
    }

    /// Lists each cluster in the wave, with a status symbol for each of its steps.
    fn picture(&self) -> Cell {
        let marks = |tasks: &[Task]| text::join(tasks.iter().map(|task| job::mark(task.state).text), "");
        let named =
            self.wave.clusters().map(|tasks| format!("{} {}", tasks[0].resource.cluster.name, marks(tasks)));
        let unnamed = self.wave.clusters().map(marks);
        job::mark(self.state()).tone.of(text::join(named, "  ")).or_briefly(text::join(unnamed, " "))
    }

    /// Blanks the cell except on a job's first row, so that job-wide values appear once.
    fn if_first(&self, cell: Cell) -> Cell {
        if self.number == 1 { cell } else { Cell::default() }
    }

    fn preview(&self) -> (String, Vec<Block>) {
        let reason = self.job.status.reason().map(|reason| Block::Text(Tone::Warn.of(reason)));
        let reason =
            reason.into_iter().chain(self.job.reason.iter().map(|given| Block::field("Reason", given)));
        let (over, left): (Vec<&Task>, Vec<&Task>) = self.wave.tasks.iter().partition(|task| task.is_over());
        let title = format!("{} · {}", self.job.title, job::wave_name(self.number, &self.wave));
        (title, reason.chain(left.into_iter().chain(over).map(job::task)).collect())
    }
}

pub fn passes(job: &Job, data: &Data) -> bool {
    let words = format!("{} {} {} {}", job.id, job.title, job.status.word(), text::join(&job.reason, ""));
    job.tasks().any(|task| data.filter.matches_target(&data.fleet.snapshot, Some(&task.resource), &words))
}

/// Returns all the waves of each matching job. Waves are not filtered singly, because only the first row names the job.
fn rows(data: &Data) -> (Vec<Row>, usize) {
    let mut rows = Vec::new();
    for job in data.jobs.iter().rev().filter(|job| passes(job, data)) {
        rows.extend((1..).zip(job.waves()).map(|(number, wave)| Row {
            job: job.clone(),
            number,
            wave: wave.clone(),
        }));
    }
    (rows, data.jobs.iter().map(|job| job.waves().count()).sum())
}

pub fn row_key(job: &Job, wave: usize) -> String {
    format!("{} {wave}", job.id)
}

pub fn jobs() -> Table<Row> {
    Table {
        what: "rollouts",
        rows,
        columns: |_, _| {
            vec![
                Column::new("id", "ROLLOUT", 1, |row: &Row| json!(row.job.id))
                    .shown(|row, _| row.if_first(Cell::plain(&row.job.id))),
                Column::new("title", "WHAT", 1, |row: &Row| json!(row.job.title))
                    .shown(|row, _| row.if_first(Cell::plain(&row.job.title))),
                Column::new("state", "STATE", 0, |row: &Row| json!(job::state_for_scripts(&row.job.status)))
                    .shown(|row, _| row.if_first(job::state(&row.job.status))),
                Column::new("wave", "WAVE", 0, |row: &Row| json!(row.number)),
                Column::new("steps", "STEPS", 0, |row: &Row| json!(row.wave.tasks.len()))
                    .shown(|row, _| row.picture()),
            ]
        },
        key: |row| row_key(&row.job, row.number),
        mark: |row, _| job::mark(row.state()),
        selection: |row| Selection { job: Some(row.job.id.clone()), ..Selection::default() },
        preview: |row, _| row.preview(),
        preview_height: Height::Lines(12),
        banner: |_, _, _| Vec::new(),
        empty: |data| {
            let (mark, roll) = (data.keys.key(Action::Mark), data.keys.key(Action::RollOut));
            Some(format!(
                "No rollout yet. Mark clusters or pools with {mark}, or select a finding in the Overview, and press {roll}."
            ))
        },
        scrolls_sideways: false,
        actions: &[Action::Pause, Action::Edit, Action::Back],
    }
}
