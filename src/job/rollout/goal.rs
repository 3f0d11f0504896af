//! This module defines the goals that a rollout can have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::change::{Assignment, Change, Count, NotAnAssignment};
use crate::drift::{Drift, Kind, Restore};
use crate::fleet::{NotAVersion, ResourceId, VersionPrefix, catalogue};
use crate::poll::cloud::Wants;
use crate::text::{self, count};

/// A `Goal` is the state that a rollout brings about. Its serialised form is part of the saved plan format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// Without a version, a selected cluster goes to its channel's target, and each pool to its control plane's version.
    Upgrade(Option<VersionPrefix>),
    /// The same change on each selected resource.
    Apply(Change),
    /// New autoscaling limits for the selected pools that autoscale. The others stay as they are.
    Limits(Vec<Assignment>),
    /// Replaces each selected pool that lacks these settings with a new pool.
    Replace(Vec<Assignment>),
    /// Returns each drifted resource to its declared state.
    Restore(BTreeMap<ResourceId, WayBack>),
}

/// Holds the changes that return one resource to its declared state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WayBack {
    settings: Vec<Assignment>,
    per_zone: Option<u32>,
    /// The fields that can't be restored in place.
    #[serde(rename = "stuck")]
    pub stuck: Vec<String>,
}

/// Explains why text can't be parsed as a goal.
#[derive(Debug, thiserror::Error)]
pub enum NotAGoal {
    #[error("Type upgrade, upgrade VERSION, close-port, settings as PATH=VALUE, or replace PATH=VALUE.")]
    Unknown,
    #[error(transparent)]
    Version(#[from] NotAVersion),
    #[error(transparent)]
    Assignment(#[from] NotAnAssignment),
}

impl WayBack {
    /// The settings go first, since they may turn off an autoscaler that would undo the resize.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let settings = (!self.settings.is_empty()).then(|| Change::Set(self.settings.clone()));
        settings.into_iter().chain(self.per_zone.map(|nodes| Change::Resize(Count::PerZone(nodes))))
    }

    fn add(&mut self, restore: &Restore) {
        match restore {
            Restore::PerZone(nodes) => self.per_zone = Some(*nodes),
            Restore::Set(values) => {
                self.settings.extend(values.iter().cloned().map(|(path, value)| Assignment { path, value }))
            }
        }
    }
}

impl Goal {
    /// Returns the goal that reverts the drift on exactly these resources.
    pub fn restoring<'a>(drift: &Drift, resources: impl IntoIterator<Item = &'a ResourceId>) -> Self {
        let mut ways = BTreeMap::<ResourceId, WayBack>::new();
        for id in resources {
            let own = drift.on(id).filter(|one| one.id.as_ref() == Some(id) && one.kind != Kind::Unmanaged);
            for difference in own {
                let way = ways.entry(id.clone()).or_default();
                match &difference.restore {
                    Some(restore) => way.add(restore),
                    None => way.stuck.push(difference.field.clone().unwrap_or(difference.note.clone())),
                }
            }
        }
        Self::Restore(ways)
    }

    /// Returns the optional cloud data that the preview needs, or `None` if none is relevant.
    pub fn wants(&self) -> Option<Wants> {
        Some(match self {
            _ if self.is_about_exclusions() => return None,
            Self::Upgrade(_) => Change::Upgrade(None).wants(),
            Self::Apply(change) => change.wants(),
            Self::Replace(edits) | Self::Limits(edits) => Change::Set(edits.clone()).wants(),
            Self::Restore(ways) => {
                Change::Set(ways.values().flat_map(|way| way.settings.clone()).collect()).wants()
            }
        })
    }

    /// A freeze or a thaw goes in one wave, and so has no soak.
    pub fn default_soak_seconds(&self) -> u64 {
        if self.is_about_exclusions() { 0 } else { crate::job::Pace::DEFAULT_SOAK_SECONDS }
    }

    /// Returns whether this is a freeze or a thaw. Neither touches a node.
    pub fn is_about_exclusions(&self) -> bool {
        matches!(self, Self::Apply(Change::AddExclusion(_) | Change::RemoveExclusion(_)))
    }

