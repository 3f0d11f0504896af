//! This module sums up the health of a cluster or pool in one symbol.

use crate::checks::Severity;
use crate::fleet::Resource;
use crate::report::{Cell, Tone};
use crate::session::Analysis;

/// `Health` is the overall state of a cluster or pool. The variants are ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Critical,
    Warning,
    Unknown,
    Busy,
    Fine,
    GoogleManaged,
}

impl Health {
    /// Returns a resource's health. A cluster's includes the findings and operations of its pools.
    pub fn for_resource(resource: &Resource, fleet: &Analysis) -> Self {
        if resource.is_stale() {
            return Self::Unknown;
        }
        let id = resource.id();
        let is_busy =
            || resource.active_operations().any(|op| op.target.as_ref().is_some_and(|on| id.covers(on)));
        match fleet.findings.worst_severity(&id) {
            Some(Severity::Critical) => Self::Critical,
            Some(Severity::Warning) => Self::Warning,
            Some(_) => Self::Unknown,
            None if fleet.reads_workloads
                && resource.workload_totals().is_none()
                && resource.nodes() != Some(0) =>
            {
                Self::Unknown
            }
            None if is_busy() => Self::Busy,
            None if resource.pool.is_some() && resource.cluster.is_autopilot() => Self::GoogleManaged,
            None => Self::Fine,
        }
    }

    pub fn symbol(self) -> (char, Tone) {
        match self {
            Self::Critical => ('✖', Tone::Bad),
            Self::Warning => ('▲', Tone::Warn),
            Self::Unknown => ('?', Tone::Warn),
            Self::Busy => ('◐', Tone::Busy),
            Self::Fine => ('●', Tone::Good),
            Self::GoogleManaged => ('○', Tone::Dim),
        }
    }

    pub fn mark(self) -> Cell {
        let (symbol, tone) = self.symbol();
        tone.of(symbol)
    }
}
