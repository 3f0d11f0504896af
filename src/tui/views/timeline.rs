//! This module defines the Timeline view, which lists what has happened to the fleet or to one resource.

use std::sync::Arc;

use jiff::SignedDuration;

use super::pane::{Data, Selection};
use super::parts::{caveats, unread};
use super::preview::Height;
use super::table::Table;
use crate::connection::Topic;
use crate::fleet::cloud::Source;
use crate::fleet::{Observed, Project, ResourceId};
use crate::report::timeline::{self, Moment, Span};
use crate::report::{self, Block, Cell, Tone, lay_out};
use crate::text::{self, count};
use crate::tui::actions::Action;
use crate::tui::interest::MOST_PROJECTS;
use crate::tui::view::View;

const OF_THE_FLEET: SignedDuration = SignedDuration::from_hours(24);

fn span(data: &Data) -> Span<'_> {
    let of = data.focus.as_ref().map(|focus| &focus.resource);
    Span { of, since: data.now - if of.is_some() { Topic::AUDIT_REACH } else { OF_THE_FLEET } }
}

/// Explains why the audit logs for a resource, or for the fleet, have not been read. Returns `None` if all have been.
pub fn unasked(data: &Data, of: Option<&ResourceId>) -> Option<String> {
    let is_meant = |project: &&Arc<Project>| match of {
        Some(id) => id.cluster.project == project.id,
        None => project.resources().any(|one| !one.is_stale() && data.filter.without_words().matches(&one)),
    };
    let meant: Vec<_> = data.fleet.snapshot.projects.values().filter(is_meant).collect();
    match meant.iter().filter(|project| matches!(project.cloud.audit(), Observed::NotAsked)).count() {
        0 => None,
        _ if meant.iter().any(|project| project.saved) => Some("A saved fleet holds no logs.".into()),
        _ if meant.len() <= MOST_PROJECTS => Some("Reading the logs…".into()),
        waiting => Some(format!(
            "The logs of {} are not read, to spare Logging's quota. Filter by project, or press {} on a row.",
            count(waiting, "project"),
            data.keys.key(Action::Drill(View::Timeline))
        )),
    }
}

/// Returns the reasons why the timeline may be incomplete.
fn gaps(data: &Data) -> Vec<String> {
    let (span, logs) = (span(data), [Source::AuditLog, Source::AutoscalerLog]);
    [unread(data, &logs), timeline::cuts(&data.fleet.snapshot, span), Vec::from_iter(unasked(data, span.of))]
        .concat()
}

pub fn timeline() -> Table<Moment> {
    Table {
        what: "events",
        rows: |data| {
            let mut rows = timeline::moments(&data.fleet.snapshot, data.journal(), span(data));
            let total = rows.len();
            rows.retain(|moment| {
                data.filter.matches_target(&data.fleet.snapshot, Some(&moment.resource), &moment.words())
            });
            (rows, total)
        },
        columns: |_, data| {
            let mut columns = timeline::columns();
            columns.retain(|column| {
                column.key != "resource" || span(data).of.is_none_or(|id| id.pool.is_none())
            });
            columns
        },
        key: |moment| format!("{} {} {}", moment.at, moment.resource, moment.source),
        mark: |moment, _| moment.tone.mark(),
        selection: |moment| Selection {
            resource: Some(moment.resource.clone()),
            operation: moment.operation.clone(),
            ..Selection::default()
        },
        preview: |moment, data| {
            let when = format!(
                "{}, {}{}",
                text::minute(moment.at),
                text::ago(moment.at, data.now),
                report::who::by(Some(&moment.caller))
            );
            (
                moment.resource.to_string(),
                vec![Block::Text(Cell::plain(moment.in_full())), Block::Text(Tone::Dim.of(when))],
            )
        },
        preview_height: Height::Lines(3),
        banner: |_, data, width| lay_out(&caveats(gaps(data)), width),
        empty: |data| {
            let reach = text::span(data.now.duration_since(span(data).since));
            Some(format!("Nothing is known to have happened in the last {reach}. {}", gaps(data).join(" ")))
        },
        scrolls_sideways: false,
        actions: &[Action::Open, Action::Back, Action::Filter, Action::Drill(View::Timeline), Action::Export],
    }
}
