//! The config's `[rollout]` table.

use serde::Deserialize;

/// Which clusters go first.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    pub label: String,
    /// Without one, the order is inferred.
    pub order: Vec<String>,
}

impl Default for Order {
    fn default() -> Self {
        Self { label: "env".into(), order: Vec::new() }
    }
}
