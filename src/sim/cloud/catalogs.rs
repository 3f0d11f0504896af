//! This module simulates Compute's machine types and the Billing Catalog. The prices are invented, though near Google's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::sim::reply::{ErrorResponse, Reply, SimRequest, omit_empty, text};
use crate::sim::world::Project;

const SIZES: [i64; 7] = [2, 4, 8, 16, 32, 48, 64];
const C3_SIZES: [i64; 4] = [4, 8, 22, 44];
const SHARED_CORE_TYPES: [(&str, i64); 3] = [("e2-micro", 1024), ("e2-small", 2048), ("e2-medium", 4096)];
/// Each entry is a machine series, its label in the catalog, and the hourly prices of a core and a GiB in millionths of a dollar.
const SERIES: [(&str, &str, i64, i64); 11] = [
    ("e2", "E2 Instance", 22_000, 3000),
    ("n1", "N1 Predefined Instance", 32_000, 4000),
    ("n2", "N2 Instance", 30_000, 4000),
    ("n2d", "N2D AMD Instance", 27_000, 3500),
    ("n4", "N4 Instance", 31_000, 3600),
    ("c3", "C3 Instance", 35_000, 4000),
    ("c4", "C4 Instance", 35_000, 4000),
    ("c4a", "C4A Arm Instance", 31_000, 3500),
    ("t2a", "T2A Arm Instance", 25_000, 3400),
    ("t2d", "T2D AMD Instance", 27_000, 3500),
    ("g2", "G2 Instance", 25_000, 3000),
];
const GPUS: [(&str, i64); 2] = [("Nvidia L4", 560_000), ("Nvidia Tesla T4", 350_000)];
const REGIONS: [&str; 6] =
    ["asia-east1", "europe-west1", "europe-west4", "us-central1", "us-east1", "us-west1"];
/// Spot costs this percentage of the usual price.
const SPOT_PERCENT: i64 = 30;
/// The page size is small so that clients have to paginate.
const PAGE_SIZE: usize = 40;

pub fn cpus(machine: &str) -> i64 {
    machine.split('-').find_map(|part| part.parse().ok()).unwrap_or(2)
}

pub fn l4_gpus(machine: &str) -> i64 {
    if !machine.starts_with("g2-") {
        return 0;
    }
    if cpus(machine) % 24 == 0 { cpus(machine) / 12 } else { 1 }
}

fn machine_type(name: &String) -> Value {
    let shared = SHARED_CORE_TYPES.iter().find(|(known, _)| known == name).map(|(_, memory)| *memory);
    let per_core = match name.split('-').nth(1) {
        Some("highcpu") => 1024,
        Some("highmem") => 8192,
        _ => 4096,
    };
    let gpus = Some(l4_gpus(name)).filter(|count| *count > 0);
    omit_empty(json!({
        "name": name, "guestCpus": cpus(name), "memoryMb": shared.unwrap_or(cpus(name) * per_core), "isSharedCpu": shared.is_some(),
        "accelerators": gpus.map(|count| json!([{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": count}])),
    }))
}

impl Project {
    /// Lists the standard machine types and any that the project's pools use, except for series that the zone lacks.
    pub(super) fn machine_types(&self, request: &SimRequest) -> Value {
        let mut names: BTreeSet<String> = SHARED_CORE_TYPES.iter().map(|(name, _)| (*name).into()).collect();
        for (series, ..) in SERIES {
            let sizes = if series == "c3" { &C3_SIZES[..] } else { &SIZES };
            let shapes = if series == "g2" { &["standard"][..] } else { &["standard", "highcpu", "highmem"] };
            names.extend(
                shapes
                    .iter()
                    .flat_map(|shape| sizes.iter().map(move |size| format!("{series}-{shape}-{size}"))),
            );
        }
        names.retain(|name| {
            !name.starts_with("e2-") || cpus(name) <= if name.contains("highmem") { 16 } else { 32 }
        });
        let in_use = self
            .clusters
            .iter()
            .flat_map(|cluster| &cluster.pools)
            .map(|pool| text(&pool.document["config"]["machineType"]));
        names.extend(in_use.filter(|name| !name.contains("custom") && !name.is_empty()).map(String::from));
        let lacking = request.route().0.get(5).and_then(|zone| self.cloud.spec.lacks.get(*zone));
        names.retain(|name| {
            lacking.into_iter().flatten().all(|series| !name.starts_with(&format!("{series}-")))
        });
        let all: Vec<Value> = names.iter().map(machine_type).collect();
        let size = request.query.get("maxResults").and_then(|size| size.parse().ok()).unwrap_or(500);
        let (page, next) = request.page(&all, size);
        omit_empty(json!({"items": page, "nextPageToken": next}))
    }
}

fn sku(description: String, usage: &str, unit: &str, micros: i64, regions: &[&str]) -> Value {
    let price = json!({"currencyCode": "USD", "units": (micros / 1_000_000).to_string(), "nanos": micros % 1_000_000 * 1000});
    let expression = json!({"usageUnit": unit, "tieredRates": [{"startUsageAmount": 0, "unitPrice": price}]});
    json!({"description": description, "category": {"usageType": usage}, "serviceRegions": regions, "pricingInfo": [{"pricingExpression": expression}]})
}

fn compute_skus() -> Vec<Value> {
    let cores = SERIES.map(|(_, label, core, _)| (format!("{label} Core"), "h", core));
    let memory = SERIES.map(|(_, label, _, gibibyte)| (format!("{label} Ram"), "GiBy.h", gibibyte));
    let gpus = GPUS.map(|(name, price)| (format!("{name} GPU"), "h", price));
    let three_ways = |(what, unit, price): (String, &str, i64)| {
        [
            sku(format!("{what} running in Everywhere"), "OnDemand", unit, price, &REGIONS),
            sku(
                format!("Spot Preemptible {what} running in Everywhere"),
                "Preemptible",
                unit,
                price * SPOT_PERCENT / 100,
                &REGIONS,
            ),
            sku(
                format!("Commitment v1: {what} running in Everywhere"),
                "Commit1Yr",
                unit,
                price / 2,
                &REGIONS,
            ),
        ]
    };
    cores.into_iter().chain(memory).chain(gpus).flat_map(three_ways).collect()
}

pub fn skus(request: &SimRequest) -> Reply {
    let fees =
        [("Zonal", 100_000), ("Regional", 100_000), ("Autopilot", 100_000), ("Extended Period", 500_000)];
    let all = match request.route().0[..] {
        [_, "services", "6F81-5844-456A", _] => compute_skus(),
        [_, "services", "CCD8-9BF1-090E", _] => fees
            .map(|(kind, price)| {
                sku(format!("{kind} Kubernetes Clusters"), "OnDemand", "h", price, &["global"])
            })
            .into(),
        _ => return Err(ErrorResponse::not_found(&request.path)),
    };
    let (page, next) = request.page(&all, PAGE_SIZE);
    Ok(json!({"skus": page, "nextPageToken": next.unwrap_or_default()}))
}
