//! What a view inside a cluster is about.

use std::fmt;

use crate::fleet::ResourceId;
use crate::fleet::workloads::{Name, Pod};

#[derive(Clone, Debug, PartialEq)]
pub struct Focus {
    pub resource: ResourceId,
    pub part: Part,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Part {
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

impl Part {
    pub fn holds(&self, pod: &Pod) -> bool {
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
            Part::Whole => Ok(()),
            Part::Node(name) => write!(f, " › {name}"),
            Part::Workload { namespace, name } | Part::Pod { namespace, name } => {
                write!(f, " › {namespace}/{name}")
            }
        }
    }
}
