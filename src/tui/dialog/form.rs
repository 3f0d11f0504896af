//! The forms, and which fields each has.

use std::sync::Arc;

use strum::VariantNames;

use super::field::{Field, Name};
use super::picks::{self, Picks};
use crate::change::Change;
use crate::checks::Fix;
use crate::connection::Wants;
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::maintenance::{Exclusion, Scope};
use crate::fleet::{Document, Kind, Pool, Resource};
use crate::job::rollout::Selection;
use crate::job::{Pace, Replacement};
use crate::{report, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Resize,
    Upgrade,
    /// A name, and settings by alias, each with a value to suggest in place of the present one.
    Settings(&'static str, Vec<(&'static str, Option<&'static str>)>),
    ClosePort,
    AddExclusion,
    RemoveExclusion(Option<String>),
    CopyPool,
    CopySandboxed,
    /// It has no fields: it opens the menu of these.
    WaysOut,
    Escape(WayOut),
    DeletePool,
    Cancel,
    Resume,
    RollBack,
    EndSoak,
    /// A name, and a change with nothing to fill in.
    Fixed(&'static str, Change),
    Replace,
    /// With the node that is selected, if one is.
    Nodes(NodeWork, Option<Arc<str>>),
    Rollout {
        selection: Box<Selection>,
        /// A goal that would suit the selection. It is only a hint.
        suggestion: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeWork {
    Cordon,
    Uncordon,
    Drain,
    Remove,
}

/// From a stockout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WayOut {
    Zone,
    Family,
    OnDemand,
}

pub const ALL_NODES: &str = "all of the pool's";
pub const IN_WINDOWS: &str = "in maintenance windows";
pub const ON_APPROVAL: &str = "once I approve";
pub const IGNORE: &str = "ignore";
const COPY_EDITS: [&str; 5] = ["machine-type", "spot", "zones", "sandbox", "image-type"];

impl From<Fix> for Form {
    fn from(fix: Fix) -> Self {
        match fix {
            Fix::Resize => Self::Resize,
            Fix::Autoscaling => Self::autoscaling(),
            Fix::Upgrade => Self::Upgrade,
            Fix::Resume => Self::Resume,
            Fix::ClosePort => Self::ClosePort,
            Fix::CopyPool => Self::CopyPool,
            Fix::WaysOut => Self::WaysOut,
            Fix::CopySandboxed => Self::CopySandboxed,
            Fix::DeletePool => Self::DeletePool,
            Fix::RemoveExclusion(name) => Self::RemoveExclusion(Some(name)),
            Fix::Set(values) => Self::Settings(
                "Change it",
                values.iter().map(|(alias, value)| (*alias, Some(*value))).collect(),
            ),
        }
    }
}

impl Form {
    pub fn settings(name: &'static str, aliases: &[&'static str]) -> Self {
        Self::Settings(name, aliases.iter().map(|alias| (*alias, None)).collect())
    }

    pub fn autoscaling() -> Self {
        Self::settings(
            "Autoscaling",
            &["autoscaling", "min", "max", "total-min", "total-max", "location-policy"],
        )
    }

    pub fn kubelet() -> Self {
        Self::Settings(
            "Kubelet settings",
            catalogue::kubelet().map(|setting| (setting.alias, None)).collect(),
        )
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Resize => "Resize",
            Self::Rollout { .. } => "Roll out",
            Self::Replace => "Replace the pool",
            Self::Nodes(NodeWork::Cordon, _) => "Cordon",
            Self::Nodes(NodeWork::Uncordon, _) => "Uncordon",
            Self::Nodes(NodeWork::Drain, _) => "Drain",
            Self::Nodes(NodeWork::Remove, _) => "Remove a node",
            Self::Upgrade => "Upgrade",
            Self::Settings(name, _) | Self::Fixed(name, _) => name,
            Self::ClosePort => "Close the read-only port",
            Self::AddExclusion => "Add a maintenance exclusion",
            Self::RemoveExclusion(_) => "Remove a maintenance exclusion",
            Self::CopyPool => "Add a copy of the pool",
            Self::CopySandboxed => "Add a gVisor copy of the pool",
            Self::WaysOut => "Ways out",
            Self::Escape(WayOut::Zone) => "Add another zone",
            Self::Escape(WayOut::Family) => "Add a pool of a near machine family",
            Self::Escape(WayOut::OnDemand) => "Add an on-demand copy of the pool",
            Self::DeletePool => "Delete the pool",
            Self::Cancel => "Cancel the upgrade",
            Self::Resume => "Resume the upgrade",
            Self::RollBack => "Roll the upgrade back",
            Self::EndSoak => "End the blue-green soak",
        }
    }

    pub fn fields(&self, resource: &Resource) -> Vec<Field> {
        let new_name =
            || Field::text(Name::Called, &resource.cluster.free_pool_name(resource.id().name()), "");
        let suggestion = self.suggestion(resource);
        let suggested =
            |alias| suggestion.as_ref().filter(|(own, _)| *own == alias).map(|(_, value)| value.as_str());
        let copy_edits = || {
            let is_preemptible = resource.document().flag("config.preemptible");
            let aliases = COPY_EDITS.into_iter().chain(is_preemptible.then_some("preemptible"));
            setting_fields(resource, aliases.map(|alias| (alias, suggested(alias))))
        };
        match self {
            Self::Resize => vec![per_zone_field(resource.pool.as_deref())],
            Self::Upgrade => version_field(resource).into_iter().collect(),
            Self::Settings(_, aliases) => setting_fields(resource, aliases.iter().copied()),
            Self::AddExclusion => vec![
                Field::text(Name::Called, "freeze", ""),
                Field::text(Name::Until, "7d", "a length, a day in UTC, or end-of-support"),
                Field::choice(Name::Scope, Scope::VARIANTS, ""),
            ],
            Self::RemoveExclusion(name) => match Exclusion::all(&resource.cluster) {
                none if none.is_empty() => Vec::new(),
                all => {
                    let names = all.into_iter().map(|exclusion| exclusion.name);
                    vec![Field::choice(Name::Exclusion, names, name.as_deref().unwrap_or_default())]
                }
            },
            Self::CopyPool | Self::CopySandboxed => {
                [vec![new_name(), per_zone_field(resource.pool.as_deref())], copy_edits()].concat()
            }
            Self::Escape(WayOut::Zone) => setting_fields(resource, [("zones", suggested("zones"))]),
            Self::Escape(_) => {
                [vec![new_name(), shortfall_field(resource.pool.as_deref())], copy_edits()].concat()
            }
            Self::Replace => {
                let deletion =
                    Field::choice(Name::Deletion, [ON_APPROVAL, "once the new one is healthy"], "");
                let length = report::job::length(Replacement::PROPOSED_SOAK_SECONDS);
                let soak = resource
                    .workloads()
                    .and_then(|all| all.census(None))
                    .map(|_| Field::text(Name::Soak, &length, "after the drain"));
                [vec![new_name()], copy_edits(), soak.into_iter().chain([deletion]).collect()].concat()
            }
            Self::Nodes(work, selected) => node_fields(resource, *work, selected.as_ref()),
            Self::RollBack => vec![Field::choice(Name::Budgets, ["respect", IGNORE], "")],
            Self::Rollout { suggestion, .. } => rollout_fields(suggestion.as_deref()),
            _ => Vec::new(),
        }
    }

    /// A setting by its alias, and the value that the form opens with.
    fn suggestion(&self, resource: &Resource) -> Option<(&'static str, String)> {
        let pool = resource.pool.as_deref()?;
        Some(match self {
            Self::CopySandboxed => ("sandbox", "GVISOR".into()),
            Self::Escape(WayOut::Zone) => {
                ("zones", picks::with_zone(pool, resource.other_zones(pool).first()?))
            }
            Self::Escape(WayOut::Family) => ("machine-type", resource.sibling_machine(pool)?.name),
            Self::Escape(WayOut::OnDemand) if pool.document.flag("config.preemptible") => {
                ("preemptible", "false".into())
            }
            Self::Escape(WayOut::OnDemand) => ("spot", "false".into()),
            _ => return None,
        })
    }

    /// What its plan goes by, of the optional sources. `None` if they have no bearing on it.
    pub fn wants(&self) -> Option<Wants> {
        let usual = Wants { prices: true, ..Wants::default() };
        let has =
            |aliases: &[(&str, _)], wanted: &[&str]| aliases.iter().any(|(alias, _)| wanted.contains(alias));
        Some(match self {
            Self::AddExclusion
            | Self::RemoveExclusion(_)
            | Self::Cancel
            | Self::EndSoak
            | Self::Nodes(..) => return None,
            Self::Upgrade => Wants { insights: true, ..usual },
            Self::Fixed(_, change) => change.wants(),
            Self::Settings(_, aliases) => Wants { offers: has(aliases, &["machine-type", "zones"]), ..usual },
            Self::CopyPool | Self::CopySandboxed | Self::Escape(_) | Self::Replace => {
                Wants { offers: true, ..usual }
            }
            _ => usual,
        })
    }

    /// Whether its plan could take nodes away, so that it is worth waiting for the cluster's Pods.
    pub fn needs_workloads(&self) -> bool {
        let spares_nodes = matches!(
            self,
            Self::AddExclusion
                | Self::RemoveExclusion(_)
                | Self::CopyPool
                | Self::CopySandboxed
                | Self::Escape(WayOut::Family | WayOut::OnDemand)
                | Self::Cancel
        );
        !spares_nodes && *self != Self::autoscaling()
    }

    /// The same change as a rollout's goal is typed, if it can be one.
    pub fn as_goal(&self) -> Option<String> {
        match self {
            Self::Upgrade | Self::Resume => Some("upgrade".into()),
            Self::ClosePort => Some("close-port".into()),
            Self::Settings(_, values) => {
                let assignments =
                    values.iter().filter_map(|(alias, value)| Some(format!("{alias}={}", (*value)?)));
                Some(text::join(assignments, " ")).filter(|goal| !goal.is_empty())
            }
            _ => None,
        }
    }

    /// The field that people come for.
    pub fn first_focus(&self, fields: &[Field]) -> usize {
        let is_wanted = |field: &Field| match (self, field.name) {
            (Self::CopyPool | Self::Replace | Self::Escape(WayOut::Family), name) => {
                name == Name::Setting("machine-type")
            }
            (_, Name::Setting("max" | "total-max")) => *self == Self::autoscaling() && field.value() != "0",
            _ => false,
        };
        fields.iter().position(is_wanted).unwrap_or(0)
    }
}

fn node_fields(resource: &Resource, work: NodeWork, selected: Option<&Arc<str>>) -> Vec<Field> {
    let nodes = resource.workloads().into_iter().flat_map(|all| all.current_nodes());
    let own = nodes.filter(|node| resource.pool.is_none() || resource.home_of(node) == resource.id());
    let mut names: Vec<&str> = own.map(|node| &*node.name).chain(selected.map(|name| &**name)).collect();
    names.sort_unstable();
    names.dedup();
    let all = (work != NodeWork::Remove && resource.pool.is_some()).then_some(ALL_NODES);
    let options: Vec<&str> = all.into_iter().chain(names).collect();
    let which =
        (!options.is_empty()).then(|| Field::choice(Name::Nodes, options, selected.map_or("", |name| name)));
    let patience = Field::text(Name::GiveUp, "", "such as 30m; else an hour in which no Pod leaves");
    which.into_iter().chain(matches!(work, NodeWork::Drain | NodeWork::Remove).then_some(patience)).collect()
}

fn rollout_fields(suggestion: Option<&str>) -> Vec<Field> {
    let hint = suggestion
        .map_or("upgrade [VERSION], close-port or PATH=VALUE".into(), |goal| format!("the fix is {goal}"));
    vec![
        Field::text(Name::Goal, "", hint),
        Field::text(Name::AtOnce, &Pace::default().max_parallel.to_string(), ""),
        Field::text(Name::Soak, &report::job::length(Pace::PROPOSED_SOAK_SECONDS), "between waves"),
        Field::choice(Name::StepStart, ["at any time", IN_WINDOWS], ""),
        Field::choice(Name::WaveStart, ["once the gate passes", ON_APPROVAL], ""),
        Field::text(Name::Failures, "0", "without stopping the rest"),
    ]
}

/// It starts at the fullest zone's count, so that the number on offer never removes a node.
fn per_zone_field(pool: Option<&Pool>) -> Field {
    let fullest =
        pool.and_then(Pool::per_zone).and_then(|zones| zones.into_iter().map(|(_, size)| size).max());
    let zones = text::count(pool.map_or(0, Pool::zone_count), "zone");
    Field::text(Name::PerZone, &text::join(fullest, ""), format!("× {zones}"))
}

/// Enough to make up for the nodes that the pool lacks.
fn shortfall_field(pool: Option<&Pool>) -> Field {
    let lacking = pool.and_then(|pool| Some(pool.size.total()? - pool.size.running()?)).unwrap_or(0);
    let zones = pool.map_or(0, Pool::zone_count);
    Field::text(
        Name::PerZone,
        &lacking.div_ceil(zones.max(1)).max(1).to_string(),
        format!("× {}", text::count(zones, "zone")),
    )
}

fn version_field(resource: &Resource) -> Option<Field> {
    let (offer, pool) = (resource.offer().latest()?, resource.pool.as_deref());
    let (current, best) = (resource.version(), offer.default_upgrade(&resource.cluster, pool));
    let mut versions = offer.targets(&resource.cluster, pool);
    versions.extend(current.into_iter().chain(best));
    versions.sort();
    versions.dedup();
    Some(Field::choice(Name::Version, versions, &text::join(best.or(current), "")))
}

/// Each alias comes with a value to suggest in place of the present one.
fn setting_fields<'a>(
    resource: &Resource,
    aliases: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> Vec<Field> {
    let document = crate::change::own_document(resource.document());
    let field = |(alias, suggested)| {
        let setting = catalogue::find(resource.settings(), alias)?;
        Some(setting_field(setting, &document, suggested).with_picks(Picks::of(resource, setting)))
    };
    aliases.into_iter().filter_map(field).collect()
}

fn setting_field(setting: &'static Setting, document: &Document, suggested: Option<&str>) -> Field {
    let present = setting.read(document);
    let options: &[&str] = match setting.kind {
        Kind::Flag => &["false", "true"],
        Kind::Port => &["closed", "open"],
        Kind::Choice(options) => options,
        _ => &[],
    };
    let start = suggested.unwrap_or(&present);
    let field = if options.is_empty() {
        Field::text(Name::Setting(setting.alias), start, setting.kind.range())
    } else {
        // A value that is set now can always be chosen again, and a sandbox can be taken off a copy.
        let others =
            [present.as_str(), if setting.path == catalogue::SANDBOX { "" } else { present.as_str() }];
        let mut all: Vec<String> = others
            .iter()
            .filter(|other| !options.contains(other))
            .chain(options)
            .map(|o| (*o).into())
            .collect();
        all.dedup();
        Field::choice(Name::Setting(setting.alias), all, start)
    };
    field.for_setting(setting.label, present)
}
