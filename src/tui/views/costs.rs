//! This module defines the Costs view, which lists the estimated monthly cost of each cluster and pool.

use super::pane::Data;
use super::parts::{caveats, unread};
use super::table::Table;
use crate::fleet::Resource;
use crate::fleet::cloud::{LEFT_OUT, Source};
use crate::report::{Block, Cell, Line, Tone, costs, lay_out};
use crate::tui::actions::Action;

fn costs_banner(rows: &[Resource], data: &Data, width: usize) -> Vec<Line> {
    let mut blocks = Vec::new();
    let unread = caveats(unread(data, &[Source::Prices, Source::MachineTypes]));
    if let Some(total) = costs::total(rows, data.now) {
        blocks.push(Block::Text(Cell::plain(format!("{total} {LEFT_OUT}"))));
    } else if unread.is_empty() {
        let is_saved = rows.iter().any(|row| row.project.saved);
        let note = if is_saved { "A saved fleet holds no prices." } else { "Reading the prices…" };
        blocks.push(Block::Text(Tone::Dim.of(note)));
    }
    blocks.extend(unread);
    lay_out(&blocks, width)
}

pub fn costs() -> Table<Resource> {
    Table {
        what: "clusters",
        rows: |data| {
            let mut rows = costs::rows(data.fleet.snapshot.resources());
            let total = rows.len();
            rows.retain(|one| data.filter.matches(one));
            (rows, total)
        },
        columns: |_, data| costs::columns(data.now),
        mark: |_, _| Cell::default(),
        preview: |resource, data| {
            let mut fields = costs::fields(resource, data.now);
            fields.retain(|block| matches!(block, Block::Field(..)));
            (resource.id().to_string(), fields)
        },
        banner: costs_banner,
        actions: &[Action::Open, Action::Sort, Action::Filter, Action::Edit, Action::Export],
        ..super::resources::clusters()
    }
}
