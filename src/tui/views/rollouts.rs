//! The Rollouts view: each rollout, wave by wave.

use serde_json::json;

use super::Selection;
use super::table::Table;
use crate::change::rollout::{Rollout, Task, TaskState};
use crate::report::{Block, Cell, Column, Tone, rollout};
use crate::text;
use crate::tui::actions::Action;

/// A rollout, and one of its waves.
type Row = (std::sync::Arc<Rollout>, usize);

fn tasks((rollout, wave): &Row) -> &[Task] {
    &rollout.waves[*wave].tasks
}

fn state(row: &Row) -> TaskState {
    let has = |state| tasks(row).iter().any(|task| task.state == state);
    [TaskState::Failed, TaskState::Running, TaskState::Waiting]
        .into_iter()
        .find(|state| has(*state))
        .unwrap_or(TaskState::Done)
}

/// Each cluster with a mark for each of its steps.
fn picture(row: &Row) -> Cell {
    let clusters = || tasks(row).chunk_by(|a, b| a.resource.cluster == b.resource.cluster);
    let marks = |tasks: &[Task]| text::join(tasks.iter().map(|task| rollout::mark(task.state).text), "");
    let named = clusters().map(|tasks| format!("{} {}", tasks[0].resource.cluster.name, marks(tasks)));
    rollout::mark(state(row))
        .tone
        .of(text::join(named, "  "))
        .or_briefly(text::join(clusters().map(marks), " "))
}

pub fn rollouts() -> Table<Row> {
    Table {
        what: "rollouts",
        rows: |data| {
            // A rollout is shown whole or not at all, since only its first row names it.
            let wanted = data.rollouts.iter().rev().filter(|one| {
                let words = format!("{} {} {}", one.id.as_str(), one.title, one.state);
                one.tasks().any(|task| {
                    data.filter.matches_target(&data.fleet.snapshot, Some(&task.resource), &words)
                })
            });
            let rows = wanted.flat_map(|one| (0..one.waves.len()).map(|wave| (one.clone(), wave)));
            (rows.collect(), data.rollouts.iter().map(|one| one.waves.len()).sum())
        },
        columns: |_, _| {
            let on_first = |row: &Row, cell: Cell| if row.1 == 0 { cell } else { Cell::default() };
            vec![
                Column::new("id", "ROLLOUT", 1, |row: &Row| json!(row.0.id))
                    .shown(move |row, _| on_first(row, Cell::plain(row.0.id.as_str()))),
                Column::new("title", "WHAT", 1, |row: &Row| json!(row.0.title))
                    .shown(move |row, _| on_first(row, Cell::plain(&row.0.title))),
                Column::new("state", "STATE", 0, |row: &Row| json!(row.0.state))
                    .shown(move |row, _| on_first(row, rollout::state(row.0.state))),
                Column::new("wave", "WAVE", 0, |row: &Row| json!(row.1 + 1)),
                Column::new("steps", "STEPS", 0, |row: &Row| json!(tasks(row).len()))
                    .shown(|row, _| picture(row)),
            ]
        },
        key: |row| format!("{} {}", row.0.id.as_str(), row.1),
        mark: |row, _| rollout::mark(state(row)),
        selection: |row| Selection { rollout: Some(row.0.id.clone()), ..Selection::default() },
        preview: |row, _| {
            let reason = Some(&row.0.reason)
                .filter(|reason| !reason.is_empty())
                .map(|reason| Block::Text(Tone::Warn.of(reason)));
            let (over, left): (Vec<&Task>, Vec<&Task>) = tasks(row).iter().partition(|task| task.is_over());
            (
                format!("{} · {}", row.0.title, rollout::wave_name(row.1)),
                reason.into_iter().chain(left.into_iter().chain(over).map(rollout::task)).collect(),
            )
        },
        preview_height: 12,
        banner: |_, _| Vec::new(),
        empty: |data| {
            let (mark, roll) = (data.keys.key(Action::Mark), data.keys.key(Action::RollOut));
            Some(format!(
                "No rollout yet. Mark clusters or pools with {mark}, or select a finding in the Overview, and press {roll}."
            ))
        },
        scrolls_sideways: false,
        actions: &[Action::Pause],
    }
}
