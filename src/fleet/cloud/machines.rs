//! This module models the Compute Engine machine types that each zone offers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::{ClusterView, Location, Machine, Pool, Problem, plain};

/// Holds the size of a Compute Engine machine type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineType {
    pub name: String,
    pub cpus: u32,
    pub mebibytes: u64,
    pub is_shared: bool,
    /// The type and number of built-in GPUs.
    pub gpus: Option<(String, u32)>,
}

/// Lists the machine types of one zone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MachineTypes(pub Vec<MachineType>);

impl MachineType {
    /// Parses an item of Compute's `machineTypes` list.
    pub fn of(item: &Value) -> Option<Self> {
        let built_in = &item["accelerators"][0];
        let gpus = built_in["guestAcceleratorType"]
            .as_str()
            .zip(plain(&built_in["guestAcceleratorCount"]).parse().ok());
        Some(Self {
            name: item["name"].as_str()?.into(),
            cpus: plain(&item["guestCpus"]).parse().ok()?,
            mebibytes: plain(&item["memoryMb"]).parse().ok()?,
            is_shared: item["isSharedCpu"] == true,
            gpus: gpus.map(|(kind, count)| (kind.into(), count)),
        })
    }

    /// Parses a custom machine type. Compute doesn't list these, but their names give their size.
    fn custom(name: &str) -> Option<Self> {
        let parts: Vec<&str> = name.trim_end_matches("-ext").split('-').collect();
        let (["custom", cpus, memory] | [_, "custom", cpus, memory]) = parts[..] else { return None };
        let (cpus, is_shared) = match cpus {
            "micro" | "small" | "medium" => (2, true),
            number => (number.parse().ok()?, false),
        };
        Some(Self { name: name.into(), cpus, mebibytes: memory.parse().ok()?, is_shared, gpus: None })
    }

    pub fn machine(&self) -> Machine<'_> {
        Machine(&self.name)
    }

    pub fn gibibytes(&self) -> f64 {
        self.mebibytes as f64 / 1024.0
    }

    /// Measures how much two machine types differ in CPUs and memory. The result is 0 for equal sizes.
    pub fn distance(&self, other: &Self) -> f64 {
        let apart = |a: f64, b: f64| (a.max(1.0) / b.max(1.0)).ln().abs();
        apart(self.cpus.into(), other.cpus.into()) + apart(self.mebibytes as f64, other.mebibytes as f64)
    }
}

impl MachineTypes {
    /// Looks up a machine type. A custom type counts as available if the zone offers its series.
    pub fn find(&self, name: &str) -> Option<MachineType> {
        let has_series = |custom: &MachineType| {
            self.0.iter().any(|one| one.machine().series() == custom.machine().series())
        };
        self.0
            .iter()
            .find(|one| one.name == name)
            .cloned()
            .or_else(|| MachineType::custom(name).filter(has_series))
    }
}

impl ClusterView {
    /// Returns the pool's machine type, from the list of any zone that was read.
    pub fn machine_of(&self, pool: &Pool) -> Option<MachineType> {
        let name = pool.machine()?.0;
        self.cloud().known_machines.get(name).cloned().or_else(|| MachineType::custom(name))
    }

    /// Returns the machine types that are available in all of the zones.
    pub fn machines_offered(&self, zones: &[Location]) -> Result<Vec<&MachineType>, Problem> {
        let lists = zones.iter().map(|zone| self.cloud().machines_in(zone).fresh("The machine types"));
        let lists = lists.collect::<Result<Vec<_>, _>>()?;
        let is_everywhere =
            |one: &&MachineType| lists.iter().all(|list| list.0.iter().any(|other| other.name == one.name));
        Ok(lists.first().into_iter().flat_map(|list| &list.0).filter(is_everywhere).collect())
    }

    /// Returns the region's other zones that are known to offer the pool's machine type.
    pub fn other_zones(&self, pool: &Pool) -> Vec<Location> {
        let (own, region) = (pool.zones(), self.cluster.id.location.region());
        let offers = |zone: &&Location| {
            let list = self.cloud().machines_in(zone).latest();
            list.zip(pool.machine()).is_some_and(|(list, machine)| list.find(machine.0).is_some())
        };
        let others =
            self.cloud().machines.keys().filter(|zone| zone.region() == region && !own.contains(zone));
        others.filter(offers).cloned().collect()
    }

    /// Returns the closest substitute for the pool's machine type in another series. It is no smaller, has no GPUs,
    /// and matches in architecture, CPU sharing and boot disk support.
    pub fn sibling_machine(&self, pool: &Pool) -> Option<MachineType> {
        let own = self.machine_of(pool).filter(|_| !pool.has_gpus())?;
        let disk = pool.document.text("config.diskType").unwrap_or_default();
        let will_do = |other: &&MachineType| {
            other.machine().series() != own.machine().series()
                && (other.machine().is_arm(), &other.gpus, other.is_shared)
                    == (own.machine().is_arm(), &None, own.is_shared)
                && other.machine().boot_disk_in_place_of(disk).is_none()
                && other.cpus >= own.cpus
                && other.mebibytes >= own.mebibytes
        };
        let offered = self.machines_offered(&pool.zones()).ok()?;
        offered
            .into_iter()
            .filter(will_do)
            .min_by(|a, b| a.distance(&own).total_cmp(&b.distance(&own)))
            .cloned()
    }
}

impl Pool {
    /// Returns the type and number of GPUs on each node.
    pub fn gpus_on(&self, machine: &MachineType) -> Option<(String, u32)> {
        let attached = &self.document.copy("config.accelerators")[0];
        let attached =
            attached["acceleratorType"].as_str().zip(plain(&attached["acceleratorCount"]).parse().ok());
        let attached = attached.map(|(kind, count)| (kind.to_owned(), count));
        machine.gpus.clone().or(attached).filter(|(_, count)| *count > 0)
    }
}
