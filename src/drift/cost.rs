//! This module works out how disruptive it is to restore a field to its declared value.

use serde_json::Value;

use super::claim::is_unset;
use super::paths::is_under;
use crate::fleet::catalogue::{self, Disruption};
use crate::fleet::{Version, VersionPrefix, plain_text};
use crate::schema::Type;

const IMMUTABLE_IN_CLUSTER: [&str; 22] = [
    "subnetwork",
    "description",
    "clusterIpv4Cidr",
    "enableKubernetesAlpha",
    "enableTpu",
    "confidentialNodes",
    "defaultMaxPodsConstraint",
    "networkConfig.network",
    "networkConfig.subnetwork",
    "networkConfig.datapathProvider",
    "networkConfig.enableMultiNetworking",
    "privateClusterConfig.masterIpv4CidrBlock",
    "privateClusterConfig.privateEndpointSubnetwork",
    "ipAllocationPolicy.useIpAliases",
    "ipAllocationPolicy.clusterIpv4CidrBlock",
    "ipAllocationPolicy.servicesIpv4CidrBlock",
    "ipAllocationPolicy.clusterSecondaryRangeName",
    "ipAllocationPolicy.servicesSecondaryRangeName",
    "ipAllocationPolicy.podCidrOverprovisionConfig",
    "ipAllocationPolicy.nodeIpv4CidrBlock",
    "ipAllocationPolicy.tpuIpv4CidrBlock",
    "userManagedKeysConfig",
];

const RECREATING_IN_CLUSTER: [&str; 4] =
    ["shieldedNodes", "networkPolicy", "networkConfig.enableIntraNodeVisibility", "networkConfig.dnsConfig"];

const RECREATING_IN_POOL: [&str; 13] = [
    "config.kubeletConfig",
    "config.linuxNodeConfig",
    "config.containerdConfig",
    "config.resourceLabels",
    "config.gvnic",
    "config.gcfsConfig",
    "config.confidentialNodes",
    "config.storagePools",
    "config.loggingConfig",
    "config.workloadMetadataConfig",
    "config.bootDisk",
    "config.fastSocket",
    "config.windowsNodeConfig",
];

const IN_PLACE_IN_POOL: [&str; 2] = ["config.resourceManagerTags", "networkConfig.enablePrivateNodes"];

const IMMUTABLE_IN_POOL: [&str; 5] =
    ["config", "networkConfig", "placementPolicy", "queuedProvisioning", "initialNodeCount"];

pub fn to_restore(root: Type, path: &str, declared: &Value, live: &Value) -> Disruption {
    let is_pool = root == Type::POOL;
    if !is_pool && is_irreversible(path, declared, live) {
        return Disruption::NewCluster;
    }
    let settings = if is_pool { catalogue::POOL } else { catalogue::CLUSTER };
    match settings.iter().find(|setting| is_under(path, &[setting.path])) {
        Some(setting) => setting.disruption,
        None if is_pool => for_pool_field(path),
        None => for_cluster_field(path),
    }
}

/// Returns true if restoring the declared value would undo a change that GKE can't reverse.
fn is_irreversible(path: &str, declared: &Value, live: &Value) -> bool {
    match path {
        "networkConfig.enableL4ilbSubsetting" => is_unset(path, declared),
        "enableK8sBetaApis.enabledApis" => {
            let is_declared = |api| declared.as_array().is_some_and(|declared| declared.contains(api));
            !live.as_array().into_iter().flatten().all(is_declared)
        }
        "networkConfig.dnsConfig.clusterDnsScope" => *declared == "VPC_SCOPE" || *live == "VPC_SCOPE",
        "currentMasterVersion" => {
            let (declared, live) =
                (plain_text(declared).parse::<VersionPrefix>(), plain_text(live).parse::<Version>());
            matches!((declared, live), (Ok(declared), Ok(live)) if declared.minor() < live.minor())
        }
        _ => false,
    }
}

fn for_cluster_field(path: &str) -> Disruption {
    if is_under(path, &IMMUTABLE_IN_CLUSTER) {
        Disruption::NewCluster
    } else if is_under(path, &RECREATING_IN_CLUSTER) {
        Disruption::RecreatesNodes
    } else {
        Disruption::InPlace
    }
}

fn for_pool_field(path: &str) -> Disruption {
    if is_under(path, &RECREATING_IN_POOL) {
        Disruption::RecreatesNodes
    } else if is_under(path, &IMMUTABLE_IN_POOL) && !is_under(path, &IN_PLACE_IN_POOL) {
        Disruption::NewPool
    } else {
        Disruption::InPlace
    }
}
