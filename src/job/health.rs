//! This module decides whether a changed cluster is healthy. It fails closed: unreadable data never counts as a pass.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::status::Setback;
use super::vitals::{Symptom, Vitals};
use crate::checks::{self, Checker, Finding, Severity};
use crate::fleet::workloads::Whole;
use crate::fleet::{
    Cause, Cluster, ClusterId, ClusterView, OperationId, Problem, Resource, ResourceId, Size, Snapshot,
    Status, UniqueId,
};
use crate::poll::inside::Insides;
use crate::text;

/// Holds the critical findings that a cluster had before the job changed it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Baseline(BTreeSet<Trouble>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Trouble {
    rule: String,
    /// Format 1 stored only the rule, which then covers the whole cluster.
    resource: Option<ResourceId>,
}

/// Holds the criteria that one cluster must meet to pass the gate.
#[derive(Clone, Debug)]
pub(super) struct Watch {
    pub cluster: ClusterId,
    pub unique_id: Option<UniqueId>,
    pub baseline: Baseline,
    /// The resources that must be running, with their instance groups stable at their target size.
    pub changed: BTreeSet<ResourceId>,
    /// The changed resources whose nodes must all run the pool's version.
    pub upgraded: BTreeSet<ResourceId>,
    pub ignored: BTreeSet<ResourceId>,
    /// Every resource in the cluster that the job changes or creates, now or later.
    pub targets: BTreeSet<ResourceId>,
    /// The workloads' health at the baseline. `None` if the job doesn't read this cluster's workloads.
    pub vitals: Option<Vitals>,
    /// A user has accepted that the workloads may be unreadable.
    pub may_be_unreadable: bool,
}

/// Describes why a resource does not pass the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{}", self.sentence())]
pub struct Concern {
    pub resource: ResourceId,
    #[serde(rename = "sign")]
    sign: Sign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Sign {
    Finding(String),
    Gone,
    Replaced,
    Unreadable(String),
    WorkloadsUnknown(String),
    NotRunning(String),
    Unstable,
    Workloads(Symptom),
    Busy(OperationId),
}

/// Ranks health issues from least to most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    /// Someone else's operation explains the issue, so the job waits for that to end.
    Busy,
    /// The issue may clear by itself, and is a failure if it persists.
    Unsettled,
    /// The health can't be read. The job pauses if that persists.
    Unknown,
    /// The issue is a failure at once.
    Broken,
}

impl Concern {
    fn unreadable(resource: ResourceId, problem: &Problem) -> Self {
        Self { resource, sign: Sign::Unreadable(problem.to_string()) }
    }

    pub(super) fn weight(&self) -> Weight {
        match self.sign {
            Sign::Finding(_) | Sign::Gone | Sign::Replaced => Weight::Broken,
            Sign::Unreadable(_) | Sign::WorkloadsUnknown(_) => Weight::Unknown,
            Sign::NotRunning(_) | Sign::Unstable | Sign::Workloads(_) => Weight::Unsettled,
            Sign::Busy(_) => Weight::Busy,
        }
    }

    pub(super) fn is_about_workloads(&self) -> bool {
        matches!(self.sign, Sign::Workloads(_))
    }

    pub(super) fn is_workloads_unknown(&self) -> bool {
        matches!(self.sign, Sign::WorkloadsUnknown(_))
    }

    pub(super) fn is_failure(&self) -> bool {
        matches!(self.weight(), Weight::Broken | Weight::Unsettled)
    }

    fn sentence(&self) -> String {
        let it = self.resource.short();
        match &self.sign {
            Sign::Finding(message) => format!("A new critical finding on {it}: {message}"),
            Sign::Gone => format!("{it} is gone."),
            Sign::Replaced => format!("Another cluster has taken the name {it}."),
            Sign::Unreadable(why) => format!("The health of {it} is unknown. {why}"),
            Sign::WorkloadsUnknown(why) => {
                format!("The health of {it} is unknown. {}", Setback::WorkloadsUnknown(why.clone()))
            }
            Sign::NotRunning(status) => format!("{it} is not healthy: its status is {status}."),
            Sign::Unstable => format!("{it} is not healthy: its groups are not stable at their target."),
            Sign::Workloads(symptom) => format!("{it} {symptom}."),
            Sign::Busy(operation) => format!("{it} is busy with {operation}."),
        }
    }
}

