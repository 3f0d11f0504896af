//! This module exports a resource as a Config Connector manifest that acquires it.

use serde_json::{Map, Value, json};

use super::gather::{self, Block, Item};
use super::settings::{self, Settings};
use super::{Body, Export, ExportFormat, ExportWarning, Omission, OmissionReason, tool_schema};
use crate::drift::attributes::normalise_name;
use crate::drift::{claim, paths};
use crate::fleet::catalogue::KUBELET;
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Resource, put, redact_metadata_at};
use crate::schema::Type;

const INEXPRESSIBLE: OmissionReason = OmissionReason::Inexpressible(ExportFormat::ConfigConnector);

pub fn export(resource: &Resource, show_secrets: bool) -> Export {
    let (id, root) = (resource.id(), claim::root_type(resource));
    let (mut settings, mut warnings) = (Settings::from_resource(resource), Vec::new());
    let labels = take_labels(&mut settings, &mut warnings);
    adapt_maintenance(&mut settings);
    omit_kubelet_that_would_reset(&mut settings);
    adapt_kubelet(&mut settings, &mut warnings);
    if !show_secrets {
        omit_metadata(&mut settings);
    }
    let collected = gather::gather(ExportFormat::ConfigConnector, root, settings);

    let mut spec = object(collected.block);
    spec["resourceID"] = json!(id.name());
    spec["location"] = json!(id.cluster.location);
    match id.pool {
        Some(_) => spec["clusterRef"] = json!({"external": id.cluster.api_name()}),
        None => put(&mut spec, "initialNodeCount", json!(resource.document().count("initialNodeCount"))),
    }
    let annotations = json!({
        "cnrm.cloud.google.com/project-id": id.cluster.project,
        "cnrm.cloud.google.com/deletion-policy": "abandon",
        // Otherwise Config Connector may copy omitted fields into the spec and keep them there.
        "cnrm.cloud.google.com/state-into-spec": "absent",
    });
    let mut metadata = json!({"name": id.short().replace('/', "-"), "annotations": annotations});
    put(&mut metadata, "labels", json!((!labels.is_empty()).then_some(labels)));
    let manifest = json!({
        "apiVersion": "container.cnrm.cloud.google.com/v1beta1",
        "kind": tool_schema::resource_type(ExportFormat::ConfigConnector, root),
        "metadata": metadata,
        "spec": spec,
    });
    Export { body: Body::Manifest(manifest), omissions: collected.omissions, warnings }
}

/// Returns the attributes that an export would have, except those that identify the resource.
pub fn attributes(root: Type, mut settings: Settings) -> Block {
    let labels = take_labels(&mut settings, &mut Vec::new());
    adapt_maintenance(&mut settings);
    adapt_kubelet(&mut settings, &mut Vec::new());
    let labels = (!labels.is_empty()).then(|| ("labels", Item::Value(labels.into())));
    let spec = gather::gather(ExportFormat::ConfigConnector, root, settings).block;
    vec![("metadata", Item::Block(Vec::from_iter(labels))), ("spec", Item::Block(spec))]
}

pub fn value(item: Item) -> Value {
    match item {
        Item::Value(value) => value,
        Item::Reference(name) => json!({"external": name}),
        Item::Expression(code) => code.into(),
        Item::Block(block) => object(block),
        Item::Blocks(blocks) => blocks.into_iter().map(object).collect(),
    }
}

fn object(block: Block) -> Value {
    block.into_iter().map(|(name, item)| (name, value(item))).collect()
}

