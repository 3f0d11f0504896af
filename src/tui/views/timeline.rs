//! This module defines the Timeline view, which lists what has happened to the fleet or to one resource.

use std::sync::Arc;

use jiff::SignedDuration;

use super::common::{caveats, source_errors};
use super::pane::{Selection, ViewData};
use super::preview::PreviewHeight;
use super::table::TableView;
use crate::fleet::cloud::CloudSource;
use crate::fleet::{Observed, Project, ResourceId};
use crate::report::timeline::{self, TimelineEvent, TimelineScope};
use crate::report::{self, Block, Cell, Tone, lay_out};
use crate::session::CloudQuery;
use crate::text::{self, count};
use crate::tui::actions::Action;
use crate::tui::view::View;
use crate::tui::view_state::MAX_PROJECTS;

const FLEET_PERIOD: SignedDuration = SignedDuration::from_hours(24);

fn timeline_scope(data: &ViewData) -> TimelineScope<'_> {
    let of = data.focus.as_ref().map(|focus| &focus.resource);
    TimelineScope {
        resource: of,
        since: data.now - if of.is_some() { CloudQuery::AUDIT_LOOKBACK } else { FLEET_PERIOD },
    }
}

/// Explains why the audit logs for a resource, or for the fleet, have not been read. Returns `None` if all have been.
pub fn unread_logs_note(data: &ViewData, of: Option<&ResourceId>) -> Option<String> {
    let is_meant = |project: &&Arc<Project>| match of {
        Some(id) => id.cluster.project == project.id,
        None => project.resources().any(|one| !one.is_stale() && data.filter.without_words().matches(&one)),
    };
    let meant: Vec<_> = data.fleet.snapshot.projects.values().filter(is_meant).collect();
    match meant.iter().filter(|project| matches!(project.cloud.audit(), Observed::NotRequested)).count() {
        0 => None,
        _ if meant.iter().any(|project| project.saved) => Some("A saved fleet holds no logs.".into()),
        _ if meant.len() <= MAX_PROJECTS => Some("Reading the logs…".into()),
        waiting => Some(format!(
            "The logs of {} are not read, to spare Logging's quota. Filter by project, or press {} on a row.",
            count(waiting, "project"),
            data.keys.key(Action::DrillDown(View::Timeline))
        )),
    }
}

/// Returns the reasons why the timeline may be incomplete.
fn gaps(data: &ViewData) -> Vec<String> {
    let (scope, logs) = (timeline_scope(data), [CloudSource::AuditLog, CloudSource::AutoscalerLog]);
    [
        source_errors(data, &logs),
        timeline::truncation_warnings(&data.fleet.snapshot, scope),
        Vec::from_iter(unread_logs_note(data, scope.resource)),
    ]
    .concat()
}

pub fn timeline() -> TableView<TimelineEvent> {
    TableView {
        row_noun: "events",
        rows: |data| {
            let mut rows =
                timeline::collect_events(&data.fleet.snapshot, data.journal(), timeline_scope(data));
            let total = rows.len();
            rows.retain(|event| {
                data.filter.matches_target(&data.fleet.snapshot, Some(&event.resource), &event.search_text())
            });
            (rows, total)
        },
        columns: |_, data| {
            let mut columns = timeline::columns();
            columns.retain(|column| {
                column.key != "resource" || timeline_scope(data).resource.is_none_or(|id| id.pool.is_none())
            });
            columns
        },
        key: |event| format!("{} {} {}", event.at, event.resource, event.source),
        mark: |event, _| event.tone.mark(),
        selection: |event| Selection {
            resource: Some(event.resource.clone()),
            operation: event.operation.clone(),
            ..Selection::default()
        },
        preview: |event, data| {
            let when = format!(
                "{}, {}{}",
                text::utc_minute(event.at),
                text::ago(event.at, data.now),
                report::attribution::caller_suffix(Some(&event.caller))
            );
            (
                event.resource.to_string(),
                vec![Block::Text(Cell::plain(event.full_description())), Block::Text(Tone::Dim.of(when))],
            )
        },
        preview_height: PreviewHeight::Lines(3),
        banner: |_, data, width| lay_out(&caveats(gaps(data)), width),
        empty: |data| {
            let period = text::short_duration(data.now.duration_since(timeline_scope(data).since));
            Some(format!("Nothing is known to have happened in the last {period}. {}", gaps(data).join(" ")))
        },
        scrolls_sideways: false,
        actions: &[
            Action::Open,
            Action::Back,
            Action::Filter,
            Action::DrillDown(View::Timeline),
            Action::Export,
        ],
    }
}
