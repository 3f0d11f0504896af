//! This module defines the Rollouts view, which lists each job wave by wave.

use std::sync::Arc;

use serde_json::json;

use super::pane::{Selection, ViewData};
use super::preview::PreviewHeight;
use super::table::TableView;
use crate::job::{Job, Task, TaskState, Wave};
use crate::report::{Block, Cell, Column, Tone, job};
use crate::text;
use crate::tui::actions::Action;

/// Holds one wave of a job, as a table row.
#[derive(Clone)]
pub struct WaveRow {
    job: Arc<Job>,
    /// The wave's number, counted from 1.
    number: usize,
    wave: Wave,
}

impl WaveRow {
    fn state(&self) -> TaskState {
        let has = |state: &TaskState| self.wave.tasks.iter().any(|task| task.state == *state);
        [TaskState::Failed, TaskState::Running, TaskState::Waiting, TaskState::Done]
            .into_iter()
            .find(has)
            .unwrap_or(TaskState::Skipped)
    }

    /// Lists each cluster in the wave, with a status symbol for each of its steps.
    fn step_symbols(&self) -> Cell {
        let marks = |tasks: &[Task]| text::join(tasks.iter().map(|task| job::mark(task.state).text), "");
        let named =
            self.wave.clusters().map(|tasks| format!("{} {}", tasks[0].resource.cluster.name, marks(tasks)));
        let unnamed = self.wave.clusters().map(marks);
        job::mark(self.state()).tone.of(text::join(named, "  ")).with_short(text::join(unnamed, " "))
    }

    /// Blanks the cell except on a job's first row, so that job-wide values appear once.
    fn if_first(&self, cell: Cell) -> Cell {
        if self.number == 1 { cell } else { Cell::default() }
    }

    fn preview(&self) -> (String, Vec<Block>) {
        let reason = self.job.status.reason().map(|reason| Block::Text(Tone::Warn.of(reason)));
        let reason =
            reason.into_iter().chain(self.job.reason.iter().map(|given| Block::field("Reason", given)));
        let (over, left): (Vec<&Task>, Vec<&Task>) =
            self.wave.tasks.iter().partition(|task| task.is_finished());
        let title = format!("{} · {}", self.job.title, job::wave_name(self.number, &self.wave));
        (title, reason.chain(left.into_iter().chain(over).map(job::task)).collect())
    }
}

pub fn matches_filter(job: &Job, data: &ViewData) -> bool {
    let words = format!("{} {} {} {}", job.id, job.title, job.status.word(), text::join(&job.reason, ""));
    job.tasks().any(|task| data.filter.matches_target(&data.fleet.snapshot, Some(&task.resource), &words))
}

/// Returns all the waves of each matching job. Waves are not filtered singly, because only the first row names the job.
fn rows(data: &ViewData) -> (Vec<WaveRow>, usize) {
    let mut rows = Vec::new();
    for job in data.jobs.iter().rev().filter(|job| matches_filter(job, data)) {
        rows.extend((1..).zip(job.waves()).map(|(number, wave)| WaveRow {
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

pub fn jobs() -> TableView<WaveRow> {
    TableView {
        row_noun: "rollouts",
        rows,
        columns: |_, _| {
            vec![
                Column::new("id", "ROLLOUT", 1, |row: &WaveRow| json!(row.job.id))
                    .display(|row, _| row.if_first(Cell::plain(&row.job.id))),
                Column::new("title", "WHAT", 1, |row: &WaveRow| json!(row.job.title))
                    .display(|row, _| row.if_first(Cell::plain(&row.job.title))),
                Column::new("state", "STATE", 0, |row: &WaveRow| {
                    json!(job::state_for_scripts(&row.job.status))
                })
                .display(|row, _| row.if_first(job::state(&row.job.status))),
                Column::new("wave", "WAVE", 0, |row: &WaveRow| json!(row.number)),
                Column::new("steps", "STEPS", 0, |row: &WaveRow| json!(row.wave.tasks.len()))
                    .display(|row, _| row.step_symbols()),
            ]
        },
        key: |row| row_key(&row.job, row.number),
        mark: |row, _| job::mark(row.state()),
        selection: |row| Selection { job: Some(row.job.id.clone()), ..Selection::default() },
        preview: |row, _| row.preview(),
        preview_height: PreviewHeight::Lines(12),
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
