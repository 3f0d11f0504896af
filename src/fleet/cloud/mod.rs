//! This module models a project's data from other Google Cloud services: audit and autoscaler logs, quotas, machine types,
//! prices and deprecation insights. Each source is optional, and is read only on demand.

mod audit;
mod cost;
mod demand;
mod insight;
mod machines;
mod prices;
mod quota;
mod reasons;
mod requests;
mod scaling;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use audit::{Audit, Call, Caller, Tool};
pub use cost::{Estimate, LEFT_OUT, NoPrice};
pub use demand::{Demand, Footprint};
pub use insight::Insight;
pub use machines::{MachineType, MachineTypes};
pub use prices::{Prices, Sku};
pub use quota::{Need, Quotas};
pub use reasons::Reason;
pub use scaling::{Direction, Happening, Scaling};

use super::{ClusterView, Location, Observed, Problem};

/// Holds the optional data that has been read for one project.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cloud {
    pub audit: Observed<Arc<Audit>>,
    pub scaling: Observed<Arc<Scaling>>,
    /// By region.
    pub quotas: BTreeMap<Location, Observed<Arc<Quotas>>>,
    /// By zone.
    pub machines: BTreeMap<Location, Observed<Arc<MachineTypes>>>,
    /// By the clusters' location.
    pub insights: BTreeMap<Location, Observed<Arc<Vec<Insight>>>>,
    /// This and `known_machines` are the same for every project.
    pub prices: Observed<Arc<Prices>>,
    /// Machine types by name, from every zone's list that has been read.
    pub known_machines: Arc<BTreeMap<String, MachineType>>,
}

/// Names one of the optional data sources in `CloudData`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    AuditLog,
    AutoscalerLog,
    Quotas,
    MachineTypes,
    Prices,
    Insights,
}

fn part<T>(observed: Option<&Observed<Arc<T>>>) -> Observed<&T> {
    observed.map_or(Observed::NotAsked, |one| one.as_ref().map(|value| &**value))
}

impl Cloud {
    pub fn audit(&self) -> Observed<&Audit> {
        part(Some(&self.audit))
    }

    pub fn scaling(&self) -> Observed<&Scaling> {
        part(Some(&self.scaling))
    }

    pub fn prices(&self) -> Observed<&Prices> {
        part(Some(&self.prices))
    }

    pub fn machines_in(&self, zone: &Location) -> Observed<&MachineTypes> {
        part(self.machines.get(zone))
    }

    /// Returns one problem for each source that was requested and can't be read.
    pub fn problems(&self) -> impl Iterator<Item = (Source, &Problem)> {
        let each = [
            (Source::AuditLog, self.audit.problem()),
            (Source::AutoscalerLog, self.scaling.problem()),
            (Source::Quotas, self.quotas.values().find_map(Observed::problem)),
            (Source::MachineTypes, self.machines.values().find_map(Observed::problem)),
            (Source::Prices, self.prices.problem()),
            (Source::Insights, self.insights.values().find_map(Observed::problem)),
        ];
        each.into_iter().filter_map(|(source, problem)| Some((source, problem?)))
    }
}

impl ClusterView {
    pub fn cloud(&self) -> &Cloud {
        &self.project.cloud
    }

    /// Returns the quotas of the cluster's region and project.
    pub fn quotas(&self) -> Observed<&Quotas> {
        part(self.cloud().quotas.get(&self.cluster.id.location.region()))
    }

    /// Returns GKE's insights about deprecated features that the cluster still uses.
    pub fn insights(&self) -> Observed<Vec<&Insight>> {
        let is_its = |insight: &&Insight| insight.cluster == self.cluster.id.name;
        part(self.cloud().insights.get(&self.cluster.id.location))
            .map(|all| all.iter().filter(is_its).collect())
    }
}

#[cfg(test)]
mod tests;
