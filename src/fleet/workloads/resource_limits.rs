//! This module tracks a cluster's resource limits. They are set for node auto-provisioning, but cap autoscaling in every pool.

use super::{Node, ResourceList};
use crate::fleet::{Cluster, Pool, plain_text};

/// Tracks how much more of each limited resource the cluster may add: CPUs, GiB of memory, or GPUs of one type.
#[derive(Clone, Debug, Default)]
pub struct ResourceLimits {
    names: Vec<String>,
    remaining: Vec<u64>,
}

/// Holds how much one node uses of each limited resource, in the order of `ResourceLimits::names`.
pub type NodeCost = Vec<u64>;

impl ResourceLimits {
    pub fn for_cluster<'a>(cluster: &Cluster, nodes: impl Iterator<Item = &'a Node> + Clone) -> Self {
        let mut limits = Self::default();
        if !cluster.document.flag("autoscaling.enableNodeAutoprovisioning") {
            return limits;
        }
        for limit in cluster.document.list("autoscaling.resourceLimits") {
            if let (Some(name), Ok(most)) =
                (limit["resourceType"].as_str(), plain_text(&limit["maximum"]).parse())
            {
                limits.names.push(name.into());
                limits.remaining.push(most);
            }
        }
        for pool in &cluster.pools {
            let own = nodes.clone().filter(|node| node.pool.as_ref() == Some(&pool.id.name));
            let count = pool.size.total().map_or(own.clone().count() as u64, u64::from);
            let cost: NodeCost =
                limits.cost(pool, own).iter().map(|each| each.saturating_mul(count)).collect();
            limits.consume(&cost);
        }
        limits
    }

    /// Returns the cost of one node of the pool. If the machine type's name doesn't give its size, one of `nodes` does.
    /// Without either, the node is assumed to exceed any CPU or memory limit.
    pub fn cost<'a>(&self, pool: &Pool, mut nodes: impl Iterator<Item = &'a Node>) -> NodeCost {
        let of_node =
            |node: &Node| (node.allocatable.cpu.div_ceil(1000), node.allocatable.memory / 7 * 8 / (1 << 20));
        let size = pool.machine().and_then(|machine| machine.size()).or_else(|| nodes.next().map(of_node));
        let (cpus, mebibytes) = size.unwrap_or((u64::MAX, u64::MAX));
        let gpus = pool.document.list("config.accelerators");
        let of_resource = |name: &String| match name.as_str() {
            "cpu" => cpus,
            "memory" => mebibytes.div_ceil(1024),
            kind => {
                let own = gpus.iter().filter(|gpu| gpu["acceleratorType"] == kind);
                own.filter_map(|gpu| plain_text(&gpu["acceleratorCount"]).parse::<u64>().ok()).sum()
            }
        };
        self.names.iter().map(of_resource).collect()
    }

    /// Returns the cost of the smallest node that could run a Pod with these requests.
    pub fn min_cost(&self, requests: &ResourceList) -> NodeCost {
        let of_resource = |name: &String| match name.as_str() {
            "cpu" => (requests.cpu / 1000 + 1).next_power_of_two().max(2),
            "memory" => ((requests.memory >> 30) / 3 * 4 + 2).next_power_of_two(),
            _ => 0,
        };
        self.names.iter().map(of_resource).collect()
    }

    /// Returns the first resource whose limit a node of this cost would exceed.
    pub fn exceeded_by(&self, cost: &[u64]) -> Option<&str> {
        let index = cost.iter().zip(&self.remaining).position(|(needed, left)| needed > left)?;
        Some(&self.names[index])
    }

    pub fn consume(&mut self, cost: &[u64]) {
        self.remaining.iter_mut().zip(cost).for_each(|(left, taken)| *left = left.saturating_sub(*taken));
    }
}
