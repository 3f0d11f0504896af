//! This module turns a pool's document into a request to create a copy. It keeps what the owner set, and drops what GKE added.

use serde_json::{Value, json};

use crate::change::sandbox::without_sandbox_keys;
use crate::fleet::{Cluster, Document, HYPERDISK, Pool, lookup, put};

/// The fields that the server fills in, or that are specific to one pool.
const NOT_COPIED: [&str; 19] = [
    "selfLink",
    "etag",
    "status",
    "statusMessage",
    "conditions",
    "instanceGroupUrls",
    "updateInfo",
    "podIpv4CidrSize",
    "kubeletCertInfo",
    "maintenancePolicy.exclusionUntilEndOfSupport.startTime",
    "maintenancePolicy.exclusionUntilEndOfSupport.endTime",
    "autoscaling.autoprovisioned",
    "config.effectiveCgroupMode",
    "config.sandboxConfig.sandboxType",
    "networkConfig.createPodRange",
    "networkConfig.podIpv4CidrBlock",
    "networkConfig.podIpv4RangeUtilization",
    "networkConfig.networkTierConfig",
    "initialNodeCount",
];

pub fn from_pool(pool: &Pool, cluster: &Cluster) -> Value {
    let own = without_sandbox_keys(&pool.document);
    let mut value = own.value();
    for path in NOT_COPIED {
        put(&mut value, path, Value::Null);
    }
    let from_gke = pool.taints_from_gke(cluster.pools.iter().map(|other| &**other));
    let mut taints = Pool::new(pool.id.clone(), own).taints();
    taints.retain(|taint| !from_gke.iter().any(|added| added.collides_with(taint)));
    put(&mut value, "config.taints", if taints.is_empty() { Value::Null } else { json!(taints) });
    if let Some(labels) = value.pointer_mut("/config/resourceLabels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.starts_with("goog-"));
    }
    drop_stock_image(&mut value);
    value
}

/// GKE returns `nodeImageConfig` for stock images too, but accepts it only for custom ones.
fn drop_stock_image(pool: &mut Value) {
    if !pool["config"]["imageType"].as_str().is_some_and(|image| image.to_uppercase().starts_with("CUSTOM")) {
        put(pool, "config.nodeImageConfig", Value::Null);
    }
}

/// Drops the fields that the edits have made invalid.
pub fn drop_stale_fields(before: &Document, edited: &mut Value) {
    drop_stock_image(edited);
    if edited.pointer("/config/sandboxConfig/type").is_none() {
        put(edited, "config.sandboxConfig", Value::Null);
    }
    // The newer `bootDisk` fields must agree with the older disk fields.
    for (old, new) in
        [("config.diskType", "config.bootDisk.diskType"), ("config.diskSizeGb", "config.bootDisk.sizeGb")]
    {
        if lookup(edited, old) != before.get(old).as_ref() {
            put(edited, new, Value::Null);
        }
    }
    if lookup(edited, "config.diskType").is_some_and(|disk| disk != HYPERDISK) {
        put(edited, "config.bootDisk.provisionedIops", Value::Null);
        put(edited, "config.bootDisk.provisionedThroughput", Value::Null);
    }
}
