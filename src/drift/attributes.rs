//! This module maps Terraform and Config Connector attributes to API fields. An attribute maps to the field of the
//! same name, ignoring case and underscores, unless a table below says otherwise.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::schema::Type;

/// Explains why an attribute is not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum UncomparedReason {
    #[strum(to_string = "provider-only")]
    ProviderOnly,
    #[strum(to_string = "create-only")]
    CreateOnly,
    #[strum(to_string = "create-only, and holds secrets")]
    Secret,
    #[strum(to_string = "assigned by GKE")]
    Assigned,
    #[strum(to_string = "the default pool's version, compared there")]
    DefaultPool,
    #[strum(to_string = "not in the v1 API")]
    Beta,
    /// The beta API's copy of settings that are compared under their v1 names.
    #[strum(to_string = "not in the v1 API")]
    BetaCopy,
    #[strum(to_string = "unknown to fleetglass")]
    Unknown,
}

impl UncomparedReason {
    /// Returns true if skipping the attribute could leave drift undetected.
    pub fn hides_drift(self) -> bool {
        matches!(self, Self::Beta | Self::Unknown)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mapping {
    /// Maps to this API path, relative to the parent block.
    To(&'static str),
    Skip(UncomparedReason),
    /// Handled elsewhere, because the attribute identifies the resource or is a resource itself.
    Identity,
}
use Mapping::{Identity, Skip, To};

const PROVIDER: Mapping = Skip(UncomparedReason::ProviderOnly);
const CREATE: Mapping = Skip(UncomparedReason::CreateOnly);
const BETA: Mapping = Skip(UncomparedReason::Beta);
const BETA_COPY: Mapping = Skip(UncomparedReason::BetaCopy);
const OUTPUT: Mapping = Identity;

/// A pattern with a leading dot matches an attribute's whole path, and any other matches its end. The first match wins.
#[rustfmt::skip]
const COMMON: &[(&str, Mapping)] = &[
    (".name", Identity), (".project", Identity), (".location", Identity), (".zone", Identity), (".region", Identity),
    (".id", Identity), (".resource_id", Identity), (".self_link", OUTPUT), (".operation", OUTPUT), (".instance_group_urls", OUTPUT),
    (".deletion_policy", PROVIDER), (".timeouts", PROVIDER), (".initial_node_count", CREATE), (".node_locations", To("locations")),
    ("pod_cidr_overprovision_config.disabled", To("disable")),
    ("logging_variant", To("loggingConfig.variantConfig.variant")),
    ("resource_manager_tags", To("resourceManagerTags.tags")),
    ("hugepages_config", To("hugepages")), ("management.upgrade_options", OUTPUT),
    ("gcp_secret_manager_certificate_config.secret_ref", To("secretUri")), ("secret_ref", To("gcpSecretManagerSecretUri")),
];

#[rustfmt::skip]
const POOL: &[(&str, Mapping)] = &[
    (".cluster", Identity), (".cluster_ref", Identity), (".managed_instance_group_urls", OUTPUT), (".name_prefix", CREATE),
    (".ignore_node_count_changes", PROVIDER), (".node_count", To("nodeCount")), (".node_config", To("config")),
    (".max_pods_per_node", To("maxPodsConstraint.maxPodsPerNode")),
    ("network_config.create_pod_range", CREATE),
    ("additional_pod_network_configs.max_pods_per_node", To("maxPodsPerNode.maxPodsPerNode")),
    ("node_config.effective_taints", OUTPUT), ("node_config.taint", To("taints")), ("node_config.host_maintenance_policy", BETA),
    ("node_config.ephemeral_storage_config", BETA), ("node_config.guest_accelerator", To("accelerators")),
    ("guest_accelerator.type", To("acceleratorType")), ("guest_accelerator.count", To("acceleratorCount")),
    ("sandbox_config.sandbox_type", To("type")), ("workload_metadata_config.node_metadata", To("mode")),
    ("sole_tenant_config.node_affinity", To("nodeAffinities")), ("boot_disk_kms_crypto_key_ref", To("bootDiskKmsKey")),
    ("exclusion_until_end_of_support.start_time", OUTPUT), ("exclusion_until_end_of_support.end_time", OUTPUT),
];

#[rustfmt::skip]
const CLUSTER: &[(&str, Mapping)] = &[
    (".node_pool", Identity), (".node_config", Identity), (".node_version", Skip(UncomparedReason::DefaultPool)),
    (".remove_default_node_pool", PROVIDER), (".deletion_protection", PROVIDER), (".skip_node_pool_refresh", PROVIDER),
    (".ignore_node_count_changes", PROVIDER),
    (".effective_labels", OUTPUT), (".terraform_labels", OUTPUT), (".endpoint", OUTPUT), (".label_fingerprint", OUTPUT),
    (".services_ipv4_cidr", OUTPUT), (".tpu_ipv4_cidr_block", OUTPUT),
    ("enterprise_config.cluster_tier", OUTPUT), ("fleet.membership", OUTPUT), ("fleet.membership_id", OUTPUT),
    ("fleet.membership_location", OUTPUT), ("fleet.pre_registered", OUTPUT), ("daily_maintenance_window.duration", OUTPUT),
    ("last_disruption_time", OUTPUT), ("last_minor_version_disruption_time", OUTPUT), ("peering_name", OUTPUT),
    ("private_endpoint", OUTPUT), ("public_endpoint", OUTPUT), ("control_plane_disk_encryption_key_versions", OUTPUT),
    (".master_auth", Skip(UncomparedReason::Secret)), ("dns_endpoint_config.endpoint", Skip(UncomparedReason::Assigned)),
    (".master_version", To("currentMasterVersion")), (".min_master_version", To("minMasterVersion")),
    (".allow_net_admin", To("autopilot.workloadPolicyConfig.allowNetAdmin")), (".enable_autopilot", To("autopilot.enabled")),
    (".autopilot_privileged_admission", To("autopilot.privilegedAdmissionConfig.allowlistPaths")),
    (".autopilot_cluster_policy_config", To("autopilot.clusterPolicyConfig")),
    (".default_max_pods_per_node", To("defaultMaxPodsConstraint.maxPodsPerNode")),
    (".enable_legacy_abac", To("legacyAbac.enabled")), (".enable_shielded_nodes", To("shieldedNodes.enabled")),
    (".enable_binary_authorization", To("binaryAuthorization.enabled")), (".networking_mode", To("ipAllocationPolicy.useIpAliases")),
    (".datapath_provider", To("networkConfig.datapathProvider")), (".default_snat_status", To("networkConfig.defaultSnatStatus")),
    (".disable_l4_lb_firewall_reconciliation", To("networkConfig.disableL4LbFirewallReconciliation")),
    (".enable_cilium_clusterwide_network_policy", To("networkConfig.enableCiliumClusterwideNetworkPolicy")),
    (".enable_fqdn_network_policy", To("networkConfig.enableFqdnNetworkPolicy")),
    (".enable_intranode_visibility", To("networkConfig.enableIntraNodeVisibility")),
    (".enable_l4_ilb_subsetting", To("networkConfig.enableL4ilbSubsetting")),
    (".enable_multi_networking", To("networkConfig.enableMultiNetworking")),
    (".in_transit_encryption_config", To("networkConfig.inTransitEncryptionConfig")),
    (".private_ipv6_google_access", To("networkConfig.privateIpv6GoogleAccess")),
    (".dns_config", To("networkConfig.dnsConfig")), (".gateway_api_config", To("networkConfig.gatewayApiConfig")),
    (".network_performance_config", To("networkConfig.networkPerformanceConfig")),
    (".service_external_ips_config", To("networkConfig.serviceExternalIpsConfig")),
    (".cluster_autoscaling", To("autoscaling")), ("cluster_autoscaling.enabled", To("enableNodeAutoprovisioning")),
    ("default_compute_class_enabled", To("defaultComputeClassConfig.enabled")), ("auto_provisioning_defaults.disk_size", To("diskSizeGb")),
    ("auto_provisioning_defaults", To("autoprovisioningNodePoolDefaults")),
    ("additional_ip_ranges_config", To("additionalIpRangesConfigs")),
    ("enable_components", To("componentConfig.enableComponents")), ("managed_prometheus", To("managedPrometheusConfig")),
    ("daily_maintenance_window", To("window.dailyMaintenanceWindow")), ("recurring_window", To("window.recurringWindow")),
    ("recurring_maintenance_window", To("window.recurringMaintenanceWindow")),
    ("recurring_window.start_time", To("window.startTime")), ("recurring_window.end_time", To("window.endTime")),
    ("maintenance_exclusion", To("window.maintenanceExclusions")), ("exclusion_name", Identity),
    ("exclusion_options", To("maintenanceExclusionOptions")),
    ("node_config_defaults.insecure_kubelet_readonly_port_enabled", To("nodeKubeletConfig.insecureKubeletReadonlyPortEnabled")),
    ("enable_resource_consumption_metering", To("consumptionMeteringConfig.enabled")),
    ("identity_namespace", To("workloadPool")),
    ("istio_config", BETA), ("kalm_config", BETA), (".cluster_telemetry", BETA_COPY), (".pod_security_policy_config", BETA),
    (".protect_config", BETA_COPY), (".tpu_config", BETA), (".workload_alts_config", BETA),
];

/// Drops case and underscores, so that the Terraform, Config Connector and API forms of a name are equal.
pub fn normalise_name(name: &str) -> String {
    name.to_lowercase().replace('_', "")
}

/// This path and `MIN_MASTER_VERSION` are not in any API document, and are compared by special cases.
pub const NODE_COUNT: &str = "nodeCount";
pub const MIN_MASTER_VERSION: &str = "minMasterVersion";

/// Says which API field an attribute maps to, or why it maps to none.
#[derive(Clone, Copy)]
pub enum Target {
    /// The field's path relative to the parent block, and its type.
    Field(&'static str, Type),
    Skipped(UncomparedReason),
    HandledElsewhere,
}

/// Maps an attribute to its API field. `attribute` is the whole path with a leading dot, and `parent` is the enclosing API type.
pub fn target(root: Type, parent: Type, attribute: &str) -> Target {
    // Cached, because a large state repeats the same few hundred attributes for thousands of resources.
    thread_local!(static KNOWN: RefCell<FxHashMap<(Type, Type, String), Target>> = RefCell::default());
    KNOWN.with_borrow_mut(|known| {
        *known.entry((root, parent, attribute.into())).or_insert_with(|| look_up(root, parent, attribute))
    })
}

fn look_up(root: Type, parent: Type, attribute: &str) -> Target {
    let own = normalise_name(attribute);
    let is_it = |pattern: &str| {
        if pattern.starts_with('.') {
            own == normalise_name(pattern)
        } else {
            own.ends_with(&format!(".{}", normalise_name(pattern)))
        }
    };
    let table = if root == Type::POOL { POOL } else { CLUSTER };
    let name = own.rsplit('.').next().unwrap_or_default();
    let path =
        match table.iter().chain(COMMON).find(|(pattern, _)| is_it(pattern)).map(|(_, mapping)| *mapping) {
            Some(Identity) => return Target::HandledElsewhere,
            Some(Skip(reason)) => return Target::Skipped(reason),
            Some(To(NODE_COUNT)) => return Target::Field(NODE_COUNT, Type("int32")),
            Some(To(MIN_MASTER_VERSION)) => return Target::Field(MIN_MASTER_VERSION, Type("string")),
            Some(To(path)) => Some(path),
            // Config Connector's `networkRef` stands for `network`.
            None => parent
                .field_names()
                .find(|field| normalise_name(field) == name || normalise_name(field) + "ref" == name),
        };
    path.and_then(|path| Some(Target::Field(path, parent.at(path)?)))
        .unwrap_or(Target::Skipped(UncomparedReason::Unknown))
}

/// Returns the message type of a field's blocks, if it has any. Maintenance exclusions are blocks in the tools but a map in the API.
pub fn block_type(field: Type) -> Option<Type> {
    let inner = field.item().or(field.field("").filter(|_| field.is_map())).unwrap_or(field);
    inner.is_message().then_some(inner)
}