impl Baseline {
    fn holds(&self, finding: &Finding) -> bool {
        let id = finding.resource.id();
        self.0
            .iter()
            .any(|old| old.rule == finding.rule.id && old.resource.as_ref().is_none_or(|on| *on == id))
    }
}

/// Holds one fresh read of some projects, and evaluates their clusters' health.
pub(super) struct Examination<'a> {
    pub snapshot: Snapshot,
    /// Workloads are kept out of `snapshot`, so that the checks don't report a node that is still starting as broken.
    pub insides: Insides,
    pub checker: &'a Checker,
    pub now: Timestamp,
}

impl Examination<'_> {
    /// Returns the cluster's most severe issue, if it has any.
    pub fn concern(&self, watch: &Watch) -> Option<Concern> {
        let view = match self.view(watch) {
            Ok(view) => view,
            Err(concern) => return Some(concern),
        };
        let findings = self.critical(&view).into_iter();
        let new = findings
            .filter(|found| !watch.baseline.holds(found) && !watch.ignored.contains(&found.resource.id()));
        let new =
            new.map(|found| Concern { resource: found.resource.id(), sign: Sign::Finding(found.message) });
        let unsettled = watch.changed.iter().filter_map(|id| unsettled(&view, id));
        worst(new.chain(blind_spot(&view, watch)).chain(unsettled).chain(self.unwell_inside(&view, watch)))
    }

    /// Returns `None` if the workloads can't be read and someone has accepted that.
    fn whole(&self, watch: &Watch) -> Result<Option<Whole<'_>>, Concern> {
        let unread = || Problem::new(Cause::Incomplete, "Its workloads were not read.", "");
        let whole =
            self.insides.get(&watch.cluster).ok_or_else(unread).and_then(|workloads| workloads.whole());
        match whole {
            Ok(whole) => Ok(Some(whole)),
            Err(_) if watch.may_be_unreadable => Ok(None),
            Err(problem) => Err(Concern {
                resource: watch.cluster.clone().into(),
                sign: Sign::WorkloadsUnknown(problem.to_string()),
            }),
        }
    }

    fn unwell_inside(&self, view: &ClusterView, watch: &Watch) -> Option<Concern> {
        let (before, cluster) = (watch.vitals.as_ref()?, ResourceId::from(watch.cluster.clone()));
        let whole = match self.whole(watch) {
            Ok(whole) => whole?,
            Err(concern) => return Some(concern),
        };
        let of_pool = |id: &ResourceId| {
            let symptom = before.shortfall(
                whole,
                view.cluster.pool(id.pool.as_ref()?)?,
                watch.upgraded.contains(id),
            )?;
            Some((id.clone(), symptom))
        };
        let of_cluster = || {
            Some((
                cluster.clone(),
                before.decline(whole, &watch.targets).filter(|_| !watch.ignored.contains(&cluster))?,
            ))
        };
        let (resource, symptom) = watch.changed.iter().find_map(of_pool).or_else(of_cluster)?;
        let explanation = view.active_operations().next().map(|operation| Sign::Busy(operation.id.clone()));
        Some(Concern { resource, sign: explanation.unwrap_or(Sign::Workloads(symptom)) })
    }

    /// Returns the workloads' current health, or `None` if the job doesn't read them or may go on without them.
    pub fn vitals(&self, watch: &Watch) -> Result<Option<Vitals>, Concern> {
        if watch.vitals.is_none() {
            return Ok(None);
        }
        Ok(self.whole(watch)?.map(|whole| Vitals::of(whole, &watch.targets)))
    }

    /// Takes a baseline. Fails on a partial read, which would later make old findings look new.
    pub fn baseline(&self, watch: &Watch) -> Result<Baseline, Concern> {
        let view = self.view(watch)?;
        if let Some(concern) = blind_spot(&view, watch) {
            return Err(concern);
        }
        let trouble = |rule: &str, id: ResourceId| Trouble { rule: rule.into(), resource: Some(id) };
        // A cluster's finding is suppressed while one of its pools reports the same condition, and appears once that pool is
        // fixed or deleted. Checking without the pools puts such findings in the baseline.
        let without_pools =
            view.with_cluster(Arc::new(Cluster { pools: Vec::new(), ..(*view.cluster).clone() }));
        let mut known = BTreeSet::new();
        for finding in [self.critical(&view), self.critical(&without_pools)].concat() {
            known.insert(trouble(finding.rule.id, finding.resource.id()));
            // End of support is reported on the cluster while its pools share its minor, and on the pools once it is upgraded.
            if finding.rule.id == checks::END_OF_SUPPORT && finding.resource.pool.is_none() {
                known.extend(
                    view.cluster.pools.iter().map(|pool| trouble(finding.rule.id, pool.id.clone().into())),
                );
            }
        }
        Ok(Baseline(known))
    }

    fn view(&self, watch: &Watch) -> Result<ClusterView, Concern> {
        let resource = ResourceId::from(watch.cluster.clone());
        let Some(Resource { view, .. }) = self.snapshot.get(&resource) else {
            let project = self.snapshot.projects.get(&watch.cluster.project);
            let sign = match project {
                Some(project) if project.lists_every_cluster() => Sign::Gone,
                _ => Sign::Unreadable(text::join(project.and_then(|project| project.problems().next()), "")),
            };
            return Err(Concern { resource, sign });
        };
        if watch.unique_id.is_some() && view.cluster.unique_id() != watch.unique_id {
            return Err(Concern { resource, sign: Sign::Replaced });
        }
        Ok(view)
    }

    fn critical(&self, view: &ClusterView) -> Vec<Finding> {
        let findings = Resource::all_of(view).flat_map(|resource| self.checker.check(&resource, self.now));
        findings.filter(|finding| finding.severity == Severity::Critical && finding.muted.is_none()).collect()
    }
}

