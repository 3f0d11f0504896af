//! This module models a PodDisruptionBudget's `minAvailable` or `maxUnavailable` setting.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A `BudgetRule` says how many of a PDB's Pods must stay up, or may be down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BudgetRule {
    MinAvailable(PodsOrPercent),
    MaxUnavailable(PodsOrPercent),
}

/// Holds the value of a `BudgetRule`: a number of Pods, or a percentage of the expected Pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PodsOrPercent {
    Pods(u32),
    Percent(u8),
}

/// Reports text that can't be parsed as a `PodsOrPercent`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected a number of Pods, or a percentage up to 100%")]
pub struct InvalidPodsOrPercent;

impl PodsOrPercent {
    /// Converts to a number of Pods. Kubernetes rounds a percentage up for both kinds of rule.
    fn to_pods(self, expected: u32) -> u32 {
        match self {
            Self::Pods(pods) => pods,
            Self::Percent(percent) => (u64::from(expected) * u64::from(percent)).div_ceil(100) as u32,
        }
    }
}

impl BudgetRule {
    /// Returns how many of the `expected` Pods must be healthy.
    pub fn desired_healthy(self, expected: u32) -> u32 {
        match self {
            Self::MinAvailable(amount) => amount.to_pods(expected),
            Self::MaxUnavailable(amount) => expected.saturating_sub(amount.to_pods(expected)),
        }
    }

    /// Returns a rule of the same kind that requires `wanted` of the `expected` Pods to be healthy.
    pub fn with_desired_healthy(self, wanted: u32, expected: u32) -> Self {
        match self {
            Self::MinAvailable(_) => Self::MinAvailable(PodsOrPercent::Pods(wanted)),
            Self::MaxUnavailable(_) => {
                Self::MaxUnavailable(PodsOrPercent::Pods(expected.saturating_sub(wanted)))
            }
        }
    }
}

impl std::str::FromStr for PodsOrPercent {
    type Err = InvalidPodsOrPercent;

    fn from_str(typed: &str) -> Result<Self, InvalidPodsOrPercent> {
        let amount = match typed.trim().strip_suffix('%') {
            Some(percent) => {
                percent.trim_end().parse().ok().filter(|percent| *percent <= 100).map(Self::Percent)
            }
            None => typed.trim().parse::<i32>().ok().and_then(|pods| pods.try_into().ok()).map(Self::Pods),
        };
        // Reject `+1`: it would parse as 1, though the user probably means "one more".
        amount.filter(|_| !typed.trim_start().starts_with('+')).ok_or(InvalidPodsOrPercent)
    }
}

impl fmt::Display for PodsOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pods(pods) => write!(f, "{pods}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl fmt::Display for BudgetRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MinAvailable(amount) => write!(f, "minAvailable {amount}"),
            Self::MaxUnavailable(amount) => write!(f, "maxUnavailable {amount}"),
        }
    }
}
