//! What the user is looking at, and so which of Google's optional sources are worth their quota.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::analysis::Analysis;
use super::view::View;
use crate::connection::Topic;
use crate::fleet::{ClusterId, ClusterView, Filter, ProjectId, Resource};

/// The logs of no more are read for one view. That keeps an open dashboard to ten reads a minute.
pub const MOST_PROJECTS: usize = 15;
/// As far back as a handover can go.
const SCALING_REACH: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, PartialEq)]
pub struct Interest {
    pub view: View,
    pub filter: Filter,
    pub selected: Option<ClusterId>,
    /// The selection is open, in its details or its own timeline.
    pub is_open: bool,
    /// Its timeline is beside it.
    pub shows_timeline: bool,
}

impl Interest {
    pub fn topics(&self, fleet: &Analysis) -> BTreeSet<Topic> {
        let selected = self.selected.as_ref().and_then(|id| fleet.snapshot.get(&id.clone().into()));
        let audit = |view: &ClusterView| Topic::audit(&view.cluster.id.project);
        let has_operations = |view: &ClusterView| !view.project.operations().is_empty();
        let has_drift = |view: &ClusterView| fleet.drift.on(&view.cluster.id.clone().into()).next().is_some();
        let in_view = |is_wanted: &dyn Fn(&ClusterView) -> bool| self.foremost(fleet, is_wanted);
        let selected = selected.filter(|cluster| !cluster.is_stale());
        let beside = selected.as_ref().filter(|_| self.shows_timeline).map(|cluster| audit(cluster));
        let mut topics = match (self.view, selected) {
            (_, Some(cluster)) if self.is_open => Topic::for_details(&cluster, SCALING_REACH),
            (View::Costs, _) => Topic::costs(&self.clusters(fleet)).collect(),
            (View::Operations, _) => in_view(&has_operations).iter().map(audit).collect(),
            (View::Drift, _) => in_view(&has_drift).iter().map(audit).collect(),
            (View::Timeline | View::Handover, _) => {
                let views = in_view(&|_| true);
                views
                    .iter()
                    .map(audit)
                    .chain(views.iter().map(|view| Topic::scaling(view, SCALING_REACH)))
                    .collect()
            }
            (View::Overview, _) => {
                let views = in_view(&|_| true);
                let callers = views.iter().filter(|view| has_operations(view)).map(audit);
                Topic::for_checks(&views, SCALING_REACH).into_iter().chain(callers).collect()
            }
            (_, cluster) => {
                Topic::for_checks(&Vec::from_iter(cluster.map(|cluster| cluster.view)), SCALING_REACH)
            }
        };
        topics.extend(beside);
        topics
    }

    fn clusters(&self, fleet: &Analysis) -> Vec<ClusterView> {
        let filter = if matches!(self.view, View::Timeline | View::Handover | View::Overview) {
            self.filter.without_words()
        } else {
            self.filter.clone()
        };
        let is_meant = |cluster: &Resource| {
            !cluster.is_stale() && Resource::all_of(cluster).any(|one| filter.matches(&one))
        };
        fleet.snapshot.clusters().filter(is_meant).map(|cluster| cluster.view).collect()
    }

    /// Those of the few projects that matter most: the selection's, then those in trouble, then the latest to change.
    fn foremost(&self, fleet: &Analysis, is_wanted: &dyn Fn(&ClusterView) -> bool) -> Vec<ClusterView> {
        let mut views = self.clusters(fleet);
        views.retain(is_wanted);
        views.sort_by_cached_key(|view| {
            let worst = fleet.findings.worst_on(&view.cluster.id.clone().into());
            let latest = view.project.operations().first().and_then(|operation| operation.started);
            (
                Some(&view.cluster.id) != self.selected.as_ref(),
                worst.is_none(),
                worst,
                std::cmp::Reverse(latest),
            )
        });
        let mut projects = BTreeSet::<ProjectId>::new();
        views.retain(|view| {
            let project = &view.cluster.id.project;
            projects.contains(project) || (projects.len() < MOST_PROJECTS && projects.insert(project.clone()))
        });
        views
    }
}
