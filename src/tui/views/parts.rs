//! The parts that views share.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::pane::Data;
use crate::report::formats::{self, Unwritable};
use crate::report::{Block, Column, Tone, lay_out};
use crate::tui::actions::{Action, Export};
use crate::tui::paint;
use crate::tui::view::View;

/// How much room a view's preview gets.
#[derive(Clone, Copy)]
pub enum Height {
    /// And a little more on a tall screen.
    Lines(u16),
    /// All that the rows leave, and at least half.
    Spare,
}

impl Height {
    pub fn within(self, area: Rect, rows: usize) -> u16 {
        // The header, and a gap below the rows.
        let table = u16::try_from(rows + 2).unwrap_or(u16::MAX);
        match self {
            _ if area.height < 14 => 0,
            Self::Lines(wanted) => (wanted + area.height / 10).min(area.height / 3),
            Self::Spare => area.height.saturating_sub(table).max(area.height / 2),
        }
    }
}

/// Draws a titled pane about the selection at the bottom of `area`, and returns what is left above it.
pub fn preview(buffer: &mut Buffer, area: Rect, height: u16, about: Option<(String, Vec<Block>)>) -> Rect {
    let [above, pane] = area.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]));
    let Some((title, blocks)) = about else { return area };
    paint::rule(buffer, pane, &title);
    let (mut lines, room) =
        (lay_out(&blocks, usize::from(area.width).saturating_sub(1)), usize::from(height).saturating_sub(1));
    if let Some(last) = room.checked_sub(1).filter(|_| lines.len() > room) {
        lines[last].push(Tone::Dim.of(" …"));
    }
    paint::lines(buffer, paint::below(pane, 1), &lines);
    above
}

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
