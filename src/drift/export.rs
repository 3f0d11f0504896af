//! A live cluster or pool as Terraform code or a Config Connector manifest, through the same mapping that drift reads.

use serde_json::{Map, Value, json};

use super::attributes::{self, Target};
use super::{claim, paths};
use crate::fleet::{Resource, Size, lookup, plain};
use crate::schema::Type;

/// The attributes to write, by Terraform's names. Config Connector lacks those with a `!`.
const POOL: &str = "node_locations max_pods_per_node
    autoscaling { min_node_count max_node_count total_min_node_count total_max_node_count location_policy }
    management { auto_repair auto_upgrade } placement_policy { type policy_name! tpu_topology } queued_provisioning! { enabled }
    node_drain_config! { respect_pdb_during_node_pool_deletion }
    upgrade_settings { strategy max_surge max_unavailable
        blue_green_settings { node_pool_soak_duration standard_rollout_policy { batch_node_count batch_percentage batch_soak_duration } } }
    network_config { pod_range enable_private_nodes network_performance_config! { total_egress_bandwidth_tier } }
    node_config { machine_type image_type disk_type disk_size_gb local_ssd_count min_cpu_platform spot preemptible flex_start!
        max_run_duration! service_account oauth_scopes labels resource_labels metadata tags logging_variant boot_disk_kms_key!
        node_group! storage_pools! enable_confidential_storage! local_ssd_encryption_mode! resource_manager_tags!
        taint { key value effect } sandbox_config { type } workload_metadata_config { mode } gcfs_config { enabled } gvnic { enabled }
        fast_socket { enabled } confidential_nodes { enabled confidential_instance_type } windows_node_config! { osversion }
        shielded_instance_config { enable_secure_boot enable_integrity_monitoring }
        advanced_machine_features { threads_per_core enable_nested_virtualization }
        reservation_affinity { consume_reservation_type key values } secondary_boot_disks! { disk_image mode }
        ephemeral_storage_local_ssd_config { local_ssd_count data_cache_count } local_nvme_ssd_block_config { local_ssd_count }
        guest_accelerator { type count gpu_partition_size gpu_driver_installation_config { gpu_driver_version }
            gpu_sharing_config { gpu_sharing_strategy max_shared_clients_per_gpu } }
        linux_node_config { sysctls cgroup_mode hugepages_config! { hugepage_size_1g hugepage_size_2m }
            swap_config { enabled dedicated_local_ssd_profile { disk_count } } }
        kubelet_config { cpu_manager_policy cpu_cfs_quota cpu_cfs_quota_period pod_pids_limit image_gc_low_threshold_percent
            image_gc_high_threshold_percent image_minimum_gc_age image_maximum_gc_age insecure_kubelet_readonly_port_enabled!
            container_log_max_size! container_log_max_files! allowed_unsafe_sysctls! max_parallel_image_pulls! single_process_oom_kill!
            eviction_max_pod_grace_period_seconds! topology_manager! { policy scope } memory_manager! { policy }
            eviction_soft! { SIGNALS } eviction_soft_grace_period! { SIGNALS } eviction_minimum_reclaim! { SIGNALS } } }";
const SIGNALS: &str = "memory_available nodefs_available nodefs_inodes_free imagefs_available imagefs_inodes_free pid_available";

const CLUSTER: &str = "description network subnetwork resource_labels! enable_autopilot datapath_provider enable_l4_ilb_subsetting
    enable_intranode_visibility enable_legacy_abac enable_kubernetes_alpha enable_multi_networking! release_channel { channel }
    workload_identity_config { workload_pool } database_encryption { state key_name } vertical_pod_autoscaling { enabled }
    ip_allocation_policy { cluster_secondary_range_name services_secondary_range_name stack_type }
    private_cluster_config { enable_private_nodes enable_private_endpoint master_ipv4_cidr_block }
    master_authorized_networks_config { cidr_blocks { cidr_block display_name } } binary_authorization { evaluation_mode }
    confidential_nodes { enabled } gateway_api_config { channel } dns_config { cluster_dns cluster_dns_scope cluster_dns_domain }
    logging_config { enable_components } monitoring_config { enable_components managed_prometheus { enabled } }
    addons_config { dns_cache_config { enabled } config_connector_config { enabled } gke_backup_agent_config { enabled }
        http_load_balancing { disabled } horizontal_pod_autoscaling { disabled } }
    maintenance_policy { daily_maintenance_window { start_time } recurring_window { start_time end_time recurrence }
        maintenance_exclusion { start_time end_time exclusion_options { scope } } }";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    Terraform,
    ConfigConnector,
}

