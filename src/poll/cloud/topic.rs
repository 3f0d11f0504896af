//! What can be asked of the optional sources, and how long each answer keeps.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;

use crate::fleet::{ClusterView, Location, Pool, ProjectId, Size};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// With how far back.
    Audit(ProjectId, SignedDuration),
    Scaling(ProjectId, SignedDuration),
    /// Of a region.
    Quotas(ProjectId, Location),
    /// Of a zone.
    Machines(ProjectId, Location),
    Insights(ProjectId, Location),
    /// Those that were read in the last day, if any. It asks Google for nothing.
    KeptInsights(ProjectId, Location),
    Prices,
}

pub(super) const DAY: SignedDuration = SignedDuration::from_hours(24);

impl Topic {
    /// How far back the callers of changes are looked for.
    pub const AUDIT_REACH: SignedDuration = SignedDuration::from_hours(30 * 24);
    /// Enough to tell what keeps an autoscaler from scaling now.
    pub const OBSTACLES_REACH: SignedDuration = SignedDuration::from_hours(1);

    pub(super) fn keeps_for(&self) -> SignedDuration {
        match self {
            Self::Audit(..) | Self::Scaling(..) => SignedDuration::from_mins(3),
            Self::Quotas(..) => SignedDuration::from_mins(1),
            // These are on the shelf for a day, so asking again costs only a look at that.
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

    /// Enough to know the size of each pool's machine. That is the same in every project, so of
    /// those in one zone only a few are asked, in case one denies it.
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

    /// Those of all its pools' zones and, once its quotas are read, of the rest of its region.
    pub fn machines_on_offer(view: &ClusterView) -> BTreeSet<Self> {
        let of_region = view.quotas().latest().map(|quotas| quotas.zones.clone()).unwrap_or_default();
        let zones = own_pools(view).flat_map(Pool::zones).chain(of_region);
        zones.map(|zone| Self::Machines(view.cluster.id.project.clone(), zone)).collect()
    }

    pub fn costs(views: &[ClusterView]) -> impl Iterator<Item = Self> + use<> {
        Self::machine_sizes(views).into_iter().chain([Self::Prices])
    }

    /// What the checks go by. Insights are never asked for in bulk.
    pub fn for_checks(views: &[ClusterView], scaling_reach: SignedDuration) -> BTreeSet<Self> {
        let has_limits = |view: &&ClusterView| own_pools(view).any(|pool| pool.limits().is_some());
        let mut topics = Self::machine_sizes(views.iter().filter(has_limits));
        topics.extend(views.iter().filter(has_limits).map(Self::quotas));
        topics.extend(views.iter().map(|view| Self::scaling(view, scaling_reach)));
        topics.extend(views.iter().map(Self::kept_insights));
        topics
    }

    /// All that is shown of a cluster that someone has opened.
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
