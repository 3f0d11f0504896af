//! The fields that forms are made of, filled in from a cluster or a pool.

use std::sync::Arc;

use indexmap::IndexMap;
use strum::VariantNames;

use super::field::{Field, Name};
use super::form::{ALL_NODES, NodeWork, ON_APPROVAL};
use super::picks::Picks;
use crate::change::Assignment;
use crate::fleet::catalogue::{self, Setting};
use crate::fleet::maintenance::Scope;
use crate::fleet::workloads::Budget;
use crate::fleet::{Document, Kind, Pool, Resource};
use crate::job::Replacement;
use crate::{report, text};

const COPY_EDITS: [&str; 5] = ["machine-type", "spot", "zones", "sandbox", "image-type"];

pub fn node_fields(resource: &Resource, work: NodeWork, selected: Option<&Arc<str>>) -> Vec<Field> {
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

pub fn exclusion_fields() -> Vec<Field> {
    vec![
        Field::text(Name::Called, "freeze", ""),
        Field::text(Name::Until, "7d", "a length, a day in UTC, or end-of-support"),
        Field::choice(Name::Scope, Scope::VARIANTS, ""),
    ]
}

/// It opens on the budget that holds a node which is being drained, or else on one that would.
pub fn budget_fields(resource: &Resource, selected: Option<&str>) -> Vec<Field> {
    let Some(workloads) = resource.workloads() else { return Vec::new() };
    let budgets = workloads.budgets.as_ref().latest().filter(|all| !all.is_empty());
    let mut cordoned = workloads.current_nodes().iter().filter(|node| node.cordoned);
    let likely = cordoned.find_map(|node| workloads.holder_of(node)).or(workloads.blocking_budgets().next());
    let first = selected.map(String::from).or(likely.map(Budget::id)).unwrap_or_default();
    let which = budgets.map(|all| Field::choice(Name::Budget, all.iter().map(Budget::id), &first));
    which.into_iter().chain([Field::text(Name::Evictions, "1", "at a time")]).collect()
}

pub fn copy_aliases(resource: &Resource) -> impl Iterator<Item = &'static str> {
    COPY_EDITS.into_iter().chain(resource.document().flag("config.preemptible").then_some("preemptible"))
}

pub fn replacement_fields(resource: &Resource, edits: &[Assignment]) -> Vec<Field> {
    let mut settings: IndexMap<&str, Option<&str>> =
        copy_aliases(resource).map(|alias| (alias, None)).collect();
    for Assignment { path, value } in edits {
        let wanted = Some(value.as_deref().unwrap_or_default());
        settings.extend(catalogue::find(catalogue::POOL, path).map(|setting| (setting.alias, wanted)));
    }
    let length = report::job::length(Replacement::DEFAULT_SOAK_SECONDS);
    let soak = resource
        .workloads()
        .and_then(|all| all.census(None))
        .map(|_| Field::text(Name::Soak, &length, "after the drain"));
    let deletion = Field::choice(Name::Deletion, [ON_APPROVAL, "once the new one is healthy"], "");
    setting_fields(resource, settings).into_iter().chain(soak).chain([deletion]).collect()
}

/// It starts at the fullest zone's count, so that the number on offer never removes a node.
pub fn per_zone_field(pool: Option<&Pool>) -> Field {
    let fullest =
        pool.and_then(Pool::per_zone).and_then(|zones| zones.into_iter().map(|(_, size)| size).max());
    let zones = text::count(pool.map_or(0, Pool::zone_count), "zone");
    Field::text(Name::PerZone, &text::join(fullest, ""), format!("× {zones}"))
}

/// Enough to make up for the nodes that the pool lacks.
pub fn shortfall_field(pool: Option<&Pool>) -> Field {
    let lacking = pool.and_then(|pool| Some(pool.size.total()? - pool.size.running()?)).unwrap_or(0);
    let zones = pool.map_or(0, Pool::zone_count);
    Field::text(
        Name::PerZone,
        &lacking.div_ceil(zones.max(1)).max(1).to_string(),
        format!("× {}", text::count(zones, "zone")),
    )
}

pub fn version_field(resource: &Resource) -> Option<Field> {
    let (offer, pool) = (resource.offer().latest()?, resource.pool.as_deref());
    let (current, best) = (resource.version(), offer.default_upgrade(&resource.cluster, pool));
    let mut versions = offer.targets(&resource.cluster, pool);
    versions.extend(current.into_iter().chain(best));
    versions.sort();
    versions.dedup();
    Some(Field::choice(Name::Version, versions, &text::join(best.or(current), "")))
}

/// Each alias comes with a value to suggest in place of the present one.
pub fn setting_fields<'a>(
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
