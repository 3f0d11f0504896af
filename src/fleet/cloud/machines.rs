//! This module models the Compute Engine machine types that each zone offers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fleet::{Machine, Pool, plain_text};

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
    pub fn parse(item: &Value) -> Option<Self> {
        let built_in = &item["accelerators"][0];
        let gpus = built_in["guestAcceleratorType"]
            .as_str()
            .zip(plain_text(&built_in["guestAcceleratorCount"]).parse().ok());
        Some(Self {
            name: item["name"].as_str()?.into(),
            cpus: plain_text(&item["guestCpus"]).parse().ok()?,
            mebibytes: plain_text(&item["memoryMb"]).parse().ok()?,
            is_shared: item["isSharedCpu"] == true,
            gpus: gpus.map(|(kind, count)| (kind.into(), count)),
        })
    }

    /// Parses a custom machine type. Compute doesn't list these, but their names give their size.
    pub fn custom(name: &str) -> Option<Self> {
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

impl Pool {
    /// Returns the type and number of GPUs on each node.
    pub fn gpus_on(&self, machine: &MachineType) -> Option<(String, u32)> {
        let attached = &self.document.get_or_null("config.accelerators")[0];
        let attached =
            attached["acceleratorType"].as_str().zip(plain_text(&attached["acceleratorCount"]).parse().ok());
        let attached = attached.map(|(kind, count)| (kind.to_owned(), count));
        machine.gpus.clone().or(attached).filter(|(_, count)| *count > 0)
    }
}
