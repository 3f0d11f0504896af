//! The forms: which fields each change has, and the [`Change`] that they add up to.

use strum::VariantNames;

use super::field::Field;
use crate::change::rollout::{Goal, Pace};
use crate::change::{Assignment, Change, Count, Facts};
use crate::checks::Fix;
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::maintenance::{Exclusion, Scope};
use crate::fleet::{Document, Kind, Pool, ResourceId};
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
    DeletePool,
    Cancel,
    Resume,
    RollBack,
    EndSoak,
    /// A name, and a change with nothing to fill in.
    Fixed(&'static str, Change),
    /// The selection, and a goal to suggest.
    Rollout(Vec<ResourceId>, String),
}

const ANY_TIME: &str = "at any time";
const COPY_EDITS: [&str; 4] = ["machine-type", "spot", "sandbox", "image-type"];

impl From<Fix> for Form {
    fn from(fix: Fix) -> Self {
        match fix {
            Fix::Resize => Self::Resize,
            Fix::Autoscaling => Self::autoscaling(),
            Fix::Upgrade => Self::Upgrade,
            Fix::Resume => Self::Resume,
            Fix::ClosePort => Self::ClosePort,
            Fix::CopyPool => Self::CopyPool,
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
            Self::Rollout(..) => "Roll out",
            Self::Upgrade => "Upgrade",
            Self::Settings(name, _) | Self::Fixed(name, _) => name,
            Self::ClosePort => "Close the read-only port",
            Self::AddExclusion => "Add a maintenance exclusion",
            Self::RemoveExclusion(_) => "Remove a maintenance exclusion",
            Self::CopyPool => "Add a copy of the pool",
            Self::DeletePool => "Delete the pool",
            Self::Cancel => "Cancel the upgrade",
            Self::Resume => "Resume the upgrade",
            Self::RollBack => "Roll the upgrade back",
            Self::EndSoak => "End the blue-green soak",
        }
    }

    pub fn fields(&self, id: &ResourceId, facts: &Facts) -> Vec<Field> {
        let cluster = &facts.cluster;
        let pool: Option<&Pool> = id.pool.as_ref().and_then(|name| cluster.pool(name)).map(|pool| &**pool);
        let document = crate::change::own_document(pool.map_or(&cluster.document, |pool| &pool.document));
        let settings = if id.pool.is_some() { catalogue::POOL } else { catalogue::CLUSTER };
        let setting = |alias: &str, suggested| {
            catalogue::find(settings, alias).map(|setting| setting_field(setting, &document, suggested))
        };
        // The fullest zone's count, so that the number on offer never removes a node.
        let per_zone = || {
            let fullest =
                pool.and_then(Pool::per_zone).and_then(|zones| zones.into_iter().map(|(_, size)| size).max());
            let zones = pool.map_or(0, Pool::zone_count);
            Field::text(
                "Nodes per zone",
                &text::join(fullest, ""),
                format!("× {}", text::count(zones, "zone")),
            )
        };
        match self {
            Self::Resize => vec![per_zone()],
            Self::Rollout(_, goal) => vec![
                Field::text("Change", goal, "upgrade [VERSION], close-port or PATH=VALUE"),
                Field::text("Clusters at once", &Pace::default().max_parallel.to_string(), ""),
                Field::text("Soak", "0s", "between waves"),
                Field::choice("Start steps", vec![ANY_TIME.into(), "in maintenance windows".into()], ""),
            ],
            Self::Upgrade => {
                let Ok(offer) = &facts.offer else { return Vec::new() };
                let (current, best) =
                    (pool.map_or(cluster.version, |pool| pool.version), offer.default_upgrade(cluster, pool));
                let mut versions = offer.targets(cluster, pool);
                versions.extend(current.into_iter().chain(best));
                versions.sort();
                versions.dedup();
                let options = versions.iter().map(ToString::to_string).collect();
                vec![Field::choice("Version", options, &text::join(best.or(current), ""))]
            }
            Self::Settings(_, aliases) => {
                aliases.iter().filter_map(|(alias, suggested)| setting(alias, *suggested)).collect()
            }
            Self::AddExclusion => vec![
                Field::text("Name", "freeze", ""),
                Field::text("Until", "7d", "a length, a day in UTC, or end-of-support"),
                Field::choice("Scope", Scope::VARIANTS.iter().map(|scope| (*scope).into()).collect(), ""),
            ],
            Self::RemoveExclusion(name) => {
                let names: Vec<String> =
                    Exclusion::all(cluster).into_iter().map(|exclusion| exclusion.name).collect();
                if names.is_empty() {
                    Vec::new()
                } else {
                    vec![Field::choice("Exclusion", names, name.as_deref().unwrap_or_default())]
                }
            }
            Self::CopyPool => {
                let name = cluster.free_pool_name(id.name());
                [Field::text("Name", &name, ""), per_zone()]
                    .into_iter()
                    .chain(COPY_EDITS.iter().filter_map(|alias| setting(alias, None)))
                    .collect()
            }
            Self::RollBack => {
                vec![Field::choice("Disruption budgets", vec!["respect".into(), "ignore".into()], "")]
            }
            _ => Vec::new(),
        }
    }

