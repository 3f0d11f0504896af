//! This module computes everything that the Overview shows, without drawing it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::activity::Activity;
use super::findings::Sorted;
use super::gaps;
use super::map::Contents;
use super::outline::{Outline, Row};
use super::pulse::Pulse;
use super::tiles::{Lens, Look};
use crate::fleet::{Filter, Resource, ResourceId};
use crate::tui::grouping::Grouping;
use crate::tui::views::Data;

/// With more clusters than this, the map never has space for their pools.
const MOST_WITH_POOLS: usize = 30;

/// Holds the user's display options for the Overview.
#[derive(Clone, PartialEq)]
pub struct Choices {
    pub lens: Lens,
    pub grouping: Grouping,
    pub only_pools: bool,
    /// The names of the list's groups that show all their rows.
    pub unfolded: BTreeSet<String>,
}

/// Holds the data for the Overview's map, stats panel and list.
pub struct Picture {
    pub map: Contents,
    pub legend: String,
    pub pulse: Pulse,
    pub rows: Vec<Row>,
    /// The resources with findings that match the filter, not counting advice.
    pub troubled: Vec<ResourceId>,
    pub now: Timestamp,
    /// The options and filter used, or `None` while the fleet is loading. New rows are highlighted only if these are unchanged.
    pub made_by: Option<(Choices, Filter)>,
}

impl Default for Choices {
    fn default() -> Self {
        Self {
            lens: Lens::Health,
            grouping: Grouping::Environment,
            only_pools: false,
            unfolded: BTreeSet::new(),
        }
    }
}

impl Picture {
    pub fn of(data: &Data, choices: Choices) -> Self {
        let (sorted, activity) = (Sorted::of(data), Activity::of(data));
        // A filter word such as "stockout" also selects the resources that have a matching finding.
        let found: BTreeSet<ResourceId> =
            sorted.all().filter(|_| !data.filter.is_empty()).map(|one| one.resource.id()).collect();
        let is_shown = |one: &Resource| data.filter.matches(one) || found.contains(&one.id());
        let clusters = data.fleet.snapshot.clusters();
        let clusters: Vec<Resource> = clusters
            .filter(|one| data.filter.is_empty() || Resource::all_of(one).any(|part| is_shown(&part)))
            .collect();

        let pulse = Pulse::of(&clusters, &activity, data);
        let look = Look { lens: choices.lens, newest: pulse.versions.first().map(|(minor, _)| *minor), data };
        let mut outline = Outline { rows: Vec::new(), unfolded: choices.unfolded.clone() };
        if !clusters.is_empty() {
            outline.add_all(&sorted, &activity, &gaps::unseen(&clusters, data), data);
        }
        Self {
            map: map(&look, &clusters, &choices, is_shown),
            legend: look.legend(),
            pulse,
            rows: outline.rows,
            troubled: sorted.stories.iter().map(|story| story.place()).collect(),
            now: data.now,
            made_by: (!data.fleet.snapshot.is_loading()).then(|| (choices, data.filter.clone())),
        }
    }
}

fn map(
    look: &Look,
    clusters: &[Resource],
    choices: &Choices,
    is_shown: impl Fn(&Resource) -> bool,
) -> Contents {
    let tiles = match choices.only_pools {
        true => look.tiles(clusters.iter().flat_map(Resource::pools).filter(&is_shown), &choices.grouping),
        false => look.tiles(clusters.iter().cloned(), &choices.grouping),
    };
    let with_pools =
        (!choices.only_pools && clusters.len() <= MOST_WITH_POOLS).then(|| look.with_pools(&tiles, is_shown));
    Contents { lens: look.lens, tiles, with_pools }
}

impl Outline {
    fn add_all(&mut self, sorted: &Sorted, activity: &Activity, unseen: &[Resource], data: &Data) {
        self.add_findings(sorted, data.fleet.snapshot.is_partial() || !unseen.is_empty(), data);
        self.add_running(activity, data);
        self.add_projects(data);
        self.add_unseen(unseen, data);
        self.add_changed(activity, &sorted.failed_operations(), data);
        self.add_snoozed(sorted, data);
        self.add_unread_sources(data);
    }
}
