//! This module models Compute Engine quotas, and works out which of them a node counts against.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Demand, MachineType};
use crate::fleet::{ClusterView, Location, Pool, Problem};

/// These machine series need only GPU quota.
const WITHOUT_CPU_QUOTA: [&str; 5] = ["a2", "a3", "a4", "g2", "g4"];
/// These metrics apply to a whole project, and only some projects have them.
const OF_THE_PROJECT: [&str; 2] = ["CPUS_ALL_REGIONS", "GPUS_ALL_REGIONS"];
const USUAL_DISK: (&str, u32) = ("pd-balanced", 100);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Quota {
    limit: i64,
    usage: i64,
}

/// Holds the limit and usage of each quota that applies in one region of a project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quotas {
    by_metric: BTreeMap<String, Quota>,
    /// The zones of the region.
    pub zones: Vec<Location>,
}

/// Compares what a change needs of one quota metric with what is left.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Need {
    pub metric: String,
    pub needed: i64,
    /// `None` if Compute doesn't list the quota, which means unknown and not unlimited.
    pub left: Option<i64>,
}

fn listed(reply: &Value) -> impl Iterator<Item = (String, Quota)> {
    let read = |quota: &Value| {
        // A limit of -1 means unlimited.
        let limit = quota["limit"].as_f64().map(|limit| if limit < 0.0 { i64::MAX } else { limit as i64 })?;
        Some((
            quota["metric"].as_str()?.into(),
            Quota { limit, usage: quota["usage"].as_f64().unwrap_or(0.0).ceil() as i64 },
        ))
    };
    reply["quotas"].as_array().into_iter().flatten().filter_map(read)
}

impl Quotas {
    /// Parses Compute's region and project resources.
    pub fn new(region: &Value, project: &Value) -> Self {
        let of_project = listed(project).filter(|(metric, _)| OF_THE_PROJECT.contains(&metric.as_str()));
        let zones = region["zones"].as_array().into_iter().flatten();
        Self {
            by_metric: listed(region).chain(of_project).collect(),
            zones: zones.filter_map(|link| link.as_str()?.rsplit('/').next()?.parse().ok()).collect(),
        }
    }

    /// Picks the metric that the pool counts against. Spot VMs use their own quota once it is granted, and the usual one until then.
    fn metric_for(&self, pool: &Pool, of_spot: String, usual: Option<String>) -> Option<String> {
        let is_granted = self.by_metric.get(&of_spot).is_some_and(|quota| quota.limit > 0);
        if pool.is_spot() && is_granted { Some(of_spot) } else { usual }
    }

    fn of_one_node(&self, pool: &Pool, machine: &MachineType, is_public: bool) -> Demand {
        let of_family = match machine.machine().series() {
            "n1" | "e2" | "f1" | "g1" => Some("CPUS".into()),
            series if WITHOUT_CPU_QUOTA.contains(&series) => None,
            series => Some(format!("{}_CPUS", series.to_uppercase())),
        };
        let cpus = of_family.and_then(|usual| self.metric_for(pool, "PREEMPTIBLE_CPUS".into(), Some(usual)));
        let (gpu, gpus) = pool.gpus_on(machine).unzip();
        let gpu =
            gpu.map(|name| format!("{}_GPUS", name.replace("-tesla", "").replace('-', "_").to_uppercase()));
        let gpu = gpu.and_then(|usual| self.metric_for(pool, format!("PREEMPTIBLE_{usual}"), Some(usual)));
        let disk = match pool.document.text("config.diskType").unwrap_or(USUAL_DISK.0) {
            "pd-standard" => "DISKS_TOTAL_GB",
            kind if kind.starts_with("hyperdisk") => "HDB_TOTAL_GB",
            _ => "SSD_TOTAL_GB",
        };
        let if_listed = |metric: &str| self.by_metric.contains_key(metric).then(|| metric.to_owned());
        let amounts = [
            (if_listed(OF_THE_PROJECT[0]), machine.cpus),
            (if_listed(OF_THE_PROJECT[1]), gpus.unwrap_or(0)),
            (cpus, machine.cpus),
            (gpu, gpus.unwrap_or(0)),
            (Some(disk.into()), pool.document.count("config.diskSizeGb").unwrap_or(USUAL_DISK.1)),
            (Some("IN_USE_ADDRESSES".into()), is_public.into()),
        ];
        Demand(amounts.into_iter().filter_map(|(metric, amount)| Some((metric?, amount.into()))).collect())
    }

    pub fn needs(&self, demand: &Demand) -> Vec<Need> {
        let need = |(metric, needed): (&String, &i64)| Need {
            metric: metric.clone(),
            needed: *needed,
            left: self.by_metric.get(metric).map(|quota| quota.limit.saturating_sub(quota.usage).max(0)),
        };
        demand.0.iter().filter(|(_, needed)| **needed > 0).map(need).collect()
    }

    /// Returns how many such nodes the listed quotas would allow with nothing else running, and the limiting metric.
    pub fn most_nodes<'a>(&self, node: &'a Demand) -> Option<(i64, &'a str)> {
        let by_each = node.0.iter().filter(|(_, amount)| **amount > 0);
        by_each
            .filter_map(|(metric, amount)| {
                Some((self.by_metric.get(metric)?.limit / amount, metric.as_str()))
            })
            .min()
    }
}

impl ClusterView {
    /// Returns the quota that each node of the pool uses.
    pub fn demand_of_node(&self, pool: &Pool) -> Result<Demand, Problem> {
        let quotas = self.quotas().fresh("The quotas")?;
        let machine = self.machine_of(pool).ok_or_else(|| self.why_no_machine(pool))?;
        let of_cluster =
            ["privateClusterConfig.enablePrivateNodes", "networkConfig.defaultEnablePrivateNodes"];
        let is_private = pool.document.switch("networkConfig.enablePrivateNodes");
        let is_private = is_private.unwrap_or(of_cluster.iter().any(|path| self.cluster.document.flag(path)));
        Ok(quotas.of_one_node(pool, &machine, !is_private))
    }

    pub(super) fn why_no_machine(&self, pool: &Pool) -> Problem {
        let unlisted = || {
            let name = pool.machine().map_or("its machine", |machine| machine.0);
            Problem::new(crate::fleet::Cause::Incomplete, format!("Compute doesn't list {name}."), "")
        };
        self.machines_offered(&pool.zones()).err().unwrap_or_else(unlisted)
    }
}

impl Need {
    pub fn is_unmet(&self) -> bool {
        self.left.is_some_and(|left| self.needed > left)
    }

    /// Returns text that follows the word "needs".
    pub fn in_words(&self) -> String {
        match self.left {
            Some(i64::MAX) => format!("{} {}, with no limit", self.needed, self.metric),
            Some(left) => format!("{} {}, of {left} left", self.needed, self.metric),
            None => format!("{} {}, which Compute doesn't list", self.needed, self.metric),
        }
    }
}
