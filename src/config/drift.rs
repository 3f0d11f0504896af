//! This module defines the config's `[drift]` table.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::fleet::{Filter, IdPattern, Resource, ResourceId};

/// Lists the sources of declared state, the sibling groups, and the differences to ignore.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DriftConfig {
    pub against: Vec<PathBuf>,
    pub command: Vec<StateCommand>,
    pub siblings: Vec<SiblingGroup>,
    pub ignore: Vec<IgnoreRule>,
}

/// Defines a program that prints declared state. It runs without a shell.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateCommand {
    pub run: Vec<String>,
    pub folder: Option<PathBuf>,
    pub timeout_seconds: Option<NonZeroU32>,
}

/// Says whether a sibling group consists of pools or of clusters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SiblingKind {
    #[default]
    Pools,
    Clusters,
}

/// Defines a named group of clusters or pools that should be configured alike.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiblingGroup {
    pub name: String,
    #[serde(default)]
    pub on: SiblingKind,
    #[serde(rename = "where")]
    pub filter: toml::Spanned<Filter>,
}

/// Suppresses drift on the matching API paths and resources.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IgnoreRule {
    path: Option<String>,
    resource: Option<IdPattern>,
    pub reason: String,
}

impl SiblingKind {
    pub fn includes(self, resource: &Resource) -> bool {
        resource.pool.is_some() == (self == Self::Pools)
    }
}

impl IgnoreRule {
    /// A path also covers everything below it.
    pub fn covers(&self, id: Option<&ResourceId>, field: Option<&str>) -> bool {
        let on_path = |path: &String| {
            field.is_some_and(|field| {
                [path.clone(), format!("{path}.*")].iter().any(|path| WildMatch::new(path).matches(field))
            })
        };
        self.path.as_ref().is_none_or(on_path)
            && self.resource.as_ref().is_none_or(|pattern| id.is_some_and(|id| pattern.covers(id)))
    }
}
