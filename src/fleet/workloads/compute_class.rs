//! This module models custom ComputeClasses. A class directs the autoscaler; the scheduler sees only its label and taint.

use super::{Name, Node, NodeConstraints};
use crate::fleet::Pool;

/// Holds the parts of a custom ComputeClass that decide which pools the autoscaler grows or creates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ComputeClass {
    pub name: Name,
    pub creates_pools: bool,
    /// `whenUnsatisfiable` is `ScaleUpAnyway`.
    pub scales_anyway: bool,
    pub priorities: Vec<ClassPriority>,
    /// The misconfigurations that GKE reports in the class's status.
    pub faults: Vec<String>,
}

/// Describes one kind of node that a ComputeClass asks for. Fields that aren't listed here are not evaluated.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassPriority {
    nodepools: Vec<String>,
    machine_family: Option<String>,
    machine_type: Option<String>,
    min_cores: u64,
    min_memory_gb: u64,
    spot: Option<bool>,
}

impl ClassPriority {
    fn matches(&self, pool: &Pool) -> bool {
        if !self.nodepools.is_empty() {
            return self.nodepools.iter().any(|name| **name == *pool.id.name);
        }
        let Some(machine) = pool.machine() else { return false };
        let is_large_enough =
            |(cores, mebibytes)| cores >= self.min_cores && mebibytes / 1024 >= self.min_memory_gb;
        self.machine_family.as_ref().is_none_or(|family| family == machine.series())
            && self.machine_type.as_ref().is_none_or(|name| name == machine.0)
            && self.spot.is_none_or(|spot| spot == pool.is_spot())
            && machine.size().is_none_or(is_large_enough)
    }
}

impl ComputeClass {
    pub const LABEL: &str = "cloud.google.com/compute-class";
    /// GKE's built-in classes, which have no ComputeClass object.
    pub const BUILT_IN: [&str; 6] =
        ["Balanced", "Scale-Out", "Performance", "Accelerator", "autopilot", "autopilot-spot"];

    /// Returns the pool's class if the pool matches none of its priorities, so that the autoscaler won't grow the pool.
    pub fn blocking_scale_up<'a>(classes: &'a [Self], pool: &Pool) -> Option<&'a Self> {
        let name = pool.document.entry("config.labels", Self::LABEL)?;
        classes.iter().find(|class| *class.name == *name).filter(|class| {
            !class.scales_anyway
                && !class.priorities.is_empty()
                && !class.priorities.iter().any(|one| one.matches(pool))
        })
    }

    /// Returns the class that would create a pool for a Pod with these constraints, unless the Pod selects a specific pool or node.
    pub fn creating_pool_for<'a>(classes: &'a [Self], constraints: &NodeConstraints) -> Option<&'a Self> {
        let is_tied = constraints.keys().any(|key| [Node::POOL_LABEL, Node::HOSTNAME_LABEL].contains(&key));
        let name = constraints.compute_class().filter(|_| !is_tied)?;
        classes.iter().find(|class| *class.name == *name && class.creates_pools && class.faults.is_empty())
    }
}

impl NodeConstraints {
    pub fn compute_class(&self) -> Option<&str> {
        self.required_values(ComputeClass::LABEL)?.first().map(String::as_str)
    }
}
