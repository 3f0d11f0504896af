//! This module distinguishes the fields that a user applied from those that Config Connector copied into an object.
//!
//! With `state-into-spec: merge`, the controller fills the spec with live values. It enforces only the applied ones.

use serde_json::Value;

use super::{Origin, annotation};
use crate::fleet::put;

/// The autoscaler and auto-upgrade change these fields, so a copied value can be outdated on a healthy pool.
const MOVED_BY_GKE: [&str; 3] = ["nodeCount", "version", "nodeVersion"];
const CONTROLLER: &str = "cnrm-controller-manager";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Returns the spec without the `MOVED_BY_GKE` fields that are known not to have been applied.
pub fn spec(object: &Value) -> Value {
    let mut spec = object["spec"].clone();
    for field in MOVED_BY_GKE {
        if was_applied(object, field) == Some(false) {
            put(&mut spec, field, Value::Null);
        }
    }
    spec
}

/// Returns true if the controller may have copied fields into the object without recording which.
pub fn may_hold_copied_fields(object: &Value, origin: &Origin) -> bool {
    let is_from_cluster = origin.is_live || object["metadata"]["uid"].is_string();
    is_from_cluster && is_merged(object) && was_applied(object, MOVED_BY_GKE[0]).is_none()
}

fn is_merged(object: &Value) -> bool {
    annotation(object, "state-into-spec").is_some_and(|mode| mode == "merge")
}

/// Returns `None` if the object has no record of who set its fields.
fn was_applied(object: &Value, field: &str) -> Option<bool> {
    if !is_merged(object) {
        return Some(true);
    }
    let metadata = &object["metadata"];
    if let Some(managers) = metadata["managedFields"].as_array() {
        let owns_it = |entry: &Value| entry["fieldsV1"]["f:spec"].get(format!("f:{field}")).is_some();
        return Some(managers.iter().any(|entry| entry["manager"] != CONTROLLER && owns_it(entry)));
    }
    let applied: Value = serde_json::from_str(metadata["annotations"][LAST_APPLIED].as_str()?).ok()?;
    Some(applied["spec"].get(field).is_some())
}
