//! This module orders a rollout's environments, and holds one back if an earlier one may be unreadable.

use crate::config::RolloutConfig;
use crate::fleet::{Cluster, Environment, Filter, Snapshot};
use crate::job::skip_reason::UnlistedScope;
use crate::text;

/// A `Tier` is one environment in a rollout's order. No wave spans two tiers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    rank: usize,
    pub name: String,
}

/// Lists the unreadable parts of the fleet that may hold clusters which match the filter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SelectionGaps {
    pub(super) unread: Vec<UnlistedScope>,
    filter: Filter,
}

impl SelectionGaps {
    pub fn new(snapshot: &Snapshot, filter: &Filter) -> Self {
        let projects = snapshot.projects.values().filter(|project| !project.lists_every_cluster());
        let projects = projects.filter(|project| !filter.rules_out_project(&project.id));
        let mut unread: Vec<UnlistedScope> =
            projects.map(|project| UnlistedScope::Project(project.id.clone())).collect();
        if snapshot.discovering || !snapshot.gaps.is_empty() {
            unread.push(UnlistedScope::Projects);
        }
        Self { unread, filter: filter.clone() }
    }
}

/// Ranks clusters by the config's order or, without one, by [`Environment`].
pub struct Ranking<'a>(pub &'a RolloutConfig);

impl Ranking<'_> {
    fn is_inferred(&self) -> bool {
        self.0.order.is_empty()
    }

    pub fn tier(&self, cluster: &Cluster) -> Tier {
        if self.is_inferred() {
            let environment = Environment::infer(cluster, &self.0.label);
            return Tier { rank: environment as usize, name: environment.to_string() };
        }
        // A cluster that the order doesn't name might be production, so it goes last.
        match self.0.order.iter().enumerate().find(|(_, value)| cluster.label(&self.0.label) == Some(value)) {
            Some((rank, value)) => Tier { rank, name: value.clone() },
            None => Tier { rank: self.0.order.len(), name: "the rest".into() },
        }
    }

    /// Returns the rank that a label value or a project name implies.
    fn rank_named_in(&self, name: &str) -> Option<usize> {
        let environment = Environment::from_name(name);
        if self.is_inferred() {
            return environment.map(|environment| environment as usize);
        }
        let order = || self.0.order.iter();
        let by_meaning = || {
            order().position(|value| environment.is_some() && Environment::from_name(value) == environment)
        };
        order().position(|value| value == name).or_else(by_meaning)
    }

    /// Returns the earliest rank that the filter can select, if the filter names environments.
    fn earliest_selectable(&self, filter: &Filter) -> Option<usize> {
        let mut keys = [self.0.label.as_str()].into_iter().chain(Environment::LABELS);
        // The filter field `environment` ignores a configured order or label, so it only counts with the defaults.
        let is_default = self.is_inferred() && self.0.label == RolloutConfig::default().label;
        let by_field = || filter.required_environment().filter(|_| is_default);
        let values = keys.find_map(|key| filter.required_label(key)).or_else(by_field)?;
        values.iter().map(|value| self.rank_named_in(value)).min()?
    }

    /// Returns an unreadable part of the fleet that may hold clusters which should go before this tier.
    pub fn holding_back(&self, tier: &Tier, gaps: &SelectionGaps) -> Option<UnlistedScope> {
        // A cluster with no known environment has no order to keep.
        let is_unlabelled = self.is_inferred() && tier.rank == Environment::Unlabelled as usize;
        let may_be_earlier = |unread: &&UnlistedScope| {
            let by_name = match unread {
                UnlistedScope::Project(id) => self.rank_named_in(id.as_str()),
                UnlistedScope::Projects => None,
            };
            match self.earliest_selectable(&gaps.filter).max(by_name) {
                Some(rank) => rank < tier.rank,
                None => tier.rank > 0 && !is_unlabelled,
            }
        };
        gaps.unread.iter().find(may_be_earlier).cloned()
    }

    pub fn describe<'a>(&self, tiers: impl ExactSizeIterator<Item = &'a Tier>) -> Option<String> {
        let source = match self.is_inferred() {
            true => "inferred from labels and names".into(),
            false => format!("by the label {}", self.0.label),
        };
        (tiers.len() > 1)
            .then(|| format!("The order, {source}: {}.", text::join(tiers.map(|tier| &tier.name), ", then ")))
    }
}
