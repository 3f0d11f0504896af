//! The parts that views share.

use jiff::Timestamp;

use super::pane::Data;
use crate::report::formats::{self, Unwritable};
use crate::report::{Block, Column, Tone};
use crate::tui::actions::{Action, Export};
use crate::tui::view::View;

/// Why a view has no rows, and what to do next. It never says "none" about what could not be read.
pub fn nothing_here(what: &str, data: &Data, hidden_by_filter: bool) -> Vec<Block> {
    let mut blocks = vec![
        Block::Text(Tone::Plain.of("")),
        Block::Text(Tone::Plain.of(why_empty(what, data, hidden_by_filter))),
    ];
    for problem in data.fleet.snapshot.problems().take(5) {
        blocks.push(Block::Item(Tone::Bad.of("✖"), Tone::Plain.of(problem)));
    }
    blocks
}

fn why_empty(what: &str, data: &Data, hidden_by_filter: bool) -> String {
    let snapshot = &data.fleet.snapshot;
    let projects_key = data.keys.key(Action::Show(View::Projects));
    if hidden_by_filter {
        format!("No {what} match the filter. Press {} to clear it.", data.keys.key(Action::Back))
    } else if snapshot.is_loading() {
        format!("Reading the fleet… {projects_key} shows each project.")
    } else if snapshot.is_partial() {
        format!(
            "No {what} in what could be read. {projects_key} shows each project, and {} tries again. `fleetglass doctor` checks your access.",
            data.keys.key(Action::Refresh)
        )
    } else if snapshot.projects.is_empty() {
        "No project was found. Check --project, --folder or --from.".into()
    } else {
        format!(
            "No {what} in {}. To watch others, start with --project or --folder, or press {} for a context.",
            crate::text::count(snapshot.projects.len(), "project"),
            data.keys.key(Action::Contexts)
        )
    }
}

/// Data formats have every field. Markdown is for people, and has the columns that `is_shown` accepts.
pub fn exported<R>(
    format: Export,
    columns: &[Column<R>],
    rows: &[R],
    is_shown: impl Fn(&Column<R>) -> bool,
    now: Timestamp,
) -> Result<String, Unwritable> {
    match format {
        Export::Csv => formats::csv(columns, rows),
        Export::Json => formats::json(&formats::objects(columns, rows)),
        Export::Markdown => Ok(formats::markdown(
            &columns.iter().filter(|column| is_shown(column)).collect::<Vec<_>>(),
            rows,
            now,
        )),
    }
}