/// Returns the most severe issue, or the first in a tie.
pub(super) fn worst(concerns: impl Iterator<Item = Concern>) -> Option<Concern> {
    concerns.min_by_key(|concern| std::cmp::Reverse(concern.weight()))
}

/// Returns an issue if the operations or instance groups could not be read, since they could hide a problem.
fn blind_spot(view: &ClusterView, watch: &Watch) -> Option<Concern> {
    if let Err(problem) = view.cluster_operations().fresh("The operations") {
        return Some(Concern::unreadable(watch.cluster.clone().into(), &problem));
    }
    view.cluster.pools.iter().find_map(|pool| {
        let id = ResourceId::from(pool.id.clone());
        // A pool that is being created or deleted, or is in error, may have no instance groups to read.
        let has_groups = pool.size != Size::Managed
            && !matches!(
                pool.document.parse("status"),
                Some(Status::Provisioning | Status::Stopping | Status::Error)
            );
        let problem = view.groups(pool).fresh("Its groups").err()?;
        (has_groups && !watch.ignored.contains(&id)).then(|| Concern::unreadable(id, &problem))
    })
}

/// Returns an issue unless the resource is running with stable instance groups.
fn unsettled(view: &ClusterView, id: &ResourceId) -> Option<Concern> {
    let concern = |sign| Some(Concern { resource: id.clone(), sign });
    let Some(resource) = Resource::all_of(view).find(|resource| resource.id() == *id) else {
        return concern(Sign::Gone);
    };
    let groups = resource.pool.as_ref().and_then(|pool| pool.size.groups()).unwrap_or_default();
    let sign = match resource.status() {
        Some(Status::Running) if groups.iter().all(|group| group.stable && group.pending == 0) => {
            return None;
        }
        Some(Status::Running) => Sign::Unstable,
        Some(status) => Sign::NotRunning(status.to_string()),
        None => Sign::Unreadable("GKE gives no status.".into()),
    };
    let explains = |on: &ResourceId| on == id || on.pool.is_none() || id.pool.is_none();
    match view.active_operations().find(|operation| operation.target.as_ref().is_some_and(explains)) {
        Some(operation) => concern(Sign::Busy(operation.id.clone())),
        None => concern(sign),
    }
}
