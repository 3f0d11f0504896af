//! This module defines the config's `[rollout]` table.

use serde::Deserialize;

/// Says which clusters go first, and which gate commands may run here.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutConfig {
    pub label: String,
    /// The values of `label` in rollout order. If this is empty, the order is inferred.
    pub order: Vec<String>,
    /// A gate command from a plan file or a shared job runs only if it is listed here, or is passed again on the command line.
    pub allowed_gate_commands: Vec<String>,
}

impl Default for RolloutConfig {
    fn default() -> Self {
        Self { label: "env".into(), order: Vec::new(), allowed_gate_commands: Vec::new() }
    }
}
