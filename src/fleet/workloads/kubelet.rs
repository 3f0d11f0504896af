//! This module compares the configuration that a node's kubelet is running with its pool's settings.

use serde_json::{Value, json};

use crate::fleet::catalogue::{self, Setting};
use crate::fleet::{Pool, Port};

/// Pairs each key under a pool's `kubeletConfig` with the kubelet's own name for that setting.
const NAMES: [(&str, &str); 11] = [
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
pub struct Kubelet {
    pub is_port_open: bool,
    values: Vec<(&'static Setting, Value)>,
}

/// Describes a kubelet setting that differs between a node and its pool.
pub struct Departure {
    pub setting: &'static Setting,
    pub of_pool: Value,
    pub of_node: Value,
}

impl Kubelet {
    /// Keeps only the settings that a pool also has. The kubelet omits `readOnlyPort` when the port is closed.
    pub fn new(running: &Value) -> Self {
        let value = |(of_pool, own): &(&str, &str)| {
            let setting = catalogue::find(catalogue::POOL, &format!("{}.{of_pool}", catalogue::KUBELET))?;
            Some((setting, running.get(own).cloned().unwrap_or_default()))
        };
        Self {
            is_port_open: running["readOnlyPort"].as_u64().is_some_and(|port| port > 0),
            values: NAMES.iter().filter_map(value).collect(),
        }
    }

    /// Compares only the settings that the pool sets explicitly, since GKE's defaults differ from the kubelet's.
    pub fn departures(&self, pool: &Pool) -> Vec<Departure> {
        let port =
            catalogue::find(catalogue::POOL, catalogue::POOL_PORT).filter(|_| pool.port() != Port::Unset);
        let port = port.map(|setting| (setting, json!(self.is_port_open)));
        let departure = |(setting, of_node): (&'static Setting, Value)| {
            let of_pool = pool.document.get(setting.path)?;
            let is_same = setting.same(Some(&of_pool), Some(&of_node).filter(|value| !value.is_null()));
            (!is_same).then_some(Departure { setting, of_pool, of_node })
        };
        port.into_iter().chain(self.values.iter().cloned()).filter_map(departure).collect()
    }
}
