//! This module defines the rows and columns of the calendar: auto-upgrades, maintenance windows, exclusions and support dates.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Cell, Column, Tone};
use crate::fleet::calendar::{self, Occasion, Upcoming};
use crate::fleet::{Filter, Snapshot};
use crate::text;

pub const USUAL_WEEKS: u8 = 6;

/// Returns the fleet's events in the next `weeks` weeks, soonest first.
pub fn rows(snapshot: &Snapshot, now: Timestamp, weeks: u8) -> Vec<Upcoming> {
    let until = now + SignedDuration::from_hours(7 * 24 * i64::from(weeks));
    let mut all: Vec<Upcoming> =
        snapshot.clusters().flat_map(|cluster| calendar::upcoming(&cluster, now, until)).collect();
    all.sort_by_key(|one| (one.at, one.occasion));
    all
}

pub fn passes(one: &Upcoming, filter: &Filter, snapshot: &Snapshot) -> bool {
    filter.matches_target(snapshot, Some(&one.resource), &format!("{} {}", one.occasion, one.what))
}

pub fn tone(occasion: Occasion) -> Tone {
    match occasion {
        Occasion::EndOfSupport => Tone::Bad,
        Occasion::ExtendedSupport | Occasion::ExclusionEnds | Occasion::Unknown => Tone::Warn,
        Occasion::AutoUpgrade => Tone::Busy,
        Occasion::ExclusionStarts | Occasion::Window => Tone::Dim,
    }
}

pub fn columns() -> Vec<Column<Upcoming>> {
    let when = |one: &Upcoming, now: Timestamp| match one.at > now {
        true => Cell::plain(one.at.strftime("%a %m-%d %H:%M UTC")).or_briefly(one.at.strftime("%a %m-%d")),
        false => Cell::plain("now"),
    };
    vec![
        Column::new("at", "WHEN", 0, |one: &Upcoming| json!(one.at)).shown(when),
        Column::new("project", "PROJECT", 5, |one: &Upcoming| json!(one.resource.cluster.project)),
        Column::new("resource", "RESOURCE", 0, |one: &Upcoming| json!(one.resource))
            .shown(|one, _| Cell::plain(one.resource.short())),
        Column::new("kind", "KIND", 0, |one: &Upcoming| json!(one.occasion.to_string()))
            .shown(|one, _| tone(one.occasion).of(text::words(&one.occasion.to_string()).replace('-', " "))),
        Column::new("what", "WHAT", 0, |one: &Upcoming| json!(one.what)),
    ]
}
