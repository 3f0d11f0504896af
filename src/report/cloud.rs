//! What holds the autoscaler back, and which optional sources can't be read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::{Block, Cell, Column, Tone};
use crate::fleet::cloud::{Direction, Reason, Source};
use crate::fleet::{Observed, Problem, Resource, ResourceId, Snapshot};
use crate::text;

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

/// Nothing for what doesn't autoscale, or until the log is asked for.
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
    let otherwise = match resource.cloud().scaling() {
        _ if !autoscales || !items.is_empty() => return items,
        Observed::NotAsked => return items,
        Observed::Failed(problem) => problem.to_string(),
        Observed::Known { .. } => {
            "Its log names no obstacle in the last 30 minutes. That log is best effort.".into()
        }
    };
    vec![Block::Text(Tone::Dim.of(otherwise))]
}

/// Each source once, with its first problem, however many projects have one.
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
