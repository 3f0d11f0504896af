//! This module models a PodDisruptionBudget's `minAvailable` or `maxUnavailable` setting.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A `BudgetRule` says how many of a PDB's Pods must stay up, or may be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Allowance {
    MinAvailable(Share),
    MaxUnavailable(Share),
}

/// Holds the value of a `BudgetRule`: a number of Pods, or a percentage of the expected Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Share {
    Pods(u32),
    Percent(u8),
}

/// Reports text that can't be parsed as a `PodsOrPercent`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected a number of Pods, or a percentage up to 100%")]
pub struct NotAShare;

impl Share {
    /// Converts to a number of Pods. Kubernetes rounds a percentage up for both kinds of rule.
    fn of(self, expected: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (u64::from(expected) * u64::from(percent)).div_ceil(100) as u32,
        }
    }
}

impl Allowance {
    /// Returns how many of the `expected` Pods must be healthy.
    pub fn wanted(self, expected: u32) -> u32 {
        match self {
            Self::MinAvailable(share) => share.of(expected),
            Self::MaxUnavailable(share) => expected.saturating_sub(share.of(expected)),
        }
    }

    /// Returns a rule of the same kind that requires `wanted` of the `expected` Pods to be healthy.
    pub fn wanting(self, wanted: u32, expected: u32) -> Self {
        match self {
            Self::MinAvailable(_) => Self::MinAvailable(Share::Pods(wanted)),
            Self::MaxUnavailable(_) => Self::MaxUnavailable(Share::Pods(expected.saturating_sub(wanted))),
        }
    }
}

impl std::str::FromStr for Share {
    type Err = NotAShare;

    fn from_str(typed: &str) -> Result<Self, NotAShare> {
        let share = match typed.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim_end().parse().ok().filter(|percent| *percent <= 100).map(Self::Percent)
            }
            None => typed.trim().parse::<i32>().ok().and_then(|pods| pods.try_into().ok()).map(Self::Pods),
        };
        // Reject `+1`: it would parse as 1, though the user probably means "one more".
        share.filter(|_| !typed.trim_start().starts_with('+')).ok_or(NotAShare)
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(share) => write!(f, "minAvailable {share}"),
            Self::MaxUnavailable(share) => write!(f, "maxUnavailable {share}"),
        }
    }
}