    /// Returns whether the goal closes the kubelet read-only port, which has a setting on both clusters and pools.
    pub fn closes_port(&self) -> bool {
        let closes = |edit: &Assignment| {
            catalogue::find(catalogue::POOL, &edit.path).is_some_and(|setting| {
                let value = setting.kind.parse(edit.value.as_deref().unwrap_or_default());
                setting.path == catalogue::POOL_PORT && value.is_ok_and(|is_open| is_open == false)
            })
        };
        match self {
            Self::Apply(Change::ClosePort) => true,
            Self::Apply(Change::Set(edits)) => edits.iter().any(closes),
            _ => false,
        }
    }

    /// Returns whether the goal can't be planned without workload data.
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Replace(_)) || matches!(self, Self::Apply(change) if change.is_inside())
    }

    /// Returns whether the goal fits this kind of resource. Settings apply to clusters if any is cluster-only, otherwise to pools.
    pub fn applies_to(&self, id: &ResourceId) -> bool {
        let is_clusters = |path: &str| {
            catalogue::find(catalogue::POOL, path).is_none()
                && catalogue::find(catalogue::CLUSTER, path).is_some()
        };
        match self {
            _ if self.is_about_exclusions() => id.pool.is_none(),
            Self::Upgrade(_) => true,
            _ if self.closes_port() => true,
            Self::Restore(ways) => ways.contains_key(id),
            Self::Apply(Change::Set(edits)) => {
                id.pool.is_none() == edits.iter().any(|edit| is_clusters(&edit.path))
            }
            Self::Apply(_) | Self::Replace(_) | Self::Limits(_) => id.pool.is_some(),
        }
    }
}

impl std::str::FromStr for Goal {
    type Err = NotAGoal;

    fn from_str(text: &str) -> Result<Self, NotAGoal> {
        let assignments = |words: &[&str]| words.iter().map(|word| word.parse()).collect::<Result<_, _>>();
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["upgrade"] => Ok(Self::Upgrade(None)),
            ["upgrade", to] => Ok(Self::Upgrade(Some(to.parse()?))),
            ["close-port"] => Ok(Self::Apply(Change::ClosePort)),
            ["replace", ref words @ ..] if !words.is_empty() => Ok(Self::Replace(assignments(words)?)),
            ref words if text.contains('=') => Ok(Self::Apply(Change::Set(assignments(words)?))),
            _ => Err(NotAGoal::Unknown),
        }
    }
}

/// The text is worded to be followed by "on 3 clusters".
impl std::fmt::Display for Goal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Upgrade(None) => write!(f, "Upgrade"),
            Self::Upgrade(Some(to)) => write!(f, "Upgrade to {to}"),
            Self::Replace(edits) => write!(f, "Replace pools, for {},", text::join(edits, " ")),
            Self::Limits(limits) => write!(f, "Set {}", text::join(limits, " ")),
            Self::Restore(_) => write!(f, "Restore what has drifted"),
            Self::Apply(change) => match change {
                Change::Set(assignments) => write!(f, "Set {}", text::join(assignments, " ")),
                Change::ClosePort => write!(f, "Close the read-only port"),
                Change::AddExclusion(exclusion) => write!(f, "Add the exclusion {}", exclusion.name),
                Change::RemoveExclusion(name) => write!(f, "Lift the exclusion {name}"),
                Change::Resize(Count::PerZone(nodes)) => write!(f, "Resize to {nodes} per zone"),
                Change::Resize(Count::Total(nodes)) => write!(f, "Resize to {}", count(*nodes, "node")),
                Change::Resize(Count::PerZoneBy(delta)) => write!(f, "Resize by {delta} per zone"),
                Change::Resize(Count::TotalBy(delta)) => write!(f, "Resize by {delta} in total"),
                Change::Cordon(_) => write!(f, "Cordon pools"),
                Change::Uncordon(_) => write!(f, "Uncordon pools"),
                Change::Drain(_) => write!(f, "Drain pools"),
                Change::DeletePool => write!(f, "Delete pools"),
                _ => write!(f, "Change pools"),
            },
        }
    }
}