enum Item {
    Value(Value),
    /// A Terraform expression.
    Code(&'static str),
    /// With whether the API has a list of them.
    Blocks(Vec<Vec<(String, Item)>>, bool),
}

/// Reads `names` up to the end of the block, and takes what `document` has for each.
fn gather<'a>(
    style: Style,
    root: Type,
    (message, at): (Type, &str),
    names: &mut (impl Iterator<Item = &'a str> + Clone),
    document: &Value,
) -> Vec<(String, Item)> {
    let mut items = Vec::new();
    while let Some(word) = names.next().filter(|word| *word != "}") {
        let (name, attribute) = (word.trim_end_matches('!'), format!("{at}.{}", word.trim_end_matches('!')));
        let Target::Field(path, field) = attributes::target(root, message, &attribute) else { continue };
        let value = lookup(document, path)
            .filter(|_| style == Style::Terraform || !word.ends_with('!'))
            .unwrap_or(&Value::Null);
        let Some(inner) = attributes::block_type(field) else {
            items.extend(
                scalar(style, name, field, value, message).map(|value| (name.to_owned(), Item::Value(value))),
            );
            continue;
        };
        names.next();
        let entries: Vec<(Option<&String>, &Value)> = match value {
            Value::Object(named) if field.is_map() => {
                named.iter().map(|(key, entry)| (Some(key), entry)).collect()
            }
            Value::Array(list) => list
                .iter()
                .filter(|entry| !paths::is_servers_key(&plain(&entry["key"])))
                .map(|entry| (None, entry))
                .collect(),
            one if one.is_null() || (inner.field("enabled").is_some() && one["enabled"] != true) => {
                Vec::new()
            }
            one => vec![(None, one)],
        };
        let block = |(key, entry): (Option<&String>, &Value)| {
            let named = key.map(|key| ("exclusion_name".to_owned(), Item::Value(json!(key))));
            named
                .into_iter()
                .chain(gather(style, root, (inner, &attribute), &mut names.clone(), entry))
                .collect::<Vec<_>>()
        };
        let blocks: Vec<_> = entries
            .into_iter()
            .map(block)
            .filter(|block| !block.is_empty() || name == "master_authorized_networks_config")
            .collect();
        gather(style, root, (inner, &attribute), names, &Value::Null);
        items.extend((!blocks.is_empty()).then(|| (name.to_owned(), Item::Blocks(blocks, field != inner))));
    }
    items
}

fn scalar(style: Style, name: &str, field: Type, value: &Value, parent: Type) -> Option<Value> {
    // Left out, these would get the provider's default, which is not the API's.
    let fallback = match (name, parent.0) {
        ("auto_repair" | "auto_upgrade" | "enable_integrity_monitoring", _) => json!(false),
        ("value", "NodeTaint") => json!(""),
        ("threads_per_core", _) => json!(0),
        ("cpu_manager_policy", _) if style == Style::ConfigConnector => json!("none"),
        _ => Value::Null,
    };
    match value {
        Value::Bool(open) if name.ends_with("port_enabled") => {
            Some(json!(if *open { "TRUE" } else { "FALSE" }))
        }
        Value::String(version) if name == "osversion" && !version.starts_with("OS_VERSION_LTSC") => None,
        Value::Bool(_) if name == "cpu_cfs_quota" => Some(value.clone()),
        Value::Object(entries) => {
            let own = entries.iter().filter(|(key, _)| name == "metadata" || !paths::is_servers_key(key));
            Some(own.map(|(key, value)| (key.clone(), value.clone())).collect::<Value>())
                .filter(|own| *own != json!({}))
        }
        _ if claim::is_unset("", value) => Some(fallback).filter(|fallback| !fallback.is_null()),
        Value::String(digits) if field == Type("int64") => digits.parse::<i64>().ok().map(Value::from),
        _ => Some(value.clone()),
    }
}

fn hcl(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", crate::text::join(items.iter().map(hcl), ", ")),
        Value::Object(entries) => format!(
            "{{ {} }}",
            crate::text::join(
                entries.iter().map(|(key, value)| format!("{} = {}", hcl(&json!(key)), hcl(value))),
                ", "
            )
        ),
        other => other.to_string().replace("${", "$${").replace("%{", "%%{"),
    }
}

fn hcl_block(head: &str, items: &[(String, Item)], indent: &str) -> String {
    let inner = format!("{indent}  ");
    let written = |item: &Item| match item {
        Item::Value(value) => Some(hcl(value)),
        Item::Code(code) => Some((*code).to_owned()),
        Item::Blocks(..) => None,
    };
    let values: Vec<_> = items.iter().filter_map(|(name, item)| Some((name, written(item)?))).collect();
    let width = values.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let mut text: String =
        values.iter().map(|(name, value)| format!("{inner}{name:width$} = {value}\n")).collect();
    for (name, item) in items {
        let Item::Blocks(blocks, _) = item else { continue };
        blocks.iter().for_each(|block| {
            text += &format!("{}{}", if text.is_empty() { "" } else { "\n" }, hcl_block(name, block, &inner))
        });
    }
    format!("{indent}{head} {{\n{text}{indent}}}\n")
}

