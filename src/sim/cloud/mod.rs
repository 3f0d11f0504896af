//! This module simulates the optional APIs: Logging, Compute's quotas and machine types, Billing, Asset Inventory and Recommender.

mod assets;
mod audit;
mod catalogs;
mod logs;
mod quotas;

use std::collections::BTreeMap;

pub use audit::Tool;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::faults::Calls;
use super::reply::{Refusal, Reply, Request, tidy};
use super::world::{Project, World};

const INSIGHT_READS_A_DAY: usize = 100;

/// Describes a project's `cloud` section in the fleet file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudSpec {
    /// Limits by region (or `project`) and then by metric. A null limit removes the metric from the response.
    quotas: BTreeMap<String, BTreeMap<String, Option<i64>>>,
    /// The machine series that each zone lacks.
    lacks: BTreeMap<String, Vec<String>>,
    autoscaler: Vec<logs::AutoscalerEntry>,
    /// The number of empty pages that each log search returns before its results.
    empty_pages: usize,
    /// Recommender insights by cluster name.
    insights: BTreeMap<String, Vec<Value>>,
}

/// Holds a project's state for the optional APIs.
pub struct Cloud {
    spec: CloudSpec,
    /// The audit log entry for the start of each write, oldest first.
    calls: Vec<Value>,
    log_reads: Vec<Timestamp>,
    insight_reads: Vec<Timestamp>,
}

impl Cloud {
    pub fn new(spec: CloudSpec) -> Self {
        Self { spec, calls: Vec::new(), log_reads: Vec::new(), insight_reads: Vec::new() }
    }
}

fn exhausted(what: &str) -> Refusal {
    Refusal::new(429, "RESOURCE_EXHAUSTED", format!("Quota exceeded for quota metric '{what}'."))
        .because("RATE_LIMIT_EXCEEDED", json!({}))
}

impl World {
    /// Handles a request to an optional API. Returns `None` for a request to any other API.
    pub fn optional(&mut self, request: &Request) -> Option<Reply> {
        let (now, started, id) = (self.now, self.started, request.project().unwrap_or_default());
        Some(match Calls::of(request) {
            Calls::Logs => self.project(id).and_then(|project| project.search_logs(request, started, now)),
            Calls::Quotas => self.project(id).map(|project| project.quotas(request)),
            Calls::Machines => self.project(id).map(|project| project.machine_types(request)),
            Calls::Prices => catalogs::skus(request),
            Calls::Assets => self.assets(request),
            Calls::Insights => self.insights(id, request),
            _ => return None,
        })
    }

    /// Lists Recommender insights. All projects in the organization share the daily read quota.
    fn insights(&mut self, id: &str, request: &Request) -> Reply {
        let now = self.now;
        let reads = self.projects.values().flat_map(|project| &project.cloud.insight_reads);
        let in_last_day =
            reads.filter(|at| now.duration_since(**at) < SignedDuration::from_hours(24)).count();
        if in_last_day >= INSIGHT_READS_A_DAY {
            return Err(exhausted("Insight reads per day"));
        }
        let project = self.project(id)?;
        project.cloud.insight_reads.push(now);
        Ok(tidy(json!({"insights": project.insights_in(request.route().0.get(4).unwrap_or(&""))})))
    }
}

impl Project {
    fn insights_in(&self, location: &str) -> Vec<Value> {
        let mut found = Vec::new();
        for cluster in self.clusters.iter().filter(|cluster| cluster.location() == location) {
            let link = format!(
                "//container.googleapis.com/projects/{}/locations/{location}/clusters/{}",
                self.number,
                cluster.name()
            );
            for own in self.cloud.spec.insights.get(cluster.name()).into_iter().flatten() {
                let mut insight = json!({"targetResources": [link], "stateInfo": {"state": "ACTIVE"}});
                json_patch::merge(&mut insight, own);
                found.push(insight);
            }
        }
        found
    }
}
