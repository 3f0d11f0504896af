//! This module removes the labels and taints that GKE Sandbox adds to a pool's document.

use serde_json::Value;

use crate::fleet::{Document, SANDBOX_KEY_PREFIX};

/// Returns the document without the sandbox labels and taints that GKE adds itself, and rejects in a request.
pub fn without_sandbox_keys(document: &Document) -> Document {
    let mut value = document.value();
    if let Some(labels) = value.pointer_mut("/config/labels").and_then(Value::as_object_mut) {
        labels.retain(|key, _| !key.starts_with(SANDBOX_KEY_PREFIX));
    }
    if let Some(taints) = value.pointer_mut("/config/taints").and_then(Value::as_array_mut) {
        taints.retain(|taint| !taint["key"].as_str().is_some_and(|key| key.starts_with(SANDBOX_KEY_PREFIX)));
    }
    Document::new(value)
}
