//! This module defines `Snapshot`, the state of the fleet at one time.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cloud::CloudSource;
use super::{ClusterView, IdQuery, Problem, Project, ProjectId, Resource, ResourceId};
use crate::text;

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
    FleetIncomplete(IdQuery),
    #[error("{0} is ambiguous. It could be: {candidates}.", candidates = text::join(.1, ", "))]
    Ambiguous(IdQuery, Vec<ResourceId>),
}

impl Snapshot {
    /// Returns the reasons why the snapshot is partial. It is empty only if the whole fleet was read.
    pub fn gap_sentences(&self) -> Vec<String> {
        let mut gaps: Vec<String> = self.problems().map(ToString::to_string).collect();
        gaps.dedup();
        if gaps.is_empty() && self.is_partial() {
            gaps.push("Part of the fleet could not be read.".into());
        }
        gaps
    }

    /// Returns a snapshot that holds only this project.
    pub fn from_project(project: Arc<Project>) -> Self {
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
            return Err(LookupError::FleetIncomplete(query.clone()));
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

    /// Returns one message per unreadable data source: its first error, and how many projects have a different one.
    pub fn unread_cloud_sources(&self) -> Vec<(CloudSource, String)> {
        let mut by_source = BTreeMap::<CloudSource, Vec<&Problem>>::new();
        for (source, problem) in self.projects.values().flat_map(|project| project.cloud.problems()) {
            by_source.entry(source).or_default().push(problem);
        }
        let say = |(source, problems): (CloudSource, Vec<&Problem>)| {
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
}

impl Project {
    pub fn views(self: &Arc<Self>) -> impl Iterator<Item = ClusterView> {
        self.clusters.iter().map(|cluster| ClusterView { project: self.clone(), cluster: cluster.clone() })
    }

    /// Returns each cluster followed by its pools.
    pub fn resources(self: &Arc<Self>) -> impl Iterator<Item = Resource> {
        self.views().flat_map(|view| Resource::cluster_and_pools(&view))
    }
}
