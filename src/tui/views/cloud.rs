//! The Timeline, Calendar and Costs views.

use std::sync::Arc;

use jiff::SignedDuration;

use super::pane::{Data, Selection};
use super::preview::Height;
use super::table::Table;
use crate::connection::Topic;
use crate::fleet::calendar::{Occasion, Upcoming};
use crate::fleet::cloud::{LEFT_OUT, Source};
use crate::fleet::{Observed, Project, Resource, ResourceId};
use crate::report::timeline::{self, Moment, Span};
use crate::report::{self, Block, Cell, Line, Tone, calendar, costs, lay_out};
use crate::text::{self, count};
use crate::tui::actions::Action;
use crate::tui::interest::MOST_PROJECTS;
use crate::tui::view::View;

const OF_THE_FLEET: SignedDuration = SignedDuration::from_hours(24);

fn span(data: &Data) -> Span<'_> {
    let of = data.focus.as_ref().map(|focus| &focus.resource);
    Span { of, since: data.now - if of.is_some() { Topic::AUDIT_REACH } else { OF_THE_FLEET } }
}

fn unread(data: &Data, sources: &[Source]) -> Vec<String> {
    let focused = data.in_focus().map(|resource| crate::fleet::Snapshot::of(resource.project.clone()));
    let all = report::cloud::unread(focused.as_ref().unwrap_or(&data.fleet.snapshot));
    all.into_iter().filter(|(source, _)| sources.contains(source)).map(|(_, why)| why).collect()
}

fn caveats(said: Vec<String>) -> Vec<Block> {
    said.into_iter().take(2).map(|why| Block::Item(Cell::unknown(), Cell::plain(why))).collect()
}

/// Of a resource, or of the fleet: that some logs are yet to be read, or won't be.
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

/// What a timeline may be missing.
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

fn costs_banner(rows: &[Resource], data: &Data, width: usize) -> Vec<Line> {
    let total =
        costs::total(rows, data.now).map(|total| Block::Text(Cell::plain(format!("{total} {LEFT_OUT}"))));
    let unread = caveats(unread(data, &[Source::Prices, Source::MachineTypes]));
    let waiting = (total.is_none() && unread.is_empty()).then(|| {
        Block::Text(Tone::Dim.of(match rows.iter().any(|row| row.project.saved) {
            true => "A saved fleet holds no prices.",
            false => "Reading the prices…",
        }))
    });
    lay_out(&total.into_iter().chain(waiting).chain(unread).collect::<Vec<_>>(), width)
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
