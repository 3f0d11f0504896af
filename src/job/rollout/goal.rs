//! What a rollout is to bring about.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::change::{Assignment, Change, Count, NotAnAssignment};
use crate::drift::{Drift, Kind, Restore};
use crate::fleet::{NotAVersion, ResourceId, VersionPrefix, catalogue};
use crate::poll::cloud::Wants;
use crate::text::{self, count};

/// Saved plans hold it, so its serialised form is part of their format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    /// Without a version: a selected cluster's channel target, and each pool's control plane.
    Upgrade(Option<VersionPrefix>),
    /// The same change on each selected resource.
    Apply(Change),
    /// New autoscaling limits for the selected pools that autoscale. The others stay as they are.
    Limits(Vec<Assignment>),
    /// Each selected pool that lacks these settings, by a migration to a new one.
    Replace(Vec<Assignment>),
    /// Each drifted resource, back to what is declared for it.
    Restore(BTreeMap<ResourceId, WayBack>),
}

/// What it takes for one resource to be as declared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WayBack {
    settings: Vec<Assignment>,
    per_zone: Option<u32>,
    /// The fields that no change in place can restore.
    pub stuck: Vec<String>,
}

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
    /// For the drift on exactly these resources.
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

    /// What its preview goes by, of the optional sources. `None` if they have no bearing on it.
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

    /// A freeze or a thaw. Neither touches a node.
    pub fn is_about_exclusions(&self) -> bool {
        matches!(self, Self::Apply(Change::AddExclusion(_) | Change::RemoveExclusion(_)))
    }

    /// Whether it closes the kubelet read-only port, which has a setting on clusters as well as on pools.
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

    /// Whether it can't be planned without the workloads.
    pub fn is_inside(&self) -> bool {
        matches!(self, Self::Replace(_)) || matches!(self, Self::Apply(change) if change.is_inside())
    }

    /// Settings are a cluster's if any of them is a cluster's alone, and otherwise a pool's.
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

/// It reads on with "on 3 clusters".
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
