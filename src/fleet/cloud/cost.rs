//! This module estimates the monthly cost of a pool or a cluster at list prices. A missing price is an error, never zero.

use jiff::Timestamp;

use super::prices::Item;
use super::{MachineType, Prices};
use crate::fleet::{Channel, ClusterView, Pool, Problem, Resource, Size};

const HOURS_A_MONTH: f64 = 730.0;
pub const LEFT_OUT: &str =
    "List prices for 730 hours. Disks, network, licences, discounts and the free tier are left out.";

/// Says why a cost can't be estimated.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoPrice {
    #[error("{0}")]
    Unread(#[from] Problem),
    #[error("The catalog has no price for {0} there.")]
    NotInCatalog(String),
    #[error("Autopilot is charged by its Pods.")]
    Autopilot,
    #[error("The size of {0} is unknown.")]
    Size(String),
    #[error("It is not known whether its minor is in extended support.")]
    Support,
}

/// Holds a monthly cost in the catalog's currency, or the reason why it is unknown.
pub type Estimate = Result<f64, NoPrice>;

impl ClusterView {
    fn monthly(&self, hourly: impl FnOnce(&Prices) -> Result<f64, String>) -> Estimate {
        let hourly = hourly(self.cloud().prices().fresh("The prices")?);
        hourly.map(|price| price * HOURS_A_MONTH).map_err(NoPrice::NotInCatalog)
    }

    /// Returns the monthly cost of one VM, including its built-in GPUs.
    pub fn cost_of_machine(&self, machine: &MachineType, is_spot: bool) -> Estimate {
        self.monthly(|prices| {
            prices.of_vm(&self.cluster.id.location.region(), machine, machine.gpus.clone(), is_spot)
        })
    }

    pub fn cost_of_nodes(&self, pool: &Pool, nodes: Option<u32>) -> Estimate {
        self.cloud().prices().fresh("The prices")?;
        if pool.size == Size::Managed {
            return Err(NoPrice::Autopilot);
        }
        let nodes = nodes.ok_or_else(|| NoPrice::Size(pool.id.name.to_string()))?;
        if nodes == 0 {
            return Ok(0.0);
        }
        let machine = self.machine_of(pool).ok_or_else(|| self.why_no_machine(pool))?;
        let region = self.cluster.id.location.region();
        let each =
            self.monthly(|prices| prices.of_vm(&region, &machine, pool.gpus_on(&machine), pool.is_spot()))?;
        Ok(each * f64::from(nodes))
    }

    pub fn cost_of_pool(&self, pool: &Pool) -> Estimate {
        self.cost_of_nodes(pool, pool.size.total())
    }

    fn fee(&self, kind: &str) -> Estimate {
        self.monthly(|prices| prices.of(&self.cluster.id.location.region(), &Item::Fee(kind.into()), false))
    }

    pub fn management_fee(&self) -> Estimate {
        if self.cluster.is_autopilot() {
            self.fee("autopilot")
        } else if self.cluster.id.location.is_zone() {
            self.fee("zonal")
        } else {
            self.fee("regional")
        }
    }

    /// Returns the fee that a cluster on the Extended channel pays once standard support for its minor version ends.
    pub fn extended_support_price(&self) -> Estimate {
        self.fee("extended period")
    }

    pub fn extended_support_fee(&self, now: Timestamp) -> Estimate {
        if self.cluster.channel() != Some(Channel::Extended) {
            return Ok(0.0);
        }
        match self.standard_support().ok_or(NoPrice::Support)?.has_ended(now) {
            true => self.extended_support_price(),
            false => Ok(0.0),
        }
    }

    /// Returns the cluster's fees plus the cost of its pools.
    pub fn cost_of_cluster(&self, now: Timestamp) -> Estimate {
        let fees = self.management_fee()? + self.extended_support_fee(now)?;
        if self.cluster.is_autopilot() {
            return Err(NoPrice::Autopilot);
        }
        self.cluster.pools.iter().try_fold(fees, |sum, pool| Ok(sum + self.cost_of_pool(pool)?))
    }
}

impl Resource {
    pub fn cost(&self, now: Timestamp) -> Estimate {
        self.pool.as_ref().map_or_else(|| self.cost_of_cluster(now), |pool| self.cost_of_pool(pool))
    }

    /// Returns the cost of capacity that no Pod requests, going by CPU or memory, whichever is fuller. Needs the workloads.
    pub fn idle_cost(&self) -> Option<f64> {
        let of_pool = |pool: &std::sync::Arc<Pool>| {
            let cost = self.cost_of_pool(pool).ok()?;
            let workloads = self.workloads()?;
            if pool.size.total() == Some(0) {
                return Some(0.0);
            }
            let [cpu, memory] = workloads.census(Some(&pool.id.name))?.shares();
            Some(cost * (1.0 - cpu?.max(memory?)).max(0.0))
        };
        self.own_pools().iter().map(of_pool).sum::<Option<f64>>().filter(|_| !self.cluster.is_autopilot())
    }
}
