//! This module defines the Operations view, which lists running and recent GKE operations.

use super::pane::Selection;
use super::preview::Height;
use super::table::Table;
use crate::fleet::State;
use crate::report::activity::{self, OperationRow};
use crate::report::{Block, Cell, Tone, who};
use crate::text;
use crate::tui::actions::Action;

pub fn operations() -> Table<OperationRow> {
    Table {
        what: "operations",
        rows: |data| {
            (
                OperationRow::all(&data.fleet.snapshot, &data.filter),
                data.fleet.snapshot.projects.values().map(|project| project.operations().len()).sum(),
            )
        },
        columns: |_, data| who::operations(&data.fleet.snapshot),
        key: |row| row.operation.id.to_string(),
        mark: |row, _| {
            activity::state(&row.operation).tone.of(match row.operation.state {
                State::Done => "●",
                State::Failed => "✖",
                State::Cancelled => "▲",
                _ => "◐",
            })
        },
        selection: |row| Selection {
            resource: row.operation.target.clone(),
            operation: Some(row.operation.id.clone()),
            ..Selection::default()
        },
        preview: |OperationRow { operation, project }, data| {
            let progress = Block::Text(Cell::plain(format!(
                "{}{}: {}",
                operation.kind.in_words(),
                who::by(who::of_operation(&data.fleet.snapshot, project, operation).latest().as_ref()),
                activity::operation_progress(operation, data.now)
            )));
            let failure =
                operation.failure().map(|failure| Block::Item(Tone::Bad.of("✖"), Cell::plain(failure)));
            let blocks =
                failure.into_iter().chain([progress, Block::Text(Tone::Dim.of(&operation.id))]).collect();
            (text::join(&operation.target, ""), blocks)
        },
        preview_height: Height::Lines(3),
        banner: |_, _, _| Vec::new(),
        empty: |data| {
            data.fleet
                .snapshot
                .projects
                .values()
                .any(|project| project.saved)
                .then(|| "A saved fleet holds no operations.".into())
        },
        scrolls_sideways: false,
        actions: &[Action::Open, Action::Edit, Action::Filter, Action::Sort],
    }
}
