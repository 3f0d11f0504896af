//! This module computes how much Compute Engine quota a change, or a series of changes, needs.

use std::collections::BTreeMap;

/// Holds the additional amount needed of each quota metric. A negative amount is released.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaDemand(pub(super) BTreeMap<String, i64>);

/// Holds the quota that a change needs at its peak, and the quota that it keeps using afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaFootprint {
    pub peak: QuotaDemand,
    pub lasting: QuotaDemand,
}

impl QuotaDemand {
    pub fn times(&self, nodes: u32) -> Self {
        Self(
            self.0
                .iter()
                .map(|(metric, amount)| (metric.clone(), amount.saturating_mul(nodes.into())))
                .collect(),
        )
    }

    fn combine(&self, other: &Self, by: fn(i64, i64) -> i64) -> Self {
        let amount = |of: &Self, metric| of.0.get(metric).copied().unwrap_or(0);
        let metrics = self.0.keys().chain(other.0.keys());
        Self(
            metrics.map(|metric| (metric.clone(), by(amount(self, metric), amount(other, metric)))).collect(),
        )
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, i64::saturating_add)
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.combine(other, i64::saturating_sub)
    }

    /// Returns the larger amount of each metric.
    pub fn max(&self, other: &Self) -> Self {
        self.combine(other, Ord::max)
    }

    /// Sums the `few` largest amounts of each metric.
    fn sum_of_largest(all: &[Self], few: usize) -> Self {
        let mut by_metric = BTreeMap::<String, Vec<i64>>::new();
        for (metric, amount) in all.iter().flat_map(|one| &one.0) {
            by_metric.entry(metric.clone()).or_default().push(*amount);
        }
        let sum = |(metric, mut amounts): (String, Vec<i64>)| {
            amounts.sort_unstable();
            (metric, amounts.into_iter().rev().take(few).fold(0, i64::saturating_add))
        };
        Self(by_metric.into_iter().map(sum).collect())
    }
}

impl QuotaFootprint {
    pub fn then(&self, next: &Self) -> Self {
        Self {
            peak: self.peak.max(&self.lasting.plus(&next.peak)),
            lasting: self.lasting.plus(&next.lasting),
        }
    }

    /// Combines changes that run in any order, `at_once` at a time. In the worst case, all growth happens before any release.
    pub fn concurrent(all: &[Self], at_once: usize) -> Self {
        let growth = |one: &Self| one.lasting.max(&QuotaDemand::default());
        let sum = |part: &dyn Fn(&Self) -> QuotaDemand| {
            all.iter().fold(QuotaDemand::default(), |sum, one| sum.plus(&part(one)))
        };
        let passing: Vec<QuotaDemand> =
            all.iter().map(|one| one.peak.max(&growth(one)).minus(&growth(one))).collect();
        Self {
            peak: sum(&growth).plus(&QuotaDemand::sum_of_largest(&passing, at_once)),
            lasting: sum(&|one| one.lasting.clone()),
        }
    }
}
