//! What can stand in the way of a drain or an upgrade.

use super::Name;
use crate::fleet::Minor;

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub namespace: Name,
    pub name: Name,
    /// Evictions that it allows now. `None` while its status lags behind its spec.
    pub allowed: Option<u32>,
    pub healthy: u32,
    pub wanted: u32,
    pub expected: u32,
}

impl Budget {
    pub fn blocks(&self) -> bool {
        self.allowed == Some(0) && (self.expected > 0 || self.healthy > 0)
    }

    /// It would allow no eviction even with every Pod healthy.
    pub fn always_blocks(&self) -> bool {
        self.blocks() && (self.wanted >= self.expected || self.healthy >= self.expected)
    }
}

/// One that fails closed, and could hold up an upgrade.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub name: String,
    pub hazard: Hazard,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hazard {
    #[error("its Service {0} has no ready endpoint")]
    NoEndpoints(String),
    #[error("it intercepts {0}")]
    Intercepts(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeprecatedApi {
    pub removed_in: Option<Minor>,
    /// Such as `flowschemas.flowcontrol.apiserver.k8s.io/v1beta3`.
    pub api: String,
}
