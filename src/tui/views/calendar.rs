//! This module defines the Calendar view, which lists upcoming auto-upgrades, maintenance windows, exclusions and support dates.

use super::pane::Selection;
use super::preview::Height;
use super::table::Table;
use crate::fleet::calendar::{Occasion, Upcoming};
use crate::report::{Block, Cell, Tone, calendar};
use crate::text;
use crate::tui::actions::Action;

pub fn calendar() -> Table<Upcoming> {
    Table {
        what: "dates",
        rows: |data| {
            let mut rows = calendar::rows(&data.fleet.snapshot, data.now, calendar::USUAL_WEEKS);
            let total = rows.len();
            rows.retain(|one| calendar::passes(one, &data.filter, &data.fleet.snapshot));
            (rows, total)
        },
        columns: |_, _| calendar::columns(),
        key: |one| {
            format!(
                "{} {} {}",
                one.resource,
                one.occasion,
                if one.occasion == Occasion::Window { one.at.to_string() } else { one.what.clone() }
            )
        },
        mark: |one, _| calendar::tone(one.occasion).mark(),
        selection: |one| Selection { resource: Some(one.resource.clone()), ..Selection::default() },
        preview: |one, _| {
            (
                one.resource.to_string(),
                vec![Block::Text(Cell::plain(&one.what)), Block::Text(Tone::Dim.of(text::minute(one.at)))],
            )
        },
        preview_height: Height::Lines(2),
        banner: |_, _, _| Vec::new(),
        empty: |_| None,
        scrolls_sideways: false,
        actions: &[Action::Open, Action::Upgrade, Action::Edit, Action::Filter, Action::Sort],
    }
}
