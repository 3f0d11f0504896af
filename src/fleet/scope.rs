//! This module defines which projects make up the fleet.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;
use serde_json::Value;

use super::{ProjectId, plain_text};

/// Holds the numeric id of a folder or an organization.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Value")]
pub struct ParentId(u64);

/// Reports text that is not the numeric id of a folder or an organization.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{typed:?} is not the number of a folder or an organization")]
pub struct InvalidParentId {
    typed: String,
}

impl FromStr for ParentId {
    type Err = InvalidParentId;

    fn from_str(text: &str) -> Result<Self, InvalidParentId> {
        let number = text.trim().trim_start_matches("folders/").trim_start_matches("organizations/");
        number.parse().map(Self).map_err(|_| InvalidParentId { typed: text.into() })
    }
}

impl TryFrom<Value> for ParentId {
    type Error = InvalidParentId;

    fn try_from(value: Value) -> Result<Self, InvalidParentId> {
        plain_text(&value).parse()
    }
}

impl fmt::Display for ParentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Selects the fleet's projects: by id, by folder, by organization, or all that the credentials can see.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub projects: Vec<ProjectId>,
    pub folders: Vec<ParentId>,
    pub organizations: Vec<ParentId>,
    pub all: bool,
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = (self.all.then(|| "all projects".into()).into_iter())
            .chain(self.organizations.iter().map(|id| format!("organization {id}")))
            .chain(self.folders.iter().map(|id| format!("folder {id}")))
            .chain(self.projects.iter().map(ProjectId::to_string));
        f.write_str(&crate::text::join(parts, ", "))
    }
}

impl Scope {
    pub fn only(project: ProjectId) -> Self {
        Self { projects: vec![project], ..Self::default() }
    }

    /// Returns the union of the two scopes.
    pub fn union(mut self, other: Self) -> Self {
        self.projects.extend(other.projects);
        self.folders.extend(other.folders);
        self.organizations.extend(other.organizations);
        Self { all: self.all || other.all, ..self }
    }

    /// Returns the API resource names of the folders and organizations.
    pub fn parents(&self) -> impl Iterator<Item = String> {
        let folders = self.folders.iter().map(|id| format!("folders/{id}"));
        folders.chain(self.organizations.iter().map(|id| format!("organizations/{id}")))
    }

    pub fn needs_discovery(&self) -> bool {
        self.all || !self.folders.is_empty() || !self.organizations.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.projects.is_empty() && !self.needs_discovery()
    }
}
