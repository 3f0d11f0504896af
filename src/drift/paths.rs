//! What is particular about some API paths, for comparing them.

use crate::fleet::catalogue::{self, Cost};

pub fn is_under(path: &str, parents: &[&str]) -> bool {
    parents
        .iter()
        .any(|parent| path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}

/// By the end of the path: values that mean the same as leaving the field out.
pub const DEFAULTS: [(&str, &str); 18] = [
    ("loadBalancerType", "LOAD_BALANCER_TYPE_EXTERNAL"),
    ("serviceAccount", "default"),
    ("variantConfig.variant", "DEFAULT"),
    ("datapathProvider", "LEGACY_DATAPATH"),
    ("stackType", "IPV4"),
    ("databaseEncryption.state", "DECRYPTED"),
    ("autoscalingProfile", "BALANCED"),
    ("evaluationMode", "DISABLED"),
    ("inTransitEncryptionConfig", "IN_TRANSIT_ENCRYPTION_DISABLED"),
    ("gatewayApiConfig.channel", "CHANNEL_DISABLED"),
    ("upgradeSettings.strategy", "SURGE"),
    ("networkTier", "NETWORK_TIER_DEFAULT"),
    ("minCpuPlatform", "automatic"),
    ("clusterDns", "PLATFORM_DEFAULT"),
    ("privateIpv6GoogleAccess", "PRIVATE_IPV6_GOOGLE_ACCESS_DISABLED"),
    ("scope", "NO_UPGRADES"),
    ("batchSoakDuration", "0s"),
    ("gkeAutoUpgradeConfig.patchMode", "DEFAULT"),
];

/// Names of other resources, which may be written short or in full.
pub const LINKS: [&str; 7] = [
    "network",
    "subnetwork",
    "topic",
    "bootDiskKmsKey",
    "privateEndpointSubnetwork",
    "nodeGroup",
    "storagePools",
];

const SCOPE_ALIASES: [(&str, &str); 18] = [
    ("cloud-source-repos", "source.full_control"),
    ("cloud-source-repos-ro", "source.read_only"),
    ("sql", "sqlservice"),
    ("trace-ro", "trace.readonly"),
    ("storage-ro", "devstorage.read_only"),
    ("storage-rw", "devstorage.read_write"),
    ("storage-full", "devstorage.full_control"),
    ("logging-write", "logging.write"),
    ("monitoring-write", "monitoring.write"),
    ("monitoring-read", "monitoring.read"),
    ("compute-rw", "compute"),
    ("compute-ro", "compute.readonly"),
    ("service-control", "servicecontrol"),
    ("service-management", "service.management.readonly"),
    ("trace", "trace.append"),
    ("trace-append", "trace.append"),
    ("userinfo-email", "userinfo.email"),
    ("sql-admin", "sqlservice.admin"),
];

pub fn scope(written: &str) -> &str {
    let short = written.trim_start_matches("https://www.googleapis.com/auth/");
    SCOPE_ALIASES.iter().find(|(alias, _)| *alias == written).map_or(short, |(_, full)| full)
}

/// Older fields, each with the newer one that says the same. The provider reads only the newer.
pub const TWINS: [(&str, &str); 9] = [
    (
        "masterAuthorizedNetworksConfig",
        "controlPlaneEndpointsConfig.ipEndpointsConfig.authorizedNetworksConfig",
    ),
    ("privateClusterConfig.enablePrivateNodes", "networkConfig.defaultEnablePrivateNodes"),
    (
        "privateClusterConfig.masterGlobalAccessConfig.enabled",
        "controlPlaneEndpointsConfig.ipEndpointsConfig.globalAccess",
    ),
    (
        "privateClusterConfig.privateEndpointSubnetwork",
        "controlPlaneEndpointsConfig.ipEndpointsConfig.privateEndpointSubnetwork",
    ),
    ("config.diskSizeGb", "config.bootDisk.sizeGb"),
    ("config.diskType", "config.bootDisk.diskType"),
    ("clusterIpv4Cidr", "ipAllocationPolicy.clusterIpv4CidrBlock"),
    ("loggingService", "loggingConfig.componentConfig.enableComponents"),
    ("monitoringService", "monitoringConfig.componentConfig.enableComponents"),
];

/// Fields that turn something on without being its `enabled`, each with what changes along with it.
pub const SWITCHES: [(&str, &[&str]); 4] = [
    ("maintenancePolicy.window.recurringWindow.recurrence", &["maintenancePolicy.window.recurringWindow"]),
    (
        "autoscaling.enableNodeAutoprovisioning",
        &["autoscaling.resourceLimits", "autoscaling.autoprovisioningNodePoolDefaults"],
    ),
    ("upgradeSettings.strategy", &["upgradeSettings"]),
    ("networkPolicy.enabled", &["addonsConfig.networkPolicyConfig"]),
];

/// What GKE writes into a block that nobody has set, or beside what somebody has.
pub const OUTPUTS: [&str; 8] = [
    "fleet.membership",
    "fleet.preRegistered",
    "privateClusterConfig.privateEndpoint",
    "privateClusterConfig.publicEndpoint",
    "privateClusterConfig.peeringName",
    "controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint",
    "maintenancePolicy.window.dailyMaintenanceWindow.duration",
    "enterpriseConfig.clusterTier",
];

/// GKE chooses these when nobody does, and may choose anew.
pub const SERVER_FILLS: [&str; 9] = [
    "config.kubeletConfig.maxParallelImagePulls",
    "config.bootDisk",
    "config.oauthScopes",
    "config.windowsNodeConfig",
    "autoscaling.locationPolicy",
    "autoscaling.autoprovisioningNodePoolDefaults.oauthScopes",
    "networkConfig.subnetwork",
    "networkConfig.networkTierConfig",
    "ipAllocationPolicy.networkTierConfig",
];

/// Label and metadata keys that GKE and its tools add.
pub fn is_servers_key(key: &str) -> bool {
    ["goog-", "sandbox.gke.io/", "managed-by-cnrm", "cnrm-lease-", "disable-legacy-endpoints"]
        .iter()
        .any(|start| key.starts_with(start))
}

/// Not settings: they move by themselves.
pub const VOLATILE: [&str; 24] = [
    "etag",
    "status",
    "statusMessage",
    "conditions",
    "currentNodeCount",
    "currentNodeVersion",
    "nodeConfig",
    "instanceGroupUrls",
    "labelFingerprint",
    "updateInfo",
    "initialNodeCount",
    "kubeletCertInfo",
    "selfLink",
    "satisfiesPzs",
    "satisfiesPzi",
    "maintenancePolicy.resourceVersion",
    "networkConfig.podIpv4RangeUtilization",
    "ipAllocationPolicy.defaultPodIpv4RangeUtilization",
    "config.nodeImageConfig",
    "databaseEncryption.currentState",
    "databaseEncryption.lastOperationErrors",
    "config.effectiveCgroupMode",
    "maintenancePolicy.disruptionBudget.lastDisruptionTime",
    "maintenancePolicy.disruptionBudget.lastMinorVersionDisruptionTime",
];

/// By the last name of the path: what tells two siblings apart, however alike they are set up.
pub const INDIVIDUAL: [&str; 34] = [
    "name",
    "id",
    "location",
    "zone",
    "locations",
    "description",
    "createTime",
    "initialClusterVersion",
    "endpoint",
    "privateEndpoint",
    "publicEndpoint",
    "peeringName",
    "clusterCaCertificate",
    "network",
    "subnetwork",
    "privateEndpointSubnetwork",
    "podRange",
    "clusterSecondaryRangeName",
    "servicesSecondaryRangeName",
    "clusterIpv4Cidr",
    "clusterIpv4CidrBlock",
    "servicesIpv4Cidr",
    "servicesIpv4CidrBlock",
    "podIpv4CidrBlock",
    "masterIpv4CidrBlock",
    "workloadPool",
    "serviceAccount",
    "membership",
    "project",
    "keyName",
    "bootDiskKmsKey",
    "topic",
    "autoprovisioningLocations",
    "decryptionKeys",
];

/// What going back to a declared value does.
pub fn cost(is_pool: bool, path: &str) -> Cost {
    let settings = if is_pool { catalogue::POOL } else { catalogue::CLUSTER };
    let in_config = |names: &[&str]| path.strip_prefix("config.").is_some_and(|rest| is_under(rest, names));
    let recreating = [
        "kubeletConfig",
        "linuxNodeConfig",
        "containerdConfig",
        "resourceLabels",
        "gvnic",
        "gcfsConfig",
        "confidentialNodes",
        "storagePools",
        "loggingConfig",
        "workloadMetadataConfig",
        "bootDisk",
        "fastSocket",
        "windowsNodeConfig",
    ];
    let fixed = [
        "subnetwork",
        "description",
        "clusterIpv4Cidr",
        "enableKubernetesAlpha",
        "defaultMaxPodsConstraint",
        "networkConfig.datapathProvider",
    ];
    let fixed_range = path.starts_with("ipAllocationPolicy.")
        && (path.ends_with("Block") || path.ends_with("RangeName") || path.ends_with("Aliases"));
    match settings.iter().find(|setting| is_under(path, &[setting.path])) {
        Some(setting) => setting.cost,
        None if !is_pool && (is_under(path, &fixed) || fixed_range) => Cost::NewCluster,
        None if !is_pool && is_under(path, &["shieldedNodes", "networkPolicy"]) => Cost::Recreates,
        None if !is_pool
            || in_config(&["resourceManagerTags"])
            || path == "networkConfig.enablePrivateNodes" =>
        {
            Cost::InPlace
        }
        None if in_config(&recreating) => Cost::Recreates,
        None if is_under(
            path,
            &["config", "networkConfig", "placementPolicy", "queuedProvisioning", "initialNodeCount"],
        ) =>
        {
            Cost::NewPool
        }
        None => Cost::InPlace,
    }
}
