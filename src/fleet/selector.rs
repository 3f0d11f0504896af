//! How the config file picks out clusters and pools.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Cluster, ResourceId};

/// An id or a tail of one, with `*` and `?`. A `*` also spans slashes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, id: &ResourceId) -> bool {
        let (pattern, segments) = (WildMatch::new(self.0.trim()), id.segments());
        (0..segments.len()).any(|from| pattern.matches(&segments[from..].join("/")))
    }

    /// Whether it matches the resource or its cluster.
    pub fn covers(&self, id: &ResourceId) -> bool {
        self.matches(id) || self.matches(&id.cluster.clone().into())
    }
}

/// The clusters on which every change is a risk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Protected {
    pub names: Vec<Pattern>,
    /// Any one of these labels protects a cluster.
    pub labels: BTreeMap<String, String>,
    /// A change to one of them must give a reason.
    pub require_reason: bool,
}

impl Protected {
    /// What protects the cluster, in words.
    pub fn reason(&self, cluster: &Cluster) -> Option<String> {
        let id = cluster.id.clone().into();
        let by_name = self.names.iter().find(|pattern| pattern.matches(&id));
        let by_label = self.labels.iter().find(|(key, value)| cluster.label(key) == Some(value));
        by_name
            .map(|pattern| format!("the name {}", pattern.0))
            .or(by_label.map(|(k, v)| format!("the label {k}={v}")))
    }
}
