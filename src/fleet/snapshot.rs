//! This module defines `Snapshot`, the state of the fleet at one time, and the `Project`s in it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::cloud::Cloud;
use super::workloads::Workloads;
use super::{
    Cause, Cluster, ClusterId, ClusterView, IdQuery, Location, Observed, Offer, Operation, Problem,
    ProjectId, ProjectNumber, Resource, ResourceId, Trail, UpgradeInfo,
};
use crate::text;

/// Names the source of the data that is shown for a project until its first live read.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum StandIn {
    Cache,
    /// Cloud Asset Inventory.
    Inventory,
}

/// Holds everything that has been read about one project and its clusters.
#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub id: ProjectId,
    pub number: Option<ProjectNumber>,
    /// Whether the project was discovered rather than named by the user. A discovered project may not use GKE at all.
    pub discovered: bool,
    /// Whether the project was loaded from a file. It then has no read time, no operations and usually no sizes.
    pub saved: bool,
    /// The source of the provisional data, until the project is first read from GKE.
    pub stand_in: Option<StandIn>,
    pub clusters: Vec<Arc<Cluster>>,
    /// Clusters that are kept from an earlier read because their zone was missing from the latest list response.
    pub unheard: Vec<ClusterId>,
    /// The project's operations, newest first.
    pub operations: Observed<Arc<[Operation]>>,
    pub offers: BTreeMap<Location, Observed<Arc<Offer>>>,
    /// Has an entry for each cluster, and for each pool whose minor version differs from its control plane's.
    pub upgrade_info: BTreeMap<ResourceId, Observed<UpgradeInfo>>,
    /// Has an entry for each cluster whose Kubernetes API has been queried.
    pub workloads: BTreeMap<ClusterId, Arc<Workloads>>,
    /// Optional Google Cloud data, which is fetched on demand and never polled.
    pub cloud: Arc<Cloud>,
    pub trail: Trail,
    /// When the clusters were last read.
    pub read_at: Option<Timestamp>,
    /// The error from the latest attempt to list the clusters. If it is set, the data here is stale.
    pub failure: Option<Problem>,
    /// The errors that made the latest read incomplete.
    pub gaps: Vec<Problem>,
    /// Whether a gap may hide whole clusters, not just their sizes or operations.
    pub hides_clusters: bool,
}

impl Project {
    pub fn new(id: ProjectId) -> Self {
        Self {
            id,
            number: None,
            discovered: false,
            saved: false,
            stand_in: None,
            clusters: Vec::new(),
            unheard: Vec::new(),
            operations: Observed::NotAsked,
            offers: BTreeMap::new(),
            upgrade_info: BTreeMap::new(),
            workloads: BTreeMap::new(),
            cloud: Arc::default(),
            trail: Trail::default(),
            read_at: None,
            failure: None,
            gaps: Vec::new(),
            hides_clusters: false,
        }
    }

    pub fn is_loading(&self) -> bool {
        !self.saved && (self.stand_in.is_some() || self.read_at.is_none()) && self.failure.is_none()
    }

    /// Returns whether this is a discovered project that never enabled the GKE API, which is common and not an error.
    pub fn has_no_gke(&self) -> bool {
        self.discovered
            && self.clusters.is_empty()
            && self.failure.as_ref().is_some_and(|p| p.cause == Cause::ApiOff)
    }

    pub fn is_unreadable(&self) -> bool {
        self.failure.is_some() && !self.has_no_gke()
    }

