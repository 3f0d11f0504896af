//! This module describes what the user has drilled into.

use std::fmt;

use crate::fleet::ResourceId;
use crate::fleet::workloads::{Name, Pod};

/// A `Focus` limits a view to one cluster or pool, and optionally to a node, workload or Pod in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Focus {
    pub resource: ResourceId,
    pub part: FocusPart,
}

/// A `FocusPart` is the node, workload or Pod that is selected within a cluster or pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum FocusPart {
    #[default]
    Whole,
    Node(Name),
    Workload {
        namespace: Name,
        name: Name,
    },
    Pod {
        namespace: Name,
        name: Name,
    },
}

impl Focus {
    pub fn covers(&self, pool: &ResourceId) -> bool {
        self.resource.covers(pool)
    }
}

impl FocusPart {
    pub fn contains(&self, pod: &Pod) -> bool {
        match self {
            Self::Whole => true,
            Self::Node(name) => pod.node.as_ref() == Some(name),
            Self::Workload { namespace, name } => {
                pod.namespace == *namespace && pod.workload_name() == &**name
            }
            Self::Pod { namespace, name } => pod.namespace == *namespace && pod.name == *name,
        }
    }
}

impl fmt::Display for Focus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.short())?;
        match &self.part {
            FocusPart::Whole => Ok(()),
            FocusPart::Node(name) => write!(f, " › {name}"),
            FocusPart::Workload { namespace, name } | FocusPart::Pod { namespace, name } => {
                write!(f, " › {namespace}/{name}")
            }
        }
    }
}
