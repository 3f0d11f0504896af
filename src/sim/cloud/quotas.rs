//! This module simulates Compute's regional and project-wide quotas. Usage is computed from the pools' running VMs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::catalogs;
use crate::sim::reply::{SimRequest, number, text};
use crate::sim::world::Project;

/// N4, C4 and the other newer machine series have no quota in this list.
const DEFAULT_LIMITS: [(&str, i64); 13] = [
    ("CPUS", 24_000),
    ("N2_CPUS", 24_000),
    ("N2D_CPUS", 24_000),
    ("C2_CPUS", 3000),
    ("C3_CPUS", 3000),
    ("T2A_CPUS", 3000),
    ("T2D_CPUS", 3000),
    ("PREEMPTIBLE_CPUS", 0),
    ("NVIDIA_L4_GPUS", 64),
    ("NVIDIA_T4_GPUS", 64),
    ("IN_USE_ADDRESSES", 575),
    ("SSD_TOTAL_GB", 819_200),
    ("DISKS_TOTAL_GB", 819_200),
];
const ZONES: [char; 5] = ['a', 'b', 'c', 'd', 'f'];

impl Project {
    pub(super) fn quotas(&self, request: &SimRequest) -> Value {
        let region = request.route().0.get(5).copied();
        let mut limits: BTreeMap<&str, Option<i64>> = BTreeMap::new();
        if region.is_some() {
            limits.extend(DEFAULT_LIMITS.map(|(metric, limit)| (metric, Some(limit))));
        }
        let given = self.cloud.spec.quotas.get(region.unwrap_or("project"));
        limits.extend(given.into_iter().flatten().map(|(metric, limit)| (metric.as_str(), *limit)));
        let usage = self.usage(region, limits.get("PREEMPTIBLE_CPUS") > Some(&Some(0)));
        let quota = |(metric, limit): (&str, Option<i64>)| {
            Some(
                json!({"metric": metric, "limit": limit? as f64, "usage": *usage.get(metric).unwrap_or(&0) as f64}),
            )
        };
        let link = |letter| {
            format!(
                "https://www.googleapis.com/compute/v1/projects/{}/zones/{}-{letter}",
                self.id,
                region.unwrap_or_default()
            )
        };
        let mut reply = json!({"name": region.unwrap_or(&self.id), "quotas": limits.into_iter().filter_map(quota).collect::<Vec<_>>()});
        if region.is_some() {
            reply["zones"] = json!(ZONES.map(link));
        }
        reply
    }

    fn usage(&self, region: Option<&str>, spot_has_its_own: bool) -> BTreeMap<String, i64> {
        let mut usage = BTreeMap::new();
        let is_here = |location: &str| {
            region.is_none_or(|region| location == region || location.starts_with(&format!("{region}-")))
        };
        for pool in self
            .clusters
            .iter()
            .filter(|cluster| is_here(cluster.location()))
            .flat_map(|cluster| &cluster.pools)
        {
            let config = &pool.document["config"];
            let nodes: i64 =
                pool.groups.iter().chain(&pool.green).map(|group| i64::from(group.running)).sum();
            let machine = text(&config["machineType"]);
            let cpus = catalogs::cpus(machine);
            let cpu_metric = match machine.split('-').next().unwrap_or_default() {
                _ if config["spot"] == true && spot_has_its_own => "PREEMPTIBLE_CPUS".into(),
                "n1" | "e2" => "CPUS".into(),
                series => format!("{}_CPUS", series.to_uppercase()),
            };
            let disk_metric =
                if config["diskType"] == "pd-standard" { "DISKS_TOTAL_GB" } else { "SSD_TOTAL_GB" };
            let each = [
                (cpu_metric, cpus),
                ("CPUS_ALL_REGIONS".into(), cpus),
                (disk_metric.into(), number(&config["diskSizeGb"])),
                (
                    "IN_USE_ADDRESSES".into(),
                    (pool.document["networkConfig"]["enablePrivateNodes"] != true).into(),
                ),
                ("NVIDIA_L4_GPUS".into(), catalogs::l4_gpus(machine)),
            ];
            for (metric, amount) in each {
                *usage.entry(metric).or_default() += amount * nodes;
            }
        }
        usage
    }
}