    /// Whether a cluster that is not listed here is known not to exist.
    pub fn lists_every_cluster(&self) -> bool {
        !self.is_loading() && !self.is_unreadable() && !self.hides_clusters
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.failure.iter().filter(|_| self.is_unreadable()).chain(&self.gaps)
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self { stand_in: Some(StandIn::Cache), failure: None, .. } => "cached",
            Self { stand_in: Some(StandIn::Inventory), failure: None, .. } => "indexed",
            _ if self.is_loading() => "loading",
            _ if self.has_no_gke() => "no-gke",
            Self { failure: Some(_), read_at: Some(_), .. } => "stale",
            Self { failure: Some(_), .. } => "unreadable",
            _ if !self.gaps.is_empty() => "partial",
            _ => "ok",
        }
    }

    pub fn is_rate_limited(&self) -> bool {
        self.problems().any(|problem| problem.cause == Cause::RateLimit)
    }

    /// Compares clusters by pointer, which works because a read reuses the allocation of an unchanged cluster.
    pub fn has_same_clusters(&self, other: &Self) -> bool {
        let trust = |p: &Self| (p.stand_in, p.failure.is_some(), p.lists_every_cluster());
        (trust(self), &self.unheard) == (trust(other), &other.unheard)
            && self.clusters.iter().map(Arc::as_ptr).eq(other.clusters.iter().map(Arc::as_ptr))
    }

    /// Returns the last known operations, for display. The list is empty if they were never read.
    pub fn operations(&self) -> &[Operation] {
        self.operations.as_ref().latest().map_or(&[], |all| all)
    }

    pub fn views(self: &Arc<Self>) -> impl Iterator<Item = ClusterView> {
        self.clusters.iter().map(|cluster| ClusterView { project: self.clone(), cluster: cluster.clone() })
    }

    /// Returns each cluster followed by its pools.
    pub fn resources(self: &Arc<Self>) -> impl Iterator<Item = Resource> {
        self.views().flat_map(|view| Resource::all_of(&view))
    }
}

/// Holds the state of the fleet at one time. Snapshots are immutable, and share every project that has not changed.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub projects: BTreeMap<ProjectId, Arc<Project>>,
    /// Whether project discovery is still running.
    pub discovering: bool,
    /// Errors that belong to no single project, such as a folder that could not be listed.
    pub gaps: Vec<Problem>,
    /// Errors that caused no missing data, because a fallback worked.
    pub notes: Vec<Problem>,
}

/// Explains why an id that a user typed does not name exactly one resource.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("No cluster or pool is called {0}.{1} `fleetglass get pools` lists the ids.")]
    Missing(IdQuery, String),
    #[error("{0} is not among what could be read, but part of the fleet could not be.")]
    Unseen(IdQuery),
    #[error("{0} is ambiguous. It could be: {candidates}.", candidates = text::join(.1, ", "))]
    Ambiguous(IdQuery, Vec<ResourceId>),
}

impl Snapshot {
    /// Returns a snapshot that holds only this project.
    pub fn of(project: Arc<Project>) -> Self {
        Self { projects: [(project.id.clone(), project)].into(), ..Self::default() }
    }

    pub fn resources(&self) -> impl Iterator<Item = Resource> {
        self.projects.values().flat_map(Project::resources)
    }

    pub fn clusters(&self) -> impl Iterator<Item = Resource> {
        self.projects.values().flat_map(Project::views).map(|view| Resource { view, pool: None })
    }

    pub fn pools(&self) -> impl Iterator<Item = Resource> {
        self.resources().filter(|resource| resource.pool.is_some())
    }

    pub fn get(&self, id: &ResourceId) -> Option<Resource> {
        let project = self.projects.get(&id.cluster.project)?;
        let cluster = project.clusters.iter().find(|cluster| cluster.id == id.cluster)?;
        let pool = match &id.pool {
            Some(name) => Some(cluster.pool(name)?.clone()),
            None => None,
        };
        Some(Resource { view: ClusterView { project: project.clone(), cluster: cluster.clone() }, pool })
    }

    /// Finds the one resource that `query` names.
    pub fn lookup(&self, query: &IdQuery) -> Result<Resource, LookupError> {
        let mut found: Vec<Resource> =
            self.resources().filter(|resource| query.matches(&resource.id())).collect();
        if found.len() > 1 {
            return Err(LookupError::Ambiguous(query.clone(), found.iter().map(Resource::id).collect()));
        }
        if let Some(resource) = found.pop() {
            return Ok(resource);
        }
        if !self.lists_every_cluster() {
            return Err(LookupError::Unseen(query.clone()));
        }
        let ids: Vec<String> = self.resources().flat_map(|r| [r.id().short(), r.id().to_string()]).collect();
        let hint = text::did_you_mean(&query.to_string(), ids.iter().map(String::as_str));
        Err(LookupError::Missing(query.clone(), hint))
    }

    pub fn is_loading(&self) -> bool {
        self.discovering || self.projects.values().any(|project| project.is_loading())
    }

    pub fn lists_every_cluster(&self) -> bool {
        !self.discovering
            && self.gaps.is_empty()
            && self.projects.values().all(|project| project.lists_every_cluster())
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.gaps.iter().chain(self.projects.values().flat_map(|project| project.problems()))
    }

    pub fn is_partial(&self) -> bool {
        self.is_loading() || self.problems().next().is_some()
    }
}
