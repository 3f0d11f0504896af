//! A rollout before it starts, and as it goes.

use serde_json::json;

use super::{Block, Cell, Column, Tone, bar};
use crate::change::Verdict;
use crate::change::rollout::{Proposal, Rollout, State, Task, TaskState, Wave};
use crate::text::{self, count};

pub fn mark(state: TaskState) -> Cell {
    match state {
        TaskState::Waiting => Tone::Dim.of("○"),
        TaskState::Running => Tone::Busy.of("◐"),
        TaskState::Done => Tone::Good.of("●"),
        TaskState::Skipped => Tone::Dim.of("–"),
        TaskState::Failed => Tone::Bad.of("✖"),
    }
}

fn recreated<'a>(tasks: impl Iterator<Item = &'a Task> + Clone) -> String {
    let at_least = if tasks.clone().any(|task| task.recreates.is_none()) { "at least " } else { "" };
    format!(
        "{at_least}{}",
        count(tasks.filter_map(|task| task.recreates).map(u64::from).sum::<u64>(), "node")
    )
}

pub fn task(task: &Task) -> Block {
    let nodes = Some(task)
        .filter(|task| task.recreates != Some(0))
        .map(|task| format!(", recreating {}", recreated([task].into_iter())));
    let text = format!(
        "{} in {}{}. {}",
        task.title,
        task.resource.cluster.project,
        nodes.unwrap_or_default(),
        task.detail
    );
    Block::Item(mark(task.state), Cell::plain(text.trim_end()))
}

pub fn wave_name(index: usize) -> String {
    format!("Wave {}{}", index + 1, if index == 0 { " (canary)" } else { "" })
}

pub fn waves(waves: &[Wave]) -> Vec<Block> {
    waves
        .iter()
        .enumerate()
        .flat_map(|(i, wave)| [Block::heading(wave_name(i))].into_iter().chain(wave.tasks.iter().map(task)))
        .collect()
}

/// The totals, then blocks and risks, then every wave and step.
pub fn preview(proposal: &Proposal) -> Vec<Block> {
    let (tasks, pace) = (proposal.waves.iter().flat_map(|wave| &wave.tasks), proposal.pace);
    let soak = Some(pace.soak_seconds)
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!(" Each wave soaks for {seconds}s."));
    let totals = match proposal.waves.len() {
        0 if proposal.verdicts.is_empty() => format!(
            "Nothing to change. Of {} selected, each is already there or beyond, or is Autopilot's.",
            proposal.skipped
        ),
        waves => format!(
            "{} in {}, recreating {}, up to {} at once.{}{}{}",
            count(tasks.clone().count(), "step"),
            count(waves, "wave"),
            recreated(tasks),
            count(pace.max_parallel, "cluster"),
            match proposal.skipped {
                0 => String::new(),
                n => format!(" {n} more selected need no change."),
            },
            soak.unwrap_or_default(),
            if pace.in_window { " Steps start only inside maintenance windows." } else { "" },
        ),
    };
    let verdicts = proposal.verdicts.iter().map(|(id, verdict)| {
        super::plan::verdict(&Verdict {
            reason: format!("{}: {}", id.short(), verdict.reason),
            ..verdict.clone()
        })
    });
    [Block::heading(&proposal.title), Block::Text(Cell::plain(totals))]
        .into_iter()
        .chain(verdicts)
        .chain(waves(&proposal.waves))
        .collect()
}

pub fn state(state: State) -> Cell {
    match state {
        State::Running => Tone::Busy,
        State::Done => Tone::Good,
        State::Failed => Tone::Bad,
        State::Paused | State::Aborted => Tone::Warn,
    }
    .of(state)
}

pub fn columns() -> Vec<Column<Rollout>> {
    vec![
        Column::new("id", "ID", 0, |r: &Rollout| json!(r.id)),
        Column::new("created", "STARTED", 0, |r: &Rollout| json!(r.created))
            .shown(|r, now| Cell::plain(text::ago(r.created, now))),
        Column::new("title", "WHAT", 0, |r: &Rollout| json!(r.title)),
        Column::new("state", "STATE", 0, |r: &Rollout| json!(r.state)).shown(|r, _| state(r.state)),
        Column::new("done", "STEPS", 0, |r: &Rollout| json!(r.progress().0))
            .shown(|r, _| Cell::plain(bar(r.progress().0, r.progress().1, 10))),
        Column::data("total", |r: &Rollout| json!(r.progress().1)),
        Column::new("reason", "REASON", 0, |r: &Rollout| {
            json!(Some(&r.reason).filter(|reason| !reason.is_empty()))
        }),
    ]
}

/// Each step with the number of its wave.
pub fn steps(waves: &[Wave]) -> Vec<(usize, Task)> {
    (1..)
        .zip(waves)
        .flat_map(|(number, wave)| wave.tasks.iter().map(move |task| (number, task.clone())))
        .collect()
}

pub fn step_columns() -> Vec<Column<(usize, Task)>> {
    type Row = (usize, Task);
    vec![
        Column::data("wave", |row: &Row| json!(row.0)),
        Column::data("resource", |row: &Row| json!(row.1.resource)),
        Column::data("what", |row: &Row| json!(row.1.title)),
        Column::data("recreates", |row: &Row| json!(row.1.recreates)),
        Column::data("risks", |row: &Row| json!(row.1.accepted)),
        Column::data("state", |row: &Row| json!(row.1.state)),
        Column::data("detail", |row: &Row| json!(row.1.detail)),
    ]
}
