//! The config's `[rollout]` table.

use serde::Deserialize;

/// Says which clusters go first, and which gate commands may run here.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutConfig {
    pub label: String,
    /// Without one, the order is inferred.
    pub order: Vec<String>,
    /// A gate command from a plan file or a shared job runs only if it is one of these, or is given again.
    pub allowed_gate_commands: Vec<String>,
}

impl Default for RolloutConfig {
    fn default() -> Self {
        Self { label: "env".into(), order: Vec::new(), allowed_gate_commands: Vec::new() }
    }
}
