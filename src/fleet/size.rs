//! Live sizes. A pool has no size of its own: it is what its instance groups say.

use jiff::Timestamp;

use super::{GroupId, Location, Shortage};

#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    Live(Vec<Group>),
    /// At least one of the pool's groups could not be read.
    Unknown,
    /// Autopilot's groups are hidden from Compute.
    Managed,
    /// From a file that never held sizes.
    NotSaved,
}

/// A sum that is too large to be a number of nodes is unknown.
pub(super) fn add_up(counts: impl IntoIterator<Item = u32>) -> Option<u32> {
    counts.into_iter().try_fold(0, u32::checked_add)
}

impl Size {
    pub fn groups(&self) -> Option<&[Group]> {
        match self {
            Self::Live(groups) => Some(groups),
            _ => None,
        }
    }

    /// The wanted number of nodes.
    pub fn total(&self) -> Option<u32> {
        add_up(self.groups()?.iter().map(|group| group.target))
    }

    pub fn running(&self) -> Option<u32> {
        add_up(self.groups()?.iter().map(Group::running))
    }

    pub fn is_short(&self) -> bool {
        self.running() < self.total()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub id: GroupId,
    pub target: u32,
    /// VMs that Compute has yet to bring up.
    pub pending: u32,
    pub stable: bool,
    /// Recent failures. Read only for a group that is short of its target.
    pub errors: Vec<GroupError>,
}

impl Group {
    pub fn running(&self) -> u32 {
        self.target.saturating_sub(self.pending)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupError {
    pub zone: Location,
    pub at: Option<Timestamp>,
    pub code: String,
    pub message: String,
}

/// One VM of a pool.
#[derive(Clone, Debug, PartialEq)]
pub struct Vm {
    pub name: String,
    pub zone: Location,
    /// Absent until the VM exists.
    pub status: Option<String>,
    pub action: String,
    pub error: Option<GroupError>,
}

impl Vm {
    /// It runs, and its group is doing nothing to it.
    pub fn is_settled(&self) -> bool {
        self.status.as_deref() == Some("RUNNING") && self.action == "NONE"
    }
}

/// A pool's VMs, and its groups' recent errors, newest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vms {
    pub vms: Vec<Vm>,
    pub errors: Vec<GroupError>,
    /// Why some groups are not included.
    pub gaps: Vec<super::Problem>,
}

impl Vms {
    /// The newest error of each cause, with the cause in plain words. A group repeats itself on every try.
    pub fn distinct_errors(&self) -> Vec<(Option<Timestamp>, String)> {
        let mut distinct: Vec<(Option<Timestamp>, String)> = Vec::new();
        for error in &self.errors {
            let cause = Shortage::explain(&error.code, &error.message);
            if distinct.len() < 5 && distinct.iter().all(|(_, known)| *known != cause) {
                distinct.push((error.at, cause));
            }
        }
        distinct
    }
}
