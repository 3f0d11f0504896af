//! What can stand in the way of a drain or an upgrade.

use super::{Allowance, Name, Phase, Pod, Selector, Shape};
use crate::fleet::Minor;

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub namespace: Name,
    pub name: Name,
    pub selector: Selector,
    /// `None` if it has no rule, or none that can be read.
    pub allowance: Option<Allowance>,
    /// Its policy lets a Pod that isn't Ready go in any case.
    pub spares_no_unready: bool,
    /// `None` while its status lags behind its spec.
    pub tally: Option<Tally>,
    /// Why the cluster can't count its Pods. Until that is mended, it refuses every eviction.
    pub fault: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    /// Evictions that it allows now.
    pub allowed: u32,
    pub healthy: u32,
    pub wanted: u32,
    pub expected: u32,
}

impl Budget {
    pub fn id(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    /// `rule` is as a plan shows it.
    pub fn has_rule(&self, rule: &str) -> bool {
        self.allowance.is_some_and(|own| own.to_string() == rule)
    }

    pub fn allowed(&self) -> Option<u32> {
        self.fault.as_ref().map(|_| 0).or(self.tally.map(|tally| tally.allowed))
    }

    pub fn blocks(&self) -> bool {
        self.fault.is_some()
            || self.tally.is_some_and(|tally| tally.allowed == 0 && (tally.expected > 0 || tally.healthy > 0))
    }

    /// It would allow no eviction even with every Pod healthy.
    pub fn always_blocks(&self) -> bool {
        self.blocks() && self.tally.is_none_or(|tally| tally.wanted.max(tally.healthy) >= tally.expected)
    }

    pub fn covers(&self, shape: &Shape) -> bool {
        self.namespace == shape.namespace && self.selector.selects(&shape.labels)
    }

    /// Whether it would refuse to let one of its Pods be evicted now.
    pub fn holds(&self, pod: &Pod) -> bool {
        let is_whole = self.tally.is_some_and(|tally| tally.healthy >= tally.wanted && tally.wanted > 0);
        let is_exempt =
            pod.phase == Phase::Pending || (!pod.is_ready && (self.spares_no_unready || is_whole));
        !is_exempt && self.allowed().is_none_or(|allowed| allowed == 0)
    }

    /// It reads on from the budget's name.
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
