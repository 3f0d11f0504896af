//! This module recognises the labels and taints that GKE and its tools add, which need not be declared.

use serde_json::Value;

use crate::fleet::{Document, SANDBOX_KEY_PREFIX, Taint};

pub const TAINTS: &str = "config.taints";

const KEY_PREFIXES: [&str; 6] = [
    "goog-",
    SANDBOX_KEY_PREFIX,
    "cloud.google.com/gke-",
    "managed-by-cnrm",
    "cnrm-",
    "disable-legacy-endpoints",
];

/// Returns true if GKE or one of its tools adds this label or node metadata key.
pub fn is_added_key(key: &str) -> bool {
    KEY_PREFIXES.iter().any(|start| key.starts_with(start))
}

/// Returns true if GKE adds this taint to this kind of pool. On other pools, the same taint is the user's.
pub fn is_added_taint(taint: &Taint, pool: &Document) -> bool {
    let machine = pool.text("config.machineType").unwrap_or_default();
    let series = machine.split('-').next().unwrap_or_default();
    let fits = match (taint.key.as_str(), taint.value.as_str()) {
        ("nvidia.com/gpu", "present") => {
            pool.list_len("config.accelerators") > 0 || series.starts_with(['a', 'g'])
        }
        ("kubernetes.io/arch", "arm64") => series.ends_with(['a', 'x']),
        ("google.com/tpu", _) => series.starts_with("ct") || series.starts_with("tpu"),
        ("node.kubernetes.io/os", "windows") => {
            pool.text("config.imageType").is_some_and(|image| image.to_uppercase().starts_with("WINDOWS"))
        }
        (key, _) => is_added_key(key),
    };
    fits && taint.effect == "NO_SCHEDULE"
}

/// Returns the taints normalised to the API's form and sorted, without those that GKE adds to this kind of pool.
pub fn user_taints(taints: &Value, pool: &Document) -> Vec<Taint> {
    let respelt = |taint: Taint| taint.to_string().parse().unwrap_or(taint);
    let mut own: Vec<Taint> = Taint::list(taints).into_iter().map(respelt).collect();
    own.retain(|taint| !is_added_taint(taint, pool));
    own.sort();
    own
}
