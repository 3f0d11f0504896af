//! This module lists the API paths that need special treatment when they are compared.

pub fn is_under(path: &str, parents: &[&str]) -> bool {
    parents
        .iter()
        .any(|parent| path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}

/// Path suffixes, each with a value that means the same as omitting the field.
pub const DEFAULTS: &[(&str, &str)] = &[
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
    ("relayMode", "DISABLED"),
    ("vulnerabilityMode", "VULNERABILITY_DISABLED"),
    ("securityPostureConfig.mode", "DISABLED"),
    ("anonymousAuthenticationConfig.mode", "ENABLED"),
    ("autoMonitoringConfig.scope", "NONE"),
    ("hpaProfile", "NONE"),
    ("desiredTier", "STANDARD"),
    ("clusterDns", "KUBE_DNS"),
    ("clusterDnsDomain", "cluster.local"),
    ("localSsdEncryptionMode", "STANDARD_ENCRYPTION"),
    ("architectureTaintBehavior", "ARM"),
];

/// Add-ons that are off while their block is absent, and on once it is there without `disabled`.
pub const OFF_WHILE_ABSENT: [&str; 3] =
    ["addonsConfig.cloudRunConfig", "addonsConfig.kubernetesDashboard", "addonsConfig.networkPolicyConfig"];

/// Flags, each with the fields that have no effect while it is off. GKE may keep or drop those fields.
pub const IGNORED_WHILE_OFF: [(&str, &str); 7] = [
    ("networkPolicy.enabled", "networkPolicy.provider"),
    ("notificationConfig.pubsub.enabled", "notificationConfig.pubsub"),
    ("autoscaling.enableNodeAutoprovisioning", "autoscaling.resourceLimits"),
    ("confidentialNodes.enabled", "confidentialNodes"),
    ("config.confidentialNodes.enabled", "config.confidentialNodes"),
    ("secretManagerConfig.rotationConfig.enabled", "secretManagerConfig.rotationConfig"),
    ("secretSyncConfig.rotationConfig.enabled", "secretSyncConfig.rotationConfig"),
];

/// Fields that Autopilot sets regardless of what is declared.
pub const AUTOPILOT_MANAGES: [&str; 3] = ["autoscaling", "locations", "addonsConfig.gcsFuseCsiDriverConfig"];

/// Fields that Autopilot enables if they are not declared.
pub const AUTOPILOT_DEFAULTS: [&str; 13] = [
    "networkConfig.dnsConfig",
    "networkConfig.gatewayApiConfig",
    "networkConfig.datapathProvider",
    "networkConfig.enableIntraNodeVisibility",
    "addonsConfig.dnsCacheConfig",
    "addonsConfig.gcePersistentDiskCsiDriverConfig",
    "addonsConfig.gcpFilestoreCsiDriverConfig",
    "addonsConfig.parallelstoreCsiDriverConfig",
    "addonsConfig.statefulHaConfig",
    "nodePoolDefaults.nodeConfigDefaults.gcfsConfig",
    "shieldedNodes",
    "verticalPodAutoscaling",
    "workloadIdentityConfig",
];

/// Fields that refer to another resource, by its short name or its full path.
pub const RESOURCE_LINKS: [&str; 8] = [
    "policyName",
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

pub fn normalise_oauth_scope(written: &str) -> &str {
    let short = written.trim_start_matches("https://www.googleapis.com/auth/");
    SCOPE_ALIASES.iter().find(|(alias, _)| *alias == written).map_or(short, |(_, full)| full)
}

/// Older fields, each with its newer equivalent. The provider reads only the newer one.
pub const EQUIVALENT_FIELDS: [(&str, &str); 9] = [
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

/// Fields other than `enabled` that turn a feature on, each with the fields that change along with it.
pub const CONTROLLING_FIELDS: [(&str, &[&str]); 5] = [
    (
        "maintenancePolicy.window.recurringMaintenanceWindow.recurrence",
        &["maintenancePolicy.window.recurringMaintenanceWindow"],
    ),
    ("maintenancePolicy.window.recurringWindow.recurrence", &["maintenancePolicy.window.recurringWindow"]),
    (
        "autoscaling.enableNodeAutoprovisioning",
        &["autoscaling.resourceLimits", "autoscaling.autoprovisioningNodePoolDefaults"],
    ),
    ("upgradeSettings.strategy", &["upgradeSettings"]),
    ("networkPolicy.enabled", &["addonsConfig.networkPolicyConfig"]),
];

/// Output-only fields, which GKE writes whether or not the enclosing block was set.
pub const OUTPUT_ONLY: &[&str] = &[
    "management.upgradeOptions",
    "autoscaling.autoprovisioningNodePoolDefaults.management.upgradeOptions",
    "ipAllocationPolicy.additionalPodRangesConfig.podRangeInfo",
    "userManagedKeysConfig.controlPlaneDiskEncryptionKeyVersions",
    "fleet.membership",
    "fleet.preRegistered",
    "privateClusterConfig.privateEndpoint",
    "privateClusterConfig.publicEndpoint",
    "privateClusterConfig.peeringName",
    "controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint",
    "maintenancePolicy.window.dailyMaintenanceWindow.duration",
    "enterpriseConfig.clusterTier",
];

/// Fields that GKE fills in if they are unset, and may change later.
pub const SERVER_DEFAULTS: [&str; 9] = [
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

/// Fields that change by themselves and are not settings.
pub const VOLATILE: [&str; 26] = [
    "maintenancePolicy.exclusionUntilEndOfSupport.startTime",
    "maintenancePolicy.exclusionUntilEndOfSupport.endTime",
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

/// Field names whose values differ between siblings even if they are configured alike.
pub const IDENTIFYING_FIELDS: [&str; 34] = [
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
