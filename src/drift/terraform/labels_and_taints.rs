//! This module decides which labels and taints count as declared. The provider stores those that the code sets apart from
//! the `effective_*` ones that it last saw. If the first set is empty, as it is after an import, the effective ones are used.

use serde_json::{Map, Value, json};

use super::items;
use crate::drift::gke_added::{TAINTS, is_added_key};
use crate::fleet::put;

/// `terraform_labels` has the resource's own labels and the provider's default ones.
pub fn set_declared_labels(document: &mut Value, cluster: &Value) {
    let map = |name: &str| cluster[name].as_object().cloned().unwrap_or_default();
    let mut labels: Map<String, Value> = map("terraform_labels");
    labels.retain(|key, _| !is_added_key(key));
    labels.extend(map("resource_labels"));
    if labels.is_empty() {
        labels.extend(map("effective_labels").into_iter().filter(|(key, _)| !is_added_key(key)));
    }
    labels.retain(|_, value| !value.is_null());
    if !labels.is_empty() {
        document["resourceLabels"] = labels.into();
    }
}

pub fn set_declared_taints(document: &mut Value, pool: &Value) {
    let config = &pool["node_config"][0];
    if items(&config["taint"]).is_empty() && !items(&config["effective_taints"]).is_empty() {
        put(document, TAINTS, config["effective_taints"].clone());
    }
}

/// Drops the previously managed labels and taints from `after`'s `effective_*` lists, which a plan leaves unchanged.
pub fn drop_removed(before: &Value, after: &mut Value) {
    let managed_labels = ["resource_labels", "terraform_labels"].map(|name| &before[name]);
    if let Some(Value::Object(seen)) = after.get_mut("effective_labels") {
        seen.retain(|key, _| managed_labels.iter().all(|labels| labels.get(key).is_none()));
    }
    let managed_taints = items(&before["node_config"][0]["taint"]);
    if let Some(Value::Array(seen)) = after.pointer_mut("/node_config/0/effective_taints") {
        seen.retain(|taint| managed_taints.iter().all(|managed| managed["key"] != taint["key"]));
    }
    if let Some(Value::Array(pools)) = after.get_mut("node_pool") {
        for pool in pools {
            let earlier = items(&before["node_pool"]).iter().find(|other| other["name"] == pool["name"]);
            drop_removed(earlier.unwrap_or(&json!({})), pool);
        }
    }
}
