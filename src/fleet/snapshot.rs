//! The fleet at one moment. Snapshots are immutable, and share every project that has not changed.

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

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum StandIn {
    Cache,
    /// Cloud Asset Inventory.
    Inventory,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub id: ProjectId,
    pub number: Option<ProjectNumber>,
    /// Found by discovery, not named by the user. Such a project may simply not use GKE.
    pub discovered: bool,
    /// From a file: it has no age, no operations and usually no sizes.
    pub saved: bool,
    /// Where its rows are from, while they stand in until the project is read.
    pub stand_in: Option<StandIn>,
    pub clusters: Vec<Arc<Cluster>>,
    /// Clusters that the latest list left out with their zone, kept from before.
    pub unheard: Vec<ClusterId>,
    /// Newest first.
    pub operations: Observed<Arc<[Operation]>>,
    pub offers: BTreeMap<Location, Observed<Arc<Offer>>>,
    /// For each cluster, and each pool on another minor than its control plane.
    pub upgrade_info: BTreeMap<ResourceId, Observed<UpgradeInfo>>,
    /// For the clusters that have been looked into.
    pub workloads: BTreeMap<ClusterId, Arc<Workloads>>,
    /// Laid over it where someone has asked. It is never polled.
    pub cloud: Arc<Cloud>,
    pub trail: Trail,
    /// When the clusters were last read.
    pub read_at: Option<Timestamp>,
    /// Why the latest attempt to read them failed. What is held is then stale.
    pub failure: Option<Problem>,
    /// What the latest read had to leave out.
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

    /// Discovery turns up many projects that never enabled GKE. Nothing is wrong with those.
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

    /// Cheap, because a cluster that a read finds unchanged stays the same allocation.
    pub fn has_same_clusters(&self, other: &Self) -> bool {
        let trust = |p: &Self| (p.stand_in, p.failure.is_some(), p.lists_every_cluster());
        (trust(self), &self.unheard) == (trust(other), &other.unheard)
            && self.clusters.iter().map(Arc::as_ptr).eq(other.clusters.iter().map(Arc::as_ptr))
    }

    /// Those that are known, for showing.
    pub fn operations(&self) -> &[Operation] {
        self.operations.as_ref().latest().map_or(&[], |all| all)
    }

    pub fn views(self: &Arc<Self>) -> impl Iterator<Item = ClusterView> {
        self.clusters.iter().map(|cluster| ClusterView { project: self.clone(), cluster: cluster.clone() })
    }

    /// Each cluster, followed by its pools.
    pub fn resources(self: &Arc<Self>) -> impl Iterator<Item = Resource> {
        self.views().flat_map(|view| Resource::all_of(&view))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub projects: BTreeMap<ProjectId, Arc<Project>>,
    /// Projects are still being looked for.
    pub discovering: bool,
    /// Trouble that belongs to no one project, such as a folder that could not be listed.
    pub gaps: Vec<Problem>,
    /// Trouble that leaves nothing out, since there was another way.
    pub notes: Vec<Problem>,
}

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
    /// A fleet of one project.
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

    /// The one resource that a typed id names.
    pub fn lookup(&self, query: &IdQuery) -> Result<Resource, LookupError> {
        let mut found: Vec<Resource> =
            self.resources().filter(|resource| query.matches(&resource.id())).collect();
        if found.len() > 1 {
            return Err(LookupError::Ambiguous(query.clone(), found.iter().map(Resource::id).collect()));
        }
        found.pop().ok_or_else(|| {
            if !self.lists_every_cluster() {
                return LookupError::Unseen(query.clone());
            }
            let ids: Vec<String> =
                self.resources().flat_map(|r| [r.id().short(), r.id().to_string()]).collect();
            LookupError::Missing(
                query.clone(),
                text::did_you_mean(&query.to_string(), ids.iter().map(String::as_str)),
            )
        })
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
