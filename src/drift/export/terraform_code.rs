//! This module exports a resource as Terraform code that imports it and plans no change.

use serde_json::{Value, json};

use super::gather::{self, Block, Item};
use super::settings::Settings;
use super::{Body, Export, ExportFormat, ExportWarning, OmissionReason, hcl, tool_schema, variables};
use crate::drift::claim::{self, is_unset};
use crate::drift::gke_added::TAINTS;
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Resource, catalogue, put};
use crate::schema::Type;

/// Explains why an attribute is in `ignore_changes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum IgnoreReason {
    #[strum(
        to_string = "an import doesn't read it, so the first plan would set it again. Stop ignoring it to manage it"
    )]
    NotImported,
    #[strum(
        to_string = "the provider would set its own label again. That label says that other code may manage this cluster already"
    )]
    Attribution,
    #[strum(
        to_string = "it only counts when the cluster is created, and any change to it replaces the cluster"
    )]
    CreateOnly,
    #[strum(to_string = "the provider can't hold its live value, and would overwrite it")]
    Inexpressible,
    #[strum(to_string = "the provider reads it from a newer field, which this cluster lacks")]
    NotRead,
    #[strum(to_string = "GKE reports no value for it, and the provider would set its own default")]
    Defaulted,
    #[strum(
        to_string = "a wrong value in a variable would replace the pool, and Terraform counts marking a value as sensitive as a change"
    )]
    Sensitive,
}

/// Pairs an API name with its Terraform name.
type NamePair = (&'static str, &'static str);

const PROVISIONING: NamePair =
    ("autoscaling.autoprovisioningNodePoolDefaults", "cluster_autoscaling[0].auto_provisioning_defaults[0]");

/// Fields, each with its block, for which the provider has a default and GKE has none.
const DEFAULTED: [(NamePair, NamePair); 5] = [
    (PROVISIONING, ("diskSizeGb", "disk_size")),
    (PROVISIONING, ("diskType", "disk_type")),
    (PROVISIONING, ("imageType", "image_type")),
    (PROVISIONING, ("serviceAccount", "service_account")),
    (("upgradeSettings", "upgrade_settings[0]"), ("strategy", "strategy")),
];

/// Lists the entries of `ignore_changes`, each with its reason.
type IgnoreChanges = Vec<(String, IgnoreReason)>;

pub fn export(resource: &Resource, show_secrets: bool) -> Export {
    let (mut settings, mut ignores) = (Settings::from_resource(resource), IgnoreChanges::new());
    let mut items = identity(resource);
    match resource.pool {
        Some(_) => adapt_pool(&settings, &mut ignores),
        None => adapt_cluster(resource, &mut settings, &mut items, &mut ignores),
    }
    if !resource.cluster.is_autopilot() {
        ignores.extend(defaulted(&settings));
    }
    let leaves_quota_unsaid =
        settings.get(catalogue::KUBELET).is_some_and(|kubelet| kubelet["cpuCfsQuota"].is_null());

    let root = claim::root_type(resource);
    let collected = gather::gather(ExportFormat::Terraform, root, settings);
    items.extend(collected.block);
    ignores.extend(
        collected.rejected.iter().map(|path| (path.replace('.', "[0]."), IgnoreReason::Inexpressible)),
    );
    ignores.dedup();

    let (id, kind) = (resource.id(), tool_schema::resource_type(ExportFormat::Terraform, root));
    let label = id.short().replace(['/', '-', '.', ':'], "_");
    let variables = if show_secrets { Vec::new() } else { variables::replace_metadata(&mut items, &label) };
    if !variables.is_empty() {
        ignores.push(("node_config[0].metadata".into(), IgnoreReason::Sensitive));
    }
    let declarations: String = variables.iter().map(|variable| variable.declaration() + "\n").collect();
    let import_id = hcl::quoted(&if id.pool.is_some() { id.to_string() } else { id.api_name() });
    let block = hcl::block(&format!("resource \"{kind}\" \"{label}\""), &items, &lifecycle(&ignores));
    let code = format!("import {{\n  to = {kind}.{label}\n  id = {import_id}\n}}\n\n{declarations}{block}");

    let mut warnings: Vec<_> =
        ignores.into_iter().map(|(attribute, why)| ExportWarning::Ignored(attribute, why)).collect();
    if !variables.is_empty() {
        let names = variables.into_iter().map(|variable| variable.name).collect();
        warnings.push(ExportWarning::Variables { pool: id, names });
    }
    if leaves_quota_unsaid {
        warnings.push(ExportWarning::OldProvider);
    }
    Export { body: Body::Code(code), omissions: collected.omissions, warnings }
}