    /// The same change as a rollout's goal is typed, or nothing if it can't be one.
    pub fn as_goal(&self) -> String {
        match self {
            Self::Upgrade | Self::Resume => "upgrade".into(),
            Self::ClosePort => "close-port".into(),
            Self::Settings(_, values) => text::join(
                values.iter().filter_map(|(alias, value)| Some(format!("{alias}={}", (*value)?))),
                " ",
            ),
            _ => String::new(),
        }
    }

    /// What the fields of a [`Form::Rollout`] say.
    pub fn goal(fields: &[Field]) -> Result<(Goal, Pace), String> {
        let value = |i: usize| fields.get(i).map(Field::value).unwrap_or_default().trim();
        let at_once: std::num::NonZeroUsize =
            value(1).parse().map_err(|_| "Type how many clusters may change at once.")?;
        let soak =
            crate::fleet::duration(value(2)).ok_or("Type the soak as a length, such as 0s, 30m or 24h.")?;
        Ok((
            value(0).parse()?,
            Pace {
                max_parallel: at_once.get(),
                soak_seconds: soak.as_secs().unsigned_abs(),
                in_window: value(3) != ANY_TIME,
            },
        ))
    }

    /// The field that people come for.
    pub fn first_focus(&self, fields: &[Field]) -> usize {
        let wanted = |field: &Field| match self {
            Self::CopyPool => field.label == "Machine type",
            _ => *self == Self::autoscaling() && field.label.starts_with("Maximum") && field.value() != "0",
        };
        fields.iter().position(wanted).unwrap_or(0)
    }

    pub fn change(&self, fields: &[Field], facts: &Facts) -> Result<Change, String> {
        let value = |i: usize| fields.get(i).map(Field::value).unwrap_or_default().trim();
        let count = |i| {
            value(i)
                .parse()
                .map(Count::PerZone)
                .map_err(|_| "Type the number of nodes for each zone, from 0 to 1000.".to_owned())
        };
        let edits = || fields.iter().filter_map(Field::assignment).collect::<Vec<Assignment>>();
        Ok(match self {
            Self::Resize => Change::Resize(count(0)?),
            Self::Upgrade => Change::Upgrade(
                fields
                    .first()
                    .map(|_| value(0).parse::<crate::fleet::VersionPrefix>())
                    .transpose()
                    .map_err(|why| why.to_string())?,
            ),
            Self::Settings(..) if edits().is_empty() => {
                return Err("Change a value, and its plan appears here.".into());
            }
            Self::Settings(..) => Change::Set(edits()),
            Self::ClosePort => Change::ClosePort,
            Self::AddExclusion => Change::AddExclusion(
                Exclusion::typed(
                    value(0).into(),
                    None,
                    value(1),
                    value(2).parse().unwrap_or_default(),
                    facts.now,
                )
                .map_err(|why| why.to_string())?,
            ),
            Self::RemoveExclusion(_) if fields.is_empty() => {
                return Err("The cluster has no exclusion.".into());
            }
            Self::RemoveExclusion(_) => Change::RemoveExclusion(value(0).into()),
            Self::CopyPool => {
                Change::CopyPool { name: value(0).into(), count: Some(count(1)?), edits: edits() }
            }
            Self::DeletePool => Change::DeletePool,
            Self::Cancel => Change::CancelUpgrade,
            Self::Resume => Change::ResumeUpgrade,
            Self::RollBack => Change::RollBack { respect_budgets: value(0) != "ignore" },
            Self::EndSoak => Change::EndSoak,
            Self::Fixed(_, change) => change.clone(),
            Self::Rollout(..) => return Err("A rollout is more than one change.".into()),
        })
    }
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
        Field::text(setting.label, start, setting.kind.range())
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
        Field::choice(setting.label, all, start)
    };
    field.for_setting(setting.alias, present)
}
