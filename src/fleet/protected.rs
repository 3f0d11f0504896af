//! This module implements the config's `[protected]` table, which lists the clusters and pools on which every change is a risk.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{Cluster, Environment, IdPattern, ResourceId};

/// Selects the protected clusters and pools. Entries match broadly, because a false match costs only a confirmation
/// and a missed one may cost an outage.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Protected {
    pub names: Vec<IdPattern>,
    /// Any one of these labels protects a cluster.
    pub labels: BTreeMap<String, String>,
    /// Whether a change to a protected resource must give a reason.
    pub require_reason: bool,
}

/// Holds one name pattern or label from the table.
#[derive(Clone, Copy, Debug, thiserror::Error)]
enum Entry<'a> {
    #[error("the name {0}")]
    Name(&'a IdPattern),
    #[error("the label {0}={1}")]
    Label(&'a str, &'a str),
}

impl Entry<'_> {
    /// A change to a cluster can affect all its pools, so an entry that matches one pool protects the cluster too.
    fn protects(self, cluster: &Cluster, pool: Option<&str>) -> bool {
        match self {
            Self::Name(pattern) => {
                let mut pools =
                    cluster.pools.iter().filter(|own| pool.is_none_or(|name| *own.id.name == *name));
                pattern_matches(pattern, &cluster.id.clone().into())
                    || (!pattern.is_bare_wildcard()
                        && pools.any(|own| pattern_matches(pattern, &own.id.clone().into())))
            }
            Self::Label(key, value) => cluster
                .label(&key.trim().to_lowercase())
                .is_some_and(|actual| value.split(',').any(|wanted| is_same_value(wanted.trim(), actual))),
        }
    }
}

/// Matches the pattern against the id's suffixes, and also against the id without its location, `PROJECT/LOCATION` and `PROJECT`.
fn pattern_matches(pattern: &IdPattern, id: &ResourceId) -> bool {
    let (project, location) = (&id.cluster.project, &id.cluster.location);
    let other_forms =
        [format!("{project}/{}", id.short()), format!("{project}/{location}"), project.to_string()];
    pattern.matches(id)
        || (!pattern.is_bare_wildcard() && other_forms.iter().any(|form| pattern.matches_text(form)))
}

/// `prod`, `prd` and `production` count as one value.
fn is_same_value(wanted: &str, actual: &str) -> bool {
    let is_production = |value: &str| {
        value.chars().all(char::is_alphabetic)
            && Environment::from_name(value) == Some(Environment::Production)
    };
    WildMatch::new_case_insensitive(wanted).matches(actual)
        || (is_production(wanted) && is_production(actual))
}

impl Protected {
    fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.names
            .iter()
            .map(Entry::Name)
            .chain(self.labels.iter().map(|(key, value)| Entry::Label(key, value)))
    }

    /// Describes the entry that protects the pool (or the cluster, if `pool` is `None`).
    pub fn reason(&self, cluster: &Cluster, pool: Option<&str>) -> Option<String> {
        self.entries().find(|entry| entry.protects(cluster, pool)).map(|entry| entry.to_string())
    }

    /// Describes the entries that match none of these clusters or their pools.
    pub fn unmatched(&self, clusters: &[&Cluster]) -> Vec<String> {
        let is_unmatched = |entry: &Entry| clusters.iter().all(|cluster| !entry.protects(cluster, None));
        self.entries().filter(is_unmatched).map(|entry| entry.to_string()).collect()
    }
}
