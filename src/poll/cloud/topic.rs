//! This module lists the optional data sources, and says which ones each feature needs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::fleet::{ClusterView, Location, Pool, ProjectId, Size};

/// A `DataSource` identifies one piece of optional data that is fetched and cached as a unit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// A project's audit log, and how far back to read it.
    Audit(ProjectId, SignedDuration),
    /// A project's autoscaler log, and how far back to read it.
    Scaling(ProjectId, SignedDuration),
    /// The Compute quotas of a region.
    Quotas(ProjectId, Location),
    /// The machine types of a zone.
    Machines(ProjectId, Location),
    Insights(ProjectId, Location),
    /// The insights cached in the last day, if any. This makes no API request.
    KeptInsights(ProjectId, Location),
    Prices,
}

pub(super) const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Topic {
    /// How far back to search the audit log for who made a change.
    pub const AUDIT_REACH: SignedDuration = SignedDuration::from_hours(30 * 24);
    /// How much of the autoscaler's log is needed to tell what blocks scaling now.
    pub const OBSTACLES_REACH: SignedDuration = SignedDuration::from_hours(1);

    pub(super) fn keeps_for(&self) -> SignedDuration {
        match self {
            Self::Audit(..) | Self::Scaling(..) => SignedDuration::from_mins(3),
            Self::Quotas(..) => SignedDuration::from_mins(1),
            // These are in the disk cache for a day, so refreshing them only reads a file.
            Self::Machines(..) | Self::Insights(..) | Self::KeptInsights(..) | Self::Prices => {
                SignedDuration::from_hours(1)
            }
        }
    }

    pub fn audit(project: &ProjectId) -> Self {
        Self::Audit(project.clone(), Self::AUDIT_REACH)
    }

    pub fn quotas(view: &ClusterView) -> Self {
        Self::Quotas(view.cluster.id.project.clone(), view.cluster.id.location.region())
    }

    pub fn insights(view: &ClusterView) -> Self {
        Self::Insights(view.cluster.id.project.clone(), view.cluster.id.location.clone())
    }

    pub fn kept_insights(view: &ClusterView) -> Self {
        Self::KeptInsights(view.cluster.id.project.clone(), view.cluster.id.location.clone())
    }

    /// A cluster whose pools are all of a fixed size may still have a ComputeClass that creates others.
    pub fn scaling(view: &ClusterView, reach: SignedDuration) -> Self {
        Self::Scaling(view.cluster.id.project.clone(), reach)
    }

    /// Returns the sources that give each pool's machine size. Sizes are the same in every project, so only a
    /// few projects are queried per zone: more than one, in case one denies access.
    pub fn machine_sizes<'a>(views: impl IntoIterator<Item = &'a ClusterView>) -> BTreeSet<Self> {
        const PROJECTS_A_ZONE: usize = 3;
        let mut askers = BTreeMap::<Location, BTreeSet<&ProjectId>>::new();
        for view in views {
            for zone in own_pools(view).filter_map(|pool| pool.zones().into_iter().next()) {
                askers.entry(zone).or_default().insert(&view.cluster.id.project);
            }
        }
        let of_zone = |(zone, projects): (Location, BTreeSet<&'a ProjectId>)| {
            projects
                .into_iter()
                .take(PROJECTS_A_ZONE)
                .map(move |project| Self::Machines(project.clone(), zone.clone()))
        };
        askers.into_iter().flat_map(of_zone).collect()
    }

    /// Returns the machine types of the pools' zones and, once the quotas have been read, of the region's other zones.
    pub fn machines_on_offer(view: &ClusterView) -> BTreeSet<Self> {
        let of_region = view.quotas().latest().map(|quotas| quotas.zones.clone()).unwrap_or_default();
        let zones = own_pools(view).flat_map(Pool::zones).chain(of_region);
        zones.map(|zone| Self::Machines(view.cluster.id.project.clone(), zone)).collect()
    }

    pub fn costs(views: &[ClusterView]) -> impl Iterator<Item = Self> + use<> {
        Self::machine_sizes(views).into_iter().chain([Self::Prices])
    }

    /// Returns the sources that the checks use. Insights come only from the cache, and are never fetched in bulk.
    pub fn for_checks(views: &[ClusterView], scaling_reach: SignedDuration) -> BTreeSet<Self> {
        let has_limits = |view: &&ClusterView| own_pools(view).any(|pool| pool.limits().is_some());
        let mut topics = Self::machine_sizes(views.iter().filter(has_limits));
        topics.extend(views.iter().filter(has_limits).map(Self::quotas));
        topics.extend(views.iter().map(|view| Self::scaling(view, scaling_reach)));
        topics.extend(views.iter().map(Self::kept_insights));
        topics
    }

    /// Returns the sources that a cluster's details page shows.
    pub fn for_details(view: &ClusterView, scaling_reach: SignedDuration) -> BTreeSet<Self> {
        let views = std::slice::from_ref(view);
        let mut topics = Self::for_checks(views, scaling_reach);
        topics.remove(&Self::kept_insights(view));
        topics
            .extend(Self::costs(views).chain([Self::insights(view), Self::audit(&view.cluster.id.project)]));
        topics
    }
}

fn own_pools(view: &ClusterView) -> impl Iterator<Item = &Pool> {
    view.cluster.pools.iter().map(|pool| &**pool).filter(|pool| pool.size != Size::Managed)
}