/// Moves the cluster's labels out of `settings` for use as object labels, omitting those that Kubernetes would reject.
fn take_labels(settings: &mut Settings, warnings: &mut Vec<ExportWarning>) -> Map<String, Value> {
    let Some(Value::Object(mut labels)) = settings.get("resourceLabels") else { return Map::new() };
    settings.remove("resourceLabels");
    let fits = |text: &str| {
        let ends_fit = text.trim_matches(['-', '_', '.']) == text;
        ends_fit && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    labels.retain(|key, value| {
        let is_valid = fits(key) && value.as_str().is_some_and(fits);
        if !is_valid {
            settings.omissions.push(Omission { field: format!("resourceLabels.{key}"), why: INEXPRESSIBLE });
            warnings.push(ExportWarning::LabelRemoved(key.clone()));
        }
        is_valid
    });
    labels
}

/// Omits a maintenance policy that a manifest can't express in full, since Config Connector would overwrite all of it.
fn adapt_maintenance(settings: &mut Settings) {
    let has = |part: &str| settings.get(&format!("maintenancePolicy.{part}")).is_some();
    let has_window = has("window.dailyMaintenanceWindow") || has("window.recurringWindow");
    let exclusions = settings.get(EXCLUSIONS).unwrap_or_default();
    let renews =
        exclusions.as_object().is_some_and(|all| all.values().any(settings::lasts_until_end_of_support));
    let has_budget =
        settings.get("maintenancePolicy.disruptionBudget").is_some_and(|budget| budget != json!({}));
    if !has_window || renews || has_budget {
        settings.omit_maintenance(INEXPRESSIBLE);
    }
}

/// Omits all node metadata if any may be secret. Manifests have no variables, and a partial map would overwrite the live one.
fn omit_metadata(settings: &mut Settings) {
    const METADATA: &str = "config.metadata";
    let Some(metadata) = settings.get(METADATA) else { return };
    if redact_metadata_at(METADATA, &metadata) == metadata {
        return;
    }
    for key in metadata.as_object().into_iter().flat_map(Map::keys) {
        settings.omissions.push(Omission { field: format!("{METADATA}.{key}"), why: OmissionReason::Secret });
    }
    settings.remove(METADATA);
}

fn is_in_manifests(kubelet_field: &str) -> bool {
    let pool = tool_schema::resource_type(ExportFormat::ConfigConnector, Type::POOL);
    let known = tool_schema::attributes_in(pool, "nodeConfig.kubeletConfig");
    known.iter().any(|attribute| normalise_name(attribute.name()) == normalise_name(kubelet_field))
}

/// Writing out `cpuCfsQuota` makes Config Connector update the kubeletConfig, and an update replaces it whole.
/// Where that would lose a setting, such as a closed read-only port, the manifest has no kubeletConfig.
fn omit_kubelet_that_would_reset(settings: &mut Settings) {
    let Some(Value::Object(kubelet)) = settings.get(KUBELET) else { return };
    let would_be_lost = |field: &String| {
        !is_in_manifests(field) && !paths::is_under(&format!("{KUBELET}.{field}"), &paths::SERVER_DEFAULTS)
    };
    if kubelet.contains_key("cpuCfsQuota") || !kubelet.keys().any(would_be_lost) {
        return;
    }
    for field in kubelet.keys() {
        let why = if is_in_manifests(field) { OmissionReason::KubeletWouldReset } else { INEXPRESSIBLE };
        settings.omissions.push(Omission { field: format!("{KUBELET}.{field}"), why });
    }
    settings.remove(KUBELET);
}

/// Config Connector sends `cpuCfsQuota: false` with any kubeletConfig that lacks it, which disables CPU limits.
fn adapt_kubelet(settings: &mut Settings, warnings: &mut Vec<ExportWarning>) {
    let Some(Value::Object(kubelet)) = settings.get(KUBELET) else { return };
    if !kubelet.keys().any(|field| is_in_manifests(field)) {
        for field in kubelet.keys() {
            settings.omissions.push(Omission { field: format!("{KUBELET}.{field}"), why: INEXPRESSIBLE });
        }
        return settings.remove(KUBELET);
    }
    if !kubelet.contains_key("cpuCfsQuota") {
        put(&mut settings.document, &format!("{KUBELET}.cpuCfsQuota"), json!(true));
        warnings.push(ExportWarning::QuotaSpeltOut);
    }
    if !kubelet.keys().all(|field| is_in_manifests(field)) {
        warnings.push(ExportWarning::KubeletReplacedWhole);
    }
}
