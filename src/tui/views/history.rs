//! This module defines the History view, which lists the changes in the journal.

use super::pane::{Selection, ViewData};
use super::preview::PreviewHeight;
use super::table::TableView;
use crate::change::{Entry, OutcomeKind};
use crate::report::{Block, Tone, activity};
use crate::text;
use crate::tui::actions::Action;

pub fn history() -> TableView<Entry> {
    TableView {
        row_noun: "changes",
        rows: |data| {
            let all = data.journal();
            let wanted = |entry: &&Entry| {
                data.filter.matches_target(
                    &data.fleet.snapshot,
                    Some(&entry.intent.resource),
                    &entry.search_text(),
                )
            };
            (all.iter().rev().filter(wanted).cloned().collect(), all.len())
        },
        columns: |_, _| activity::history_columns(),
        key: |entry| format!("{}/{}", entry.id.as_str(), entry.step),
        mark: |entry, _| match entry.outcome.as_ref().map(|outcome| outcome.kind) {
            None => Tone::Busy.of("◐"),
            Some(OutcomeKind::Succeeded) => Tone::Good.of("●"),
            Some(kind) => activity::outcome_tone(kind).of("✖"),
        },
        selection: |entry| Selection {
            resource: Some(entry.intent.resource.clone()),
            change: Some(entry.id.clone()),
            ..Selection::default()
        },
        preview: entry_preview,
        preview_height: PreviewHeight::Lines(5),
        banner: |_, _, _| Vec::new(),
        empty: |data| {
            Some(data.history.as_ref().err().map(ToString::to_string).unwrap_or(format!(
                "No change has been made from here yet. Select a pool, and {} lists what you can do.",
                data.keys.key(Action::Edit)
            )))
        },
        scrolls_sideways: false,
        actions: &[Action::Undo, Action::Open, Action::Filter, Action::Sort],
    }
}

fn entry_preview(entry: &Entry, _: &ViewData) -> (String, Vec<Block>) {
    let intent = &entry.intent;
    let edits = intent
        .edits
        .iter()
        .map(|edit| Block::field(&edit.label, format!("{} → {}", edit.before, edit.after)));
    let outcome = entry.outcome.iter().map(|outcome| Block::field("Outcome", &outcome.detail));
    let risks =
        (!intent.accepted.is_empty()).then(|| Block::field("Accepted", text::join(&intent.accepted, ", ")));
    let who = Block::field("By", format!("{} as {}", intent.user, intent.account));
    let reason = intent.reason.iter().map(|reason| Block::field("Reason", reason));
    (intent.resource.to_string(), reason.chain(edits).chain(outcome).chain(risks).chain([who]).collect())
}
