//! This module exports a resource as a Config Connector manifest that acquires it.

use serde_json::{Map, Value, json};

use super::gather::{self, Block, Item};
use super::settings::{self, Settings};
use super::{Body, Caution, Export, Omission, Style, Why, shape};
use crate::drift::attributes::letters;
use crate::drift::{paths, siblings};
use crate::fleet::catalogue::KUBELET;
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Resource, put, redact_metadata_at};
use crate::schema::Type;

const CANNOT: Why = Why::Inexpressible(Style::ConfigConnector);

pub fn export(resource: &Resource, show_secrets: bool) -> Export {
    let (id, root) = (resource.id(), siblings::root(resource));
    let (mut settings, mut cautions) = (Settings::of(resource), Vec::new());
    let labels = take_labels(&mut settings, &mut cautions);
    adapt_maintenance(&mut settings);
    omit_kubelet_that_would_reset(&mut settings);
    adapt_kubelet(&mut settings, &mut cautions);
    if !show_secrets {
        omit_metadata(&mut settings);
    }
    let gathered = gather::gather(Style::ConfigConnector, root, settings);

    let mut spec = object(gathered.block);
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
        "kind": shape::resource_type(Style::ConfigConnector, root),
        "metadata": metadata,
        "spec": spec,
    });
    Export { body: Body::Manifest(manifest), omissions: gathered.omissions, cautions }
}

/// Returns the attributes that an export would have, except those that identify the resource.
pub fn attributes(root: Type, mut settings: Settings) -> Block {
    let labels = take_labels(&mut settings, &mut Vec::new());
    adapt_maintenance(&mut settings);
    adapt_kubelet(&mut settings, &mut Vec::new());
    let labels = (!labels.is_empty()).then(|| ("labels", Item::Value(labels.into())));
    let spec = gather::gather(Style::ConfigConnector, root, settings).block;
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
fn take_labels(settings: &mut Settings, cautions: &mut Vec<Caution>) -> Map<String, Value> {
    let Some(Value::Object(mut labels)) = settings.get("resourceLabels") else { return Map::new() };
    settings.remove("resourceLabels");
    let fits = |text: &str| {
        let ends_fit = text.trim_matches(['-', '_', '.']) == text;
        ends_fit && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    labels.retain(|key, value| {
        let is_valid = fits(key) && value.as_str().is_some_and(fits);
        if !is_valid {
            settings.omissions.push(Omission { field: format!("resourceLabels.{key}"), why: CANNOT });
            cautions.push(Caution::LabelRemoved(key.clone()));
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
    let renews = exclusions.as_object().is_some_and(|all| all.values().any(settings::renews));
    let has_budget =
        settings.get("maintenancePolicy.disruptionBudget").is_some_and(|budget| budget != json!({}));
    if !has_window || renews || has_budget {
        settings.omit_maintenance(CANNOT);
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
        settings.omissions.push(Omission { field: format!("{METADATA}.{key}"), why: Why::Secret });
    }
    settings.remove(METADATA);
}

fn is_in_manifests(kubelet_field: &str) -> bool {
    let pool = shape::resource_type(Style::ConfigConnector, Type::POOL);
    let known = shape::within(pool, "nodeConfig.kubeletConfig");
    known.iter().any(|attribute| letters(attribute.name()) == letters(kubelet_field))
}

/// Writing out `cpuCfsQuota` makes Config Connector update the kubeletConfig, and an update replaces it whole.
/// Where that would lose a setting, such as a closed read-only port, the manifest has no kubeletConfig.
fn omit_kubelet_that_would_reset(settings: &mut Settings) {
    let Some(Value::Object(kubelet)) = settings.get(KUBELET) else { return };
    let would_be_lost = |field: &String| {
        !is_in_manifests(field) && !paths::is_under(&format!("{KUBELET}.{field}"), &paths::SERVER_FILLS)
    };
    if kubelet.contains_key("cpuCfsQuota") || !kubelet.keys().any(would_be_lost) {
        return;
    }
    for field in kubelet.keys() {
        let why = if is_in_manifests(field) { Why::KubeletWouldReset } else { CANNOT };
        settings.omissions.push(Omission { field: format!("{KUBELET}.{field}"), why });
    }
    settings.remove(KUBELET);
}

/// Config Connector sends `cpuCfsQuota: false` with any kubeletConfig that lacks it, which disables CPU limits.
fn adapt_kubelet(settings: &mut Settings, cautions: &mut Vec<Caution>) {
    let Some(Value::Object(kubelet)) = settings.get(KUBELET) else { return };
    if !kubelet.keys().any(|field| is_in_manifests(field)) {
        for field in kubelet.keys() {
            settings.omissions.push(Omission { field: format!("{KUBELET}.{field}"), why: CANNOT });
        }
        return settings.remove(KUBELET);
    }
    if !kubelet.contains_key("cpuCfsQuota") {
        put(&mut settings.document, &format!("{KUBELET}.cpuCfsQuota"), json!(true));
        cautions.push(Caution::QuotaSpeltOut);
    }
    if !kubelet.keys().all(|field| is_in_manifests(field)) {
        cautions.push(Caution::KubeletReplacedWhole);
    }
}
