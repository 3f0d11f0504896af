//! This module maps a request in the audit log to the cluster or pool fields that it wrote.

use serde_json::Value;

use crate::fleet::{Taint, VersionPrefix, catalogue, flatten, plain_text, redact_metadata};

/// Records an object or a value that a request replaced entirely.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldWrite {
    /// The field's API path. It is empty if the request created the resource.
    pub path: String,
    /// `None` if the log entry omits the request.
    pub value: Option<Value>,
}

/// The methods that write a single field, each with the field's key in the request and its path in the resource.
const SINGLE_FIELD_METHODS: [(&str, &str, &str); 12] = [
    ("SetNodePoolSize", "nodeCount", "nodeCount"),
    ("SetNodePoolAutoscaling", "autoscaling", "autoscaling"),
    ("SetNodePoolManagement", "management", "management"),
    ("SetMaintenancePolicy", "maintenancePolicy", "maintenancePolicy"),
    ("SetLabels", "resourceLabels", "resourceLabels"),
    ("SetNetworkPolicy", "networkPolicy", "networkPolicy"),
    ("SetLegacyAbac", "enabled", "legacyAbac.enabled"),
    ("SetLoggingService", "loggingService", "loggingService"),
    ("SetMonitoringService", "monitoringService", "monitoringService"),
    ("SetLocations", "locations", "locations"),
    ("UpdateMaster", "masterVersion", "currentMasterVersion"),
    ("CreateNodePool", "nodePool", ""),
];
/// Request keys that identify the resource instead of changing it.
const IDENTIFYING_KEYS: [&str; 8] =
    ["@type", "name", "etag", "projectId", "zone", "clusterId", "nodePoolId", "desiredNodePoolId"];
const POOL_LEVEL_KEYS: [&str; 5] =
    ["locations", "upgradeSettings", "nodeDrainConfig", "queuedProvisioning", "maintenancePolicy"];

pub(super) fn writes(method: &str, payload: &Value) -> Vec<FieldWrite> {
    let request = payload.get("request");
    if let Some((_, key, path)) = SINGLE_FIELD_METHODS.iter().find(|(known, ..)| *known == method) {
        let value = request.map(|request| redact_metadata(&request[key]));
        return vec![FieldWrite { path: (*path).into(), value }];
    }
    let fields = |object: &Value| object.as_object().cloned().unwrap_or_default().into_iter();
    let named = |object| fields(object).filter(|(key, _)| !IDENTIFYING_KEYS.contains(&key.as_str()));
    let gke_version = &payload["metadata"]["currentMasterVersion"];
    if gke_version.is_string() {
        return vec![FieldWrite { path: "currentMasterVersion".into(), value: Some(gke_version.clone()) }];
    }
    let written: Vec<(String, Value)> = match method {
        "UpdateNodePool" => named(&payload["request"]).map(pool_update_write).collect(),
        "UpdateCluster" => named(&payload["request"]["update"]).flat_map(cluster_update_writes).collect(),
        "SetAddonsConfig" => addon_writes(&payload["request"]["addonsConfig"]),
        _ => Vec::new(),
    };
    written.into_iter().map(|(path, value)| FieldWrite { path, value: Some(value) }).collect()
}

fn pool_update_write((key, mut value): (String, Value)) -> (String, Value) {
    match key.as_str() {
        "nodeVersion" => ("version".into(), value),
        "labels" | "taints" | "tags" => {
            (format!("config.{key}"), value.get_mut(&key).map(Value::take).unwrap_or_default())
        }
        "resourceLabels" => ("config.resourceLabels".into(), value["labels"].clone()),
        "nodeNetworkConfig" => ("networkConfig".into(), value),
        key if POOL_LEVEL_KEYS.contains(&key) => (key.into(), value),
        key => (format!("config.{key}"), value),
    }
}

/// Returns one write per add-on, because a request leaves the add-ons that it doesn't name unchanged.
fn addon_writes(addons: &Value) -> Vec<(String, Value)> {
    addons
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, addon)| (format!("addonsConfig.{name}"), addon.clone()))
        .collect()
}

fn cluster_update_writes((key, value): (String, Value)) -> Vec<(String, Value)> {
    let path = match key.strip_prefix("desired").unwrap_or(&key) {
        "AddonsConfig" => return addon_writes(&value),
        "NodeVersion" => "version".into(),
        "ImageType" => catalogue::IMAGE.into(),
        "MasterVersion" => "currentMasterVersion".into(),
        "NodePoolAutoscaling" | "ClusterAutoscaling" => "autoscaling".into(),
        "NodeKubeletConfig" => "nodePoolDefaults.nodeConfigDefaults.nodeKubeletConfig".into(),
        "NodePoolAutoConfigKubeletConfig" => "nodePoolAutoConfig.nodeKubeletConfig".into(),
        other => other.chars().take(1).flat_map(char::to_lowercase).chain(other.chars().skip(1)).collect(),
    };
    vec![(path, value)]
}

/// Looks up a dotted path. The whole path is tried as a key first, because map keys may contain dots.
fn lookup_path<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let below = || path.split_once('.').and_then(|(first, rest)| lookup_path(value.get(first)?, rest));
    value.get(path).or_else(below)
}

impl FieldWrite {
    pub(super) fn value_for(&self, field: &str) -> Option<Option<Value>> {
        // A create request says nothing about the fields that it leaves to GKE's defaults.
        if self.path.is_empty() {
            return lookup_path(self.value.as_ref()?, field).map(|value| Some(value.clone()));
        }
        let rest = field.strip_prefix(&self.path)?;
        let rest = if rest.is_empty() { None } else { Some(rest.strip_prefix('.')?) };
        let part = |value: &Value| {
            rest.map_or(Some(value), |rest| lookup_path(value, rest)).cloned().unwrap_or_default()
        };
        Some(self.value.as_ref().map(part))
    }

    /// Returns each leaf value with its full path. A list of taints counts as one value.
    pub fn leaves(&self) -> Vec<(String, Value)> {
        let Some(value) = &self.value else { return Vec::new() };
        if !value.is_object() {
            return vec![(self.path.clone(), value.clone())];
        }
        let whole = |path: String| {
            crate::text::join([&self.path, &path].into_iter().filter(|part| !part.is_empty()), ".")
        };
        flatten(value).into_iter().map(|(path, value)| (whole(path), value.clone())).collect()
    }
}

/// Compares a requested value with the live one. A request omits zero values, and may give only a prefix of a version.
pub(super) fn is_same(field: &str, sent: &Value, live: &Value) -> bool {
    let words = |value: &Value| {
        let mut words: Vec<String> = match value {
            _ if field == "config.taints" => Taint::list(value).iter().map(Taint::to_string).collect(),
            Value::Array(items) => items.iter().map(plain_text).collect(),
            one => vec![plain_text(one)],
        };
        words.retain(|word| !["", "0", "false"].contains(&word.as_str()));
        words.sort();
        words.join(",")
    };
    let (sent, live) = (words(sent), words(live));
    let is_version = || Some(sent.parse::<VersionPrefix>().ok()?.matches(live.parse().ok()?));
    let setting = catalogue::find(catalogue::POOL, field).filter(|setting| setting.path == field);
    sent == live
        || is_version() == Some(true)
        || setting.is_some_and(|setting| setting.kind.values_equal(&sent, &live))
}
