//! This module exports a resource as Terraform code that imports it and plans no change.

use serde_json::{Value, json};

use super::gather::{self, Block, Item};
use super::settings::Settings;
use super::{Body, Caution, Export, Style, Why, hcl, shape, variables};
use crate::drift::added::TAINTS;
use crate::drift::claim::is_unset;
use crate::drift::siblings;
use crate::fleet::maintenance::EXCLUSIONS;
use crate::fleet::{Resource, catalogue, put};
use crate::schema::Type;

/// Explains why an attribute is in `ignore_changes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Ignored {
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
type Names = (&'static str, &'static str);

const PROVISIONING: Names =
    ("autoscaling.autoprovisioningNodePoolDefaults", "cluster_autoscaling[0].auto_provisioning_defaults[0]");

/// Fields, each with its block, for which the provider has a default and GKE has none.
const DEFAULTED: [(Names, Names); 5] = [
    (PROVISIONING, ("diskSizeGb", "disk_size")),
    (PROVISIONING, ("diskType", "disk_type")),
    (PROVISIONING, ("imageType", "image_type")),
    (PROVISIONING, ("serviceAccount", "service_account")),
    (("upgradeSettings", "upgrade_settings[0]"), ("strategy", "strategy")),
];

/// Lists the entries of `ignore_changes`, each with its reason.
type Ignores = Vec<(String, Ignored)>;

pub fn export(resource: &Resource, show_secrets: bool) -> Export {
    let (mut settings, mut ignores) = (Settings::of(resource), Ignores::new());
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

    let root = siblings::root(resource);
    let gathered = gather::gather(Style::Terraform, root, settings);
    items.extend(gathered.block);
    ignores.extend(gathered.refused.iter().map(|path| (path.replace('.', "[0]."), Ignored::Inexpressible)));
    ignores.dedup();

    let (id, kind) = (resource.id(), shape::resource_type(Style::Terraform, root));
    let label = id.short().replace(['/', '-', '.', ':'], "_");
    let variables = if show_secrets { Vec::new() } else { variables::replace_metadata(&mut items, &label) };
    if !variables.is_empty() {
        ignores.push(("node_config[0].metadata".into(), Ignored::Sensitive));
    }
    let declarations: String = variables.iter().map(|variable| variable.declaration() + "\n").collect();
    let import_id = hcl::quoted(&if id.pool.is_some() { id.to_string() } else { id.api_name() });
    let block = hcl::block(&format!("resource \"{kind}\" \"{label}\""), &items, &lifecycle(&ignores));
    let code = format!("import {{\n  to = {kind}.{label}\n  id = {import_id}\n}}\n\n{declarations}{block}");

    let mut cautions: Vec<_> =
        ignores.into_iter().map(|(attribute, why)| Caution::Ignored(attribute, why)).collect();
    if !variables.is_empty() {
        let names = variables.into_iter().map(|variable| variable.name).collect();
        cautions.push(Caution::Variables { pool: id, names });
    }
    if leaves_quota_unsaid {
        cautions.push(Caution::OldProvider);
    }
    Export { body: Body::Code(code), omissions: gathered.omissions, cautions }
}

/// Returns the attributes that an export would have, except those that identify the resource.
pub fn attributes(root: Type, mut settings: Settings) -> Block {
    adapt_maintenance(&mut settings, &mut Ignores::new());
    gather::gather(Style::Terraform, root, settings).block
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

fn lifecycle(ignores: &Ignores) -> String {
    if ignores.is_empty() {
        return String::new();
    }
    let attributes = crate::text::join(ignores.iter().map(|(attribute, _)| attribute), ", ");
    format!("lifecycle {{\n  ignore_changes = [{attributes}]\n}}\n")
}

fn is_set(settings: &Settings, path: &str) -> bool {
    settings.get(path).is_some_and(|value| !is_unset(path, &value))
}

fn defaulted(settings: &Settings) -> Ignores {
    let mut ignores = Ignores::new();
    for ((block, attribute), (field, name)) in DEFAULTED {
        if settings.get(block).is_some_and(|block| block != json!({}))
            && settings.get(&format!("{block}.{field}")).is_none()
        {
            ignores.push((format!("{attribute}.{name}"), Ignored::Defaulted));
        }
    }
    ignores
}

fn adapt_pool(settings: &Settings, ignores: &mut Ignores) {
    if is_set(settings, TAINTS) {
        ignores.push(("node_config[0].taint".into(), Ignored::NotImported));
    }
}

/// `remove_default_node_pool` is never written: set after an import, it deletes the live default pool.
fn adapt_cluster(cluster: &Resource, settings: &mut Settings, items: &mut Block, ignores: &mut Ignores) {
    if let Some(count) = cluster.document().count("initialNodeCount").filter(|count| *count > 0) {
        items.push(("initial_node_count", Item::Value(json!(count))));
        ignores.push(("initial_node_count".into(), Ignored::CreateOnly));
    }
    if cluster.cluster.client_certificate {
        let config = vec![("issue_client_certificate", Item::Value(json!(true)))];
        items.push(("master_auth", Item::Block(vec![("client_certificate_config", Item::Block(config))])));
    }
    if settings.get("resourceLabels").is_some_and(|labels| labels != json!({})) {
        ignores.push(("resource_labels".into(), Ignored::NotImported));
    }
    if cluster.cluster.label("goog-terraform-provisioned").is_some() {
        ignores.push(("terraform_labels".into(), Ignored::Attribution));
    }
    for name in ["network", "subnetwork"] {
        if cluster.document().has(name) && !cluster.document().has(&format!("networkConfig.{name}")) {
            ignores.push((name.into(), Ignored::NotRead));
        }
    }
    if !cluster.document().has("controlPlaneEndpointsConfig") {
        let unread = [
            ("privateClusterConfig", "private_cluster_config"),
            ("masterAuthorizedNetworksConfig", "master_authorized_networks_config"),
        ];
        let set = unread.into_iter().filter(|(path, _)| is_set(settings, path));
        ignores.extend(set.map(|(_, attribute)| (attribute.into(), Ignored::NotRead)));
    }
    adapt_maintenance(settings, ignores);
}

/// The provider overwrites the whole maintenance policy, and supports only one with a daily or a recurring window.
fn adapt_maintenance(settings: &mut Settings, ignores: &mut Ignores) {
    let has = |window: &str| settings.get(&format!("maintenancePolicy.window.{window}")).is_some();
    if !has("dailyMaintenanceWindow") && !has("recurringWindow") {
        if is_set(settings, "maintenancePolicy") {
            ignores.push(("maintenance_policy".into(), Ignored::Inexpressible));
        }
        return settings.omit_maintenance(Why::Inexpressible(Style::Terraform));
    }
    let Some(Value::Object(mut exclusions)) = settings.get(EXCLUSIONS) else { return };
    // GKE moves these exclusions' end time with each minor version. Setting a date would stop that.
    for exclusion in exclusions.values_mut().filter(|exclusion| super::settings::renews(exclusion)) {
        put(exclusion, "endTime", Value::Null);
    }
    put(&mut settings.document, EXCLUSIONS, exclusions.into());
}
