//! This module compares the configuration that a node's kubelet is running with its pool's settings.

use serde_json::{Value, json};

use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Pool, ReadOnlyPort};

/// Pairs each key under a pool's `kubeletConfig` with the kubelet's own name for that setting.
const SETTING_NAMES: [(&str, &str); 11] = [
    ("podPidsLimit", "podPidsLimit"),
    ("cpuManagerPolicy", "cpuManagerPolicy"),
    ("cpuCfsQuota", "cpuCFSQuota"),
    ("cpuCfsQuotaPeriod", "cpuCFSQuotaPeriod"),
    ("containerLogMaxSize", "containerLogMaxSize"),
    ("containerLogMaxFiles", "containerLogMaxFiles"),
    ("imageGcHighThresholdPercent", "imageGCHighThresholdPercent"),
    ("imageGcLowThresholdPercent", "imageGCLowThresholdPercent"),
    ("allowedUnsafeSysctls", "allowedUnsafeSysctls"),
    ("topologyManager.policy", "topologyManagerPolicy"),
    ("topologyManager.scope", "topologyManagerScope"),
];

/// Holds the settings that a kubelet reports at `/configz`.
#[derive(Clone, Debug, PartialEq)]
pub struct KubeletConfig {
    pub is_port_open: bool,
    values: Vec<(&'static Setting, Value)>,
}

/// Describes a kubelet setting that differs between a node and its pool.
pub struct KubeletMismatch {
    pub setting: &'static Setting,
    pub pool_value: Value,
    pub node_value: Value,
}

impl KubeletConfig {
    /// Keeps only the settings that a pool also has. The kubelet omits `readOnlyPort` when the port is closed.
    pub fn new(running: &Value) -> Self {
        let value = |(of_pool, own): &(&str, &str)| {
            let setting = catalogue::find(catalogue::POOL, &format!("{}.{of_pool}", catalogue::KUBELET))?;
            Some((setting, running.get(own).cloned().unwrap_or_default()))
        };
        Self {
            is_port_open: running["readOnlyPort"].as_u64().is_some_and(|port| port > 0),
            values: SETTING_NAMES.iter().filter_map(value).collect(),
        }
    }

    /// Compares only the settings that the pool sets explicitly, since GKE's defaults differ from the kubelet's.
    pub fn mismatches(&self, pool: &Pool) -> Vec<KubeletMismatch> {
        let port = catalogue::find(catalogue::POOL, catalogue::POOL_PORT)
            .filter(|_| pool.readonly_port() != ReadOnlyPort::Unset);
        let port = port.map(|setting| (setting, json!(self.is_port_open)));
        let mismatch = |(setting, of_node): (&'static Setting, Value)| {
            let of_pool = pool.document.get(setting.path)?;
            let is_same =
                setting.values_equal(Some(&of_pool), Some(&of_node).filter(|value| !value.is_null()));
            (!is_same).then_some(KubeletMismatch { setting, pool_value: of_pool, node_value: of_node })
        };
        port.into_iter().chain(self.values.iter().cloned()).filter_map(mismatch).collect()
    }
}
