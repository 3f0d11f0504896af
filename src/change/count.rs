//! This module parses node counts as users type them: absolute, or relative to the live count.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Specifies a pool's size. The journal and saved plans store this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Count {
    PerZone(u32),
    Total(u32),
    PerZoneBy(Delta),
    TotalBy(Delta),
}

/// Holds a difference from a live value, such as `+3` or `-50%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delta {
    Units(i32),
    Percent(i32),
}

/// Holds a size or limit as typed, either absolute or relative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Exactly(u32),
    By(Delta),
}

/// Reports that text is neither a number nor a difference.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("expected a number such as 6, or a difference such as +3, -2 or +50%")]
pub struct ParseAmountError;

impl Delta {
    /// Rounds fractions up, so that growth always adds something and a shrink never removes too much.
    pub fn applied_to(self, live: i64) -> i64 {
        match self {
            Self::Units(units) => live.saturating_add(units.into()),
            Self::Percent(percent) => {
                live.saturating_mul(100 + i64::from(percent)).saturating_add(99).div_euclid(100)
            }
        }
    }

    pub fn is_growth(self) -> bool {
        matches!(self, Self::Units(0..) | Self::Percent(0..))
    }
}

impl Amount {
    pub fn per_zone(self) -> Count {
        match self {
            Self::Exactly(nodes) => Count::PerZone(nodes),
            Self::By(delta) => Count::PerZoneBy(delta),
        }
    }

    pub fn total(self) -> Count {
        match self {
            Self::Exactly(nodes) => Count::Total(nodes),
            Self::By(delta) => Count::TotalBy(delta),
        }
    }
}

impl FromStr for Amount {
    type Err = ParseAmountError;

    fn from_str(typed: &str) -> Result<Self, ParseAmountError> {
        let typed = typed.trim();
        let amount = if !typed.starts_with(['+', '-']) {
            typed.parse().map(Self::Exactly)
        } else if let Some(percent) = typed.strip_suffix('%') {
            percent.parse().map(Delta::Percent).map(Self::By)
        } else {
            typed.parse().map(Delta::Units).map(Self::By)
        };
        amount.map_err(|_| ParseAmountError)
    }
}

impl fmt::Display for Delta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Units(units) => write!(f, "{units:+}"),
            Self::Percent(percent) => write!(f, "{percent:+}%"),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(nodes) => nodes.fmt(f),
            Self::By(delta) => delta.fmt(f),
        }
    }
}