fn spec(items: Vec<(String, Item)>, parent: &str) -> Value {
    let entry = |(name, item): (String, Item)| {
        let words = name
            .split('_')
            .enumerate()
            .map(|(i, word)| if i == 0 { word.to_owned() } else { word[..1].to_uppercase() + &word[1..] });
        let key: String = words.collect();
        match item {
            Item::Value(value) if ["service_account", "network", "subnetwork"].contains(&&*name) => {
                (key + "Ref", json!({"external": value}))
            }
            Item::Value(value) if parent == "sandbox_config" => {
                ("sandboxType".into(), json!(plain(&value).to_lowercase()))
            }
            Item::Value(value) => (key, value),
            Item::Code(code) => (key, code.into()),
            Item::Blocks(blocks, true) => (key, blocks.into_iter().map(|block| spec(block, &name)).collect()),
            Item::Blocks(blocks, false) => (key, spec(blocks.into_iter().flatten().collect(), &name)),
        }
    };
    items.into_iter().map(entry).collect::<Map<_, _>>().into()
}

/// The version is left out where GKE upgrades it, and the size where the autoscaler sets it.
pub fn export(resource: &Resource, style: Style) -> Result<String, String> {
    let (id, pool) = (resource.id(), resource.pool.as_deref());
    if pool.is_some_and(|pool| pool.size == Size::Managed) {
        return Err(format!("{id} is Autopilot's own. Export its cluster."));
    }
    let (root, names) = if pool.is_some() {
        (Type::POOL, POOL.replace("SIGNALS", SIGNALS))
    } else {
        (Type::CLUSTER, CLUSTER.into())
    };
    let pinned =
        if pool.is_some() && !resource.document().flag("management.autoUpgrade") { "version" } else { "" };
    let mut document = resource.document().value();
    if pool.is_some_and(|pool| matches!(pool.strategy(), crate::fleet::Strategy::BlueGreen { .. })) {
        ["maxSurge", "maxUnavailable"]
            .iter()
            .for_each(|key| crate::fleet::put(&mut document, &format!("upgradeSettings.{key}"), Value::Null));
    }
    // The provider refuses these beside enable_autopilot.
    if resource.cluster.is_autopilot() {
        ["networkConfig.enableIntraNodeVisibility", "addonsConfig"]
            .iter()
            .for_each(|path| crate::fleet::put(&mut document, path, Value::Null));
    }
    let mut items = gather(
        style,
        root,
        (root, ""),
        &mut pinned.split_whitespace().chain(names.split_whitespace()),
        &document,
    );
    let size = pool.filter(|pool| pool.limits().is_none()).and_then(|pool| pool.even_size());
    let value = |name: &str, value: Value| (name.to_owned(), Item::Value(value));
    items.splice(
        0..0,
        [value("location", json!(id.cluster.location))]
            .into_iter()
            .chain(size.map(|size| value("node_count", json!(size)))),
    );

    if style == Style::ConfigConnector {
        let mut spec = spec(items, "");
        spec["resourceID"] = json!(id.name());
        let annotations = json!({"cnrm.cloud.google.com/project-id": id.cluster.project, "cnrm.cloud.google.com/deletion-policy": "abandon"});
        let mut metadata = json!({"name": id.short().replace('/', "-"), "annotations": annotations});
        match pool {
            Some(_) => spec["clusterRef"] = json!({"external": id.cluster.api_name()}),
            None => crate::fleet::put(
                &mut metadata,
                "labels",
                scalar(style, "", root, &document["resourceLabels"], root).into(),
            ),
        }
        let kind = if pool.is_some() { "ContainerNodePool" } else { "ContainerCluster" };
        let manifest = json!({"apiVersion": "container.cnrm.cloud.google.com/v1beta1", "kind": kind, "metadata": metadata, "spec": spec});
        return serde_saphyr::to_string(&manifest).map_err(|error| error.to_string());
    }
    let (kind, label) = (
        if pool.is_some() { "google_container_node_pool" } else { "google_container_cluster" },
        id.short().replace(['/', '-', '.', ':'], "_"),
    );
    let cluster = pool.map(|_| value("cluster", json!(id.cluster.name)));
    items.splice(
        0..0,
        [value("name", json!(id.name())), value("project", json!(id.cluster.project))]
            .into_iter()
            .chain(cluster),
    );
    // After an import the state holds no taints, so without this the first plan would send them again.
    if resource
        .document()
        .list("config.taints")
        .iter()
        .any(|taint| !paths::is_servers_key(&plain(&taint["key"])))
    {
        items.push((
            "lifecycle".into(),
            Item::Blocks(vec![vec![("ignore_changes".into(), Item::Code("[node_config[0].taint]"))]], false),
        ));
    }
    let import_id = if pool.is_some() { id.to_string() } else { id.api_name() };
    Ok(format!(
        "import {{\n  to = {kind}.{label}\n  id = \"{import_id}\"\n}}\n\n{}",
        hcl_block(&format!("resource \"{kind}\" \"{label}\""), &items, "")
    ))
}
