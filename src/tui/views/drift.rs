//! This module defines the Drift view, and the Diff view that compares two resources.

use super::pane::{Data, Selection};
use super::preview::Height;
use super::table::Table;
use crate::change::Change;
use crate::drift::{self, Contrast, Difference, UnlikeKinds};
use crate::report::{self, Block, Cell, Line, Tone, lay_out};
use crate::text;
use crate::tui::actions::{Action, External};
use crate::tui::dialog::Form;

fn how_to_compare(data: &Data) -> String {
    let (mark, diff) = (data.keys.key(Action::Mark), data.keys.key(Action::Diff));
    format!("To compare two clusters or two pools, mark both with {mark} in their view, and press {diff}.")
}

fn empty(data: &Data) -> Option<String> {
    const NO_SOURCES: &str = "Nothing is declared yet. Start with --against and a Terraform state or plan, Config Connector manifests, a baseline or a snapshot.";
    if !data.fleet.drift.has_sources {
        Some(format!("{NO_SOURCES} {}", how_to_compare(data)))
    } else if data.fleet.snapshot.is_partial() {
        None
    } else {
        Some(format!("No drift. {} shows what is expected to differ.", data.keys.key(Action::Expected)))
    }
}

/// Warns of the most harmful change that a plan or manifest would make, and of sources that could not be read.
fn banner(rows: &[Difference], data: &Data, width: usize) -> Vec<Line> {
    let mut blocks = Vec::new();
    let harmful = || rows.iter().filter(|row| row.harm.is_some());
    if let Some(worst) = harmful().min_by_key(|row| row.gravity()) {
        let more = match harmful().count() - 1 {
            0 => String::new(),
            others => format!(" And {} below.", text::count(others, "more harmful change")),
        };
        let name = worst.id.as_ref().map_or(worst.resource.clone(), |id| id.short());
        blocks.push(Block::Item(Tone::Bad.of("✖"), Tone::Bad.of(format!("{name}: {}{more}", worst.note))));
    }
    let unread = data.fleet.drift.unread;
    if unread > 0 {
        let partial = format!("This is partial: {} could not be read.", text::count(unread, "source"));
        blocks.push(Block::Item(Tone::Warn.of("?"), Tone::Warn.of(partial)));
    }
    lay_out(&blocks, width)
}

/// Returns the form that restores the declared value. A setting that can't change in place needs a pool replacement.
fn way_back(difference: &Difference) -> Option<Form> {
    match (&difference.restore, difference.by_new_pool.as_ref().map(Change::from)) {
        (Some(restore), _) => Some(Form::Fixed("Restore", restore.into())),
        (None, Some(Change::Set(edits))) => Some(Form::Replace(edits)),
        _ => None,
    }
}

/// Returns a difference's preview. The suggested source lines are omitted if they don't fit, so their copy key is shown above them.
fn preview(d: &Difference, data: &Data) -> (String, Vec<Block>) {
    let amendment = d.amendment(&data.fleet.snapshot);
    let offers = [
        way_back(d).map(|form| data.keys.offer(Action::Fix, form.name())),
        amendment.as_ref().map(|_| data.keys.offer(Action::External(External::CopyLines), "copy lines")),
    ];
    let source = Tone::Dim.of(format!("{}{}", d.source, text::join(offers.into_iter().flatten(), "")));
    let who = report::who::behind_drift(&data.fleet.snapshot, d, data.now).map(Cell::plain);
    let lines = amendment.iter().flat_map(report::drift::amendment_in_words);
    let blocks = [report::drift::item(d)]
        .into_iter()
        .chain(who.into_iter().chain([source]).map(|said| Block::Item(Cell::plain(" "), said)))
        .chain(Block::section("Or keep what is live", lines));
    (if d.is_about_source() { d.source.clone() } else { d.resource.clone() }, blocks.collect())
}

pub fn drift() -> Table<Difference> {
    Table {
        what: "differences",
        rows: |data| {
            let all = report::drift::selected(
                &data.fleet.drift,
                &data.fleet.snapshot,
                &Default::default(),
                data.with_expected,
            )
            .len();
            (
                report::drift::selected(
                    &data.fleet.drift,
                    &data.fleet.snapshot,
                    &data.filter,
                    data.with_expected,
                )
                .into_iter()
                .map(|row| row.with_secrets(data.show_secrets))
                .collect(),
                all,
            )
        },
        columns: |_, data| {
            let mut columns = report::who::drift(&data.fleet.snapshot);
            columns.push(report::drift::owner(&data.fleet.snapshot));
            columns
        },
        key: |d| format!("{} {:?} {} {}", d.resource, d.field, d.source, d.kind),
        mark: |d, _| {
            report::drift::tone(d).of(if d.critical || d.harm.is_some() {
                "✖"
            } else if d.is_drift() {
                "≠"
            } else if d.is_undecided() {
                "?"
            } else {
                "·"
            })
        },
        selection: |d| Selection {
            resource: d.id.clone(),
            fix: Some(way_back(d)),
            difference: Some(d.clone().into()),
            ..Selection::default()
        },
        preview,
        preview_height: Height::Spare,
        banner,
        empty,
        scrolls_sideways: false,
        actions: &[
            Action::Fix,
            Action::Open,
            Action::Expected,
            Action::Filter,
            Action::External(External::CopyLines),
            Action::MarkAll,
            Action::Sort,
        ],
    }
}

/// Compares the marked resources. Returns `None` unless exactly two are marked.
fn rows(data: &Data) -> Option<Result<Vec<Contrast>, UnlikeKinds>> {
    let marked: Vec<_> = data.marked.iter().take(3).filter_map(|id| data.fleet.snapshot.get(id)).collect();
    let [left, right] = &marked[..] else { return None };
    Some(drift::contrast(left, right, data.show_secrets))
}

pub fn side_by_side() -> Table<Contrast> {
    Table {
        what: "differences",
        rows: |data| {
            let all = rows(data).and_then(Result::ok).unwrap_or_default();
            let total = all.len();
            (all, total)
        },
        columns: |_, data| match Vec::from_iter(data.marked.iter())[..] {
            [left, right] => report::drift::contrast(left, right),
            _ => Vec::new(),
        },
        key: |row| row.field.clone(),
        mark: |_, _| Tone::Warn.of("≠"),
        selection: |_| Selection::default(),
        preview: |row, data| {
            let side = |(id, value): (&crate::fleet::ResourceId, _)| {
                Block::Field(id.short(), report::drift::shown(Some(&row.field), value))
            };
            (row.field.clone(), data.marked.iter().zip([&row.left, &row.right]).map(side).collect())
        },
        preview_height: Height::Lines(3),
        banner: |_, _, _| Vec::new(),
        empty: |data| {
            Some(match rows(data) {
                None => how_to_compare(data),
                Some(Err(unlike)) => unlike.to_string(),
                Some(Ok(_)) => "They differ in nothing but their names and addresses.".into(),
            })
        },
        scrolls_sideways: false,
        actions: &[Action::Back],
    }
}
