//! This module finds what declares a cluster and its pools, and which pool changes would make Terraform replace the cluster.

use super::compare::{self, DEFAULT_POOL};
use super::{Declared, Standing};

/// Holds the Terraform and Config Connector declarations of one cluster and its pools.
pub struct Owners<'a>(pub(super) Vec<&'a Declared>);

/// Explains why adding or deleting a pool can make the next apply replace the whole cluster.
pub enum ClusterLoss<'a> {
    /// The list of `node_pool` blocks can't change in place.
    InlinePools(&'a Declared),
    /// The cluster's own `node_config` is compared with whichever pool comes first.
    DefaultPool(&'a Declared),
}

impl<'a> Owners<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the declarations of a pool, or of the cluster if `pool` is `None`. A state and its plan may each give one.
    pub fn of(&self, pool: Option<&str>) -> Vec<&'a Declared> {
        match pool {
            Some(name) => compare::owners(&compare::pools_that_count(&self.0), name),
            None => self.0.iter().copied().filter(|one| one.place.pool.is_none()).collect(),
        }
    }

    pub fn loss_on_adding(&self) -> Option<ClusterLoss<'a>> {
        self.holding_pools_inline().map(ClusterLoss::InlinePools)
    }

    pub fn loss_on_deleting(&self, pool: &str) -> Option<ClusterLoss<'a>> {
        // Deleting a pool that is not in the `node_pool` list makes the cluster match the list again.
        let is_listed = self.listed().any(|name| name == pool) || self.listed().next().is_none();
        if let Some(cluster) = self.holding_pools_inline().filter(|_| is_listed) {
            return Some(ClusterLoss::InlinePools(cluster));
        }
        let is_separate = self.of(Some(pool)).iter().any(|one| one.standing == Standing::Own);
        let mirrors_it = |cluster: &&Declared| {
            let is_implied = pool == DEFAULT_POOL && !cluster.removes_default_pool && !is_separate;
            is_implied || cluster.written.node_config && self.listed().next() == Some(pool)
        };
        self.in_terraform().find(mirrors_it).map(ClusterLoss::DefaultPool)
    }

    fn in_terraform(&self) -> impl Iterator<Item = &'a Declared> {
        self.of(None).into_iter().filter(|cluster| cluster.tool.is_terraform())
    }

    /// Returns the names in the cluster's `node_pool` list.
    fn listed(&self) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(|one| one.standing == Standing::Inline)
            .filter_map(|one| one.place.pool.as_deref())
    }

    /// Returns the cluster's declaration if its code has, or may have, `node_pool` blocks.
    fn holding_pools_inline(&self) -> Option<&'a Declared> {
        // Inline blocks beside separate pools would have replaced the cluster already, so `ignore_changes` must cover any.
        let has_separate_pools = self
            .0
            .iter()
            .any(|one| one.place.pool.is_some() && one.standing == Standing::Own && one.tool.is_terraform());
        if has_separate_pools {
            return None;
        }
        let lists_only_default = self.listed().all(|name| name == DEFAULT_POOL);
        let may_have_blocks = |cluster: &&Declared| {
            // GKE accepts a cluster's `initial_node_count` only if the cluster is created without a list of pools.
            let came_with_default = cluster.initial_node_count > Some(0) || cluster.written.node_config;
            let has_only_implied_pool = lists_only_default && came_with_default;
            self.listed().next().is_some() && !cluster.removes_default_pool && !has_only_implied_pool
        };
        let certain = self.in_terraform().find(|cluster| cluster.written.inline_pools);
        certain.or_else(|| self.in_terraform().find(may_have_blocks))
    }
}
