//! This module finds what declares a cluster and its pools, and which pool changes would make Terraform replace the cluster.

use super::compare;
use super::declared::DEFAULT_POOL;
use super::{Declaration, DeclarationKind};

/// Holds the Terraform and Config Connector declarations of one cluster and its pools.
pub struct Owners<'a>(pub(super) Vec<&'a Declaration>);

/// Explains why adding or deleting a pool can make the next apply replace the whole cluster.
pub enum ClusterReplacement<'a> {
    /// The list of `node_pool` blocks can't change in place.
    InlinePools(&'a Declaration),
    /// The cluster's own `node_config` is compared with whichever pool comes first.
    DefaultPool(&'a Declaration),
}

impl<'a> Owners<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the declarations of a pool, or of the cluster if `pool` is `None`. A state and its plan may each give one.
    pub fn declarations(&self, pool: Option<&str>) -> Vec<&'a Declaration> {
        match pool {
            Some(name) => compare::pool_owners(&compare::effective_pools(&self.0), name),
            None => self.0.iter().copied().filter(|one| one.id.pool.is_none()).collect(),
        }
    }

    pub fn replacement_on_adding(&self) -> Option<ClusterReplacement<'a>> {
        self.cluster_with_inline_pools().map(ClusterReplacement::InlinePools)
    }

    pub fn replacement_on_deleting(&self, pool: &str) -> Option<ClusterReplacement<'a>> {
        // Deleting a pool that is not in the `node_pool` list makes the cluster match the list again.
        let is_listed =
            self.inline_pool_names().any(|name| name == pool) || self.inline_pool_names().next().is_none();
        if let Some(cluster) = self.cluster_with_inline_pools().filter(|_| is_listed) {
            return Some(ClusterReplacement::InlinePools(cluster));
        }
        let is_separate =
            self.declarations(Some(pool)).iter().any(|one| one.kind == DeclarationKind::Standalone);
        let mirrors_it = |cluster: &&Declaration| {
            let is_implied = pool == DEFAULT_POOL && !cluster.removes_default_pool && !is_separate;
            is_implied || cluster.set_in_code.node_config && self.inline_pool_names().next() == Some(pool)
        };
        self.terraform_clusters().find(mirrors_it).map(ClusterReplacement::DefaultPool)
    }

    fn terraform_clusters(&self) -> impl Iterator<Item = &'a Declaration> {
        self.declarations(None).into_iter().filter(|cluster| cluster.tool.is_terraform())
    }

    /// Returns the names in the cluster's `node_pool` list.
    fn inline_pool_names(&self) -> impl Iterator<Item = &'a str> {
        self.0
            .iter()
            .filter(|one| one.kind == DeclarationKind::Inline)
            .filter_map(|one| one.id.pool.as_deref())
    }

    /// Returns the cluster's declaration if its code has, or may have, `node_pool` blocks.
    fn cluster_with_inline_pools(&self) -> Option<&'a Declaration> {
        // Inline blocks beside separate pools would have replaced the cluster already, so `ignore_changes` must cover any.
        let has_separate_pools = self.0.iter().any(|one| {
            one.id.pool.is_some() && one.kind == DeclarationKind::Standalone && one.tool.is_terraform()
        });
        if has_separate_pools {
            return None;
        }
        let lists_only_default = self.inline_pool_names().all(|name| name == DEFAULT_POOL);
        let may_have_blocks = |cluster: &&Declaration| {
            // GKE accepts a cluster's `initial_node_count` only if the cluster is created without a list of pools.
            let came_with_default = cluster.initial_node_count > Some(0) || cluster.set_in_code.node_config;
            let has_only_implied_pool = lists_only_default && came_with_default;
            self.inline_pool_names().next().is_some()
                && !cluster.removes_default_pool
                && !has_only_implied_pool
        };
        let certain = self.terraform_clusters().find(|cluster| cluster.set_in_code.inline_pools);
        certain.or_else(|| self.terraform_clusters().find(may_have_blocks))
    }
}
