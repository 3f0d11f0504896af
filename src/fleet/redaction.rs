//! This module keeps node metadata values out of the output, because they are free-form and often hold secrets.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::plain_text;

/// The placeholder for a redacted value.
pub const REDACTED: &str = "REDACTED";

/// GKE adds this key to every pool, and its value is only ever `true` or `false`.
const HARMLESS_KEY: &str = "disable-legacy-endpoints";

/// These are the API's names for a `NodeConfig`, which is its only message with a `metadata` map.
const NODE_CONFIGS: [&str; 2] = ["config", "nodeConfig"];

/// Returns a copy of an API document or a request body with every node metadata value redacted.
/// The keys stay, and so does a Kubernetes object's own `metadata`.
pub fn redact_metadata(document: &Value) -> Value {
    redact_metadata_at("", document)
}

/// Works like [`redact_metadata`], for a value that was taken from `path` in a document.
pub fn redact_metadata_at(path: &str, value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let below = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
            fields.iter().map(|(key, field)| (key.clone(), redact_metadata_at(&below(key), field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| redact_metadata_at(path, item)).collect(),
        _ if may_hold_secrets(path) && !plain_text(value).is_empty() => REDACTED.into(),
        _ => value.clone(),
    }
}

/// Whether an API path names a node metadata value, or an object that has such values in it.
pub fn may_hold_secrets(path: &str) -> bool {
    let segments: Vec<&str> = path.split('.').collect();
    let map = segments.windows(2).position(|pair| NODE_CONFIGS.contains(&pair[0]) && pair[1] == "metadata");
    match map {
        Some(start) => segments[start + 2..] != [HARMLESS_KEY],
        None => NODE_CONFIGS.contains(&path),
    }
}

/// Returns the digest of a node metadata value, for a file that must later tell whether the value has changed.
pub fn metadata_digest(key: &str, value: &Value) -> Value {
    match plain_text(value) {
        _ if value.is_null() => Value::Null,
        text if key == HARMLESS_KEY || is_digest(&text) => text.into(),
        text => format!("sha256:{:x}", Sha256::digest(text)).into(),
    }
}

/// Returns whether `text` has the form that [`metadata_digest`] produces.
pub fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.chars().all(|c| c.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn node_metadata_is_redacted_at_any_depth_and_keeps_its_keys() {
        let config = |token: &str| json!({"machineType": "e2-small", "metadata": {"a.token": token, "empty": "", HARMLESS_KEY: "true"}});
        let documents = |token: &str| {
            json!([
                {"config": config(token)},
                {"nodePool": {"config": config(token)}},
                {"nodeConfig": config(token), "nodePools": [{"config": config(token)}]},
                {"apiVersion": "v1beta1", "metadata": {"name": "web"}, "spec": {"nodeConfig": config(token)}},
            ])
        };
        assert_eq!(redact_metadata(&documents("hunter2")), documents(REDACTED));
    }

    #[test]
    fn the_metadata_of_a_kubernetes_object_or_patch_is_left_alone() {
        let bodies = json!([
            {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web-1"}},
            {"metadata": {"annotations": {"a": "b"}}, "spec": {"unschedulable": true}},
        ]);
        assert_eq!(redact_metadata(&bodies), bodies);
    }

    #[test]
    fn a_value_that_was_taken_out_of_its_document_is_redacted_by_its_path() {
        for (path, value, expected) in [
            ("config.metadata.token", json!("hunter2"), json!(REDACTED)),
            ("nodeConfig.metadata", json!({"token": "hunter2"}), json!({"token": REDACTED})),
            ("config", json!({"metadata.token": "hunter2"}), json!({"metadata.token": REDACTED})),
            ("config", json!("metadata={token=hunter2}"), json!(REDACTED)),
            ("config.metadata.token", Value::Null, Value::Null),
            ("config.labels.metadata", json!("plain"), json!("plain")),
        ] {
            assert_eq!(redact_metadata_at(path, &value), expected, "{path}");
        }
    }

    #[test]
    fn only_a_whole_digest_is_taken_to_be_concealed_already() {
        let digest = metadata_digest("token", &json!("sha256:hunter2"));
        assert!(!plain_text(&digest).contains("hunter2"));
        assert_eq!(metadata_digest("token", &digest), digest);
    }
}
