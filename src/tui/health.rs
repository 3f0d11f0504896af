//! How a cluster or a pool is, in one mark.

use super::analysis::Analysis;
use crate::checks::Severity;
use crate::fleet::Resource;
use crate::report::{Cell, Tone};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Critical,
    Warning,
    Unknown,
    Busy,
    Fine,
    Googles,
}

impl Health {
    /// A cluster answers for its pools.
    pub fn of(resource: &Resource, fleet: &Analysis) -> Self {
        if resource.is_stale() {
            return Self::Unknown;
        }
        let id = resource.id();
        let is_busy =
            || resource.active_operations().any(|op| op.target.as_ref().is_some_and(|on| id.covers(on)));
        match fleet.findings.worst_on(&id) {
            Some(Severity::Critical) => Self::Critical,
            Some(Severity::Warning) => Self::Warning,
            Some(_) => Self::Unknown,
            None if fleet.reads_workloads && resource.census().is_none() && resource.nodes() != Some(0) => {
                Self::Unknown
            }
            None if is_busy() => Self::Busy,
            None if resource.pool.is_some() && resource.cluster.is_autopilot() => Self::Googles,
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
            Self::Googles => ('○', Tone::Dim),
        }
    }

    pub fn mark(self) -> Cell {
        let (symbol, tone) = self.symbol();
        tone.of(symbol)
    }
}
