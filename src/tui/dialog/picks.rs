//! Values to pick from for a field that is typed: the machine types and the zones on offer.

use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Location, Pool, Resource, Shortage};
use crate::report::{Cell, Line, Tone, costs};
use crate::text;

const VISIBLE: usize = 4;

#[derive(Clone, Default)]
pub struct Picks {
    /// Each value, and what there is to know about it.
    all: Vec<(String, String)>,
    /// What was typed, which narrows them.
    typed: String,
    /// The place, among those that match, of the one that was stepped to.
    chosen: Option<usize>,
}

pub fn with_zone(pool: &Pool, zone: &Location) -> String {
    text::join(pool.zones().iter().chain([zone]), ",")
}

/// The nearest to its own in size come first.
fn machines(resource: &Resource, pool: &Pool) -> Vec<(String, String)> {
    let mut offered = resource.machines_offered(&pool.zones()).unwrap_or_default();
    if let Some(own) = resource.machine_of(pool) {
        offered.sort_by(|a, b| a.distance(&own).total_cmp(&b.distance(&own)));
    }
    offered
        .into_iter()
        .map(|machine| (machine.name.clone(), costs::machine_in_words(resource, machine, pool.is_spot())))
        .collect()
}

fn zones(resource: &Resource, pool: &Pool) -> Vec<(String, String)> {
    let (own, others) = (pool.zones(), resource.other_zones(pool));
    let without = |zone: &Location, new: Option<&Location>| {
        text::join(own.iter().filter(|other| *other != zone).chain(new), ",")
    };
    let is_out_of_stock =
        |zone: &&Location| pool.shortages().contains(&Shortage::Stockout { zone: Some(zone.to_string()) });
    let additions = others.iter().map(|zone| (with_zone(pool, zone), format!("adds {zone}")));
    let swaps = own.iter().filter(is_out_of_stock).flat_map(|short| {
        others.iter().map(move |new| (without(short, Some(new)), format!("swaps {short} for {new}")))
    });
    let drops =
        own.iter().filter(|_| own.len() > 1).map(|zone| (without(zone, None), format!("drops {zone}")));
    additions.chain(swaps).chain(drops).collect()
}

impl Picks {
    pub fn of(resource: &Resource, setting: &Setting) -> Self {
        let all = match (resource.pool.as_deref(), setting.path) {
            (Some(pool), catalogue::MACHINE) => machines(resource, pool),
            (Some(pool), catalogue::ZONES) => zones(resource, pool),
            _ => Vec::new(),
        };
        Self { all, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn matching(&self) -> impl Iterator<Item = &(String, String)> {
        self.all.iter().filter(|(value, _)| value.contains(&self.typed))
    }

    pub fn narrow(&mut self, typed: &str) {
        (self.typed, self.chosen) = (typed.trim().to_lowercase(), None);
    }

    /// The next value, or the one before.
    pub fn step(&mut self, forwards: bool) -> Option<&str> {
        let last = self.matching().count().checked_sub(1)?;
        let next = self.chosen.map_or(0, |at| if forwards { last.min(at + 1) } else { at.saturating_sub(1) });
        self.chosen = Some(next);
        self.matching().nth(next).map(|(value, _)| value.as_str())
    }

    /// Always as many lines, so that the plan below stays put.
    pub fn lines(&self) -> Vec<Line> {
        let first = self.chosen.unwrap_or(0).saturating_sub(VISIBLE - 2);
        let shown: Vec<_> = self.matching().enumerate().skip(first).take(VISIBLE).collect();
        let width = shown.iter().map(|(_, (value, _))| value.len()).max().unwrap_or(0);
        let line = |(place, (value, about)): (usize, &(String, String))| {
            let is_chosen = Some(place) == self.chosen;
            let name = format!("   {} {value:width$}  ", if is_chosen { "›" } else { " " });
            vec![if is_chosen { Tone::Strong.of(name) } else { Cell::plain(name) }, Tone::Dim.of(about)]
        };
        let blank = std::iter::repeat(Line::new());
        shown.into_iter().map(line).chain(blank).take(self.all.len().min(VISIBLE)).collect()
    }
}
