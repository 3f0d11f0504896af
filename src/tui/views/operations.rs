//! This module defines the Operations view, which lists running and recent GKE operations.

use super::pane::Selection;
use super::preview::PreviewHeight;
use super::table::TableView;
use crate::fleet::OperationState;
use crate::report::activity::{self, OperationRow};
use crate::report::{Block, Cell, Tone, attribution};
use crate::text;
use crate::tui::actions::Action;

pub fn operations() -> TableView<OperationRow> {
    TableView {
        row_noun: "operations",
        rows: |data| {
            (
                OperationRow::all(&data.fleet.snapshot, &data.filter),
                data.fleet.snapshot.projects.values().map(|project| project.operations().len()).sum(),
            )
        },
        columns: |_, data| attribution::operation_columns(&data.fleet.snapshot),
        key: |row| row.operation.id.to_string(),
        mark: |row, _| {
            activity::operation_state(&row.operation).tone.of(match row.operation.state {
                OperationState::Done => "●",
                OperationState::Failed => "✖",
                OperationState::Cancelled => "▲",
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
                operation.kind.describe(),
                attribution::caller_suffix(
                    attribution::operation_caller(&data.fleet.snapshot, project, operation).latest().as_ref()
                ),
                activity::operation_progress(operation, data.now)
            )));
            let failure =
                operation.failure().map(|failure| Block::Item(Tone::Bad.of("✖"), Cell::plain(failure)));
            let blocks =
                failure.into_iter().chain([progress, Block::Text(Tone::Dim.of(&operation.id))]).collect();
            (text::join(&operation.target, ""), blocks)
        },
        preview_height: PreviewHeight::Lines(3),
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
