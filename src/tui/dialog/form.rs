//! The forms, and which fields each has.

use std::sync::Arc;

use super::aim::Aim;
use super::field::{Field, Name};
use super::fields::{
    budget_fields, copy_aliases, exclusion_fields, node_fields, per_zone_field, replacement_fields,
    setting_fields, shortfall_field, version_field,
};
use super::picks;
use crate::change::{Assignment, Change, RequiredData, WorkloadNeed};
use crate::checks::Fix;
use crate::connection::Wants;
use crate::fleet::maintenance::Exclusion;
use crate::fleet::{Resource, catalogue};
use crate::job::rollout::Selection;
use crate::text;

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
    /// With the settings that the new pool is to have.
    Replace(Vec<Assignment>),
    /// With the budget that is selected, if one is.
    Budget(Option<String>),
    /// With the node that is selected, if one is.
    Nodes(NodeWork, Option<Arc<str>>),
    Rollout(Arc<Selection>, Aim),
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
    /// For Pods that select the pool by name, and so can't use a copy.
    OwnMachines,
}

pub const ALL_NODES: &str = "all of the pool's";
pub const IN_WINDOWS: &str = "in maintenance windows";
pub const ON_APPROVAL: &str = "once I approve";
pub const IGNORE: &str = "ignore";

impl From<Fix> for Form {
    fn from(fix: Fix) -> Self {
        match fix {
            Fix::Resize => Self::Resize,
            Fix::Autoscaling => Self::autoscaling(),
            Fix::Upgrade => Self::Upgrade,
            Fix::Resume => Self::Resume,
            Fix::ClosePort => Self::ClosePort,
            Fix::CopyPool => Self::CopyPool,
            Fix::ChangeMachines => Self::Escape(WayOut::OwnMachines),
            Fix::WaysOut => Self::WaysOut,
            Fix::CopySandboxed => Self::CopySandboxed,
            Fix::DeletePool => Self::DeletePool,
            Fix::RemoveExclusion(name) => Self::RemoveExclusion(Some(name)),
            Fix::LoosenBudget => Self::Budget(None),
            Fix::Uncordon => Self::Nodes(NodeWork::Uncordon, None),
            Fix::RemoveNode(node) => Self::Nodes(NodeWork::Remove, Some(node)),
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
            Self::Rollout(_, aim) => aim.name(),
            Self::Replace(_) => "Replace the pool",
            Self::Budget(_) => "Loosen a budget",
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
            Self::Escape(WayOut::OwnMachines) => "Change the pool's machine type",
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
        let copy_edits =
            || setting_fields(resource, copy_aliases(resource).map(|alias| (alias, suggested(alias))));
        match self {
            Self::Resize => vec![per_zone_field(resource.pool.as_deref())],
            Self::Upgrade => version_field(resource).into_iter().collect(),
            Self::Settings(_, aliases) => setting_fields(resource, aliases.iter().copied()),
            Self::AddExclusion => exclusion_fields(),
            Self::Budget(selected) => budget_fields(resource, selected.as_deref()),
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
            Self::Escape(WayOut::OwnMachines) => {
                setting_fields(resource, [("machine-type", suggested("machine-type"))])
            }
            Self::Escape(_) => {
                [vec![new_name(), shortfall_field(resource.pool.as_deref())], copy_edits()].concat()
            }
            Self::Replace(edits) => [vec![new_name()], replacement_fields(resource, edits)].concat(),
            Self::Nodes(work, selected) => node_fields(resource, *work, selected.as_ref()),
            Self::RollBack => vec![Field::choice(Name::Budgets, ["respect", IGNORE], "")],
            Self::Rollout(_, aim) => aim.fields(),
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
            Self::Escape(WayOut::Family | WayOut::OwnMachines) => {
                ("machine-type", resource.sibling_machine(pool)?.name)
            }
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
            | Self::Budget(_)
            | Self::Nodes(..) => return None,
            Self::Rollout(_, aim) if aim.is_about_exclusions() => return None,
            Self::Fixed(_, change) => change.wants(),
            Self::Settings(_, aliases) => Wants { offers: has(aliases, &["machine-type", "zones"]), ..usual },
            Self::CopyPool | Self::CopySandboxed | Self::Escape(_) | Self::Replace(_) => {
                Wants { offers: true, ..usual }
            }
            _ => usual,
        })
    }

    /// Returns what must be read before the form can be filled in, whatever its plan turns out to be.
    pub fn required_data(&self) -> RequiredData {
        RequiredData::workloads(match self {
            Self::Budget(_) | Self::Nodes(..) => WorkloadNeed::ToPlan,
            Self::Replace(_) => WorkloadNeed::ToJudge,
            _ => WorkloadNeed::None,
        })
    }

    /// Returns what is worth reading at once, though a plan may not wait for it. A resize shows the pool's load.
    pub fn useful_data(&self) -> RequiredData {
        RequiredData::workloads(if *self == Self::Resize {
            WorkloadNeed::ToJudge
        } else {
            WorkloadNeed::None
        })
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
            (Self::CopyPool | Self::Replace(_) | Self::Escape(WayOut::Family), name) => {
                name == Name::Setting("machine-type")
            }
            (Self::Rollout(_, Aim::Autoscale), name) => name == Name::Setting("max"),
            (_, Name::Setting("max" | "total-max")) => *self == Self::autoscaling() && field.value() != "0",
            _ => false,
        };
        fields.iter().position(is_wanted).unwrap_or(0)
    }
}
