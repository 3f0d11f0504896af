//! This module parses Kubernetes resource quantities and does arithmetic on them.

use std::collections::BTreeMap;
use std::fmt;

use super::Name;

const MEBIBYTE: u64 = 1 << 20;
const GIBIBYTE: u64 = 1 << 30;

/// Names a resource that Pods request and nodes provide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResourceName {
    /// In thousandths of a core.
    Cpu,
    /// In bytes.
    Memory,
    /// Such as `nvidia.com/gpu`, `ephemeral-storage` or `pods`.
    Other(Name),
}

/// Holds an amount of each resource, such as a Pod's requests or a node's allocatable resources.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceList {
    pub cpu: u64,
    pub memory: u64,
    /// Most Pods request no other resource, and an empty map doesn't allocate.
    others: BTreeMap<Name, u64>,
}

/// Parses a Kubernetes quantity, such as `250m`, `1.5Gi` or `1e3`.
pub fn parse_quantity(text: &str) -> Option<f64> {
    const SUFFIXES: [(&str, f64); 15] = [
        ("Ki", 1024.0),
        ("Mi", MEBIBYTE as f64),
        ("Gi", GIBIBYTE as f64),
        ("Ti", (1u64 << 40) as f64),
        ("Pi", (1u64 << 50) as f64),
        ("Ei", (1u64 << 60) as f64),
        ("n", 1e-9),
        ("u", 1e-6),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("P", 1e15),
        ("E", 1e18),
    ];
    let suffixed = SUFFIXES.iter().find_map(|(suffix, factor)| Some((text.strip_suffix(suffix)?, *factor)));
    let (number, factor) = suffixed.unwrap_or((text, 1.0));
    Some(number.parse::<f64>().ok()? * factor).filter(|value| value.is_finite() && *value >= 0.0)
}

impl ResourceName {
    pub fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            other => Self::Other(other.into()),
        }
    }

    /// Converts to the stored unit. Rounds up as the scheduler does, but ignores floating-point error in values like `100m`.
    fn in_units(&self, value: f64) -> u64 {
        let units = if *self == Self::Cpu { value * 1000.0 } else { value };
        (units - 1e-4).ceil().max(0.0) as u64
    }

    /// Formats an amount, as in `2.5 CPU`, `12 GiB of memory` or `2 nvidia.com/gpu`.
    pub fn format_amount(&self, amount: u64) -> String {
        let short = |value: f64| ((value * 100.0).round() / 100.0).to_string();
        match self {
            Self::Cpu => format!("{} CPU", short(amount as f64 / 1000.0)),
            Self::Memory if amount < GIBIBYTE => format!("{} MiB of memory", amount / MEBIBYTE),
            Self::Memory => format!("{} GiB of memory", short(amount as f64 / GIBIBYTE as f64)),
            Self::Other(name) => format!("{amount} {name}"),
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "CPU",
            Self::Memory => "memory",
            Self::Other(name) => name,
        })
    }
}

impl ResourceList {
    pub const GPU: &str = "nvidia.com/gpu";
    /// Parses pairs of resource name and quantity. Returns `None` if any quantity is invalid.
    pub fn parse<'a>(listed: impl IntoIterator<Item = (&'a str, &'a str)>) -> Option<Self> {
        let mut list = Self::default();
        for (name, text) in listed {
            let resource = ResourceName::named(name);
            let units = resource.in_units(parse_quantity(text)?);
            list.set(resource, units);
        }
        Some(list)
    }

    /// Returns 0 for a resource that is not listed.
    pub fn get(&self, resource: &ResourceName) -> u64 {
        match resource {
            ResourceName::Cpu => self.cpu,
            ResourceName::Memory => self.memory,
            ResourceName::Other(name) => self.others.get(name).copied().unwrap_or(0),
        }
    }

    pub fn set(&mut self, resource: ResourceName, amount: u64) {
        match resource {
            ResourceName::Cpu => self.cpu = amount,
            ResourceName::Memory => self.memory = amount,
            ResourceName::Other(name) if amount == 0 => drop(self.others.remove(&name)),
            ResourceName::Other(name) => drop(self.others.insert(name, amount)),
        }
    }

    /// Iterates over the non-zero amounts.
    pub fn iter(&self) -> impl Iterator<Item = (ResourceName, u64)> {
        let others = self.others.iter().map(|(name, amount)| (ResourceName::Other(name.clone()), *amount));
        [(ResourceName::Cpu, self.cpu), (ResourceName::Memory, self.memory)]
            .into_iter()
            .chain(others)
            .filter(|(_, n)| *n > 0)
    }

    fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        for (resource, amount) in other.iter() {
            let combined = with(self.get(&resource), amount);
            self.set(resource, combined);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    pub fn saturating_sub(&self, other: &Self) -> Self {
        let mut left = self.clone();
        left.combine(other, u64::saturating_sub);
        left
    }

    /// Returns the first resource whose amount exceeds that in `capacity`.
    pub fn first_exceeding(&self, capacity: &Self) -> Option<ResourceName> {
        self.iter().find(|(resource, amount)| *amount > capacity.get(resource)).map(|(resource, _)| resource)
    }
}

impl fmt::Display for ResourceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed =
            crate::text::join(self.iter().map(|(resource, amount)| resource.format_amount(amount)), ", ");
        if listed.is_empty() { f.write_str("nothing") } else { f.write_str(&listed) }
    }
}