/// Returns the attributes that an export would have, except those that identify the resource.
pub fn attributes(root: Type, mut settings: Settings) -> Block {
    adapt_maintenance(&mut settings, &mut IgnoreChanges::new());
    gather::gather(ExportFormat::Terraform, root, settings).block
}

fn identity(resource: &Resource) -> Block {
    let id = resource.id();
    let mut names = vec![
        ("name", json!(id.name())),
        ("project", json!(id.cluster.project)),
        ("location", json!(id.cluster.location)),
    ];
    if id.pool.is_some() {
        names.push(("cluster", json!(id.cluster.name)));
    }
    names.into_iter().map(|(name, value)| (name, Item::Value(value))).collect()
}

fn lifecycle(ignores: &IgnoreChanges) -> String {
    if ignores.is_empty() {
        return String::new();
    }
    let attributes = crate::text::join(ignores.iter().map(|(attribute, _)| attribute), ", ");
    format!("lifecycle {{\n  ignore_changes = [{attributes}]\n}}\n")
}

fn is_set(settings: &Settings, path: &str) -> bool {
    settings.get(path).is_some_and(|value| !is_unset(path, &value))
}

fn defaulted(settings: &Settings) -> IgnoreChanges {
    let mut ignores = IgnoreChanges::new();
    for ((block, attribute), (field, name)) in DEFAULTED {
        if settings.get(block).is_some_and(|block| block != json!({}))
            && settings.get(&format!("{block}.{field}")).is_none()
        {
            ignores.push((format!("{attribute}.{name}"), IgnoreReason::Defaulted));
        }
    }
    ignores
}

fn adapt_pool(settings: &Settings, ignores: &mut IgnoreChanges) {
    if is_set(settings, TAINTS) {
        ignores.push(("node_config[0].taint".into(), IgnoreReason::NotImported));
    }
}

/// `remove_default_node_pool` is never written: set after an import, it deletes the live default pool.
fn adapt_cluster(
    cluster: &Resource,
    settings: &mut Settings,
    items: &mut Block,
    ignores: &mut IgnoreChanges,
) {
    if let Some(count) = cluster.document().count("initialNodeCount").filter(|count| *count > 0) {
        items.push(("initial_node_count", Item::Value(json!(count))));
        ignores.push(("initial_node_count".into(), IgnoreReason::CreateOnly));
    }
    if cluster.cluster.client_certificate {
        let config = vec![("issue_client_certificate", Item::Value(json!(true)))];
        items.push(("master_auth", Item::Block(vec![("client_certificate_config", Item::Block(config))])));
    }
    if settings.get("resourceLabels").is_some_and(|labels| labels != json!({})) {
        ignores.push(("resource_labels".into(), IgnoreReason::NotImported));
    }
    if cluster.cluster.label("goog-terraform-provisioned").is_some() {
        ignores.push(("terraform_labels".into(), IgnoreReason::Attribution));
    }
    for name in ["network", "subnetwork"] {
        if cluster.document().has(name) && !cluster.document().has(&format!("networkConfig.{name}")) {
            ignores.push((name.into(), IgnoreReason::NotRead));
        }
    }
    if !cluster.document().has("controlPlaneEndpointsConfig") {
        let unread = [
            ("privateClusterConfig", "private_cluster_config"),
            ("masterAuthorizedNetworksConfig", "master_authorized_networks_config"),
        ];
        let set = unread.into_iter().filter(|(path, _)| is_set(settings, path));
        ignores.extend(set.map(|(_, attribute)| (attribute.into(), IgnoreReason::NotRead)));
    }
    adapt_maintenance(settings, ignores);
}

/// The provider overwrites the whole maintenance policy, and supports only one with a daily or a recurring window.
fn adapt_maintenance(settings: &mut Settings, ignores: &mut IgnoreChanges) {
    let has = |window: &str| settings.get(&format!("maintenancePolicy.window.{window}")).is_some();
    if !has("dailyMaintenanceWindow") && !has("recurringWindow") {
        if is_set(settings, "maintenancePolicy") {
            ignores.push(("maintenance_policy".into(), IgnoreReason::Inexpressible));
        }
        return settings.omit_maintenance(OmissionReason::Inexpressible(ExportFormat::Terraform));
    }
    let Some(Value::Object(mut exclusions)) = settings.get(EXCLUSIONS) else { return };
    // GKE moves these exclusions' end time with each minor version. Setting a date would stop that.
    for exclusion in
        exclusions.values_mut().filter(|exclusion| super::settings::lasts_until_end_of_support(exclusion))
    {
        put(exclusion, "endTime", Value::Null);
    }
    put(&mut settings.document, EXCLUSIONS, exclusions.into());
}
