//! This module models what can block a drain or an upgrade: PodDisruptionBudgets, admission webhooks and deprecated APIs.

use super::{Allowance, Name, Phase, Pod, Selector, Shape};
use crate::fleet::Minor;

/// Summarises a PodDisruptionBudget (PDB).
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub namespace: Name,
    pub name: Name,
    pub selector: Selector,
    /// `None` if the PDB has no valid `minAvailable` or `maxUnavailable`.
    pub allowance: Option<Allowance>,
    /// `unhealthyPodEvictionPolicy` is `AlwaysAllow`, so a Pod that isn't Ready can always be evicted.
    pub spares_no_unready: bool,
    /// `None` while the status lags behind the spec, or if there is a `sync_error`.
    pub tally: Option<Tally>,
    /// Why the controller can't count the PDB's Pods. Until that is fixed, every eviction is refused.
    pub fault: Option<String>,
}

/// Holds the counts from a PDB's status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    /// The number of evictions that the PDB allows now.
    pub allowed: u32,
    pub healthy: u32,
    pub wanted: u32,
    pub expected: u32,
}

impl Budget {
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// Returns whether the PDB's rule equals `rule`, which is text as a plan shows it, such as `minAvailable 2`.
    pub fn has_rule(&self, rule: &str) -> bool {
        self.allowance.is_some_and(|own| own.to_string() == rule)
    }

    pub fn allowed(&self) -> Option<u32> {
        if self.fault.is_some() { Some(0) } else { self.tally.map(|tally| tally.allowed) }
    }

    pub fn blocks(&self) -> bool {
        self.fault.is_some()
            || self.tally.is_some_and(|tally| tally.allowed == 0 && (tally.expected > 0 || tally.healthy > 0))
    }

    /// Returns whether the PDB would allow no eviction even if every Pod were healthy.
    pub fn always_blocks(&self) -> bool {
        self.blocks() && self.tally.is_none_or(|tally| tally.wanted.max(tally.healthy) >= tally.expected)
    }

    pub fn covers(&self, shape: &Shape) -> bool {
        self.namespace == shape.namespace && self.selector.selects(&shape.labels)
    }

    /// Returns whether the PDB would refuse to evict `pod`, one of its Pods, now.
    pub fn holds(&self, pod: &Pod) -> bool {
        let is_whole = self.tally.is_some_and(|tally| tally.healthy >= tally.wanted && tally.wanted > 0);
        let is_exempt =
            pod.phase == Phase::Pending || (!pod.is_ready && (self.spares_no_unready || is_whole));
        !is_exempt && self.allowed().is_none_or(|allowed| allowed == 0)
    }

    /// Describes the PDB's state, in words that complete a sentence starting with its name.
    pub fn standing(&self) -> String {
        match (&self.fault, self.tally) {
            (Some(fault), _) => {
                format!("can never allow an eviction, since its Pods can't be counted ({fault})")
            }
            (_, None) => "has yet to be counted".into(),
            _ if self.always_blocks() => "can never allow an eviction".into(),
            (_, Some(Tally { healthy, expected, .. })) if self.blocks() => {
                format!("allows none now, with {healthy} of {expected} Pods healthy")
            }
            (_, Some(tally)) => format!("allows {} now", crate::text::count(tally.allowed, "eviction")),
        }
    }
}

/// Describes an admission webhook that fails closed and could block an upgrade.
#[derive(Clone, Debug, PartialEq)]
pub struct Webhook {
    pub name: String,
    pub hazard: Hazard,
}

/// Says why a webhook could block an upgrade.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Hazard {
    #[error("its Service {0} has no ready endpoint")]
    NoEndpoints(String),
    #[error("it intercepts {0}")]
    Intercepts(&'static str),
}

/// Identifies a deprecated API that clients of the cluster still request.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DeprecatedApi {
    pub removed_in: Option<Minor>,
    /// Such as `flowschemas.flowcontrol.apiserver.k8s.io/v1beta3`.
    pub api: String,
}
