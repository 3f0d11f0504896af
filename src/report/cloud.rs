//! This module reports what blocks the cluster autoscaler, and which optional data sources can't be read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::{Block, Cell, Column, Tone};
use crate::fleet::cloud::{Direction, Reason, Source};
use crate::fleet::{Observed, Problem, Resource, ResourceId, Snapshot};
use crate::text;

/// Holds one logged reason why the autoscaler can't scale a cluster or pool up or down.
pub struct ObstacleRow {
    resource: ResourceId,
    at: Timestamp,
    direction: Direction,
    reason: Reason,
}

impl ObstacleRow {
    pub fn all(resource: &Resource, now: Timestamp) -> Vec<Self> {
        let each = resource.obstacles(now).into_iter();
        each.map(|one| Self {
            resource: resource.id(),
            at: one.at,
            direction: one.direction,
            reason: one.reason.clone(),
        })
        .collect()
    }
}

pub fn obstacles() -> Vec<Column<ObstacleRow>> {
    type Row = ObstacleRow;
    vec![
        Column::new("resource", "RESOURCE", 0, |r: &Row| json!(r.resource))
            .shown(|r, _| Cell::plain(r.resource.short())),
        Column::new("direction", "WON'T GO", 0, |r: &Row| json!(r.direction.to_string())),
        Column::new("at", "SAID", 0, |r: &Row| json!(r.at)).shown(|r, now| Cell::plain(text::ago(r.at, now))),
        Column::new("why", "BECAUSE", 0, |r: &Row| json!(r.reason.in_words())),
        Column::new("remedy", "REMEDY", 0, |r: &Row| json!(r.reason.remedy())),
        Column::data("reason", |r: &Row| json!(r.reason.id)),
    ]
}

/// Returns the Autoscaler section of a summary. It is empty until the log is requested, or if there is no autoscaler and no blocker.
pub fn scaling(resource: &Resource, now: Timestamp) -> Vec<Block> {
    let autoscales =
        resource.pool.as_ref().map_or(resource.cluster.has_autoscaler(), |pool| pool.limits().is_some());
    let own = Resource::all_of(resource).filter(|one| resource.id().covers(&one.id()));
    let item = |row: ObstacleRow| {
        let name = if row.resource == resource.id() { "it" } else { row.resource.name() };
        let is_trouble = row.direction == Direction::Up && row.reason.remedy().is_some();
        let said = format!("It can't scale {name} {}: {}", row.direction, row.reason.with_remedy());
        Block::Item(if is_trouble { Tone::Warn.of("▲") } else { Tone::Dim.of("·") }, Cell::plain(said))
    };
    let items: Vec<Block> = own.flat_map(|one| ObstacleRow::all(&one, now)).map(item).collect();
    if !autoscales || !items.is_empty() {
        return items;
    }
    let note = match resource.cloud().scaling() {
        Observed::NotAsked => return items,
        Observed::Failed(problem) => problem.to_string(),
        Observed::Known { .. } => {
            "Its log names no obstacle in the last 30 minutes. That log is best effort.".into()
        }
    };
    vec![Block::Text(Tone::Dim.of(note))]
}

/// Returns one message per unreadable data source: its first error, and how many projects have a different one.
pub fn unread(snapshot: &Snapshot) -> Vec<(Source, String)> {
    let mut by_source = BTreeMap::<Source, Vec<&Problem>>::new();
    for (source, problem) in snapshot.projects.values().flat_map(|project| project.cloud.problems()) {
        by_source.entry(source).or_default().push(problem);
    }
    let say = |(source, problems): (Source, Vec<&Problem>)| {
        let others = problems.iter().filter(|other| **other != problems[0]).count();
        let more = if others > 0 {
            format!(" It can't be read in {} either.", text::count(others, "other project"))
        } else {
            String::new()
        };
        (source, format!("{}{more}", problems[0]))
    };
    by_source.into_iter().map(say).collect()
}
