//! This module implements the id patterns with which the config file selects clusters and pools.

use serde::Deserialize;
use wildmatch::WildMatch;

use super::ResourceId;

/// Matches an id or its last segments, in any form that commands accept. `*` and `?` are wildcards, and `*` also matches slashes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct IdPattern {
    source: String,
    /// The pattern in lower case, without API keywords such as `projects` and `clusters`.
    normalised: String,
}

impl From<String> for IdPattern {
    fn from(typed: String) -> Self {
        let lower = typed.trim().trim_matches('/').to_lowercase();
        let parts: Vec<&str> = lower.split('/').collect();
        let names = match parts.iter().position(|part| *part == "projects").map(|at| &parts[at..]) {
            Some([_, project]) => vec![*project, "*"],
            Some([_, project, "locations" | "zones", location, "clusters", cluster]) => {
                vec![*project, location, cluster]
            }
            Some(
                [_, project, "locations" | "zones", location, "clusters", cluster, "nodepools", pool, ..],
            ) => {
                vec![*project, location, cluster, pool]
            }
            // gcloud names a kubeconfig context gke_PROJECT_LOCATION_CLUSTER.
            _ => lower.strip_prefix("gke_").map_or(parts.clone(), |rest| rest.split('_').collect()),
        };
        Self { normalised: names.join("/"), source: typed }
    }
}

impl std::fmt::Display for IdPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.source.trim())
    }
}

impl IdPattern {
    pub fn matches(&self, id: &ResourceId) -> bool {
        let segments = id.segments();
        (0..segments.len()).any(|from| self.matches_text(&segments[from..].join("/")))
    }

    /// Returns whether the pattern matches the resource or its cluster.
    pub fn covers(&self, id: &ResourceId) -> bool {
        self.matches(id) || self.matches(&id.cluster.clone().into())
    }

    pub(super) fn matches_text(&self, text: &str) -> bool {
        WildMatch::new_case_insensitive(&self.normalised).matches(text)
    }

    /// Returns whether the pattern is one segment with a wildcard, such as `*-prod`, which could mean a project, a cluster or a pool.
    pub(super) fn is_bare_wildcard(&self) -> bool {
        self.normalised.contains(['*', '?']) && !self.normalised.contains('/')
    }
}
