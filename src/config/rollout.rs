//! The config's `[rollout]` table.

use serde::Deserialize;

use crate::fleet::Cluster;

/// Which clusters go first.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Order {
    label: String,
    order: Vec<String>,
}

impl Default for Order {
    fn default() -> Self {
        Self { label: "env".into(), order: Vec::new() }
    }
}

impl Order {
    /// A cluster that the order doesn't name may be anyone's production, so it goes last.
    pub fn rank(&self, cluster: &Cluster) -> usize {
        let own = cluster.label(&self.label);
        self.order.iter().position(|value| own == Some(value)).unwrap_or(self.order.len())
    }
}
